"""Rows' ids and the values of links, under the rules for a graph's ids."""

import dataclasses
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.errors import Message
from relax_core.ingest.frames import markers
from relax_core.ingest.frames.cells import as_text
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.ids.numbering import IdColumn, read_ids
from relax_core.ingest.values.numbers import may_be_plain
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column

# These may be meant: NA as a country or a region, and the others as a group of their own.
_MAYBE_GAPS = ("NA", *(spelt for word in ("unknown", "missing") for spelt in (word, word.title(), word.upper())))
_GAPS = tuple(sorted({*markers.WRITTEN_BY_PROGRAMS, *markers.WRITTEN_BY_PEOPLE} - {"NA"}))
MIDNIGHT = r"^(\d{4}-\d\d-\d\d)[T ]00:00:00$"
_GROUPED = r"^[1-9]\d{0,2}(\.\d{3})+$"
_DIGITS = 17
_POWERS = 10 ** np.arange(_DIGITS + 1)


class Keys(NamedTuple):
    distinct: pl.Series  # sorted text
    codes: Array  # each row's position in them, or NONE


def read_keys(frame: Frame, at: int, layout: Layout, remarks: list[Message], needed: bool) -> Keys:
    """7, 7.0 and "7" are one, since each table and each later task may write it in its own way."""
    if len(frame) >= arrays.FEW and (numbers := _whole_numbers(frame.columns[at], layout, needed)) is not None:
        return _of_numbers(numbers, recur=not needed)
    column = IdColumn(frame if layout.ids == "exact" else _ungrouped(frame, at, layout), at, needed=needed)
    layout = layout if layout.ids == "exact" else dataclasses.replace(layout, ids="numbers")
    # A marker such as NA is no entity, but may be a row's id.
    found = read_ids([column] * needed, [column] * (not needed), layout, remarks)
    [codes] = (*found.nodes, *found.ends)
    order = arrays.sorting(found.distinct)
    return Keys(arrays.take(found.distinct, order), arrays.translate(codes, arrays.inverse(order)))


def link_values(frame: Frame, at: int | None, name: str, layout: Layout, remarks: list[Message]) -> Column:
    if at is None:
        return Column(name, "category", np.full(len(frame), NONE, np.int32), arrays.text_column([]))
    if layout.ids != "exact":
        frame, layout = _respelt(frame, at), dataclasses.replace(layout, unknown=link_gaps(layout))
    found = read_keys(frame, at, layout, remarks, needed=False)
    for word in found.distinct.filter(found.distinct.is_in(_MAYBE_GAPS)):
        cause = f"{frame.name}: {word!r} is taken as a value of {name}."
        remarks.append(Message(cause, "If it means empty, pass {unknown}.", {"unknown": word}))
    return Column(name, "category", found.codes, found.distinct)


def link_gaps(layout: Layout) -> tuple[str, ...]:
    """As one entity, a marker would join all the rows that have none."""
    return layout.unknown if layout.ids == "exact" else (*layout.unknown, *_GAPS)


def _respelt(frame: Frame, at: int) -> Frame:
    """A link of days or of truth values is the same whether a table has it typed or as text."""
    cells = frame.columns[at]
    if cells.dtype in (pl.Datetime, pl.Boolean) or (cells.dtype == pl.String and cells.str.ends_with(":00").any()):
        return _with_column(frame, at, as_text(cells).str.replace(MIDNIGHT, "$1"))
    return frame


def _with_column(frame: Frame, at: int, cells: pl.Series) -> Frame:
    return dataclasses.replace(frame, columns=[cells if k == at else each for k, each in enumerate(frame.columns)])


def _ungrouped(frame: Frame, at: int, layout: Layout) -> Frame:
    """Where a point may group thousands, 1.000 beside 1.002 is not 1."""
    if (
        may_be_plain(frame, layout)
        or (cells := frame.columns[at]).dtype != pl.String
        or frame.headers[at] in frame.numeric
    ):
        return frame
    dotted = cells.filter(cells.str.contains(".", literal=True)).str.strip_chars()
    if not dotted.str.contains(_GROUPED).all() or (layout.decimal != "," and dotted.str.ends_with(".000").all()):
        return frame
    return _with_column(frame, at, cells.str.replace_all(".", "", literal=True))


def _whole_numbers(cells: pl.Series, layout: Layout, needed: bool) -> pl.Series | None:
    """A short cut, if every cell is a number that has one spelling, so that no rule for ids applies."""
    if not cells.count() or (needed and cells.has_nulls()):
        return None
    if cells.dtype == pl.String:
        if not cells.str.contains(rf"^(0|[1-9][0-9]{{0,{_DIGITS - 1}}})$").all():
            return None
    elif not (cells.dtype.is_integer() and cells.cast(pl.Float64).is_between(0, _POWERS[-1], "left").all()):
        return None
    numbers = cells.cast(pl.Int64)
    return None if markers.marked(numbers, [each for each in layout.unknown if each not in _GAPS]).any() else numbers


def _of_numbers(numbers: pl.Series, recur: bool) -> Keys:
    """Sorted as their text would be, which takes a fraction of the time and memory."""
    if recur:
        distinct, codes = arrays.numbered(numbers)
        found = _of_numbers(distinct, recur=False)
        return Keys(found.distinct, arrays.translate(codes, found.codes))
    values = numbers.to_numpy()
    digits = _POWERS[1:].searchsorted(values, "right").astype(np.int8) + 1
    # Padded with zeros behind; and of 7 and 70, the shorter first.
    key = (_POWERS * (_DIGITS + 1))[_DIGITS - digits]
    key *= values
    key += digits
    order = key.argsort().astype(np.int32)
    del key
    ordered, first = values[order], np.ones(len(order), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    codes = np.empty(len(order), np.int32)
    codes[order] = np.cumsum(first, dtype=np.int32) - 1
    return Keys(pl.Series("id", ordered if first.all() else ordered[first]).cast(pl.String), codes)
