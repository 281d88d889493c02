"""Small jobs over HTTP beside the Python client, and look-ups in a large knowledge base beside a small one.

python benchmarks/serving.py [jobs] [look-ups]
"""

import http.client
import json
import statistics
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from common import DURABLE, HttpServer, Planted, RedisServer, Worker, overlapping
from relax_producer import Client, KnowledgeBase, label_tasks
from relax_producer.api.client import Ticket

ROUNDS, JOBS, LOOK_UPS = 5, 500, 300
Ask = Callable[..., bytes]


@contextmanager
def served(folder: Path, **settings: str) -> Iterator[Ask]:
    server = HttpServer(folder / "server.log", **settings)
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
    used = time.monotonic()

    def ask(path: str, body: bytes | None = None, kind: str = "application/json") -> bytes:
        nonlocal used
        if time.monotonic() - used > 2:  # The server closes an idle connection.
            connection.close()
        connection.request("POST" if body else "GET", path, body, {"Content-Type": kind})
        answer = connection.getresponse()
        data, used = answer.read(), time.monotonic()
        assert answer.status < 300, data
        return data

    try:
        yield ask
    finally:
        server.stop()


def timed(call: Callable[..., object], *arguments: Any) -> float:
    began = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - began


def jobs(folder: Path, redis: RedisServer) -> None:
    """Each way starts from dicts, and is timed twice: until all is accepted with no worker, and until all is done."""
    with served(folder, store=redis.url) as ask, Client(redis.url) as client:
        ways: dict[str, Callable[[list[dict[str, Any]]], object]] = {
            "Python client": lambda tasks: [client.submit(task) for task in tasks],
            "a request each": lambda tasks: [ask("/api/jobs", json.dumps(task).encode()) for task in tasks],
            "one stream": lambda tasks: ask(
                "/api/jobs", "\n".join(map(json.dumps, tasks)).encode(), "application/jsonl"
            ),
        }

        def compare(what: str, finish: Callable[[Ticket], object]) -> None:
            rates: dict[str, list[float]] = {name: [] for name in ways}
            for _ in range(ROUNDS + 1):
                for name, way in ways.items():
                    tasks = [overlapping(k, method="auto", kb=kb) for kb in [uuid.uuid4().hex] for k in range(JOBS)]
                    rates[name].append(
                        JOBS / (timed(way, tasks) + timed(finish, Ticket(tasks[-1]["id"], tasks[-1]["kb"])))
                    )
            for name, found in rates.items():
                ratio = statistics.median(np.divide(found, rates["Python client"])[1:])
                print(f"{what:9} {name:15} {statistics.median(found[1:]):6.0f} a second  {ratio:.2f}", flush=True)

        compare("accepted", lambda last: None)
        redis.client.flushdb()
        worker = Worker(folder / "worker.log", "--threads", 1, store=redis.url).ready()
        try:
            compare("done", client.arrays)
        finally:
            worker.stop()


def look_ups(folder: Path, store: str) -> None:
    graphs = {"small": Planted(1000, 5000), "large": Planted(1_000_000, 5_000_000)}
    for name, graph in graphs.items():
        label_tasks(graph.task(kb=name), store=store)
    solving = timed(KnowledgeBase("large", store).label_again)
    with served(folder, store=store) as ask:
        first = {name: timed(ask, f"/kbs/{name}/nodes/{graph.ids[0]}") for name, graph in graphs.items()}
        kind = "Redis" if "://" in store else "SQLite"
        print(f"{kind}: solving again {solving:.1f} s; the first page {first['large']:.2f} s")
        paths = {
            "label": "/api/kbs/{}/nodes/{}?reasons=false",
            "reasons": "/api/kbs/{}/nodes/{}",
            "page": "/kbs/{}/nodes/{}",
        }
        for seed, (what, path) in enumerate(paths.items()):
            rng, times = np.random.default_rng(seed), {name: list[float]() for name in graphs}
            for _ in range(LOOK_UPS):
                for name, graph in graphs.items():
                    times[name].append(timed(ask, path.format(name, graph.ids[int(rng.integers(len(graph.ids)))])))
            small, large = (1000 * statistics.median(found) for found in times.values())
            print(f"  {what:8} {small:5.1f} ms  {large:5.1f} ms  {large / small:.2f}", flush=True)
        for page in ("queue", "queue", "", "search?q=12345"):
            print(f"  /kbs/large/{page:15} {timed(ask, f'/kbs/large/{page}'.rstrip('/')):.2f} s")


def main(parts: list[str]) -> None:
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        stack.callback((redis := RedisServer(name, *DURABLE)).stop)
        if "jobs" in parts:
            jobs(Path(name), redis)
        if "look-ups" in parts:
            for store in (f"{name}/relax.db", redis.url):
                look_ups(Path(name), store)


if __name__ == "__main__":
    main(sys.argv[1:] or ["jobs", "look-ups"])
