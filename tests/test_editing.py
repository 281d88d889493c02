"""Pins, forgetting, erasing and moving knowledge bases."""

import io
import uuid
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from builders import learn, overlapping, stored, tally, task, write
from relax_core.errors import JobActive
from relax_core.knowledge import archive, editing
from relax_core.knowledge.inspect import describe
from relax_core.settings import Settings
from relax_core.stores import open_store
from relax_producer import Client
from servers import DURABLE

POOL = [f"n{k}" for k in range(14)]
STEPS = st.one_of(
    st.tuples(st.sampled_from(["auto", "classic"]), st.integers(0, 3), st.integers(0, 50)),
    st.tuples(st.sampled_from(["forget", "erase"]), st.integers(0, 13), st.none()),
)


def without(data, final, node):
    edges = [edge for edge in data["edges"] if node not in edge.values()]
    nodes = [each for each in data["nodes"] if each["id"] != node]
    return data | {"nodes": nodes, "edges": edges}, {name: label for name, label in final.items() if name != node}


@settings(max_examples=20)
@given(st.lists(STEPS, min_size=4, max_size=12))
def test_counts_stay_the_sum_of_what_remains(store, slicing, steps):
    kb, remaining = uuid.uuid4().hex, {}
    for action, which, seed in steps:
        if action == "forget" and remaining:
            chosen = list(remaining)[which % len(remaining)]
            editing.forget(store, kb, [chosen])
            del remaining[chosen]
        elif action == "erase" and remaining:
            editing.erase(store, kb, POOL[which])
            remaining = {name: without(*solved, POOL[which]) for name, solved in remaining.items()}
        elif seed is not None:
            data = overlapping(seed, pool=14, size=8, method=action, kb=kb, id=f"t{which}")
            remaining[data["id"]] = data, learn(store, data, replace=True).labels
        assert stored(store, POOL, kb) == tally(remaining.values())
    if remaining:
        editing.forget_before(store, kb, datetime(2999, 1, 1))
    assert (stored(store, POOL, kb, own=True), kb in store.names()) == ({}, False)


@pytest.mark.parametrize("method", ["auto", "classic"])
def test_export_and_import_give_identical_results_in_the_other_store(relax, on_redis, method):
    local = ("--store", "local.db")
    relax("label", write(*(overlapping(k, pool=200, size=90, method="auto") for k in range(14))), *local)
    relax("kb", "pin", "k", "n7", "C", *local)
    relax("kb", "erase", "k", "n8", *local)
    relax("kb", "export", "k", "one.zip", *local)
    assert relax("kb", "import", "one.zip").lines == [{"name": "k", "tasks": 14, "pins": 1}]
    relax("kb", "export", "k", "two.zip")
    relax("kb", "import", "two.zip", "--store", "back.db")
    later = write(*(overlapping(k, pool=200, size=90, method=method) for k in (20, 21)))
    assert (
        relax("label", later, *local).out
        == relax("label", later).out
        == relax("label", later, "--store", "back.db").out
    )


def test_an_import_never_mixes_and_can_be_resumed(relax, store):
    relax("label", write(*map(overlapping, range(3))))
    relax("kb", "export", "k", "k.zip")
    relax("kb", "forget", "k", "t2")
    relax("kb", "import", "k.zip")
    assert describe(store, "k").tasks == 3
    relax("kb", "forget", "k", "t0")
    assert "--as" in relax("kb", "import", "k.zip", status=2).err
    whole = Path("k.zip").read_bytes()
    Path("bad.zip").write_bytes(whole[:-400] + bytes(20) + whole[-380:])
    assert "not a whole export" in relax("kb", "import", "bad.zip", "--as", "copy", status=2).err
    assert store.names() == ["k"]
    archive.restore(store, io.BytesIO(whole), "copy")
    assert describe(store, "copy").tasks == 3


@pytest.mark.parametrize("method", ["auto", "classic"])
def test_a_pin_is_a_known_label_until_it_is_undone(relax, store, method):
    flags = ("--kb", "k", "--method", method, "--no-learn")
    relax("label", write(task("a=A b=B", "a-x", kb="k")))
    relax("kb", "pin", "k", "x", "B")
    ran = relax("label", write(task("", "x-y")), *flags)
    assert (ran.labels, ran.nodes["x"]["known"]) == ({"x": "B", "y": "B"}, True)
    assert relax("label", write(task("x=A")), *flags).labels == {"x": "A"}
    relax("kb", "pin", "k", "x", "--undo")
    assert relax("label", write(task("x")), *flags).labels == {"x": "A"}


def test_a_pin_on_a_borrowed_neighbour_counts(relax, store):
    relax("label", write(task("", "p-x q-y", kb="k")))
    Path("pins.csv").write_text("id,label\np,A\nq,B\n")
    relax("kb", "pin", "k", "--file", "pins.csv")
    assert relax("label", write(task("x y", kb="k"))).labels == {"x": "A", "y": "B"}
    assert "--new-label" in relax("kb", "pin", "k", "p", "a", status=2).err
    relax("kb", "pin", "k", "--file", "pins.csv", "--undo")
    assert describe(store, "k", ["p"]).nodes["p"].pin is None


def test_forget_checks_before_it_changes(relax, store):
    relax("label", write(*map(overlapping, range(3))))
    relax("kb", "forget", "k", "t1", "missing", status=2)
    relax("kb", "forget", "k", "--before", "last week", status=2)
    assert relax("kb", "forget", "k", "--before", "2001-01-01").lines[0]["forgotten"] == 0
    assert describe(store, "k").tasks == 3


def test_forget_and_drop_take_the_job_records_too(relax, on_redis, workers):
    workers()
    relax("submit", write(*map(overlapping, range(3))), "--wait")
    relax("kb", "forget", "k", "t0")
    relax("status", "t0", status=2)
    relax("kb", "drop", "k")
    prefix = Settings.load().prefix
    assert [key for kind in ("kb", "job", "blob") for key in on_redis.client.keys(f"{prefix}:{kind}:*")] == []


SECRET = "patient-zero"
MEETINGS = [task(f"{SECRET}=A b=B", "b-x x-y", kb="k", id=k) for k in range(3)]
for meeting in MEETINGS:
    meeting["edges"].append({"source": SECRET, "target": "y"})


def test_an_erased_id_is_nowhere_in_the_sqlite_file(relax):
    relax("label", write(*MEETINGS))
    relax("kb", "pin", "k", SECRET, "A")
    assert relax("kb", "erase", "k", SECRET).lines[0]["tasks"] == 3
    relax("label", "tasks.jsonl")
    assert [path.name for path in Path().glob("relax.db*") if SECRET.encode() in path.read_bytes()] == []


@pytest.mark.server
def test_an_erased_id_is_nowhere_in_redis_or_its_files(own_redis, workers):
    server = own_redis(*DURABLE, "--rdbcompression", "no")
    workers()
    with Client() as client, Client(queue="idle") as idle, closing(open_store(Settings.load())) as store:
        done = client.submit(MEETINGS[0])
        client.result(done)
        queued = idle.submit(MEETINGS[1])
        with pytest.raises(JobActive):
            editing.erase(store, "k", SECRET)
        idle.cancel(queued)
        editing.erase(store, "k", SECRET)
        assert list(client.result(done).labels) == ["b", "x", "y"]
    files = [path for path in server.folder.rglob("*") if path.is_file()]
    everything = b"".join(path.read_bytes() for path in files)
    assert b":links:y" in everything
    assert SECRET.encode() not in everything
