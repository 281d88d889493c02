"""A job's commit on Redis claims the next job too."""

from collections import Counter
from functools import partial

import pytest

from relax_core.errors import LeaseLost
from relax_core.jobs.runner import Runner
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.upkeep import compaction
from relax_core.knowledge.writing import editing
from relax_core.run import run
from relax_core.settings import Settings
from relax_core.stores import server
from relax_core.stores.server import Server
from relax_core.task.result import ResultArrays
from relax_worker.process import PoolProcess
from servers import until
from stepping import Stepper

pytestmark = pytest.mark.usefixtures("on_redis")


def submitted(count):
    worker = Stepper()
    for number in range(count):
        worker.submit(number)
    return worker, Runner(worker.ledger)


def run_batch(worker, runner, after=lambda task: None, seconds=600):
    """Returns the names of the jobs that it began. `after` is called when each has been committed."""
    begun = []

    def work(task, **how):
        run(task, worker.store, **how)
        after(task)

    runner.run_batch("default", seconds, lambda claimed: begun.append(claimed.claim.name) or work)
    return begun


def states(worker, count):
    return [(job.state, job.attempts) for job in (worker.ledger.job(f"t{k}", "k") for k in range(count))]


def test_each_job_takes_one_script_and_knowledge_bases_take_turns(monkeypatch):
    (worker, runner), calls, call = submitted(3), Counter(), Server.call
    worker.submit(0, kb="other")
    worker.submit(0, kb=None)
    monkeypatch.setattr("relax_core.jobs.lease._HELD_SECONDS", 600)
    monkeypatch.setattr(Server, "call", lambda own, name, *rest: calls.update([name]) or call(own, name, *rest))
    assert run_batch(worker, runner) == ["k:t0", "other:t0", ":t0", "k:t1", "k:t2"]
    assert (calls["complete"], calls["claim"]) == (5, 2)  # The last claim finds no job.
    redis, key = worker.store.server.redis, worker.store.server.key
    assert redis.llen(key("messages", queue="default")) == 1  # The first job's, which Celery would have taken.


def test_no_job_is_claimed_once_the_time_is_up():
    worker, runner = submitted(2)
    run_batch(worker, runner, seconds=0)
    assert states(worker, 2) == [("done", 1), ("queued", 0)]


def test_no_job_is_claimed_by_a_process_that_is_stopping():
    worker, runner = submitted(2)
    runner.run_batch("default", 600, lambda _: runner.stop_after(600) or partial(run, store=worker.store))
    assert states(worker, 2) == [("done", 1), ("queued", 0)]


def test_a_process_that_is_stopped_after_a_commit_gives_the_next_job_back():
    worker, runner = submitted(2)
    run_batch(worker, runner, lambda task: runner.stop_after(600))
    assert states(worker, 2) == [("done", 1), ("queued", 0)]


def test_a_job_that_is_cancelled_between_its_claim_and_its_start_adds_nothing():
    worker, runner = submitted(3)
    run_batch(worker, runner, lambda task: task.id == "t0" and worker.ledger.set_cancelled("t1", "k"))
    assert [state for state, _ in states(worker, 3)] == ["done", "cancelled", "done"]
    assert Snapshot(worker.store, "k").head.tasks == 2


def test_a_job_sees_what_was_changed_after_the_commit_that_claimed_it(monkeypatch):
    def forget_the_first(snapshot):
        if snapshot.head.tasks == 1:
            editing.forget(snapshot.store, worker.ledger, "k", ["t0"])

    worker, _ = submitted(1)
    worker.submit(1, learn=False)
    monkeypatch.setattr("relax_core.jobs.lease._HELD_SECONDS", 600)
    monkeypatch.setattr("relax_worker.process._BATCH_SECONDS", 600)
    monkeypatch.setattr(compaction, "after_commit", forget_the_first)
    PoolProcess(Settings.load()).run("default")
    assert ResultArrays.from_bytes(worker.ledger.blob(worker.ledger.record("t1", "k"))).summary.kb.tasks == 0


def test_slow_work_after_a_commit_leaves_the_next_job_to_other_workers():
    worker, runner = submitted(2)
    assert run_batch(worker, runner, lambda task: until(worker.claim)) == ["k:t0"]
    assert states(worker, 2) == [("done", 1), ("running", 1)]


def test_an_interrupted_batch_gives_the_next_job_back():
    def interrupt(task):
        raise KeyboardInterrupt

    worker, runner = submitted(2)
    with pytest.raises(KeyboardInterrupt):
        run_batch(worker, runner, interrupt)
    assert states(worker, 2) == [("done", 1), ("queued", 0)]


def test_a_job_that_was_claimed_by_a_commit_whose_answer_is_lost_is_run(monkeypatch):
    (worker, runner), call = submitted(3), Server.call

    def unanswered(own, name, *rest):
        reply = call(own, name, *rest)
        if name == "complete":
            raise LeaseLost
        return reply

    monkeypatch.setattr(Server, "call", unanswered)
    run_batch(worker, runner)
    assert states(worker, 3) == [("done", 1)] * 3


def test_a_job_of_several_chunks_waits_for_a_claim_of_its_own(monkeypatch):
    monkeypatch.setattr(server, "_CHUNK", 500)
    (worker, runner), seen = submitted(2), []
    run_batch(worker, runner, lambda task: seen.append(states(worker, 2)[1]))
    assert seen == [("queued", 0), ("done", 1)]
