"""A table as people save it, as clean columns of text and numbers. What is ambiguous is refused."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.model.arrays import Array
from relax_core.model.schema import RESERVED_CHARACTERS
from relax_producer.files.columns import Column, is_header
from relax_producer.files.formulas import unescaped
from relax_producer.files.grids import read_grid
from relax_producer.files.layout import Layout
from relax_producer.files.sources import shown

_SPREADSHEET_ERROR = r"^#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)$"
_NUMBER = r"^[+-]?(\d*|[1-9]\d{{0,2}}({group}\d{{3}})+)({mark}\d*)?([eE][+-]?\d+)?%?$"
_GRAMMARS = {".": _NUMBER.format(group="[, ']", mark=r"\."), ",": _NUMBER.format(group="[. ']", mark=",")}


class Table:
    def __init__(self, name: str, layout: Layout, wanted: Sequence[Column]) -> None:
        self.name, self._decimal = shown(name), layout.decimal
        try:
            grid = read_grid(name, layout, lambda cells: is_header(cells, wanted))
            self._unit, self._separator = grid.unit, grid.separator
            self.named = grid.headers is not None
            self.headers = [header.strip() for header in grid.headers or ()]
            found = {column.role: column.find(self.headers) for column in wanted}
        except InputError as error:
            raise InputError(str(error) if str(error).startswith(self.name) else f"{self.name}: {error}") from error
        self._columns = [_stripped(column) for column in grid.cells.get_columns()]
        self._first_line = grid.first_line
        self._kept: Array | None = None
        self._drop_what_is_not_data()
        self.at = {
            c.role: at for c in wanted if (at := c.number if found[c.role] is None else found[c.role]) is not None
        }
        for column in wanted:
            if self.at.get(column.role, 0) >= self.width or (column.given and column.role not in self.at):
                self.lacks(column.given or column.role)

    def __len__(self) -> int:
        return len(self._columns[0]) if self._columns else 0

    def __contains__(self, role: str) -> bool:
        return role in self.at

    @property
    def width(self) -> int:
        return len(self._columns)

    def first_row(self) -> list[str]:
        return [str(column[0] or "") for column in self._columns] if len(self) else []

    def lacks(self, what: str, fix: str = "Check the flag") -> NoReturn:
        has = ", ".join(self.headers or self.first_row())
        raise InputError(f"{self.name}: it has no column {what!r}. Its first row has: {has:.300}. {fix}.")

    def place(self, row: int) -> str:
        return f"{self.name}, {self._unit} {self._first_line + (row if self._kept is None else self._kept[row])}"

    def refuse(self, bad: pl.Series, at: int, fault: str) -> None:
        """Raise for the first row that is bad. `fault` may hold {value}."""
        if bad.any():
            row = int(bad.arg_true()[0])
            column = self.headers[at] if at < len(self.headers) else f"column {at + 1}"
            value = f"{self._columns[at][row]!r:.80}"
            raise InputError(f"{self.place(row)}: {column} {fault.replace('{value}', value)}")

    def text(self, role: str | int, needed: bool = False) -> pl.Series:
        """A column as text, null where it is empty."""
        at = role if isinstance(role, int) else self.at[role]
        column = self._columns[at]
        if column.dtype.is_float() and ((column := column.fill_nan(None)) == column.round()).all():
            column = column.cast(pl.Int64, strict=False)  # pandas makes floats of ids and labels that have gaps.
        if column.dtype.is_nested():
            self.refuse(column.is_not_null(), at, "holds lists. Give each cell one value.")
        column = column.cast(pl.String)
        if needed:
            self.refuse(column.is_null(), at, "is empty. Fill it in, or remove the row.")
        return column

    def cleaned(self, names: pl.Series, roles: Sequence[str | int]) -> pl.Series:
        """The distinct names of some columns, checked and in one Unicode form. They may then repeat."""
        if not names.str.contains(r"[^ -~]|^[#']").any():
            return names
        for pattern, fault in (
            (_SPREADSHEET_ERROR, "is {value}, a spreadsheet's error. Correct the cell."),
            (RESERVED_CHARACTERS, "has a control character in {value}. Remove it."),
            ("\n", "runs over several lines: {value}. Close its quotation marks, or remove the line break."),
        ):
            for role in roles if names.str.contains(pattern).any() else ():
                self.refuse(self.text(role).str.contains(pattern), self.at.get(role, role), fault)  # type: ignore[arg-type]
        names = names.str.normalize("NFC")
        return unescaped(names) if self._separator else names

    def names(self, role: str | int, needed: bool = False) -> pl.Series:
        return self.cleaned(self.text(role, needed), [role])

    def numbers(self, at: int, empty: float) -> Array:
        column = self._columns[at]
        if not column.dtype.is_numeric():
            text = self.text(at)
            column = text.cast(pl.Float64, strict=False)
            if column.null_count() > text.null_count() or self._separator == ";" or self._decimal == ",":
                column = self._local_numbers(at, text.str.normalize("NFKC").str.replace(r"\s+%", "%"))
        self.refuse(column < 0, at, "is {value}, and must not be negative.")
        return column.cast(pl.Float64).fill_null(empty).to_numpy()

    def _local_numbers(self, at: int, text: pl.Series) -> pl.Series:
        """Numbers with a decimal comma, thousands separators or a percent sign."""
        readings = {}
        for mark in self._decimal or ".,":
            digits = text.str.replace_all(f"[^0-9eE+{mark}-]", "").str.replace(",", ".", literal=True)
            values = digits.cast(pl.Float64, strict=False) / (1 + 99 * text.str.ends_with("%").cast(pl.Int32))
            readings[mark] = values, (~text.str.contains(_GRAMMARS[mark]) | values.is_null()) & text.is_not_null()
        (values, bad), *others = sorted(readings.values(), key=lambda reading: reading[1].sum())
        self.refuse(bad, at, "is {value}, which is not a number like the others. Correct it.")
        for other, wrong in others:
            if not wrong.any():
                self.refuse(values != other, at, "is {value}, which has two readings. Pass --decimal , or --decimal .")
        return values

    def _drop_what_is_not_data(self) -> None:
        """Empty rows and columns, comments, and the header again where files were joined."""
        if not self._columns:
            return
        first, rest = self._columns[0], [c.is_null() for c in self._columns[1:] if c.null_count() < len(c)]
        drop = first.is_null()
        if first.dtype == pl.String:
            comment = first.str.contains("^(# |#$|```)").fill_null(False)
            drop |= comment
        for empty in rest:
            drop &= empty
        if first.dtype == pl.String and self.named and (again := (first == self.headers[0]).fill_null(False)).any():
            for header, column in zip(self.headers, self._columns, strict=False):
                again &= column.cast(pl.String).fill_null("") == header
            drop |= again
        if drop.any():
            self._kept = np.flatnonzero(~drop.to_numpy())
            self._columns = [column.filter(~drop) for column in self._columns]
        if self._separator:
            if self._separator != " " or not self.named:
                self.refuse(
                    self._columns[0].str.starts_with("# "),
                    0,
                    "is {value}: a comment, or an id? Remove the row, or its space.",
                )
            extra = self._columns[-1].is_not_null()
            self.refuse(
                extra,
                self.width - 1,
                f"holds {{value}}, past the last column. Put a cell that has {self._separator!r} in quotes.",
            )
            self._columns.pop()
        if not self.named:
            self._columns = [column for column in self._columns if column.null_count() < len(column)]


def _stripped(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String or column.null_count() == len(column):
        return column
    column = column.str.strip_chars()
    return column.set(empty, None) if (empty := (column == "").fill_null(False)).any() else column
