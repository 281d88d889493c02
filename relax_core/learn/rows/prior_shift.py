"""Prior shift: says when a label's share moves over time, which no calibration on past rows can foresee."""

import numpy as np

from relax_core.task.arrays import Array

_PERIODS = 6
# The highest share must be so many times the lowest, and so many standard errors above it.
_RATIO, _ERRORS = 2, 3


def shift_notes(time: Array, hit: Array, label: str) -> list[str]:
    """`hit` says for each labelled row whether it has the label."""
    starts = np.unique(np.quantile(time, np.arange(_PERIODS) / _PERIODS, method="lower"))
    period = starts.searchsorted(time, "right") - 1
    rows = np.bincount(period)
    share = np.bincount(period, hit) / rows
    low, high = share.argmin(), share.argmax()
    angle = 2 * np.arcsin(np.sqrt(share))  # Its variance is 1 / rows, whatever the share.
    if (
        share[high] < _RATIO * share[low]
        or angle[high] - angle[low] < _ERRORS * (1 / rows[high] + 1 / rows[low]) ** 0.5
    ):
        return []
    return [
        f"the share of {label!r} has ranged from {share[low]:.1%} to {share[high]:.1%} over time. If it moves again, "
        "the probabilities may be too high or too low until a new model is trained."
    ]
