"""What the choice of histories depends on: how often entities recur, alone and together."""

import numpy as np

from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.row_tables import Link
from relax_core.task.times import DAY

_SAMPLE = 200_000  # rows


def median_gap(time: Array, links: tuple[Link, ...]) -> float | None:
    """In days, between the different times of one entity or pair."""
    rows, entity = _sampled(links)
    order = np.lexsort((time[rows], entity))
    gaps = np.diff(time[rows[order]])[np.diff(entity[order]) == 0]
    return float(np.median(gaps[gaps > 0])) / DAY if gaps.any() else None


def rows_of_a_pair(first: Link, second: Link) -> float:
    _, pairs = _sampled((first, second))
    return len(pairs) / max(len(arrays.distinct(pairs)), 1)


def share_with_more_partners(link: Link, other: Link, than: int) -> float:
    """The share of rows whose entity has so many."""
    _, pairs = _sampled((link, other))
    return float((np.bincount(arrays.distinct(pairs) >> 32)[pairs >> 32] > than).mean()) if len(pairs) else 0.0


def _sampled(links: tuple[Link, ...]) -> tuple[Array, Array]:
    """All the rows of some of the first link's entities, and a number for the entity or pair of each."""
    first = links[0].values.values
    rows = np.flatnonzero(first % (1 + len(first) // _SAMPLE) == 0)
    entity = np.zeros(len(rows), np.int64)
    for link in links:
        codes = link.values.values[rows]
        rows, entity = rows[codes != NONE], (entity << 32 | codes)[codes != NONE]
    return rows, entity
