"""Reads cells as a column whose type and notation are known. Nothing is inferred from the cells themselves."""

import dataclasses
import re
from collections.abc import Collection, Sequence
from datetime import UTC
from typing import Any

import numpy as np
import polars as pl

from relax_core.ingest.frames import markers, scalars
from relax_core.ingest.frames.ambiguity import TextColumn
from relax_core.ingest.frames.cells import text_of, tidy
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.schema.table_schema import ColumnSchema
from relax_core.ingest.time import dates
from relax_core.ingest.values import column_types, inference, numbers
from relax_core.task import arrays
from relax_core.task.columns import Column
from relax_core.task.raw import Cell, InputOptions, RawTable

_TRUTH = {"true": 1.0, "false": 0.0}
_GAP = float("nan")
# A value, _GAP, or None for a cell that does not fit.
_Values = list[float | None]


class CellReader:
    """The task's own options come before those of training."""

    def __init__(self, trained: InputOptions, own: InputOptions, table: RawTable | None = None) -> None:
        self._own, self._table, self._zone = own, table, own.time_zone or trained.time_zone
        self._unknown = {*trained.unknown, *own.unknown}
        self._unknown_numbers = set(map(scalars.plain_number, self._unknown)) - {None}
        self._has_other_options = self._zone != own.time_zone or not self._unknown.issubset(own.unknown)

    def read(self, schema: ColumnSchema, header: str, cells: Sequence[Cell]) -> tuple[Column, int]:
        """The column, and how many cells did not fit it and became gaps. A cell with several readings is refused."""
        name, type, notation = schema.name, schema.type, schema.notation
        if type in ("category", "text"):
            texts = [self.level(schema, cell) for cell in cells]
            return Column.of_texts(name, type, texts, notation), cells.count({})
        if notation.item:
            cells = [self._item(cell, *notation.item) for cell in cells]
        values = self._numbers(schema, header, cells) if type == "number" else self._dates(schema, header, cells)
        column = column_types.numeric_column(
            name, type, [_GAP if value is None else value for value in values], notation
        )
        return column, values.count(None) + cells.count({})

    def level(self, schema: ColumnSchema, cell: Cell) -> str | None:
        """One cell of a category or a text."""
        text = self._text(cell, column_types.holds_codes(schema.header))
        return None if text == schema.notation.gap else text

    def value(self, schema: ColumnSchema, cell: Cell) -> float | None:
        """One number or date, or NaN for a gap. None leaves it to `read`."""
        if schema.notation.item and (cell := self._item(cell, *schema.notation.item)) == {}:
            return None
        read = self._numbers if schema.type == "number" else self._dates
        return read(schema, schema.header, [cell], only_common=True)[0]

    def agrees(self, schema: ColumnSchema, column: Column) -> bool:
        """Whether `read` would give the very values that were inferred."""
        own, known = column.notation, schema.notation
        if column.type != schema.type or own.item != known.item or own.gap != known.gap or self._has_other_options:
            return False
        has_units = own.currency or own.suffixes or own.duration
        if has_units and dataclasses.replace(known, conventions=own.conventions) != own:
            return False
        if own.conventions:
            return set(known.conventions) <= set(own.conventions)
        return known.conventions != (",",)  # 1.000 may have passed for a whole number.

    def convert(self, schema: ColumnSchema, column: Column) -> tuple[Column, int]:
        """The same from a column whose type was inferred. Each distinct value is read once."""
        if schema.type == "number" and not numbers.has_same_units(column.notation, schema.notation):
            return column.take(np.full(len(column.values), arrays.NONE)), int(np.count_nonzero(column.filled()))
        alike = column.type == schema.type or (column.levels is not None and schema.type in ("category", "text"))
        has_markers = self._has_other_options or schema.notation.gap != column.notation.gap
        if alike and not schema.notation.item and (column.type == "date" or not has_markers):
            return Column(schema.name, schema.type, column.values, column.levels, schema.notation), 0
        cells: list[Cell]
        if column.levels is None:
            _, rows, codes = np.unique(column.values, return_index=True, return_inverse=True)
            cells = list(map(column.shown, rows.tolist()))
            cells = [cell and float(cell) for cell in cells] if column.type == "number" else cells
        else:
            cells, codes = column.levels.to_list(), column.values
        distinct, unreadable = self.read(schema, column.name, cells)
        found = distinct.take(codes)
        return found, unreadable and int(np.count_nonzero(column.filled() & ~found.filled()))

    def _text(self, cell: Cell, coded: bool = False) -> str | None:
        if cell is None or isinstance(cell, dict):
            return None
        if isinstance(cell, list):
            cell = ", ".join(
                str(item) if isinstance(item, float) else text_of(item) for item in cell if item is not None
            )
        text = scalars.single_spaced(cell if isinstance(cell, str) else text_of(cell))
        whole = re.sub(r"^(-?\d+)\.0+$", r"\1", text) if text.endswith("0") else text
        if not text or text in self._unknown or whole in self._unknown:
            return None
        return whole if coded and text[0] != "-" else text

    def _filled(self, cell: Cell) -> str | None:
        """Among numbers or dates, whatever looks like a gap is one."""
        if (text := self._text(cell)) is None or text.lower() in markers.LOOK_EMPTY:
            return None
        if text[0] == "#" and re.match(markers.SPREADSHEET_ERROR, text):
            return None
        return None if self._unknown_numbers and scalars.plain_number(text) in self._unknown_numbers else text

    def _item(self, cell: Cell, at: int, length: int) -> Cell:
        """One item of a list of numbers, or {} if the cell is no list of that length."""
        if not isinstance(cell, list | dict):
            cell = (text := self._filled(cell)) and inference.items_of(text)
        if cell is None:
            return None
        if len(cell) != length:
            return {}
        return cell[at] if not isinstance(cell[at], str) else {} if (x := scalars.plain_number(cell[at])) is None else x

    def _numbers(self, schema: ColumnSchema, header: str, cells: Sequence[Cell], only_common: bool = False) -> _Values:
        notation, table = schema.notation, self._table
        marks = (self._own.decimal,) if self._own.decimal else notation.conventions or numbers.MARKS
        # Whether 1.500 is one and a half.
        point = marks == (".",) or not table or header in table.numeric or ("." in marks and not table.may_group)
        values, others = _Values(), dict[int, str]()
        for row, cell in enumerate(cells):
            value: float | None
            if isinstance(cell, int | float):
                is_marker = cell in self._unknown_numbers and not (notation.item or isinstance(cell, bool))
                value = _GAP if is_marker else float(cell)
            elif (text := self._filled(cell)) is None:
                value = _GAP
            elif not point or (value := scalars.plain_number(text)) is None:
                readings = {numbers.one_in_notation(text, notation, mark) for mark in marks} - {None}
                if (value := readings.pop() if len(readings) == 1 else _TRUTH.get(text.lower())) is None:
                    others[row] = text
            values.append(value)
        if others and not only_common:
            for row, value in zip(
                others, numbers.in_notation(self._cells(header, others), notation, marks), strict=True
            ):
                values[row] = scalars.plain_number(others[row]) if value is None else value
        return values

    def _dates(self, schema: ColumnSchema, header: str, cells: Sequence[Cell], only_common: bool = False) -> _Values:
        orders = (self._own.dates,) if self._own.dates else schema.notation.conventions or dates.ORDERS
        order: Any = orders[0] if len(orders) == 1 else None
        values, others = _Values(), dict[int, str]()
        for row, cell in enumerate(cells):
            value: float | None
            if (text := self._filled(cell)) is None:
                value = _GAP
            elif (count := scalars.plain_number(text)) is not None:
                value = _seconds(dates.unix_milliseconds(count))
                if value is None and not only_common and (seconds := dates.from_counts(pl.Series([count]))) is not None:
                    value = seconds[0]
            elif (value := scalars.date(text, order) or _seconds(scalars.iso_milliseconds(text, UTC))) is None:
                others[row] = text
            values.append(value)
        if others and not only_common:
            read = dates.written_dates(
                self._cells(header, others), Layout(time_zone=self._zone, dates=order), 0, orders
            )
            for row, value in zip(others, read.values, strict=True):
                values[row] = value
        return values

    def _cells(self, header: str, texts: dict[int, str]) -> TextColumn:
        """Beside the table's other text, which may settle what the schema leaves open."""
        others = [
            arrays.text_column(found)
            for column in (self._table.columns if self._table else ())
            if (found := [cell for cell in column if isinstance(cell, str)])
        ]
        text = arrays.text_column(list(texts.values()))
        return TextColumn(Frame("the task", [header], [text, *others], lambda _: "the task"), 0, text)


def _seconds(milliseconds: int | None) -> float | None:
    return None if milliseconds is None else milliseconds / 1000


def name_in(cell: Cell, unknown: Collection[str]) -> str | None:
    """A cell as a name, such as a kind."""
    name = None if cell is None or isinstance(cell, list | dict) else tidy(text_of(cell).replace(arrays.SEPARATOR, " "))
    return name if name and name not in unknown else None
