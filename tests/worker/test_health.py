"""A worker says when it cannot do a job, and no job holds one for ever."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import numpy as np
import psutil
import pytest

from builders import ROOT, classic, overlapping, task, with_fault
from relax_core.errors import JobFailed, TooLarge
from relax_core.ingest.attributes import from_json
from relax_core.settings import Settings
from relax_core.stores.base import LOCK
from relax_core.stores.leases import leased
from relax_core.stores.redis import RedisStore
from relax_core.stores.server import Server
from relax_core.task import arrays, codec
from relax_producer import Client
from servers import BIN, free_port, running, until

pytestmark = pytest.mark.server


@pytest.fixture(autouse=True)
def _short_grace(monkeypatch):
    monkeypatch.setenv("GRACE", "0.5")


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
    os.kill(pool, signal.SIGSTOP)
    # Which is said depends on whether it had a message in hand just then.
    until(lambda: re.search("has not come through|is hung", problem(client)), 30)
    os.kill(pool, signal.SIGCONT)
    until(lambda: not problem(client))


@pytest.mark.parametrize("fault", ["hold", "spin"])
def test_a_busy_worker_is_healthy(client, faulty, fault):
    worker = faulty(lease_seconds=3).ready()
    ticket = client.submit(with_fault(fault))
    until(lambda: client.status(ticket).progress)
    time.sleep(4)
    assert (len(client.overview().workers), problem(client), "hung" in worker.log()) == (1, "", False)


@pytest.mark.parametrize("how", ["asleep", "frozen"])
def test_a_hung_job_is_not_health_and_sigterm_stops_its_worker(client, faulty, how):
    worker = faulty(lease_seconds=2).ready()
    ticket = client.submit(overlapping(0, meta={"seconds": 600}))
    until(lambda: client.status(ticket).progress)
    if how == "frozen":
        os.kill(int(client.status(ticket).worker.split(":")[-1]), signal.SIGSTOP)
    until(lambda: "is hung" in problem(client), 30)
    status, said = check()
    assert (status, "is hung" in said) == (1, True)
    worker.process.terminate()
    assert worker.process.wait(60) == 0
    assert (client.status(ticket).state, client.status(ticket).attempts) == ("queued", 1)


def test_sigterm_gives_back_a_job_that_is_in_one_long_step(client, faulty):
    worker = faulty(lease_seconds=6).ready()
    ticket = client.submit(with_fault("spin"))
    until(lambda: client.status(ticket).progress)
    worker.process.terminate()
    assert worker.process.wait(60) == 0
    assert (client.status(ticket).state, client.status(ticket).attempts) == ("queued", 0)


def star(nodes, **keys):
    return classic("a=A b=B", " ".join(f"a-x{k}" for k in range(nodes)), **keys)


@pytest.fixture
def old_store(own_redis):
    """Of format 1, with a task of 3,000 nodes in the place of its first."""
    shutil.copy(ROOT / "tests/stored/redis-1.rdb", "dump.rdb")
    client, kb = own_redis("--dir", Path.cwd()).client, "relax:kb:services"
    entry = client.hget(f"{kb}:entries", client.zrange(f"{kb}:order", 0, 0)[0])
    header, columns = codec.unpack(client.hget(key := f"{kb}:record:{entry.split()[3].decode()}", 0))
    header.pop("trials", None)
    large = from_json(star(3000))
    columns |= {"ids": arrays.join(large.ids), "marks": np.zeros((len(large.ids), 3), np.int16)}
    client.hset(key, 0, codec.pack(header, columns | large.edges.columns()))
    return client


def test_a_worker_that_is_the_first_to_open_an_old_store_can_do_a_large_job(old_store, workers):
    worker = workers("--threads", 2).ready()
    data = star(3000, kb="services") | {"options": {}}
    # The solver splits text into words on polars' threads.
    data["nodes"] += [{"id": f"x{k}", "note": f"a note on word{k % 7} and word{k % 50}"} for k in range(3000)]
    for k, node in enumerate(data["nodes"][2:102]):
        node["label"] = "AB"[k % 2]
    with Client() as client:
        assert len(client.result(client.submit(data), timeout=120).nodes) == 3002
    assert "bringing Redis" in worker.log()
    worker.process.terminate()
    assert worker.process.wait(60) == 0


def test_sigterm_ends_a_migration_and_its_refusal_reaches_the_user(old_store, workers):
    old_store.zadd("relax:workers", {"host:1 (default)": 1000 * time.time() + 600_000})
    with leased(RedisStore(Server(Settings.load(), None)), f"{arrays.SEPARATOR}migration", LOCK):
        worker = workers()
        [migration] = until(psutil.Process(worker.process.pid).children)
        until(lambda: migration.net_connections())
        worker.process.terminate()
        assert worker.process.wait(60) == 0
        until(lambda: not migration.is_running() or migration.status() == psutil.STATUS_ZOMBIE)
    refused = workers()
    assert (refused.process.wait(120), "relax-worker: " in refused.log(), "host:1" in refused.log()) == (1, True, True)


def test_a_worker_says_what_it_needs_on_a_system_without_its_signals(on_redis):
    program = "import signal; del signal.SIGUSR2; from relax_worker.main import main; main()"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert (done.returncode, "POSIX" in done.stderr, "Traceback" in done.stderr) == (1, True, False)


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


def test_a_job_over_the_time_limit_fails_once_and_its_ordered_stream_goes_on(client, faulty):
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
