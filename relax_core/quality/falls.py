"""Finds a run of periods whose figure is clearly under that of the periods before."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from relax_core.task.arrays import Array

_CLEAR = 4.5  # standard errors. It is high since every run is tried, each day anew.
_LEAST_DROP = 0.05  # of the figure before
_FEWEST_BEFORE, _FEWEST = 20, 10
_LARGEST_STEPS, _UNTRIMMED = 3, 2  # Leaving those out about halves the mean square of a month's steps.


class Run(NamedTuple):
    start: int
    end: int | None  # None if it lasts
    before: float
    during: float


def fall(marks: Sequence[Array]) -> Run | None:
    """Each period's figure is the mean of its marks. Those with too few for a figure of their own count together."""
    filled = [k for k, each in enumerate(marks) if len(each)]
    counts, means = np.array([len(marks[k]) for k in filled]), np.array([marks[k].mean() for k in filled])
    count, total, last = np.append(0, np.cumsum(counts)), np.append(0, np.cumsum(counts * means)), len(filled)

    def mean(start: int, end: int) -> float:
        return float((total[end] - total[start]) / (count[end] - count[start]))

    newest, found = int(count.searchsorted(count[-1] - _FEWEST, "right")) - 1, []
    # Periods also differ for reasons of their own, however many labels they have. The steps between neighbours show by
    # how much, but for the largest, which may be falls. So does the spread of the periods before.
    steps = np.sort(np.diff(means) ** 2 / 2)[:-_LARGEST_STEPS]
    jitter = _UNTRIMMED * steps.mean() - np.mean(means * (1 - means) / counts) if len(steps) else 0
    for start in (k for k in range(1, last) if count[k] >= _FEWEST_BEFORE):
        before = mean(0, start)
        spread = np.average((means[:start] - before) ** 2, weights=counts[:start]) * start / max(start - 1, 1)
        own = max(spread - before * (1 - before) * start / count[start], jitter, 0)
        for end in range(start + 1, last + 1):
            during, both, size = mean(start, end), mean(0, end), count[end] - count[start]
            if size < _FEWEST or before - during < _LEAST_DROP * before:
                continue
            noise = both * (1 - both) * (1 / count[start] + 1 / size) + own * (1 / start + 1 / (end - start))
            z, halfway = (before - during) / np.sqrt(noise + 1e-12), (before + during) / 2
            lasts = max(mean(newest, last), mean(min(end, newest), last)) < halfway
            if z > _CLEAR and (lasts or end < last):
                run = Run(filled[start], None if lasts else filled[end], before, mean(start, last if lasts else end))
                found.append((lasts, z, run))
    if not found:
        return None
    run = max(found, key=lambda each: each[:2])[2]
    # One that is over would hide a later one, which is therefore held against the periods since.
    return (run.end and fall([np.empty(0)] * run.end + list(marks[run.end :]))) or run
