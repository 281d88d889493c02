"""Reads a later table's columns as those of training were read, whatever its own cells would suggest."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from relax_core.errors import InputError, Message
from relax_core.ingest.frames.ambiguity import Ambiguous
from relax_core.ingest.frames.cells import is_plain, python_cells
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.rows.roles import Table
from relax_core.ingest.schema.cell_reader import CellReader
from relax_core.ingest.schema.table_schema import ColumnSchema, TableSchema
from relax_core.ingest.values.inference import infer
from relax_core.ingest.values.numbers import may_be_plain
from relax_core.ingest.values.reading import counted, listed
from relax_core.ingest.values.screening import Screened
from relax_core.task import arrays
from relax_core.task.arrays import NONE
from relax_core.task.columns import Column
from relax_core.task.raw import InputOptions, RawTable

_NEW = Message("the model was not trained with it")
_AS_BEFORE = Message("as in training")
_IGNORED = Message("as asked")


class Matched(NamedTuple):
    """A frame's spare columns, by position."""

    wanted: dict[int, Sequence[ColumnSchema]]
    left_out: dict[int, Message]
    missing: list[str]  # the headers that it lacks

    def new(self) -> list[int]:
        return [at for at, reason in self.left_out.items() if reason is _NEW]


def matched(schema: TableSchema, frame: Frame, layout: Layout) -> Matched:
    """By the headers alone."""
    found, present, ignored = Matched({}, {}, []), set[str](), frame.called(layout.ignore)
    for at in frame.spare():
        named = schema.named(frame.headers[at])
        wanted = [each for each in named or () if each.name not in present]
        if at in ignored or at in frame.withheld or not wanted:
            is_new = named is None and at not in frame.withheld
            found.left_out[at] = _IGNORED if at in ignored else _NEW if is_new else _AS_BEFORE
        else:
            found.wanted[at] = [each for each in wanted if each.notation.item] or wanted[:1]
            present.update(each.name for each in found.wanted[at])
    # JSON may leave out what is empty.
    lacking = [each for each in schema.columns if each.name not in present and not (frame.keyed and each.has_gaps)]
    return found._replace(missing=list(dict.fromkeys(each.header for each in lacking if len(frame))))


def notes_on(table: str, missing: Sequence[str], new: Sequence[str]) -> list[str]:
    notes = [_note(table, f"the model was trained with {listed(missing)}, which is missing.")] if missing else []
    if new:
        notes.append(_note(table, f"the model was not trained with {listed(dict.fromkeys(new))}, and does not use it."))
    return notes


def _note(table: str, text: str) -> str:
    """It names no row and no value, since erasure does not reach it."""
    return f"{table or 'the rows'}: {text}"


def read_as(schema: TableSchema, table: Table, layout: Layout, options: InputOptions, notes: list[str]) -> Screened:
    frame = table.frame
    match = matched(schema, frame, layout)
    filled = [at for at in match.left_out if frame.columns[at].null_count() < len(frame)]
    found = Screened([], {frame.headers[at]: match.left_out[at] for at in filled}, [], [], [], [])
    raw = RawTable("node", (), (), (), numeric=list(frame.numeric), may_group=not may_be_plain(frame, layout))
    reader = CellReader(options, options, raw)
    for at, wanted in match.wanted.items():
        columns, unreadable = _read(wanted, frame, at, layout, reader)
        found.columns.extend(column for column in columns if column.filled().any())
        if unreadable:
            fault = f"{counted(unreadable, 'value')} that could not be read as in training, taken as empty"
            notes.append(_note(table.name, f"the column {frame.headers[at]:.60} has {fault}."))
    notes += notes_on(table.name, match.missing, [header for header, why in found.left_out.items() if why is _NEW])
    return found


def split(schema: TableSchema, frame: Frame) -> tuple[Frame, Frame]:
    """Twice the frame: with only the schema's columns to spare, and with only the others."""
    spare = {at: bool(schema.named(frame.headers[at])) for at in frame.spare()}
    own, others = ({f"read {at}": at for at in spare if spare[at] != known} for known in (True, False))
    return dataclasses.replace(frame, at=frame.at | own), dataclasses.replace(frame, at=frame.at | others)


def _read(
    wanted: Sequence[ColumnSchema], frame: Frame, at: int, layout: Layout, reader: CellReader
) -> tuple[list[Column], int]:
    """Also how many cells did not fit."""
    series, header, codes = frame.columns[at], frame.headers[at], None
    if len(series) >= arrays.FEW:
        if inferred := _inferred_alike(wanted, frame, at, layout, reader):
            return inferred, 0
        if is_plain(series):
            series, codes = arrays.numbered(series.fill_nan(None) if series.dtype.is_float() else series)
    cells = python_cells(series)
    try:
        read = [reader.read(each, header, cells) for each in wanted]
    except Ambiguous as error:
        raise InputError(error.message.cause.replace("the task", frame.name, 1), error.message.fix) from None
    columns, unreadable = [column for column, _ in read], max(count for _, count in read)
    if codes is None:
        return columns, unreadable
    columns = [column.take(codes) for column in columns]
    return columns, unreadable and int(np.count_nonzero((codes != NONE) & ~columns[0].filled()))


def _inferred_alike(
    wanted: Sequence[ColumnSchema], frame: Frame, at: int, layout: Layout, reader: CellReader
) -> list[Column]:
    """A short cut for many numbers or dates. The spelling of a category would depend on the other rows."""
    if wanted[0].type in ("number", "date"):
        with suppress(InputError):
            found = infer(frame, at, layout)
            if isinstance(found, list) and len(found) == len(wanted) and all(map(reader.agrees, wanted, found)):
                return [Column(a.name, a.type, b.values, None, a.notation) for a, b in zip(wanted, found, strict=True)]
    return []
