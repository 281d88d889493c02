"""`relax serve --workers`."""

import signal
from contextlib import ExitStack, suppress

import httpx
import psutil
import pytest

from builders import overlapping
from relax_core.settings import Settings
from relax_producer import KnowledgeBase
from servers import HttpServer, until


@pytest.fixture
def start():
    with ExitStack() as stack:

        def started():
            settings = Settings.load()
            server = HttpServer("server.log", workers=2, store=settings.store, prefix=settings.prefix)
            stack.callback(server.stop)
            return server, psutil.Process(server.process.pid)

        yield started


def spread(server, parent):
    """How many of four new connections each process holds."""
    with ExitStack() as stack:
        ports = set()
        for _ in range(4):
            http = stack.enter_context(httpx.Client(base_url=server.url, trust_env=False, verify=False))
            stream = http.get("/api/health").raise_for_status().extensions["network_stream"]
            ports.add(stream.get_extra_info("client_addr")[1])
        return [sum(c.raddr.port in ports for c in each.net_connections() if c.raddr) for each in parent.children()]


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_on_sqlite_they_share_the_jobs_and_a_signal_stops_all(start):
    server, parent = start()
    assert spread(server, parent) == [2, 2]
    with httpx.Client(base_url=server.url, trust_env=False, headers={"Connection": "close"}, timeout=150) as http:
        for k in range(10):
            http.post("/api/jobs", json=overlapping(k)).raise_for_status()
        results = [http.get(f"/api/jobs/t{k}/result?wait=120").json() for k in range(10)]
    assert [result["kb"]["tasks"] for result in results] == list(range(10))
    assert KnowledgeBase("k").check().ok
    children = parent.children()
    parent.terminate()
    assert server.process.wait(60) == 0
    assert all(map(has_ended, children))
    assert server.log().count("\n") == 1


def test_a_dead_one_is_replaced_and_none_outlives_a_killed_parent(on_redis, start):
    server, parent = start()
    parent.children()[0].kill()
    until(lambda: f"ended with {-signal.SIGKILL}" in server.log())
    until(lambda: spread(server, parent) == [2, 2])  # Every request meanwhile is answered.
    children = parent.children()
    parent.kill()
    until(lambda: all(map(has_ended, children)))
    assert "Traceback" not in server.log()


def test_a_store_that_cannot_be_used_is_refused_once(relax):
    assert relax("serve", "--workers", 2, "--port", 0, "--store", "localhost:6379", status=2).err.count("relax:") == 1
