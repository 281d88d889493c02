"""The sheets of an xlsx file, as text."""

import io
import zipfile
import zlib
from collections.abc import Iterator

import fastexcel
import polars as pl

from relax_core.errors import InputError
from relax_core.model import limits


def read_sheets(data: bytes, wanted: str | None) -> Iterator[tuple[str, pl.DataFrame]]:
    try:
        book = fastexcel.read_excel(_with_errors_as_text(zipfile.ZipFile(io.BytesIO(data))))
        if wanted not in (None, *book.sheet_names):
            raise InputError(f"it has no sheet {wanted!r}, only {', '.join(book.sheet_names)}. Check --sheet.")
        for title in [wanted] if wanted else book.sheet_names:
            text = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string").to_polars()
            numbers = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="float").to_polars()
            yield title, pl.DataFrame(list(map(_unrounded, text.get_columns(), numbers.get_columns())))
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"it cannot be read as xlsx ({str(error).splitlines()[0]:.200}). Save it again.") from error


def _with_errors_as_text(archive: zipfile.ZipFile) -> bytes:
    """The reader would give #N/A as an empty cell, which passes for "unknown" or "weight 1"."""
    limits.check(sum(part.file_size for part in archive.infolist()), limits.BYTES, "bytes (after decompression)")
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as copy:
        for name in archive.namelist():
            part = archive.read(name)
            copy.writestr(name, part.replace(b' t="e"><', b' t="str"><') if "worksheets/" in name else part)
    return stream.getvalue()


def _unrounded(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, the reader keeps nine decimals, which would make a tiny weight 0."""
    tiny = ((numbers != 0) & (numbers.abs() < 1e-4)).fill_null(False)
    return numbers.cast(pl.String).zip_with(tiny, text) if tiny.any() else text
