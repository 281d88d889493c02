"""`relax kb keep`."""

from datetime import UTC, datetime

import pytest

from builders import learn, overlapping, task, write
from relax_core.ingest.attributes import from_json
from relax_producer import KnowledgeBase, label


def day(number, nodes="a=A b=B", **keys):
    return task(nodes, f"a-x{number}", kb="k", id=f"day{number}", time=f"2026-03-{number:02}") | keys


def tasks():
    return [found.id for found in KnowledgeBase("k").show().latest]


def test_days_count_back_from_the_newest_task_and_never_from_later_than_now(relax, store, slicing):
    relax("label", write(*map(day, range(1, 6))))
    assert relax("kb", "keep", "k", "--days", 2).lines[0]["tasks"] == 3
    label(day(7))
    assert tasks() == ["day5", "day7"]
    assert [node.seen for node in KnowledgeBase("k").get("x4", "x5")] == [False, True]
    relax("kb", "keep", "k", "--days", 36500)
    label(from_json(day(8)).changed(time=datetime(2626, 3, 8, tzinfo=UTC)))  # as an earlier release let it in
    assert tasks() == ["day5", "day7", "day8"]


@pytest.mark.parametrize("timed", [True, False])
def test_a_task_that_has_left_is_not_learned_again(relax, store, timed):
    stream = [day(number, **({} if timed else {"time": None})) for number in range(1, 5)]
    label(stream[0])
    KnowledgeBase("k").keep(tasks=2)
    relax("label", write(*stream))
    assert "older than the knowledge base's window" in relax("label", write(stream[0], stream[1])).err
    assert tasks() == ["day3", "day4"]
    KnowledgeBase("k").keep(forever=True)
    label(stream[0], replace=True)
    assert len(tasks()) == 3


def test_a_late_task_from_before_the_window_pushes_none_out(store):
    for number in (5, 6):
        label(day(number))
    KnowledgeBase("k").keep(tasks=2)
    assert (label(day(1)).labels["x1"], tasks()) == ("A", ["day5", "day6"])


def test_known_labels_outlast_their_task_name_it_and_go_with_it(store):
    kb = KnowledgeBase("k")
    for number, nodes in enumerate(["a=A b=B crook=A thief=A", "a=A crook=B", "a=A b=B"], 1):
        label(day(number, nodes))
    kb.keep(tasks=1)
    assert [(n.label, n.known_task) for n in kb.get("crook", "thief")] == [("B", "day2"), ("A", "day1")]
    assert label(task("", "crook-p thief-q", kb="k", learn=False)).labels.items() >= {("p", "B"), ("q", "A")}
    assert kb.forget("day2") == kb.forget(before=datetime(2026, 3, 3)) == 1
    assert [node.seen for node in kb.get("crook", "thief")] == [False, False]
    assert kb.check().ok


def test_size_levels_off(store):
    sizes = []
    for number in range(400):
        learn(store, overlapping(number))
        KnowledgeBase("k").keep(tasks=20) if not number else sizes.append(KnowledgeBase.list()[0].bytes)
    assert max(sizes[300:]) < 1.1 * max(sizes[50:150]) < 40 * sizes[0]


@pytest.mark.parametrize(
    "flags", [[], ["--days", 1, "--tasks", 1], ["--days", 0], ["--days", "nan"], ["--days", "inf"], ["--tasks", -1]]
)
def test_a_window_that_makes_no_sense_is_refused(relax, flags):
    label(day(1))
    relax("kb", "keep", "k", *flags, status=2)
    assert KnowledgeBase("k").show().model_dump().items() >= {("keep_days", None), ("keep_tasks", None), ("tasks", 1)}


def test_the_queue_keeps_to_the_window_and_takes_a_task_that_has_left_as_done(relax, client, workers):
    workers()
    label(day(1))
    KnowledgeBase("k").keep(tasks=2)
    name = write(*(day(number, time=None) for number in range(2, 7)))
    assert [line["kb"]["tasks"] for line in relax("submit", name, "--wait", "--ordered").lines] == [1, 2, 2, 2, 2]
    relax("submit", name, "--wait", "--ordered")
    assert (tasks(), client.overview().totals) == (["day5", "day6"], {"done": 5})
