"""The rules on types that inference and a stored schema share, and columns of numbers in their one form."""

from functools import lru_cache

import numpy as np
import polars as pl

from relax_core.ingest.frames import markers
from relax_core.ingest.frames.headers import last_word, words
from relax_core.ingest.time import dates
from relax_core.task.arrays import Array
from relax_core.task.columns import PLAIN, Column, ColumnType, Notation

_LARGEST = float(np.finfo(np.float32).max)
# A header that ends so holds codes, whose size means nothing.
CODE_WORDS = frozenset(("id", "uid", "uuid", "guid", "key", "ref", "code", "zip", "zipcode", "postcode"))
# Under such a header, numbers of the right size are times.
_TIME_WORDS = frozenset(("date", "day", "time", "datetime", "timestamp", "ts", "at", "since", "created", "joined"))
PADDED_WITH_ZEROS = r"^0\d+$"
_YEARS = (-62_135_596_800, 253_402_300_799)  # from 1 to 9999, past which a zone may carry a database's "never"
OPENING = r"((?:array|tensor)?[\[({]+ ?)"
VECTOR = rf"{OPENING}?[-+\d.,;| eEnNa'\"]+[\])}}]*"
WITH_POINT = Notation(conventions=(".",))


@lru_cache(4096)
def holds_codes(header: str) -> bool:
    return bool(CODE_WORDS.intersection(last_word(header)))


def holds_amounts(header: str) -> bool:
    """Whether any number under it is taken for just that, and not for a code or a time."""
    return not (holds_codes(header) or _names_a_time(header)[0])


def text_or_category(words_per_level: float, levels: int, filled: int) -> ColumnType:
    """Text if its words say more than its values do: there are several to a cell, and the cells seldom repeat."""
    return "text" if words_per_level >= 3 or (words_per_level >= 1.5 and 2 * levels > filled) else "category"


def number_column(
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


def bounds(type: ColumnType) -> tuple[float, float]:
    return _YEARS if type == "date" else (-_LARGEST, _LARGEST)


def numeric_column(name: str, type: ColumnType, values: pl.Series | list[float], notation: Notation = PLAIN) -> Column:
    """Numbers get single precision, which every format holds, so that the digest does not depend on the format."""
    dtype = np.float64 if type == "date" else np.float32
    low, high = bounds(type)
    # With one bit pattern for a gap and one for zero, since they are hashed.
    found: Array
    if isinstance(values, list):
        found = np.array([min(max(value, low), high) if value == value else np.nan for value in values], dtype)
    else:
        found = values.cast(pl.Float64).to_numpy().clip(low, high).astype(dtype)
        found[np.isnan(found)] = np.nan
    return Column(name, type, found + 0, None, notation)
