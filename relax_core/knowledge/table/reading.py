"""Reads the sum of some segments."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from relax_core.knowledge.table import pages
from relax_core.knowledge.table.pages import BOUND, COUNT, HIGHEST, KEY, KIND, LOWEST, A
from relax_core.knowledge.table.records import Records
from relax_core.knowledge.table.segments import ALL, EVERYTHING, NO_ROWS, Segment
from relax_core.task.arrays import Array

# A read of more ranges than this is done in turns, and would only push other pages out of the cache.
RANGES_AT_ONCE = 8192
_PAGES_AT_ONCE = 256
_ROWS_IN_MEMORY = 2**19


def ranges(kind: int, keys: Any, third: Array | None = None) -> Array:
    """The rows of each key, or those that also have this third column. They must be sorted and distinct."""
    bounds = np.empty((len(keys), 2, BOUND), np.int64)
    bounds[:, :, KIND] = kind
    bounds[:, 0, KEY] = bounds[:, 1, KEY] = keys
    bounds[:, 0, A], bounds[:, 1, A] = (LOWEST, HIGHEST) if third is None else (third, third + 1)
    return bounds.reshape(-1, BOUND)


def whole(kind: int, start: int = LOWEST, end: int = HIGHEST) -> Array:
    """The rows of a kind, from one key up to another."""
    return np.array([(kind, start, LOWEST), (kind, end, LOWEST)], np.int64)


def of_kind(rows: Array, kind: int) -> Array:
    first, end = rows[:, KIND].searchsorted((kind, kind + 1))
    return rows[first:end]


def total(lists: Sequence[Array]) -> Array:
    """The sum of lists of sorted rows."""
    rows = _merged(sorted(filter(len, lists), key=len))
    return rows if rows[:, COUNT].all() else rows[rows[:, COUNT] != 0]


def gathered(sources: Iterable[Iterable[Array]]) -> list[Segment]:
    """A few segments in memory whose sum is that of the sources, each of which yields its rows in order."""
    segments, held, count = [], list[Array](), 0
    for chunks in map(iter, sources):
        first, size = [], 0
        for chunk in chunks:
            first.append(chunk)
            if (size := size + len(chunk)) > _ROWS_IN_MEMORY:
                segments.append(Segment.of(itertools.chain(first, chunks)))
                break
        else:
            held.append(np.concatenate([NO_ROWS, *first]))
            if (count := count + size) > _ROWS_IN_MEMORY:
                segments.append(Segment.of([total(held)]))
                held, count = [], 0
    return [Segment.of([total(held)]), *segments] if held else segments


def _merged(lists: Sequence[Array]) -> Array:
    if len(lists) > 16:
        return pages.merge(_merged(lists[::2]), _merged(lists[1::2]))
    rows = lists[0] if lists else NO_ROWS
    for more in lists[1:]:
        rows = pages.merge(rows, more)
    return rows


class LsmTree(NamedTuple):
    segments: tuple[Segment, ...]  # the smallest first
    source: Records

    def rows(self, bounds: Array, most: int = ALL) -> Array:
        """The rows in these ranges, or the first `most` of each."""
        if len(bounds) <= 2 * RANGES_AT_ONCE:
            return self._rows(bounds, most, len(bounds) < RANGES_AT_ONCE)
        turns = range(0, len(bounds), 2 * RANGES_AT_ONCE)
        return np.concatenate([self._rows(bounds[at : at + 2 * RANGES_AT_ONCE], most, False) for at in turns])

    def scan(self, bounds: Array = EVERYTHING) -> Iterator[Array]:
        """The rows of one range, or all, in chunks that each fit in memory."""
        low, high = map(tuple, bounds.tolist())
        step = max(_PAGES_AT_ONCE // max(len(self.segments), 1), 16)
        cuts = sorted({tuple(fence) for segment in self.segments for fence in segment.fences[step::step].tolist()})
        for pair in itertools.pairwise([low, *(cut for cut in cuts if low < cut < high), high]):
            if len(rows := self._rows(np.array(pair, np.int64), ALL, False)):
                yield rows

    def everything(self, kind: int) -> Array:
        return np.concatenate([NO_ROWS, *self.scan(whole(kind))])

    def _rows(self, bounds: Array, most: int, cached: bool) -> Array:
        taken = most + most // 4 + 4  # Some may have been taken out by another segment.
        while True:
            narrowed = bounds.copy()
            found = [each.extract(self.source, narrowed, taken, cached) for each in reversed(self.segments)]
            rows = _merged([rows for rows in reversed(found) if len(rows)])
            if (kept := pages.keep_leading(rows, bounds, taken, most)) >= 0:
                return rows[:kept]
            taken *= 4
