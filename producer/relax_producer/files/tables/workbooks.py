"""The sheets of an xlsx file, as text."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from operator import itemgetter
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from relax_core.errors import InputError
from relax_core.ingest.frames.cells import text_of
from relax_core.task import limits
from relax_producer.files.tables.sheet_sizes import SharedStrings, check_sheet

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # starts both an .xls file and an encrypted xlsx file
# For a damaged archive, zipfile raises many kinds besides its own.
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, OSError, OverflowError, RuntimeError, ValueError)
_FORMULA_WITHOUT_VALUE = re.compile(
    rb"""<!\[CDATA\[.*?(?:\]\]>|\Z)  # the only place where users' text can look like markup
    | <(?:[\w.-]++:)?+c(?P<attributes>\s[^<>]*+)?+>\s*+
      <(?:[\w.-]++:)?f\b[^<>]*+>(?:[^<]*+</(?:[\w.-]++:)?f>)?\s*+
      (?P<empty_value><(?:[\w.-]++:)?v\b[^<>]*+>\s*+(?:</(?:[\w.-]++:)?v>\s*+)?)?
      </(?:[\w.-]++:)?c>""",
    re.VERBOSE | re.DOTALL,
)


class Sheet(NamedTuple):
    title: str
    cells: pl.DataFrame  # Row k is row k + 1 of the sheet, and an empty cell is null
    numeric: list[int]  # the columns in which a number was stored as one


def read_sheets(data: bytes, wanted: str | None, decimal: str | None = None) -> Iterator[Sheet]:
    """Numbers get the user's `decimal` mark, so that one rule reads them and those that were typed as text."""
    if data.startswith(_COMPOUND_FILE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise InputError("it is protected by a password.", "Save a copy without one.")
        raise InputError("it is in the old .xls format, whatever its name.", "Save it as .xlsx.")
    refusals: list[InputError] = []
    try:
        book = CalamineWorkbook.from_filelike(_prepared(zipfile.ZipFile(io.BytesIO(data)), refusals))
        if not book.sheet_names:
            raise ValueError("it has no sheet")
        if wanted not in (None, *book.sheet_names):
            raise InputError(f"it has no sheet {wanted!r}, only {', '.join(book.sheet_names)}.", "Check {sheet}.")
        cells = filled = text = 0
        for title in [wanted] if wanted else book.sheet_names:
            frame, numeric = _frame(book.get_sheet_by_name(title, load_merged_cells=False), decimal)
            cells, text = cells + frame.height * frame.width, text + int(frame.estimated_size())
            filled += sum(column.count() for column in frame)
            limits.check(cells, max(limits.SPARSE_CELLS, 100 * filled), "cells in its sheets, nearly all empty,")
            limits.check_text(text)
            limits.check_memory(text + limits.CELL_BYTES * cells)
            yield Sheet(title, frame, numeric)
    except InputError:
        raise
    except _DAMAGE as error:
        if refusals:
            raise refusals[0] from None
        cause = str(error).partition("\n")[0] or "it ends too soon"
        raise InputError(f"it cannot be read as xlsx ({cause:.200}).", "Save it again.") from error


def _prepared(archive: zipfile.ZipFile, refusals: list[InputError]) -> io.BytesIO:
    """A copy that is safe to read. A sheet that is too large is left out of it, which matters only if it is wanted."""
    limits.check(
        size := sum(part.file_size for part in archive.infolist()), limits.BYTES, "bytes (after decompression)"
    )
    limits.check_memory(4 * size)
    parts = {part.filename: _unpacked(archive, part) for part in archive.infolist()}
    shared = [name for name in parts if name.lower().endswith("sharedstrings.xml")]
    strings = SharedStrings(b"".join(parts[name] for name in shared))
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as copy:
        for name in list(parts):
            part = parts.pop(name)
            try:
                if name in shared:  # The reader reserves room for as many strings as this says.
                    part = re.sub(rb"(<(?:[\w.-]+:)?sst\s[^<>]*?)uniqueCount", rb"\1ignored", part, count=1)
                elif b"sheetData" in part:
                    check_sheet(part, strings)
                    # The reader gives a formula with no stored value as an empty cell, which passes for "unknown" or
                    # "weight 1". Most sheets have no formula, and this test is far quicker than the pattern.
                    part = _FORMULA_WITHOUT_VALUE.sub(_marked, part) if b"<f" in part or b":f" in part else part
                copy.writestr(name, part)
            except InputError as error:
                refusals.append(error)
    stream.seek(0)
    return stream


def _unpacked(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> bytes:
    """No more than its stated size, which zipfile can keep to only for the two methods that xlsx allows."""
    if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("a part has an unusual compression")
    with archive.open(part) as stream:
        return stream.read(part.file_size + 1)


def _marked(cell: re.Match[bytes]) -> bytes:
    attributes = cell["attributes"] or b""
    gave_empty_text = cell["empty_value"] and re.search(rb"""\st\s*=\s*["']str["']""", attributes)
    if gave_empty_text or cell[0].startswith(b"<![CDATA["):
        return cell[0]
    return b'<c%s t="e"><v>#UNCALCULATED!</v></c>' % re.sub(rb"""\st\s*=\s*["']\w*["']""", b"", attributes)


def _frame(sheet: CalamineSheet, decimal: str | None) -> tuple[pl.DataFrame, list[int]]:
    if sheet.start is None:
        return pl.DataFrame(), []
    # Empty rows above the table count for row numbers. Empty columns left of it would shift a table with no header.
    above = pl.repeat(None, sheet.start[0], dtype=pl.String, eager=True)
    rows = sheet.to_python(preserve_errors=True, empty_as_none=True)
    columns = (_text(list(map(itemgetter(k), rows)), decimal) for k in range(sheet.width))
    frame = pl.DataFrame({str(k): pl.concat([above, text], rechunk=True) for k, text in enumerate(columns)})
    return frame, [k for k in range(sheet.width) if float in map(type, map(itemgetter(k), rows))]


def _text(cells: list[Any], decimal: str | None) -> pl.Series:
    if set(map(type, cells)) <= {str, NoneType}:
        text = pl.Series(values=cells, dtype=pl.String)
        return text.set(text == "", None)
    # polars spells numbers far quicker, but gives very small and very large ones an exponent.
    numbers = pl.Series(values=[cell if type(cell) is float else None for cell in cells], dtype=pl.Float64)
    rest = np.flatnonzero(~numbers.abs().is_between(1e-4, 1e15, "left").fill_null(False).to_numpy())
    spelt = [None if (cell := cells[at]) is None else _TEXT[type(cell)](cell) or None for at in rest.tolist()]
    text = numbers.cast(pl.String).str.strip_suffix(".0").scatter(rest, pl.Series(values=spelt, dtype=pl.String))
    return text.str.replace(".", ",", literal=True).zip_with(numbers.is_not_null(), text) if decimal == "," else text


def _number(value: float) -> str:
    """Text that parses to the same double, with no exponent and no ".0", since it may be an id."""
    if value >= 1e15 and float(rounded := f"{value:.14E}") == value:
        return rounded  # A spreadsheet keeps 15 digits, so as an id it has lost some, and must look so.
    if value.is_integer():
        return text_of(value)
    return f"{Decimal(text):f}" if "e" in (text := repr(value)) else text


def _moment(value: datetime | time) -> str:
    return str(value)[:-3] if value.microsecond else str(value)  # Excel keeps milliseconds


def _duration(value: timedelta) -> str:
    """As Excel shows it: 36:00:00."""
    hours, rest = divmod(abs(value), timedelta(hours=1))
    return f"{'-' if value.days < 0 else ''}{hours:02}{_moment((datetime.min + rest).time()).removeprefix('00')}"


_TEXT: dict[type, Callable[[Any], str]] = {
    str: str,
    int: str,
    float: _number,
    bool: lambda value: "true" if value else "false",
    date: lambda value: f"{value} 00:00:00",
    datetime: _moment,
    time: _moment,
    timedelta: _duration,
    CellError: lambda error: error.value or "#VALUE!",
}
