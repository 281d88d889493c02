"""The review queue, labelling again, and a node's reasons."""

import dataclasses

import numpy as np
import polars as pl
import pytest

from builders import overlapping, task
from graphs import UNLIKE, UNRELATED, Planted
from logs import DAILY, made_log
from relax_core import run
from relax_core.explain.review.order import most_telling
from relax_core.ingest.attributes import from_json
from relax_core.knowledge.reading import browsing
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table import reading
from relax_producer import KnowledgeBase, NotFound, label, label_tasks, read_tasks

CHAIN = task("a=A b=B", "a-x x-z b-y", kb="k")


def reasons(node, stance=...):
    return " ".join(reason.text for reason in KnowledgeBase("k").node(node).reasons if stance in (..., reason.stance))


def contributions(store):
    snapshot = Snapshot(store, "k")
    return [found.to_bytes() for _, found in snapshot.each(snapshot.entries())]


def test_doubt_that_reaches_others_comes_first_and_linked_nodes_are_kept_apart():
    leaves = " ".join(f"{hub}-{hub}{k}" for hub, count in (("big", 5), ("twin", 4), ("small", 3)) for k in range(count))
    given = from_json(task("a=A b=B", f"{leaves} big-twin a-alone a-sure"))
    p = np.where((given.ids == "sure").to_numpy()[:, None], [0.9, 0.1], [0.5, 0.5])
    result = dataclasses.replace(run.run(given, None), probabilities=p)
    order = given.ids.gather(most_telling(given.edges, result)).to_list()
    assert (order[:3], order[-1], len(order)) == (["big", "small", "twin"], "sure", len(given.ids) - 2)


def test_the_queue_pages_past_pins_and_tells_of_clashes(store):
    label(overlapping(0, size=30, method="auto"))
    kb = KnowledgeBase("k")
    order = [node.id for node in kb.queue(100).nodes]
    known = next(node for node in overlapping(0, size=30)["nodes"] if node.get("label") == "A")["id"]
    kb.pin({known: "B"})
    label(overlapping(0, size=30, method="auto"), replace=True)
    kb.pin({order[1]: "A"})
    assert [node.id for node in kb.queue(2, after=order[0]).nodes] == order[2:4]
    assert [node.id for node in kb.queue(2, after=order[1]).nodes] == order[2:4]
    queue = kb.queue()
    assert (queue.left, queue.new_verdicts, queue.clashes) == (len(order) - 1, 1, 1)
    assert dict(queue.first_clashes[0]) == {"id": known, "pin": "B", "label": "A"}
    assert ("another label afterwards" in reasons(known), kb.node(known).pinned) == (True, False)
    beside = kb.node(kb.node(known).neighbours[0].id).neighbours
    assert [other.label for other in beside if other.id == known] == ["A"]
    kb.pin({order[0]: "unlisted"}, new_label=True)
    assert (kb.queue().clashes, "list of labels lacks it" in reasons(order[0])) == (2, True)


def test_clearing_a_node_of_a_small_ranking_leaves_it_a_ranking():
    label(task("a=fraud", "a-x x-y y-z p-q", labels=None, kb="k", options={"rank": "fraud"}))
    kb = KnowledgeBase("k")
    kb.pin({"x": "not fraud"})
    assert kb.label_again().ordered_only
    assert [node.id for node in kb.queue().nodes] == list("yzpq")
    assert "its distance from confirmed nodes" in reasons("q", "against")


@pytest.mark.parametrize("time", [None, "2026-01-01"])
def test_labelling_again_reaches_every_reader_and_can_be_undone(store, time):
    label(CHAIN | {"time": time})
    kb, before = KnowledgeBase("k"), contributions(store)
    kb.pin({"x": "B"})
    assert kb.label_again().model().labels["z"] == kb.latest().model().labels["z"] == "B"
    kb.export("k.zip")
    KnowledgeBase.import_("k.zip", "copy")
    for each in (kb, KnowledgeBase("copy")):
        assert each.seen("z").label == each.node("z").newest.label == each.labels().filter(node="z")["label"][0] == "B"
        assert (each.queue().stale, each.show().tasks, each.check().ok) == (False, 1, True)
    assert (contributions(store) == before) == bool(time)  # No verdict reaches the past.
    kb.unpin("x")
    assert (kb.queue().stale, kb.node("x").newest.outdated) == (True, True)
    kb.label_again()
    assert [node.label for node in kb.get("x", "z")] == ["A", "A"]


def test_a_log_that_has_ended_is_ranked_again_and_the_nightly_run_keeps_that(store):
    log, cases = made_log(0, days=4)
    days, kb = list(read_tasks(log, nodes=cases, rank="fraud", **DAILY)), KnowledgeBase("k")
    label_tasks(days)
    before, order = contributions(store), [node.id for node in kb.queue(100).nodes]
    kb.pin({order[-1]: "fraud", order[0]: "not fraud"})
    again = kb.label_again().frame()["node"].to_list()
    assert set(again) == set(order[1:-1])
    assert again != order[1:-1]
    label_tasks(days)
    assert ([node.id for node in kb.queue(100).nodes], kb.queue().stale, contributions(store)) == (again, False, before)
    linked = next(other.id for other in kb.node(order[-1]).neighbours if other.id in again)
    assert order[-1] in reasons(linked, "for")


def test_a_task_that_comes_while_labelling_again_stays_the_newest(store, monkeypatch):
    label(CHAIN | {"id": "old"})
    solve = run.solve

    def overtaken(*arguments, **keywords):
        monkeypatch.setattr(run, "solve", solve)
        label(task("a=A", "a-q", kb="k", id="new"))
        return solve(*arguments, **keywords)

    monkeypatch.setattr(run, "solve", overtaken)
    kb = KnowledgeBase("k")
    assert (kb.label_again().summary.id, kb.queue().task, kb.show().latest[-1].id) == ("old", "new", "new")


def test_a_node_is_looked_up_and_its_past_is_told(store):
    for name, edges in (("mon", "a-x"), ("tue", "a-x"), ("wed", "b-x:9 x-y")):
        label(task("a=A b=B" + " x=B" * (name == "wed"), edges, kb="k", id=name))
    label(task("b=B", "b-y", kb="k", id="thu"))
    kb = KnowledgeBase("k")
    x, y = kb.node("x"), kb.node("y")
    spells = [(spell.label, spell.known, spell.first_task, spell.last_task) for spell in x.history]
    assert (spells, x.newest) == ([("B", True, "wed", "wed"), ("A", False, "mon", "tue")], None)
    assert {(n.id, n.label) for n in x.neighbours} == {("a", "A"), ("b", "B"), ("y", "B")}
    assert {(n.id, n.past, n.known) for n in y.neighbours} == {("b", False, True), ("x", True, True)}
    assert "Its one neighbour in the task thu has the label “B”, from the input." in reasons("y")
    kb.erase("x")
    assert [n.id for n in kb.node("y").neighbours] == ["b"]
    with pytest.raises(NotFound):
        kb.node("x")


def test_reasons_name_the_column_that_tells_and_not_those_that_do_not():
    planted = Planted(UNRELATED, nodes=400, share=0.5)
    features = {"plan": [f"plan {y}" for y in planted.truth], "noise": planted.rng.normal(size=400)}
    features["about"] = [f"some words on topic{y} and w{k % 37} {k}" for k, y in enumerate(planted.truth)]
    label(planted.graph(pl.DataFrame(features), kb="k"))
    nodes = np.flatnonzero(~planted.known)[:20]
    for node, y in zip(nodes, planted.truth[nodes], strict=True):
        said, alike = reasons(node, "for"), np.count_nonzero(planted.known & (planted.truth == y))
        assert f"“plan {y}”. Of the {alike} labelled nodes with that value, the input gives “{y}” to {alike}." in said
        assert f"“topic{y}”" in said
        assert "columns" in said.split("Its label rests")[1]
    assert sum("noise" in reasons(node) for node in nodes) <= 2


def test_where_neighbours_differ_one_of_another_label_is_for():
    planted = Planted(UNLIKE, nodes=400, share=0.4)
    label(planted.task(kb="k"))
    node = KnowledgeBase("k").node(KnowledgeBase("k").queue(150).nodes[-1].id)
    assert {n.label == node.label for n in node.neighbours if n.stance == "for"} == {False}
    assert node.reasons[0].text.startswith(f"It is linked to {node.neighbours[0].id}, ")


def test_search_and_census_see_every_task(slicing, monkeypatch):
    monkeypatch.setattr(reading, "_PAGES_AT_ONCE", 1)
    names = [f"Some/long-name-that-takes-three-rows-{k}" for k in range(3000)]
    for half in (names[:1500], names[1500:]):
        label(task("a=A b=B", kb="k") | {"edges": [{"source": "a", "target": name} for name in half]})
    kb = KnowledgeBase("k")
    assert sorted(kb.search("some/LONG", 5000)) == sorted(names)
    assert kb.search("rows-29", 2) == [names[29], names[290]]
    assert [tuple(dict(row).values()) for row in kb.census().counts] == [("A", 3001, 1), ("B", 1, 1)]
    monkeypatch.setattr(browsing, "_CENSUS_ROWS", 3000)
    assert (kb.census().estimated, kb.census().nodes) == (True, pytest.approx(3002, rel=0.1))
