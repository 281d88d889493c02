"""How workers scale, and what a small job costs beside an empty Celery task on the same Redis.

python benchmarks/throughput.py
"""

import signal
import statistics
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from celery import Celery

from common import DURABLE, Planted, RedisServer, Worker, overlapping, until
from relax_core.ingest.attributes import from_json
from relax_core.task.task import TaskArrays
from relax_producer import Client

ROUNDS = 3


def empty_app(url: str) -> Celery:
    """Celery with its own means of not losing a task, and none of ours."""
    app = Celery("empty", broker=url)
    app.conf.update(task_acks_late=True, task_reject_on_worker_lost=True, worker_prefetch_multiplier=1)

    @app.task(name="empty", shared=False)
    def empty() -> None:
        pass

    return app


def empty_rate(server: RedisServer, processes: int, count: int = 2500) -> float:
    app = empty_app(server.url)
    for _ in range(count):
        app.send_task("empty")
    worker = Worker(server.folder / "empty.log", server.url, processes, program=(sys.executable, __file__))
    try:
        left = until(lambda: (length := server.client.llen("celery")) < 0.9 * count and length)
        began = time.perf_counter()
        until(lambda: not server.client.llen("celery"))
        return left / (time.perf_counter() - began)
    finally:
        worker.stop()


@contextmanager
def deployment(
    server: RedisServer, workers: int, warm_up: Sequence[TaskArrays], processes: int = 1
) -> Iterator[tuple[Client, list[Worker]]]:
    prefix = uuid.uuid4().hex[:5]
    logs = [server.folder / f"{prefix}{k}.log" for k in range(workers)]
    started = [Worker(log, "--threads", 1, "--concurrency", processes, store=server.url, prefix=prefix) for log in logs]
    try:
        for worker in started:
            worker.ready()
        with Client(server.url, prefix=prefix) as client:
            for ticket in [client.submit(task) for task in warm_up]:
                client.arrays(ticket)
            yield client, started
    finally:
        for worker in started:
            worker.stop()
        server.client.flushdb()


def rate(server: RedisServer, tasks: Sequence[TaskArrays], workers: int = 1, processes: int = 1) -> float:
    """Jobs a second from a full queue. The first tenth warms the workers up."""
    warm = len(tasks) // 10
    with deployment(server, workers, tasks[:warm], processes) as (client, started):
        # Held still until all are queued, so that the producer takes no core from the workers.
        for worker in started:
            worker.signal(signal.SIGSTOP)
        for task in tasks[warm:]:
            client.submit(task)
        key, began = client.server.key, time.perf_counter()
        for worker in started:
            worker.signal(signal.SIGCONT)
        until(lambda: int(server.client.hget(key("totals"), "done")) == len(tasks), 600)
        return (len(tasks) - warm) / (time.perf_counter() - began)


def latency(server: RedisServer, tasks: Sequence[TaskArrays]) -> tuple[float, float]:
    """The median and 99th percentile, in ms, from submit to the result in hand, one job at a time."""
    with deployment(server, 1, tasks[:100]) as (client, _):
        times = []
        for task in tasks[100:]:
            began = time.perf_counter()
            client.arrays(client.submit(task))
            times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times), statistics.quantiles(times, n=100)[98]


def fairness(server: RedisServer, backlog: Sequence[TaskArrays]) -> float:
    """The longest wait, in seconds, of ten jobs of other knowledge bases while a backlog of one is being worked off."""
    with deployment(server, 1, backlog[:10]) as (client, [worker]):
        worker.signal(signal.SIGSTOP)
        for task in backlog[10:]:
            client.submit(task)
        worker.signal(signal.SIGCONT)
        waits = []
        for number in range(10):
            client.arrays(ticket := client.submit(overlapping(number, kb=f"other{number}")))
            job = client.status(ticket)
            waits.append((job.started - job.submitted).total_seconds())
        assert client.overview().backlog[0].jobs >= 5000
    return max(waits)


def small(method: str, count: int) -> list[TaskArrays]:
    return [from_json(overlapping(k, pool=1000, size=20, method=method)) for k in range(count)]


def medians(*measures: Callable[[], float]) -> list[float]:
    """They take turns, so that noise on the machine falls on all."""
    rounds = [[measure() for measure in measures] for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def measure(server: RedisServer) -> None:
    classic, auto = small("classic", 1200), small("auto", 500)
    options = {"method": "classic", "max_iterations": 5000, "tolerance": 0}
    heavy = [Planted(300, 1500, seed=k).task(kb="k", options=options) for k in range(44)]
    one, two = medians(partial(rate, server, heavy), partial(rate, server, heavy, 2))
    print(f"solver-bound: {one:.1f}/s with one worker, {two:.1f}/s with two: {two / one:.2f} times", flush=True)
    for processes in (1, 2):
        ours, empty = medians(partial(rate, server, classic, 1, processes), partial(empty_rate, server, processes))
        print(
            f"20 nodes, classic, concurrency {processes}: {ours:.0f}/s; empty {empty:.0f}/s; ratio {ours / empty:.2f}",
            flush=True,
        )
    median, p99 = latency(server, auto)
    print(f"20 nodes, auto, concurrency 1: {rate(server, auto):.0f}/s; latency {median:.0f} ms, p99 {p99:.0f} ms")
    wait = fairness(server, small("auto", 6000))
    print(f"behind 5,000 jobs of another knowledge base, a job starts within {wait:.2f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        server = RedisServer(folder, *DURABLE)
        try:
            measure(server)
        finally:
            server.stop()


if __name__ == "__main__":
    if sys.argv[1:]:
        empty_app(sys.argv[1]).Worker(
            concurrency=int(sys.argv[2]), without_gossip=True, without_mingle=True, without_heartbeat=True
        ).start()
    else:
        main()
