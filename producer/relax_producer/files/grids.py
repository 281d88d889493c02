"""Reads CSV, xlsx and Parquet files into grids of cells, and finds where the data begins."""

import csv
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl

from relax_core.errors import InputError
from relax_core.model import limits
from relax_producer.files.layout import Layout
from relax_producer.files.sources import decoded, kind, read_whole

IsHeader = Callable[[Sequence[str]], bool]

_SEPARATORS = ",\t;| "
_HEAD_LINES = 60
_COMMENT = re.compile(r"\s*(#+|%+|//)(\s|$)")


class Grid(NamedTuple):
    headers: list[str] | None  # None if no row names the columns
    cells: pl.DataFrame  # the rows under the header, empty ones included
    first_line: int
    unit: str = "line"
    separator: str | None = None


def read_grid(name: str, layout: Layout, is_header: IsHeader) -> Grid:
    try:
        if kind(name) == ".parquet":
            return _parquet(read_whole(name))
        if kind(name) in (".xlsx", ".xlsm"):
            return _sheet(read_whole(name), layout.sheet, is_header)
        return _delimited(decoded(read_whole(name, limits.EDGES), layout.encoding), is_header)
    except (pl.exceptions.PolarsError, csv.Error) as error:
        raise InputError(
            f"it cannot be read as {kind(name) or 'a table'} ({str(error).strip().splitlines()[0]:.200})."
        ) from error


def _parquet(data: bytes) -> Grid:
    limits.check(pl.scan_parquet(data).select(pl.len()).collect().item(), limits.EDGES, "rows")
    cells = pl.read_parquet(data)
    return Grid(cells.columns, cells, 1, "row")


def _sheet(data: bytes, wanted: str | None, is_header: IsHeader) -> Grid:
    from relax_producer.files.workbooks import read_sheets

    grids = {}
    for title, cells in read_sheets(data, wanted):
        rows = [[cell or "" for cell in row] for row in cells.head(_HEAD_LINES).iter_rows()]
        at = next((k for k, row in enumerate(rows) if is_header(row)), None)
        if at is not None:
            grids[title] = Grid(rows[at], cells[at + 1 :], at + 2, "row")
        elif rows:
            at = next((k for k, row in enumerate(rows) if sum(map(bool, row)) > 1), 0)
            grids[title] = Grid(None, cells[at:], at + 1, "row")
    if len(fitting := [title for title, grid in grids.items() if grid.headers] or list(grids)) > 1:
        raise InputError(f"it has the sheets {', '.join(fitting)}. Name the one with the table with --sheet.")
    if not fitting:
        raise InputError("it is empty.")
    return grids[fitting[0]]


def _delimited(text: str, is_header: IsHeader) -> Grid:
    head = text[: 2**20].split("\n")[:_HEAD_LINES]
    headers, at, separator = _header(head, is_header) or _no_header(head)
    if separator == " " and re.search(r"  |\t| \n|\n |^ ", text):
        text = re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text))
    elif f'{separator} "' in text[: 2**20]:
        text = text.replace(f'{separator} "', f'{separator}"')

    # One column more than expected, to catch rows that a stray separator has shifted.
    width = len(headers or _cells(head[at], separator)) + 1
    first = at + bool(headers)
    cells = pl.read_csv(
        # The added line fixes the width, and numbers the columns.
        b"".join([separator.join(map(str, range(width))).encode(), b"\n", text.split("\n", first)[-1].encode()])
        if text.count("\n", 0, 2**20) >= first
        else separator.join(map(str, range(width))).encode(),
        separator=separator,
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    return Grid(headers, cells, first + 1, "line", separator)


def _cells(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _header(head: list[str], is_header: IsHeader) -> tuple[list[str] | None, int, str] | None:
    """The first line that names the columns, under a separator that the data has too."""
    for at, line in enumerate(head):
        below = [other for other in head[at + 1 :] if other.strip() and not _COMMENT.match(other)]
        for separator in sorted(_SEPARATORS, key=lambda s: (s == " ", -len(_cells(line, s)))):
            cells = _cells(_COMMENT.sub("", line, count=1) if _COMMENT.match(line) else line, separator)
            shared = len(cells) == 1 or not below or any(separator in other for other in below)
            # Split at spaces, a title or a sentence may hold the very words.
            if separator == " " and below and len(_cells(below[0], " ")) != len(cells):
                continue
            if shared and is_header(cells):
                return cells, at, separator
    return None


def _no_header(head: list[str]) -> tuple[list[str] | None, int, str]:
    lines = [(at, line) for at, line in enumerate(head) if line.strip(_SEPARATORS) and not _COMMENT.match(line)]
    if not lines:
        raise InputError("it is empty.")
    sample = "\n".join(line for _, line in lines[len(lines) // 2 :])
    try:
        separator = csv.Sniffer().sniff(sample, _SEPARATORS.strip(" ")).delimiter
    except csv.Error:
        separator = max(_SEPARATORS, key=lambda s: (s != " " and s in sample, s == " ", sample.count(s)))
    # A title has one cell. So `#rust,#go` is an edge, and `#edges` is not.
    return None, next((at for at, line in lines if sum(map(bool, _cells(line, separator))) > 1), lines[0][0]), separator
