"""Tells the top lines of a table of rows from its data: the header, and a line of units under it."""

import dataclasses
import re

import numpy as np
import polars as pl

from relax_core.errors import Message
from relax_core.ingest.frames import markers
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.ids import matching

_SAMPLE, _FEWEST_BELOW = 100, 2
_BRACKETED = r"[(\[].*[)\]]"


def headed(frame: Frame) -> Frame:
    """Columns are told by their names, so a first row is a header unless the user says otherwise."""
    if frame.maybe_header and len(frame):
        headers = [cell.strip() for cell in frame.first_row()]
        if any(re.match(matching.NUMBER, header) for header in headers):
            raise matching.header_doubt(frame, "If so, name its columns in {link}, {id_column} and the like.")
        frame = dataclasses.replace(_without_first(frame), headers=headers, named=True, maybe_header=False)
    if _starts_with_units(frame):
        remark = Message(f"{frame.place(0)}: left out a line of units under the header.")
        frame = dataclasses.replace(_without_first(frame), remarks=[*frame.remarks, remark])
    return frame


def _without_first(frame: Frame) -> Frame:
    return frame.take(np.arange(1, len(frame)))


def _starts_with_units(frame: Frame) -> bool:
    """Whether the first row has words or signs above numbers, and no value in any other column."""
    if frame.keyed or len(frame) <= _FEWEST_BELOW or any(column.dtype != pl.String for column in frame.columns):
        return False
    cells = [cell.strip() for cell in frame.first_row()]
    if any(re.match(r"\W*\d", cell) for cell in cells):
        return False
    below = [column[1:_SAMPLE].drop_nulls() for column in frame.columns]
    heads = [
        bool(cell and len(top) and top.str.contains(matching.NUMBER).all())
        for cell, top in zip(cells, below, strict=True)
    ]
    return any(heads) and all(
        is_unit or not cell or cell.casefold() in markers.LOOK_EMPTY or re.fullmatch(_BRACKETED, cell)
        for cell, is_unit in zip(cells, heads, strict=True)
    )
