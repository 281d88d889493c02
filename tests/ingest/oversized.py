"""Small files that would be huge in memory, each with words of its refusal under a cap of 4 GB."""

import gzip
import io
import json
import re
import zipfile
from functools import cache

import polars as pl
import xlsxwriter

LONG, ROWS = "n" * 30_000, 200_000
BYTES, COLUMNS, SPARSE = "limit of 1,073,741,824", "limit of 10,000", "limit of 20,000,000"
MEMORY = "limit of 1.5 GB"
HEADER = ["source", "target", "id", "label", "text"]


def repeated(start, piece, times):
    """A small gzip file that unpacks to start + piece × times."""
    return gzip.compress(start) + gzip.compress(piece * (times // 1000), 1) * 1000


def parquet(rows, **columns):
    """Each column holds one value."""
    columns = dict.fromkeys(HEADER[:2], 1) | columns
    table = pl.select(pl.repeat(value, rows).alias(name) for name, value in columns.items())
    table.write_parquet(stream := io.BytesIO(), row_group_size=rows, statistics=False)
    return stream.getvalue()


def workbook(rows="", edit=str):
    """A header, the long string as shared string 5, and these rows as XML."""
    with xlsxwriter.Workbook(plain := io.BytesIO()) as book:
        book.add_worksheet().write_row(0, 0, [*HEADER, LONG])
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as copy:
        for name in source.namelist():
            copy.writestr(name, edit(source.read(name).decode().replace("</sheetData>", f"{rows}</sheetData>")))
    return stream.getvalue()


def cell(place):
    return f'<row r="{re.sub("[A-Z]", "", place)}"><c r="{place}"><v>1</v></c></row>'


def names(count, pattern="c{}", between=","):
    return between.join(pattern.format(k) for k in range(count))


def graphml(keys, body):
    return f"<graphml>{keys}<graph>{body}</graph></graphml>"


def laughs():
    entities = "".join(f'<!ENTITY e{k + 1} "{f"&e{k};" * 10}">' for k in range(9))
    return f'<!DOCTYPE graphml [<!ENTITY e0 "ha">{entities}]>' + graphml("", '<node id="&e9;"/>')


def nodes(each):
    return json.dumps({"nodes": [{"id": k} | more for k, more in enumerate(each)]})


# Each of these can be given as edges, nodes, pins or reviews.
TABLES = {
    "long string.parquet": (lambda: parquet(ROWS, text=LONG), BYTES),
    "long lists.parquet": (
        lambda: parquet(200, text=pl.lit(pl.Series([LONG])).gather([0] * 200).implode().first()),
        BYTES,
    ),
    "wide.parquet": (lambda: parquet(1, **dict.fromkeys(names(11_000).split(","), 1)), COLUMNS),
    "long string.xlsx": (
        lambda: workbook("".join(f'<row r="{k}"><c r="E{k}" t="s"><v>5</v></c></row>' for k in range(2, ROWS))),
        BYTES,
    ),
    "far cell.xlsx": (lambda: workbook(cell("XFD1048576")), COLUMNS),
    "far cell within the columns.xlsx": (lambda: workbook(cell("ZZ1048576")), SPARSE),
    "far cell with no reference.xlsx": (
        lambda: workbook(f'<row r="1000000">{"<c/>" * 500}<c><v>1</v></c></row>'),
        SPARSE,
    ),
    "wide.csv": (lambda: f"{','.join(HEADER)},{names(100_000)}\n{'1,' * 100_004}1\n", COLUMNS),
    "wide with no header.csv": (lambda: f"{names(100_000)}\n" * 2, COLUMNS),
    "short rows.csv": (lambda: f"{','.join(HEADER)},{names(9000)}\n" + "a,b\n" * ROWS, SPARSE),
    "long cell.csv.gz": (lambda: repeated(b"source,target\na,", b"b", 20_000_000), "limit of 16,777,216"),
    "long line.csv.gz": (lambda: repeated(b"source,target\na,", b"b", 40_000_000), "line over the limit of 16,777,216"),
    "old line ends.csv.gz": (lambda: repeated(b"source,target\r", b"\r", 60_000_000), "limit of 50,000,000"),
    "many rows.csv.gz": (lambda: repeated(b"source,target\n", b"a,b\n", 40_000_000), MEMORY),
}
GRAPHS = {
    "wide.json": (lambda: nodes([dict.fromkeys(range(100_000), 1)]), COLUMNS),
    "a key each.json": (lambda: nodes({k % 9000: 1} for k in range(50_000)), SPARSE),
    "objects.json.gz": (lambda: repeated(b'{"edges": [', b"{},", 30_000_000), MEMORY),
    "empty lines.jsonl.gz": (lambda: repeated(b"", b"\n", 2_000_000), "limit of 1,000,000"),
    "entities.graphml": (laughs, "XML entities"),
    "long default.graphml": (
        lambda: graphml(
            f'<key id="k" for="node"><default>{LONG}</default></key>', names(40_000, '<node id="{}"/>', "")
        ),
        BYTES,
    ),
    "many defaults.graphml": (
        lambda: graphml(
            names(9000, '<key id="{}"><default>1</default></key>', ""), names(20_000, '<node id="{}"/>', "")
        ),
        SPARSE,
    ),
    "elements.graphml.gz": (lambda: repeated(b"<graphml><graph>", b"<a/>", 30_000_000), MEMORY),
    "long name.net": (lambda: f"*Vertices 2\n1 {LONG}\n*Edges\n" + "1 2\n" * 40_000, BYTES),
    "many vertices.net": (lambda: "*Vertices 9000000\n*Edges\n", MEMORY),
    "many entries.mtx": (lambda: "%%MatrixMarket matrix array real general\n900000 900000\n", "limit of 50,000,000"),
}
REVIEWS = {
    "long text around reviews.json": (lambda: json.dumps({"about": LONG, "reviews": [{"text": "a"}] * 40_000}), MEMORY),
    "a key for each review.jsonl": (lambda: names(50_000, '{{"text": "a", "{}": 1}}', "\n"), SPARSE),
    "many lines.txt.gz": (lambda: repeated(b"", b"a\n", 60_000_000), "limit of 50,000,000"),
}
ALL = TABLES | GRAPHS | REVIEWS


@cache
def content(name):
    made = ALL[name][0]()
    return made if isinstance(made, bytes) else made.encode()
