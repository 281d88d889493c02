"""Reads one period of a knowledge base at a bounded cost, and the next time only what it has gained."""

import re
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.task import arrays
from relax_core.task.arrays import Array
from relax_core.task.columns import Column
from relax_core.task.times import DAY

LENGTHS = (DAY, 7 * DAY, 28 * DAY, 364 * DAY)  # Whole weeks, so that each has the same days.
_MONDAY = 4 * DAY
# Of a period that has more, a random sample of the records is read.
MOST_ROWS, MOST_RECORDS = 50_000, 1000
_SAMPLE_ROWS = 2000
_FIRST_TURN, _ROWS_A_TURN, _LONGEST_TURN = 2, 8192, 256
_CACHE_BYTES = 2**27
# The type of a column that the model does not have. It is not stored, and only the notes of its scores name it.
UNUSED, _UNUSED_NOTE = (
    "unused",
    re.compile(r"^the (?:rows|nodes): the model was not trained with (.+), and does not use"),
)


def start_of(time: int, length: int) -> int:
    return time - (time - _MONDAY) % length


def draws(numbers: Array) -> Array:
    """For each, a number from 0 to 1 that is as good as random, and the same each time."""
    found: Array = (pl.Series(numbers, dtype=pl.Int64).hash().to_numpy() >> np.uint64(11)) / 2.0**53
    return found


class Sample(NamedTuple):
    """Those rows of a table whose `draw` is under the rate. They have a `time`, and columns named TYPE:NAME."""

    rows: pl.DataFrame
    rate: float = 1

    @classmethod
    def of(cls, time: Array, keys: Array, columns: Iterable[Column], links: Iterable[Column] = ()) -> Self:
        named = {f"{each.type}:{each.name}": _values(each, each.type == "text") for each in columns}
        named |= {f"link:{each.name}": _values(each, True) for each in links}
        return cls(pl.DataFrame({"time": time, "draw": draws(keys), **named}))

    def with_unused(self, notes: Sequence[Sequence[str]], record: Array) -> Self:
        """`record` has a position in the lists of notes for each row."""
        names = [{found[1] for note in each if (found := _UNUSED_NOTE.match(note))} for each in notes]
        has = {name: np.array([name in each for each in names])[record] for name in sorted(set().union(*names))}
        return self._replace(rows=self.rows.with_columns(**{f"{UNUSED}:{k}": _marks(v) for k, v in has.items()}))

    @classmethod
    def joined(cls, samples: Sequence["Sample"]) -> Self:
        rows, rate = pl.concat([each.rows for each in samples], how="diagonal"), min(each.rate for each in samples)
        if len(rows) > _SAMPLE_ROWS:
            rate = min(rate, float(np.partition(rows["draw"].to_numpy(), _SAMPLE_ROWS)[_SAMPLE_ROWS]))
        return cls(rows.filter(rows["draw"] < rate).rechunk(), rate)


def _marks(filled: Array) -> pl.Series:
    return pl.Series(np.where(filled, 1, np.nan).astype(np.float32), nan_to_null=True)


def _values(column: Column, only_gaps: bool) -> pl.Series:
    if only_gaps:
        return _marks(column.filled())
    if column.levels is None:
        return pl.Series(column.values, nan_to_null=True)
    return arrays.take(arrays.text_column([None]).append(column.levels), column.values + 1)


class Extract(NamedTuple):
    """What some records have of one period."""

    rows: int
    scores: pl.DataFrame | None  # see `scores.py`
    samples: dict[str, Sample]  # by table

    @classmethod
    def joined(cls, extracts: Sequence["Extract"]) -> Self:
        scores = [each.scores for each in extracts if each.scores is not None]
        names = {name for each in extracts for name in each.samples}
        samples = {name: Sample.joined([e.samples[name] for e in extracts if name in e.samples]) for name in names}
        return cls(sum(each.rows for each in extracts), pl.concat(scores, rechunk=True) if scores else None, samples)


class Read(NamedTuple):
    start: int
    extract: Extract
    records: Array  # all that the period has, sorted
    cut: float  # Those with a draw under this were read
    share: float  # of the period that those hold

    @property
    def size(self) -> int:
        frames = [self.extract.scores, *(sample.rows for sample in self.extract.samples.values())]
        return 4096 + self.records.nbytes + sum(int(each.estimated_size()) for each in frames if each is not None)


Extractor = Callable[[list[int]], Extract]  # from records
_cached: dict[Hashable, Read] = {}
_turn = threading.Lock()


def read_period(snapshot: Snapshot, what: Hashable, start: int, indexed: Array, extract: Extractor) -> Read:
    """`indexed` has the record of each of the period's entries in the index. `what` tells the ways to read it apart."""
    key = snapshot.kb, snapshot.head.salt, what, start
    records, entries = np.unique(indexed, return_counts=True)
    with _turn:
        old = _cached.pop(key, None)
    draw = draws(records)
    found, cut = (old and _extended(old, records, draw, extract)) or _sampled(records, draw, extract)
    read = Read(start, found, records, cut, entries[draw < cut].sum() / entries.sum() if len(records) else 1)
    with _turn:
        _cached[key] = read
        if read.extract is not (old and old.extract):
            size = sum(each.size for each in _cached.values())
            while size > _CACHE_BYTES:
                size -= _cached.pop(next(iter(_cached))).size
    return read


def _is_within(rows: int, records: int, times: int = 1) -> bool:
    return rows < times * MOST_ROWS and records < times * MOST_RECORDS


def _extended(old: Read, records: Array, draw: Array, extract: Extractor) -> tuple[Extract, float] | None:
    """None if a record has gone, or if the sample has grown so much that a smaller one is to be drawn."""
    if not (np.isin(old.records, records).all() and _is_within(old.extract.rows, (draw < old.cut).sum(), 2)):
        return None
    if not (is_new := (draw < old.cut) & ~np.isin(records, old.records)).any():
        return old.extract, old.cut
    more, cut = _sampled(records[is_new], draw[is_new], extract)
    return (Extract.joined([old.extract, more]), old.cut) if cut == 1 else None


def _sampled(records: Array, draw: Array, extract: Extractor) -> tuple[Extract, float]:
    """Of the records with the lowest draws, and the lowest draw of the others, or 1."""
    records, draw = records[np.argsort(draw)], np.sort(draw)
    found, rows, done, turn = [], 0, 0, _FIRST_TURN
    while done < len(records) and _is_within(rows, done):
        found.append(extract(records[done : done + turn].tolist()))
        rows, done = rows + found[-1].rows, done + turn
        turn = max(min(_ROWS_A_TURN * done // max(rows, 1), _LONGEST_TURN, MOST_RECORDS - done), 1)
    return Extract.joined(found), float(draw[done]) if done < len(records) else 1
