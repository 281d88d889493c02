"""People label the nodes that were guessed wrong. That must not undo the guesses that were right."""

import numpy as np
import pytest

from graphs import UNRELATED, Planted
from relax_core.learn.bias import corrections
from relax_core.learn.bias.diagnosis import NOTES, Kind
from relax_core.learn.views import past_graphs
from relax_producer import KnowledgeBase, label


def guessed(seed, strength=1.5):
    """Nodes whose priors are also their columns, so that a learner could turn the priors round."""
    planted = Planted(UNRELATED, nodes=600, seed=seed, share=0)
    priors = planted.priors(strength)
    task = planted.task(degree=1, priors=priors, kb="k", id=f"t{seed}")
    for node, row in zip(task["nodes"], priors.tolist(), strict=True):
        node |= dict(zip(("red", "green", "blue"), row, strict=True))
    return planted, task, np.flatnonzero(priors.argmax(axis=1) != planted.truth)


def give(planted, task, nodes):
    for k in nodes:
        task["nodes"][k]["label"] = int(planted.truth[k])


@pytest.mark.parametrize("count", [4, 12, 60])
def test_pinning_only_mistakes_leaves_the_rest_right(count):
    planted, task, wrong = guessed(0)
    before = planted.accuracy(label(task))
    KnowledgeBase("k").pin({int(k): str(planted.truth[k]) for k in wrong[:count]})
    result = label(task)
    assert planted.accuracy(result) > before > 0.7
    assert (NOTES[Kind.CORRECTIONS] in result.notes, {node.confidence for node in result.nodes if not node.known}) == (
        True,
        {None},
    )


@pytest.mark.parametrize("noticed", [True, False])
def test_one_graphs_corrections_do_not_spoil_the_next(monkeypatch, noticed):
    monkeypatch.setattr(past_graphs, "_earned", lambda *_: {})  # That check would hide most of the harm.
    if not noticed:
        monkeypatch.setattr(corrections, "_are_corrections", lambda *_, **__: False)
    (planted, first, wrong), (other, second, _) = guessed(0, strength=1), guessed(1, strength=1)
    for node in first["nodes"]:
        node["id"] = f"first {node['id']}"
    give(planted, first, wrong[:80])
    alone = other.accuracy(label(second | {"kb": None}))
    label(first | {"edges": [], "options": {"verdicts": True}})
    assert (other.accuracy(label(second)) > alone - 0.02) == noticed


def test_useless_priors_are_still_outvoted_by_pins_and_by_a_tasks_own_labels():
    planted, task, wrong = guessed(0, strength=0.01)
    for node, truth in zip(task["nodes"], planted.truth, strict=True):
        node["team"] = f"team {truth}"
    label(task)
    KnowledgeBase("k").pin({k: str(planted.truth[k]) for k in range(90)})
    assert planted.accuracy(label(task)) > 0.95
    give(planted, task, wrong[:25])
    assert planted.accuracy(label(task | {"kb": None})) > 0.8
