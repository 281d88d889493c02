"""Merged tasks are the task that their inputs make together."""

import random

import numpy as np
import pytest
from scipy.sparse import csr_array

from builders import task
from relax_core.ingest.attributes import from_json
from relax_core.knowledge.reading.merging import SolvedTask, merged
from relax_core.run import run
from relax_core.task import arrays
from relax_core.task.columns import Column, Columns, stacked


def part(data, number):
    given = from_json(data | {"options": {"method": "classic", **data.get("options", {})}})
    return SolvedTask(given, run(given, None), number, number, number)


def drawn(rng):
    names = rng.sample(range(12), rng.randint(2, 7))
    values = {"label": "ABC", "age": [1.5, 2.5, 40], "prior": [{"A": 0.5}, {"B": 0.25}]}
    nodes = [{"id": f"n{k}"} | {key: rng.choice(of) for key, of in values.items() if rng.random() < 0.5} for k in names]
    extras = [{}, {"weight": 2}, {"relation": "pays"}, {"relation": "calls"}, {"amount": 7.5}, {"amount": 0.5}]
    pairs = [rng.sample(names, 2) for _ in range(rng.randint(0, 8))]
    edges = [{"source": f"n{a}", "target": f"n{b}"} | rng.choice(extras) for a, b in pairs]
    # A column with one value is not read.
    nodes += [{"id": "young", "age": 1.5}, {"id": "old", "age": 40}]
    edges += [{"source": "young", "target": "old", "amount": amount} for amount in (7.5, 0.5)] * bool(pairs)
    return {"nodes": nodes, "edges": edges, "labels": ["A", "B", "C"]}


def content(found):
    rows = found.edge_columns
    filled = rows and rows.columns.named[0].filled()
    amounts = rows and sorted(
        zip(rows.edge[filled], rows.backward[filled], rows.columns.named[0].values[filled], strict=True)
    )
    return {
        "nodes": (found.ids.to_list(), found.order.tolist(), found.known.tolist(), str(found.prior)),
        "columns": {each.name: list(map(each.shown, range(len(found.ids)))) for each in found.columns.named},
        "edges": (found.relations, {name: values.tolist() for name, values in found.edges.columns().items()}, amounts),
        "forward": [] if found.forward is None else found.forward.round(5).tolist(),
    }


@pytest.mark.parametrize("seed", range(15))
def test_merging_gives_the_task_of_all_the_rows_at_once_or_step_by_step(seed):
    rng, nodes = random.Random(seed), {}
    inputs = [drawn(rng) for _ in range(4)]
    for node in (node for data in inputs for node in data["nodes"]):
        nodes.setdefault(node["id"], {}).update(node)
    edges = [edge for data in inputs for edge in data["edges"]]
    expected = content(from_json(inputs[0] | {"nodes": list(nodes.values()), "edges": edges}))
    parts = [part(data, number) for number, data in enumerate(inputs)]
    for whole in (merged(parts), merged([merged(parts[:3]), parts[3]])):
        assert content(whole.task) == expected
        rows = {row[0]: row for each in parts for row in each.result.frame().rows()}
        assert whole.result.frame().rows() == list(rows.values())


def test_a_node_that_is_only_named_keeps_its_result_and_new_labels_are_added():
    first, later = part(task("a=A b=B", "a-x", labels="BA"), 0), part(task("c=C", "c-x", labels="AC"), 1)
    whole = merged([first, later._replace(only_named=np.array([False, True]))])
    assert whole.result.labels == tuple(whole.task.header.labels) == ("B", "A", "C")
    assert whole.result.model().labels == {"a": "A", "b": "B", "x": "A", "c": "C"}
    assert whole.source.tolist() == [0, 0, 1, 0]
    assert merged([first, later]).result.model().labels["x"] == "C"


def test_the_label_that_was_stated_last_holds():
    def stating(label, day, number):
        return part(task() | {"nodes": [{"id": "x", "label": label, "known_from": f"2026-03-0{day}"}]}, number)

    assert merged([stating("A", 5, 0), stating("B", 2, 1)]).task.known.tolist() == [0]
    assert merged([stating("A", 5, 0), stating("B", 7, 1)]).task.known.tolist() == [1]


def test_a_column_keeps_the_type_that_it_had_first():
    def texts(*values):
        return Column.coded("c", "category", *arrays.numbered(arrays.text_column(values)))

    def shown(first, later):
        [column] = stacked([Columns((first,)), Columns((later,))], [np.array([0, 1]), np.array([1, 2])], 3).named
        return column.type, list(map(column.shown, range(3)))

    numbers, dates = Column("c", "number", np.float32([7, 8])), Column("c", "date", np.array([0.0, 86400]))
    assert shown(numbers, texts("many", "9")) == ("number", ["7", "8", "9"])
    assert shown(texts("z", "y"), numbers) == ("category", ["z", "7", "8"])
    assert shown(dates, texts("2026-03-01", "soon")) == ("date", ["1970-01-01", "2026-03-01", None])


def test_a_later_row_of_a_matrix_replaces_an_earlier_one_unless_it_is_empty():
    tables = [Columns(matrix=csr_array(np.float32(rows))) for rows in ([[1, 0], [0, 2]], [[0, 0, 0], [0, 0, 3]])]
    whole = stacked(tables, [np.array([0, 2]), np.array([0, 2])], 3)
    assert whole.matrix.toarray().tolist() == [[1, 0, 0], [0, 0, 0], [0, 0, 3]]
