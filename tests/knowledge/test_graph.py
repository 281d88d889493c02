"""The current graph: the latest large task with the small ones since."""

import dataclasses
import io

import numpy as np
import polars as pl
import pytest

from builders import learn, task
from in_thread import with_a_worker
from logs import DAILY, day
from readers import agreed
from relax_core import run
from relax_core.ingest.attributes import from_json
from relax_core.knowledge.reading import graph
from relax_core.knowledge.stored import inputs
from relax_core.knowledge.stored.draft import edit
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.writing import archive
from relax_core.settings import Settings
from relax_producer import KnowledgeBase, NotFound, label, read_tasks
from relax_producer.api.local_client import LocalClient

SIDES = [f"{side}{k}" for side in "ab" for k in range(15)]
EVERYONE = [*SIDES, "a", "b", "lone", "twin", "x", "y"]


def large(name="large", **keys):
    """Two stars, and a pair that nothing reaches."""
    edges = " ".join(f"{node[0]}-{node}" for node in SIDES)
    return task("a=A b=B", f"{edges} lone-twin", kb="k", id=name, **keys)


def small(node, others, **keys):
    return task(
        node, " ".join(f"{node.partition('=')[0]}-{other}" for other in others.split()), kb="k", id=node, **keys
    )


def members(store, kb="k"):
    return [member.id for member in graph.current_graph(Snapshot(store, kb)).members]


def kept_records(store):
    return sum(name.startswith("input-") for name in store.records("k"))


@pytest.fixture
def kb(store):
    for data in (large(), small("x", "a1"), small("y", "x")):
        learn(store, data)
    yield (found := KnowledgeBase("k"))
    assert found.check().ok


def test_review_covers_all_of_it_and_latest_is_the_newest_task(kb):
    queue = kb.queue(100)
    assert (queue.task, queue.later_tasks, kb.latest().summary.id) == ("large", 2, "y")
    assert {node.id for node in queue.nodes} == set(EVERYONE) - {"a", "b"}
    assert [kb.node(name).newest.task for name in ("b1", "a1", "x", "y")] == ["large", "large", "x", "y"]
    assert {(each.id, each.past) for each in kb.node("x").neighbours} == {("a1", False), ("y", False)}


def test_a_node_that_an_edge_only_names_keeps_its_label_and_counts(kb, store):
    before = kb.get("a1"), kb.show("a1").nodes, kb.node("a1").newest.probabilities, kb.node("a1").history
    for number in range(3):
        learn(store, small(f"z{number}=B", "a1"))
    assert (kb.get("a1"), kb.show("a1").nodes, kb.node("a1").newest.probabilities, kb.node("a1").history) == before
    assert kb.node("a1").neighbour_count == 5
    kb.erase("a1")
    assert "a1" not in kb.search("a1")


def test_a_row_a_prior_classic_and_a_large_task_each_label_it_anew(kb, store):
    listed = from_json(small("listed", "a1"))
    run.run(dataclasses.replace(listed, has_row=np.ones(2, bool)), store)
    learn(store, small("prior", "a2", priors={"a2": {"A": 0.9}}))
    learn(store, small("classic", "a3", options={"method": "classic"}, priors={"classic": {"A": 0.9}}))
    assert [node.task for node in kb.get("a1", "a2", "a3")] == ["listed", "prior", "classic"]
    learn(store, large("next"))
    assert (kb.get("a4")[0].task, members(store), kept_records(store)) == ("next", ["next"], 1)


def test_label_again_reaches_every_task_and_outlasts_later_ones(kb, store):
    learn(store, task("", "far-lone", kb="k", id="far"))
    kb.pin({"twin": "B", "a2": "B"})
    assert kb.queue().stale
    again = kb.label_again().model().labels
    assert (again["lone"], again["far"], again["a2"], kb.queue().stale) == ("B", "B", "B", False)
    assert (kb.latest().summary.id, kb.latest().model().labels) == ("far", {"far": "B", "lone": "B"})
    assert agreed(kb, again) == again
    learn(store, small("late", "lone"))
    kb.forget("y")
    del again["y"]
    assert agreed(kb, again) == again


def test_label_again_keeps_a_label_that_a_small_task_gave_after_a_pin(kb, store):
    kb.pin({"b1": "B"})
    learn(store, task("b1=A", kb="k", id="wiser"))
    learn(store, task("b1", kb="k", id="guess"))
    assert "b1" not in [node.id for node in kb.queue(100).nodes]
    assert kb.label_again().model().labels["b1"] == agreed(kb, EVERYONE)["b1"] == "A"


@pytest.mark.parametrize(
    ("meanwhile", "expected", "solves"),
    [
        (lambda kb, store: learn(store, small("z", "y")), {"x", "y"}, 1),
        (lambda kb, store: kb.forget("y"), {"x"}, 2),
        (lambda kb, store: kb.erase("x"), {"y"}, 2),
    ],
)
def test_label_again_starts_over_unless_only_small_tasks_came(kb, store, monkeypatch, meanwhile, expected, solves):
    solve, sizes = run.solve, []

    def overtaken(given, *arguments, **keywords):
        if given.id == "large":
            sizes.append(given.size)
            if len(sizes) == 1:
                meanwhile(kb, store)
        return solve(given, *arguments, **keywords)

    monkeypatch.setattr(run, "solve", overtaken)
    assert ({"x", "y", "z"} & set(kb.label_again().ids), len(sizes)) == (expected, solves)


def test_a_ranking_takes_in_the_new_nodes(store):
    options, kb = {"rank": "B", "top": 20}, KnowledgeBase("k")
    learn(store, large(options=options))
    learn(store, small("x", "b", options=options, priors={"x": {"B": 0.999}}))
    for _ in range(2):
        queue = [node.id for node in kb.queue(100).nodes]
        assert (len(queue), {"x", "b1"} <= set(queue)) == (20, True)
        kb.label_again()


def test_without_its_large_task_it_is_the_small_ones(kb, store):
    kb.keep(tasks=2)
    learn(store, small("z", "y"))
    assert (members(store), kept_records(store), set(kb.label_again().ids)) == (["y", "z"], 2, {"x", "y", "z"})
    kb.export("k.zip")
    KnowledgeBase.import_("k.zip", "copy")
    learn(store, small("w", "z") | {"kb": "copy"})
    assert members(store, "copy") == ["z", "w"]


def test_a_forgotten_large_task_no_longer_makes_others_small(kb, store):
    kb.forget("large")
    assert members(store) == ["x", "y"]
    learn(store, small("z", "y"))
    assert (members(store), kept_records(store)) == (["z"], 1)
    kb.forget("z")
    with pytest.raises(NotFound):
        kb.queue()


def test_it_goes_by_the_tasks_own_times(store):
    learn(store, large(time="2026-03-05"))
    for node, date in (("x", 9), ("early", 1), ("y", 7)):
        learn(store, small(node, "a1", time=f"2026-03-0{date}"))
    assert members(store) == ["large", "y", "x"]
    learn(store, large("middle", time="2026-03-08"))
    assert (members(store), kept_records(store)) == (["middle", "x"], 2)
    learn(store, large("x", time="2026-03-09"), replace=True)
    assert (members(store), kept_records(store)) == (["x"], 1)


def test_erase_reaches_the_columns_of_every_kept_input(kb, store):
    learn(store, task(kb="k", id="w") | {"nodes": [{"id": "w", "referrer": "lone, twin"}]})
    learn(store, small("z", "y"))
    kb.erase("lone")
    assert kb.node("w").columns == {"referrer": "twin"}
    snapshot = Snapshot(store, "k")
    assert not any(b"lone" in data for data in inputs.raw(snapshot, inputs.current(snapshot)))


def test_an_export_has_all_of_it(kb, store):
    kb.pin({"twin": "B"})
    kb.label_again()
    archive.export(store, "k", stream := io.BytesIO())
    archive.restore(store, stream, "copy", None)
    copy = KnowledgeBase("copy")
    assert (copy.queue(100).nodes, copy.get(*EVERYONE)) == (kb.queue(100).nodes, kb.get(*EVERYONE))


def test_a_lost_input_is_found_and_its_task_leaves_the_graph(kb, store):
    edit(store, "k", lambda draft: draft.dead.append(inputs.current(draft.snapshot)[1].record))
    store.collect("k")
    assert kb.check(repair=True).damaged_records == 1
    assert members(store) == ["large", "y"]


def test_the_server_reads_only_the_tasks_that_are_new(kb, store, monkeypatch):
    read, counts = inputs.read, []
    kb.queue()
    monkeypatch.setattr(inputs, "read", lambda snapshot, kept: counts.append(len(kept)) or read(snapshot, kept))
    learn(store, small("z", "y"))
    assert (kb.queue().later_tasks, kb.node("z").newest.task, counts) == (3, "z", [1])
    kb.keep(tasks=3)
    kb.queue()
    learn(store, small("w", "z"))
    assert (kb.queue().task, counts) == ("y", [1, 3, 1])


def test_a_short_last_period_extends_the_day_before_until_it_is_full(store):
    def night(*days):
        rows = [(node[0], node, day(number + 0.5)) for number, nodes in enumerate(days) for node in nodes]
        cases = pl.DataFrame({"id": ["a", "b"], "label": ["A", "B"], "known_from": [day(0)] * 2})
        for period in read_tasks(pl.DataFrame(rows, ["source", "target", "time"], orient="row"), nodes=cases, **DAILY):
            label(period, store=store)
        return len(members(store))

    kb = KnowledgeBase("k")
    assert [night(SIDES, ["anew"]) for _ in range(2)] == [2, 2]
    kb.pin({"b1": "A"})
    again = kb.label_again().model().labels
    assert (again["anew"], again["b1"], again["b2"], agreed(kb, again)) == ("A", "A", "B", again)
    assert (night(SIDES, ["anew", *SIDES]), kept_records(store), kb.check().ok) == (1, 1, True)


def test_a_large_task_of_format_2_has_its_size_only_in_the_table(store):
    learn(store, large())
    edit(store, "k", lambda draft: draft.set(latest=draft.snapshot.head.latest._replace(size=0)))
    learn(store, small("x", "a1"))
    assert members(store) == ["large", "x"]


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("redis", marks=pytest.mark.server)])
def test_a_job_labels_it_again(kind, request):
    if kind == "redis":
        request.getfixturevalue("on_redis")
    with (with_a_worker if kind == "redis" else LocalClient)(Settings.load()) as client:
        for data in (large(), small("x", "lone")):
            label(data)
        (kb := KnowledgeBase("k")).pin({"twin": "B"})
        assert client.result(client.label_again("k"), timeout=60).labels["x"] == kb.get("x")[0].label == "B"
