"""The contract of `Ledger`, step by step, on Redis and on SQLite."""

import time
from functools import partial

import pytest

from builders import overlapping, stored, tally
from relax_core.errors import (
    BacklogFull,
    EventGap,
    InputError,
    JobActive,
    LeaseLost,
    NotFound,
    TaskConflict,
    WrongState,
)
from relax_core.ingest.attributes import from_json
from relax_core.jobs.runner import Runner
from relax_core.run import run
from relax_producer import KnowledgeBase
from servers import until
from stepping import Stepper

pytestmark = pytest.mark.usefixtures("store")
POOL = [f"n{k}" for k in range(60)]


def test_jobs_outlive_their_connection_and_are_counted_once_in_order(slicing):
    for number in (0, 1, 0, 2):
        Stepper().submit(number)
    worker = Stepper()
    results = [result.model() for result in worker.drain()]
    assert [(result.id, result.kb.tasks) for result in results] == [("t0", 0), ("t1", 1), ("t2", 2)]
    worker.submit(1)
    assert (worker.claim(), Stepper().ledger.result("t1", "k")[1].model()) == (None, results[1])
    assert stored(worker.store, POOL) == tally((overlapping(k), result.labels) for k, result in enumerate(results))
    assert (worker.blobs(), worker.ledger.overview().totals) == (3, {"done": 3})


def test_a_queued_job_is_not_overwritten():
    (worker := Stepper()).submit(0)
    for error, keys in ((TaskConflict, {"size": 5}), (JobActive, {"method": "auto"})):
        with pytest.raises(error):
            worker.submit(0, **keys)
    assert len(worker.drain()) == 1


def test_a_blocked_knowledge_base_that_fills_its_backlog_holds_back_no_other(monkeypatch):
    monkeypatch.setenv("RELAX_BACKLOG", "2")
    (worker := Stepper()).submit(0, ordered=True)
    worker.claim()
    for number in (1, 2):
        worker.submit(number, ordered=True)
    with pytest.raises(BacklogFull, match="of 'k'"):
        worker.submit(3, ordered=True)
    for kb in ("other", None):
        worker.submit(0, kb=kb)
    assert [claimed.claim.name for claimed in iter(worker.claim, None)] == ["other:t0", ":t0"]


def test_a_job_whose_lease_has_run_out_runs_again_and_its_old_token_is_refused(monkeypatch):
    monkeypatch.setenv("RELAX_LEASE_SECONDS", "1")
    (worker := Stepper()).submit(0)
    stale = worker.claim()
    fresh = until(lambda: (worker.sweep(), worker.claim())[1])
    with pytest.raises(LeaseLost):
        worker.finish(stale)
    assert (worker.ledger.update(stale.claim, "fail", "why"), worker.store.names()) == ("lost", [])
    worker.finish(fresh)
    assert ((job := worker.ledger.job("t0", "k")).state, job.attempts, len(worker.endings())) == ("done", 2, 1)


@pytest.mark.parametrize(
    ("actions", "attempts"), [(["give back", "retry", "retry", "retry"], 3), (["fail"], 1), (["refuse"], 1)]
)
def test_how_a_job_fails_and_is_sent_again(actions, attempts):
    ledger = (worker := Stepper()).ledger
    worker.submit(0)
    states = [ledger.update(worker.claim().claim, action, "why") for action in actions]
    assert (states, worker.claim()) == (["queued"] * (len(actions) - 1) + ["failed"], None)
    job = ledger.job("t0", "k")
    assert (job.error, job.attempts, job.refused) == ("why", attempts, actions == ["refuse"])
    assert (ledger.failed(), ledger.overview().latest_failures) == ([("k", "t0")], [job])
    job = ledger.retry("t0", "k")
    assert (job.state, job.error, job.attempts, job.refused, ledger.failed()) == ("queued", None, 0, False, [])
    assert len(worker.drain()) == 1


def test_any_job_that_is_not_done_can_be_cancelled():
    ledger = (worker := Stepper()).ledger
    done, failed, running, queued = (worker.submit(number) for number in range(4))
    worker.finish(worker.claim())
    ledger.update(worker.claim().claim, "refuse", "why")
    claimed = worker.claim()
    reason = ledger.job(failed, "k").error
    jobs = [ledger.cancel(job_id, "k") for job_id in (failed, running, queued, queued)]
    assert {(job.state, job.refused) for job in jobs} == {("cancelled", False)}
    assert [job.error for job in jobs] == [f"it was dismissed after it had failed: {reason}", None, None, None]
    with pytest.raises(LeaseLost):
        worker.finish(claimed)
    assert (worker.claim(), len(worker.endings())) == (None, 5)
    for step in (ledger.cancel, ledger.retry):
        with pytest.raises(WrongState, match="done"):
            step(done, "k")
        with pytest.raises(NotFound):
            step("unknown", "k")


def test_the_overview_has_the_backlog_and_each_running_jobs_progress():
    worker = Stepper()
    for number in range(3):
        worker.submit(number)
    assert worker.ledger.update(worker.claim().claim, "renew", "half way") == "running"
    state = worker.ledger.overview()
    assert [(queue.queue, queue.jobs) for queue in state.backlog] == [("default", 2)]
    assert [(job.id, job.progress, job.worker) for job in state.running] == [("t0", "half way", "here:1")]


def test_an_id_alone_names_a_job_only_if_one_knowledge_base_has_it():
    (worker := Stepper()).submit(0)
    assert worker.ledger.find("t0") == "k"
    worker.submit(0, kb="other")
    with pytest.raises(InputError, match="k, other"):
        worker.ledger.find("t0")


def test_events_start_from_now_or_resume_from_an_id():
    ledger = (worker := Stepper()).ledger
    for number in (0, 1):
        ledger.cancel(worker.submit(number), "k")
    live = ledger.events(None)
    ledger.cancel(worker.submit(2, meta={"hour": 3}), "k")
    first, *others = ledger.events("0").read(0)
    assert (first.id, ledger.events(first.event).read(0), live.read(0)) == ("t0", others, others[1:])
    assert (others[1].id, others[1].meta, live.after, live.read(0)) == ("t2", {"hour": 3}, others[1].event, [])


def test_done_jobs_and_events_expire_and_a_gap_is_an_error(monkeypatch):
    monkeypatch.setenv("RELAX_KEEP_SECONDS", "1")
    worker = Stepper()
    for number in (0, 1):
        worker.submit(number)
    worker.drain()
    first = worker.ledger.events("0").read(0)[0]
    time.sleep(1.1)
    assert (worker.sweep(), worker.claim(), worker.blobs(), worker.store.names()) == ([], None, 0, ["k"])
    with pytest.raises(NotFound):
        worker.ledger.job("t0", "k")
    worker.ledger.cancel(worker.submit(2), "k")
    with pytest.raises(EventGap):
        worker.ledger.events(first.event).read(0)
    assert worker.endings() == [("k", "t2")]


def test_erase_forget_and_drop_reach_the_jobs(slicing):
    worker, kb = Stepper(), KnowledgeBase("k")
    for number in range(4):
        worker.submit(number, pool=12)
    worker.finish(worker.claim())
    running = worker.claim()
    assert len(worker.ledger.holding("k", "n11")) == 4
    kb.erase("n11")
    assert worker.ledger.holding("k", "n11") == []
    with pytest.raises(LeaseLost):
        worker.finish(running)
    assert len(worker.finish(worker.claim()).ids) == len(worker.ledger.result("t0", "k")[1].ids) == 11
    kb.forget("t0")
    with pytest.raises(NotFound):
        worker.ledger.job("t0", "k")
    kb.drop()
    assert (worker.claim(), worker.ledger.job("t3", "k").state, worker.blobs()) == (None, "cancelled", 0)
    with pytest.raises(WrongState, match="no longer has its task"):
        worker.ledger.retry("t3", "k")


def test_erase_reaches_a_cell_that_a_refusal_quotes():
    (worker := Stepper()).submit(0)
    worker.drain()
    nodes = [{"id": "ann", "label": "A", "born": "03/04/1977"}, {"id": "bob", "label": "B"}]
    worker.ledger.submit(from_json({"id": "late", "kb": "k", "nodes": nodes}))
    Runner(worker.ledger).run(worker.claim(), partial(run, store=worker.store))
    assert "1977" in worker.ledger.job("late", "k").error
    KnowledgeBase("k").erase("ann")
    record = worker.ledger.record("late", "k")
    assert (record["state"], "1977" in str(record), b"1977" in worker.ledger.blob(record)) == ("failed", False, False)


def test_jobs_are_listed_by_stage_in_pages_and_only_a_running_one_has_progress():
    ledger = (worker := Stepper()).ledger
    for number in range(7):
        worker.submit(number)

    def pages(stage, offset=0):
        found = ledger.listed(stage, offset, 2)
        return [[job.id for job in found.jobs], *(pages(stage, found.next) if found.next else [])]

    ledger.update((claimed := worker.claim()).claim, "renew", "fitting")
    assert (pages("running"), ledger.job("t0", "k").progress) == ([["t0"]], "fitting")
    worker.finish(claimed)
    ledger.update(worker.claim().claim, "fail", "no luck")
    ledger.cancel("t2", "k")
    assert (ledger.job("t0", "k").progress, pages("failed"), pages("ended")) == (None, [["t1"]], [["t2", "t0"]])
    assert pages("waiting") == [["t3", "t4"], ["t5", "t6"]]
    ledger.retry("t2", "k")
    assert pages("ended") == [["t0"]]
