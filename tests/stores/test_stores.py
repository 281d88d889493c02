"""The contract of a knowledge base. Every test runs on SQLite and on Redis."""

import gc
import sqlite3
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from builders import classic, learn, overlapping, stored, tally, write
from relax_core.errors import InputError, StoreError, TaskConflict
from relax_core.ingest.attributes import from_json
from relax_core.knowledge.reading.inspect import describe
from relax_core.knowledge.table import records
from relax_core.opening import open_store
from relax_core.run import commit_here, run
from relax_core.settings import Settings
from relax_core.stores import redis
from relax_core.stores.sqlite import SqliteStore
from relax_producer import KnowledgeBase

POOL = [f"n{k}" for k in range(60)]


def test_counts_are_the_sum_of_the_tasks(store, slicing):
    solved = [(data, learn(store, data).labels) for data in map(overlapping, range(8))]
    assert stored(store, POOL) == tally(solved)
    assert describe(store, "k").tasks == 8


def test_a_task_run_again_is_solved_without_its_own_contribution(store, slicing):
    *_, last = [learn(store, overlapping(k, pool=20)) for k in range(5)]
    before = stored(store, POOL, own=True)
    assert learn(store, overlapping(4, pool=20)) == last
    assert stored(store, POOL, own=True) == before


def test_other_content_is_refused_unless_it_replaces(store, slicing):
    first, second, other = overlapping(1, pool=20), overlapping(2, pool=20), overlapping(3, pool=20, id="t2")
    kept = learn(store, first).labels
    expected = learn(store, other | {"learn": False})
    learn(store, second)
    before = stored(store, POOL)
    with pytest.raises(TaskConflict):
        learn(store, other)
    assert stored(store, POOL) == before
    assert learn(store, other, replace=True) == expected
    assert stored(store, POOL) == tally([(first, kept), (other, expected.labels)])


def test_other_options_do_not_count_a_graph_twice(store):
    for sweeps in (5, 50):
        learn(store, classic("a=A b=B", "a-x", kb="k", options={"max_iterations": sweeps}))
    assert describe(store, "k", ["x"]).nodes["x"].counts == {"A": 1}


def test_no_learn_recalls_and_changes_nothing(store):
    learn(store, classic("a=A b=B", "a-x", kb="k"))
    assert learn(store, classic("x", kb="k", learn=False)).labels == {"x": "A"}
    assert describe(store, "k").tasks == 1


def test_labels_are_matched_by_name(store):
    learn(store, classic("a=A b=B", "a-x b-y", kb="k"))
    assert learn(store, classic("x y", kb="k", labels=["C", "B"], learn=False)).labels == {"x": None, "y": "B"}
    inherited = learn(store, classic("x c=C", kb="k", labels=None))
    assert list(inherited.nodes[0].probabilities) == ["A", "B", "C"]


@pytest.mark.parametrize("name", ["k:node:x", "k*", "%6B", "ké '\"\\", "{kb}"])
def test_names_are_only_text(store, name):
    learn(store, classic("a=A b=B", "a-x", kb="k"))
    odd = {"nodes": [{"id": name, "label": name}, {"id": "b", "label": "B"}], "kb": name, "id": name}
    assert learn(store, odd | {"edges": [{"source": name, "target": "x"}]}).kb.tasks == 0
    assert describe(store, name, ["x"]).nodes["x"].counts == {name: 1}
    KnowledgeBase(name).drop()
    assert store.names() == ["k"]
    assert describe(store, "k", ["x"]).nodes["x"].counts == {"A": 1}


def test_a_task_that_loses_a_race_for_its_id_is_not_counted(store):
    data = classic("a=A b=B", "a-x", kb="k", id="t")

    def overtaken(result, change):
        if change and change.new:
            learn(store, data)
            commit_here(result, change)

    run(from_json(data), store, commit=overtaken)
    assert describe(store, "k", ["x"]).nodes["x"].counts == {"A": 1}


def test_a_reader_sees_tasks_whole_while_others_commit(store, slicing):
    nodes = [f"x{k}" for k in range(20)]
    data = classic("a=A b=B", " ".join(f"a-{node}" for node in nodes), kb="k")
    learn(store, data | {"id": "first"})

    def commit(numbers):
        with closing(open_store(Settings.load())) as own:
            for number in numbers:
                learn(own, data | {"id": number})

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(commit, range(k, 20, 2)) for k in (0, 1)]
        while not all(writer.done() for writer in writers):
            seen = describe(store, "k", nodes)
            assert {node.counts["A"] for node in seen.nodes.values()} == {seen.tasks}
        for writer in writers:
            writer.result()
    assert describe(store, "k").tasks == 21


def test_a_newer_format_is_refused(store):
    learn(store, overlapping(1))
    if isinstance(store, redis.RedisStore):
        store.server.redis.set(store.server.key("format"), 99)
    else:
        with closing(sqlite3.connect("relax.db")) as db:
            db.execute("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match=r"version 99.*Upgrade"):
        learn(store, overlapping(2))


def test_bad_input_stores_nothing(store):
    with pytest.raises(InputError):
        learn(store, classic("a=A", "a-x", kb="k", labels=None))
    assert store.names() == []
    assert not Path("relax.db").exists()


def test_the_file_is_made_only_for_a_knowledge_base(relax):
    relax("label", write(classic("a=A b=B")))
    assert relax("kb", "list").lines == []
    assert not Path("relax.db").exists()


def test_another_programs_file_is_left_alone(relax):
    with closing(sqlite3.connect("theirs.db")) as db:
        db.execute("CREATE TABLE things (name)")
    before = Path("theirs.db").read_bytes()
    assert "another program" in relax("label", write(overlapping(1)), "--store", "theirs.db", status=1).err
    assert Path("theirs.db").read_bytes() == before


def test_list_and_show(relax, store):
    relax("label", write(classic("a=A b=B", "a-x", kb="k")))
    size = store.size("k") + len(store.head("k").head)
    assert relax("kb", "list").lines == [{"name": "k", "tasks": 1, "labels": ["A", "B"], "bytes": size}]
    assert 1000 < size < 5000
    [shown] = relax("kb", "show", "k", "x", "stranger").lines
    assert (shown["nodes"]["x"]["counts"], shown["nodes"]["stranger"]["counts"]) == ({"A": 1}, {})
    assert "relax kb list" in relax("kb", "show", "other", status=2).err


def test_a_process_keeps_a_bounded_number_of_small_records(monkeypatch):
    """Their bytes are few, but each takes several times that once it is decoded."""
    monkeypatch.setattr(records, "_CACHE_BYTES", 2**20)
    records.forget_cached()
    kept = []

    def commit(result, change):
        kept.append(weakref.ref(change.new))
        commit_here(result, change)

    with closing(SqliteStore(None)) as store:
        for number in range(120):
            run(from_json(overlapping(number)), store, commit=commit)
    gc.collect()
    assert 10 < sum(each() is not None for each in kept) <= 32
