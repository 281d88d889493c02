"""Tasks of a million nodes and five million edges go through the queue, with a knowledge base.

    python benchmarks/big_job.py

Prints the longest time that any command held Redis, and the memory used. Ends with 1 past 100 ms.
"""

import re
import sys
import tempfile
import time
from pathlib import Path

import psutil

from common import DURABLE, Planted, RedisServer, Worker
from relax_producer import Client

NODES, EDGES = 1_000_000, 5_000_000


def peak_megabytes(worker: Worker) -> float:
    [pool] = psutil.Process(worker.process.pid).children()
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pool.pid}/status").read_text())[0]) / 1024


def main() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        server = RedisServer(folder, *DURABLE, "--slowlog-log-slower-than", 10_000, "--slowlog-max-len", 100_000)
        worker = Worker(Path(folder, "worker.log"), store=server.url)
        try:
            for seed, method in enumerate(("auto", "auto", "classic")):
                task = Planted(NODES, EDGES, seed=seed).task(kb="big", options={"method": method}, learn=seed < 2)
                with Client(server.url) as client:
                    began = time.perf_counter()
                    result = client.arrays(client.submit(task))
                    done = time.perf_counter() - began
                    while server.client.exists(client.server.key("pending", kb="big")):
                        time.sleep(0.2)
                print(
                    f"{method}, from {result.summary.kb.tasks} past tasks: result in {done:.0f} s, "
                    f"folded by {time.perf_counter() - began:.0f} s; worker's peak {peak_megabytes(worker):,.0f} MB; "
                    f"Redis {server.client.info()['used_memory'] / 2**20:,.0f} MB",
                    flush=True,
                )
            times = sorted(entry["duration"] / 1000 for entry in server.client.slowlog_get(100_000))
            slowest = times[-1]
            print(f"the slowest commands took {', '.join(f'{ms:.0f}' for ms in times[-5:])} ms")
            return slowest > 100
        finally:
            worker.stop()
            server.stop()


if __name__ == "__main__":
    sys.exit(main())
