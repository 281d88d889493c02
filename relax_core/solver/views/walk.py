"""Beside priors too, the walk is what says most about the one known label of a ranking."""

from collections.abc import Iterator

import numpy as np

from relax_core.solver import ranking
from relax_core.solver.context import Context
from relax_core.solver.view import Stage, View

STAGE = Stage.NODES


def views(context: Context) -> Iterator[View]:
    if (label := ranking.ranked_label(context)) is not None:
        scores = np.zeros((context.evidence.nodes, context.folds.labels), np.float32)
        scores[:, label] = np.log(ranking.chances(context, label) + 1e-6)
        yield View("graph: walk", scores - scores.mean(axis=0))
