"""Readers and writers of a knowledge base pass each other; and edits finish after a kill, or in a full store."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from builders import classic, learn, listed, overlapping, stored, tally, task, write
from kills import killed
from relax_core.ingest.attributes import from_json
from relax_core.knowledge.stored.draft import drafting
from relax_core.knowledge.stored.snapshot import Snapshot, read
from relax_core.knowledge.table import records
from relax_core.knowledge.writing import archive, editing, learning
from relax_core.migration import first_format
from relax_core.opening import ledger_of, open_store
from relax_core.run import commit_here, run
from relax_core.settings import Settings
from relax_core.stores import base
from relax_producer import Client, JobCancelled, KnowledgeBase, NotFound, StoreFull, label
from servers import FAULTY, until

POOL = [f"n{k}" for k in range(60)]


def star(name, leaves=9000, **keys):
    """Large enough to be staged."""
    return classic("hub=A b=B", " ".join(f"hub-{name}{k}" for k in range(leaves)), kb="k", id=name) | keys


def another_connection():
    return closing(open_store(Settings.load()))


@pytest.mark.parametrize("change", ["commit", "forget"])
def test_while_a_large_change_is_stuck_others_read_and_commit(store, monkeypatch, change):
    kb, stuck, go, stage = KnowledgeBase("k"), threading.Event(), threading.Event(), store.stage
    for name in ("first", "second"):
        label(star(name))

    def slow(*arguments):
        stage(*arguments)
        stuck.set()
        go.wait()

    monkeypatch.setattr(store, "stage", slow)
    with ThreadPoolExecutor() as pool:
        if change == "commit":
            large = pool.submit(learn, store, star("third"))
        else:
            large = pool.submit(editing.forget, store, ledger_of(store), "k", ["second"])
        try:
            assert stuck.wait(100)
            assert [node.seen for node in kb.get("second0", "third0")] == [True, False]
            assert label(task("", "hub-small", kb="k")).kb.tasks == 2
            kb.pin({"small": "B"})
            label(overlapping(0, kb="other"))
        finally:
            go.set()
        large.result()
    assert [node.seen for node in kb.get("second0", "third0", "small")] == [change == "commit"] * 2 + [True]
    assert kb.check().ok


def test_a_reader_that_is_overtaken_each_time_still_finishes_with_one_state(store):
    numbers = iter(range(100))
    learn(store, overlapping(next(numbers)))

    def slow(snapshot):
        entries = snapshot.entries()
        with another_connection() as other:
            learn(other, overlapping(next(numbers), id="t0"), replace=True)
        records.forget_cached()
        return [found.size for _, found in snapshot.each(entries)] == [entry.size for entry in entries]

    assert read(store, "k", slow)
    assert next(numbers) == 3
    learn(store, overlapping(50))
    assert not KnowledgeBase("k").check().abandoned


def test_commits_that_bring_different_labels_at_once_keep_them_apart(store):
    def overtaken(result, change):
        learn(store, task("c=C d=D", labels="CD", kb="k"))
        commit_here(result, change)

    run(from_json(task("a=A b=B", kb="k")), store, commit=overtaken)
    assert [node.label for node in KnowledgeBase("k").get(*"abcd")] == list("ABCD")


def test_what_a_killed_commit_staged_goes_when_its_lease_lapses(store, monkeypatch):
    monkeypatch.setattr(base, "LEASE_SECONDS", 0.3)
    learn(store, overlapping(0))
    before = store.size("k")
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(store, "release", lambda *_: None)
        patched.setattr(store, "swap", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
        learn(store, star("large"))
    assert store.size("k") > before + 200_000
    until(lambda: store.head("k").collectable)
    learn(store, overlapping(1))
    assert store.size("k") < before + 20_000


@pytest.mark.parametrize("command", ["forget", "drop", "import"])
def test_a_killed_command_is_whole_or_nothing_and_the_same_command_finishes_it(relax, store, monkeypatch, command):
    monkeypatch.setattr(records, "WRITE_BYTES", 8000)
    relax("label", write(*map(overlapping, range(6))))
    relax("kb", "export", "k", "k.zip")
    jobs, gone = ledger_of(store), ["t1", "t2", "t4"]
    words, work, left = {
        "forget": (["k", *gone], lambda dying: editing.forget(dying, jobs, "k", gone), 3),
        "drop": (["k"], lambda dying: editing.drop(dying, jobs, "k"), 0),
        "import": (["k.zip"], lambda dying: archive.restore(dying, "k.zip", None, first_format.export), 6),
    }[command]
    for steps in range(100):
        store.drop("k")
        store.collect("k")
        if command != "import":
            relax("kb", "import", "k.zip")
        if not killed(store, steps, work):
            break
        assert sum(found.tasks for found in KnowledgeBase.list()) in (left, 6 * (command != "import"))
        # If the kill came after its very last write, there is nothing left to find.
        is_over = sum(found.tasks for found in KnowledgeBase.list()) == left and not store.head("k").collectable
        is_over = is_over and command != "import" and not Snapshot(store, "k").head.unfinished
        relax("kb", command, *words, status=2 * is_over)
        assert sum(found.tasks for found in KnowledgeBase.list()) == left
        assert not store.head("k").collectable
        assert KnowledgeBase("k").check().ok if left else store.size("k") == 0
    assert 3 < steps < 99


def test_a_local_run_does_not_bring_a_dropped_knowledge_base_back(store):
    learn(store, overlapping(0))

    def overtaken(result, change):
        if change:
            KnowledgeBase("k").drop()
            learning.commit(change)

    assert "dropped meanwhile" in run(from_json(overlapping(1)), store, commit=overtaken).summary.notes[-1]
    assert store.names() == []


@pytest.mark.server
def test_nor_do_its_running_and_queued_jobs(relax, client, workers):
    workers(program=FAULTY)
    label(overlapping(0))
    running = client.submit(overlapping(1, meta={"fault": "hold", "until": str(Path("flag").resolve())}))
    queued, other = client.submit(overlapping(2)), client.submit(overlapping(3, kb="other"))
    until(lambda: client.status(running).progress)
    relax("kb", "drop", "k")
    Path("flag").touch()
    client.result(other, timeout=120)
    for ticket in (running, queued):
        with pytest.raises(JobCancelled, match="was dropped"):
            client.result(ticket)
    assert [found.name for found in KnowledgeBase.list()] == ["other"]
    assert "Submit it again" in relax("retry", "t2", status=2).err
    assert len(client.server.redis.keys(client.server.key("blob", record="*"))) == 1


@pytest.mark.server
def test_when_redis_fills_during_a_large_commit_every_command_still_works(relax, own_redis):
    server = own_redis()
    solved = [(data, label(data).labels) for data in map(overlapping, range(4))]
    label(star("first"))
    label(star("second"))
    server.client.config_set("maxmemory", server.client.info()["used_memory"] + 300_000)
    with pytest.raises(StoreFull):
        label(star("third"))
    server.client.config_set("maxmemory", 1)
    [before] = relax("kb", "list").lines
    relax("kb", "export", "k", "k.zip")
    relax("kb", "forget", "k", "first", "second", "t3")
    relax("kb", "erase", "k", "hub")
    relax("kb", "keep", "k", "--tasks", 3)
    assert relax("kb", "check", "k").lines[0]["abandoned"] is False
    assert relax("kb", "list").lines[0]["bytes"] < before["bytes"] / 20
    with another_connection() as store:
        assert stored(store, POOL) == tally(solved[:3])
        relax("kb", "drop", "k")
        assert (listed(store), server.client.keys("relax:base*")) == ([], [])


@pytest.mark.server
def test_a_job_that_does_not_fit_holds_no_room_and_commits_once_there_is_some(own_redis, workers):
    server = own_redis()
    with Client() as client:
        ticket = client.submit(star("large"))
        used = server.client.info()["used_memory"]
        server.client.config_set("maxmemory", used + 400_000)
        worker = workers()
        until(lambda: "is full" in worker.log())
        server.client.config_set("maxmemory", used + 6_000_000)
        assert client.result(ticket, timeout=120).labels["large0"] == "A"
        assert (client.status(ticket).attempts, KnowledgeBase("k").check().ok) == (1, True)


@pytest.mark.server
def test_a_job_is_found_by_its_id_with_no_scan(relax, own_redis):
    own_redis("--rename-command", "SCAN", "", "--rename-command", "KEYS", "")
    relax("submit", write(overlapping(1, kb="a~b:c"), overlapping(10), overlapping(10, kb="other")))
    assert relax("status", "t1").lines[0]["kb"] == "a~b:c"
    assert "k, other" in relax("status", "t10", status=2).err
    relax("kb", "drop", "other")
    relax("kb", "drop", "other")
    assert relax("status", "t10").lines[0]["kb"] == "k"
    with pytest.raises(NotFound):
        KnowledgeBase("other").drop()


def test_once_a_staged_write_has_failed_no_other_is_made_and_nothing_stays(store, monkeypatch):
    monkeypatch.setattr(records, "WRITE_BYTES", 8000)
    learn(store, overlapping(0))
    before, stage, tries = store.size("k"), store.stage, []

    def failing(*arguments):
        tries.append(0)
        if len(tries) == 3:
            raise StoreFull("no room")
        stage(*arguments)

    monkeypatch.setattr(store, "stage", failing)
    with pytest.raises(StoreFull):
        learn(store, star("large"))
    assert (len(tries), store.size("k"), Snapshot(store, "k").head.tasks) == (3, before, 1)


def test_a_staged_write_that_failed_fails_the_whole_change_though_its_error_was_caught(store, monkeypatch):
    def failing(kb, token, parts, force):
        if parts[0].number == 0:
            raise StoreFull("no room")

    monkeypatch.setattr(store, "stage", failing)
    monkeypatch.setattr(records, "_WRITES_WAITING", 0)
    with (
        pytest.raises(StoreFull),
        drafting(Snapshot(store, "k")) as draft,
        draft.writing_in_background(),
        suppress(StoreFull),
    ):
        draft.put("large", bytes(4 * records.PART_BYTES))
