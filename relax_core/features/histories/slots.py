"""A table's columns as the numbers that are summed for its entities."""

import re
from collections import Counter

import numpy as np

from relax_core.features import terms
from relax_core.features.histories.definition import Source, Summed
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column
from relax_core.task.row_tables import RowTable
from relax_core.task.times import DAY

_LEVELS, _UNDATED_LEVELS, _WORDS, _SAMPLED_TEXTS = 4, 8, 8, 5000
_WORD = re.compile(r"\w+")


def summed(column: Column, dated: bool) -> Summed:
    values = column.values[column.filled()]
    if column.levels is None:
        centre = float(np.median(values)) if column.type == "number" and len(values) else 0.0
        return Summed(column.name, column.type, centre=centre)
    counts, found = np.bincount(values, minlength=len(column.levels)), Counter[int]()
    if column.type == "category":
        for key, count in zip(terms.level_keys(column).tolist(), counts.tolist(), strict=False):
            found[key] += count
        most = _LEVELS if dated else _UNDATED_LEVELS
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
        self._width, self._time, start = source.slots, table.time if source.dated else None, 1
        self._columns: list[tuple[int, Summed, Column, Array | None]] = []
        for kept in source.columns:
            if (column := given.get((kept.name, kept.type))) is not None:
                self._columns.append((start, kept, column, None if column.levels is None else _by_level(kept, column)))
            start += kept.width

    def at(self, rows: Array) -> Array:
        slots = np.zeros((len(rows), self._width))
        slots[:, 0] = 1
        for start, kept, column, by_level in self._columns:
            values = column.values[rows]
            if by_level is not None:
                slots[:, start : start + kept.width] = by_level[values]
                continue
            if kept.type == "date":  # in days, and from the row's own time if it has one
                values = (values * 1000 - (0 if self._time is None else self._time[rows])) / DAY
            slots[:, start] = filled = np.isfinite(values)
            np.copyto(slots[:, start + 1], values, where=filled)
            if kept.type == "number":
                np.square(slots[:, start + 1] - kept.centre, out=slots[:, start + 2], where=filled)
        return slots


def _by_level(kept: Summed, column: Column) -> Array:
    """The slots of each level, and then those of a gap."""
    assert column.levels is not None
    slots = np.zeros((len(column.levels) + 1, kept.width), np.float32)
    slots[:NONE, 0] = 1
    if kept.type == "category":
        slots[:, 1:] = terms.level_keys(column)[:, None] == np.array(kept.levels, np.int64)
    else:
        for k, text in enumerate(column.levels.to_list()):
            words = _words(text)
            slots[k, 1:] = [len(text), *(key in words for key in kept.levels)]
    return slots


def _words(text: str) -> set[int]:
    return set(terms.hashes(_WORD.findall(text.lower())).tolist())
