"""Real workers and a real Redis, killed, frozen and filled."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from builders import classic, overlapping, stored, tally, with_fault, write
from chaos import Chaos
from relax_core.errors import JobCancelled, JobFailed, StoreFull, StoreUnavailable
from relax_core.opening import open_store
from relax_core.settings import Settings
from relax_producer import Client
from servers import BIN, DURABLE, running, until

pytestmark = pytest.mark.server


def test_nothing_is_lost_or_counted_twice_whatever_is_killed(tmp_path):
    with closing(Chaos(tmp_path, seed=0, lease_seconds=4)) as chaos:
        chaos.run(tasks=200, kills=6, redis_kills=1)
        assert chaos.faults_found() == []


def test_that_check_fails_with_the_guards_taken_out(tmp_path, monkeypatch):
    monkeypatch.setenv("UNGUARDED", "1")
    with closing(Chaos(tmp_path, seed=0, lease_seconds=2)) as chaos:
        chaos.run(tasks=5, kills=0, redis_kills=0)
        assert chaos.faults_found() == ["some job did not end exactly once", "the counts of k are not exact"]


@pytest.mark.parametrize(("fault", "reason"), [("raise", "asked to fail"), ("kill", "was killed")])
def test_a_poison_job_fails_and_its_ordered_stream_goes_on(relax, client, faulty, fault, reason):
    worker = faulty(lease_seconds=2)
    poison, after = (client.submit(data, ordered=True) for data in (with_fault(fault), overlapping(1)))
    assert client.result(after, timeout=120).kb.tasks == 0
    with pytest.raises(JobFailed, match=reason):
        client.result(poison)
    [state] = relax("status").lines
    assert [(job["id"], job["attempts"]) for job in state["latest_failures"]] == [("t0", 3)]
    assert client.server.redis.ttl(client.server.key("job", job="k:t0")) == -1

    Path("flag").touch()
    relax("retry", "--failed")
    assert client.result(poison, timeout=120).kb.tasks == 1
    assert ("Traceback" in worker.log() and "ZeroDivisionError" in worker.log()) == (fault == "raise")
    assert client.overview().failed == 0


def test_a_job_longer_than_its_lease_runs_once_even_through_an_outage(own_redis, faulty):
    server, client = own_redis(*DURABLE), Client()
    faulty("--concurrency", 2, lease_seconds=3)
    running(client, ticket := client.submit(with_fault("hold")))
    time.sleep(4)
    server.stop()
    time.sleep(4)
    server.start()
    time.sleep(2)
    Path("flag").touch()
    with Client() as again:
        again.result(ticket, timeout=120)
        assert again.status(ticket).attempts == 1


def test_cancel_works_on_queued_and_running_jobs(relax, client, faulty):
    faulty()
    held, queued, last = (client.submit(d, ordered=True) for d in (with_fault("hold"), overlapping(1), overlapping(2)))
    running(client, held)
    assert [job["state"] for job in relax("cancel", "t1", "t0").lines] == ["cancelled", "cancelled"]
    assert client.result(last, timeout=120).kb.tasks == 0
    with pytest.raises(JobCancelled):
        client.result(held)
    relax("cancel", "t2", status=2)
    assert client.result(client.submit(overlapping(1)), timeout=120).id == queued.id


@pytest.mark.parametrize("whole_group", [False, True])
def test_sigterm_gives_a_long_job_back_without_using_an_attempt(client, faulty, whole_group, monkeypatch):
    monkeypatch.setenv("GRACE", "0.5")
    worker = faulty()
    running(client, ticket := client.submit(with_fault("hold")))
    worker.signal(signal.SIGTERM) if whole_group else worker.process.terminate()
    worker.process.wait(60)
    assert (client.status(ticket).state, client.status(ticket).attempts) == ("queued", 0)
    assert (client.overview().workers, "is killed" in worker.log()) == ([], False)


def test_sigterm_lets_a_short_job_finish(client, faulty):
    worker = faulty()
    running(client, ticket := client.submit(with_fault("hold")))
    worker.process.terminate()
    until(lambda: "shutdown" in worker.log())
    Path("flag").touch()
    assert worker.process.wait(60) == 0
    assert client.status(ticket).state == "done"


def test_a_full_redis_refuses_new_jobs_loses_none_and_resumes(relax, own_redis, workers):
    server, client = own_redis(), Client()
    tasks = [overlapping(k) for k in range(10)]
    tickets = [client.submit(data) for data in tasks]
    server.client.config_set("maxmemory", 1)
    with pytest.raises(StoreFull):
        client.submit(overlapping(10))
    assert "maxmemory" in relax("submit", write(overlapping(10)), status=1).err
    worker = workers(lease_seconds=3)
    until(lambda: "is full" in worker.log())
    time.sleep(4)
    assert (len(client.overview().workers), client.overview().totals) == (1, {})

    server.client.config_set("maxmemory", 0)
    solved = [(data, client.result(ticket, timeout=120).labels) for data, ticket in zip(tasks, tickets, strict=True)]
    assert {client.status(ticket).attempts for ticket in tickets} == {1}
    with closing(open_store(Settings.load())) as store:
        assert stored(store, [f"n{k}" for k in range(60)]) == tally(solved)

    server.client.config_set("maxmemory", 1)
    relax("kb", "forget", "k", "t0")
    relax("kb", "drop", "k")


def test_a_submit_that_timed_out_can_be_repeated(own_redis, relax):
    server, client = own_redis(), Client()
    client.submit(overlapping(0))
    os.kill(server.process.pid, signal.SIGSTOP)
    with pytest.raises(StoreUnavailable):
        client.submit(overlapping(1))
    os.kill(server.process.pid, signal.SIGCONT)
    client.submit(overlapping(1))
    assert client.overview().backlog[0].jobs == server.client.llen("relax:celery:default") == 2


KILLED_IN_A_COMMIT = """
import os, sys
from relax_core.stores.sqlite import SqliteStore
from relax_producer.cli.main import main
publish, commits = SqliteStore.publish, []
def dying(store, kb, parts, *more):
    store.database.connection().execute("PRAGMA cache_size = 1")  # So that the unfinished writes reach the disk.
    publish(store, kb, parts, *more)
    commits.extend(part for part in parts if part.record.startswith("task-"))
    if len(commits) == 6:
        os.kill(os.getpid(), 9)
SqliteStore.publish = dying
main(sys.argv[1:])
"""


def test_sqlite_survives_a_kill_in_a_commit_and_is_shared_by_processes(relax):
    def wide(number):
        return classic("a=A b=B", " ".join(f"a-x{k}" for k in range(300)), kb="k", id=number)

    def counted():
        [kb] = relax("kb", "show", "k", "x0", "x299").lines
        return {kb["tasks"], *(node["counts"]["A"] for node in kb["nodes"].values())}

    names = [write(*map(wide, range(first, first + 40)), name=f"{first}.jsonl") for first in (0, 20, 40)]
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_A_COMMIT, "label", names[0]], capture_output=True)
    assert (killed.returncode, len(killed.stdout.splitlines()), counted()) == (-9, 5, {5})

    for store in ("relax.db", "new.db"):
        commands = [[BIN / "relax", "label", name, "--store", store] for name in names]
        processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
        assert [process.wait(200) for process in processes] == [0, 0, 0]
    assert counted() == {80}
