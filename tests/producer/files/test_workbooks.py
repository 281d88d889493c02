import io
import re
import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from relax_core.errors import InputError
from relax_core.task import limits
from relax_producer.files.output.writing import table_file
from relax_producer.files.tables.workbooks import read_sheets

SHEET = "xl/worksheets/sheet1.xml"


def workbook(values, number_format="General", **options):
    with xlsxwriter.Workbook(stream := io.BytesIO(), options) as book:
        book.add_worksheet().write_column(0, 0, values, book.add_format({"num_format": number_format}))
    return stream.getvalue()


def edited(data, edit):
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(stream := io.BytesIO(), "w") as copy:
        for name in source.namelist():
            copy.writestr(name, edit(source.read(name).decode()) if name == SHEET else source.read(name))
    return stream.getvalue()


def column(data):
    [(_, cells, _)] = read_sheets(data, None)
    assert cells.dtypes == [pl.String]
    return cells.to_series().to_list()


def read_cell(markup, prefix=""):
    """The text of cell A2, given as XML."""

    def edit(xml):
        xml = re.sub(r'<c r="A2".*?</c>', markup, xml)
        return re.sub(r"<(/?)(?=\w)", rf"<\1{prefix}:", xml).replace("xmlns=", f"xmlns:{prefix}=") if prefix else xml

    above, cell, below = column(edited(workbook(["above", 0, "below"]), edit))
    assert (above, below) == ("above", "below")
    return cell


@pytest.mark.parametrize("prefix", ["", "x"])
@pytest.mark.parametrize("attributes", ['r="A2" t="e"', 'r="A2" t="e" cm="1"', "t = 'e' vm='1'\n r='A2' "])
@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#SPILL!", "#CALC!", "#NOT_YET_INVENTED!"])
def test_an_error_comes_as_its_text(error, attributes, prefix):
    assert read_cell(f'<c {attributes}><f t="array" ref="A2">B1:B2</f><v>{error}</v></c>', prefix) == error


@pytest.mark.parametrize("prefix", ["", "x"])
@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ('<c r="A2"><f>1+1</f><v></v></c>', "#UNCALCULATED!"),
        ('<c r="A2"><f>B1&gt;1</f><v /></c>', "#UNCALCULATED!"),
        ("<c t='n' r='A2'>\n <f>B1>1</f>\n</c>", "#UNCALCULATED!"),
        ('<c r="A2" t="b"><f t="shared" si="0"/><v/></c>', "#UNCALCULATED!"),
        ('<c r="A2" t="str"><f>B1</f></c>', "#UNCALCULATED!"),
        ("<c><f>B1</f></c>", "#UNCALCULATED!"),
        ('<c r="A2" t="str"><f>""</f><v></v></c>', None),
        ('<c r="A2" t="str"><f>" "</f><v xml:space="preserve"> </v></c>', " "),
        ('<c r="A2"><f>1+1</f><v>2</v></c>', "2"),
        ('<c r="A2" t="inlineStr"><f>B1</f><is><t>b</t></is></c>', "b"),
        ('<c r="A2" t="e"><v/></c>', "#VALUE!"),
        ('<c r="A2"/>', None),
    ],
)
def test_a_formula_without_a_stored_value_is_not_empty(markup, text, prefix):
    assert read_cell(markup, prefix) == text


@pytest.mark.parametrize("inline", [False, True])
def test_text_is_unchanged(inline):
    texts = ["0.000010", "007", "1.0", "1e5", "TRUE", " Zoë ", "a\r\nb", "_x0041_", 'a t="e"><b', "<c><f>1</f></c>"]
    assert column(workbook([*texts, 1e-5], constant_memory=inline)) == [*texts, "0.00001"]


@pytest.mark.parametrize(
    ("markup", "text"),
    [('a t="e">', 'a t="e">'), ('<![CDATA[<c t="e"><f>1</f></c>]]>', '<c t="e"><f>1</f></c>')],
)
def test_text_that_looks_like_markup_is_unchanged(markup, text):
    assert read_cell(f'<c r="A2" t="inlineStr"><is><t>{markup}</t></is></c>') == text


def test_numbers_and_booleans():
    values = [1042.0, 20260301123456, 1e21, 0, -7, 1.5, 0.25, 0.1234567890123, -1e-12, True, False]
    assert column(workbook(values)) == [
        *("1042", "20260301123456", "1.00000000000000E+21", "0", "-7"),
        *("1.5", "0.25", "0.1234567890123", "-0.000000000001", "true", "false"),
    ]


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_number_parses_to_the_stored_double(number):
    assert pl.Series([read_cell(f'<c r="A2"><v>{number!r}</v></c>')]).cast(pl.Float64).item() == number


@pytest.mark.parametrize("date_1904", [False, True])
def test_dates(date_1904):
    seconds = [datetime(2026, 5, 31) + timedelta(seconds=k) for k in range(0, 86_400, 7)]
    values = [date(2026, 5, 31), datetime(2026, 5, 31, 8, 15, 30, 250_000), *seconds]
    assert column(workbook(values, "dd/mm/yyyy", date_1904=date_1904)) == [
        "2026-05-31 00:00:00",
        "2026-05-31 08:15:30.250",
        *map(str, seconds),
    ]


def test_a_serial_just_short_of_midnight_is_the_next_day():
    assert column(workbook([46173.99999999999], "yyyy-mm-dd")) == ["2026-06-01 00:00:00"]


def test_times_and_durations():
    assert column(workbook([time(8, 15, 30), time(0)], "hh:mm:ss")) == ["08:15:30", "00:00:00"]
    assert column(workbook([1.5, -0.25, 1.5 / 86_400], "[h]:mm:ss")) == ["36:00:00", "-06:00:00", "00:00:01.500"]


def test_sheets_keep_their_row_numbers():
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        book.add_worksheet("May").write_row(2, 1, ["a", None, 1])
        book.add_worksheet("empty")
        chart = book.add_chart({"type": "bar"})
        chart.add_series({"values": "=May!$D$3:$D$3"})
        book.add_chartsheet("chart").set_chart(chart)
    sheets = {title: cells.rows() for title, cells, _ in read_sheets(stream.getvalue(), None)}
    assert sheets == {"May": [(None,) * 3, (None,) * 3, ("a", None, "1")], "empty": [], "chart": []}
    assert [sheet.title for sheet in read_sheets(stream.getvalue(), "empty")] == ["empty"]
    with pytest.raises(InputError) as caught:
        list(read_sheets(stream.getvalue(), "{June}"))
    assert str(caught.value) == "it has no sheet '{June}', only May, empty, chart. Check sheet=."


COMPOUND_FILE = bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504)
UNREADABLE = {
    "empty": (b"", "cannot be read as xlsx"),
    "csv": (b"source,target\n", "not a zip file"),
    "cut short": (workbook(["a"])[:-100], "cannot be read as xlsx"),
    "broken XML": (edited(workbook(["a"]), lambda xml: xml.partition("</row>")[0]), "cannot be read as xlsx"),
    "xls": (COMPOUND_FILE + "Workbook".encode("utf-16-le"), "old .xls format"),
    "encrypted": (COMPOUND_FILE + "EncryptedPackage".encode("utf-16-le"), "password"),
}


@pytest.mark.parametrize("case", UNREADABLE)
def test_an_unreadable_file_is_refused_with_the_cause(case):
    data, cause = UNREADABLE[case]
    with pytest.raises(InputError, match=cause):
        column(data)


def test_a_damaged_byte_is_refused_or_harmless():
    data = workbook(["a", 1.5])
    for at in range(0, len(data), 3):
        try:
            cells = column(data[:at] + bytes([data[at] ^ 0x81]) + data[at + 1 :])
        except InputError:
            continue
        assert cells == ["a", "1.5"]


def test_the_size_limit_counts_decompressed_bytes(monkeypatch):
    data = workbook(["a" * 30_000])
    monkeypatch.setattr(limits, "BYTES", 2 * len(data))
    with pytest.raises(InputError, match=r"^[\d,]+ bytes \(after decompression\)"):
        column(data)


def test_only_cells_with_values_in_the_wanted_sheet_count():
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        styled, stray = book.add_worksheet("styled"), book.add_worksheet("stray")
        styled.write("A1", "a")
        styled.write_blank("XFD1048576", None, book.add_format({"bold": True}))
        stray.write("A1", "a")
        stray.write("Z1048576", "b")
    assert [sheet.cells.rows() for sheet in read_sheets(stream.getvalue(), "styled")] == [[("a",)]]
    with pytest.raises(InputError, match=r"as far as row 1,048,576 and column 26: .* limit of 20,000,000"):
        list(read_sheets(stream.getvalue(), None))


def test_a_workbook_past_the_zip_limit_is_written(monkeypatch):
    nodes = [f"node {k}" for k in range(2000)]
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 50_000)
        with table_file(Path("out.xlsx")) as add:
            add(pl.DataFrame({"node": nodes}))
    assert column(Path("out.xlsx").read_bytes()) == ["node", *nodes]
