"""`auto` on tasks with columns."""

import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp

from graphs import ALIKE, UNRELATED, Planted
from relax_core.learn import views
from relax_core.learn.stack import context
from relax_core.learn.stack.view import Stage
from relax_core.learn.views import trees
from relax_producer import evaluate, explain, label
from test_views import made

WORDS = [["invoice", "refund"], ["index", "ranking"], ["login", "session"]]


def of_every_type(planted):
    rng, truth = planted.rng, planted.truth
    return {
        "number": np.exp(8 * truth + rng.normal(size=len(truth))),
        "category": [f"team {y}{rng.integers(3)}" for y in truth],
        "date": (np.datetime64("2026-01-01") + 100 * truth + rng.integers(90, size=len(truth))),
        "text": [f"{rng.choice(WORDS[y])} service for user{rng.integers(50)}" for y in truth],
    }


@pytest.mark.parametrize("name", ["number", "category", "date", "text"])
def test_a_column_of_any_type_tells_the_label_despite_gaps(name):
    planted = Planted(UNRELATED, nodes=400, share=0.2)
    column = pl.Series(name, of_every_type(planted)[name]).scatter(np.arange(0, 400, 20), None)
    assert planted.accuracy(label(planted.graph(column.to_frame()))) > 0.9


def test_a_wide_sparse_matrix():
    planted = Planted(UNRELATED, nodes=400, share=0.3)
    noise = sp.random_array((400, 2000), density=0.003, rng=0)
    assert planted.accuracy(label(planted.graph(sp.hstack([noise, np.eye(3)[planted.truth]])))) > 0.9


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("width", [3, 5, 7])
def test_known_nodes_that_all_have_the_same_columns_and_degree_are_still_spread(width):
    planted, node = Planted(UNRELATED), np.arange(900)
    planted.truth, planted.known = np.minimum(node // 250, 2), (node < 580) & (node > 20)
    features = np.where(node[:, None] >= 600, planted.rng.random((900, width)), 0)
    result = label(planted.graph(features, edges={"source": node, "target": (node + 1) % 900}))
    assert [result.nodes[k].label for k in (20, 580)] == ["0", "2"]


def test_a_few_known_nodes_are_enough_for_a_clear_column():
    planted = Planted(UNRELATED, nodes=60)
    planted.known = np.isin(np.arange(60), [np.flatnonzero(planted.truth == y)[:3] for y in range(3)])
    features = pl.DataFrame({"team": [f"team{y}" for y in planted.truth]})
    assert planted.accuracy(label(planted.graph(features, degree=0.5))) > 0.8


def test_two_known_nodes_and_a_gap_are_evidence():
    planted = Planted(np.ones((2, 2)), nodes=40)
    planted.truth, planted.known, none = np.arange(40) % 2, np.arange(40) < 2, pl.DataFrame(schema=["source", "target"])
    for values in (9.0 * planted.truth, np.where(planted.truth, np.nan, 1)):
        assert planted.accuracy(label(planted.graph(values, edges=none, use="0"))) == 1


@pytest.mark.parametrize("share", [0.02, 0.3])
def test_useless_columns_do_no_harm(share):
    planted = Planted(ALIKE, share=share)
    edges = planted.edges(6)
    bare, noisy = (label(planted.graph(features, edges=edges)) for features in (None, planted.numbers(0, 30)))
    assert planted.accuracy(noisy) > planted.accuracy(bare) - 0.025


def signed(planted, degree=8):
    """Edges between any two nodes. Only the rating says whether they are alike."""
    edges = pl.DataFrame(planted.edges(degree))
    alike = planted.truth[edges["source"]] == planted.truth[edges["target"]]
    return edges.with_columns(rating=np.where(alike, 1, -1) * planted.rng.integers(1, 10, len(edges)))


def test_an_edge_column_tells_friends_from_foes():
    planted = Planted(np.ones((2, 2)), nodes=1500)
    graph = planted.graph(None, edges=signed(planted))
    assert planted.accuracy(label(graph)) > 0.9
    [found] = explain(graph, np.flatnonzero(~planted.known)[0])
    assert {("rating -" in n.edge) == (n.label != found.label) for n in found.neighbours if n.stance == "for"} == {True}


def test_what_a_node_receives_tells_its_label():
    planted = Planted(np.ones((2, 2)))
    edges = pl.DataFrame(planted.edges(12))
    edges = edges.with_columns(stars=planted.rng.normal(2 * planted.truth[edges["target"]]))
    assert planted.accuracy(label(planted.graph(None, edges=edges, undirected=False))) > 0.9


def test_direction_is_used_where_it_matters_and_nowhere_else():
    planted = Planted(np.roll(np.eye(3), 1, axis=1) + 0.02, nodes=1500, share=0.2)
    edges = planted.edges(4)
    directed, undirected = (label(planted.graph(None, edges=edges, undirected=flag)) for flag in (False, True))
    assert planted.accuracy(directed) > max(0.85, planted.accuracy(undirected) + 0.1)

    planted = Planted(ALIKE)
    edges = planted.edges(6)
    assert label(planted.graph(None, edges=edges, undirected=False)) == label(planted.graph(None, edges=edges))


def test_columns_priors_and_memory_each_add():
    planted = Planted(np.eye(3) + 0.4, nodes=1200, share=0.2)
    features, priors, edges = planted.numbers(1, 3), planted.priors(1), planted.edges(2)
    for _ in range(3):
        label(planted.graph(None, degree=2, kb="k"))
    every = {"features": features, "priors": priors, "kb": "k"}

    def accuracy(**changed):
        return planted.accuracy(label(planted.graph(edges=edges, classes=range(3), learn=False, **every | changed)))

    whole = accuracy()
    assert [name for name in every if accuracy(**{name: None}) > whole - 0.02] == []


def test_labels_once_known_train_the_columns(store):
    planted = Planted(UNRELATED, nodes=300, share=0.3)
    label(planted.graph(None, degree=0.2, kb="k"))
    planted.known[:] = False
    assert planted.accuracy(label(planted.graph(planted.numbers(3, 3), degree=0.2, kb="k"))) > 0.9


def test_the_thread_count_changes_no_figure(tmp_path):
    planted = Planted(ALIKE, nodes=500, share=0.5)
    table = pl.DataFrame(of_every_type(planted)).hstack(pl.DataFrame(planted.numbers(0.3, 40)))
    table.with_columns(
        id=np.arange(500), label=pl.Series(planted.truth).set(pl.Series(~planted.known), None)
    ).write_parquet("n.parquet")
    signed(planted, 24).write_parquet("e.parquet")
    command = [
        sys.executable,
        "-c",
        "from relax_producer.cli.main import main; main()",
        "label",
        "e.parquet",
        "--nodes",
        "n.parquet",
    ]
    names = ("RELAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")
    one, two = (subprocess.check_output(command, env=os.environ | dict.fromkeys(names, count)) for count in "12")
    assert one == two


def test_a_forked_worker_trains_the_same_trees(client, workers):
    workers("--concurrency", 2, "--threads", 2)
    planted = Planted(ALIKE, nodes=400, share=0.5)
    graph = planted.graph(planted.numbers(1, 3))
    assert client.result(client.submit(graph), timeout=180) == label(graph)


def test_a_tiny_task_trains_no_trees():
    planted = Planted(ALIKE, nodes=200, share=0.3)
    names = set(made(planted.graph(planted.numbers(1, 3)).task))
    assert ("columns.own" in names, [name for name in names if "trees" in name]) == (True, [])


def test_a_view_that_earns_nothing_on_a_sample_is_not_finished(monkeypatch):
    every, planted = views.every(), Planted(ALIKE, nodes=4000, share=0.5)
    monkeypatch.setattr(views, "every", lambda: tuple(view for view in every if view.stage <= Stage.NODES))
    useful, useless = (
        sum("columns.own" in made(planted.graph(planted.numbers(strength, 3), degree=3).task) for _ in range(8))
        for strength in (1, 0)
    )
    # Noise earns a little weight now and then.
    assert useful == 8 > 2 * useless


def test_where_sweeps_are_expensive_fewer_are_made_and_little_is_lost(monkeypatch):
    planted = Planted(np.eye(8) + 0.08, nodes=30_000, share=0.08)
    graph, steps = planted.graph(None, degree=9), []
    monkeypatch.setattr(context.Monitor, "tick", lambda _: steps.append(0))
    whole, cost = planted.accuracy(label(graph)), len(steps)
    monkeypatch.setattr(context, "_EXPENSIVE", 0)
    assert planted.accuracy(label(graph)) > whole - 0.005
    assert len(steps) - cost < 0.6 * cost


def test_trees_are_asked_only_about_the_least_sure_nodes_of_a_large_task(monkeypatch):
    monkeypatch.setattr(trees, "_MOST_ASKED", 450)
    planted = Planted(np.ones((2, 2)), share=0.5)
    values = planted.rng.normal(size=(900, 3))
    # A plain number tells half the nodes' labels, and only trees can tell the rest.
    plain = np.arange(900) % 2
    values[:, 0] = np.where(plain, 2 * planted.truth - 1, 0)
    values[:, 1] = np.abs(values[:, 1]) * np.sign(values[:, 2]) * (2 * planted.truth - 1)
    assert planted.accuracy(label(planted.graph(values))) > 0.9


def test_explain_names_the_columns_and_words_that_mattered():
    planted = Planted(UNRELATED, nodes=300, share=0.3)
    node = int(np.flatnonzero(~planted.known & (planted.truth == 0))[0])
    features = pl.DataFrame({"about": of_every_type(planted)["text"], "noise": planted.rng.normal(size=300)})
    [found] = explain(planted.graph(features), node)
    first = found.columns[0]
    assert (first.name, first.of, first.value, first.effect > 1) == ("about", "node", features["about"][node], True)
    assert first.words[0] in WORDS[0]
    assert f"For 0: Its column about has “{first.words[0]}”" in " ".join(found.sentences())


@pytest.mark.parametrize("mixing", [np.eye(2) + 0.3, 1.3 - np.eye(2)], ids=["alike", "unlike"])
def test_explain_marks_neighbours_by_their_final_labels(mixing):
    planted = Planted(mixing, share=0.3)
    graph = planted.graph(None, degree=8)
    final, stances = label(graph).labels, []
    for found in explain(graph, *np.flatnonzero(~planted.known)[:20]):
        assert [n.label for n in found.neighbours] == [final[n.id] for n in found.neighbours]
        stances += [(n.label == found.label) == (n.stance == "for") for n in found.neighbours if n.stance]
    assert np.mean(np.equal(stances, mixing[0, 0] > 1)) > 0.85


def test_evaluate_shows_what_the_columns_and_the_graph_each_add():
    planted = Planted(np.eye(3) + 0.35, nodes=500, share=0.3)
    found = {score.method: score.accuracy for score in evaluate(planted.graph(planted.numbers(1.2, 3), degree=5))}
    assert found["auto"] - 0.03 > max(found["auto without columns"], found["auto without the graph"])
    assert min(found["auto without columns"], found["auto without the graph"]) > found["prior alone"] + 0.15


@pytest.mark.parametrize("mixing", [np.eye(3) + 0.5, UNRELATED], ids=["a weak graph", "no graph"])
def test_evaluate_is_not_fooled_by_priors_from_training_nodes(mixing):
    from sklearn.ensemble import RandomForestClassifier

    planted = Planted(mixing, nodes=2000, share=0.25)
    values = planted.numbers(1, 3)
    priors = (
        RandomForestClassifier(random_state=0)
        .fit(values[planted.known], planted.truth[planted.known])
        .predict_proba(values)
    )
    graph = planted.graph(None, priors=priors, classes=range(3))
    [found] = [score for score in evaluate(graph) if score.method == "auto"]
    assert found.accuracy == pytest.approx(planted.accuracy(label(graph)), abs=0.08)
    assert "trained" in found.notes[0]


def test_trained_priors_that_err_where_the_graph_does():
    """A tenth of the nodes lie among the wrong label, and look like it too."""
    planted = Planted(ALIKE, nodes=2000, share=0.25)
    edges, priors = planted.edges(6), planted.priors(1.2)
    planted.truth = np.where(planted.rng.random(2000) < 0.15, planted.rng.integers(3, size=2000), planted.truth)
    priors[planted.known] = 0.01 + 0.97 * np.eye(3)[planted.truth[planted.known]]
    graph = planted.graph(None, edges=edges, priors=priors, classes=range(3))
    [found] = [score for score in evaluate(graph) if score.method == "auto"]
    assert found.accuracy == pytest.approx(planted.accuracy(label(graph)), abs=0.03)


def test_evaluate_says_when_perfect_priors_cannot_be_checked():
    planted = Planted(UNRELATED, nodes=400, share=0.3)
    guesses = np.where(planted.known, planted.truth, planted.rng.integers(3, size=400))
    assert "far too high" in evaluate(planted.graph(None, priors=np.eye(3)[guesses], classes=range(3)))[0].notes[0]
