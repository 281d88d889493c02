"""A later task's columns are read as those of the task that trained the model, however few rows it has."""

import csv
import dataclasses
import json
import random
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from relax_core.ingest.attributes import from_json
from relax_core.ingest.frames import scalars
from relax_core.ingest.schema import Schema, settled
from relax_core.knowledge.reading.merging import SolvedTask, merged
from relax_core.run import run
from relax_core.stores.sqlite import SqliteStore
from relax_core.task import mentions
from relax_core.task.raw import InputOptions
from relax_core.task.schema import Options
from relax_core.task.task import TaskArrays
from relax_producer import Graph, InputError, read_tasks

ROWS = 30
WORDS = ["red", "green", "apple", "river", "stone", "quick", "café", "north", "may", "tea"]


def moment(rng):
    return datetime(2025, 1, 1) + timedelta(days=rng.randrange(700), seconds=rng.randrange(86_400))


def german(number):
    return f"{number:,.3f}".rstrip("0").rstrip(".").translate(str.maketrans(",.", ".,"))


# For each header, what makes one cell. Many of the cells mean something else when they stand alone.
WRITERS = {
    "plain": lambda r: r.choice([r.randrange(100), round(r.gauss(0, 9), 3), "NA"]),
    "large": lambda r: r.randrange(10**12) * 10 + 0.5,
    "grouped": lambda r: f"{r.choice([r.randrange(1000, 9999), r.randrange(10**7), r.randrange(9)]):,}",
    "german": lambda r: german(
        r.choice([r.randrange(1000, 9999), r.randrange(10**4) / 1000, r.randrange(10**6) / 100])
    ),
    "money": lambda r: r.choice(["${:,.2f}", "(${:,.2f})", "{:.0f}"]).format(r.random() * 5000),
    "percent": lambda r: f"{r.randrange(1000) / 10}%",
    "scaled": lambda r: r.choice(["1.5k", "2M", "3.1B", "4B", "460", "12k"]),
    "bytes": lambda r: r.choice(["512 B", "2 KiB", "3.5 MiB", "0"]),
    "credit": lambda r: r.choice(["40.00 CR", "12.50", "7.25 CR", "3.10"]),
    "ledger": lambda r: r.choice(["40.00 CR", "12.50 DR"]),
    "mass": lambda r: f"{r.randrange(90)} kg",
    "lap": lambda r: r.choice(["3:45", "1:02:03", "12:10"]),
    "wait": lambda r: r.choice(["3m", "1h 30m", "45s", "2d"]),
    "opens": lambda r: r.choice(["09:30", "14:16", "2:16 PM"]),
    "flag": lambda r: r.choice([True, False]),
    "truth": lambda r: r.choice(["TRUE", "false", "NA"]),
    "iso": lambda r: f"{moment(r):{r.choice(['%Y-%m-%d', '%Y-%m-%dT%H:%M:%SZ', '%Y-%m-%d %H:%M+01:00'])}}",
    "european": lambda r: f"{moment(r):%d/%m/%Y}",
    "american": lambda r: f"{moment(r):%m/%d/%Y %H:%M}",
    "short year": lambda r: f"{moment(r):%d.%m.%y}",
    "named month": lambda r: f"{moment(r):%d-%b-%y}",
    "created_at": lambda r: int(moment(r).timestamp()),
    "day": lambda r: int(f"{moment(r):%Y%m%d}"),
    "response time": lambda r: r.choice([12, 45_000, 1_700_000_000]),
    "level": lambda r: r.choice(["12", "007", "true", "gold", "2026-05-31", "1,234", "a b c", "1;2"]),
    "serial": lambda r: r.choice(["00123456789012345678", "98765432109876543210", "98765432109876543211"]),
    "rooms": lambda r: r.choice([1, 2, "3+"]),
    "zip": lambda r: r.choice([10001, 94110, "02134"]),
    "country": lambda r: r.choice(["NA", "DE", "unknown", " FR "]),
    "reply": lambda r: r.choice(["None", "N/A", "some", "-"]),
    "comment": lambda r: r.choice(["ok", "12", " ".join(r.choices(WORDS, k=9)), "  ".join(r.choices(WORDS, k=7))]),
    "vector": lambda r: [round(r.random(), 3) for _ in range(3)],
    "pair": lambda r: f"{r.randrange(1, 9)};{r.randrange(100, 999)}",
    "tags": lambda r: r.sample(WORDS, r.randrange(1, 5)),
    "counts": lambda r: r.choice([[1], [1, 2], [3, 4, 5]]),
}


def table(seed):
    """The first rows have every column, and later ones have gaps in some."""
    rng = random.Random(seed)
    gaps = {header: rng.choice([0, 0.2]) for header in WRITERS}
    return [
        {header: None if k > 20 and rng.random() < gaps[header] else write(rng) for header, write in WRITERS.items()}
        for k in range(ROWS)
    ]


def through_json(nodes, edges):
    return from_json(json.loads(json.dumps({"kb": "k", "nodes": nodes, "edges": edges})))


def through_csv(nodes, edges, separator=","):
    for name, rows in (("nodes.csv", nodes), ("edges.csv", edges)):
        with Path(name).open("w", newline="", encoding="utf-8") as stream:
            writer = csv.DictWriter(stream, rows[0], delimiter=separator)
            writer.writeheader()
            writer.writerows(rows)
    [task] = read_tasks("edges.csv", nodes="nodes.csv", kb="k")
    return task


def stored(task):
    return TaskArrays.from_bytes(task.to_bytes())


def schema_of(task):
    """Through all that a real one goes through."""
    return Schema.model_validate_json(Schema.of(stored(settled(task))).model_dump_json())


def values(columns, row):
    return {c.name: (c.type, c.shown(row)) for c in columns.named if c.shown(row) is not None}


def node_values(task, node):
    return values(task.columns, task.ids.to_list().index(node))


def ring(count=ROWS):
    return [{"source": f"n{k:02}", "target": f"n{(k + 1) % count:02}"} for k in range(count)]


def trained(**columns):
    """Each column's values are repeated to fill it."""
    nodes = [{"id": f"n{k:02}", **{name: v[k % len(v)] for name, v in columns.items()}} for k in range(ROWS)]
    return schema_of(through_json(nodes, ring()))


def late(**cells):
    return through_json([{"id": "late", **cells}], [{"source": "late", "target": "n00"}])


@pytest.mark.parametrize(("seed", "read"), [(0, through_json), (1, through_csv)])
def test_a_node_that_comes_alone_has_the_values_that_it_had_in_the_whole_table(seed, read):
    nodes = [{"id": f"n{k:02}", "label": "AB"[k % 2] if k % 3 else None, **row} for k, row in enumerate(table(seed))]
    whole = read(nodes, ring())
    schema = schema_of(whole)
    assert {column.header for column in schema.nodes.columns} == set(WRITERS)
    for node in nodes[seed::7]:
        alone = read([node], [{"source": node["id"], "target": "other"}])
        found, notes = schema.read(stored(alone))
        assert node_values(found, node["id"]) == node_values(whole, node["id"])
        assert (found.id, found.digest, notes, node_values(found, "other")) == (alone.id, alone.digest, [], {})


def test_an_edge_that_comes_alone_has_the_values_that_it_had_in_the_whole_table():
    edges = [{"source": "a", "target": f"n{k:02}", **row} for k, row in enumerate(table(2))]
    whole = through_json([], edges)
    schema = schema_of(whole)
    for row in range(1, ROWS, 14):
        found, notes = schema.read(stored(through_json([], [edges[row]])))
        assert (values(found.edge_columns.columns, 0), notes) == (values(whole.edge_columns.columns, row), [])


@pytest.mark.parametrize("typed_later", [True, False])
def test_a_typed_file_and_a_text_file_can_stand_in_for_each_other(typed_later):
    rng = random.Random(0)
    times = [moment(rng) for _ in range(ROWS)]
    nodes = pl.DataFrame({"id": [f"n{k:02}" for k in range(ROWS)], "label": ["A", "B", None] * 10, "seen": times})
    nodes = nodes.with_columns(
        born=pl.col("seen").dt.date(),
        zoned=pl.col("seen").dt.replace_time_zone("Asia/Tokyo"),
        single=pl.Series([rng.random() for _ in times], dtype=pl.Float32),
        exact=pl.Series([k / 4 for k in range(ROWS)]).cast(pl.Decimal(9, 2)),
        shop_id=pl.Series([2.0, 10_000_001.0] * 15),
        grade=pl.Series(["7", "b"] * 15, dtype=pl.Categorical),
    )

    def task(rows, typed):
        name = "nodes.parquet" if typed else "nodes.csv"
        (rows.write_parquet if typed else rows.write_csv)(name)
        return next(iter(read_tasks(pl.DataFrame(ring()), nodes=name, kb="k")))

    whole = task(nodes, not typed_later)
    assert len(whole.columns.named) == 7
    for row in (0, 2):
        found, notes = schema_of(whole).read(stored(task(nodes[row], typed_later)))
        assert (node_values(found, f"n{row:02}"), notes) == (node_values(whole, f"n{row:02}"), [])


def test_each_task_of_a_log_carries_its_own_rows_from_every_table():
    def tasks(log, cards, shops):
        log = pl.DataFrame(log, ["batch", "card", "shop", "memo"], orient="row")
        nodes = [pl.DataFrame(rows, [kind, "size"], orient="row") for kind, rows in (("card", cards), ("shop", shops))]
        return list(read_tasks(log, nodes=nodes, link="card:shop", task_column="batch", kb="k"))

    [large] = tasks([(1, 1, 1, "a b c d"), (1, 2, 2, "e f g")], [(1, "2,5"), (2, "3")], [(1, "big"), (2, "small")])
    log = [(1, 1, None, "lost"), (1, 1, 1, "one"), (2, 2, 2, "two")]
    found = [schema_of(large).read(stored(task))[0] for task in tasks(log, [(1, "1,500"), (2, "2,500")], [(2, "tiny")])]
    assert [values(task.edge_columns.columns, 0) for task in found] == [{"memo": ("text", x)} for x in ("one", "two")]
    assert [node_values(task, node) for task in found for node in task.ids] == [
        {"size": ("number", "1.5")},
        {},
        {"size": ("number", "2.5")},
        {"size 2": ("category", "tiny")},
    ]


def test_the_rows_of_edges_stay_with_their_edges():
    schema = schema_of(through_json([], [edge | {"code": ["007", "x"][k % 2]} for k, edge in enumerate(ring())]))
    rows = [("c", "a", 1), ("a", "a", 2), ("a", "b", 3), ("a", "c", 4), ("b", "c", None)]
    task = through_json([], [{"source": a, "target": b, "Code": code} for a, b, code in rows])

    def listed(task):
        found = schema.read(task)[0]
        rows, ends = (
            found.edge_columns,
            list(zip(found.edges.source.tolist(), found.edges.target.tolist(), strict=True)),
        )
        return [
            ("".join(found.ids[end] for end in ends[edge])[:: -1 if backward else 1], rows.columns.named[0].shown(row))
            for row, (edge, backward) in enumerate(zip(rows.edge, rows.backward, strict=True))
        ]

    assert listed(task) == [("ab", "3"), ("ca", "1"), ("ac", "4"), ("bc", None)]
    assert listed(task.without("b")) == [("ca", "1"), ("ac", "4")]


@pytest.mark.parametrize("seed", range(2))
def test_the_short_cut_for_few_rows_gives_what_the_rules_give(seed, monkeypatch):
    nodes = [{"id": f"n{k}", **row} for k, row in enumerate(table(seed)[-2 - seed :: 2])]
    quick = through_json(nodes, [])
    monkeypatch.setattr(scalars, "FEW_ROWS", 0)
    assert through_json(nodes, []).to_bytes() == quick.to_bytes()


def test_missing_new_and_unreadable_columns_are_named():
    schema = trained(age=[31, 45], city=["Leeds", "York"], fee=[1.5, 2], rare=[1, None], email=["a@b.c"], blank=[None])
    found, notes = schema.read(late(**{" AGE": "old", "fee": None, "height": 180, "email": "x@y.z", "blank": 3}))
    assert not found.columns
    assert notes == [
        "the nodes lack the column city, which the model was trained with.",
        "the nodes have the column height, which the model was not trained with, and does not use.",
        "the nodes' column AGE has 1 value that could not be read as in training, taken as empty.",
    ]
    assert "age, city, fee" in schema.read(late())[1][0]
    assert schema.read(through_json([], ring(2)))[1] == schema.read(late(label="A"))[1] == []


def test_headers_may_differ_in_case_and_spacing_but_not_in_unit():
    schema = trained(**{"Home Town": ["Leeds", "York"], "price (USD)": [1, 2]})
    found, notes = schema.read(late(home_town="York", Price=3))
    assert (node_values(found, "late"), notes) == (
        {"Home Town": ("category", "York"), "price (USD)": ("number", "3")},
        [],
    )
    assert len(schema.read(late(**{"homeTown": "York", "price (EUR)": 3}))[1]) == 2


def test_a_stored_number_is_not_read_as_text_with_another_decimal_mark():
    schema = trained(fee=["1.234,5", "2,5"])
    for fee, expected in ((1.234, "1.234"), ("1.234", "1234"), ("1,234", "1.234")):
        assert node_values(schema.read(late(fee=fee))[0], "late") == {"fee": ("number", expected)}


def test_the_markers_and_the_zone_of_training_hold_unless_the_task_has_its_own_options():
    def graph(rows, **options):
        nodes = pl.DataFrame(rows, ["id", "age", "seen"], orient="row")
        return Graph(pl.DataFrame(ring(2)), features=nodes, kb="k", **options).task

    rows = [("n00", 5, "13/01/2026 10:00 CST"), ("n01", -999, None)]
    schema = schema_of(graph(rows, unknown=-999, time_zone="America/Chicago"))
    row = [("n00", -999, "03/04/2026 10:00 CST")]
    assert node_values(schema.read(graph(row))[0], "n00") == {"seen": ("date", "2026-04-03 16:00:00")}
    assert node_values(schema.read(graph(row, dates="month-first"))[0], "n00") == {
        "seen": ("date", "2026-03-04 16:00:00")
    }


@pytest.mark.parametrize("cell", ["1,234", "03/04/2026"])
def test_a_doubt_that_no_model_settles_is_refused_as_it_is_without_a_knowledge_base(cell):
    with pytest.raises(InputError) as at_once:
        from_json({"nodes": [{"id": "late", "it": cell}]})
    task, undecided = stored(late(it=cell)), trained(it=[1, 2] if "," in cell else ["2026-05-31"])
    for settle in (settled, undecided.read):
        with pytest.raises(InputError) as later:
            settle(task)
        assert str(later.value) == str(at_once.value)
    assert "does not use" in trained(other=[1, None]).read(task)[1][0]
    assert task.id != late(it=cell.replace("3", "5")).id


def test_a_column_that_shows_no_convention_takes_that_of_the_others():
    schema = trained(born=["2026-05-31"], seen=["13/01/2026"], count=[1, 2], fee=["2,5"])
    found = schema.read(late(born="03/04/2026", count="1,500"))[0]
    assert node_values(found, "late") == {"born": ("date", "2026-04-03"), "count": ("number", "1.5")}


@pytest.mark.parametrize("others", [{}, {"age": 3}])
def test_a_column_called_category_is_not_taken_for_the_labels_of_a_late_row(others):
    task = through_csv([{"id": "a", "category": "toys", **others}], [{"source": "a", "target": "b"}])
    found = trained(category=["toys", "food"], age=[1, None]).read(task)[0]
    assert (found.labels, found.known.max(), node_values(found, "a")["category"]) == ((), -1, ("category", "toys"))
    if others:
        with pytest.raises(InputError, match="the known labels could be in"):
            trained(age=[1, 2]).read(task)
    else:
        assert trained(age=[1, 2]).read(task)[0].labels == ("toys",)


@pytest.mark.parametrize(("label", "left"), [(None, ()), ("A", ("A",)), ("0", ())])
def test_a_column_named_like_a_prior_and_a_marker_of_training_bring_no_label(label, left):
    nodes = pl.DataFrame({"id": ["n00", "n01"], "p_value": [0.5, 0.25]})
    schema = schema_of(Graph(pl.DataFrame(ring(2)), features=nodes, use="p_value", unknown="0").task)
    task = stored(late(label=label, p_value=0.125))
    found, notes = schema.read(task)
    assert (found.labels, found.known[0], found.prior, notes) == (left, len(left) - 1, None, [])
    assert node_values(found, "late") == {"p_value": ("number", "0.125")}
    if label:
        with pytest.raises(InputError, match="looks like a prior"):
            trained(age=[1, 2]).read(task)


def test_kinds_and_direction_are_those_of_training():
    nodes = pl.DataFrame({"id": ["n00", "n01"], "type": ["user", "shop"]})
    schema = schema_of(Graph(pl.DataFrame(ring(2)), features=nodes, kind_column="type", undirected=True).task)
    found, notes = schema.read(late(type="user"))
    assert (found.kinds.shown(0), found.kinds.shown(1), found.forward, notes) == ("user", None, None, [])

    schema = schema_of(Graph(pl.DataFrame({"card": [1], "shop": [1]}), link="card:shop").task)
    edges = [{"source": "card:2", "target": "shop:1"}, {"source": "card:2", "target": "http://x"}]
    found = schema.read(from_json({"kb": "k", "edges": edges, "directed": False}))[0]
    assert ([found.kinds.shown(k) for k in range(3)], found.forward.tolist()) == (["card", None, "shop"], [0.5, 0.5])


def test_a_column_that_had_a_role_in_training_gets_a_note_with_its_option():
    schema = schema_of(Graph(pl.DataFrame([edge | {"amount": 2} for edge in ring()]), weight="amount").task)
    [note] = schema.read(through_json([], [{"source": "a", "target": "b", "amount": 3}]))[1]
    assert note == "amount held the weights in training. Name it again, or call it `weight`."


@pytest.mark.parametrize(("in_training", "later"), [(0.05, 0.5), (0.5, 0.05), (0.05, 0.05)])
def test_a_matrix_is_read_as_in_training_however_sparse_it_is(in_training, later):
    def task(rows, density):
        features = sparse.random_array((rows, 300), density=density, rng=0, dtype=np.float32)
        return Graph(sparse.eye_array(rows, k=1), features=features, kb="k").task, features.toarray()

    (large, _), (small, expected) = task(ROWS, in_training), task(2, later)
    found, notes = schema_of(large).read(stored(small))
    named = sorted(found.columns.named, key=lambda column: int(column.name))
    read = np.transpose([column.values for column in named]) if named else found.columns.matrix.toarray()
    assert (bool(named), notes) == (in_training > 0.25, [])
    np.testing.assert_array_equal(read, expected)


def test_a_task_too_large_to_carry_its_cells_is_converted_from_its_values():
    schema = trained(rooms=[1, 2, "3+"], about=["a b c d", "e f g"], size=[1.5, 2], place=[[1, 2]])
    nodes = [{"id": "a", "Rooms": 2, "about": "ok", "size": "big", "place": [3, 4]}, {"id": "b", "size": "7"}]
    found, notes = schema.read(dataclasses.replace(through_json(nodes, []), raw=()))
    assert (found.columns.described()["named"], notes) == (
        (expected := schema.read(through_json(nodes, [])))[0].columns.described()["named"],
        expected[1],
    )
    assert [node_values(found, node) for node in "ab"] == [node_values(expected[0], node) for node in "ab"]


def test_erasure_reaches_what_is_carried_and_settling_drops_it():
    nodes = [
        {"id": "ann@example.com", "fee": "1,234", "label": "A", "email": "private@example.com"},
        {"id": "bob", "label": "B", "referrer": "by ann@example.com", "friends": ["ann@example.com", "cy"]},
    ]
    task = through_json(nodes, [{"source": "bob", "target": "cy", "memo": "for ann@example.com"}])
    assert b"private" not in task.to_bytes()
    left = mentions.erased(stored(task), "ann@example.com").to_bytes()
    assert (b"ann@" in left, b"1,234" in left, b'"by"' in left) == (False, False, True)
    assert b"Leeds" not in settled(late(label="A", city="Leeds")).to_bytes()


def test_the_current_graph_has_the_schema_of_its_large_task():
    nodes = [{"id": f"n{k:02}", "label": "AB"[k % 2] if k % 3 else None, "fee": f"{k},5"} for k in range(ROWS)]
    large, store = settled(through_json([node | {"email": "a@b.c"} for node in nodes], ring())), SqliteStore(None)
    small = Schema.of(large).read(late(fee="1,500"))[0]
    parts = [
        SolvedTask(task, run(task.changed(options=Options(method="classic")), store), k, k, k)
        for k, task in enumerate((large, small))
    ]
    assert Schema.of(merged(parts).task) == Schema.of(large)


def test_a_schema_holds_no_value():
    assert "Leeds" not in trained(city=["Leeds", "York"], about=["born in Leeds long ago"]).model_dump_json()


@pytest.mark.parametrize(("cell", "expected"), [(1.234, "1.234"), ("1.234", "1234")])
def test_a_workbooks_text_is_read_in_the_notation_of_training_and_its_numbers_are_not(cell, expected):
    pl.DataFrame({"id": ["late"], "fee": [cell], "age": [3.5]}).write_excel("nodes.xlsx")
    [task] = read_tasks(pl.DataFrame(ring(2)), nodes="nodes.xlsx", kb="k")
    assert node_values(trained(fee=["1.234,5", "2,5"]).read(task)[0], "late") == {"fee": ("number", expected)}


def test_few_rows_of_long_lists_or_texts_are_not_carried_twice():
    for cells in (np.ones((2000, 600), np.float32), [f"{k} {'some words ' * 300}" for k in range(2000)]):
        nodes = pl.DataFrame({"id": range(2000), "about": cells})
        assert Graph(pl.DataFrame(ring(2)), features=nodes, kb="k").task.raw == ()


def test_no_model_answers_a_period_so_it_carries_no_cells_and_is_refused_at_once():
    def periods(fee):
        log = pl.DataFrame({"source": ["a"], "target": ["b"], "time": ["2026-05-31"], "fee": [fee]})
        return list(read_tasks(log, time_column="time", every="day", kb="k"))

    assert [task.raw for task in periods("1.5")] == [()]
    with pytest.raises(InputError, match="two readings"):
        periods("1,234")


@pytest.mark.parametrize(
    ("in_training", "later", "fits"),
    [
        (["$5", "$7"], ["€5", "€9"], False),
        (["5 kg", "7 kg"], ["5 g", "6 g"], False),
        (["512 B", "2 KiB"], ["2 KiB", "3 KiB"], False),
        (["$5", "$7"], ["5", "9"], True),
        (["7", "2k"], ["5", "2M", "3k"], True),
    ],
)
def test_a_large_tasks_numbers_in_another_unit_do_not_pass_for_those_of_training(in_training, later, fits):
    task = through_json([{"id": f"m{k}", "size": cell} for k, cell in enumerate(later)], [])
    found, notes = trained(size=in_training).read(dataclasses.replace(task, raw=()))
    assert node_values(found, "m0") == ({"size": ("number", "5")} if fits else {})
    assert ["2 values that could not be read" in note for note in notes] == [True] * (not fits)


def test_a_large_task_keeps_the_columns_of_its_labelled_nodes_through_the_queue_and_an_erasure():
    friends = {"ann@example.com": "cy", "bob": "ann@example.com", "cy": "bob"}
    nodes = [{"id": node, "label": "A", "age": len(node), "friend": friend} for node, friend in friends.items()]
    task = dataclasses.replace(through_json(nodes, [{"source": "bob", "target": "z"}]), raw=())
    left = mentions.erased(stored(task), "ann@example.com")
    found = trained(age=[1, 2], friend=["x", "y"]).read(stored(left))[0]
    assert [node_values(found, node) for node in ("bob", "cy", "z")] == [
        {"age": ("number", "3")},
        {"age": ("number", "2"), "friend": ("category", "bob")},
        {},
    ]
    assert b"friend" not in settled(dataclasses.replace(task, input_options=InputOptions())).to_bytes()
