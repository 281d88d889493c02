"""Writes results in the format that a file's extension names."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import polars as pl

from relax_core.errors import InputError
from relax_core.task import arrays
from relax_core.task.result import ResultArrays
from relax_producer.files.output.drafts import whole_file
from relax_producer.files.output.formulas import escaped

Write = Callable[[ResultArrays], None]


@contextmanager
def table_file(path: Path) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Collects frames, and writes them as one table."""
    if path.suffix.lower() not in _TABLE_FORMATS:
        raise InputError(f"{path}: the extension picks the format. Use one of {', '.join(_TABLE_FORMATS)}.")
    with whole_file(path) as stream:
        frames: list[pl.DataFrame] = []
        yield frames.append
        if frames:
            write_table(pl.concat(frames, how="diagonal"), path.suffix.lower(), stream)


def write_table(table: pl.DataFrame, extension: str, stream: IO[bytes]) -> None:
    _TABLE_FORMATS[extension](table, stream)


@contextmanager
def result_file(path: Path) -> Iterator[Write]:
    if path.suffix.lower() in (".jsonl", ".json"):
        with whole_file(path) as stream:
            yield lambda result: stream.writelines(piece.encode() for piece in result.json())
    else:
        with table_file(path) as add:
            yield lambda result: add(with_task(result))


def with_task(result: ResultArrays) -> pl.DataFrame:
    frame = result.frame()
    return frame.insert_column(0, pl.Series("task", [result.summary.id], pl.String).new_from_index(0, len(frame)))


def _delimited(separator: str) -> Callable[[pl.DataFrame, IO[bytes]], None]:
    def write(table: pl.DataFrame, stream: IO[bytes]) -> None:
        texts = [column for column in table.get_columns() if column.dtype == pl.String]
        # Without the mark, Excel garbles whatever is not ASCII.
        marked = not (all(map(arrays.is_ascii, texts)) and "".join(table.columns).isascii())
        table.with_columns(map(escaped, texts)).write_csv(stream, separator=separator, include_bom=marked)

    return write


def _workbook(table: pl.DataFrame, stream: IO[bytes]) -> None:
    from relax_producer.files.output.workbook_writing import write_workbook  # XlsxWriter is slow to import.

    write_workbook(table, stream)


_TABLE_FORMATS: dict[str, Callable[[pl.DataFrame, IO[bytes]], None]] = {
    ".csv": _delimited(","),
    ".tsv": _delimited("\t"),
    ".xlsx": _workbook,
    ".parquet": lambda table, stream: table.write_parquet(stream),
    ".jsonl": lambda table, stream: table.write_ndjson(stream),
}
