"""Tests whether something has lately become more frequent than it ever was in a reference, and finds since when.

The newest n rows are held against the highest rate that any n successive rows had in the reference. So hours, weekdays
and bursts raise nothing if the reference had their like, and no assumption of independent rows is relied on alone.
"""

from typing import NamedTuple

import numpy as np

from relax_core.task.arrays import Array

FEWEST = 20
# Log likelihood ratios. The first is high since many columns are tested, at many lengths, again and again.
_CLEAR, _OVER = 12, 8
_GROWTH = 1.5
# What has lasted for this much of the reference is usual, however long it then goes on.
_WIDEST = 0.1


class Rise(NamedTuple):
    start: int  # the first row that has it
    rate: float  # from there on
    before: float
    evidence: float


def rise(reference: Array, recent: Array, margin: float) -> Rise | None:
    """Both say for each row, in order of time, whether it has the thing. A rise that is over is none."""
    if min(len(reference) // 2, len(recent)) < FEWEST or not _is_clear(reference, recent, margin):
        return None
    before, lengths = (reference.sum() + 0.5) / (len(reference) + 1), np.arange(1, len(recent) + 1)
    hits = np.cumsum(recent[::-1])
    evidence = lengths * _divergence(hits / lengths, before) * (hits > before * lengths)
    count = int(evidence.argmax()) + 1
    rate = (hits[count - 1] + 0.5) / (count + 1)
    back = hits * np.log(before / rate) + (lengths - hits) * np.log((1 - before) / (1 - rate))
    back = np.append(0, back[:count])
    spell = back - np.minimum.accumulate(back)  # The evidence that a stretch of rows was as before.
    rest = int(back[: spell.argmax() + 1].argmin())
    if back.max() > _OVER or (spell.max() > _OVER and spell.argmax() - rest >= _WIDEST * len(reference)):
        # It has ended, and may have begun again since.
        rest = int(back[: back.argmax()].argmin()) if back.max() > _OVER else rest
        again = rise(reference, recent[len(recent) - rest :], margin)
        return again and again._replace(start=again.start + len(recent) - rest)
    return Rise(len(recent) - count, hits[count - 1] / count, float(reference.mean()), float(evidence.max()))


def _is_clear(reference: Array, recent: Array, margin: float) -> bool:
    sums, hits, usual = np.append(0, np.cumsum(reference)), np.cumsum(recent[::-1]), reference.mean()
    steps = int(np.log(len(recent) / FEWEST) / np.log(_GROWTH)) + 2
    for count in np.geomspace(FEWEST, len(recent), steps).round().astype(int).tolist():
        if (rate := hits[count - 1] / count) >= usual + margin:
            width = min(count, max(round(_WIDEST * len(reference)), 2 * FEWEST))
            highest = ((sums[width:] - sums[:-width]).max() + 1) / (width + 2)
            if rate >= highest + margin and width * _divergence(np.array(rate), highest) >= _CLEAR:
                return True
    return False


def _divergence(rate: Array, usual: float) -> Array:
    rate = np.clip(rate, 1e-9, 1 - 1e-9)
    found: Array = rate * np.log(rate / usual) + (1 - rate) * np.log((1 - rate) / (1 - usual))
    return found
