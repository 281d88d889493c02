"""Jobs in a SQLite store, step by step."""

import time
from pathlib import Path

import pytest

from builders import overlapping, stored, tally
from relax_core.errors import BacklogFull, EventGap, JobActive, LeaseLost, NotFound, TaskConflict
from relax_core.ingest.attributes import from_json
from relax_core.jobs import local
from relax_core.jobs.local import LocalLedger
from relax_core.jobs.local_events import LocalFollower
from relax_core.knowledge.writing import learning
from relax_core.run import run
from relax_core.settings import Settings
from relax_core.stores.sqlite import SqliteStore
from relax_core.task.task import TaskArrays
from relax_producer import KnowledgeBase

POOL = [f"n{k}" for k in range(60)]


class Queue:
    def __init__(self, **settings):
        self.store = SqliteStore(Path("relax.db"))
        self.ledger = LocalLedger(self.store, Settings.load(**settings))

    def submit(self, number, **keys):
        return self.ledger.submit(from_json(overlapping(number, **keys)))

    def work(self, claimed=None):
        claimed = claimed or self.ledger.claim_next("here")

        def commit(result, change):
            with self.ledger.completing(claimed.claim, result.to_bytes()) as complete:
                learning.commit(change, complete) if change else complete(None)

        return run(TaskArrays.from_bytes(claimed.payload), self.store, commit=commit).model()


def test_jobs_outlive_their_process_and_are_counted_once_in_order(slicing):
    for number in (0, 1, 0, 2):
        Queue().submit(number)
    queue = Queue()
    results = [queue.work() for _ in range(3)]
    assert [(result.id, result.kb.tasks) for result in results] == [("t0", 0), ("t1", 1), ("t2", 2)]
    queue.submit(1)
    assert (queue.ledger.claim_next("here"), Queue().ledger.result("t1", "k")[1].model()) == (None, results[1])
    assert stored(queue.store, POOL) == tally((overlapping(k), result.labels) for k, result in enumerate(results))


def test_the_rules_of_submitting_are_those_of_redis():
    queue = Queue(backlog=1)
    queue.submit(0)
    for error, keys in ((TaskConflict, {"size": 5}), (JobActive, {"method": "auto"}), (BacklogFull, {"id": "new"})):
        with pytest.raises(error):
            queue.submit(0, **keys)


def test_a_job_whose_holder_has_gone_runs_again_and_the_stale_holder_cannot_commit(monkeypatch):
    queue = Queue(lease_seconds=100)
    queue.submit(0)
    queue.submit(1)
    stale = queue.ledger.claim_next("first")
    assert queue.ledger.claim_next("second") is None
    monkeypatch.setattr(local, "_now", lambda: time.time_ns() // 10**6 + 101_000)
    fresh = queue.ledger.claim_next("second")
    with pytest.raises(LeaseLost):
        queue.work(stale)
    assert queue.store.names() == []
    assert (queue.work(fresh).id, queue.ledger.job("t0", "k").attempts) == ("t0", 2)


def test_a_job_fails_after_three_attempts_and_giving_it_back_uses_none():
    ledger = (queue := Queue()).ledger
    queue.submit(0)
    actions = ("give back", "fail", "fail", "fail")
    assert [ledger.hold(ledger.claim_next("here").claim, action, "why") for action in actions][2:] == [
        "queued",
        "failed",
    ]
    assert (ledger.job("t0", "k").error, ledger.claim_next("here")) == ("why", None)


def test_the_backlog_is_counted_for_each_knowledge_base():
    queue = Queue(backlog=1)
    assert [queue.submit(0, kb=kb) for kb in ("k", "other", None)] == ["t0"] * 3


def test_events_keep_their_order_when_the_clock_goes_back_and_a_gap_is_told(monkeypatch):
    queue = Queue(keep_seconds=10)

    def end(number, now):
        monkeypatch.setattr(local, "_now", lambda: now)
        queue.ledger.cancel(queue.submit(number), "k")

    def read(after):
        return [(event.event, event.id) for event in LocalFollower(queue.store.database, after).read(0)]

    end(0, 50_000)
    end(1, 49_000)
    assert read("0") == [("50000-0", "t0"), ("50000-1", "t1")]
    end(2, 61_000)
    assert read("0") == read("50000-1") == [("61000-0", "t2")]
    with pytest.raises(EventGap):
        read("50000-0")


def test_erase_forget_and_drop_reach_its_jobs(slicing):
    queue, kb = Queue(), KnowledgeBase("k")
    for number in range(4):
        queue.submit(number, pool=12)
    queue.work()
    running = queue.ledger.claim_next("here")
    kb.erase("n11")
    assert b"n11" not in Path("relax.db").read_bytes()
    with pytest.raises(LeaseLost):
        queue.work(running)
    assert len(queue.work().nodes) == len(queue.ledger.result("t0", "k")[1].ids) == 11
    kb.forget("t0")
    with pytest.raises(NotFound):
        queue.ledger.job("t0", "k")
    kb.drop()
    assert (queue.ledger.claim_next("here"), queue.ledger.job("t3", "k").state) == (None, "cancelled")
    assert queue.store.database.connection().execute("SELECT count(*) FROM parts").fetchone() == (0,)
