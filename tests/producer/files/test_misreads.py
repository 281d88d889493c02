"""Files as they are published: each gives the right graph, or a refusal whose advice can be followed."""

import json
import re
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pytest

from builders import task, write
from relax_producer import Graph, InputError, KnowledgeBase, read_tasks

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
    "two ends under one header": (
        "Day,Account,Bank,Account\nMon,a,010,b\nMon,c,020,d\n",
        LETTERS,
        "--source-column 2 --target-column 4 --task-column day",
        PAIRS,
    ),
    "an id by number, a label by name": (
        PATH,
        "key:ID,risk,:TYPE\n1,x,A\n4,y,A\n",
        "--id-column 1 --label-column risk",
        ALONG,
    ),
    "a header over numbers": ("Acct,Acct,Sum\na,b,5\nc,d,7\n", LETTERS, "--source-column 1 --target-column 2", PAIRS),
    "a year above years": ("a,b,2019\nc,d,2021\n", "id,label\nc,x\ne,y\n", "", {"d": "x"}),
    "a weight that others have": ("a,b,1\nc,d,1\n", "id,label\nc,x\ne,y\n", "", {"d": "x"}),
    "a repeated header, ignored": (PATH, "id,label,tag,tag\n1,x,p,q\n4,y,r,\n", "--ignore tag", ALONG),
    "a scaled weight": ("source,target,weight\na,b,2.5 M\nb,d,90000\n", LETTERS, "", {"b": "x"}),
    "a duration as the weight": ("source,target,weight\na,b,1:00:00\nb,d,59:00\n", LETTERS, "", {"b": "x"}),
    "ids that only look like floats": ("source,target\n12e45,a\n3E8,d\n", LETTERS, "", {"12e45": "x", "3E8": "y"}),
    "Java's floats": ("source,target\n1,1.2345678E7\n12345678,2\n", NUMBERS, "--ids numbers", {"2": "x"}),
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
    "an id with a comma": ('source,target\n1,"1,004"\n1004,2\n', NUMBERS, "--ids numbers", {"2": "x"}),
    "the labels x and x.": (PATH, MARKED.format("x."), "--labels x,x.,y", {"2": "x."}),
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
        ('source,target,weight,note\na,b,1,"two\nlines"\nc,d,x,\n', "line 4: weight is 'x'"),
        ("1 2 3 4\n2 3\n3\n", "line 3: column 2 is empty"),
        ("source,target\na,\n,d\n", "every row has an empty end"),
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


def test_the_ends_in_a_table_are_never_positions(label):
    assert "Leave out --ids positions" in label(PATH, NUMBERS, "--ids positions", status=2).err


def test_a_log_with_only_its_header(label):
    assert "no rows" in label("day,source,target\n", LETTERS, "--task-column day", status=2).err


@pytest.mark.parametrize(
    "periods",
    [
        ["Q4 2025", "Q1 2026", "Q2 2026"],
        ["Q4 25", "Q1 26", "Q2 26"],
        ["week 52 2025", "week 1 2026", "week 10 2026"],
        ["11.2025", "12.2025", "01.2026"],
        ["11/2025", "12/2025", "3/2026"],
        ["2025.9", "2025.10", "2026.1"],
        ["11/25", "12/25", "01/26"],
        ["11.25", "12.25", "01.26"],
        ["Nov-25", "Dec-25", "Jan-26"],
        ["Jan 29", "Jan 30", "Feb 02"],
        ["0.5", "1.25", "1.3"],
    ],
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


@pytest.mark.parametrize("cut", ["4.11111E+15", "1,23457E+11", "4E+15", "1.582218195625939e+18", "9007199254740992.0"])
@pytest.mark.parametrize("flags", ["", "--ids exact", "--ids numbers", "--link source:target"])
def test_ids_that_have_lost_digits_are_refused(label, cut, flags):
    said = label(f"source;target\na;b\nd;{cut}\n", "source,label\na,x\nd,y\n", f"--id-column 1 {flags}", status=2).err
    assert f"line 3: target is '{cut}', a number that has lost" in said


def test_floats_too_large_to_be_exact_are_refused_as_ids_in_every_format():
    big, known = float(2**53 + 1), {1: "x", 2: "y"}
    edges = pl.DataFrame({"source": [1, 2], "target": [3.0, big]})
    edges.write_parquet("e.parquet")
    edges.with_columns(target=pl.lit(4111111111111110)).write_excel("e.xlsx")
    graph = nx.Graph([(1, 2)])
    nx.set_node_attributes(graph, {1: 5.0, 2: big}, "card")
    for read in (
        lambda: list(read_tasks("e.parquet")),
        lambda: list(read_tasks("e.xlsx")),
        lambda: list(read_tasks(write({"edges": edges.to_dicts()}))),
        lambda: Graph(edges, known),
        lambda: Graph(edges.with_columns(target=pl.lit(2**24 + 1, pl.Float32)), known),
        lambda: Graph(nx.Graph([(1, big)]), known),
        lambda: Graph(graph, id_column="card"),
        lambda: Graph(edges[:1], {"a": "x", 1: "x", big: "y"}),
    ):
        with pytest.raises(InputError, match="lost its last digits"):
            read()
    assert str(2**53 - 1) in Graph(edges.with_columns(target=float(2**53 - 1)), known).task.ids


@pytest.mark.parametrize("node", [float(2**53 + 1), np.float32(2**24 + 1)])
def test_a_knowledge_base_refuses_such_ids_too(label, node):
    label(PATH, NUMBERS, "--kb k")
    kb = KnowledgeBase("k")
    for use in (kb.get, kb.erase, kb.unpin, lambda node: kb.pin({node: "x"})):
        with pytest.raises(InputError, match="lost its last digits"):
            use(node)
    assert kb.seen(1.0).label == "x"


def test_decimals_in_parquet_are_the_ids_that_a_csv_file_has(label):
    ids = {"source": ["1", "3"], "target": ["2", "123456789012345678901234"]}
    pl.DataFrame(ids).cast(pl.Decimal(38, 10)).write_parquet("made")
    ran = label(("e.parquet", Path("made").read_bytes()), "id,label\n1,x\n3,y\n")
    assert ran.labels == {"1": "x", "2": "x", "3": "y", ids["target"][1]: "y"}
    assert Graph(nx.Graph([(Decimal("1.00"), Decimal("1E+2"))])).task.ids.to_list() == ["1", "100"]


def test_a_row_with_an_empty_end_joins_nothing_and_is_counted(label):
    rows = "2026-03-01,a,b,10,3\n2026-03-01,e,,-500,none\nBalance,,,22,\n,Total,,9,\n2026-03-01,c,d,12,4\n"
    ran = label(f"time,source,target,weight,fee\n{rows}", LETTERS, "--time-column time --every day")
    assert ran.labels == PAIRS | {"e": None}
    for words in (
        "5 nodes and 2 edges",
        "numbers: fee",
        "3 rows with an empty end joined nothing (the first is line 3)",
    ):
        assert words in ran.err


def test_each_link_counts_its_rows_with_an_empty_end(label):
    ran = label("a,b,c\n1,2,\n4,2,3\n5,,\n", "a,label\n1,x\n4,y\n", "--link a:b --link a:c")
    assert "1 row with an empty end joined nothing by a:b" in ran.err
    assert "2 rows with an empty end joined nothing by a:c" in ran.err


def test_one_table_may_hold_the_nodes_and_then_the_edges(label):
    both = "id,label,source,target\na,x,,\nd,y,,\n,,a,b\n,,c,d\n"
    ran = label(both, both)
    assert (ran.labels, "2 rows with no id" in ran.err) == (PAIRS, True)


def test_the_column_that_a_file_lacks_is_the_one_named(relax):
    Path("loans.csv").write_text("loan,person,branch\n1,a,n\n2,b,n\n")
    Path("late.csv").write_text("loan,person\n1,a\n2,b\n")
    said = relax("label", "loans.csv", "late.csv", "--link", "loan:person", "--link", "loan:branch", status=2).err
    assert "late.csv: it has no column 'branch'" in said


def test_tasks_that_could_run_in_several_orders_are_refused(label):
    log = "day,source,target\n01/02,1,4\n02/01,1,4\n"
    assert "several orders" in label(log, NUMBERS, "--task-column day", status=2).err


def hours(*times, header="time", **keywords):
    log = pl.DataFrame({"source": "a", "target": "b", header: times})
    return [task.id for task in read_tasks(log, **{"time_column": header, "every": "hour"} | keywords)]


@pytest.mark.parametrize(
    ("time", "keywords", "hour"),
    [
        ("2026-03-01T10:30+01:00[Europe/Berlin]", {}, 9),
        ("2026-03-01T10:30Z[UTC]", {}, 10),
        ("2026-03-01 10:30:00.5 +0100 CET", {}, 9),
        ("Sun Mar 01 2026 10:30:00 GMT-0500 (Eastern Standard Time)", {}, 15),
        ("Sun, 1 Mar 2026 10:30:00 -0800 (PST)", {}, 18),
        ("Sun Mar 01 10:30:00 CET 2026", {}, 9),
        ("2026-03-01 10:30:56 America/New_York", {}, 15),
        ("2026-03-01 10:30 Asia/Kolkata", {}, 5),
        ("2026-03-01 10:30 (PST)", {}, 18),
        ("Mar 01, 2026 1:30:53 PM EST", {}, 18),
        ("2026-03-01 10:30 UTC+2", {}, 8),
        ("2026-03-01 10:30 CST", {"time_zone": "Asia/Shanghai"}, 10),
        ("2026-03-01 10:30 CET", {"time_zone": "Europe/London"}, 9),
        ("2026-03-01 10:30", {"header": "Created (UTC)", "time_zone": "America/Los_Angeles"}, 2),
        (datetime(2026, 3, 1, 10, 30), {"header": "created_utc", "time_zone": "Europe/Paris"}, 11),
        (46082.4375, {"header": "Time (GMT+02:00)"}, 8),
        ("2026-03-01 10:30", {"header": "Time [Europe/Paris]"}, 9),
        ("2026-03-01 10:30Z", {"header": "Time (PST)"}, 10),
        ("2026-03-01 10:30", {"header": "Time (CST)", "time_zone": "America/Chicago"}, 10),
        ("2026-03-01 10:30", {"header": "time_est"}, 15),
        ("2026-03-01 10:30", {"header": "Arrival (est.)"}, 10),
        ("2026-03-01 10:30", {"header": "Time (CET/CEST)"}, 10),
        ("2026-03-01 00:00:00", {}, 0),
    ],
)
def test_a_time_is_in_the_zone_that_its_cell_or_header_names(time, keywords, hour):
    assert hours(time, **keywords) == [f"2026-03-01T{hour:02}"]


def test_times_just_past_midnight_can_be_cut_by_the_hour():
    assert hours("2026-03-01 00:30", "2026-03-02 00:30") == ["2026-03-01T00", "2026-03-02T00"]


def test_whole_days_stay_whatever_zone_their_header_names():
    assert hours("2026-03-01", header="Date (UTC)", time_zone="America/Lima", every="day") == ["2026-03-01"]


@pytest.mark.parametrize(
    ("times", "keywords", "said"),
    [
        (["2026-03-01 10:30 CST"], {}, "row 1.*several time zones.*time_zone="),
        (["2026-03-01 10:30 IST"], {"time_zone": "Europe/Paris"}, "several time zones"),
        (["2026-03-01 10:30"], {"header": "Time (IST)"}, "several time zones"),
        (["2026-03-01 10:30 Mars/Olympus"], {}, "not a date"),
        (["03/13/2026"], {}, "by the hour"),
        (["2026-03-01 00:00:00", "2026-03-02 00:00:00"], {"time_zone": "Asia/Tokyo"}, "by the hour"),
        ([date(2026, 3, 1)], {}, "by the hour"),
        (["2026-03", "2026-04"], {"every": "week"}, "every='month'"),
        (["26-03-01", "26-03-02"], {"every": "day"}, "26-03-01.*dates='year-first'"),
        (["2026-03-01", "9999-12-31"], {"every": "day", "time_zone": "America/Lima"}, "row 2.*two days from now"),
    ],
)
def test_times_that_cannot_be_cut_rightly_are_refused(times, keywords, said):
    with pytest.raises(InputError, match=said):
        hours(*times, **keywords)


def test_a_time_well_past_today_is_refused_in_every_way_in(label, relax, serve):
    now = datetime.now(UTC)
    soon, late = (f"{now + timedelta(hours=k):%Y-%m-%d %H:%M:%S}" for k in (47, 49))
    log, flags = "source,target,time\na,b,2026-03-01\nc,d,{}\n", "--time-column time --every month --kb k"
    assert f"line 3: time is '{late}'" in label(log.format(late), LETTERS, flags, status=2).err
    sent = {"edges": ("log.csv", log.format(late)), "nodes": ("nodes.csv", LETTERS)}
    client, ahead = serve(), task("a=A b=B", time=late, kb="k")
    for said in (
        label(PATH, NUMBERS, f"--kb k --time {late.replace(' ', 'T')}", status=2).err,
        relax("label", write(ahead), status=2).err,
        client.post("/api/jobs", json=ahead).text,
        client.post("/api/jobs?time_column=time&every=day", files=sent).text,
    ):
        assert (late in said, "two days from now" in said) == (True, True)
    with pytest.raises(InputError, match="two days from now"):
        Graph(nx.path_graph(2), {0: "x", 1: "y"}, time=now + timedelta(days=3))
    assert relax("kb", "list").lines == []
    assert label(log.format(soon), LETTERS, flags).lines[-1]["id"] == soon[:7]


def test_a_stored_task_with_such_a_time_still_opens():
    [found] = read_tasks(task("a=A b=B"))
    ahead = found.changed(time=datetime(2626, 1, 1, tzinfo=UTC))
    assert type(found).from_bytes(ahead.to_bytes()).header.time.year == 2626


def test_the_advice_for_a_label_on_each_known_node_can_be_followed(relax):
    names = [f"L{k}" for k in range(40)]
    data = task(" ".join(f"n{k}={name}" for k, name in enumerate(names)), "n7-x", labels=None)
    assert "--labels" in relax("label", write(data), status=2).err
    assert relax("label", write(data), "--labels", ",".join(names)).labels["x"] == "L7"
    assert relax("label", write(data | {"labels": names})).labels["x"] == "L7"


@pytest.mark.parametrize(
    "pins",
    [
        "id,label\nb,X\nc,x\n",
        "id,label\n\\N,x\n",
        "id,label\n2,x\n2.0,x\n",
        "id,class,team\nb,x,p\n",
        "id,label\n#N/A,x\n",
    ],
)
def test_advice_on_a_file_of_pins_names_only_flags_that_the_command_has(label, relax, pins):
    label("source,target\na,b\nc,d\n", LETTERS, "--kb k")
    Path("pins.csv").write_text(pins)
    said, flags = relax("kb", "pin", "k", "--file", "pins.csv", status=2).err, relax("kb", "pin", "--help").out
    assert [flag for flag in re.findall(r"--[\w-]+", said) if flag not in flags] == []


def test_a_pin_whose_label_differs_only_in_case_is_told_the_spelling(label, relax):
    label(PATH, NUMBERS, "--kb k")
    said = relax("kb", "pin", "k", "2", "X", status=2).err
    assert re.search(r"'X' differs only in case .* Spell it 'x'.*--new-label", said)
