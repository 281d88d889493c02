"""A table's columns as the numbers that are summed for its entities."""

import re
from array import array
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from relax_core.features import terms
from relax_core.features.histories.definition import Source, Summed
from relax_core.features.histories.states import ALWAYS, LONG_AGO
from relax_core.features.histories.tallies import NO_EXTREME
from relax_core.ingest.online.plain import PlainRow
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column
from relax_core.task.row_tables import RowTable
from relax_core.task.times import DAY

_WORDS, _SAMPLED_TEXTS = 8, 5000
_WORD = re.compile(r"\w+")


def summed(column: Column, most_levels: int) -> Summed:
    values = column.values[column.filled()]
    if column.levels is None:
        centre = float(np.median(values)) if column.type == "number" and len(values) else 0.0
        return Summed(column.name, column.type, centre=centre)
    counts, found = np.bincount(values, minlength=len(column.levels)), Counter[int]()
    if column.type == "category":
        for key, count in zip(terms.level_keys(column).tolist(), counts.tolist(), strict=False):
            found[key] += count
        most = most_levels
    else:
        step = 1 + len(counts) // _SAMPLED_TEXTS
        for text, count in zip(column.levels.gather_every(step), counts[::step].tolist(), strict=True):
            found.update(dict.fromkeys(_words(text), count))
        # A word that nearly every text has says as little as a rare one.
        found, most = Counter({key: min(n, counts[::step].sum() - n) for key, n in found.items()}), _WORDS
    commonest = sorted((key for key in found if found[key] > 1), key=lambda key: (-found[key], key))
    return Summed(column.name, column.type, tuple(commonest[:most]))


class Slots:
    """A column that the table lacks, or has with another type, is all gaps."""

    def __init__(self, source: Source, table: RowTable) -> None:
        given = {(column.name, column.type): column for column in table.columns.named}
        self._summed, self._width = source.slots, source.slots + source.extremes
        self._time = table.time if source.dated else None
        self._columns: list[tuple[int, int, Summed, Column, Array | None]] = []
        for start, extreme, kept in _placed(source):
            if (column := given.get((kept.name, kept.type))) is not None:
                by_level = None if column.levels is None else _by_level(kept, column)
                self._columns.append((start, extreme, kept, column, by_level))

    def at(self, rows: Array, time: Array) -> Array:
        """`time` is as states have it."""
        slots = np.zeros((len(rows), self._width))
        slots[:, 0], slots[:, self._summed], slots[:, self._summed + 1 :] = 1, -time, NO_EXTREME
        for start, extreme, kept, column, by_level in self._columns:
            values = column.values[rows]
            if by_level is not None:
                slots[:, start : start + kept.width] = by_level[values]
                continue
            if kept.type == "date":
                values = _days(values, 0 if self._time is None else self._time[rows])
            slots[:, start] = filled = np.isfinite(values)
            np.copyto(slots[:, start + 1], values, where=filled)
            if kept.type == "number":
                np.square(slots[:, start + 1] - kept.centre, out=slots[:, start + 2], where=filled)
                np.copyto(slots[:, extreme], values, where=filled)
                np.copyto(slots[:, extreme + 1], -values, where=filled)
        return slots


class PlainSlots:
    """The same for one row."""

    def __init__(self, source: Source) -> None:
        self._dated, self._first_extreme = source.dated, source.slots
        self._empty = [1.0] + [0.0] * (source.slots - 1) + [NO_EXTREME] * source.extremes
        placed = list(_placed(source))
        self._numbers = [(kept.name, at, extreme, kept.centre) for at, extreme, kept in placed if kept.type == "number"]
        self._dates = [(kept.name, at) for at, _, kept in placed if kept.type == "date"]
        self._texts = [(kept.name, at, kept) for at, _, kept in placed if kept.type == "text"]
        self._categories = [
            (kept.name, at, {key: at + kept.first_level + k for k, key in enumerate(kept.levels)})
            for at, _, kept in placed
            if kept.type == "category"
        ]

    def of(self, row: PlainRow) -> Array:
        slots, time = self._empty.copy(), row.time if self._dated else None
        cells: dict[str, Any] = row.cells
        slots[self._first_extreme] = -ALWAYS if time is None else -(time + LONG_AGO)
        for name, at, extreme, centre in self._numbers:
            if (value := cells.get(name)) is not None:
                slots[at], slots[at + 1], slots[at + 2] = 1.0, value, (value - centre) * (value - centre)
                slots[extreme], slots[extreme + 1] = value, -value
        for name, at in self._dates:
            if name in cells:
                slots[at], slots[at + 1] = 1.0, _days(cells[name], time or 0)
        for name, at, of_key in self._categories:
            if name in cells:
                slots[at] = slots[of_key.get(terms.level_key(cells[name]), at)] = 1.0
        for name, at, kept in self._texts:
            if name in cells:
                slots[at : at + kept.width] = _of_text(kept, cells[name])
        return np.frombuffer(array("d", slots))


def _placed(source: Source) -> Iterator[tuple[int, int, Summed]]:
    """Each column, after its first slot and its first extreme."""
    start, extreme = 1, source.slots + 1
    for kept in source.columns:
        yield start, extreme, kept
        start, extreme = start + kept.width, extreme + 2 * (kept.type == "number")


def _days(seconds: Any, time: Any) -> Any:
    """A date counts from its row's own time, if that has one."""
    return (seconds * 1000 - time) / DAY


def _by_level(kept: Summed, column: Column) -> Array:
    """The slots of each level, and then those of a gap."""
    assert column.levels is not None
    slots = np.zeros((len(column.levels) + 1, kept.width), np.float32)
    if kept.type == "category":
        slots[:NONE, 0] = 1
        slots[:, 1:] = terms.level_keys(column)[:, None] == np.array(kept.levels, np.int64)
    else:
        for k, text in enumerate(column.levels.to_list()):
            slots[k] = _of_text(kept, text)
    return slots


def _of_text(kept: Summed, text: str) -> list[float]:
    words = _words(text)
    return [1.0, len(text), *[key in words for key in kept.levels]]


def _words(text: str) -> set[int]:
    return set(terms.word_keys(_WORD.findall(text.lower())))
