"""Scores a few plain rows with a stored model."""

from collections.abc import Sequence

import numpy as np

from relax_core.features.feature import Block
from relax_core.features.histories.encoder import Histories
from relax_core.features.rows import RawRows
from relax_core.ingest.online.converting import columns_of
from relax_core.learn.inputs.model import Model
from relax_core.learn.rows.answering import ENCODER, probabilities_of
from relax_core.task.arrays import Array
from relax_core.task.columns import PLAIN
from relax_core.task.plain import PlainRow


class PlainModel:
    def __init__(self, model: Model, histories: Histories) -> None:
        self._model, self._histories = model, histories

    def probabilities(self, rows: Sequence[PlainRow], values: Array) -> Array:
        """(rows, labels) float32, from the rows' (rows, features) float32 histories."""
        types = self._model.encoders[ENCODER].types.types
        columns = columns_of(rows, ((name, type, PLAIN) for name, type in types.items()))
        histories = Block(values, lambda: [each.origin for each in self._histories.features])
        return probabilities_of(self._model, RawRows(columns, np.array([row.time for row in rows]), histories))
