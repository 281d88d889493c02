"""What `auto` gains from past tasks."""

import dataclasses
import gc

import numpy as np
import pytest

from builders import learn, overlapping, task, write
from graphs import ALIKE, Planted
from relax_core.graph.propagation import Monitor
from relax_core.graph.sweep import unwatched
from relax_core.ingest.attributes import from_json
from relax_core.knowledge.reading import borrowing
from relax_core.knowledge.reading.borrowing import budget
from relax_core.learn.inputs.evidence import gather_evidence
from relax_core.learn.inputs.memory import Links
from relax_core.learn.solving import solve
from relax_core.learn.stack import past
from relax_core.learn.stack.context import Context
from relax_core.run import remember
from relax_core.stores.sqlite import SqliteStore


def test_tasks_about_other_nodes_take_nothing_from_a_node(relax, store):
    others = [task(f"n{k}=B", kb="k") for k in range(20)]
    name = write(task("a=A x b=B", "a-x", kb="k"), *others, task(priors={"x": {"A": 0.45}}, kb="k"))
    assert relax("label", name).labels == {"x": "A"}


def test_edges_are_borrowed_from_before_anything_was_known(relax, store):
    ran = relax("label", write(task("", "a-x b-y", kb="k"), task("a=A x b=B y", kb="k")))
    assert (ran.labels["x"], ran.labels["y"]) == ("A", "B")


def test_a_label_once_known_is_strong_evidence_and_spreads(store):
    learn(store, task("a=A b=B", kb="k"))
    result = learn(store, task("b", "a-x", priors={"a": {"B": 0.8}}, kb="k"))
    assert result.labels == {"b": "B", "a": "A", "x": "A"}
    assert not any(node.known for node in result.nodes)


def test_a_tasks_own_evidence_can_outweigh_counts(store):
    for number in range(6):
        learn(store, task(priors={"x": {"A": 0.9}}, kb="k", id=number))
    assert learn(store, task(priors={"x": {"B": 0.97}}, kb="k")).labels == {"x": "B"}


def test_a_task_run_again_is_solved_without_its_own_contribution(store):
    stream = [overlapping(k, pool=150, size=80, method="auto") for k in range(12)]
    *_, last = [learn(store, data) for data in stream]
    assert learn(store, stream[-1]) == last


def gain(planted, tasks, drift=False):
    """The last task's accuracy with memory, less that without."""
    store = SqliteStore(None)
    for make in tasks:
        if drift:
            planted.truth = planted.rng.permutation(planted.truth)
        data = make()
        result = learn(store, data | {"kb": "k"})
    return planted.accuracy(result) - planted.accuracy(learn(store, data))


def test_sparse_graphs_add_up():
    planted = Planted(ALIKE)
    assert gain(planted, [lambda: planted.task(degree=1.5)] * 6) > 0.25


def test_counts_carry_priors_when_nothing_is_known():
    planted = Planted(ALIKE)
    planted.known[:] = False
    assert gain(planted, [lambda: planted.task(degree=0, priors=planted.priors(1))] * 8) > 0.1


def test_memory_is_turned_down_when_labels_drift():
    planted = Planted(ALIKE)
    assert gain(planted, [planted.task] * 6, drift=True) > -0.02
    planted.known[:] = False
    assert gain(planted, [lambda: planted.task(priors=planted.priors(1))] * 6, drift=True) > -0.02


def test_nodes_that_are_always_known_do_not_make_memory_look_perfect():
    planted, store = Planted(np.eye(3) + 0.4, nodes=3000), SqliteStore(None)
    *_, result = [learn(store, planted.task(degree=2, kb="k")) for _ in range(4)]
    confidence = np.mean([node.confidence for node in result.nodes if node.label and not node.known])
    assert abs(confidence - planted.accuracy(result)) < 0.07


def test_a_hub_lends_only_what_the_budget_allows(store):
    learn(store, task("a=A b=B", " ".join(f"hub-n{k}" for k in range(3000)), kb="k"))
    small = from_json(task("", "hub-x", kb="k"))
    past = remember(small, store)[1].past
    assert 0 < len(past.links.source) <= budget(small) >= len(past.recent_links.source)


@pytest.mark.parametrize("has_changed", [False, True])
def test_expensive_sweeps_of_recent_edges_are_made_only_if_the_graph_has_changed(monkeypatch, has_changed):
    monkeypatch.setattr(borrowing, "RECENT_TASKS", 1)
    planted, store = Planted(ALIKE, nodes=600, share=0.6), SqliteStore(None)
    earlier = planted.edges(8, np.ones_like(ALIKE) if has_changed else None)
    learn(store, planted.task(kb="k", edges=earlier))
    learn(store, planted.task(8, kb="k"))
    monkeypatch.setattr(Context, "is_expensive", lambda *_: True)
    _, solution = solve(*remember(from_json(planted.task(8, kb="k")), store), explaining=True)
    assert "past edges" in solution.attributions.parts
    assert ("recent edges" in solution.attributions.parts) == has_changed


def test_a_solve_leaves_no_context_for_the_garbage_collector():
    planted = Planted(ALIKE, nodes=100)
    asked = remember(from_json(planted.task()), SqliteStore(None))
    solve(*asked)  # Compiling makes cycles of its own.
    gc.disable()
    try:
        before = sum(type(each) is Context for each in gc.get_objects())
        solve(*asked)
        assert sum(type(each) is Context for each in gc.get_objects()) == before
    finally:
        gc.enable()


def test_recent_edges_without_a_graph_of_their_own_count_once_among_past_ones(monkeypatch):
    monkeypatch.setattr(past, "has_recent_graph", lambda _: False)
    task_now, memory = remember(from_json(task("a=A b=B c d", "a-c b-d", kb="k")), _remembering("a-c", "a-c a-d"))
    recent = Links(np.int32([0, 0, 2, 2]), np.int32([2, 3, 3, 3]), np.full(4, 0.6))
    memory = dataclasses.replace(memory, past=dataclasses.replace(memory.past, recent_links=recent))
    context = Context.of(gather_evidence(task_now, memory), memory, Monitor(unwatched, 1))
    # a-c is of three tasks, and a-d, b-d and c-d are each of one.
    assert past.past_graph(context).graph.degree.tolist() == [4, 1, 4, 3]


def _remembering(*edges):
    store = SqliteStore(None)
    for each in edges:
        learn(store, task("a=A b=B", each, kb="k"))
    return store
