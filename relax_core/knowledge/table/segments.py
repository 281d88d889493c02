"""Sorted rows as one record of a store. A small one is read whole, and a large one by the page."""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from relax_core.errors import Damaged
from relax_core.knowledge.table import pages, records
from relax_core.knowledge.table.listed import Listed
from relax_core.knowledge.table.pages import BOUND, COLUMNS, COUNT, HIGHEST, LOWEST
from relax_core.knowledge.table.records import Records
from relax_core.stores.base import Part
from relax_core.task.arrays import Array

NO_ROWS = np.empty((0, COLUMNS), np.int64)
ALL = 2**60
EVERYTHING = np.array([(LOWEST,) * BOUND, (HIGHEST,) * BOUND])
WHOLE_ROWS = 4096  # Up to this many, the pages are stored with their index.
_ROWS_IN_HEAD = 1024
_ROWS_KEPT = 2**17  # Up to this many, the writer caches the pages, since its next tasks would fetch them one by one.
_CACHED_BYTES = 2**24  # of one segment's pages
_FIRST_PAGE = 2**16  # The parts before this one are the index.


class _InHand:
    """Those pages of a large segment that have been fetched, side by side as `extract` wants them."""

    def __init__(self, count: int) -> None:
        self.turn = threading.Lock()
        self.starts, self.data, self.used = np.full(count, -1), np.empty(0, np.uint8), 0

    def add(self, numbers: Array, found: list[bytes]) -> bool:
        """False if one of them is damaged."""
        new = np.frombuffer(bytearray().join(found), np.uint8)
        starts = np.fromiter(itertools.accumulate(map(len, found), initial=0), np.int64, len(found) + 1)
        if not pages.is_whole(new, starts):
            return False
        if not self.used:
            self.data = new
        else:
            if self.used + len(new) > len(self.data):
                self.data = np.concatenate([self.data[: self.used], np.empty(self.used + len(new), np.uint8)])
            self.data[self.used : self.used + len(new)] = new
        self.starts[numbers], self.used = self.used + starts[:-1], self.used + len(new)
        return True

    def clear(self) -> None:
        self.starts[:], self.used = -1, 0


class Segment(NamedTuple):
    name: str
    fences: Array  # (pages, 3): the first row of each page
    starts: Array = np.zeros(1, np.int64)  # (pages + 1,): where each page is in `data`
    data: Array | None = None  # None if the pages are fetched one by one
    cache: _InHand | None = None

    @classmethod
    def of(cls, chunks: Iterable[Array], name: str = "") -> Self:
        """In memory, whatever its size."""
        return cls.of_pages(_encoded(chunks), name)

    @classmethod
    def of_pages(cls, encoded: Iterable[tuple[Array, Array, Array]], name: str) -> Self:
        data, starts, fences = zip(*encoded, strict=True)
        if len(data) == 1:
            return cls(name, fences[0], starts[0], data[0].copy())
        lengths = np.concatenate([[0], *map(np.diff, starts)])
        return cls(name, np.concatenate(fences), np.cumsum(lengths), np.concatenate(data))

    def to_bytes(self) -> bytes:
        inside = () if self.data is None else (self.starts, self.data)
        return b"".join(part.tobytes() for part in (np.int64(len(self.fences)), self.fences, *inside))

    @classmethod
    def from_bytes(cls, name: str, record: bytes) -> Self:
        try:
            buffer = bytearray(record)
            count = int(np.frombuffer(buffer, np.int64, 1)[0])
            fences = np.frombuffer(buffer, np.int64, BOUND * count, 8).reshape(count, BOUND)
            if (end := 8 + fences.nbytes) == len(buffer):
                return cls(name, fences, cache=_InHand(count))
            starts = np.frombuffer(buffer, np.int64, count + 1, end)
        except (ValueError, OverflowError) as error:
            raise Damaged.record(name) from error
        data = np.frombuffer(buffer, np.uint8)[end + starts.nbytes :]
        if not pages.is_whole(data, starts):
            raise Damaged.record(name)
        return cls(name, fences, starts, data)

    def everything(self, source: Records) -> Array:
        return self.extract(source, EVERYTHING.copy(), ALL, False)

    def extract(self, source: Records, bounds: Array, most: int, cached: bool) -> Array:
        if self.data is not None:
            return pages.extract(self.data, self.starts, self.fences, bounds, most)
        held = self.cache if cached and self.cache else _InHand(len(self.fences))
        with held.turn:
            if held.used > _CACHED_BYTES:
                held.clear()
            if len(numbers := pages.missing(held.starts, self.fences, bounds, most)):
                found = source.parts(self.name, (numbers + _FIRST_PAGE).tolist())
                if not held.add(numbers, found):
                    raise Damaged.record(self.name)
                if held is self.cache:
                    records.keep(self.name, self, self.fences.nbytes + held.used)
            return pages.extract(held.data, held.starts, self.fences, bounds, most)


def read_segments(source: Records, listed: Sequence[Listed]) -> tuple[Segment, ...]:
    stored = iter(source.whole([each.name for each in listed if not each.data], Segment.from_bytes))
    return tuple(Segment.from_bytes(each.name, each.data) if each.data else next(stored) for each in listed)


def write_whole(name: str, rows: Array) -> tuple[Listed, list[Part]]:
    segment = Segment.of([rows], name)
    if len(rows) <= _ROWS_IN_HEAD:
        return Listed(name, len(rows), _negative(rows), data=segment.to_bytes()), []
    records.keep(name, segment, int(segment.starts[-1]))
    return Listed(name, len(rows), _negative(rows)), list(records.as_parts(name, segment.to_bytes()))


def write_paged(name: str, chunks: Iterable[Array], put: Callable[[Iterable[Part]], None]) -> Listed:
    """The chunks follow each other in order."""
    counts, all_fences, numbers = np.zeros(2, np.int64), [], itertools.count(_FIRST_PAGE)
    written = list[tuple[Array, Array, Array]]()

    def counted(rows: Array) -> Array:
        counts[:] += len(rows), _negative(rows)
        return rows

    for data, starts, fences in _encoded(map(counted, chunks)):
        put([Part(name, next(numbers), data[a:b].tobytes()) for a, b in itertools.pairwise(starts.tolist())])
        all_fences.append(fences)
        written = [*written, (data, starts, fences)] if counts[0] <= _ROWS_KEPT else []
    fences = np.concatenate(all_fences)
    put(records.as_parts(name, Segment(name, fences).to_bytes()))
    if written:
        records.keep(name, segment := Segment.of_pages(written, name), int(segment.starts[-1]))
    return Listed(name, int(counts[0]), int(counts[1]))


def _negative(rows: Array) -> int:
    return int(np.count_nonzero(rows[:, COUNT] < 0))


def _encoded(chunks: Iterable[Array]) -> Iterator[tuple[Array, Array, Array]]:
    """Every page is full but the last of each kind, so that a number of rows gives a number of pages."""
    left = NO_ROWS
    for rows in chunks:
        if len(left) > pages.PAGE_ROWS:
            data, starts, fences, used = pages.encode(left, False)
            left = left[used:]
            yield data, starts, fences
        left = np.concatenate([left, rows]) if len(left) else rows
    yield pages.encode(left, True)[:3]
