"""What only the SQLite ledger does."""

from contextlib import suppress
from pathlib import Path

from relax_core.errors import LeaseLost
from relax_core.jobs import sqlite
from relax_producer import KnowledgeBase
from stepping import Stepper


def test_every_job_of_a_knowledge_base_is_ordered():
    worker = Stepper()
    for number in (0, 1):
        worker.submit(number)
    assert (worker.claim().claim.name, worker.claim()) == ("k:t0", None)


def test_events_keep_their_order_when_the_clock_goes_back(monkeypatch):
    worker = Stepper()
    for number, now in enumerate((50_000, 49_000, 51_000)):
        monkeypatch.setattr(sqlite, "_now", lambda now=now: now)
        worker.ledger.cancel(worker.submit(number), "k")
    found = [(event.event, event.id) for event in worker.ledger.events("0").read(0)]
    assert found == [("50000-0", "t0"), ("50000-1", "t1"), ("51000-0", "t2")]


def test_erase_and_drop_leave_nothing_of_the_jobs_in_the_file(slicing):
    worker, kb = Stepper(), KnowledgeBase("k")
    for number in range(3):
        worker.submit(number, pool=12)
    worker.finish(worker.claim())
    worker.claim()
    kb.erase("n11")
    assert b"n11" not in Path("relax.db").read_bytes()
    kb.drop()
    assert worker.store.database.connection().execute("SELECT count(*) FROM parts").fetchone() == (0,)


def test_a_job_that_ends_while_its_knowledge_base_is_dropped_has_one_ending(monkeypatch):
    worker, dropper = Stepper(), Stepper()
    worker.submit(0)
    running, collect = [worker.claim()], dropper.store.collect

    def meanwhile(*arguments, **keywords):
        with suppress(LeaseLost):
            while running:
                worker.finish(running.pop())
        return collect(*arguments, **keywords)

    monkeypatch.setattr(dropper.store, "collect", meanwhile)
    dropper.ledger.drop("k")
    assert worker.endings() == [("k", "t0")]
