"""Graphs of a million nodes and five million edges go from file to file, with a knowledge base on each store.

    python benchmarks/big_job.py [times] [bystanders] [worker]

times        beside the same run with no knowledge base; the room taken, and Redis's slowest command
bystanders   a look-up, and a small task of another knowledge base, during a commit and a forget of such a graph
worker       the same graphs through the queue, with the worker's memory
"""

import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from common import DURABLE, Planted, RedisServer, Worker, overlapping
from relax_core.ingest.attributes import from_json
from relax_core.opening import open_store
from relax_core.run import commit_here, run
from relax_core.settings import Settings
from relax_producer import Client, KnowledgeBase
from speed import EDGES, NODES, OURS, ROUNDS, write_files

SLOW_LOG = ("--slowlog-log-slower-than", 1000, "--slowlog-max-len", 100_000)


@contextmanager
def empty(kind: str) -> Iterator[tuple[str, RedisServer | None]]:
    with tempfile.TemporaryDirectory() as folder:
        server = RedisServer(folder, *DURABLE, *SLOW_LOG) if kind == "Redis" else None
        try:
            yield server.url if server else f"{folder}/relax.db", server
        finally:
            if server:
                server.stop()


def megabytes(place: str, server: RedisServer | None) -> float:
    return (server.client.info()["used_memory"] if server else Path(place).stat().st_size) / 1e6


def slowest_ms(server: RedisServer | None) -> float:
    return max((entry["duration"] / 1000 for entry in server.client.slowlog_get(100_000)), default=0) if server else 0


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def times() -> None:
    def label(graph: int, *flags: str) -> float:
        os.sync()
        return seconds(partial(subprocess.run, [*OURS, *flags], cwd=str(graph), check=True))

    for graph in (0, 1):
        write_files(Planted(NODES, EDGES, seed=graph))
        Path(str(graph)).mkdir()
        for name in ("edges.csv", "nodes.csv"):
            shutil.move(name, str(graph))
    for kind in ("SQLite", "Redis"):
        rounds = []
        for _ in range(ROUNDS):
            with empty(kind) as (place, server):
                rounds.append(
                    [
                        (
                            label(graph),
                            label(graph, "--kb", "big", "--store", place),
                            megabytes(place, server),
                            slowest_ms(server),
                        )
                        for graph in (0, 1)
                    ]
                )
        medians, worst = np.median(rounds, axis=0), np.max(rounds, axis=0)
        for name, (alone, learning, room, _), slowest in zip(("first", "second"), medians, worst[:, 3], strict=True):
            print(
                f"{kind}, the {name}: {learning:.1f} s against {alone:.1f} s, {learning / alone:.2f} times; "
                f"{room:,.0f} MB" + (f"; slowest command {slowest:.0f} ms" if slowest else ""),
                flush=True,
            )


def big_change(place: str, action: str, graph: int, busy: "multiprocessing.synchronize.Event") -> None:
    """On one core, which leaves the other free. `busy` is set from the start of the commit."""
    os.sched_setaffinity(0, {0})
    with closing(open_store(Settings.load(store=place))) as store:
        if action == "forget":
            busy.set()
            KnowledgeBase("big", place).forget(str(graph))
        else:
            task = Planted(NODES, EDGES, seed=graph).task(
                kb="big", id=graph, options={"method": "classic", "max_iterations": 2}
            )
            run(task, store, commit=lambda *change: busy.set() or commit_here(*change))
    busy.clear()


def bystanders() -> None:
    spawning = multiprocessing.get_context("spawn")
    for kind in ("SQLite", "Redis"):
        with empty(kind) as (place, _), closing(open_store(Settings.load(store=place))) as store:
            numbers, big = iter(range(10**6)), KnowledgeBase("big", place)

            def probe(store=store, numbers=numbers, big=big) -> tuple[float, float]:
                time.sleep(0.01)
                task = from_json(overlapping(number := next(numbers), pool=1000, size=20, kb="small"))
                return seconds(lambda: big.get(f"user{number * 7919 % NODES}")), seconds(lambda: run(task, store))

            run(Planted(1000, 5000).task(kb="big"), store)
            # The third is merged with the first two, so forgetting it has to take its counts out of theirs.
            for action, graph in [
                ("commit", 0),
                ("forget", 0),
                ("commit", 1),
                ("commit", 2),
                ("commit", 3),
                ("forget", 3),
            ]:
                os.sync()
                idle, busy, during = [probe() for _ in range(100)][20:], spawning.Event(), []
                (process := spawning.Process(target=big_change, args=(place, action, graph, busy))).start()
                busy.wait()
                while busy.is_set():
                    during.append(probe())
                process.join()
                figures = (
                    f"{name} {slow / calm:.2f} times {calm:.1f} ms, at worst {worst:.0f} ms"
                    for name, calm, slow, worst in zip(
                        ("look-up", "small task"),
                        1000 * np.median(idle, axis=0),
                        1000 * np.median(during, axis=0),
                        1000 * np.max(during, axis=0),
                        strict=True,
                    )
                )
                print(f"{kind}, {action} {graph}, {len(during)} tries: {'; '.join(figures)}", flush=True)


def worker() -> None:
    with empty("Redis") as (place, server), Client(place) as client:
        started = Worker("worker.log", store=place).ready()
        try:
            for seed, method in enumerate(("auto", "auto", "classic")):
                task = Planted(NODES, EDGES, seed=seed).task(kb="big", options={"method": method}, learn=seed < 2)
                took = seconds(lambda task=task: client.arrays(client.submit(task)))
                [pool] = psutil.Process(started.process.pid).children()
                peak = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pool.pid}/status").read_text())[0]) / 1000
                print(
                    f"task {seed + 1}, {method}: result and counts in {took:.0f} s; worker's peak {peak:,.0f} MB; "
                    f"Redis {megabytes(place, server):,.0f} MB; slowest command {slowest_ms(server):.0f} ms",
                    flush=True,
                )
        finally:
            started.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for part in sys.argv[1:] or ["times", "bystanders", "worker"]:
            {"times": times, "bystanders": bystanders, "worker": worker}[part]()
