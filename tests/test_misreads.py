"""Files as they are published: each gives the right graph, or a refusal whose advice can be followed."""

import json
import uuid
from datetime import UTC, datetime
from pathlib import Path

import networkx as nx
import polars as pl
import pytest

from builders import task, write

LETTERS, NUMBERS = "id,label\na,x\nd,y\n", "id,label\n1,x\n4,y\n"
PATH = "source,target\n1,2\n2,3\n3,4\n"
ALONG = {"1": "x", "2": "x", "3": "y", "4": "y"}
PAIRS = {"a": "x", "b": "x", "c": "y", "d": "y"}


@pytest.fixture
def label(relax):
    def run(edges, nodes, flags="", status=0):
        name, content = edges if isinstance(edges, tuple) else ("edges.csv", edges)
        for path, data in ((name, content), ("nodes.csv", nodes or "")):
            Path(path).write_bytes(data if isinstance(data, bytes) else data.encode())
        return relax("label", name, *(["--nodes", "nodes.csv"] if nodes else []), *flags.split(), status=status)

    return run


def graphml(body, key='<key id="name" for="node" attr.name="name" attr.type="string"/>'):
    return "g.graphml", f'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{key}<graph>{body}</graph></graphml>'


def d3(nodes, *links, key="links"):
    return "g.json", json.dumps({"nodes": nodes, key: [{"source": a, "target": b} for a, b in links]})


ABCD = [{"id": "a", "label": "x"}, {"id": "b"}, {"id": "c"}, {"id": "d", "label": "y"}]
NAMED = "".join(f'<node id="n{k}"><data key="name">{name}</data></node>' for k, name in enumerate("abcd"))
READ = {
    "pandas' numbered header": ("0,1,2\na,b,1.5\nc,d,2\n", "0,1\na,x\nd,y\n", "", PAIRS),
    "and its index": (",0,1\n0,1,2\n1,2,3\n2,3,4\n3,4,3\n4,1,2\n", NUMBERS, "", ALONG),
    "R's write.table": ('"from" "to"\n"1" "a" "b"\n"2" "c" "d"\n', '"label"\n"a" "x"\n"d" "y"\n', "", PAIRS),
    "ids in an unnamed index": (PATH, ",p_x,p_y\n1,0.9,0.1\n4,0.1,0.9\n", "", ALONG),
    "a database shell's table": (
        "+---+---+\n| src | dst |\n+---+---+\n| a | b |\n| c | d |\n(2 rows)\n",
        LETTERS,
        "",
        PAIRS,
    ),
    "numbers under a header": (PATH, NUMBERS, "--source-column 1 --target-column 2", ALONG),
    "four columns": ("a,b,2,1385982020\nc,d,1,1385982040\nb,c,1,1385982060\n", LETTERS, "--no-header", PAIRS),
    "signed ratings": ("1,2,-10,1385982020\n3,4,10,1385982040\n", NUMBERS, "", ALONG),
    "links by number": ("1,7\n2,7\n", "id,label\n1:1,x\n1:9,y\n", "--link 1:2", {"1:2": "x", "2:7": "x"}),
    "a doubled quote": ('source,target\n"Smith, ""Bob""",a\nc,d\n', LETTERS, "", {'Smith, "Bob"': "x"}),
    "spaces in quotes": ('source target\n"b  c"   a\nc d\n', LETTERS, "", {"b  c": "x"}),
    "an inch mark": (
        ("e.tsv", 'source\ttarget\n10" pan\ta\n"Al" Y\td\n'),
        LETTERS,
        "",
        {'10" pan': "x", '"Al" Y': "y"},
    ),
    "a wrapped header": ('source,target,"weight\n(kg)"\na,b,1\nb,d,9\n', LETTERS, "", {"b": "y"}),
    "a Markdown table": ("| source | target |\n|---|---|\n| a | b |\n| c | d |\n", LETTERS, "", PAIRS),
    "files joined, each with its mark": ("\ufeffsource,target\na,b\n\ufeffsource,target\nc,d\n", LETTERS, "", PAIRS),
    "prior headers": ("source,target\n1,4\n", "id,label,P x,P(Y)\n1,x,,\n2,,0.1,0.9\n4,y,,\n", "", {"2": "y"}),
    "NA as an id": ("source,target\nNA,a\nc,d\n", LETTERS, "", {"NA": "x"}),
    "a listed id is no marker": ("source,target\nNA,b\n", "id,label\nNA,x\nb,NA\nd,y\n", "--unknown NA", {"b": "x"}),
    "-1 and 1": (PATH, "id,label\n1,-1\n4,1\n", "", {"2": "-1", "3": "1"}),
    "category alone": (PATH, "id,category\n1,x\n4,y\n", "", ALONG),
    "D3 without ids": (d3([{"label": "x"}, {}, {"label": "y"}], (0, 1)), None, "", {"1": "x"}),
    "D3 by name": (d3([{"name": name} for name in "abcd"], (0, 1), (2, 3)), LETTERS, "--id-column name", PAIRS),
    "a graph by an attribute": (
        graphml(f'{NAMED}<edge source="n0" target="n1"/><edge source="n2" target="n3"/>'),
        "name,label\na,x\nd,y\n",
        "--id-column name",
        PAIRS,
    ),
    "display names beside a table": (
        d3([{"id": k, "label": k.upper()} for k in "abcd"], "ab", "cd"),
        LETTERS,
        "",
        PAIRS,
    ),
    "Matrix Market": (
        ("g.mtx", "%%MatrixMarket matrix coordinate pattern symmetric\n4 4 3\n2 1\n3 2\n4 3\n"),
        NUMBERS,
        "",
        ALONG,
    ),
}


@pytest.mark.parametrize("case", READ)
def test_it_is_read(label, case):
    *given, expected = READ[case]
    found = label(*given).labels
    assert expected.items() <= found.items()
    assert len(found) <= len(expected) + 4


TWO_SIDES = "% bip unweighted\n% 4 2 3\n1 1\n1 2\n2 3\n"
MARKED = "id,label\n1,x\n2,{0}\n3,{0}\n4,y\n"
AMBIGUOUS = {
    "the time first": ("1385982020 1 2\n1385982020 3 4\n", NUMBERS, "--source-column 2 --target-column 3", ALONG),
    "a small time first": ("20 1 2\n40 2 3\n60 3 4\n", NUMBERS, "--source-column 2 --target-column 3", ALONG),
    "contacts": (
        "31220 58 67 B\n31220 60 70 B\n31240 70 74 A\n",
        "id,label\n58,x\n70,y\n",
        "--source-column 2 --target-column 3",
        {"67": "x"},
    ),
    "a time that only rises": ("1 2 0\n3 4 279\n1 2 330\n3 4 452\n1 2 792\n", NUMBERS, "--use 3", ALONG),
    "Neo4j": (":START_ID(P),:END_ID(M)\n1,1\n4,2\n", "P,label\n1,x\n4,y\n", "--link start_id=P:end_id=M", {"M:2": "y"}),
    "R's 1e+05": ("source,target\n1,1e+05\n100000,2\n", NUMBERS, "--ids numbers", {"2": "x"}),
    "the labels 1 and 1.0": (PATH, "id,label\n1,1.0\n2,1\n4,0.0\n", "--ids numbers", {"1": "1", "4": "0"}),
    "row numbers, or ids": (PATH, ",user,label\n0,1,x\n1,4,y\n", "--id-column user", ALONG),
    "vis.js": (
        ("g.json", '{"edges": [{"from": 1, "to": 2}]}'),
        NUMBERS,
        "--source-column from --target-column to",
        {"2": "x"},
    ),
    "the time last": ("1 2 1385982020\n3 4 1385982040\n", NUMBERS, "--use 3", ALONG),
    "two sides": (TWO_SIDES, "left,label\n1,x\n2,y\n", "--link 1=left:2=right", {"right:2": "x", "right:3": "y"}),
    "SIF": (
        ("g.txt", "a pp b\nb pp c\nc pd d\n"),
        LETTERS,
        "--source-column 1 --relation-column 2 --target-column 3",
        PAIRS,
    ),
    "0,1 and never 0 again": ("0,1\n1,2\n3,4\n", NUMBERS, "--no-header", {"0": "x"}),
    **{f"the label {m}": (PATH, MARKED.format(m), f"--unknown {m}", ALONG) for m in ("NA", "null", "Unknown", "-1")},
    "the label \\N": (PATH, MARKED.format("\\N"), "--unknown \\N", ALONG),
    "a label that is one": (PATH, MARKED.format("none"), "--labels x,y,none", {"2": "none"}),
    "a database's null": ("source,target\na,\\N\nb,\\N\nc,d\n", LETTERS, "--unknown \\N", {"b": None, "c": "y"}),
    "2 and 2.0": ("source,target\n1,2.0\n2,3.0\n3,4.0\n", NUMBERS, "--ids numbers", ALONG),
    "versions": ("source,target\n1,2.0\n2,4\n", NUMBERS, "--ids exact", {"2.0": "x", "2": "y"}),
    "category or is_fraud": (PATH, "id,category,is_fraud\n1,toys,x\n4,food,y\n", "--label-column is_fraud", ALONG),
    "a signed weight": ("source,target,weight\na,b,-1\nc,d,2\n", LETTERS, "--use weight", PAIRS),
    "a p value": (PATH, "id,label,p_value\n1,x,0.5\n4,y,0.1\n", "--use p_value", ALONG),
    "a row of sums": (PATH, "id,label,n\n1,x,2\n4,y,3\nTotal,,5\n", "--ids exact", ALONG),
    "links by position": (d3(ABCD, (0, 1), (2, 3)), None, "--ids positions", PAIRS),
    "edges by position": (d3(ABCD, (0, 1), (2, 3), key="edges"), None, "--ids positions", PAIRS),
    "a Windows byte in UTF-8": (
        "source,target\nZoë,a\n".encode() + "José,d\n".encode("cp1252"),
        LETTERS,
        "--encoding cp1252",
        {"José": "y"},
    ),
}


@pytest.mark.parametrize("case", AMBIGUOUS)
def test_it_is_refused_with_the_flag_that_decides(label, case):
    edges, nodes, flags, expected = AMBIGUOUS[case]
    said = label(edges, nodes, status=2).err
    assert [word for word in flags.split() if word.startswith("--") and word not in said] == []
    assert expected.items() <= label(edges, nodes, flags).labels.items()


@pytest.mark.parametrize(
    ("edges", "words"),
    [
        (";a;b;c;d\na;0;2;0;0\nb;2;0;1;0\nc;0;1;0;3\nd;0;0;3;0\n", "adjacency matrix"),
        ("a,b,c,d\n0,2,0,0\n2,0,1,0\n0,1,0,3\n0,0,3,0\n", "adjacency matrix"),
        ("0.0 1.0 0.0\n1.0 0.0 1.0\n0.0 1.0 0.0\n", "adjacency matrix"),
        (",0,1,2\n0,0,1,0\n1,1,0,1\n2,0,1,0\n", "adjacency matrix"),
        ("a b\nb c d\nc d\n", "adjacency list"),
        ("source,weight\na,1\n", "no column 'target'"),
        (("g.sif", "a pp b\n"), "SIF"),
        (("g.txt", "digraph G {\na -> b\n}\n"), "DOT"),
        (("g.xls", "anything"), ".xls"),
        (("g.mtx", "4 4 1\n1 2 1\n"), "Matrix Market"),
        ("source,target\nZoë,a\n\n".encode() + "Zoë,d\n".encode("cp1252"), "line 4 is not UTF-8"),
        ('source,target,note\na,b,"two\nlines"\nc,,\n', "line 4: target is empty"),
        ('source,target\na,b\n"c,d\ne,f\n', "line 3 has a quotation mark"),
    ],
)
def test_it_is_refused_by_name(label, edges, words):
    assert words in label(edges, LETTERS, status=2).err


def test_an_adjacency_list_that_networkx_wrote_is_refused(label):
    nx.write_adjlist(nx.complete_graph("abcd"), "made")
    assert "adjacency list" in label(("g.txt", Path("made").read_bytes()), LETTERS, status=2).err


def test_the_third_of_four_columns_is_the_weight(label):
    assert label("a,b,1,20\nb,d,9,40\n", LETTERS, "--no-header").labels["b"] == "y"


@pytest.mark.parametrize("name", ["value", "combined_score"])
def test_a_number_on_edges_is_a_column_and_the_run_says_how_to_make_it_the_weight(relax, name):
    data = task("a=A b=B") | {
        "edges": [{"source": "a", "target": "x", name: 1}, {"source": "b", "target": "x", name: 9}]
    }
    ran = relax("label", write(data))
    assert (ran.labels["x"], f"numbers: {name}" in ran.err, f"--weight-column {name}" in ran.err) == (None, True, True)
    assert relax("label", write(data), "--weight-column", name).labels["x"] == "B"


def test_a_log_with_only_its_header(label):
    assert "no rows" in label("day,source,target\n", LETTERS, "--task-column day", status=2).err


@pytest.mark.parametrize(
    "periods",
    [["Q4 2025", "Q1 2026", "Q2 2026"], ["Q4 25", "Q1 26", "Q2 26"], ["week 52 2025", "week 1 2026", "week 10 2026"]],
)
def test_periods_run_in_the_order_of_time(label, periods):
    log = "day,source,target\n" + "".join(f"{period},1,4\n" for period in reversed(periods))
    assert [line["id"] for line in label(log, NUMBERS, "--task-column day").lines] == periods


@pytest.mark.parametrize("zone", [None, UTC])
def test_a_log_has_the_same_tasks_in_every_format(relax, store, zone):
    days = [datetime(2026, 5, 30, tzinfo=zone), datetime(2026, 5, 31, 8, tzinfo=zone)]
    log = pl.DataFrame({"day": days, "source": ["a", "b"], "target": ["b", "d"]})
    log.write_parquet("log.parquet")
    log.write_csv("log.csv")
    Path("typed.csv").write_text(f"day,source,target\n2026-05-30,a,b\n{days[1]},b,d\n")
    Path("nodes.csv").write_text(LETTERS)
    for name in ("typed.csv", "log.parquet", "log.csv"):
        ran = relax("label", name, "--nodes", "nodes.csv", "--task-column", "day", "--kb", "k")
        assert [line["id"] for line in ran.lines] == ["2026-05-30", str(days[1])]
    assert relax("kb", "list").lines[0]["tasks"] == 2


def test_a_log_whose_dates_a_spreadsheet_respelt_is_not_counted_again(label, relax):
    for day in ("2026-05-31", "31/05/2026", "5/31/26", "31 May 2026", "46173"):
        ran = label(f"day,source,target\n{day},a,d\n", LETTERS, "--task-column day --kb k")
        assert (ran.lines[0]["id"], relax("kb", "list").lines[0]["tasks"]) == ("2026-05-31", 1)


def test_a_node_table_may_spell_its_days_in_another_way(label):
    log, nodes = "day,source,target\n2026-01-02,a,b\n2026-01-13,a,b\n", "day,id,label\n1/2/2026,a,x\n1/13/2026,a,y\n"
    assert [line["nodes"][0]["label"] for line in label(log, nodes, "--task-column day").lines] == ["x", "y"]


def test_uuids_in_parquet_are_the_ids_that_a_csv_file_has(label):
    one, other = uuid.UUID(int=1), uuid.UUID(int=2)
    pl.DataFrame({"source": [one.bytes], "target": [other.bytes]}).write_parquet("made")
    ran = label(("e.parquet", Path("made").read_bytes()), f"id,label\n{one},x\nz,y\n")
    assert ran.labels[str(other)] == "x"


def test_a_knowledge_base_can_name_a_doubtful_label(relax, store):
    plain = task("a=none b=B", "a-x", labels=None, kb="k")
    assert "--unknown none" in relax("label", write(plain), status=2).err
    assert relax("kb", "list").lines == []
    relax("label", write(task("a=none b=B", labels=["none", "B"], kb="k")))
    assert relax("label", write(plain)).labels["x"] == "none"
    assert "--unknown -1" in relax("label", write(task("a=-1", labels=None, kb="k")), status=2).err


def test_json_has_the_rules_of_tables(relax):
    edges = [{"Source": " Zoe\u0308", "target": "x"}]
    assert relax("label", write(task("Zoë=A b=B") | {"edges": edges})).labels == {"Zoë": "A", "b": "B", "x": "A"}
    assert "elsewhere 'A'" in relax("label", write(task("a=A b=B c=a", labels=None)), status=2).err
    assert "--ids numbers" in relax("label", write(task("2=A 2.0=B")), status=2).err
