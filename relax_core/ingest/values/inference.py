"""Infers what a column holds, from its values alone, so that a typed file and a CSV file agree."""

import dataclasses
import re

import numpy as np
import polars as pl

from relax_core.errors import Message
from relax_core.ingest.frames import markers
from relax_core.ingest.frames.ambiguity import Cells
from relax_core.ingest.frames.cells import as_text, is_plain
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.headers import last_word, words
from relax_core.ingest.frames.interning import interned, merged
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.time import dates
from relax_core.ingest.values import numbers
from relax_core.task import limits
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column

_LARGEST = float(np.finfo(np.float32).max)
# A header that ends so holds codes, whose size means nothing.
CODE_WORDS = frozenset(("id", "uid", "uuid", "guid", "key", "ref", "code", "zip", "zipcode", "postcode"))
# Under such a header, numbers of the right size are times.
_TIME_WORDS = frozenset(("date", "day", "time", "datetime", "timestamp", "ts", "at", "since", "created", "joined"))
_PADDED_WITH_ZEROS = r"^0\d+$"
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{1,2}|[^\s,;|]+"
# With so few values, a word among numbers ("1", "2", "3+") is one more category.
_FEW_LEVELS = 20
# The share of values that must be numbers, or dates, for the rest to count as slips.
_MOSTLY = 0.6
_LONG_TIME = r"^[ -~]{8,20}\d:\d\d:\d\d[ -~]{1,60}$"
_YEARS = (-62_135_596_800, 253_402_300_799)  # from 1 to 9999, past which a zone may carry a database's "never"
_OPENING = r"((?:array|tensor)?[\[({]+ ?)"
_VECTOR = rf"{_OPENING}?[-+\d.,;| eEnNa'\"]+[\])}}]*"
_UNREADABLE = Message("it holds nested values or objects")


def infer(frame: Frame, at: int, layout: Layout) -> list[Column] | Message:
    """One column, or several from lists of numbers; or why it cannot be read."""
    name, series = frame.headers[at], frame.columns[at]
    if not is_plain(series):
        return _from_lists(frame, at, layout)
    if series.dtype in (pl.Date, pl.Datetime):
        return [_dates(name, dates.seconds_of(series))]
    if series.dtype == pl.Duration:
        return [Column(name, "number", _floats(series.dt.total_microseconds() / 1e6, np.float32))]
    coded = bool(CODE_WORDS.intersection(last_word(name)))
    if series.dtype == pl.Boolean or (series.dtype.is_numeric() and not coded):
        return [_numbers(name, series, layout.unknown)]
    text = as_text(series)
    values = None if coded else numbers.plain_numbers(frame, text, layout)
    if values is not None and not ((values == values.floor()).all() and text.str.contains(_PADDED_WITH_ZEROS).any()):
        return [_numbers(name, values, layout.unknown)]
    return _from_text(frame, at, text, layout, coded)


def _from_text(frame: Frame, at: int, text: pl.Series, layout: Layout, coded: bool) -> list[Column] | Message:
    name = frame.headers[at]
    levels, codes = interned([text])
    if levels.str.contains(r"[^ -~]|^ | $|  ").any():
        levels = levels.str.replace_all("[\\s\\x00-\\x1f\ufeff\u200b]+", " ").str.strip_chars().str.normalize("NFC")
    if coded:
        levels = levels.str.replace(r"^(\d+)\.0+$", "$1")
    levels, [rows] = merged(levels.set(pl.Series(markers.marked(levels, ["", *layout.unknown])), None), codes)

    # Among numbers or dates, whatever looks like a gap is one.
    lower = levels.str.to_lowercase()
    gap = lower.is_in(list(markers.LOOK_EMPTY)) | levels.str.contains(markers.SPREADSHEET_ERROR)
    if (lower.is_in(["true", "false"]) | gap).all():
        return [_numbers(name, _spread((lower == "true").set(gap, None), rows), ())]
    # Only a time with its zone's name is longer than that.
    short = levels.str.contains(r"\d") & ((levels.str.len_chars() < 50) | levels.str.contains(_LONG_TIME))
    if not coded:
        filled, numeric = levels.set(gap, None), int(short.sum()) >= _MOSTLY * int((~gap).sum())
        if isinstance(found := _numbers_or_dates(frame, at, filled, rows, layout) if numeric else None, Column):
            return [found]
        if vectors := _vectors(filled):
            return [_numbers(f"{name} {k}", _spread(values, rows), ()) for k, values in enumerate(vectors)]
        if found is not None:
            return found

    # A program writes every gap in one way, so its marker never stands beside an empty cell.
    written = levels.is_in(markers.WRITTEN_BY_PROGRAMS)
    if written.sum() == 1 and not (rows == NONE).any():
        levels, [rows] = merged(levels.set(written, None), [rows])
    if _is_text(levels, rows):
        return [Column.coded(name, "text", levels, rows)]
    return [Column.coded(name, "category", *_one_spelling(levels, rows))]


def _one_spelling(levels: pl.Series, rows: Array) -> tuple[pl.Series, Array]:
    """Words that differ only in case or a full stop become the commonest of them. Codes such as aB stay apart."""
    folded = levels.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    key = folded.zip_with(folded.str.contains(r"^[\p{L} -]{3,}$"), levels)
    if key.n_unique() == len(key):
        return levels, rows
    table = pl.DataFrame({"level": levels, "key": key, "uses": np.bincount(rows[rows != NONE], minlength=len(key))})
    levels, [rows] = merged(table.select(pl.col("level").sort_by("uses", "level").last().over("key"))["level"], [rows])
    return levels, rows


def _numbers_or_dates(frame: Frame, at: int, text: pl.Series, rows: Array, layout: Layout) -> Column | Message | None:
    name, count = frame.headers[at], text.count()
    if text.str.contains(_PADDED_WITH_ZEROS).any() and not text.str.contains(r"\d[.,]\d").any():
        return None
    what, values, cells = "date", text.clear(len(text)), Cells(frame, at, text, rows)
    if text.head(1000).str.contains(r"\d[-/.年]\w+[-/.月]\d|^\d{4}-\d\d$|[A-Za-z]{3}.*\d{4}|\d[ -][A-Za-z]{3}").any():
        values = dates.written_dates(cells, layout)
    if values.count() < _MOSTLY * count:
        what, plain = "number", numbers.plain_numbers(frame, text, layout)
        values = numbers.written_numbers(cells, layout) if plain is None else plain
    if values.count() == count:
        spread = _spread(values, rows)
        if what == "date":
            return _dates(name, spread)
        # The seconds of a clock or a duration are no spreadsheet's days.
        counts = not text.head(1000).str.contains(r"\d:\d|\d ?\p{L}").any()
        return _numbers(name, spread, ()) if counts else Column(name, "number", _floats(spread, np.float32))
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
    if not (listed := re.fullmatch(_VECTOR, first := text.drop_nulls()[0])):
        return []
    separator = next((mark for mark in ";|," if mark in first), " ")
    # Whole numbers with only spaces between them may be a telephone number.
    if not listed[1] and (separator not in first or (separator == " " and not text.str.contains(r"\.\d").any())):
        return []
    lists = text.str.replace(f"^{_OPENING}", "").str.strip_chars_end(" ])}").str.split(separator)
    if (lengths := lists.list.len().drop_nulls()).n_unique() > 1:
        return []
    limits.check(lengths[0], limits.COLUMNS, "columns")
    cells = (lists.list.get(k).str.strip_chars(" '\"") for k in range(lengths[0]))
    found = [column.cast(pl.Float64, strict=False) for column in cells]
    return found if all(values.count() == len(lengths) for values in found) else []


def _is_text(levels: pl.Series, rows: Array) -> bool:
    """Whether its words say more than its values do: there are several to a cell, and the cells seldom repeat."""
    if not len(levels):
        return False
    length = int(levels.str.count_matches(_WORD).sum()) / len(levels)
    return length >= 3 or (length >= 1.5 and 2 * len(levels) > int(np.count_nonzero(rows != NONE)))


def _from_lists(frame: Frame, at: int, layout: Layout) -> list[Column] | Message:
    """Lists of numbers of one length are an embedding. Other lists are tags."""
    name, series = frame.headers[at], frame.columns[at]
    if not isinstance(series.dtype, pl.List | pl.Array) or not is_plain(pl.Series(dtype=series.dtype.inner)):
        return _UNREADABLE
    series = series.arr.to_list() if series.dtype == pl.Array else series
    if (lengths := series.list.len().drop_nulls().unique()).len() == 1 and lengths[0]:
        limits.check(lengths[0], limits.COLUMNS, "columns")
        cells = series.list.explode(keep_nulls=False)
        if cells.dtype.is_numeric() or numbers.plain_numbers(frame, as_text(cells), layout) is not None:
            return [_numbers(f"{name} {k}", series.list.get(k), ()) for k in range(lengths[0])]
    tags = series.cast(pl.List(pl.String)).list.join(", ")
    return infer(dataclasses.replace(frame, headers=[name], columns=[tags]), 0, layout)


def _spread(values: pl.Series, rows: Array) -> pl.Series:
    return pl.Series(np.append(values.cast(pl.Float64).to_numpy(), np.nan)[rows])


def _numbers(name: str, values: pl.Series, unknown: tuple[str, ...]) -> Column:
    if unknown and values.dtype != pl.Boolean:
        values = values.set(pl.Series(markers.marked(values, unknown)), None)
    # 45,000 under "response time" is no day.
    days = words(name)[-1:] != ["time"] or len(words(name)) == 1
    if _TIME_WORDS.intersection(words(name)[-1:]) and (seconds := dates.from_counts(values, days)) is not None:
        return _dates(name, seconds)
    # Single precision, which every format holds, so that the digest does not depend on the format.
    return Column(name, "number", _floats(values, np.float32))


def _dates(name: str, seconds: pl.Series) -> Column:
    return Column(name, "date", _floats(seconds.clip(*_YEARS), np.float64))


def _floats(values: pl.Series, dtype: type[np.floating]) -> Array:
    """With one bit pattern for a gap and one for zero, since they are hashed."""
    found: Array = values.cast(pl.Float64).to_numpy().clip(-_LARGEST, _LARGEST).astype(dtype) + dtype(0)
    found[np.isnan(found)] = np.nan
    return found
