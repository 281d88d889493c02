"""All that a view of timed rows may use."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from relax_core.features.rows import RowInputs
from relax_core.learn.stack import blend
from relax_core.learn.stack.base_context import BaseContext
from relax_core.learn.stack.blend import Blend
from relax_core.task.arrays import Array


class Sample(NamedTuple):
    """Labelled rows, split in time. The masks have an entry for each."""

    node: Array
    truth: Array
    share: Array  # (labels,): the chance that a row with each label is among the examples
    example: Array  # what the stored learners are fitted on. Common labels are thinned
    early: Array  # examples whose labels had arrived before the first held-out row
    held_out: Array  # the latest rows, which are scored by learners of the early examples
    unthinned: Array  # held-out rows that were drawn whatever their label


@dataclass(frozen=True)
class RowContext(BaseContext):
    labels: tuple[str, ...]
    inputs: RowInputs
    sample: Sample | None = None  # while fitting: what the rows of the inputs are

    @property
    def count(self) -> int:
        return len(self.inputs.ordered.values)

    @property
    def fitted_on(self) -> Sample:
        assert self.sample
        return self.sample

    @cached_property
    def blend(self) -> Blend:
        """Fitted on the held-out examples. Thinning a label only shifts its log odds, which the bias undoes."""
        if self.given_blend:
            return self.given_blend
        sample = self.fitted_on
        rows = np.flatnonzero(sample.held_out & sample.example)
        default = np.array([each.default.weight * each.reliability for each in self.earlier.values()])
        found = blend.fit(default, [blend.out_of_fold(self.earlier, self.labels, rows, sample.truth[rows])])
        return found._replace(bias=found.bias - np.log(sample.share))
