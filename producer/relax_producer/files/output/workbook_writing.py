"""Writes a table as xlsx.

XlsxWriter makes the workbook, but not its rows: it would keep those in gigabytes of memory, or in named temporary
files that a kill leaves behind.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import IO

import polars as pl
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name

from relax_core.errors import InputError

_SHEET_ROWS, _SHEET_COLUMNS, _LONGEST_TEXT = 1_048_575, 16_384, 32_767
_CELLS_AT_ONCE = 2**18
_DAY_OF_1970 = 25_569
_LAST_ROW = re.compile(rb'<row r="\d+"[^>]*><c r="\w+" s="(\d+)"/></row>(?=</sheetData>)')
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_ESCAPES |= {chr(code): f"_x{code:04X}_" for code in (*range(9), *range(11, 32), 0xFFFE, 0xFFFF)}
_LIKE_AN_ESCAPE = r"_x[0-9A-Fa-f]{4}[_\x00-\x1F\uFFFE\uFFFF]"  # The last underscore may be the start of a real one.


def write_workbook(table: pl.DataFrame, stream: IO[bytes]) -> None:
    _check_size(table)
    parts = [table.slice(first, _SHEET_ROWS) for first in range(0, max(len(table), 1), _SHEET_ROWS)]
    sheets = {f"xl/worksheets/sheet{number}.xml": part for number, part in enumerate(parts, 1) if len(part)}
    with (
        zipfile.ZipFile(_outline(parts)) as outline,
        zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
    ):
        for name in outline.namelist():
            if name not in sheets:
                book.writestr(name, outline.read(name))
                continue
            part, (start, date_style, end) = sheets[name], _LAST_ROW.split(outline.read(name))
            # At most this many bytes. Some programs refuse ZIP64, so it is used only where it may be needed.
            most = 7 * part.estimated_size() + 100 * part.height * part.width
            with book.open(name, "w", force_zip64=most > zipfile.ZIP64_LIMIT) as sheet:
                sheet.write(start)
                sheet.writelines(_rows(part, int(date_style)))
                sheet.write(end)


def _check_size(table: pl.DataFrame) -> None:
    if table.width > _SHEET_COLUMNS:
        raise InputError(f"{table.width:,} columns are too many for xlsx. Write .csv or .parquet.")
    for column in table.select(pl.col(pl.String)):
        for row in (column.str.len_chars() > _LONGEST_TEXT).arg_true():
            raise InputError(f"row {row + 1} has a text too long for xlsx. Write .csv or .parquet.")


def _outline(parts: list[pl.DataFrame]) -> IO[bytes]:
    """Each sheet has its header, and an empty date in its last cell, which sets its extent and the style of dates."""
    with xlsxwriter.Workbook(outline := io.BytesIO(), {"in_memory": True}) as book:
        bold, date = book.add_format({"bold": True}), book.add_format({"num_format": "yyyy-mm-dd hh:mm"})
        for part in parts:
            sheet = book.add_worksheet()
            sheet.freeze_panes(1, 0)
            sheet.set_column(0, part.width - 1, 14)
            for k, name in enumerate(part.columns):
                sheet.write_string(0, k, name, bold)
            if part.height:
                sheet.write_blank(part.height, part.width - 1, None, date)
    return outline


def _rows(part: pl.DataFrame, date_style: int) -> Iterator[bytes]:
    step = _CELLS_AT_ONCE // part.width
    for first in range(0, len(part), step):
        number = (pl.int_range(pl.len()) + first + 2).cast(pl.String)
        cells = (
            pl.format(f'<c r="{xl_col_to_name(k)}{{}}"{{}}</c>', number, _content(pl.nth(k), kind, date_style))
            for k, kind in enumerate(part.dtypes)
        )
        # An empty value gets no cell.
        rows = pl.concat_str(pl.format('<row r="{}">', number), *cells, pl.lit("</row>"), ignore_nulls=True)
        yield part.slice(first, step).select(rows.str.join()).item().encode()


def _content(value: pl.Expr, kind: pl.DataType, date_style: int) -> pl.Expr:
    if kind == pl.Boolean:
        return pl.format(' t="b"><v>{}</v>', value.cast(pl.UInt8))
    if kind in (pl.Datetime, pl.Date):  # Excel has no time zones. Ours are all UTC.
        return pl.format(f' s="{date_style}"><v>{{}}</v>', value.dt.epoch("ms") / 86_400_000 + _DAY_OF_1970)
    if kind.is_numeric():
        number = value.cast(pl.Float64).round(6) if kind == pl.Float32 else value
        return pl.format("><v>{}</v>", pl.when(value.is_finite()).then(number))
    # Only text that would be read as an escape has its underscores escaped, since some readers do not undo that.
    text = value.cast(pl.String)
    protected = text.str.replace_all("_(x[0-9A-Fa-f]{4})", "_x005F_$1")
    text = pl.when(text.str.contains(_LIKE_AN_ESCAPE)).then(protected).otherwise(text).str.replace_many(_ESCAPES)
    return pl.format(' t="inlineStr"><is><t xml:space="preserve">{}</t></is>', text)
