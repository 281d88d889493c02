"""How the runner ends a job, on Redis and on SQLite."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from relax_core.errors import InputError, StoreError
from relax_core.jobs.runner import Runner
from relax_core.run import run
from servers import until
from stepping import Stepper


def run_one(work, **keys):
    """The job after one attempt at `work(runner, progress, solve)`."""
    worker = Stepper()
    runner = Runner(worker.ledger, renewing=Stepper().ledger)

    def call(task, **how):
        work(runner, how["progress"], partial(run, task, worker.store, **how))

    worker.submit(0, **keys)
    runner.run(runner.claim("default"), call)
    return worker.ledger.job("t0", "k")


def test_a_job_ends_together_with_its_commit_and_is_logged(store, caplog):
    caplog.set_level(logging.INFO, "relax")
    job = run_one(lambda runner, progress, solve: solve())
    assert (job.state, store.names(), "state=done nodes=12" in caplog.text) == ("done", ["k"], True)


@pytest.mark.parametrize(
    ("error", "state", "reason"),
    [
        (InputError("a secret.", "Pass {decimal}.", decimal=","), "failed", "a secret. Pass decimal=','."),
        (MemoryError(), "failed", "it ran out of memory"),
        (StoreError("it is damaged."), "queued", "it is damaged."),
        (ZeroDivisionError("by zero"), "queued", "ZeroDivisionError: by zero"),
    ],
)
def test_only_an_error_that_may_pass_is_tried_again(store, caplog, error, state, reason):
    def fail(*_):
        raise error

    caplog.set_level(logging.INFO, "relax")
    job = run_one(fail)
    assert (job.state, job.attempts, job.refused) == (state, 1, isinstance(error, InputError))
    assert job.fault().worded().startswith(reason)
    assert ("secret" in caplog.text, "Traceback" in caplog.text) == (False, isinstance(error, ZeroDivisionError))


@pytest.mark.parametrize("stop", [Runner.stop_now, lambda runner: runner.stop_after(0)])
def test_stopping_gives_the_job_back_and_uses_no_attempt(store, stop):
    def work(runner, progress, solve):
        stop(runner)
        solve()

    job = run_one(work)
    assert (job.state, job.attempts, store.names()) == ("queued", 0, [])


def test_a_job_over_the_time_limit_is_interrupted_and_fails_once(store, monkeypatch):
    monkeypatch.setenv("RELAX_LEASE_SECONDS", "6")
    monkeypatch.setenv("RELAX_TIME_LIMIT_SECONDS", "0.1")
    job = run_one(lambda runner, progress, solve: until(lambda: progress(1, 2), 30))
    assert (job.state, job.attempts, "limit of 0.1 s" in job.error) == ("failed", 1, True)


def test_work_may_go_on_after_its_commit(monkeypatch, caplog):
    def work(runner, progress, solve):
        solve()
        time.sleep(0.2)  # Three renewals would be due.
        progress(1, 1)

    monkeypatch.setenv("RELAX_LEASE_SECONDS", "1")
    caplog.set_level(logging.INFO, "relax")
    assert (run_one(work).state, "state=lost" in caplog.text) == ("done", False)


def test_a_commit_waits_for_room_in_a_full_sqlite_file():
    (worker := Stepper()).submit(0, pool=1000, size=1000)
    claimed = (runner := Runner(worker.ledger)).claim("default")

    def limit(pages):
        with worker.store.database.transaction() as db:
            db.execute(f"PRAGMA max_page_count = {pages}")

    limit(1)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(runner.run, claimed, partial(run, store=worker.store))
        until(lambda: running.done() or "is full" in runner.waiting_for)
        assert not running.done()
        limit(10**6)
    job = worker.ledger.job("t0", "k")
    assert (job.state, job.attempts, runner.waiting_for) == ("done", 1, "")
