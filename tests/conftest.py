import json
import os
import re
import subprocess
import threading
import time
import uuid
from contextlib import ExitStack, closing
from typing import NamedTuple

import httpx
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from playwright.sync_api import sync_playwright

from browser import CHROMIUM, watched
from relax_core import compiled
from relax_core.knowledge.reading import borrowing
from relax_core.knowledge.stored import draft, rows
from relax_core.knowledge.table import reading, records, segments
from relax_core.knowledge.upkeep import compaction
from relax_core.knowledge.writing import learning
from relax_core.opening import open_store
from relax_core.settings import Settings
from relax_core.stores import server
from relax_producer import Client
from relax_producer.cli.main import main
from relax_producer.web.server import listening
from relax_worker.process import PoolProcess
from servers import BIN, FAULTY, HAS_REDIS, NEEDED, FakeRedisServer, RedisServer, Worker

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
compiled.when_compiling.clear()  # Or whichever test came first would find the notice in its output.

SLICES = [
    (server, "_CHUNK", 300),
    (records, "PART_BYTES", 700),
    (records, "WRITE_BYTES", 5000),
    (rows, "_AT_ONCE", 7),
    (reading, "RANGES_AT_ONCE", 5),
    (borrowing, "RANGES_AT_ONCE", 5),
    (segments, "_ROWS_IN_HEAD", 5),
    (draft, "_ROWS_IN_MEMORY", 40),
    (draft, "WHOLE_ROWS", 20),
    (draft, "SMALL_ROWS", 10),
    (compaction, "SMALL_ROWS", 10),
    (compaction, "_QUICK_ROWS", 100),
    (learning, "_SMALL", 0),
]


def pytest_runtest_setup(item):
    if item.get_closest_marker("server") and not HAS_REDIS:
        pytest.skip("redis-server is not on PATH")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"nothing may be skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _own_folder_and_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("RELAX_")]:
        monkeypatch.delenv(name)
    for name, value in NEEDED.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    started = RedisServer(tmp_path_factory.mktemp("redis")) if HAS_REDIS else FakeRedisServer()
    yield started
    started.stop()


@pytest.fixture
def on_redis(shared_redis, monkeypatch):
    """Points RELAX_STORE at the shared server, under a prefix of this test's own."""
    monkeypatch.setenv("RELAX_STORE", shared_redis.url)
    monkeypatch.setenv("RELAX_PREFIX", uuid.uuid4().hex)
    return shared_redis


@pytest.fixture
def own_redis(tmp_path_factory, monkeypatch):
    """Starts a server that the test may kill or fill, and points RELAX_STORE at it."""
    started = []

    def start(*options, **address):
        started.append(RedisServer(tmp_path_factory.mktemp("redis"), *options, **address))
        monkeypatch.setenv("RELAX_STORE", started[-1].url)
        return started[-1]

    yield start
    for each in started:
        each.stop()


@pytest.fixture(params=["sqlite", "redis"])
def store(request):
    """Each kind of store. The `relax` fixture uses the same one."""
    if request.param == "redis":
        request.getfixturevalue("on_redis")
    with closing(open_store(Settings.load())) as opened:
        yield opened


@pytest.fixture(params=["in one piece", "in slices"])
def slicing(request, monkeypatch):
    """Small tasks then go the way of large ones: staged, in paged segments of their own, and merged under the lock."""
    if request.param == "in slices":
        for module, name, value in SLICES:
            monkeypatch.setattr(module, name, value)


@pytest.fixture
def client(on_redis):
    with Client() as connected:
        yield connected


@pytest.fixture
def workers(tmp_path):
    """Starts a worker process with the test's RELAX_ settings."""
    started = []

    def start(*arguments, **more):
        inherited = {k.removeprefix("RELAX_").lower(): v for k, v in os.environ.items() if k.startswith("RELAX_")}
        started.append(Worker(tmp_path / f"worker{len(started)}.log", *arguments, **inherited | more))
        return started[-1]

    yield start
    for worker in started:
        worker.stop()


@pytest.fixture
def faulty(workers):
    """Starts a worker that has the faults which its tasks ask for."""
    return lambda *arguments, lease_seconds=3, **more: workers(
        *arguments, program=FAULTY, lease_seconds=lease_seconds, **more
    )


@pytest.fixture
def serve():
    """Serves the test's store from threads of this process, and returns an HTTP client of that."""
    with ExitStack() as stack:

        def start(working=True, **settings):
            settings = Settings.load(**settings)
            server = stack.enter_context(listening(settings, "127.0.0.1", 0))
            threads = [threading.Thread(target=server.serve_until_stopped)]
            if settings.on_redis and working:
                threads.append(threading.Thread(target=_work, args=(settings, server)))
            for thread in threads:
                thread.start()
                stack.callback(thread.join)
            stack.callback(server.stop)
            return stack.enter_context(httpx.Client(base_url=server.address, timeout=120, trust_env=False))

        yield start


def _work(settings, server):
    """A worker's pool process, without the seconds that Celery takes to start."""
    process = PoolProcess(settings)
    while not server.should_exit:
        process.run(settings.queue)
        time.sleep(0.01)


@pytest.fixture(scope="module")
def chromium():
    """Not for the session, since Playwright's event loop would be in the way of tests that use asyncio."""
    if not CHROMIUM:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(chromium):
    """A browser tab. The test fails if it logs to the console, or asks another host for anything."""
    with chromium.new_context() as context:
        tab = watched(context.new_page())
        yield tab
        assert tab.faults == []


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def nodes(self):
        return {node["id"]: node for node in self.lines[-1]["nodes"]}

    @property
    def labels(self):
        return {name: node["label"] for name, node in self.nodes.items()}


@pytest.fixture
def relax():
    """Runs the command in this process or, given standard input, in its own."""

    def run(*arguments, status=0, stdin=None):
        words = list(map(str, arguments))
        if stdin is None:
            done = CliRunner().invoke(main, words, catch_exceptions=False)
            ran = Ran(done.exit_code, done.stdout, done.stderr)
        else:
            done = subprocess.run([BIN / "relax", *words], input=stdin, capture_output=True, timeout=300)
            ran = Ran(done.returncode, done.stdout.decode(), re.sub("relax: compiling .*\n", "", done.stderr.decode()))
        assert ran.status == status, ran.err
        assert "Traceback" not in ran.err
        return ran

    return run
