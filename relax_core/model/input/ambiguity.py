"""Chooses among the readings of a text column: a decimal point or comma, the day or the month first."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import polars as pl

from relax_core.model.input.frame import Frame

# For each convention, a column's values under it; null where a cell does not fit.
Reader = Callable[[pl.Series], Mapping[str, pl.Series]]
_SAMPLE = 1000


class Chosen(NamedTuple):
    values: pl.Series
    ambiguous: pl.Series | None = None  # the cells that another convention, which fits as well, reads otherwise


def choose(frame: Frame, text: pl.Series, read: Reader, given: str | None) -> Chosen:
    """The reading that fits most cells. In a tie, the user decides, or else the frame's other columns."""
    best = _best(read(text))
    first, *others = best.values()
    if not others or first.equals(others[0]):
        return Chosen(first)
    if given:
        return Chosen(best[given])
    votes = set()
    for column in frame.columns:
        if column.dtype == pl.String and len(sample := column.drop_nulls().head(_SAMPLE).str.strip_chars()):
            fitting = [name for name, values in read(sample).items() if not values.has_nulls()]
            votes |= set(fitting) if len(fitting) == 1 else set()
    return Chosen(best[votes.pop()]) if len(votes) == 1 else Chosen(first, first.ne_missing(others[0]))


def _best(readings: Mapping[str, pl.Series]) -> dict[str, pl.Series]:
    fewest = min(values.null_count() for values in readings.values())
    return {name: values for name, values in readings.items() if values.null_count() == fewest}
