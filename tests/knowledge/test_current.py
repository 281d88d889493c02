"""What a node's label is today: `relax kb get`, `labels` and `latest`, and which known label wins."""

from datetime import UTC, datetime

import polars as pl
import pytest

from builders import learn, task, write
from relax_core import run
from relax_core.knowledge.stored import keys
from relax_core.knowledge.table import records
from relax_core.knowledge.upkeep import compaction
from relax_producer import InputError, KnowledgeBase, NotFound, label

MONDAY = task("a=A b=B alone", "a-x x-y y-b a-y", kb="k", id="monday", time="2026-03-02")


def test_get_gives_the_latest_label_with_its_probability_task_and_time(relax, store):
    solved = relax("label", write(MONDAY)).nodes
    x, a, alone, stranger = relax("kb", "get", "k", "x", "a", "alone", "stranger").lines
    assert x == {
        **{"id": "x", "seen": True, "label": "A", "probability": solved["x"]["probabilities"]["A"]},
        **{"task": "monday", "time": "2026-03-02T00:00:00Z"},
        **dict.fromkeys(("known", "known_task", "known_time", "pin", "pin_time")),
    }
    assert (a["probability"], a["known"], a["known_task"], a["known_time"]) == (1, "A", "monday", x["time"])
    assert [(n["seen"], n["label"], n["task"]) for n in (alone, stranger)] == [
        (True, None, "monday"),
        (False, None, None),
    ]
    relax("kb", "get", "other", "x", status=2)


def test_latest_goes_by_the_tasks_own_time_and_falls_back_after_forget(store):
    kb = KnowledgeBase("k")
    for name, day, given in (("later", 9, "B"), ("earlier", 1, "A")):
        label(task(f"x={given}", kb="k", id=name, time=f"2026-03-0{day}"))
    assert [(node.label, node.task) for node in kb.get("x")] == [("B", "later")]
    kb.forget("later")
    assert [(node.label, node.known, node.task) for node in kb.get("x")] == [("A", "A", "earlier")]


def test_a_pin_is_todays_label_until_a_later_task_knows_better(store):
    kb, before = KnowledgeBase("k"), datetime.now(UTC).replace(microsecond=0)
    label(MONDAY)
    kb.pin({"x": "B", "unseen": "A"})
    label(task("x", kb="k"))
    x, unseen = kb.get("x", "unseen")
    assert (x.label, x.pin, x.task, unseen.seen, unseen.label) == ("B", "B", None, True, "A")
    assert before <= x.pin_time == x.time <= datetime.now(UTC)
    label(task("x=A", kb="k", id="wiser"))
    assert [(node.label, node.task, node.pin) for node in kb.get("x")] == [("A", "wiser", "B")]


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx", "jsonl"])
def test_labels_lists_every_node(relax, store, ending):
    label(MONDAY | {"edges": [*MONDAY["edges"], {"source": "a", "target": "=1+1 " + "é" * 40}]})
    expected = {"=1+1 " + "é" * 40: "A", "a": "A", "alone": None, "b": "B", "x": "A", "y": "A"}
    assert [(line["node"], line["label"]) for line in relax("kb", "labels", "k").lines] == list(expected.items())
    assert relax("kb", "labels", "k", "-o", f"out.{ending}").lines == [{"name": "k", "nodes": 6}]
    if ending in ("csv", "parquet"):
        table = pl.read_csv("out.csv", try_parse_dates=True) if ending == "csv" else pl.read_parquet("out.parquet")
        assert table.row(1)[:5] == ("a", "A", 1, "monday", datetime(2026, 3, 2, tzinfo=UTC))


@pytest.mark.parametrize(("earlier", "between"), [(3, 12), (60, 0), (60, 12)])
def test_a_later_known_label_outranks_any_number_of_earlier_ones_however_long_ago(store, earlier, between):
    for number in range(earlier):
        learn(store, task("x=A b=B", kb="k", id=number))
    learn(store, task("x=B a=A", kb="k"))
    for number in range(between):
        learn(store, task(f"u{number}=A v{number}=B", kb="k"))
    assert learn(store, task("x", kb="k")).labels == {"x": "B"}
    assert learn(store, task("", "x-y a-z", kb="k")).labels == {"x": "B", "y": "B", "a": "A", "z": "A"}


def test_the_newest_tasks_result_is_kept_as_it_was_last_solved(relax, store):
    name = write(MONDAY, task("a=A b=B", "b-z", kb="k", time="2026-03-01"))
    first = relax("label", name).out.splitlines()[0]
    assert relax("kb", "latest", "k").out.strip() == first
    ranked = relax("label", name, "--rank", "B", "--top", 2).out.splitlines()[0]
    assert relax("kb", "latest", "k").out.strip() == ranked != first
    KnowledgeBase("k").forget("monday")
    with pytest.raises(NotFound, match="Label a task first"):
        KnowledgeBase("k").latest()


def test_two_ids_with_one_key_are_refused_and_never_joined(store, monkeypatch):
    real = keys.Keys.of

    def weak(ids):
        found = real(ids)
        found.key[ids.is_in(["x", "twin"]).to_numpy()] = 7
        return found

    monkeypatch.setattr(keys.Keys, "of", weak)
    learn(store, MONDAY)
    for nodes in ("x twin", "twin"):
        with pytest.raises(InputError, match="same 64-bit hash"):
            learn(store, task(nodes, kb="k"))


def test_an_older_task_never_stands_in_for_the_newest(store):
    kb = KnowledgeBase("k")
    for name, day in (("middle", 5), ("last", 9)):
        label(task("x=A", kb="k", id=name, time=f"2026-03-0{day}"))
    label(task("x=B", kb="k", id="last", time="2026-03-01"), replace=True)
    label(task("x=B", kb="k", id="early", time="2026-03-02"))
    with pytest.raises(NotFound):
        kb.latest()


def test_a_task_that_comes_again_outlives_a_merge_during_its_solve(store, slicing, monkeypatch):
    learn(store, first := MONDAY | {"options": {"method": "classic"}})
    solve = run.solve

    def overtaken(*arguments, **keywords):
        monkeypatch.setattr(run, "solve", solve)
        records.forget_cached()  # What follows stands for another process.
        learn(store, task("a=A b=B", "b-z", kb="k", id="other"))
        compaction.merge_all(store, "k")
        store.collect("k")
        return solve(*arguments, **keywords)

    monkeypatch.setattr(run, "solve", overtaken)
    assert learn(store, first).labels["x"] == "A"
    assert KnowledgeBase("k").latest().summary.id == "other"
