"""Chooses among the readings of a text column: a decimal point or comma; the day, the month or the year first."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from relax_core.ingest.frames.frame import Frame
from relax_core.task.arrays import Array

# For each convention, a column's values under it; null where a cell does not fit.
Readings = Mapping[str, pl.Series]
_SAMPLE = 1000


class Cells(NamedTuple):
    """A column's text, which may hold each value only once."""

    frame: Frame
    at: int
    text: pl.Series
    rows: Array | None = None  # each row's position in `text`, unless they are the same

    def refuse(self, bad: pl.Series, fault: str, fix: str = "", /, **values: Any) -> None:
        flags = bad.fill_null(False).to_numpy()
        if flags.any():
            rows = flags if self.rows is None else np.append(flags, False)[self.rows]
            self.frame.refuse(rows, self.at, fault, fix, **values)


class Question(NamedTuple):
    """What an option decides."""

    option: str
    read: Callable[[pl.Series], Readings]
    fault: str  # of a cell that has several readings
    fix: str


def choose(cells: Cells, readings: Readings, question: Question, given: str | None) -> pl.Series:
    """The reading that the user gave; or the one that fits most cells, and in a tie the frame's other columns."""
    most = max(values.count() for values in readings.values())
    best = {name: values for name, values in readings.items() if values.count() == most}
    if 2 * most <= cells.text.count():  # The column holds something else.
        return readings[given or next(iter(best))]
    if given:
        for other in readings.values():
            fix = f"Correct the cell, or check {{{question.option}:{given}}}."
            cells.refuse(readings[given].is_null() & other.is_not_null(), "which is written another way.", fix)
        return readings[given]
    first, *others = best.values()
    if all(map(first.equals, others)):
        return first
    agreed = set(best)
    for column in cells.frame.columns:
        if column.dtype == pl.String and len(sample := column.drop_nulls().head(_SAMPLE).str.strip_chars()):
            agreed &= {name for name, values in question.read(sample).items() if not values.has_nulls()} or agreed
    first, *others = (values for name, values in best.items() if name in agreed or not agreed)
    for other in others:
        cells.refuse(first.ne_missing(other), question.fault, question.fix)
    return first
