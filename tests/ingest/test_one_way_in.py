"""One random task, with columns, has one digest and one result in every format and type that can hold it."""

import csv
import json
import random
from datetime import datetime, timedelta
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.io
import scipy.sparse as sp
import xlsxwriter

from relax_core.task.task import TaskArrays
from relax_producer import Graph, Task, label, read_tasks
from relax_producer.common.tasks import as_arrays

WORDS = ["refund", "späť", "login", "index", "cart", "a,b", 'say "hi"', "queue"]
TYPES = {"amount": "number", "count": "number", "flag": "number", "city": "category", "since": "date", "bio": "text"}


def random_task(seed, *, numbered=False, edge_columns=True, repeats=True):
    """Rows of nodes and of edges. Every column has gaps."""
    rng = random.Random(seed)
    names = ["Zoë", "007", "NA", "a b", "#rust", "1.10", 'Smith, "Bob"', "=1+1", *(f"n{k}" for k in range(32))]
    ids = [str(k + 1) for k in range(40)] if numbered else names

    def some(**values):
        return {name: value for name, value in values.items() if rng.random() < 0.85}

    def moment():
        return datetime(2025, 1, 1) + timedelta(seconds=rng.randrange(10**8))

    nodes = [
        {"id": name}
        | ({"label": "ABC"[k % 3]} if k < 18 else {"p_A": round(rng.random(), 3)})
        | some(
            amount=rng.gauss(k % 3, 1) * 10 ** rng.randint(-12, 6),
            count=rng.randrange(5),
            flag=rng.random() < 0.5,
            city=rng.choice(["Köln", "New York", "Leeds"]),
            since=moment(),
            bio=" ".join(rng.choices(WORDS, k=4)),
        )
        for k, name in enumerate(ids)
    ]
    pairs = [tuple(rng.sample(ids, 2)) for _ in range(150)]
    pairs = pairs + pairs[:10] if repeats else list({frozenset(pair): pair for pair in pairs}.values())
    edges = [
        {"source": a, "target": b, "weight": rng.randint(1, 9) / 4}
        | (some(rating=rng.randint(-9, 9), at=moment(), via=rng.choice(["web", "app"])) if edge_columns else {})
        for a, b in pairs
    ]
    return nodes, edges


def as_text(rows):
    return [{key: str(value) if isinstance(value, datetime) else value for key, value in row.items()} for row in rows]


def frame(rows):
    return pl.DataFrame(rows, infer_schema_length=None)


def delimited(name, rows, separator, decimal=".", **how):
    with Path(name).open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, frame(rows).columns, delimiter=separator, **how)
        writer.writeheader()
        for row in rows:
            writer.writerow({k: str(v).replace(".", decimal) if isinstance(v, float) else v for k, v in row.items()})
    return name


def workbook(name, rows):
    with xlsxwriter.Workbook(name, {"strings_to_formulas": False, "default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        sheet = book.add_worksheet()
        for k, row in enumerate([frame(rows).columns, *frame(rows).rows()]):
            sheet.write_row(k, 0, row)
    return name


def parquet(name, rows):
    frame(rows).write_parquet(name)
    return name


def network(nodes, edges, kind=nx.MultiDiGraph):
    graph = kind()
    graph.add_nodes_from((row["id"], {k: v for k, v in row.items() if k != "id"}) for row in nodes)
    graph.add_edges_from((row["source"], row["target"], dict(list(row.items())[2:])) for row in edges)
    return graph


def written(write, graph, name):
    write(graph, name)
    return name


def saved(name, data):
    Path(name).write_text(json.dumps(data))
    return name


def read(*inputs, **keywords):
    [task] = read_tasks(*inputs, **keywords)
    return task


def assert_one_task(forms):
    first = next(iter(forms.values()))
    expected = sorted(label(first).nodes, key=lambda node: node.id)
    for name, task in forms.items():
        assert (task.id, task.digest) == (first.id, first.digest), name
        assert {column.name: column.type for column in task.columns.named} == TYPES, name
        assert sorted(label(task).nodes, key=lambda node: node.id) == expected, name


@pytest.mark.parametrize("seed", range(3))
def test_a_directed_task_with_columns_on_nodes_and_edges(seed):
    nodes, edges = random_task(seed)
    plain = {"nodes": as_text(nodes), "edges": as_text(edges)}
    graph = network(*plain.values())
    # GML has a label of its own, and no booleans.
    for_gml = network(
        [{"team" if k == "label" else k: v for k, v in row.items()} for row in as_text(nodes)], plain["edges"]
    )
    with_priors = [row | ({"prior": {"A": row.pop("p_A")}} if "p_A" in row else {}) for row in map(dict, nodes)]
    shuffled = {name: random.Random(0).sample(rows, len(rows)) for name, rows in plain.items()}
    attributes, known = frame(nodes).drop("label", "p_A"), frame(nodes).select("id", "label", "p_A")
    forms = {
        "dict": as_arrays({"nodes": with_priors, "edges": edges}),
        "Task": as_arrays(Task(**plain)),
        "JSON": read(saved("a.json", plain)),
        "JSON in another order": read(saved("b.json", shuffled)),
        "node-link JSON": read(saved("c.json", nx.node_link_data(graph))),
        "CSV": read(delimited("e.csv", edges, ","), nodes=delimited("n.csv", nodes, ",")),
        "two node tables": read(
            "e.csv", nodes=[parquet("a.parquet", attributes), delimited("k.csv", known.to_dicts(), ",")]
        ),
        "TSV": read(delimited("e.tsv", edges, "\t"), nodes=delimited("n.tsv", nodes, "\t", quoting=csv.QUOTE_ALL)),
        "decimal commas": read(delimited("f.csv", edges, ";", ","), nodes=delimited("m.csv", nodes, ";", ",")),
        "xlsx": read(workbook("e.xlsx", edges), nodes=workbook("n.xlsx", nodes)),
        "Parquet": read(parquet("e.parquet", edges), nodes=parquet("n.parquet", nodes)),
        "GraphML": read(written(nx.write_graphml, graph, "g.graphml")),
        "GraphML with a table": read(
            written(nx.write_graphml, network([], plain["edges"]), "h.graphml"), nodes="n.csv"
        ),
        "GEXF": read(written(nx.write_gexf, graph, "g.gexf")),
        "GML": read(written(nx.write_gml, for_gml, "g.gml"), label_column="team"),
        "NetworkX": Graph(network(nodes, edges)).task,
        "polars": Graph(frame(edges), frame(nodes)).task,
        "pandas": Graph(pd.DataFrame(edges), pd.DataFrame(nodes)).task,
        "pandas, by index": Graph(
            pd.DataFrame(edges),
            pd.DataFrame(nodes).set_index("id")["label"],
            features=pd.DataFrame(nodes).set_index("id")[list(TYPES)][::-1],
            priors=pd.DataFrame(nodes).set_index("id")[["p_A"]],
        ).task,
    }
    forms["payload"] = TaskArrays.from_bytes(forms["CSV"].to_bytes())
    assert_one_task(forms)
    for task in forms.values():
        assert [(c.name, c.type) for c in task.edge_columns.columns.named] == [
            ("at", "date"),
            ("rating", "number"),
            ("via", "category"),
        ]
        assert np.array_equal(task.forward, forms["dict"].forward)
        assert np.array_equal(task.edge_columns.backward, forms["dict"].edge_columns.backward)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("directed", [True, False])
def test_a_task_whose_edges_have_only_weights(seed, directed):
    nodes, edges = random_task(seed, numbered=True, edge_columns=False, repeats=False)
    graph = network([{"id": row["id"]} for row in nodes], edges, nx.DiGraph if directed else nx.Graph)
    matrix, table = nx.to_scipy_sparse_array(graph), delimited("n.csv", nodes, ",")
    scipy.io.mmwrite("g.mtx", matrix)
    forms = {
        "CSV": read(delimited("e.csv", edges, ","), nodes=table, undirected=not directed),
        "no header": read(written(nx.write_weighted_edgelist, graph, "g.txt"), nodes=table, undirected=not directed),
        "Pajek": read(written(nx.write_pajek, graph, "g.net"), nodes=table),
        "Matrix Market": read("g.mtx", nodes=table),
        "SciPy": Graph(matrix, frame(nodes), nodes=range(1, 41)).task,
        "JSON": read({"nodes": nodes, "edges": edges, "directed": directed}),
    }
    if not directed:
        forms["a NetworkX edge list"] = read(written(nx.write_edgelist, graph, "g.edgelist"), nodes=table)
    assert_one_task(forms)
    assert {task.forward is not None for task in forms.values()} == {directed}


@pytest.mark.parametrize("width", [5, 600])
def test_features_as_a_dense_or_a_sparse_matrix(width):
    graph, known = nx.path_graph(50), {0: "A", 49: "B"}
    dense = sp.random_array((50, width), density=0.1, rng=0).toarray()
    tasks = [Graph(graph, known, features=form).task for form in (dense, sp.csr_matrix(dense), sp.coo_array(dense))]
    tasks.append(Graph(graph, known, features=dense[::-1], nodes=range(49, -1, -1)).task)
    tasks += [TaskArrays.from_bytes(tasks[0].to_bytes())]
    if width == 5:
        tasks.append(Graph(graph, known, features=pd.DataFrame(dense)).task)
    assert len({task.digest for task in tasks}) == 1
    assert tasks[0].digest != Graph(graph, known, features=2 * dense).task.digest
    columns = tasks[-1].columns
    found = np.column_stack([c.values for c in columns.named]) if width == 5 else columns.matrix.toarray()
    assert np.array_equal(found[tasks[-1].order], dense.astype(np.float32))
