"""Finds what an export prints under its table: closing lines, or a second block such as a summary."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.ingest.frames.markers import LOOK_EMPTY
from relax_core.task.arrays import Array
from relax_producer.files.tables.delimited import MARK, Grid

Row = Sequence[str]

_LONGEST = 60  # rows in a footer. More are a table that somebody may want.
_MOST_GAPS = 10
_COMMENT = rf"^({MARK}([^\d#%]|$)|.*:$)"  # But #1003 is the number of an order.
_FIGURES = re.compile(r"[-+(]?[$€£]?[.,]?\d[\d\s.,:/TZeE%)+-]*")


class Footer(NamedTuple):
    start: int  # among the kept rows
    in_doubt: bool = False


def find(grid: Grid, kept: Array, needed: int) -> Footer | None:
    """`kept` are the rows that are not empty. `needed` is how many cells a row needs: two for an edge."""
    if len(kept) < 2 or len(grid.columns) < 2:
        return None
    offset = max(len(kept) - _LONGEST, 1)
    last = _rows(grid, kept[offset:])
    titles = [offset + k for k, row in enumerate(last) if _width(row) == 1]
    gaps = (np.flatnonzero(np.diff(kept) > 1) + 1).tolist() if kept[-1] - kept[0] >= len(kept) else []
    for start in sorted({*titles[-_MOST_GAPS:], *gaps[-_MOST_GAPS:]}):
        above, below = _rows(grid, kept[max(start - _LONGEST, 0) : start]), _rows(grid, kept[start:][:_LONGEST])
        # With separators after it, and no gap before, a title looks like a row whose other cells are empty.
        set_off = start in gaps[-_MOST_GAPS:] or below[0][0] in grid.last_lines
        if (plain := _is_plainly_another(above, below, set_off)) is not None:
            # What stands above may be the table's title, if it has no header and is the shorter.
            return Footer(start, not plain or start < offset or (not grid.headers and 2 * start < len(kept)))
    # With no header, a lone cell may be a node that has no edge.
    notes = _closing_notes(grid, kept, last, gaps) if grid.headers and needed > 1 else None
    return min(filter(None, (notes, _closing_comments(grid, kept, last))), default=None)


def _closing_notes(grid: Grid, kept: Array, last: list[Row], gaps: list[int]) -> Footer | None:
    """Rows of one cell, such as "End of report". They follow a gap, or have none of the table's separators."""
    lone = list(itertools.takewhile(lambda row: _width(row) == 1, reversed(last)))[::-1]
    for start, row in enumerate(lone, len(kept) - len(lone)):
        if start in gaps or row[0] in grid.last_lines:
            return Footer(start) if len(lone) < _LONGEST else None
    return None


def _closing_comments(grid: Grid, kept: Array, last: list[Row]) -> Footer | None:
    """Rows such as "#end" or "Rows:,2", where no other row starts so. They are short, or stand under figures."""
    if not (marked := list(itertools.takewhile(lambda row: re.match(_COMMENT, row[0]), reversed(last)))):
        return None
    above = _rows(grid, kept[: -len(marked)][-_LONGEST:])
    if not all(_kind(row[0]) == "figures" for row in above):
        shortest = min(map(_width, above))
        marked = list(itertools.takewhile(lambda row: _width(row) < shortest and _ends_early(grid, row), marked))
    start = len(kept) - len(marked)
    if not marked or grid.columns[0].gather(kept[:start]).str.contains(_COMMENT).any():
        return None
    return Footer(start)


def _ends_early(grid: Grid, row: Row) -> bool:
    """Whether a short row is written so. "#go,7," is a whole row whose last cell is empty."""
    lines = [line for line in grid.last_lines if line.startswith(row[0])]
    return _width(row) == 1 or any(not line.endswith(grid.separator or "") for line in lines)


def _is_plainly_another(above: list[Row], below: list[Row], set_off: bool) -> bool | None:
    """Whether the rows under a gap or a title are another table: plainly, or only perhaps. None if they go on."""
    titled = _width(below[0]) == 1 and _kind(below[0][0]) == "word"
    if len(below := [row for row in below if _width(row) > 1]) < 2 - titled:
        return None
    seen = [set(map(_kind, column)) - {None} for column in zip(*above, strict=True)]
    # Whether a row has a word where the table has only figures, or the other way round.
    unlike = [
        any(kinds and _kind(c) not in (None, *kinds) for c, kinds in zip(row, seen, strict=True)) for row in below
    ]
    names = [cell for cell in below[0] if cell]
    headed = len(below) > 1 and all(_kind(name) == "word" for name in names) and "figures" in map(_kind, below[1])
    headed = headed and not any(cell and cell in column for cell, *column in zip(below[0], *above, strict=True))
    reshaped = set(map(_width, above)).isdisjoint(map(_width, below))
    if not set_off:
        return (headed and reshaped and any(unlike) and "word" not in map(_kind, below[1])) or None
    if headed and (all(unlike) or (titled and reshaped and any(unlike)) or (titled and all(unlike[1:]))):
        return True
    if reshaped and all(unlike) and all(_kind(row[0]) == "word" for row in below):
        return titled
    return False if headed and unlike[0] else None


def _rows(grid: Grid, rows: Array) -> list[Row]:
    table = pl.DataFrame({str(at): column for at, column in enumerate(grid.columns)})
    return [[(cell or "").strip() for cell in row] for row in table[rows].iter_rows()]


def _width(row: Row) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)


def _kind(cell: str) -> str | None:
    return None if not cell or cell.lower() in LOOK_EMPTY else "figures" if _FIGURES.fullmatch(cell) else "word"
