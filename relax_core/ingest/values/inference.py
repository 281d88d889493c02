"""Infers what a column holds, from its values alone, so that a typed file and a CSV file agree."""

import dataclasses
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from relax_core.errors import Message
from relax_core.ingest.frames import markers, scalars
from relax_core.ingest.frames.ambiguity import TextColumn
from relax_core.ingest.frames.cells import as_text, is_plain
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.interning import interned, merged
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.time import dates
from relax_core.ingest.values import numbers
from relax_core.ingest.values.column_types import (
    OPENING,
    PADDED_WITH_ZEROS,
    VECTOR,
    WITH_POINT,
    holds_codes,
    number_column,
    numeric_column,
    text_or_category,
)
from relax_core.ingest.values.few_rows import infer_few
from relax_core.task import limits
from relax_core.task.arrays import FEW, NONE, Array
from relax_core.task.columns import PLAIN, Column, Notation

_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{1,2}|[^\s,;|]+"
# With so few values, a word among numbers ("1", "2", "3+") is one more category.
_FEW_LEVELS = 20
# The share of values that must be numbers, or dates, for the rest to count as mistakes.
_MOSTLY = 0.6
_LONG_TIME = r"^[ -~]{8,20}\d:\d\d:\d\d[ -~]{1,60}$"
_UNREADABLE = Message("it holds nested values or objects")
_SEPARATORS = ";|,"


def infer(frame: Frame, at: int, layout: Layout) -> list[Column] | Message:
    """One column, or several from lists of numbers; or why it cannot be read."""
    name, series = frame.headers[at], frame.columns[at]
    if not is_plain(series):
        return _from_lists(frame, at, layout)
    coded = holds_codes(name)
    if len(series) <= scalars.FEW_ROWS and not layout.unknown and (found := infer_few(frame, at, layout, coded)):
        return [found]
    if series.dtype in (pl.Date, pl.Datetime):
        return [numeric_column(name, "date", dates.seconds_of(series))]
    if series.dtype == pl.Duration:
        return [numeric_column(name, "number", series.dt.total_microseconds() / 1e6, Notation(duration=(True, False)))]
    if series.dtype == pl.Boolean or (series.dtype.is_numeric() and not coded):
        return [number_column(name, series, layout.unknown)]
    text = as_text(series)
    values = None if coded else numbers.plain_numbers(frame, text, layout)
    if values is not None and not ((whole := _are_whole(values)) and text.str.contains(PADDED_WITH_ZEROS).any()):
        return [number_column(name, values, layout.unknown, PLAIN if whole else WITH_POINT)]
    return _from_text(frame, at, text, layout, coded)


def as_written(frame: Frame, at: int) -> Column:
    """Stands in for a column that cannot be read yet, so that the task's digest covers its cells."""
    texts = [scalars.single_spaced(str(cell)) or None if cell else None for cell in frame.columns[at].to_list()]
    return Column.of_texts(frame.headers[at], "category", texts)


def _are_whole(values: pl.Series) -> bool:
    return (values == values.floor()).all()


def _from_text(frame: Frame, at: int, text: pl.Series, layout: Layout, coded: bool) -> list[Column] | Message:
    name = frame.headers[at]
    levels, codes = interned([text])
    if levels.str.contains(r"[^ -~]|^ | $|  ").any():
        levels = levels.str.replace_all(scalars.SPACES, " ").str.strip_chars().str.normalize("NFC")
    if coded:
        levels = levels.str.replace(r"^(\d+)\.0+$", "$1")
    levels, [rows] = merged(levels.set(pl.Series(markers.marked(levels, ["", *layout.unknown])), None), codes)

    # Among numbers or dates, whatever looks like a gap is one.
    lower = levels.str.to_lowercase()
    gap = lower.is_in(list(markers.LOOK_EMPTY)) | levels.str.contains(markers.SPREADSHEET_ERROR)
    if (lower.is_in(["true", "false"]) | gap).all():
        return [number_column(name, _spread((lower == "true").set(gap, None), rows), ())]
    # Only a time with its zone's name is longer than that.
    short = levels.str.contains(r"\d") & ((levels.str.len_chars() < 50) | levels.str.contains(_LONG_TIME))
    if not coded:
        filled, numeric = levels.set(gap, None), int(short.sum()) >= _MOSTLY * int((~gap).sum())
        if isinstance(found := _numbers_or_dates(frame, at, filled, rows, layout) if numeric else None, Column):
            return [found]
        if vectors := _vectors(filled):
            return _items(name, [_spread(values, rows) for values in vectors])
        if found is not None:
            return found

    # A program writes every gap in one way, so its marker never stands beside an empty cell.
    written, notation = levels.is_in(markers.WRITTEN_BY_PROGRAMS), PLAIN
    if written.sum() == 1 and not (rows == NONE).any():
        notation = Notation(gap=levels.filter(written)[0])
        levels, [rows] = merged(levels.set(written, None), [rows])
    length = int(levels.str.count_matches(_WORD).sum()) / max(len(levels), 1)
    if text_or_category(length, len(levels), int(np.count_nonzero(rows != NONE))) == "text":
        return [Column.coded(name, "text", levels, rows, notation)]
    return [Column.coded(name, "category", *_one_spelling(levels, rows), notation)]


def in_lower_case(column: Column) -> Column:
    """A category whose words have one spelling whatever other rows come with them, as they must to be scored alone."""
    if column.levels is None or column.type != "category":
        return column
    if len(column.levels) < FEW and all(folded_level(level) == level for level in column.levels.to_list()):
        return column
    levels, [codes] = merged(_folded(column.levels), [column.values])
    return Column.coded(column.name, column.type, levels, codes, column.notation)


def folded_level(level: str) -> str | None:
    """As `_folded` spells it. None if it has a character that this Python's Unicode may not know."""
    folded = unicodedata.normalize("NFKC", level).lower().rstrip(".")
    if len(folded) >= 3 and (folded.replace(" ", "").replace("-", "") + "a").isalpha():
        return folded
    return level if level.isprintable() else None


def _folded(levels: pl.Series) -> pl.Series:
    folded = levels.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    return folded.zip_with(folded.str.contains(r"^[\p{L} -]{3,}$"), levels)


def _one_spelling(levels: pl.Series, rows: Array) -> tuple[pl.Series, Array]:
    """Words that differ only in case or a full stop become the commonest of them. Codes such as aB stay apart."""
    key = _folded(levels)
    if key.n_unique() == len(key):
        return levels, rows
    table = pl.DataFrame({"level": levels, "key": key, "uses": np.bincount(rows[rows != NONE], minlength=len(key))})
    levels, [rows] = merged(table.select(pl.col("level").sort_by("uses", "level").last().over("key"))["level"], [rows])
    return levels, rows


def _numbers_or_dates(frame: Frame, at: int, text: pl.Series, rows: Array, layout: Layout) -> Column | Message | None:
    name, count = frame.headers[at], text.count()
    if text.str.contains(PADDED_WITH_ZEROS).any() and not text.str.contains(r"\d[.,]\d").any():
        return None
    what, values, cells = "date", text.clear(len(text)), TextColumn(frame, at, text, rows)
    notation = PLAIN
    if text.head(1000).str.contains(r"\d[-/.年]\w+[-/.月]\d|^\d{4}-\d\d$|[A-Za-z]{3}.*\d{4}|\d[ -][A-Za-z]{3}").any():
        values, orders = dates.written_dates(cells, layout)
        notation = Notation(conventions=() if orders == dates.ORDERS else orders)
    if values.count() < _MOSTLY * count:
        what, plain = "number", numbers.plain_numbers(frame, text, layout)
        if plain is None:
            values, notation = numbers.written_numbers(cells, layout)
        else:
            values, notation = plain, PLAIN if _are_whole(plain) else WITH_POINT
    if values.count() == count:
        spread = _spread(values, rows)
        if what == "date":
            return numeric_column(name, "date", spread, notation)
        # The seconds of a clock or a duration are no spreadsheet's days.
        counts = not text.head(1000).str.contains(r"\d:\d|\d ?\p{L}").any()
        return number_column(name, spread, (), notation) if counts else numeric_column(name, "number", spread, notation)
    repeated = count <= _FEW_LEVELS and 2 * count <= np.count_nonzero(rows != NONE)
    if values.count() < _MOSTLY * count or (repeated and what == "number"):
        return None
    row = int(np.append((values.is_null() & text.is_not_null()).to_numpy(), False)[rows].argmax())
    return Message(
        f"{frame.cell(row, at)}, which is not a {what} like the others;",
        "correct it, or pass {unknown} if it means empty",
        {"unknown": text[int(rows[row])][:80]},
    )


def _vectors(text: pl.Series) -> list[pl.Series]:
    """The columns, if every cell lists as many numbers, as in [0.5, 2] or 0.5;2."""
    if not (listed := re.fullmatch(VECTOR, first := text.drop_nulls()[0])):
        return []
    separator = _separator(first)
    # Whole numbers with only spaces between them may be a telephone number.
    if not listed[1] and (separator not in first or (separator == " " and not text.str.contains(r"\.\d").any())):
        return []
    lists = text.str.replace(f"^{OPENING}", "").str.strip_chars_end(" ])}").str.split(separator)
    if (lengths := lists.list.len().drop_nulls()).n_unique() > 1:
        return []
    limits.check(lengths[0], limits.COLUMNS, "columns")
    cells = (lists.list.get(k).str.strip_chars(" '\"") for k in range(lengths[0]))
    found = [column.cast(pl.Float64, strict=False) for column in cells]
    return found if all(values.count() == len(lengths) for values in found) else []


def _separator(text: str) -> str:
    return next((mark for mark in _SEPARATORS if mark in text), " ")


@lru_cache(64)
def items_of(text: str) -> list[str]:
    """Of one cell that lists numbers."""
    items = re.sub(f"^{OPENING}", "", text).rstrip(" ])}").split(_separator(text))
    return [item.strip(" '\"") for item in items]


def _items(name: str, items: Sequence[pl.Series | list[float]]) -> list[Column]:
    return [number_column(f"{name} {k}", values, (), Notation(name, (k, len(items)))) for k, values in enumerate(items)]


def _from_lists(frame: Frame, at: int, layout: Layout) -> list[Column] | Message:
    """Lists of numbers of one length are an embedding. Other lists are tags."""
    name, series = frame.headers[at], frame.columns[at]
    if not isinstance(series.dtype, pl.List | pl.Array) or not is_plain(pl.Series(dtype=series.dtype.inner)):
        return _UNREADABLE
    series = series.arr.to_list() if series.dtype == pl.Array else series
    if (lengths := series.list.len().drop_nulls().unique()).len() == 1 and lengths[0]:
        limits.check(lengths[0], limits.COLUMNS, "columns")
        cells = series.list.explode(keep_nulls=False)
        if cells.dtype.is_numeric() and len(series) <= scalars.FEW_ROWS:
            rows = (row or [None] * lengths[0] for row in series.to_list())
            return _items(name, [[np.nan if x is None else float(x) for x in item] for item in zip(*rows, strict=True)])
        if cells.dtype.is_numeric() or numbers.plain_numbers(frame, as_text(cells), layout) is not None:
            return _items(name, [series.list.get(k) for k in range(lengths[0])])
    tags = series.cast(pl.List(pl.String)).list.join(", ")
    return infer(dataclasses.replace(frame, headers=[name], columns=[tags]), 0, layout)


def _spread(values: pl.Series, rows: Array) -> pl.Series:
    return pl.Series(np.append(values.cast(pl.Float64).to_numpy(), np.nan)[rows])
