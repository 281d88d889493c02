"""Some labels have more neighbours than others."""

from collections.abc import Iterator

import numpy as np

from relax_core.learn.stack.blend import FEWEST_TO_CALIBRATE
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.view import Stage, View

STAGE = Stage.LABELS
# Each label starts as if this many nodes had it, with the usual degree.
_ASSUMED = 3


def views(context: Context) -> Iterator[View]:
    if not context.learnable:
        return
    folds, at = context.folds, np.flatnonzero(context.fixed[:, 0])
    degree = np.log1p(np.diff(context.graph.start), dtype=np.float32)
    degree = (degree - degree.mean()) / (degree.std() + np.float32(1e-6))
    truth = context.seeds[at]
    # The log density of a normal distribution about each label's mean, less what all labels share.
    mean = folds.each(np.einsum("kfl,k->fl", truth, degree[at]) / (truth.sum(axis=0) + _ASSUMED))
    scores = mean * np.float32(-0.5)
    scores += degree[:, None]
    scores *= mean
    yield View("no graph: degree", scores, None, min(len(at) / FEWEST_TO_CALIBRATE, 1))
