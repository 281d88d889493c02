"""What is learned from past tasks must earn its weight, so that their labels do no harm."""

import numpy as np
import pytest

from graphs import UNRELATED, Planted
from relax_producer import KnowledgeBase, label

NODES, COLUMNS = 600, 3


def product(seed, share=0.5, prior=1.0, telling=None, gap=2.5, known=0, shared=0):
    """A task with calibrated priors, and its true labels. Its first `shared` nodes are in other tasks too.

    Each column has two modes, `gap` apart. In the `telling` one they follow the label, and in the others chance.
    """
    rng = np.random.default_rng(seed)
    truth, modes = rng.random(NODES) < share, rng.random((NODES, COLUMNS)) < share
    truth[:shared] = np.arange(shared) % 2
    if telling is not None:
        modes[: shared or None, telling] = truth[: shared or None]
    chance = 1 / (1 + (1 - share) / share * np.exp(-prior * rng.normal(prior * (truth - 0.5))))
    nodes = [
        {"id": f"{k}" if k < shared else f"{seed} {k}", "prior": {"yes": chance[k]}}
        | {f"column {c}": value for c, value in enumerate(row)}
        | ({"label": "yes" if truth[k] else "no"} if k < known else {})
        for k, row in enumerate(rng.normal(gap * modes))
    ]
    return {"kb": "k", "labels": ["no", "yes"], "nodes": nodes, "options": {"verdicts": True}}, truth


def gain(past, today, first=0):
    """In the mean of the labels' recalls, from the `first` node on."""

    def recall(task):
        found = np.array([node.label == "yes" for node in label(task).nodes])[first:]
        return (found[truth].mean() + 1 - found[~truth].mean()) / 2

    for task, _ in past:
        label(task)
    task, truth = today[0], today[1][first:]
    return recall(task) - recall(task | {"kb": None})


@pytest.mark.parametrize("tasks", [1, 3])
def test_a_column_that_tells_in_every_task_outvotes_a_weak_prior(tasks):
    past = [product(seed, telling=0, known=120) for seed in range(tasks)]
    assert gain(past, product(9, telling=0)) > 0.1


def test_a_column_that_tells_only_within_a_task_does_not():
    # The labels come as pins, so no task leaves out-of-fold scores by which the blend could check the learners.
    for task, truth in (product(seed, prior=0.7, telling=seed) for seed in range(2)):
        label(task)
        KnowledgeBase("k").pin({task["nodes"][k]["id"]: "yes" if truth[k] else "no" for k in range(120)})
    assert gain([], product(9, prior=0.7)) > -0.01


def test_a_rare_label_is_not_counted_as_rare_twice():
    past = [product(seed, 0.15, 1.5, telling=0, gap=1, known=140) for seed in range(3)]
    assert gain(past, product(9, 0.15, 1.5, telling=0, gap=1)) > 0.01


def test_nodes_that_were_known_elsewhere_train_no_unchecked_learner():
    past = [product(seed, known=60, shared=60) for seed in range(2)]
    assert gain(past, product(9, prior=0.7, telling=0, gap=4, shared=60), first=60) > -0.01


@pytest.mark.parametrize(
    ("verdicts", "dated", "expected"), [(True, False, "A"), (False, False, "B"), (True, True, "B")]
)
def test_only_verdicts_without_dates_are_not_replaced_by_the_latest(verdicts, dated, expected):
    for day, given in enumerate(["A", "A", "B", None], 1):
        node = {"id": "x", "label": given, "prior": {"A": 0.6, "B": 0.4}}
        task = {"kb": "k", "id": str(day), "nodes": [node], "options": {"verdicts": verdicts}}
        result = label(task | ({"time": f"2024-01-0{day}"} if dated else {}))
    assert result.labels == {"x": expected}


def test_a_label_that_verdicts_passed_over_is_not_ruled_out():
    def guessed(seed, judged):
        planted = Planted(UNRELATED, nodes=NODES, seed=seed, share=0)
        priors = planted.priors(2)
        task = planted.task(degree=1, priors=priors, kb="k", id=f"t{seed}", options={"verdicts": True})
        for k in np.flatnonzero(planted.truth != 2)[:judged]:
            task["nodes"][k] |= {"label": int(planted.truth[k])}
        for node in task["nodes"] if judged else ():
            node["id"] = f"{seed} {node['id']}"
        return planted, task | {"edges": []}

    for seed in range(3):
        label(guessed(seed, 80)[1])
    planted, task = guessed(9, 0)
    assert planted.accuracy(label(task)) > planted.accuracy(label(task | {"kb": None})) - 0.01
