"""A CSV, xlsx or Parquet file as a frame, without the rows that are not data."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl

from relax_core.errors import InputError, Message
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.headers import Role, is_header
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.values.reading import counted
from relax_core.task import limits
from relax_core.task.arrays import Array
from relax_producer.files.access.decoding import as_utf8
from relax_producer.files.access.sources import is_folder, kind, read_whole, shown
from relax_producer.files.tables import footers
from relax_producer.files.tables.delimited import HEAD_LINES, MARK, Grid, IsHeader, read_delimited
from relax_producer.files.tables.parquet import ParquetFile, parts_in, read_parquet
from relax_producer.files.tables.parquet_footer import MAGIC

_BLANK = r"^\s*(:?-{3,}[-+:]*\s*)?$"
# With what database shells print around a table.
_COMMENT = rf"^{MARK}( |$)|^\s*(```|\+-[-+]+$|\(\d+ rows?( affected)?\)$)"


def read_table(
    name: str, layout: Layout, wanted: Sequence[Role], data: bytes | None = None, prose: bool = False
) -> Frame:
    """With the roles found, for tables that are not a graph's."""
    return read_frame(name, layout, wanted, data, prose).with_roles(wanted, layout).check_given(wanted)


def table_if_it_fits(name: str, layout: Layout, wanted: Sequence[Role]) -> Frame | None:
    """None if the file is something else: no table, or one without a needed column."""
    try:
        table = read_table(name, layout, wanted)
    except InputError:
        return None
    return table if all(role.name in table for role in wanted if role.needed) else None


def read_bytes(name: str) -> bytes:
    return read_whole(name, None if kind(name) in (".parquet", ".xlsx", ".xlsm") else limits.EDGES)


def read_frame(
    name: str, layout: Layout, wanted: Sequence[Role], data: bytes | None = None, prose: bool = False
) -> Frame:
    """`wanted` tells the header from the other rows. In `prose`, a cell such as "# 1 in town" is no comment."""
    try:
        grid = _grid(name, data, layout, lambda cells: is_header(cells, wanted))
        for column in grid.columns:
            if column.dtype == pl.String and column.estimated_size() > limits.CELL_LENGTH:
                limits.check(cast(int, column.str.len_bytes().max()), limits.CELL_LENGTH, "bytes in one cell")
    except InputError as error:
        raise error.at(shown(name)) from None
    kept, remarks = _data_rows(grid, prose), list[Message]()
    numbered = not (grid.headers or layout.no_header) and _numbered_header(grid, kept)
    if not (grid.headers or layout.no_header or numbered) and (indexed := _header_after_an_index(grid, kept)):
        grid, kept = grid._replace(headers=indexed), kept[1:]
    kept = kept[bool(numbered) :]
    footer = None if prose or grid.typed else footers.find(grid, kept, sum(role.needed for role in wanted))
    kept, under = (kept, kept[:0]) if footer is None else np.split(kept, [footer.start])
    is_whole = len(kept) == len(grid.columns[0])
    columns = [column if is_whole else column.gather(kept) for column in grid.columns]
    # Only the frame's own list holds the cells, so that it can free them.
    grid, lines = grid._replace(columns=[]), range(len(kept)) if is_whole else kept

    def place(row: int) -> str:
        texts = [column for column in columns if grid.separator and column.dtype == pl.String]
        breaks = sum(column[:row].str.count_matches("\n").sum() or 0 for column in texts)
        return f"{shown(name)}, {grid.unit} {grid.first_line + (lines[row] if row < len(lines) else under[0]) + breaks}"

    if footer and footer.in_doubt:
        fix = "Remove it, or save it in a file of its own. If these rows are data, remove the gap or title above them."
        raise InputError(f"{place(len(kept))}: a second table seems to begin here, with other columns.", fix)
    if footer:
        remarks.append(Message(f"{place(len(kept))}: left out {counted(len(under), grid.unit)} under the table."))

    headers = [header.strip() for header in grid.headers or ()]
    headers += [f"column {k + 1}" for k in range(len(headers), len(columns))]
    frame = Frame(shown(name), headers, columns, place, separator=grid.separator, comments=grid.comments)
    frame.remarks = remarks
    if grid.numeric and layout.decimal != ",":
        frame.numeric = [headers[k] for k in grid.numeric] if grid.headers else headers
    if grid.separator:
        if grid.separator != " " and not prose:
            fault = "which may be a comment or an id. Remove the row, or the space."
            frame.refuse(frame.columns[0].str.starts_with("# "), 0, fault)
        _check_width(frame, bool(grid.headers))
    if grid.headers is None:
        used = [column for column in frame.columns[numbered == "indexed" :] if column.null_count() < len(column)]
        frame.columns, frame.headers = used, headers[: len(used)]
        frame.named, frame.maybe_header = False, not (layout.no_header or numbered)
    return frame


def _grid(name: str, data: bytes | None, layout: Layout, is_header: IsHeader) -> Grid:
    try:
        if data is None and is_folder(name):
            return _parquet(parts_in(Path(name)))
        data = read_bytes(name) if data is None else data
        if kind(name) == ".parquet" or (data.startswith(MAGIC) and data.endswith(MAGIC)):
            return _parquet([ParquetFile(data)])
        if kind(name) in (".xlsx", ".xlsm"):
            return _sheet(data, layout, is_header)
        return read_delimited(as_utf8(data, layout.encoding), is_header)
    except pl.exceptions.PolarsError as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"it cannot be read as {kind(name) or 'a table'} ({cause:.200}).") from error
    except MemoryError:
        raise limits.out_of_memory() from None


def _parquet(parts: Sequence[ParquetFile]) -> Grid:
    cells = read_parquet(parts)
    return Grid(cells.columns, cells.get_columns() or [pl.Series()], 1, "row", typed=True)


def _sheet(data: bytes, layout: Layout, is_header: IsHeader) -> Grid:
    from relax_producer.files.tables.workbooks import read_sheets

    grids = {}
    for title, cells, numeric in read_sheets(data, layout.sheet, layout.decimal):
        rows = [[" ".join((cell or "").split()) for cell in row] for row in cells.head(HEAD_LINES).iter_rows()]
        at = next((k for k, row in enumerate(rows) if is_header(row)), None)
        if at is not None:
            grids[title] = Grid(rows[at], cells[at + 1 :].get_columns(), at + 2, "row", numeric=numeric)
        elif rows:
            at = next((k for k, row in enumerate(rows) if sum(map(bool, row)) > 1), 0)
            grids[title] = Grid(None, cells[at:].get_columns(), at + 1, "row", numeric=numeric)
    if len(fitting := [title for title, grid in grids.items() if grid.headers] or list(grids)) > 1:
        raise InputError(f"it has the sheets {', '.join(fitting)}.", "Name the one with the table with {sheet}.")
    if not fitting:
        raise InputError("it is empty.")
    return grids[fitting[0]]


def _data_rows(grid: Grid, prose: bool) -> Array:
    """All but empty rows, rules, comments, and the header again where files were joined."""
    first, *others = grid.columns
    keep = np.ones(len(first), bool)
    # Prose alone in its row cannot be told from a comment. A text file has one spare column.
    suspect = _matching(first, _BLANK if prose and len(others) < 2 else f"{_BLANK}|{_COMMENT}")
    for column in others:
        suspect = suspect[_matching(column.gather(suspect), _BLANK)] if len(suspect) else suspect
    keep[suspect] = False
    if grid.separator == " ":
        keep[_matching(first, r"^(#+|%+)$", empty=False)] = False
    if grid.headers and first.dtype == pl.String:
        again = first.is_in([grid.headers[0], f"\ufeff{grid.headers[0]}"]).arg_true().to_numpy()
        for header, column in zip(grid.headers[1:], others, strict=False):
            cells = column.gather(again).to_list() if len(again) else []
            again = again[[isinstance(cell or "", str) and (cell or "").strip() == header for cell in cells]]
        keep[again] = False
    return np.arange(len(keep), dtype=np.int32) if keep.all() else np.flatnonzero(keep)


def _matching(column: pl.Series, pattern: str, empty: bool = True) -> Array:
    found = column.str.contains(pattern).fill_null(empty) if column.dtype == pl.String else column.is_null()
    return found.arg_true().to_numpy()


def _numbered_header(grid: Grid, kept: Array) -> str | None:
    """pandas heads unnamed columns 0, 1 and so on, perhaps after its index."""
    if len(kept) < 2 or grid.separator == " ":
        return None
    cells = [column[int(kept[0])] for column in grid.columns[: -1 if grid.separator else None]]
    numbers = [str(k) for k in range(len(cells))]
    if len(cells) > 2 and cells == [None, *numbers[:-1]]:
        return "indexed"
    unlike = (not column.gather(kept[1:]).str.contains(r"^\s*[\d.]+\s*$").any() for column in grid.columns[:2])
    return "plain" if cells == numbers and any(unlike) else None


def _header_after_an_index(grid: Grid, kept: Array) -> list[str] | None:
    """pandas and R leave the first header empty, over the names of the rows."""
    if len(kept) < 2:
        return None
    first, *others = (column[int(kept[0])] for column in grid.columns[: -1 if grid.separator else None])
    return ["", *others] if not first and others and all(others) else None


def _check_width(frame: Frame, named: bool) -> None:
    """Takes off the column that is one too many, which must be empty."""
    if (extra := frame.columns[-1]).null_count() < len(extra):
        fault = f"past the last column. Put a cell that has {frame.separator!r} in quotes."
        if not named:
            fault += " An adjacency list cannot be read: give a row for each edge."
        frame.refuse(extra.str.contains(r"\S"), len(frame.columns) - 1, fault)
    frame.columns.pop()
    frame.headers.pop()
