"""What a column is taken to hold, which are left out, and how a task carries them."""

import csv
import json
import uuid
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from relax_core.task.task import TaskArrays
from relax_producer import Graph, InputError, read_tasks

SIZE = 30
EDGES = pl.DataFrame({"source": [f"n{k}" for k in range(SIZE)], "target": [f"n{(k + 1) % SIZE}" for k in range(SIZE)]})
LABELS = ["AB"[k % 2] if k < 20 else None for k in range(SIZE)]


def write_nodes(columns, separator=","):
    """Each column's values are repeated to fill it."""
    cells = {"id": EDGES["source"], "label": LABELS} | {name: (list(v) * SIZE)[:SIZE] for name, v in columns.items()}
    with Path("nodes.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, delimiter=separator).writerows([cells, *zip(*cells.values(), strict=True)])
    EDGES.write_csv("edges.csv")


def column(values, name="it", separator=",", **keywords):
    write_nodes({name: values}, separator)
    [task] = read_tasks("edges.csv", nodes="nodes.csv", **keywords)
    [found] = task.columns.named
    return found.type, [found.shown(row) for row in task.order[: len(values)]]


@pytest.mark.parametrize(
    ("values", "type", "read"),
    [
        (["1", "-2.5", "", "1e3", " 7 "], "number", ["1", "-2.5", None, "1000", "7"]),
        (["1,234.5", "12", "−3", "１２"], "number", ["1234.5", "12", "-3", "12"]),
        (["1.234,5", "0,25", "1 000"], "number", ["1234.5", "0.25", "1000"]),
        (["$1,200.50", "($3.00)", "$ 7"], "number", ["1200.5", "-3", "7"]),
        (["12 kg", "7.5 kg"], "number", ["12", "7.5"]),
        (["50%", "7 %"], "number", ["0.5", "0.07"]),
        (["1", "n/a", "?", "#DIV/0!", "NaN", "2"], "number", ["1", None, None, None, None, "2"]),
        (["TRUE", "false", "NA"], "number", ["1", "0", None]),
        (["1", "2", "3+"], "category", ["1", "2", "3+"]),
        (["02134", "10001"], "category", ["02134", "10001"]),
        (["$5", "€5"], "category", ["$5", "€5"]),
        (["1.2.10", "1.3.11"], "category", ["1.2.10", "1.3.11"]),
        (["New York", " Ko\u0308ln", "NULL"], "category", ["New York", "Köln", None]),
        (["web", "Web.", "web", "ｗｅｂ", "aB", "Ab"], "category", ["web", "web", "web", "web", "aB", "Ab"]),
        (["NA", "EU", ""], "category", ["NA", "EU", None]),
        (["a cat sat\r\non it", "red|green|blue"], "text", ["a cat sat on it", "red|green|blue"]),
        (["今天的天气非常好", "我们明天去公园"], "text", ["今天的天气非常好", "我们明天去公园"]),
        (["2026-03-14", "2026-03-14T10:00:00+02:00", "N/A"], "date", ["2026-03-14", "2026-03-14 08:00:00", None]),
        (["14/03/2026", "1/2/26"], "date", ["2026-03-14", "2026-02-01"]),
        (["3/14/2026 12:05 AM", "1/2/2026 1:00:30 pm"], "date", ["2026-03-14 00:05:00", "2026-01-02 13:00:30"]),
        (["14.03.2026", "2026/1/2", "2026年1月3日"], "date", ["2026-03-14", "2026-01-02", "2026-01-03"]),
        (["14 Mar 2026", "January 2nd, 2026", "03-Feb-26"], "date", ["2026-03-14", "2026-01-02", "2026-02-03"]),
        (["Sat Mar 14 10:00:00 +0100 2026", "14/Mar/2026:10:00:00 +0100"], "date", ["2026-03-14 09:00:00"] * 2),
        (["2026-03", "2025-12"], "date", ["2026-03-01", "2025-12-01"]),
        (["Sat, 14 Mar 2026 10:00:00 GMT"], "date", ["2026-03-14 10:00:00"]),
        (["13/03/26", "21/03/26"], "date", ["2026-03-13", "2026-03-21"]),
        (["31/12/55", "13/01/04"], "date", ["1955-12-31", "2004-01-13"]),
        (["99-03-01", "04-12-31"], "date", ["1999-03-01", "2004-12-31"]),
        (["2026-07-01 12:00 Europe/Paris", "1 Jul 2026 3:00 AM PDT"], "date", ["2026-07-01 10:00:00"] * 2),
        (["40.50 DR", "1,200.00", "7 Cr", "3DR"], "number", ["-40.5", "1200", "7", "-3"]),
        (["DR 40.50", "-3 Debit", "CR 7"], "number", ["-40.5", "-3", "7"]),
        (["1 year", "2 years"], "number", ["1", "2"]),
        (["09:14:02 PDT", "15:00:00Z"], "number", ["33242", "54000"]),
        (["2026-03-01T10:30:00.000000000+01:00[Europe/Amsterdam]"], "date", ["2026-03-01 09:30:00"]),
        (["9999-12-31 23:59:59 -05:00"], "date", ["9999-12-31 23:59:59"]),
        (["03-Feb-26"], "date", ["2026-02-03"]),
        (["40.50 CR", "12.00"], "number", ["-40.5", "12"]),
        (["1.234,50-", "7,25+", "3 € -"], "number", ["-1234.5", "7.25", "-3"]),
        (["6.9 M", "46000", "1.5k"], "number", ["6.9e+06", "46000", "1500"]),
        (["$1.5K", "$2B", "$7"], "number", ["1500", "2e+09", "7"]),
        (["512 B", "1.5 kB", "2KiB", "0"], "number", ["512", "1500", "2048", "0"]),
        (["2 km", "300 m"], "number", ["2000", "300"]),
        (["12 kg", "7"], "number", ["12", "7"]),
        (["12A", "14K", "3C"], "category", ["12A", "14K", "3C"]),
        (["5K", "10K"], "category", ["5K", "10K"]),
        (["1 days 01:00:00", "-1 days +23:00:00", "1 day, 0:00:01.5"], "number", ["90000", "-3600", "86401.5"]),
        (["PT1M30S", "P1DT1H", "1h 30m", "1.00:00:10", "-0:00:05"], "number", ["90", "90000", "5400", "86410", "-5"]),
        (["45 min", "2 hours", "250ms"], "number", ["2700", "7200", "0.25"]),
        (["3:45", "1:02:03"], "number", ["225", "3723"]),
        (["09:30", "09:30:15", "12:05 AM", "1:00:00 pm"], "number", ["34200", "34215", "300", "46800"]),
        (["P1M", "P2M"], "category", ["P1M", "P2M"]),
        (["100m", "400m"], "number", ["100", "400"]),
        (["5m", "1h"], "number", ["300", "3600"]),
        (["3m", "1w"], "category", ["3m", "1w"]),
        (["09:00-17:00", "10:00-12:00"], "category", ["09:00-17:00", "10:00-12:00"]),
        (["1:02:03", "15:10"], "number", ["3723", "910"]),
        (["512B", "4.0K", "12M"], "category", ["512B", "4.0K", "12M"]),
        (["1.5B", "12M"], "number", ["1.5e+09", "1.2e+07"]),
        (["$2B", "$12M"], "number", ["2e+09", "1.2e+07"]),
        (["12 CHF", "7"], "number", ["12", "7"]),
        (["22.04.1", "20.04.6"], "category", ["22.04.1", "20.04.6"]),
        (["02/01/15", "30/06/26", "14/03/19"], "date", ["2015-01-02", "2026-06-30", "2019-03-14"]),
        (["01-Jan-24", "01-Feb-26"], "date", ["2024-01-01", "2026-02-01"]),
    ],
)
def test_what_a_column_holds(values, type, read):
    assert column(values) == (type, read)


@pytest.mark.parametrize("count", ["1773489600", "1773489600000", "46095.5"])
def test_numbers_under_a_header_of_times_are_dates(count):
    assert (column([count], "created_at"), column([count], "views")[0]) == (("date", ["2026-03-14 12:00:00"]), "number")


def test_a_time_of_day_is_no_day_number():
    assert column(["12:00:00", "13:00:00"], "time") == ("number", ["43200", "46800"])


@pytest.mark.parametrize(
    "form", ["{}, {}", "[{}, {}]", "[ {}\n  {}]", "{{{},{}}}", "({}, {})", "{};{}", "{} {}", "{},{}"]
)
def test_numbers_in_one_cell_are_the_columns_that_a_typed_list_gives(form):
    vectors = [[k / 4, -1e-05 * k] for k in range(SIZE - 1)]
    write_nodes({"v": [*(form.format(*vector) for vector in vectors), ""]})
    [task] = read_tasks("edges.csv", nodes="nodes.csv")
    typed = Graph(EDGES, EDGES.select(id="source", label=pl.Series(LABELS), v=pl.Series([*vectors, None]))).task
    assert ([column.name for column in task.columns.named], task.digest) == (["v 0", "v 1"], typed.digest)


@pytest.mark.parametrize("values", [["555 123 4567", "555 987 6543"], ["1, 2, 3", "4, 5, 6, 7"]])
def test_other_rows_of_numbers_are_no_vectors(values):
    assert column(values)[0] == "text"


@pytest.mark.parametrize(
    ("values", "keywords", "cell"),
    [
        (["01/03/2026", "02/03/2026", "03/13/2026"], {"dates": "day-first"}, "03/13/2026"),
        (["13/03/2026", "14/03/2026"], {"dates": "month-first"}, "13/03/2026"),
        (["26-03-01", "01/03/2026"], {"dates": "year-first"}, "01/03/2026"),
        (["1.500", "2.25"], {"decimal": ","}, "2.25"),
        (["1,500", "2,25"], {"decimal": "."}, "2,25"),
        ([*range(25), "about 7"], {"use": "it"}, "about 7"),
    ],
)
def test_a_cell_that_contradicts_an_option_is_refused(values, keywords, cell):
    with pytest.raises(InputError, match=f"it is '{cell}'"):
        column(values, **keywords)


def in_each_format(**columns):
    table = pl.DataFrame({"source": ["a", "b"], "target": ["b", "c"], **columns})
    table.write_parquet("e.parquet")
    table.write_excel("e.xlsx")
    return table, "e.parquet", "e.xlsx"


def test_the_decimal_mark_holds_for_text_in_every_format_and_not_for_stored_numbers():
    for edges in in_each_format(text=["1.234", "2,5"], stored=[1.234, 2.5]):
        [task] = read_tasks(edges, labels=["x", "y"], decimal=",")
        found = {column.name: [column.shown(0), column.shown(1)] for column in task.edge_columns.columns.named}
        assert found == {"text": ["1234", "2.5"], "stored": ["1.234", "2.5"]}
    for edges in in_each_format(text=["1.5", "2"]):
        with pytest.raises(InputError, match=r"text is '1\.5', which is written another way"):
            list(read_tasks(edges, labels=["x", "y"], decimal=","))


def test_a_day_number_may_have_the_decimal_comma():
    for edges in in_each_format(time=[46082.4375, 46082.4375]):
        [task] = read_tasks(edges, labels=["x", "y"], decimal=",", time_column="time", every="hour")
        assert task.id == "2026-03-01T10"


def test_numbers_under_a_header_of_codes_are_categories():
    assert column(["17.0", "4"], "store_id") == ("category", ["17", "4"])


@pytest.mark.parametrize(
    ("values", "option", "readings"),
    [
        (["1,500", "2"], "decimal", {",": "1.5", ".": "1500"}),
        (["01/02/2026", "03/04/2026"], "dates", {"day-first": "2026-02-01", "month-first": "2026-01-02"}),
        (["26-Mar-01", "26-Mar-02"], "dates", {"day-first": "2001-03-26", "year-first": "2026-03-01"}),
        (["26-03-01", "26-03-02"], "dates", {"day-first": "2001-03-26", "year-first": "2026-03-01"}),
    ],
)
def test_two_readings_are_refused_until_the_user_or_another_column_decides(values, option, readings):
    with pytest.raises(InputError, match=r"nodes\.csv, line 2") as refusal:
        column(values)
    assert refusal.value.message.options == [option]
    assert {choice: column(values, **{option: choice})[1][0] for choice in readings} == readings

    write_nodes({"it": values, "other": ["0,25"], "then": ["31/01/2026"]})
    [task] = read_tasks("edges.csv", nodes="nodes.csv")
    assert task.columns.named[0].shown(task.order[0]) == next(iter(readings.values()))


def test_a_marker_is_a_gap_in_every_column():
    assert column(["-999", "5", "-999.0"], unknown=-999) == ("number", [None, "5", None])
    assert column(["tbd", "x", ""], unknown="tbd") == ("category", [None, "x", None])


PEOPLE = [
    f"{first} {last}" for first in ("Ann", "Bo", "Cy", "Di", "Ed") for last in ["Li", "Wu", "Ito", "Roy", "Fox", "Day"]
]
LEFT_OUT = {
    "an id in disguise": [
        {"": range(SIZE)},
        {"position_in_file": range(1, SIZE + 1)},
        {"First Name": ["Ann", "Bo"]},
        {"owner": PEOPLE},
        {"lives": [f"{k} High Street, Leeds" for k in range(SIZE)]},
        {"contact": [f"p{k}@example.org" for k in range(SIZE)]},
        {"customerId": range(1000, 9000, 7)},
        {"token": [uuid.UUID(int=k) for k in range(SIZE)]},
    ],
    "for drawing": [{"x": [1.5], "y": [2.5], "size": [9]}, {"Color": ["#ff0000"]}, {"position": ["1.5,2.5"]}],
    "this tool's own output": [{"task": ["t"], "known": ["yes"], "confidence": [0.9]}],
    "filled only where the label is known": [{"verdict": [label and label.lower() for label in LABELS]}],
    "not a number like the others": [{"amount": [*range(25), odd]} for odd in ("about 7", "7 Soll", "7 DBT", "7 MLN")],
    "empty": [{"spare": [""]}],
}


@pytest.mark.parametrize(("reason", "columns"), [(reason, c) for reason, each in LEFT_OUT.items() for c in each])
def test_what_is_no_evidence_is_left_out_with_a_word_and_never_hashed(relax, reason, columns):
    write_nodes({})
    [clean] = relax("label", "edges.csv", "--nodes", "nodes.csv").lines
    write_nodes(columns)
    ran = relax("label", "edges.csv", "--nodes", "nodes.csv")
    assert ran.lines == [clean]
    assert [name for name in [reason, *columns] if name not in ran.err] == []


@pytest.mark.parametrize(
    "columns",
    [
        {"position": ["goalkeeper", "winger"]},
        {"views": range(1000, 9000, 7)},
        {"lines_of_code": range(1000, 9000, 7), "has_phone": [0, 1]},
        {"rank": range(SIZE)},
        {"y": [1.5, 2], "size": [3, 4]},
        {"title": [f"The {name} Story" for name in PEOPLE]},
        {"country_name": ["Peru", "Chad"]},
    ],
)
def test_what_only_resembles_those_is_kept(columns):
    write_nodes(columns)
    [task] = read_tasks("edges.csv", nodes="nodes.csv")
    assert {column.name for column in task.columns.named} == set(columns)


def test_ignore_use_and_quiet(relax):
    write_nodes({"amount": [1, 2, 5], "colour": ["red", "blue", "tan"]})
    command = ("label", "edges.csv", "--nodes", "nodes.csv")
    said = relax(*command).err
    assert "30 nodes and 30 edges; 20 known, as A, B" in said
    assert "nodes.csv: id = id, label = label; numbers: amount." in said
    said = relax(*command, "--ignore", "Amount", "--use", "colour").err
    assert ("categories: colour" in said, "left out amount (as asked)" in said) == (True, True)
    assert relax(*command, "--quiet").err == ""
    assert "'amuont'" in relax(*command, "--ignore", "amuont", status=2).err


@pytest.mark.parametrize("command", ["label", "evaluate"])
def test_a_column_that_gives_the_label_away_is_named(relax, command):
    write_nodes({"status": ["open", "shut"], "score": [k % 2 + k / 100 for k in range(SIZE)], "day": [1, 2, 3]})
    said = relax(command, "edges.csv", "--nodes", "nodes.csv").err
    assert [name for name in ("status", "score", "day") if f"--ignore {name}" in said] == ["status", "score"]


def test_a_stream_says_each_thing_once(relax):
    nodes = [{"id": "a", "label": "A", "age": 3}, {"id": "b", "label": "B"}, {"id": "x", "age": 4}]
    tasks = [{"id": k, "nodes": nodes + [{"id": "y", "city": "Leeds"}] * (k > 5)} for k in range(9)]
    Path("tasks.json").write_text(json.dumps(tasks))
    said = relax("label", "tasks.json").err
    assert (said.count("read "), said.count("city"), "9 tasks, with 30 nodes" in said) == (1, 1, True)


def test_typed_cells_of_every_kind_are_read_or_named():
    def repeated(*values):
        return (list(values) * SIZE)[:SIZE]

    table = EDGES.select(id="source").with_columns(
        label=pl.Series(LABELS),
        wait=pl.Series(repeated(timedelta(minutes=1), timedelta(0))),
        born=pl.Series(repeated(date(2001, 2, 3))),
        batch=pl.Series(repeated(uuid.UUID(int=7).bytes)),
        price=pl.Series(repeated("1.50")).cast(pl.Decimal(5, 2)),
        tier=pl.Series(repeated("gold")).cast(pl.Categorical),
        tags=pl.Series(repeated(["a", "b", "c"], ["d", "e", "f", "g"])),
        vector=pl.Series(repeated([0.5, 2.0], None)),
        nested=pl.Series(repeated({"a": 1})),
    )
    graph = Graph(EDGES, table)
    assert {column.name: column.shown(0) for column in graph.task.columns.named} == {
        "batch": "00000000-0000-0000-0000-000000000007",
        "born": "2001-02-03",
        "price": "1.5",
        "tags": "a, b, c",
        "tier": "gold",
        "vector 0": "0.5",
        "vector 1": "2",
        "wait": "60",
    }
    assert list(graph.reading.frames[1].left_out) == ["nested"]


def test_node_tables_are_joined_by_id_and_may_not_disagree():
    ages, more = pl.DataFrame({"id": ["n1", "n2"], "age": [5, 6]}), pl.DataFrame({"node": ["n25", "n2"], "Age": [7, 6]})
    known = EDGES.select(id="source", label=pl.Series(LABELS))
    [task] = read_tasks(EDGES, nodes=[ages, known, more], use="age")
    [age] = task.columns.named
    assert [age.shown(task.ids.index_of(node)) for node in ("n1", "n2", "n25", "n3")] == ["5", "6", "7", None]
    with pytest.raises(InputError, match=r"'n2' is listed twice with different values of 'age'.*ignore='age'"):
        list(read_tasks(EDGES, nodes=[ages, known, more.with_columns(Age=9)], use="age"))


def log_task(**keywords):
    log = pl.DataFrame({"a": list("112"), "shop": list("sst"), "stars": [5, -1, 2], "note": ["ok", "ok", "secret"]})
    table = pl.DataFrame({"a": list("123"), "label": ["A", "B", None], "city": ["Hull", "Hidden", "Hull"]})
    return next(read_tasks(log, nodes=table, link="a:shop", time="2026-03-01T12:00+02:00", **keywords))


def test_a_task_carries_columns_kinds_and_time_in_its_payload():
    task = TaskArrays.from_bytes(log_task().to_bytes())
    assert task.ids.to_list() == ["a:1", "a:2", "a:3", "shop:s", "shop:t"]
    assert [task.kinds.shown(k) for k in range(5)] == ["a", "a", "a", "shop", "shop"]
    assert task.header.time.isoformat() == "2026-03-01T10:00:00+00:00"
    assert (task.edge_columns.edge.tolist(), task.edge_columns.columns.named[1].values.tolist()) == (
        [0, 0, 1],
        [-1, 5, 2],
    )
    assert len({task.digest, log_task(ignore="stars").digest, log_task(ignore="city").digest}) == 3


def test_taking_a_node_out_takes_its_values_too():
    task = log_task()
    payload = task.without("a:2").to_bytes()
    assert (b"Hull" in payload, b"Hidden" in payload, b"secret" in payload) == (True, False, False)
    assert TaskArrays.from_bytes(payload).edge_columns.edge.tolist() == [0, 0]


def test_direction_is_kept_but_a_reversed_graph_is_not_counted_again():
    edges = pl.DataFrame({"source": list("abc"), "target": list("baa"), "weight": [3, 1, 2]})
    one, other = (Graph(edges, {"a": 0, "b": 1}, source=s, target=t).task for s, t in ((1, 2), (2, 1)))
    assert (one.edges.weight.tolist(), one.forward.tolist(), other.forward.tolist()) == ([4, 2], [0.75, 0], [0.25, 1])
    assert one.digest == other.digest


def test_columns_go_through_the_queue(client, workers):
    workers()
    graph = Graph(EDGES, {"n0": "A", "n9": "B"}, features=np.eye(SIZE, 300), nodes=EDGES["source"], kb="k", id="t")
    assert client.result(client.submit(graph), timeout=120).labels["n1"] == "A"
    changed = Graph(
        EDGES, {"n0": "A", "n9": "B"}, features=2 * np.eye(SIZE, 300), nodes=EDGES["source"], kb="k", id="t"
    )
    with pytest.raises(InputError, match="replace=True"):
        client.submit(changed)


def payments(header="bad"):
    """Each row is a node and its one edge. The labels are random, and so are their dates."""
    rng, size = np.random.default_rng(0), 200
    rows = {"id": [f"p{k}" for k in range(size)], "shop": [f"s{k}" for k in rng.integers(20, size=size)]}
    days = [date(2026, 1, 1 + int(day)) for day in rng.integers(28, size=size)]
    return pl.DataFrame(rows | {header: rng.choice(["yes", "no"], size), "known_from": days, "fee": rng.random(size)})


def auto_accuracy(ran):
    return next(line["accuracy"] for line in ran.lines if line["method"] == "auto")


def test_one_file_as_edges_and_nodes_does_not_give_its_labels_away(relax):
    payments().drop("known_from").write_csv("all.csv")
    ends = ("--source-column", "id", "--target-column", "shop")
    assert auto_accuracy(relax("evaluate", "all.csv", "--nodes", "all.csv", *ends, "--label-column", "bad")) < 0.65


def evidence(task):
    return {column.name for column in (*task.columns.named, *task.edge_columns.columns.named)} - {"shop"}


@pytest.mark.parametrize(("header", "given"), [("bad", "bad"), ("bad", 3), ("label", None), ("class", None)])
def test_the_column_of_labels_is_no_evidence_in_any_table(header, given):
    table, ends = payments(header), {"source": "id", "target": "shop"}
    nodes = table.drop("shop") if header == "class" else table
    assert evidence(next(read_tasks(table, nodes=nodes, label_column=given, **ends))) == {"fee"}
    assert evidence(Graph(table, table.select("id", header), features=table.drop("known_from"), **ends).task) == {"fee"}
    series = pd.Series(table[header].to_list(), table["id"].to_list(), name=header)
    assert evidence(Graph(table, series, **ends).task) == {"fee"}
    with pytest.raises(InputError, match="never evidence"):
        list(read_tasks(table, nodes=table, label_column=header, use=header, **ends))


def test_nor_in_a_file_with_no_header_or_in_an_upload(serve):
    table = payments().drop("known_from")
    table.write_csv("all.csv", include_header=False)
    [task] = read_tasks("all.csv", nodes="all.csv", source=1, target=2, id_column=1, label_column=3, no_header=True)
    assert "column 3" not in evidence(task)
    sent = {"edges": ("a.csv", table.write_csv()), "nodes": ("b.csv", table.write_csv())}
    notes = serve().post("/api/jobs?source=id&target=shop&label_column=bad", files=sent).json()["notes"]
    assert "a.csv: left out bad (the known labels, or their dates)." in notes


@pytest.mark.parametrize(("name", "kept"), [("knows", True), ("A", False)])
def test_in_a_graph_an_edge_may_have_a_label_of_its_own(name, kept):
    nodes = [{"id": "a", "label": "A"}, {"id": "b", "label": "B"}]
    [task] = read_tasks({"nodes": nodes, "edges": [{"source": "a", "target": "b", "label": name}]})
    assert bool(task.edge_columns) == kept


def test_an_evaluation_uses_the_columns_of_a_table_in_which_every_row_has_a_label(relax):
    table = payments("label").drop("known_from")
    table.select(source="id", target="shop").write_csv("edges.csv")
    table.select("id", "label", age=pl.col("fee") + 5 * (pl.col("label") == "yes")).write_csv("nodes.csv")
    assert auto_accuracy(relax("evaluate", "edges.csv", "--nodes", "nodes.csv")) > 0.95
    [task] = read_tasks("edges.csv", nodes="nodes.csv")
    assert not task.columns
    # Beside a table of all the nodes it is a list of cases, whose columns were filled in afterwards.
    table.select(id="shop").unique().write_csv("shops.csv")
    assert auto_accuracy(relax("evaluate", "edges.csv", "--nodes", "nodes.csv", "--nodes", "shops.csv")) < 0.65
