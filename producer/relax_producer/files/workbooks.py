"""The sheets of an xlsx file, as text."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from relax_core.errors import InputError
from relax_core.model import limits
from relax_core.model.input.cells import text_of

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


def read_sheets(data: bytes, wanted: str | None) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each sheet's title and cells. Row k of a frame is row k + 1 of the sheet, and an empty cell is null."""
    if data.startswith(_COMPOUND_FILE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise InputError("it is protected by a password.", "Save a copy without one.")
        raise InputError("it is in the old .xls format, whatever its name.", "Save it as .xlsx.")
    try:
        book = CalamineWorkbook.from_filelike(_with_uncalculated_marked(zipfile.ZipFile(io.BytesIO(data))))
        if wanted not in (None, *book.sheet_names):
            raise InputError(f"it has no sheet {wanted!r}, only {', '.join(book.sheet_names)}.", "Check {sheet}.")
        for title in [wanted] if wanted else book.sheet_names:
            yield title, _frame(book.get_sheet_by_name(title, load_merged_cells=False))
    except InputError:
        raise
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0] or "it ends too soon"
        raise InputError(f"it cannot be read as xlsx ({cause:.200}).", "Save it again.") from error


def _with_uncalculated_marked(archive: zipfile.ZipFile) -> io.BytesIO:
    """The reader gives a formula with no stored value as an empty cell, which passes for "unknown" or "weight 1"."""
    limits.check(sum(part.file_size for part in archive.infolist()), limits.BYTES, "bytes (after decompression)")
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as copy:
        for name in archive.namelist():
            part = archive.read(name)
            # Most parts have no formula, and this test is far quicker than the pattern.
            copy.writestr(name, _FORMULA_WITHOUT_VALUE.sub(_marked, part) if b"<f" in part or b":f" in part else part)
    stream.seek(0)
    return stream


def _marked(cell: re.Match[bytes]) -> bytes:
    attributes = cell["attributes"] or b""
    gave_empty_text = cell["empty_value"] and re.search(rb"""\st\s*=\s*["']str["']""", attributes)
    if gave_empty_text or cell[0].startswith(b"<![CDATA["):
        return cell[0]
    return b'<c%s t="e"><v>#UNCALCULATED!</v></c>' % re.sub(rb"""\st\s*=\s*["']\w*["']""", b"", attributes)


def _frame(sheet: CalamineSheet) -> pl.DataFrame:
    if sheet.start is None:
        return pl.DataFrame()
    # Empty rows above the table count for row numbers. Empty columns left of it would shift a table with no header.
    above = [None] * sheet.start[0]
    rows = sheet.to_python(preserve_errors=True)
    return pl.DataFrame(
        [
            pl.Series(str(k), above + [_TEXT[type(cell := row[k])](cell) or None for row in rows], pl.String)
            for k in range(sheet.width)
        ]
    )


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
