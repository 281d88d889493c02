"""A Parquet file, or a folder of its parts, as one table."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

from relax_core.errors import InputError
from relax_core.task import limits
from relax_producer.common.frames import plain_columns
from relax_producer.files.access.sources import read_whole
from relax_producer.files.tables.parquet_footer import MAGIC, Size, size_of

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_LOGGED = "a log says which of its parts count. Export the table as plain Parquet."
_NOT_ALL_PARTS_COUNT = {
    "_delta_log": f"it is a Delta table, where {_LOGGED}",
    ".hoodie": f"it is a Hudi table, where {_LOGGED}",
    "_temporary": "it is still being written, or its writer failed (it has _temporary). Wait, or write it again.",
}
_VALUE_BYTES = 8


class ParquetFile(NamedTuple):
    data: bytes
    path: Path = Path()  # within its folder


def parts_in(folder: Path) -> list[ParquetFile]:
    """In natural order. As in Spark and Arrow, a name that starts with _ or . is no part, unless it is a partition."""
    parts, size = [], 0
    for file in sorted(filter(Path.is_file, folder.rglob("*")), key=_natural):
        path = file.relative_to(folder)
        for name in _NOT_ALL_PARTS_COUNT.keys() & path.parts:
            raise InputError(_NOT_ALL_PARTS_COUNT[name])
        if any(re.match(r"\.|_[^=]*$|.*_\$folder\$$", name) for name in path.parts):
            continue
        parts.append(ParquetFile(data := read_whole(str(file)), path))
        if not data.startswith(MAGIC):
            raise InputError(f"it is a folder, and {path} in it is not Parquet.", "Name the files to read, or move it.")
        limits.check(size := size + len(data), limits.BYTES, "bytes")
    if not parts:
        raise InputError("it is a folder with no Parquet parts.", "Name the files to read.")
    return parts


def read_parquet(parts: Sequence[ParquetFile]) -> pl.DataFrame:
    sizes = []
    for data, path in parts:
        try:
            sizes.append(size_of(data))
        except InputError as error:
            raise error.at(str(path) if path.name else "") from None
    rows, values, pages, text, _ = Size(*map(sum, zip(*sizes, strict=True)))
    limits.check(rows, limits.EDGES, "rows")
    limits.check(pages, limits.BYTES, "bytes (after decompression)")
    limits.check_text(text)
    limits.check(values, limits.COLUMN_CELLS, "cells")
    limits.check_memory(pages + _VALUE_BYTES * values + limits.ROW_BYTES * rows)
    limits.check_text(sum(_sampled_text(part, size) for part, size in zip(parts, sizes, strict=True) if size.prefixed))
    tables = [_table(part) for part in parts]
    for part, table in zip(parts, tables, strict=True):
        if odd := sorted({*table.columns} ^ {*tables[0].columns}):
            cause = f"only one of {parts[0].path} and {part.path} has the column {odd[0]!r}, so they are not one table."
            raise InputError(cause, "Name the files to read.")
    # Until now, a repeated string has been held once.
    limits.check_text(sum(_text_size(column) for table in tables for column in table))
    return pl.concat(tables, how="diagonal_relaxed", rechunk=True) if len(tables) > 1 else tables[0]


def _table(part: ParquetFile) -> pl.DataFrame:
    table = _with_range_index(pl.read_parquet(part.data), pl.read_parquet_metadata(part.data).get("pandas", "{}"))
    table = pl.DataFrame(plain_columns(table))
    # As text, like the cells of a CSV file, so that 007 is not 7.
    partitions = [map(unquote, name.split("=", 1)) for name in part.path.parent.parts if "=" in name]
    return table.with_columns(
        pl.repeat(None if value == _NO_VALUE else value, len(table), dtype=pl.String).alias(name)
        for name, value in partitions
        if name not in table
    )


def _with_range_index(cells: pl.DataFrame, described: str) -> pl.DataFrame:
    """pandas stores an index of 1, 2, 3 as a description, and not as a column."""
    for index in json.loads(described).get("index_columns", ()):
        if isinstance(index, dict) and index.get("name") and index["name"] not in cells:
            values = range(index["start"], index["stop"], index["step"])
            return cells.with_columns(pl.Series(index["name"], values)) if len(values) == len(cells) else cells
    return cells


def _sampled_text(part: ParquetFile, size: Size) -> int:
    """By the median of a few rows, for strings whose size shows only when they are decoded."""
    rows = (pl.scan_parquet(part.data).slice(size.rows * k // 5, 1).collect() for k in range(5))
    return size.rows * sorted(sum(map(_text_size, row)) for row in rows)[2]


def _text_size(column: pl.Series) -> int:
    if column.dtype in (pl.List, pl.Array):
        return _text_size(column.explode())
    if column.dtype in (pl.Categorical, pl.Enum):
        return int(column.cat.len_bytes().cast(pl.Int64).sum())
    return int(column.estimated_size()) if column.dtype in (pl.String, pl.Binary) else 0


def _natural(path: Path) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) for name in path.parts]
