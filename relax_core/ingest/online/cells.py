"""Reads one JSON cell of a common form, as the normaliser would. Each reader gives None for a gap."""

import re
import struct
from collections.abc import Callable, Collection
from datetime import date, datetime
from typing import Any

from relax_core.ingest.frames import names, scalars
from relax_core.ingest.frames.cells import EXACT, text_of, tidy
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.rows import keys, labels
from relax_core.ingest.schema.cell_reader import CellReader
from relax_core.ingest.schema.table_schema import ColumnSchema
from relax_core.ingest.time import periods
from relax_core.ingest.values import column_types, known_labels
from relax_core.ingest.values.inference import folded_level
from relax_core.task import limits
from relax_core.task.raw import InputOptions
from relax_core.task.schema import Digits

# It is never given None.
Reader = Callable[[Any], Any]

_NUMBERS = frozenset((int, float, Digits))
_LARGEST_WHOLE = 2**63
_SURROGATE = re.compile("[\ud800-\udfff]")
_SINGLE = struct.Struct("f")


class Unusual(Exception):
    """Only the normaliser can tell what this is, or what is wrong with it."""


def name_of(cell: Any) -> str:
    """An id."""
    if type(cell) is int and -EXACT < cell < EXACT:
        return str(cell)
    if len(text := _written(cell)) > limits.ID_LENGTH or not names.stands_as_written(text):
        raise Unusual
    return text


def link_reader(layout: Layout) -> Reader:
    read = _name_or_gap(keys.link_gaps(layout))

    def link(cell: Any) -> str | None:
        if (name := read(cell)) and name.endswith(":00") and re.match(keys.MIDNIGHT, name):
            raise Unusual
        return name

    return link


def label_reader(layout: Layout) -> Reader:
    read, otherwise = _name_or_gap(layout.unknown), labels.otherwise_of(layout)
    taken = otherwise and known_labels.folded(otherwise)

    def label(cell: Any) -> str | None:
        if (name := read(text_of(cell) if type(cell) is bool else cell)) is None or name == otherwise:
            return name
        if len(name) > limits.LABEL_LENGTH or known_labels.folded(name) == taken:
            raise Unusual
        return name

    return label


def truth_reader(layout: Layout) -> Reader:
    read = _name_or_gap(layout.unknown)

    def truth(cell: Any) -> bool:
        if (found := labels.truth_of(read(text_of(cell) if type(cell) is bool else cell) or "")) is None:
            raise Unusual
        return found

    return truth


def time_reader(header: str, layout: Layout, order: str | None) -> Reader:
    read, markers = periods.time_reader(header, layout, order), _markers(layout.unknown)

    def time(cell: Any) -> int:
        if type(cell) not in _NUMBERS or not -_LARGEST_WHOLE < cell < _LARGEST_WHOLE:
            cell = _written(cell)
        if cell in markers or (found := read(cell)) is None:
            raise Unusual
        return found

    return time


def column_reader(schema: ColumnSchema, options: InputOptions) -> Reader:
    reader = CellReader(options, options)
    return (
        _value_reader(schema, reader, options) if schema.type in ("number", "date") else _level_reader(schema, reader)
    )


def _level_reader(schema: ColumnSchema, reader: CellReader) -> Reader:
    is_text = schema.type == "text"

    def level(cell: Any) -> str | None:
        if (text := reader.level(schema, cell if type(cell) is bool else _written(cell))) is None:
            return None
        if not text.isprintable() and (not is_text or _SURROGATE.search(text)):
            raise Unusual
        return text if is_text else folded_level(text)

    return level


def _value_reader(schema: ColumnSchema, reader: CellReader, options: InputOptions) -> Reader:
    (low, high), markers = column_types.bounds(schema.type), _markers(options.unknown)
    is_number, is_item, pack, unpack = schema.type == "number", schema.notation.item, _SINGLE.pack, _SINGLE.unpack
    as_it_is = _NUMBERS if is_number and not is_item else ()
    # Whether "1.500" is then one and a half depends on the other cells.
    may_group = is_number and "." not in (options.decimal or schema.notation.conventions or ".")

    def value(cell: Any) -> float | None:
        if type(cell) not in as_it_is or cell in markers:
            if type(cell) is list:
                if not (is_item and all(type(each) in _NUMBERS and -EXACT < each < EXACT for each in cell)):
                    raise Unusual
            elif type(cell) not in (bool, float) and "." in (cell := _written(cell)) and may_group:
                raise Unusual
            if (cell := reader.value(schema, cell)) is None:
                raise Unusual
        if low <= cell <= high:
            return (unpack(pack(cell))[0] if is_number else cell) + 0.0  # type: ignore[no-any-return]
        if cell == cell:
            raise Unusual
        return None

    return value


def _written(cell: Any) -> str:
    """A float that has lost its digits has no one spelling."""
    if type(cell) is str and len(cell) <= limits.CELL_LENGTH // 4:
        return cell
    if type(cell) is int and -_LARGEST_WHOLE < cell < _LARGEST_WHOLE:
        return str(cell)
    if type(cell) is Digits:
        return cell.text
    if type(cell) in (datetime, date):
        return text_of(cell)
    raise Unusual


def _name_or_gap(unknown: Collection[str]) -> Callable[[Any], str | None]:
    gaps = {"", *(marker for marker in unknown if tidy(marker) == marker)}

    def read(cell: Any) -> str | None:
        if type(cell) is str and cell in gaps:
            return None
        return None if (name := name_of(cell)) in gaps else name

    return read


def _markers(unknown: Collection[str]) -> set[str | float | None]:
    """As text, and as numbers."""
    return {*unknown, *map(scalars.plain_number, unknown)}
