"""Runs overlapping tasks while workers and Redis are killed, then checks every job and every count.

python tests/support/chaos.py               the full form, under the default settings
python tests/support/chaos.py --sentinel    the full form on a primary, two replicas and three Sentinels
python tests/support/chaos.py --unguarded   the first with the commit's guards taken out, which must fail
"""

import itertools
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import psutil

from builders import overlapping, stored, tally
from relax_core.opening import open_store
from relax_core.settings import Settings
from relax_producer import Client, Ticket
from relax_producer.api.client import through_outage
from sentinels import Replicated
from servers import DURABLE, FAULTY, RedisServer, Worker, until

POOL = 90


def make_task(number):
    data = overlapping(number, pool=POOL, method="auto" if number % 10 == 1 else "classic", meta={"seconds": 0.02})
    if number % 100 == 50:  # Large enough to be folded in slices.
        pairs = [(a, b) for a in range(POOL) for b in range(a) if (a * b + number) % 4]
        data["edges"] = [{"source": f"n{a}", "target": f"n{b}"} for a, b in pairs]
    return data | ({"kb": "ordered"} if number % 20 == 3 else {})


class Chaos:
    def __init__(self, folder, seed, sentinel=None, **settings):
        """`sentinel` asks for failovers, and is what the URL ends with."""
        self.folder, self.rng, self.numbers = Path(folder), random.Random(seed), itertools.count()
        self.redis = RedisServer(folder, *DURABLE) if sentinel is None else Replicated(folder, sentinel)
        self.settings = {"store": self.redis.url, **settings}
        self.client, self.started = Client(self.redis.url), 0
        self.workers = [self.start_worker() for _ in range(3)]
        self.tasks, self.interrupted, self.killed, self.outages = [], [], set(), []

    def start_worker(self):
        self.started += 1
        return Worker(self.folder / f"worker{self.started}.log", program=FAULTY, **self.settings)

    def submit(self, data):
        self.tasks.append(data)
        for _ in range(1 + (self.rng.random() < 0.1)):
            through_outage(lambda: self.client.submit(data, ordered=data["kb"] == "ordered"))

    def kill_worker(self):
        """SIGKILL a busy worker, or only its pool process. False if none could be."""
        by_pool = {child.pid: w for w in self.workers for child in psutil.Process(w.process.pid).children()}
        by_pool = {pid: worker for pid, worker in by_pool.items() if pid not in self.killed}
        busy = [pid for job in self.client.overview().running if (pid := int(job.worker.split(":")[-1])) in by_pool]
        if not busy:
            return False
        worker = by_pool[pid := self.rng.choice(busy)]
        time.sleep(self.rng.uniform(0, 0.03))
        # Held still while we look, since a third kill would rightly fail the job.
        worker.signal(signal.SIGSTOP)
        time.sleep(0.02)
        held = [job for job in self.client.overview().running if job.worker.endswith(f":{pid}")]
        if any(job.attempts > 2 or job.id == "frozen" for job in held):
            worker.signal(signal.SIGCONT)
            return False
        self.interrupted += [(Ticket(job.id, job.kb), job.attempts, time.time()) for job in held]
        self.killed.add(pid)
        if self.rng.random() < 0.5:
            os.kill(pid, signal.SIGKILL)
            worker.signal(signal.SIGCONT)
        else:
            worker.stop()
            self.workers[self.workers.index(worker)] = self.start_worker()
        return True

    def kill_redis(self):
        self.redis.stop()
        time.sleep(self.rng.uniform(0, 1))
        self.redis.start()
        return True

    def fail_over(self):
        """Jobs are submitted while replicas get nothing. Then the primary is killed, or frozen until it is replaced."""
        until(self.redis.is_whole)
        turn, old = len(self.outages), self.redis.primary()
        self.redis.hold_back(1 if turn % 3 == 1 else 2)
        ending = threading.Timer(1, self.redis.end, [old, signal.SIGSTOP if turn % 3 == 2 else signal.SIGKILL])
        began = time.monotonic()
        ending.start()
        while ending.is_alive():
            self.submit(make_task(next(self.numbers)))
            time.sleep(0.05)
        until(lambda: self.redis.primary() is not old)
        self.redis.bring_back(old)
        self.submit(make_task(next(self.numbers)))
        done = self.state().totals.get("done", 0)
        self.submit(make_task(next(self.numbers)))
        until(lambda: self.state().totals.get("done", 0) > done)
        self.outages.append(time.monotonic() - began)
        return True

    def state(self):
        return through_outage(self.client.overview)

    def freeze_worker(self):
        flag = self.folder / "frozen"
        self.submit(overlapping(-1, id="frozen", meta={"fault": "freeze", "until": str(flag)}))
        until(lambda: flag.exists() and flag.read_text())
        until(lambda: through_outage(lambda: self.client.status(Ticket("frozen", "k"))).state == "done")
        os.killpg(int(flag.read_text()), signal.SIGCONT)
        log = next(worker for worker in self.workers if worker.process.pid == int(flag.read_text())).log
        until(lambda: "job=k:frozen waited" in log())
        return True

    def run(self, tasks, kills, redis_kills=0, failovers=0):
        faults = [self.kill_worker] * kills + [self.kill_redis] * redis_kills + [self.freeze_worker]
        faults += [self.fail_over] * failovers
        self.rng.shuffle(faults)
        for worker in self.workers:
            worker.ready()
        for done, fault in enumerate(faults, 1):
            until(lambda: any("ready:" in worker.log() for worker in self.workers))
            while len(self.tasks) < tasks * done / len(faults):
                self.submit(make_task(next(self.numbers)))
            while not through_outage(fault):
                if not self.state().backlog[0].jobs:
                    self.submit(make_task(next(self.numbers)))
        until(lambda: through_outage(self.is_idle), 600)

    def is_idle(self):
        """Read in one step. An overview could miss a job that goes back to the queue while it is being made."""
        server = self.client.server
        with server.errors():
            return not server.redis.exists(server.key("running"), server.key("waiting", queue="default"))

    def faults_found(self):
        tickets = [Ticket(data["id"], data["kb"]) for data in self.tasks]
        if set(tickets) - {Ticket(event.id, event.kb) for event in self.client.watch("0", timeout=0)}:
            return ["a job that was acknowledged never ended"]
        if unfinished := [ticket for ticket in tickets if self.client.status(ticket).state != "done"]:
            return [f"not done: {unfinished[:5]}"]
        found, results = [], [self.client.result(ticket) for ticket in tickets]
        if Counter(Ticket(event.id, event.kb) for event in self.client.watch("0", timeout=0)) != Counter(tickets):
            found.append("some job did not end exactly once")
        with closing(open_store(Settings.load(store=self.redis.url))) as store:
            for kb in ("k", "ordered"):
                solved = [(data, r.labels) for data, r in zip(self.tasks, results, strict=True) if data["kb"] == kb]
                if stored(store, [f"n{k}" for k in range(POOL)], kb) != tally(solved):
                    found.append(f"the counts of {kb} are not exact")
        if (past := [r.kb.tasks for r in results if r.kb.name == "ordered"]) != list(range(len(past))):
            found.append("the ordered stream ran out of order")
        return found

    def slowest_recovery(self):
        """Seconds from a kill to the start of that job's next attempt, where that was its last."""
        jobs = [(self.client.status(ticket), attempts, when) for ticket, attempts, when in self.interrupted]
        return max((job.started.timestamp() - when for job, n, when in jobs if job.attempts == n + 1), default=0)

    def close(self):
        for worker in self.workers:
            worker.stop()
        self.redis.stop()


if __name__ == "__main__":
    if "--unguarded" in sys.argv:
        os.environ["UNGUARDED"] = "1"
    sentinel = "" if "--sentinel" in sys.argv else None
    with tempfile.TemporaryDirectory() as scratch, closing(Chaos(scratch, 1, sentinel)) as chaos:
        chaos.run(
            tasks=5000, **{"kills": 100, "redis_kills": 5} if sentinel is None else {"kills": 300, "failovers": 10}
        )
        found = chaos.faults_found()
        print(f"{len(chaos.tasks):,} tasks; {len(chaos.interrupted)} kills hit a job in hand")
        print(f"{chaos.client.overview().totals}; slowest recovery {chaos.slowest_recovery():.1f} s")
        if chaos.outages:
            print(f"work resumed within {max(chaos.outages):.1f} s of each of {len(chaos.outages)} failovers")
        print("; ".join(found) or "every job is done once, and every count is exact")
    sys.exit(bool(found))
