"""In a ranking by the probabilities of classes, no node near the top is given another label."""

import numpy as np

from relax_core.learn.stack.context import Context
from relax_core.task.arrays import NONE, Array

_SUSPECT = 2  # times the mean chance


def withhold_labels(context: Context, ranked: int, p: Array, label: Array) -> None:
    """In place. Where a label is rare, even its likeliest node is more likely not to have it, but is not cleared."""
    if not (is_open := context.last_known()[: len(p)] == NONE).any():
        return
    chance = p[:, ranked]
    least = context.encoders.get(
        "suspects.least_chance", lambda: float(min(_SUSPECT * chance[is_open].mean(), chance[is_open].max()))
    )
    label[is_open & (chance >= np.float32(least)) & (label != ranked)] = NONE
