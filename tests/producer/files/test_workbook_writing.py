"""Tables that are written as xlsx."""

import io
import zipfile
from datetime import UTC, datetime

import polars as pl
import pytest
from python_calamine import CalamineWorkbook

from relax_producer import InputError
from relax_producer.files.output import workbook_writing
from relax_producer.files.output.writing import write_table


def written(table):
    write_table(table, ".xlsx", stream := io.BytesIO())
    book = CalamineWorkbook.from_filelike(io.BytesIO(stream.getvalue()))
    return [book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names]


def test_every_kind_of_value_comes_back():
    columns = {
        "text": ["007", None, "=1+1"],
        "flag": [True, False, None],
        "count": [None, -3, 2**40],
        "share": pl.Series([0.1, float("nan"), 1e-6], dtype=pl.Float32),
        "nothing": [None] * 3,
        "time": [datetime(2025, 3, 1, 12, 30, tzinfo=UTC), None, None],
    }
    assert written(pl.DataFrame(columns)) == [
        [
            list(columns),
            ["007", True, "", 0.1, "", datetime(2025, 3, 1, 12, 30)],
            ["", False, -3, "", "", ""],
            ["=1+1", "", 2**40, 1e-6, "", ""],
        ]
    ]


def test_any_text_comes_back():
    texts = [" a ", "<r>&amp;</r>", "a\r\n\tb\x01", "_x0041_", "_x0041_x0042_", "_x0041\r", "{}$1", "é😀", "x" * 32_767]
    assert written(pl.DataFrame({"node": texts})) == [[["node"], *([text] for text in texts)]]


def test_an_id_that_only_starts_like_an_escape_is_written_as_it_is():
    """openpyxl, and so pandas, would show the escape."""
    write_table(pl.DataFrame({"node": ["node_x1000"]}), ".xlsx", stream := io.BytesIO())
    assert b">node_x1000<" in zipfile.ZipFile(stream).read("xl/worksheets/sheet1.xml")


@pytest.mark.parametrize("rows", [0, 1, 5, 11])
def test_a_long_table_goes_on_in_further_sheets(monkeypatch, rows):
    monkeypatch.setattr(workbook_writing, "_SHEET_ROWS", 5)
    monkeypatch.setattr(workbook_writing, "_CELLS_AT_ONCE", 2)
    sheets = written(pl.DataFrame({"n": range(rows)}))
    assert sheets == [[["n"], *([n] for n in range(rows)[first : first + 5])] for first in range(0, rows or 1, 5)]


def test_what_xlsx_cannot_hold_is_refused():
    with pytest.raises(InputError, match="row 2 has a text too long"):
        written(pl.DataFrame({"node": ["a", "x" * 32_768]}))
    with pytest.raises(InputError, match="16,385 columns"):
        written(pl.DataFrame({str(k): [0] for k in range(16_385)}))
