"""Infers what a column holds, from its values alone, so that a typed file and a CSV file agree."""

import dataclasses
import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from relax_core.errors import Message
from relax_core.ingest.frames import markers, scalars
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
from relax_core.task.columns import PLAIN, Column, ColumnType, Notation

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
_SEPARATORS = ";|,"
_POINT = Notation(conventions=(".",))
# With a digit in it, text that starts so may be a number, a duration or a date.
_MAY_BE_NUMERIC = re.compile(
    r"(?i)[^a-z]|[dc]r |p?t?[\d+]|jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun|.*\d:\d"
)


def infer(frame: Frame, at: int, layout: Layout) -> list[Column] | Message:
    """One column, or several from lists of numbers; or why it cannot be read."""
    name, series = frame.headers[at], frame.columns[at]
    if not is_plain(series):
        return _from_lists(frame, at, layout)
    coded = holds_codes(name)
    if len(series) <= scalars.FEW_ROWS and not layout.unknown and (found := _from_few(frame, at, layout, coded)):
        return [found]
    if series.dtype in (pl.Date, pl.Datetime):
        return [numeric_column(name, "date", dates.seconds_of(series))]
    if series.dtype == pl.Duration:
        return [numeric_column(name, "number", series.dt.total_microseconds() / 1e6, Notation(duration=(True, False)))]
    if series.dtype == pl.Boolean or (series.dtype.is_numeric() and not coded):
        return [_numbers(name, series, layout.unknown)]
    text = as_text(series)
    values = None if coded else numbers.plain_numbers(frame, text, layout)
    if values is not None and not ((whole := _are_whole(values)) and text.str.contains(_PADDED_WITH_ZEROS).any()):
        return [_numbers(name, values, layout.unknown, PLAIN if whole else _POINT)]
    return _from_text(frame, at, text, layout, coded)


@lru_cache(4096)
def holds_codes(header: str) -> bool:
    return bool(CODE_WORDS.intersection(last_word(header)))


def as_written(frame: Frame, at: int) -> Column:
    """Stands in for a column that cannot be read yet, so that the task's digest covers its cells."""
    texts = [scalars.single_spaced(str(cell)) or None if cell else None for cell in frame.columns[at].to_list()]
    return Column.of_texts(frame.headers[at], "category", texts)


def _from_few(frame: Frame, at: int, layout: Layout, coded: bool) -> Column | None:
    """A short cut for plain numbers, ISO dates and plain words, which gives what the rules below would."""
    name, series = frame.headers[at], frame.columns[at]
    dtype = series.dtype
    if not (isinstance(dtype, pl.String | pl.Int64) or (isinstance(dtype, pl.Float64 | pl.Boolean) and not coded)):
        return None
    cells = series.to_list()
    if not isinstance(dtype, pl.String) and not coded:
        return _numbers(name, [np.nan if cell is None else float(cell) for cell in cells], (), PLAIN)
    texts = [None if cell is None else str(cell) for cell in cells]
    if not (levels := {text for text in texts if text is not None}):
        return numeric_column(name, "number", [np.nan] * len(cells))
    if not coded and numbers.may_be_plain(frame, layout) and (values := _each(texts, scalars.plain_number)):
        if any(re.match(_PADDED_WITH_ZEROS, text) for text in levels):
            return Column.of_texts(name, "category", texts) if all(map(str.isdigit, levels)) else None
        whole = all(value.is_integer() for value in values if np.isfinite(value))
        return _numbers(name, values, (), PLAIN if whole else _POINT)
    if not coded and (values := _each(texts, scalars.date)):
        return numeric_column(name, "date", values, Notation(conventions=(layout.dates,) if layout.dates else ()))
    if not all(_is_word(text, coded) for text in levels) or len({text.lower().rstrip(".") for text in levels}) < len(
        levels
    ):
        return None
    length = sum(len(re.findall(r"[^ ,;|]+", text)) for text in levels) / len(levels)
    return Column.of_texts(name, _text_or_category(length, len(levels), len(texts) - texts.count(None)), texts)


def _each(texts: Sequence[str | None], read: Callable[[str], float | None]) -> list[float] | None:
    values = [np.nan if text is None else read(text) for text in texts]
    return None if None in values else values  # type: ignore[return-value]


def _is_word(text: str, coded: bool) -> bool:
    """Whether it is tidy, in an alphabet with spaces between words, and no gap, truth value, number, date or list."""
    if not text or text[0] == "#" or text.lower() in (*markers.LOOK_EMPTY, "true", "false"):
        return False
    if text != scalars.single_spaced(text) or not (text.isascii() or _is_european(text)):
        return False
    if coded:
        return not text.endswith("0") or "." not in text
    if scalars.plain_number(text) is not None or re.fullmatch(_VECTOR, text):
        return False
    return not (re.search(r"\d", text) and (_MAY_BE_NUMERIC.match(text) or not text.isascii()))


def _is_european(text: str) -> bool:
    return max(text) < "\u0530" and unicodedata.is_normalized("NFKC", text)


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
        return [_numbers(name, _spread((lower == "true").set(gap, None), rows), ())]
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
    if _text_or_category(length, len(levels), int(np.count_nonzero(rows != NONE))) == "text":
        return [Column.coded(name, "text", levels, rows, notation)]
    return [Column.coded(name, "category", *_one_spelling(levels, rows), notation)]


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
    notation = PLAIN
    if text.head(1000).str.contains(r"\d[-/.年]\w+[-/.月]\d|^\d{4}-\d\d$|[A-Za-z]{3}.*\d{4}|\d[ -][A-Za-z]{3}").any():
        values, orders = dates.written_dates(cells, layout)
        notation = Notation(conventions=() if orders == dates.ORDERS else orders)
    if values.count() < _MOSTLY * count:
        what, plain = "number", numbers.plain_numbers(frame, text, layout)
        if plain is None:
            values, notation = numbers.written_numbers(cells, layout)
        else:
            values, notation = plain, PLAIN if _are_whole(plain) else _POINT
    if values.count() == count:
        spread = _spread(values, rows)
        if what == "date":
            return numeric_column(name, "date", spread, notation)
        # The seconds of a clock or a duration are no spreadsheet's days.
        counts = not text.head(1000).str.contains(r"\d:\d|\d ?\p{L}").any()
        return _numbers(name, spread, (), notation) if counts else numeric_column(name, "number", spread, notation)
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
    separator = _separator(first)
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


def _separator(text: str) -> str:
    return next((mark for mark in _SEPARATORS if mark in text), " ")


@lru_cache(64)
def items_of(text: str) -> list[str]:
    """Of one cell that lists numbers."""
    items = re.sub(f"^{_OPENING}", "", text).rstrip(" ])}").split(_separator(text))
    return [item.strip(" '\"") for item in items]


def _items(name: str, items: Sequence[pl.Series | list[float]]) -> list[Column]:
    return [_numbers(f"{name} {k}", values, (), Notation(name, (k, len(items)))) for k, values in enumerate(items)]


def _text_or_category(words_per_level: float, levels: int, filled: int) -> ColumnType:
    """Text if its words say more than its values do: there are several to a cell, and the cells seldom repeat."""
    return "text" if words_per_level >= 3 or (words_per_level >= 1.5 and 2 * levels > filled) else "category"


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


def _numbers(
    name: str, values: pl.Series | list[float], unknown: tuple[str, ...], notation: Notation = PLAIN
) -> Column:
    if unknown and isinstance(values, pl.Series) and values.dtype != pl.Boolean:
        values = values.set(pl.Series(markers.marked(values, unknown)), None)
    is_time, days = _names_a_time(name)
    if is_time and (seconds := dates.from_counts(pl.Series(values), days)) is not None:
        return numeric_column(name, "date", seconds)
    return numeric_column(name, "number", values, notation)


@lru_cache(4096)
def _names_a_time(header: str) -> tuple[bool, bool]:
    """And whether it may count days. 45,000 under "response time" is no day."""
    found = words(header)
    return bool(_TIME_WORDS.intersection(found[-1:])), found[-1:] != ["time"] or len(found) == 1


def numeric_column(name: str, type: ColumnType, values: pl.Series | list[float], notation: Notation = PLAIN) -> Column:
    """Numbers get single precision, which every format holds, so that the digest does not depend on the format."""
    dtype = np.float64 if type == "date" else np.float32
    low, high = _YEARS if type == "date" else (-_LARGEST, _LARGEST)
    # With one bit pattern for a gap and one for zero, since they are hashed.
    found: Array
    if isinstance(values, list):
        found = np.array([min(max(value, low), high) if value == value else np.nan for value in values], dtype)
    else:
        found = values.cast(pl.Float64).to_numpy().clip(low, high).astype(dtype)
        found[np.isnan(found)] = np.nan
    return Column(name, type, found + 0, None, notation)
