"""Finds what an export prints under its table: closing comments, or a second block such as a summary."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.model.arrays import Array
from relax_core.model.input.markers import LOOK_EMPTY
from relax_producer.files.delimited import MARK, Grid

Row = Sequence[str]

_LONGEST = 60  # rows in a footer. More are a table that somebody may want.
_MOST_GAPS = 10
_FIGURES = re.compile(r"[-+(]?[$€£]?[.,]?\d[\d\s.,:/TZeE%)+-]*")


class Footer(NamedTuple):
    start: int  # among the kept rows
    in_doubt: bool = False


def find(grid: Grid, kept: Array) -> Footer | None:
    """`kept` are the rows that are not empty."""
    if len(kept) < 2 or len(grid.columns) < 2:
        return None
    offset = max(len(kept) - _LONGEST, 1)
    last = _rows(grid, kept[offset:])
    titles = [offset + k for k, row in enumerate(last) if _width(row) == 1]
    gaps = (np.flatnonzero(np.diff(kept) > 1) + 1).tolist()
    for start in sorted({*titles[-_MOST_GAPS:], *gaps[-_MOST_GAPS:]}):
        above, below = _rows(grid, kept[max(start - _LONGEST, 0) : start]), _rows(grid, kept[start:][:_LONGEST])
        # With separators after it, and no gap before, a title looks like a row whose other cells are empty.
        set_off = start in gaps[-_MOST_GAPS:] or below[0][0] in grid.last_lines
        if (plain := _is_plainly_another(above, below, set_off)) is not None:
            # What stands above may be the table's title, if it has no header and is the shorter.
            return Footer(start, not plain or start < offset or (not grid.headers and 2 * start < len(kept)))
    return _closing_comments(grid, kept, last)


def _closing_comments(grid: Grid, kept: Array, last: list[Row]) -> Footer | None:
    """Rows such as #end, where no other row starts with a mark. They are short, or stand under figures."""
    if not (marked := list(itertools.takewhile(lambda row: re.match(MARK, row[0]), reversed(last)))):
        return None
    above = _rows(grid, kept[: -len(marked)][-_LONGEST:])
    if not all(_kind(row[0]) == "figures" for row in above):
        shortest = min(map(_width, above))
        marked = list(itertools.takewhile(lambda row: _width(row) < shortest, marked))
    start = len(kept) - len(marked)
    if not marked or grid.columns[0].gather(kept[:start]).str.contains(f"^{MARK}").any():
        return None
    return Footer(start)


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
