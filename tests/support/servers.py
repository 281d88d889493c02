"""Real Redis servers, workers and HTTP servers, for tests and benchmarks.

TEST_SERVER=valkey-server   names another program than redis-server
TEST_RESTRICTED=1           has the product connect as a user that lacks @dangerous
TEST_SPAWN=1                has workers spawn their pools
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import redis

BIN = Path(sys.executable).parent
PROGRAM = os.environ.get("TEST_SERVER", "redis-server")
HAS_REDIS = shutil.which(PROGRAM) is not None
RESTRICTED = bool(os.environ.get("TEST_RESTRICTED"))
NEEDED = {"RELAX_ALLOW_DATA_LOSS": "true"}  # Most tests' servers keep no file.
# Neither that user nor fakeredis can tell the eviction policy.
NEEDED |= {"RELAX_NO_EVICTION": "true"} if RESTRICTED or not HAS_REDIS else {}
NEEDED |= {"RELAX_SPAWN": "true"} if os.environ.get("TEST_SPAWN") else {}
LIMITED_USER = ("--user", "app", "on", ">secret", "~*", "&*", "+@all", "-@dangerous")
FAULTY = (sys.executable, Path(__file__).with_name("faulty_worker.py"))
DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


def environment(**settings):
    """This process's environment, with no RELAX_ settings but these."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("RELAX_")}
    return clean | NEEDED | {f"RELAX_{name.upper()}": str(value) for name, value in settings.items()}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def until(condition, seconds=120):
    """The condition's first true value. The deadline only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def running(client, ticket):
    return until(lambda: (client.status(ticket).progress or "").startswith("sweep 1 of at most 2"))


class RedisServer:
    def __init__(self, folder, *options, port=None, url=None):
        self.port = port or free_port()
        self.url = url or f"redis://127.0.0.1:{self.port}/0"
        self.folder = Path(folder)
        place = ["--port", self.port, "--bind", "127.0.0.1", "--dir", folder, "--save", ""]
        self._command = [PROGRAM, *map(str, place), *map(str, options)]
        self.client = redis.Redis.from_url(self.url, protocol=2, socket_timeout=30)
        if RESTRICTED and not url:
            self._command += LIMITED_USER
            self.url = self.url.replace("//", "//app:secret@")
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        until(self._answers)

    def _answers(self):
        assert self.process.poll() is None, "redis-server did not start"
        with suppress(redis.ConnectionError):
            return self.client.dbsize() >= 0

    def stop(self):
        self.process.kill()
        self.process.wait()


class FakeRedisServer:
    """Stands in where redis-server is not installed."""

    def __init__(self):
        from fakeredis import TcpFakeServer

        self._server = TcpFakeServer(("127.0.0.1", 0))
        self._server.daemon_threads = True
        self._server.RequestHandlerClass.disable_nagle_algorithm = True
        self.url = f"redis://127.0.0.1:{self._server.server_address[1]}/0"
        self.client = redis.Redis.from_url(self.url, protocol=2)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def stop(self):
        self._server.shutdown()


class Worker:
    def __init__(self, log, *arguments, program=(BIN / "relax-worker",), **settings):
        self._log = Path(log)
        with self._log.open("ab") as stream:
            self.process = subprocess.Popen(
                [*program, *map(str, arguments)],
                env=environment(**settings),
                stdout=stream,
                stderr=stream,
                start_new_session=True,
            )

    def log(self):
        return self._log.read_text()

    def ready(self):
        until(lambda: "ready:" in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        return self

    def signal(self, number):
        """Signal the worker and its pool."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def stop(self):
        self.signal(signal.SIGKILL)
        self.process.wait()


class HttpServer(Worker):
    """`relax serve` in a process of its own."""

    def __init__(self, log, program=(BIN / "relax",), workers=1, **settings):
        Path(log).unlink(missing_ok=True)
        super().__init__(
            log, "--port", 0, *["--workers", workers] * (workers > 1), program=(*program, "serve"), **settings
        )
        until(lambda: "Ctrl-C" in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        self.url = re.search(r"http://\S+", self.log())[0]
