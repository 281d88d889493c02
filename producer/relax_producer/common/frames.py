"""pandas and polars frames as the normaliser's frames. Neither pandas nor pyarrow need be installed."""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.ingest.frames.cells import series_of, text_of
from relax_core.ingest.frames.frame import Frame


class DataFrame(Protocol):
    """A pandas or polars frame."""

    @property
    def columns(self) -> Any: ...

    @property
    def shape(self) -> tuple[int, int]: ...


def is_pandas(value: object) -> bool:
    return hasattr(value, "iloc")


def frame_of(table: DataFrame, name: str) -> Frame:
    if isinstance(table, pl.DataFrame):
        return named_frame(name, table.columns, plain_columns(table))
    if not is_pandas(table):
        raise InputError(f"{name} is a {type(table).__name__}, and must be a pandas or polars frame.")
    return named_frame(name, map(str, table.columns), map(column_of, own_columns(table)))


def frame_of_rows(table: Any, name: str) -> Frame:
    """pandas keeps ids and times in an index as often as in a column."""
    levels = [each for each in table.index.names if each and each not in table.columns] if is_pandas(table) else []
    return frame_of(table.reset_index(levels) if levels else table, name)


def named_frame(name: str, headers: Iterable[str], columns: Iterable[pl.Series]) -> Frame:
    return Frame(name, list(headers), list(columns), lambda row: f"{name}, row {row + 1}")


def own_columns(table: Any) -> list[Any]:
    """In the user's own types."""
    return table.get_columns() if isinstance(table, pl.DataFrame) else [column for _, column in table.items()]


def plain_columns(table: pl.DataFrame) -> list[pl.Series]:
    return [column.ext.storage() if isinstance(column.dtype, pl.BaseExtension) else column for column in table]


def column_of(values: Any) -> pl.Series:
    """From a pandas Series or Index, whose gaps become nulls."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return pl.Series(values.to_numpy(), nan_to_null=True)
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "mM":
        return pl.Series(values.to_numpy().astype(f"{values.dtype.kind}8[us]"))
    try:
        codes, distinct = values.factorize()
    except (TypeError, NotImplementedError):  # Lists cannot be hashed.
        return series_of(values.tolist())
    return series_of([None, *map(_scalar, distinct.tolist())]).gather(codes + 1)


def names_of(values: Iterable[Any]) -> pl.Series:
    """Ids or labels, which may be any Python objects."""
    return series_of(list(map(_scalar, values)))


def _scalar(value: Any) -> Any:
    return text_of(value) if isinstance(value, tuple | frozenset) else value
