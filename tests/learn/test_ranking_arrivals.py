"""A ranking keeps a model, which gives a node that comes alone about the score that it has in the whole graph."""

import numpy as np
import pytest

from builders import learn
from graphs import Planted
from relax_core.evaluation.holdout import average_precision
from relax_core.learn.inputs.model import HeldOut
from relax_core.learn.objectives.ranking import Ranking
from relax_core.stores.sqlite import SqliteStore
from relax_producer import KnowledgeBase, explain, label
from streams import Stream, answer

RANKED = {"options": {"rank": "0"}}


def cases(columns=False, priors=False, mixing=0.08):
    """Only some nodes of one label are known."""
    planted = Planted(np.eye(4) + mixing, share=0.35)
    planted.known &= planted.truth == 0
    risk = {"risk": planted.numbers(1.5, 1)[:, 0]} if columns else None
    return Stream(planted, risk, priors=planted.priors(1.2) if priors else None, **RANKED)


def with_columns():
    return cases(columns=True)


def with_priors():
    return cases(priors=True)


def with_cleared_nodes():
    stream = cases(columns=True)
    for node in learn(SqliteStore(None), stream.large(kb=None)).nodes[:200]:
        stream.nodes[int(node.id)]["label"] = min(int(stream.planted.truth[int(node.id)]), 1)
    return stream


def scores(nodes):
    return np.array([node.probabilities["0"] for node in nodes])


@pytest.mark.parametrize("scene", [cases, with_columns, with_priors, with_cleared_nodes], ids=lambda s: s.__name__)
def test_one_at_a_time_is_nearly_the_whole_graph(scene):
    stream, store = scene(), SqliteStore(None)
    whole = learn(store, stream.whole())
    whole, large = scores(answer(whole, node) for node in stream.late), learn(store, stream.large())
    results = [learn(store, stream.small(node, **RANKED)) for node in stream.late]
    alone, is_case = scores(map(answer, results, stream.late)), stream.planted.truth[stream.late] == 0
    assert {result.model for result in results} == {large.model} != {None}
    assert np.abs(alone - whole).mean() < 0.03 and np.corrcoef(alone, whole)[0, 1] > 0.95
    assert average_precision(alone, is_case) > max(average_precision(whole, is_case) - 0.05, 0.85)
    assert results[0].notes == large.notes


def test_an_export_ranks_exactly_as_the_original():
    stream = with_cleared_nodes()
    model = label(stream.large()).model
    KnowledgeBase("k").export("k.zip")
    KnowledgeBase.import_("k.zip", "k", "copy.db")
    for node in stream.late[:3]:
        copy = label(stream.small(node, **RANKED), store="copy.db")
        assert (copy, copy.model) == (label(stream.small(node, **RANKED)), model)


def linked(node, others, **keys):
    return {"id": node, "kb": "k", "edges": [{"source": node, "target": other} for other in others]} | RANKED | keys


def test_a_late_node_is_ranked_from_other_late_nodes_and_from_new_pins():
    stream = cases()
    label(stream.large())
    late = [answer(label(stream.small(node, **RANKED)), node) for node in stream.late]
    ids = [late[k].id for k in np.argsort(scores(late))]

    def score(others):
        return answer(label(linked("new", others, learn=False)), "new").probabilities["0"]

    before = score(ids[:3])
    assert score(ids[-3:]) > 2 * before
    KnowledgeBase("k").pin(dict.fromkeys(ids[:3], "0"))
    assert score(ids[:3]) > 1.5 * before


def test_a_late_nodes_place_is_explained_by_the_model():
    stream = with_columns()
    label(stream.large())
    node = next(k for k in stream.late if stream.planted.truth[k] == 0)
    [why] = explain(stream.small(node, **RANKED), node)
    assert why.probabilities == pytest.approx(answer(label(stream.small(node, **RANKED)), node).probabilities)
    assert why.parts["verdicts"]["0"] > 0 < why.parts["walks"]["0"]


def test_a_ranking_that_finds_no_hidden_case_does_not_become_the_model():
    label(cases(mixing=1000).large())
    assert [model.status for model in KnowledgeBase("k").models()] == ["rejected"]


def test_the_mean_loss_is_one_less_the_area_under_the_curve():
    p, truth = np.array([0.9, 0.4, 0.6, 0.4, 0.1]), np.array([0, 0, 1, 1, 1])
    losses = Ranking.losses(HeldOut(np.arange(5), truth, np.column_stack([p, 1 - p])))
    assert losses.tolist() == [0, 0.5]


def sampled_at_random(share):
    """A rare label that the evidence only hints at, so that even the likeliest nodes more likely lack it."""
    rng, count = np.random.default_rng(0), 1500
    is_case, is_known = rng.random(count) < 0.1, rng.random(count) < share
    risk, ends = rng.normal(0.9 * is_case).tolist(), rng.integers(count, size=(3 * count, 2)).tolist()
    nodes = [{"id": k, "risk": risk[k], "label": int(not is_case[k]) if is_known[k] else None} for k in range(count)]
    return label({"kb": "k", "nodes": nodes, "edges": [{"source": a, "target": b} for a, b in ends]} | RANKED)


def test_a_suspect_is_not_cleared_by_a_late_node_that_links_to_it():
    large = sampled_at_random(0.4)
    suspects = [node.id for node in large.nodes if node.label is None and node.probabilities["0"] > 0.15]
    late = label(linked("new", suspects[:3], nodes=[{"id": "new", "risk": -3.0}]))
    assert late.model == large.model is not None
    assert (late.labels, [node.label for node in KnowledgeBase("k").get(*suspects[:3])]) == ({"new": "1"}, [None] * 3)


def test_a_late_node_is_no_suspect_for_being_alone_after_a_task_with_no_unknown_node():
    large = sampled_at_random(1)
    late = label(linked("new", [0], nodes=[{"id": "new", "risk": -3.0}]))
    assert (late.model, answer(late, "new").label) == (large.model, "1")
