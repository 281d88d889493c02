"""Turns Python values into columns, and typed columns into the text that a CSV file would hold."""

import re
import unicodedata
import uuid
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from relax_core.task import arrays
from relax_core.task.raw import Cell

_INVISIBLE = "[\\s\ufeff\u200b]+"
PADDING = f"^{_INVISIBLE}|{_INVISIBLE}$"
_has_invisible = re.compile(_INVISIBLE).search
EXACT = 2**53  # Floats hold every whole number below this.
_TYPES: dict[frozenset[type], pl.DataType] = {
    frozenset(kinds): dtype
    for kinds, dtype in (
        ((), pl.String()),
        ((str,), pl.String()),
        ((bool,), pl.Boolean()),
        ((int,), pl.Int64()),
        ((float,), pl.Float64()),
        ((int, float), pl.Float64()),
        ((timedelta,), pl.Duration()),
    )
}


def tidy(name: str) -> str:
    """A name with no padding, and with its accents in one Unicode form."""
    return unicodedata.normalize("NFC", re.sub(PADDING, "", name) if _has_invisible(name[:1] + name[-1:]) else name)


def is_gap(value: Any) -> bool:
    """None, or one of the ways in which NumPy and pandas write it."""
    if isinstance(value, float | np.floating | np.datetime64):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def text_of(value: object) -> str:
    if type(value) is str:
        return value
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating) and value.is_integer():
        # pandas makes floats of whole numbers that have gaps. The largest have lost digits, and must look so.
        return str(int(value)) if abs(float(value)) < EXACT else repr(float(value))
    if isinstance(value, Decimal):
        return re.sub(r"\.0+$", "", f"{value:f}")
    if isinstance(value, bytes):
        return str(uuid.UUID(bytes=value)) if len(value) == 16 else value.decode(errors="backslashreplace")
    return value.isoformat(" ") if isinstance(value, datetime) else str(value)


def series_of(values: Sequence[Any]) -> pl.Series:
    """A column of one type; of text, if the values' types differ; or of objects, if they are no plain values."""
    kinds = frozenset(map(type, values)) - {type(None)}
    if not kinds <= {str, int, bool}:
        values = list(map(_native, values))
        kinds = frozenset(map(type, values)) - {type(None)}
    try:
        if kinds <= {list, tuple} and kinds:
            if is_plain(cells := series_of([cell for row in values for cell in row or ()])):
                flat = iter(cells.to_list())
                rows = [None if row is None else [next(flat) for _ in row] for row in values]
                return pl.Series(values=rows, dtype=pl.List(cells.dtype))
        elif (dtype := _TYPES.get(kinds)) is not None and (int not in kinds or _fit(values, dtype)):
            return pl.Series(values=values, dtype=dtype)
        elif all(issubclass(kind, str | int | float | bytes | date) or not hasattr(kind, "__iter__") for kind in kinds):
            return arrays.text_column([None if value is None else text_of(value) for value in values])
    except UnicodeError:  # Half of a surrogate pair.
        pass
    return pl.Series(values=values, dtype=pl.Object)


def _native(value: Any) -> Any:
    if is_gap(value):
        return None
    if isinstance(value, float | np.floating):
        return float(value)
    return value.tolist() if isinstance(value, np.ndarray | np.integer | np.bool_) else value


def _fit(values: Sequence[Any], dtype: pl.DataType) -> bool:
    limit = 2**63 if dtype == pl.Int64 else EXACT
    return all(-limit <= value < limit for value in values if isinstance(value, int))


def is_plain(column: pl.Series) -> bool:
    """Whether each cell holds one value."""
    return not isinstance(column.dtype, pl.List | pl.Array | pl.Struct | pl.Object)


def as_text(column: pl.Series) -> pl.Series:
    """A plain column as text."""
    dtype = column.dtype
    if isinstance(dtype, pl.String):
        return column
    if dtype.is_float():
        column = column.fill_nan(None)
        whole = column.cast(pl.Int64, strict=False)
        return whole.cast(pl.String).zip_with((whole == column).fill_null(False), column.cast(pl.String))
    if dtype.is_decimal():
        return column.cast(pl.String).str.replace(r"\.0+$", "")
    if dtype == pl.Datetime:
        return column.cast(pl.String).str.replace(r"\.0+($|[+-])", "$1")
    if dtype in (pl.Binary, pl.Duration):
        return arrays.text_column([None if value is None else text_of(value) for value in column.to_list()])
    return column.cast(pl.String)


def _is_single(cell: object) -> bool:
    if isinstance(cell, str):
        return cell.encode(errors="ignore").decode() == cell
    return cell is None or isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < 2**63)


def python_cells(column: pl.Series) -> list[Cell]:
    dtype = column.dtype
    if isinstance(dtype, pl.List | pl.Array) and is_plain(pl.Series(dtype=dtype.inner)):
        return [None if row is None else python_cells(row) for row in column]
    if not is_plain(column):
        # One cell that holds an object, or half of a surrogate pair, must not cost the others their values.
        return [
            cell if all(map(_is_single, cell if type(cell) is list else [cell])) else {} for cell in column.to_list()
        ]
    if isinstance(dtype, pl.Duration):
        return (column.dt.total_microseconds() / 1e6).to_list()
    if dtype.is_float():
        return [None if cell != cell else cell for cell in column.to_list()]
    return (column if dtype.is_integer() or isinstance(dtype, pl.Boolean) else as_text(column)).to_list()
