"""A worker says when it cannot do a job, and no job holds one for ever."""

import os
import signal
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

from builders import overlapping, task, with_fault
from relax_core.errors import JobFailed, TooLarge
from relax_producer import Client
from servers import BIN, free_port, running, until

pytestmark = pytest.mark.server


def check():
    done = subprocess.run([BIN / "relax-worker", "--check"], capture_output=True, text=True, timeout=120)
    return done.returncode, done.stderr


def problem(client):
    return "".join(client.overview().unfit.values())


def test_check_and_the_metrics_say_why_a_worker_cannot_do_a_job(own_redis, faulty):
    server, client, port = own_redis(), Client(), free_port()
    assert "no worker on this host" in check()[1]
    faulty("--metrics-port", port).ready()
    until(lambda: client.overview().workers and not problem(client))
    assert check() == (0, "")

    Path("broken").touch()
    until(lambda: "a library is missing" in problem(client))
    status, said = check()
    assert (status, "a library is missing" in said) == (1, True)
    metrics = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
    assert "relax_workers 0.0" in metrics and "a library is missing" in metrics
    Path("broken").unlink()

    server.client.config_set("maxmemory", 1)
    until(lambda: "is full" in problem(client))
    server.client.config_set("maxmemory", 0)
    until(lambda: not problem(client))


def test_a_worker_whose_pool_hangs_is_not_healthy(client, faulty):
    faulty(lease_seconds=2)
    client.result(ticket := client.submit(overlapping(0)), timeout=120)
    pool = int(client.status(ticket).worker.split(":")[-1])
    time.sleep(0.3)  # It looks for a next job for a moment.
    os.kill(pool, signal.SIGSTOP)
    until(lambda: "has not come through" in problem(client), 30)
    os.kill(pool, signal.SIGCONT)
    until(lambda: not problem(client))


def test_a_busy_worker_is_healthy(client, faulty):
    faulty(lease_seconds=2)
    running(client, client.submit(with_fault("hold")))
    time.sleep(3)
    assert (len(client.overview().workers), problem(client)) == (1, "")


def test_waiting_for_replicas_costs_a_job_no_attempt_and_none_of_its_time(own_redis, faulty):
    server, client = own_redis(), Client()
    worker = faulty(lease_seconds=2, time_limit_seconds=3)
    running(client, ticket := client.submit(with_fault("hold")))
    server.client.config_set("min-replicas-to-write", 1)
    Path("flag").touch()
    until(lambda: "waiting:" in worker.log() and "NOREPLICAS" in worker.log())
    time.sleep(4)
    server.client.config_set("min-replicas-to-write", 0)
    client.result(ticket, timeout=120)
    assert client.status(ticket).attempts == 1


def test_a_job_over_the_time_limit_fails_once_and_its_line_goes_on(client, faulty):
    faulty(lease_seconds=2, time_limit_seconds=2)
    tasks = [with_fault("hold"), overlapping(1, meta={"seconds": 600}), overlapping(2)]
    *slow, last = (client.submit(data, ordered=True) for data in tasks)
    assert client.result(last, timeout=120).kb.tasks == 0
    for ticket in slow:
        with pytest.raises(JobFailed, match="limit of 2 s"):
            client.result(ticket)
        assert client.status(ticket).attempts == 1


def test_a_task_that_could_never_fit_in_redis_is_refused_with_the_figures(own_redis):
    client = Client(f"redis://127.0.0.1:{own_redis('--maxmemory', '3mb').port}")  # As a user who may ask its size.
    with pytest.raises(TooLarge, match=r"at least \d+\.\d MB .* maxmemory is 3\.1 MB"):
        client.submit(task("a=A b=B", " ".join(f"a-x{k}" for k in range(60_000)), kb="k"))
    assert not any(queue.jobs for queue in client.overview().backlog)


def test_a_pool_that_spawns_runs_jobs_and_gives_them_back(client, faulty):
    worker = faulty(spawn=True)
    assert client.result(client.submit(overlapping(1)), timeout=120).id == "t1"
    running(client, ticket := client.submit(with_fault("hold")))
    worker.process.terminate()
    worker.process.wait(60)
    assert (client.status(ticket).state, client.status(ticket).attempts) == ("queued", 0)
