"""`relax explain` and `relax evaluate`."""

from pathlib import Path

import numpy as np
import pytest

from builders import overlapping, task, write
from graphs import ALIKE, UNRELATED, Planted
from relax_core.evaluation.holdout import average_precision


@pytest.mark.parametrize("method", ["auto", "classic"])
def test_the_figures_are_the_solvers_own(relax, method):
    stream = [overlapping(k, method=method) for k in range(8)]
    labelled = relax("label", write(*stream)).nodes
    before = Path("relax.db").read_bytes()
    unknown = [name for name, node in labelled.items() if node["label"] and not node["known"]]
    for found in relax("explain", "tasks.jsonl", *unknown, "--task", "t7").lines:
        assert found["probabilities"] == pytest.approx(labelled[found["id"]]["probabilities"], abs=1e-6)
        assert "calibration and distant nodes" not in found["parts"]
        odds = np.exp(np.sum([list(part.values()) for part in found["parts"].values()], axis=0))
        assert odds / odds.sum() == pytest.approx(list(found["probabilities"].values()), abs=1e-3)
    assert unknown
    assert Path("relax.db").read_bytes() == before


def test_prior_memory_and_borrowed_neighbours_are_shown(relax):
    relax("label", write(task("a=A b=B", "a-x:5", kb="k")))
    name = write(task("b=B", "x-y", priors={"x": {"A": 0.4}}, kb="k"))
    [found] = relax("explain", name, "x").lines
    assert found["prior"] == pytest.approx({"A": 0.4, "B": 0.6})
    assert (found["label"], found["memory"]["counts"]) == ("A", {"A": 1})
    assert found["memory"]["added"]["A"] > 0
    assert {n["id"]: n["borrowed"] for n in found["neighbours"]} == {"a": True, "y": False}
    assert sum(n["weight"] for n in found["neighbours"]) == pytest.approx(1)
    assert "'nobody'" in relax("explain", name, "nobody", status=2).err


def scores(ran, figure="accuracy"):
    return {line["method"]: line[figure] for line in ran.lines}


def test_evaluate_shows_what_memory_adds_and_stores_nothing(relax):
    planted = Planted(ALIKE, nodes=600)
    ran = relax("evaluate", write(*(planted.task(degree=2, kb="k") for _ in range(4))))
    found = scores(ran)
    assert found["auto"] > found["auto without memory"] + 0.1 > found["prior alone"]
    assert set(scores(ran, "nodes").values()) == {4 * planted.known.sum()}
    assert scores(ran, "macro_f1")["auto"] == pytest.approx(found["auto"], abs=0.05)
    assert not Path("relax.db").exists()


def test_the_commonest_label_is_not_made_to_look_worse_than_chance(relax):
    nodes = " ".join(f"n{k}={'AB'[k % 2]}" for k in range(40))
    assert scores(relax("evaluate", write(task(nodes, "n0-n2"))))["prior alone"] == 0.5


def test_one_known_node_for_each_label_is_too_few_to_evaluate(relax):
    assert "several nodes" in relax("evaluate", write(task("a=A b=B c=C", "a-x", labels="ABC")), status=2).err


def test_memory_cannot_hand_back_the_hidden_labels(relax):
    planted = Planted(UNRELATED, nodes=600)
    found = scores(relax("evaluate", write(*(planted.task(kb="k") for _ in range(3)))))
    assert max(found.values()) < 0.55


def test_evaluate_a_ranking(relax):
    planted = Planted(np.eye(6) + 0.02, nodes=600)
    planted.known = (planted.truth == 0) & (planted.rng.random(600) < 0.9)
    found = scores(relax("evaluate", write(planted.task(labels=None)), "--rank", 0), "average_precision")
    assert found["auto"] > 5 * found["prior alone"]


def test_average_precision_by_hand():
    assert average_precision(np.array([3, 2, 1]), np.array([True, False, True])) == pytest.approx((1 + 2 / 3) / 2)
    assert average_precision(np.ones(4), np.array([True, False, False, False])) == 0.25
