"""NetworkX graphs, sparse matrices and frames, in files and in Python."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp

from relax_core.errors import InputError
from relax_producer import Graph, label_graph

KNOWN = {0: 10, 33: 20}


def club():
    graph = nx.karate_club_graph()
    for node, attributes in graph.nodes(data=True):
        attributes.clear()
        attributes |= {"side": KNOWN[node]} if node in KNOWN else {}
    return graph


def test_every_form_of_a_graph_is_the_same_task(relax):
    graph, edges = club(), nx.to_pandas_edgelist(club())
    forms = [
        Graph(graph, "side"),
        Graph(graph, pd.Series(KNOWN), ignore="side"),
        Graph(nx.to_scipy_sparse_array(graph), np.array([KNOWN.get(k, -1) for k in range(34)])),
        Graph(sp.triu(nx.to_scipy_sparse_array(graph)), [KNOWN.get(k, np.nan) for k in range(34)]),
        Graph(edges, pd.DataFrame({"id": [0, 33, 5], "label": [10, 20, None]})),
        Graph(
            pl.DataFrame({name[0]: edges[name].to_numpy() for name in edges}), KNOWN, source="s", target="t", weight="w"
        ),
    ]
    nx.write_graphml(graph, "club.graphml")
    Path("club.json").write_text(json.dumps(nx.node_link_data(graph)))
    files = [relax("label", name, "--label-column", "side").lines[0]["id"] for name in ("club.graphml", "club.json")]
    assert len({*(form.task.id for form in forms), *files}) == 1


def test_display_names_are_refused(relax):
    graph = club()
    nx.set_node_attributes(graph, {k: f"Member {k}" for k in graph}, "label")
    nx.write_graphml(graph, "club.graphml")
    assert "--label-column" in relax("label", "club.graphml", status=2).err
    assert "side" in relax("label", "club.graphml", "--label-column", "team", status=2).err
    with pytest.raises(InputError, match="label_column="):
        Graph(graph)


def test_ids_and_labels_come_back_in_their_own_types_and_order():
    found = label_graph(pd.DataFrame({"from": [9, 2], "to": [7, 5]}), {9: 1, 2: 0, 4: None})
    assert found["node"].tolist() == [9, 7, 2, 5, 4]
    assert (found["label"].tolist(), str(found["label"].dtype)) == ([1, 1, 0, 0, pd.NA], "Int64")

    found = label_graph(nx.grid_2d_graph(1, 4), {(0, 0): "left", (0, 3): "right"})
    assert found.select("node", "label").rows() == [((0, k), "left" if k < 2 else "right") for k in range(4)]


def test_priors_as_a_classifier_gives_them():
    priors, edges = np.array([[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]]), pl.DataFrame({"source": ["b"], "target": ["a"]})
    found = label_graph(edges, priors=priors, classes=np.array([3, 7]), nodes=["a", "b", "c"], rank=7, top=2)
    assert found.select("node", "label").rows() == [("c", 7), ("b", 3)]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"known": {"u0": "A", "u1": "B"}}, "none of its ids"),
        ({"known": pd.Series(["A", "B", None]), "nodes": [1, 0]}, "by its index"),
        ({"known": {0: "A", "0": "B"}}, "different labels"),
        ({"known": ["A", "B"]}, "nodes="),
        ({"priors": np.ones((2, 2)), "nodes": [0, 1]}, "classes"),
        ({"known": KNOWN, "weight": "cost"}, "'cost'"),
        ({"known": KNOWN, "knowledge": "k"}, "knowledge"),
    ],
)
def test_what_does_not_fit_is_refused(arguments, words):
    with pytest.raises(InputError, match=words):
        label_graph(pl.DataFrame({"source": [0], "target": [1]}), **arguments)


def test_a_graph_goes_through_the_queue(client, workers):
    workers()
    graph = Graph(club(), "side", kb="k")
    queued = graph.frame(client.arrays(client.submit(graph.task), timeout=120))
    assert queued.equals(label_graph(club(), "side"))
