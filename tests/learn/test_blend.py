"""The blend, its calibration, and the parts of `auto` that are not views."""

import json
import re

import numpy as np
import pytest

from builders import learn, task
from graphs import ALIKE, UNLIKE, Planted
from relax_core.knowledge.writing import pins
from relax_core.learn import views
from relax_core.learn.inputs.memory import OutOfFold
from relax_core.learn.inputs.probabilities import softmax
from relax_core.learn.stack import blend
from relax_core.learn.stack.calibration import Calibration
from relax_core.learn.stack.scores import factors
from relax_core.stores.sqlite import SqliteStore


def scored(nodes, first=0, **strengths):
    """Out-of-fold scores of views whose right weight is their strength."""
    rng = np.random.default_rng(first)
    truth = rng.integers(2, size=nodes)
    scores = [strength * np.eye(2)[truth] + rng.normal(size=(nodes, 2)) for strength in strengths.values()]
    return OutOfFold(("A", "B"), tuple(strengths), first + np.arange(nodes), truth, np.stack(scores, axis=1))


def test_weights_move_from_the_defaults_to_what_each_view_deserves():
    default = np.array([0.5, 0.5, 0.5])
    found = blend.fit(default, [scored(5000, good=1.2, useless=0, backwards=-1)])
    assert found.weights == pytest.approx([1.2, 0, 0], abs=0.1)
    assert found.weights.min() > 0
    assert blend.fit(default, [scored(5, good=1.2, useless=0, backwards=-1)]).weights.tolist() == default.tolist()


def test_earlier_scores_are_matched_view_by_view():
    default, own = np.array([0.5, 0.5, 0.1]), scored(4, useless=0, good=2, new=0)
    earlier = scored(290, 100, gone=1, good=1.4, useless=0)
    found = blend.fit(default, blend.pooled(own, [earlier], default)).weights
    assert (found[0] < 0.2, found[1] > 1, found[2]) == (True, True, pytest.approx(0.1, abs=0.1))
    assert len(blend.pooled(own, [scored(250, 100, new=1)], default)) == 1


def test_a_node_that_recurs_counts_for_less():
    once, default = scored(20, good=2), np.array([0.1])
    fresh = [scored(20, 20 * k, good=2) for k in range(8)]
    assert (
        blend.fit(default, [once]).weights
        < blend.fit(default, [once] * 8).weights
        < blend.fit(default, fresh).weights - 0.2
    )


def test_calibration_mends_too_sure_a_blend_and_keeps_the_order():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(4000, 3)).astype(np.float32)
    truth = (softmax(logits.copy()).cumsum(axis=1) > rng.random((4000, 1))).argmax(axis=1)
    p = softmax(3 * logits)
    Calibration.fit(blend.Blend(np.ones(1), np.zeros(3), blend.LeftOut(3 * logits, truth, np.ones(4000)))).apply(p)
    assert p.max(axis=1).mean() == pytest.approx(np.mean(p.argmax(axis=1) == truth), abs=0.02)
    assert np.array_equal(p.argsort(axis=1), logits.argsort(axis=1))


def test_default_weights_follow_the_situation():
    defaults = {view.id: view.default for view in views.every()}
    alone, guessed, remembered = (
        [
            defaults[id].given(factors(*situation, 0))
            for id in ("graph.even", "past_edges.even", "learned_tables.spread")
        ]
        for situation in ((0, 0, False), (1, 0, False), (0, 1, True))
    )
    assert alone == [0.7, 0, 0]
    assert guessed[0] < 0.2 > remembered[0]
    assert remembered[1] > 0.4


def test_pins_teach_as_known_labels_do():
    planted, store = Planted(UNLIKE), SqliteStore(None)
    data = planted.task()
    pins.pin(store, "k", {str(n["id"]): str(n["label"]) for n in data["nodes"] if "label" in n}, new_label=True)
    pinned = learn(store, data | {"nodes": [{"id": node["id"]} for node in data["nodes"]], "kb": "k"})
    assert pinned.nodes == learn(store, data).nodes
    assert planted.accuracy(pinned) > 0.9


def test_neighbours_that_all_lean_one_way_do_not_turn_a_node_the_other():
    priors = {f"n{k}": {"A": 0.7} for k in range(30)}
    assert (
        learn(SqliteStore(None), task("hub", " ".join(f"hub-{n}" for n in priors), priors=priors)).labels["hub"] == "A"
    )


def test_the_latest_known_label_outweighs_older_ones():
    store = SqliteStore(None)
    for number, label in enumerate("AAAB"):
        learn(store, task(f"x={label}", kb="k", id=number))
    assert learn(store, task("", "x-y", kb="k")).labels == {"x": "B", "y": "B"}


def test_results_are_calibrated(monkeypatch):
    planted = Planted(np.eye(3) + 0.2, nodes=3000, share=0.3)
    data, fit = planted.task(), blend.fit

    def too_sure(*arguments):
        found = fit(*arguments)
        logits, truth, importance = found.left_out
        return blend.Blend(3 * found.weights, 3 * found.bias, blend.LeftOut(3 * logits, truth, importance))

    monkeypatch.setattr(blend, "fit", too_sure)
    result = learn(SqliteStore(None), data)
    confidence = np.mean([node.confidence for node in result.nodes if node.label and not node.known])
    assert confidence == pytest.approx(planted.accuracy(result), abs=0.05)


def test_a_task_with_few_known_labels_fits_its_blend_on_earlier_tasks_too():
    store = SqliteStore(None)
    for number in range(4):
        planted = Planted(ALIKE, nodes=150, seed=number, share=0.2)
        # New nodes each time, so that the scores are all that is remembered.
        data = json.loads(
            re.sub(r'("(?:id|source|target)": )(\d+)', rf'\1"{number} \2"', json.dumps(planted.task(kb="k")))
        )
        rated = {node.confidence is not None for node in learn(store, data).nodes if node.label}
        # The first task had no views of memory, so its scores are passed over.
        assert rated == {number > 1}


def test_neighbours_priors_lose_their_weight_where_they_disagree_with_the_nodes_own():
    planted = Planted(UNLIKE, share=0)
    priors = planted.priors(1)
    alone = np.mean(priors.argmax(axis=1) == planted.truth)
    assert planted.accuracy(learn(SqliteStore(None), planted.task(degree=2, priors=priors))) > alone - 0.01
