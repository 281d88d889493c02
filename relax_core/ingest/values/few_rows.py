"""Infers the type of a few rows in Python, which is many times quicker than polars for them."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from relax_core.ingest.frames import markers, scalars
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.values import numbers
from relax_core.ingest.values.column_types import (
    PADDED_WITH_ZEROS,
    VECTOR,
    WITH_POINT,
    number_column,
    numeric_column,
    text_or_category,
)
from relax_core.task.columns import PLAIN, Column, Notation

# With a digit in it, text that starts so may be a number, a duration or a date.
_MAY_BE_NUMERIC = re.compile(
    r"(?i)[^a-z]|[dc]r |p?t?[\d+]|jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun|.*\d:\d"
)


def infer_few(frame: Frame, at: int, layout: Layout, coded: bool) -> Column | None:
    """A short cut for plain numbers, ISO dates and plain words, which gives what `infer` would without it."""
    name, series = frame.headers[at], frame.columns[at]
    dtype = series.dtype
    if not (isinstance(dtype, pl.String | pl.Int64) or (isinstance(dtype, pl.Float64 | pl.Boolean) and not coded)):
        return None
    cells = series.to_list()
    if not isinstance(dtype, pl.String) and not coded:
        return number_column(name, [np.nan if cell is None else float(cell) for cell in cells], (), PLAIN)
    texts = [None if cell is None else str(cell) for cell in cells]
    if not (levels := {text for text in texts if text is not None}):
        return numeric_column(name, "number", [np.nan] * len(cells))
    if not coded and numbers.may_be_plain(frame, layout) and (values := _each(texts, scalars.plain_number)):
        if any(re.match(PADDED_WITH_ZEROS, text) for text in levels):
            return Column.of_texts(name, "category", texts) if all(map(str.isdigit, levels)) else None
        whole = all(value.is_integer() for value in values if np.isfinite(value))
        return number_column(name, values, (), PLAIN if whole else WITH_POINT)
    if not coded and (values := _each(texts, scalars.date)):
        return numeric_column(name, "date", values, Notation(conventions=(layout.dates,) if layout.dates else ()))
    if all(text.lower() in markers.LOOK_EMPTY for text in levels):
        return numeric_column(name, "number", [np.nan] * len(cells))
    spellings = {text.lower().rstrip(".") for text in levels}
    if len(spellings) < len(levels) or not all(_is_word(text, coded) for text in levels):
        return None
    length = sum(len(re.findall(r"[^ ,;|]+", text)) for text in levels) / len(levels)
    return Column.of_texts(name, text_or_category(length, len(levels), len(texts) - texts.count(None)), texts)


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
    if scalars.plain_number(text) is not None or re.fullmatch(VECTOR, text):
        return False
    return not (re.search(r"\d", text) and (_MAY_BE_NUMERIC.match(text) or not text.isascii()))


def _is_european(text: str) -> bool:
    return max(text) < "\u0530" and unicodedata.is_normalized("NFKC", text)
