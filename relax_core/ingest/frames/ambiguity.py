"""Chooses among the readings of a text column: a decimal point or comma; the day, the month or the year first."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.ingest.frames.frame import Frame
from relax_core.task.arrays import Array

# For each convention, a column's values under it; null where a cell does not fit.
Readings = Mapping[str, pl.Series]
_SAMPLE = 1000


class Ambiguous(InputError):
    """The cells do not show how they are to be read. An option would, and so may a model."""


class TextColumn(NamedTuple):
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

    def refuse_ambiguous(self, bad: pl.Series, fault: str, fix: str) -> None:
        try:
            self.refuse(bad, fault, fix)
        except InputError as error:
            raise Ambiguous(error.message.cause, fix) from None


class Chosen(NamedTuple):
    values: pl.Series
    conventions: tuple[str, ...]  # all that give these values, and that nothing speaks against


class Ambiguity(NamedTuple):
    """A choice between conventions, and the option that makes it."""

    option: str
    read: Callable[[pl.Series], Readings]
    fault: str  # of a cell that has several readings
    fix: str


def choose(cells: TextColumn, readings: Readings, ambiguity: Ambiguity, given: str | None) -> Chosen:
    """The reading that the user gave; or the one that fits most cells, and in a tie the frame's other columns."""
    most = max(values.count() for values in readings.values())
    best = {name: values for name, values in readings.items() if values.count() == most}
    if 2 * most <= cells.text.count():  # The column holds something else.
        return Chosen(readings[given or next(iter(best))], ())
    if given:
        for other in readings.values():
            fix = f"Correct the cell, or check {{{ambiguity.option}:{given}}}."
            cells.refuse(readings[given].is_null() & other.is_not_null(), "which is written another way.", fix)
        return Chosen(readings[given], (given,))
    first, *others = best.values()
    if all(map(first.equals, others)):
        return Chosen(first, tuple(best))
    agreed = set(best)
    for fitting in _fitting(cells.frame, ambiguity):
        agreed &= fitting or agreed
    if len(agreed) != 1 and (trained := cells.frame.trained_order) in best:
        agreed = {str(trained)}
    names = tuple(name for name in best if name in agreed or not agreed)
    for name in names[1:]:
        cells.refuse_ambiguous(best[names[0]].ne_missing(best[name]), ambiguity.fault, ambiguity.fix)
    return Chosen(best[names[0]], names)


def _fitting(frame: Frame, ambiguity: Ambiguity) -> list[set[str]]:
    """For each text column, the conventions under which every cell of a sample can be read."""
    if ambiguity.option not in frame.fitting:
        samples = [column.drop_nulls().head(_SAMPLE) for column in frame.columns if column.dtype == pl.String]
        # A cell with no digit can be read under none.
        samples = [sample.str.strip_chars() for sample in samples if len(sample) and any(map(str.isnumeric, sample[0]))]
        frame.fitting[ambiguity.option] = [
            {name for name, values in ambiguity.read(sample).items() if not values.has_nulls()} for sample in samples
        ]
    return frame.fitting[ambiguity.option]
