"""Whether probabilities came true as often as they said."""

from itertools import pairwise

import numpy as np
from pydantic import BaseModel

from relax_core.task.arrays import Array

# Finer near 0, where nearly all rows are if the label is rare.
_BANDS = (0.0, 0.01, 0.1, 0.5, 0.9, 1.0)


class Band(BaseModel):
    """The rows that got a probability from `least` to `most`."""

    least: float
    most: float
    rows: int
    predicted: float  # their mean probability
    observed: float  # the share of them for which it came true


def bands_of(probability: Array, hit: Array) -> list[Band]:
    band = np.searchsorted(_BANDS[1:-1], probability, "right")
    return [
        Band(least=least, most=most, rows=rows.sum(), predicted=probability[rows].mean(), observed=hit[rows].mean())
        for k, (least, most) in enumerate(pairwise(_BANDS))
        if (rows := band == k).any()
    ]


def calibration_error(bands: list[Band]) -> float | None:
    errors = [abs(band.predicted - band.observed) for band in bands]
    return float(np.average(errors, weights=[band.rows for band in bands])) if bands else None
