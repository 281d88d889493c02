"""Tables as people save them give the clean file's result, or a message that names the cause."""

import csv
import gzip
import io
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from relax_core.task import hashing

EDGES = "source,target,weight\nZoë,x,1.5\nx,José,0.5\n#rust,x,2\n"
NODES = "id,label\nZoë,A\nJosé,B\n"
EDGE_ROWS = [["source", "target", "weight"], ["Zoë", "x", 1.5], ["x", "José", 0.5], ["#rust", "x", 2]]


@pytest.fixture
def label(relax):
    def run(edges=EDGES, nodes=NODES, *flags, name="edges.csv", status=0):
        for path, content in ((name, edges), ("nodes.csv", nodes)):
            Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
        return relax("label", name, "--nodes", "nodes.csv", *flags, status=status)

    return run


def same(one, other):
    """The id is a hash of all that was read."""
    return one.lines[0]["id"] == other.lines[0]["id"]


def workbook(**sheets):
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for k, row in enumerate(rows):
                sheet.write_row(k, 0, row)
    return stream.getvalue()


def parquet(rows):
    pl.DataFrame(rows[1:], rows[0], orient="row").write_parquet(stream := io.BytesIO())
    return stream.getvalue()


SAVED = {
    "spreadsheet export": "\ufeffContacts in May;;\r\n;;\r\n"
    "From;To;Weight\r\nZoë;x;1,5\r\nx;José;0,5\r\n#rust;x;2\r\n;;\r\n",
    "cp1252": EDGES.encode("cp1252"),
    "utf-16 with tabs": EDGES.replace(",", "\t").encode("utf-16"),
    "old Mac line ends": EDGES.replace("\n", "\r"),
    "pipes and a sep line": "sep=|\n" + EDGES.replace(",", "|"),
    "stray spaces": EDGES.replace(",", " ,\u00a0").replace("\n", " \n \n"),
    "quotes after spaces": '"src", "dst", "weight"\n"Zoë", "x", "1,5"\n"x", "José", "0,5"\n"#rust", "x", 2',
    "comments and no header": "# Undirected graph\n# Nodes: 4, edges: 3\n"
    "#rust\tx\t2\nZoë\tx\t1.5\n# more\nx\tJosé\t0.5\n",
    "a header in a comment": "# A graph\n# FromNodeId\tToNodeId\tWeight\n" + EDGES.split("\n", 1)[1].replace(",", "\t"),
    "aligned with spaces": "% sym weighted\n  Zoë   x     1.5\n  x     José  0.5\n  #rust x     2\n",
    "Gephi": "Source,Target,Type,Id,Label,Weight\n"
    "Zoë,x,Undirected,0,,1.5\nx,José,Undirected,1,,.5\n#rust,x,Undirected,2,,2\n",
    "an index column": ",target,source,weight (kg)\n0,x,Zoë,1.5\n1,José,x,5e-1\n2,x,#rust,2\n",
    "trailing separators": EDGES.replace("\n", ",\n"),
    "two files joined": EDGES.replace("x,José", "source,target,weight\nx,José"),
    "decomposed accents": EDGES.replace("ë", "e\u0308"),
    "gzip": gzip.compress(EDGES.encode()),
}


@pytest.mark.parametrize("way", SAVED)
def test_an_edge_table_however_it_was_saved(label, way):
    assert same(label(SAVED[way]), clean := label())
    assert clean.labels == {"Zoë": "A", "José": "B", "x": "A", "#rust": "A"}


@pytest.mark.parametrize(
    "nodes",
    [
        "\ufeffID;Label\r\nZoë;A\r\nJosé;B\r\n",
        "Zoë\tA\nJosé\tB",
        ",Name,Class\n0,Zoë, A\n1,x,\n2,José,B\n",
        NODES.encode("cp1252"),
    ],
)
def test_a_node_table_however_it_was_saved(label, nodes):
    assert same(label(nodes=nodes), label())


def test_other_formats_and_flags(label, relax):
    clean, rows = label(), EDGES.split("\n", 1)[1]
    assert same(label(parquet(EDGE_ROWS), name="edges.parquet"), clean)
    assert same(label(SAVED["aligned with spaces"], name="graph.edges"), clean)
    assert same(label(EDGES.encode("mac-roman"), NODES.encode("mac-roman"), "--encoding", "mac-roman"), clean)
    for flags in (["a", "b", "c"], [1, 2, 3]):
        named = [
            f"--{role}-column={column}" for role, column in zip(["source", "target", "weight"], flags, strict=True)
        ]
        assert same(label("a,b,c\n" * (flags[0] == "a") + rows, NODES, *named), clean)

    nodes = [["id", "label"], ["Zoë", "A"], ["José", "B"]]
    Path("book.xlsx").write_bytes(workbook(notes=[["hello"]], nodes=nodes, edges=[["May"], [], *EDGE_ROWS]))
    assert same(relax("label", "book.xlsx", "--nodes", "book.xlsx"), clean)
    assert "--sheet" in label(workbook(may=EDGE_ROWS, june=EDGE_ROWS), name="two.xlsx", status=2).err
    assert same(label(workbook(may=EDGE_ROWS[:2], june=EDGE_ROWS), NODES, "--sheet", "june", name="two.xlsx"), clean)


def test_a_snap_edge_list(label):
    ran = label("# Undirected graph\n# FromNodeId\tToNodeId\n0\t1\n2\t3\n", "id,label\n0,A\n2,B\n")
    assert ran.labels == {"0": "A", "2": "B", "1": "A", "3": "B"}


def test_whole_numbers_in_typed_files_are_the_same_ids(label):
    rows, nodes = [["source", "target"], [1042.0, 7.0], [1043.0, 8.0]], "id,label\n1042,A\n1043,B\n"
    for name, content in (("e.xlsx", workbook(edges=rows)), ("e.parquet", parquet(rows))):
        assert label(content, nodes, name=name).labels == {"1042": "A", "1043": "B", "7": "A", "8": "B"}


def test_a_workbooks_errors_and_tiny_numbers_are_not_lost(label):
    tiny = [["source", "target", "weight"], ["Zoë", "x", 1e-12], ["x", "José", 3e-12]]
    assert label(workbook(edges=tiny), name="e.xlsx").labels["x"] == "B"
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(2, 1, tiny[0])
        sheet.write_row(3, 1, tiny[1])
        sheet.write_formula(3, 3, "=1/0", None, "#DIV/0!")
    assert "row 4: weight is '#DIV/0!'" in label(stream.getvalue(), name="e.xlsx", status=2).err


def test_priors(label):
    ran = label("source,target\n", "id;P_A;p_B\nx;0,9;\ny;25 %;75%\n", "--method", "classic")
    assert [node["probabilities"]["A"] for node in ran.nodes.values()] == pytest.approx([0.9, 0.25])


@pytest.mark.parametrize(
    ("edges", "nodes", "words"),
    [
        ("payer,payee\nZoë,x\nx,José\n", NODES, ["line 1", "--source-column", "--no-header"]),
        ("payer,payee,sum\nZoë,x,1\n", NODES, ["payer, payee, sum", "--source-column"]),
        ("1 2 1082040961\n2 3 1082155839\n", NODES, ["times or weights"]),
        (EDGES + "\nx,y,1,5\n", NODES, ["line 6", "quotes"]),
        (EDGES, NODES + ",B\n", ["line 4", "id is empty"]),
        (EDGES + "x,y,heavy\n", NODES, ["line 5", "'heavy'"]),
        (EDGES + "x,y,-1\n", NODES, ["line 5", "negative"]),
        (EDGES + "x,#N/A,1\n", NODES, ["line 5", "#N/A"]),
        (EDGES + 'x,"y,1\nx,z",1\n', NODES, ["line 5", "quotation"]),
        ("source;target;weight\nZoë;x;1,500\nx;José;2\n", NODES, ["line 2", "--decimal"]),
        ("source,target,Source\na,b,c\n", NODES, ["two columns", "1 or 3"]),
        ("", NODES, ["edges.csv", "empty"]),
        (EDGES, "id,team\nZoë,A\n", ["nodes.csv", "--label-column"]),
        (EDGES, "person,team\nZoë,A\nJosé,B\n", ["nodes.csv", "--id-column"]),
        (EDGES, NODES + "x,a\n", ["line 4", "'a'", "'A'"]),
        (EDGES, NODES + "Zoë,B\n", ["nodes.csv", "Zoë", "twice"]),
        (EDGES, "id,label\n1,A\n2,B\n", ["none of its ids"]),
        (EDGES, "id,label,p_value\nZoë,A,0.05\nJosé,B,0.01\n", ["p_value"]),
        (
            EDGES,
            "Id,Label,team\nZoë,Zoë M,A\nJosé,José P,B\nx,Xavier,\n#rust,Rust,\n",
            ["display names", "--label-column"],
        ),
    ],
)
def test_what_is_wrong_or_ambiguous_is_refused(label, edges, nodes, words):
    ran = label(edges, nodes, status=2)
    assert [word for word in words if word not in ran.err] == []


def test_the_flags_that_the_refusals_name(label):
    gephi = "Id,Label,team\nZoë,Zoë M,A\nJosé,José P,B\nx,Xavier,\n#rust,Rust,\n"
    assert same(label(EDGES, gephi, "--label-column", "team"), label())
    assert "p" in label("p,q\nZoë,José\n", NODES, "--no-header").labels
    ambiguous = "source;target;weight\nZoë;x;1,500\nx;José;2\n"
    assert [label(ambiguous, NODES, "--decimal", mark).labels["x"] for mark in ".,"] == ["A", "B"]


WORDS = st.text("abcXYZ09éßøñ€’ ,;'\"|#.", min_size=1, max_size=8).map(lambda word: f"n{word}".strip())


@settings(max_examples=80)
@given(
    st.lists(WORDS, min_size=3, max_size=6, unique=True),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_ids_survive_any_separator_encoding_and_quoting(label, ids, separator, encoding, quoting):
    def saved(*rows):
        csv.writer(stream := io.StringIO(), delimiter=separator, quoting=quoting).writerows(rows)
        return stream.getvalue().encode(encoding)

    edges = saved(["source", "target"], *((ids[0], other) for other in ids[1:]))
    assert list(label(edges, saved(["id", "label"], [ids[0], "A"], [ids[1], "B"])).labels) == ids


@pytest.mark.parametrize(
    "days",
    [
        ["2", "10", "100"],
        ["2026-01-09", "2026-01-10T08:00", "2026-11-02"],
        ["9/1/2026", "13/1/2026", "2/11/2026"],
        ["Jan 9, 2026", "Feb 1, 2026", "Apr 3, 2026"],
        ["week 2", "week 10", "week 11"],
    ],
)
def test_a_log_is_split_into_tasks_in_their_natural_order(label, days):
    log = f'day,source,target\n"{days[2]}",x,z\n"{days[0]}",Zoë,x\n"{days[1]}",x,y\n"{days[0]}",José,w\n'
    ran = label(log, NODES, "--task-column", "day", "--kb", "k")
    assert [(line["id"], line["kb"]["tasks"]) for line in ran.lines] == list(zip(days, range(3), strict=True))
    assert ran.labels == {"x": "A", "z": "A"}


def test_dates_that_could_run_in_two_orders_are_refused(label):
    log = "day,source,target\n01/02/2026,Zoë,x\n02/01/2026,x,José\n"
    assert "month first" in label(log, NODES, "--task-column", "day", status=2).err


def test_links_keep_kinds_of_node_apart(label):
    log = "Account,Merchant,Device\n1042,7,\n5,1042,d\n6,7,\n8,9,d\n"
    links = ("--link", "account:merchant", "--link", "account:device")
    ran = label(log, "account,label\n1042,fraud\n5,ok\n", *links)
    expected = {"account:1042": "fraud", "merchant:1042": "ok", "account:6": "fraud", "account:8": "ok"}
    assert expected.items() <= ran.labels.items()
    assert same(label(log, "id,label\naccount:1042,fraud\naccount:5,ok\n", *links), ran)
    assert "account:1042" in label(log, "id,label\n1042,fraud\n5,ok\n", *links, "--kb", "k", status=2).err
    one_kind = label("payer,payee\n1,2\n2,3\n", "id,label\nuser:1,A\n9,B\n", "--link", "payer=user:payee=user")
    assert one_kind.labels["user:3"] == "A"


def test_ids_whose_hashes_collide_stay_apart(monkeypatch):
    real = pl.Series.hash
    monkeypatch.setattr(pl.Series, "hash", lambda values, seed: real(values, seed) % (2**63 if seed else 7))
    distinct, codes = hashing.numbered(pl.Series([f"n{k % 50}" for k in range(200)]))
    assert (len(distinct), codes.tolist()) == (50, list(range(50)) * 4)
