"""In a ranking by the probabilities of classes, no node near the top is given another label."""

import numpy as np

from relax_core.learn.stack.context import Context
from relax_core.task.arrays import NONE, Array

_SUSPECT = 2  # times the mean chance


def withhold_labels(context: Context, ranked: int, p: Array, label: Array) -> None:
    """In place. Where a label is rare, even its likeliest node is more likely not to have it, but is not cleared."""
    chance, is_open = p[:, ranked], context.last_known()[: len(p)] == NONE
    # A model needs the threshold even if every node was known. Their chances are out of fold.
    usual = chance[is_open] if is_open.any() else chance
    least = context.encoders.get("suspects.least_chance", lambda: float(min(_SUSPECT * usual.mean(), usual.max())))
    label[is_open & (chance >= np.float32(least)) & (label != ranked)] = NONE
