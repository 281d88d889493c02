"""Runs overlapping tasks while workers and Redis are killed, then checks every job and every count.

python tests/support/chaos.py               the full form, under the default settings
python tests/support/chaos.py --sentinel    the full form on a primary, two replicas and three Sentinels
python tests/support/chaos.py --unguarded   the first with the commit's guards taken out, which must fail
python tests/support/chaos.py --scoring     on those Sentinels, with HTTP servers too, and checkouts that score rows
"""

import itertools
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import httpx
import polars as pl
import psutil

from builders import overlapping, stored, tally
from changing_shop import ROLES, between, changing_shop, reports
from relax_core import scorers
from relax_core.knowledge.rows import blocks
from relax_core.knowledge.stored.snapshot import Snapshot, read
from relax_core.opening import open_store
from relax_core.settings import Settings
from relax_core.task.task import TRAINING
from relax_producer import Client, KnowledgeBase, Ticket, label_tasks, read_tasks
from relax_producer.api.client import through_outage
from relax_producer.cli.main import main
from sentinels import Replicated
from servers import DURABLE, FAULTY, RedisServer, Worker, environment, free_port, until
from shops import day

PRELOADED = ["httpx", "relax_producer.web.server", "relax_core.scorers", "relax_core.online.rows.scorer"]
POOL, SHOP, LEARNED_DAYS = 90, "shop", 12


def make_task(number):
    data = overlapping(number, pool=POOL, method="auto" if number % 10 == 1 else "classic", meta={"seconds": 0.02})
    if number % 100 == 50:  # Large enough to be folded in slices.
        pairs = [(a, b) for a in range(POOL) for b in range(a) if (a * b + number) % 4]
        data["edges"] = [{"source": f"n{a}", "target": f"n{b}"} for a, b in pairs]
    return data | ({"kb": "ordered"} if number % 20 == 3 else {})


def serve(port, settings):
    """`relax serve`. It joins every half second or so, or it would seldom live to do that."""
    os.environ.clear()
    os.environ.update(settings)
    os.dup2(os.open(settings["LOG"], os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    scorers._JOIN_SECONDS = 0.2, 0.8
    main(["serve", "--port", str(port)])


class Checkouts:
    """Three threads send a shop's rows and labels to two servers, each request again and again until it is answered."""

    def __init__(self, folder, rng, rows_a_day, settings):
        self._rng, self._url, self._log = rng, settings["store"], folder / "servers.log"
        self._environment = environment(**settings) | {"LOG": str(self._log)}
        # Servers are forked from a process that has done their imports, which saves seconds at each kill.
        self._forking = multiprocessing.get_context("forkserver")
        self._forking.set_forkserver_preload(PRELOADED)
        payments = changing_shop(days=120, payments_a_day=rows_a_day)
        rows, labels = between(payments, day(0), day(LEARNED_DAYS))
        label_tasks(read_tasks(rows, nodes=labels, kb=SHOP, id="past", **ROLES), store=self._url)
        self._requests = self._in_order(payments)
        self.answers, self.labels, self.faults, self.errors = {}, set(), set(), 0
        self._sent, self._taking, self._stopped = [], threading.Lock(), False
        self._servers = [self._start_server() for _ in range(2)]
        self._threads = [threading.Thread(target=self._send_all, daemon=True) for _ in range(3)]
        self._served = Counter()
        for thread in self._threads:
            thread.start()

    @staticmethod
    def _in_order(payments):
        rows, labels = payments.drop("fraud"), reports(payments)
        bodies = [(row["time"], {"rows": [row]}) for row in rows.cast({pl.Datetime: str}).to_dicts()]
        bodies += [(label["known_from"], {"nodes": [label]}) for label in labels.cast({pl.Datetime: str}).to_dicts()]
        return (body for when, body in sorted(bodies, key=lambda each: each[0]) if when >= str(day(LEARNED_DAYS)))

    def _start_server(self):
        process = self._forking.Process(target=serve, args=(port := free_port(), self._environment))
        process.start()
        return port, process

    def kill_server(self):
        """SIGKILL the older one, in the midst of its work. It leaves the other a moment to be given the requests."""
        port, process = self._servers[0]
        self.wait_for_answers(port)
        time.sleep(self._rng.uniform(0, 0.4))
        process.kill()
        process.join()
        self._servers = [self._servers[1], self._start_server()]
        return True

    def wait_for_answers(self, port=None):
        port = port or self._servers[0][0]
        served = self._served[port]
        until(lambda: self._served[port] > served + 5 or self.faults)

    def _send_all(self):
        with httpx.Client(timeout=10, trust_env=False) as http:
            while not self._stopped:
                with self._taking:
                    # One answer in ten is taken to be lost on its way back, however long ago.
                    body = (not self._sent or self._rng.random() > 0.1) and next(self._requests, None)
                    body = body or self._rng.choice(self._sent[-self._rng.choice([3, 1000]) :])
                self._note(body, self._answer(http, body))
                time.sleep(0.02)

    def _answer(self, http, body):
        while self._servers:
            port, _ = self._rng.choice(self._servers)
            with suppress(httpx.TransportError):
                if (response := http.post(f"http://127.0.0.1:{port}/api/kbs/{SHOP}/score", json=body)).is_success:
                    self._served[port] += 1
                    return response.json()
                if response.status_code != 503:
                    self.faults.add(f"a request got {response.status_code}: {response.text:.200}")
                    break
            self.errors += 1
            time.sleep(0.02)
        return None

    def _note(self, body, result):
        for node in result["nodes"] if result else ():
            answer = result["model"], node["probabilities"]["yes"]
            if not is_same(self.answers.setdefault(node["id"], answer), answer):
                self.faults.add("a row that came again got another answer")
        if result:
            self.labels.update(label["id"] for label in body.get("nodes", ()))
            self._sent.append(body)

    def finish(self):
        """The servers are killed, so the workers have to join what they leave."""
        self._stopped = True
        for thread in self._threads:
            thread.join()
        self.close()

    def faults_found(self, store):
        until(lambda: (now := Snapshot(store, SHOP)).head.joined >= now.stored.journal)
        found, stored = set(self.faults), [b for b in read(store, SHOP, blocks.everything) if b.summary.id != "past"]
        for name, acknowledged, ids in (
            ("row", self.answers, [row for block in stored for row in block.batch.ids]),
            ("label", self.labels, [row for block in stored for row in block.batch.stated.ids]),
        ):
            if Counter(ids) != Counter(set(acknowledged)):
                found.add(f"an acknowledged {name} does not count once")
        for _, summary, batch, answers in stored:
            for row, p in zip(batch.ids, answers.among(("no", "yes")).probabilities[:, 1].tolist(), strict=True):
                if not is_same(self.answers.get(row, (summary.model, p)), (summary.model, p)):
                    found.add("a row has not kept its first answer")
        if not KnowledgeBase(SHOP, store).check().ok:
            found.add("the histories are not exact")
        if "Traceback" in self._log.read_text():
            found.add(f"a server raised an error: {self._log.read_text()[-2000:]}")
        return sorted(found)

    def close(self):
        self._stopped, servers, self._servers = True, self._servers, []
        for _, process in servers:
            process.kill()
            process.join()


def is_same(answer, other):
    return answer[0] == other[0] and abs(answer[1] - other[1]) < 1e-6


class Chaos:
    def __init__(self, folder, seed, sentinel=None, rows_a_day=0, **settings):
        """`sentinel` asks for failovers, and is what the URL ends with. `rows_a_day` asks for checkouts."""
        self.folder, self.rng, self.numbers = Path(folder), random.Random(seed), itertools.count()
        self.redis = RedisServer(folder, *DURABLE) if sentinel is None else Replicated(folder, sentinel)
        self.settings = {"store": self.redis.url, **settings}
        self.client, self.started = Client(self.redis.url), 0
        self.workers = [self.start_worker() for _ in range(3)]
        self.tasks, self.interrupted, self.killed, self.outages = [], [], set(), []
        self.checkouts = rows_a_day and Checkouts(self.folder, random.Random(seed), rows_a_day, self.settings)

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
        if self.checkouts:
            self.checkouts.wait_for_answers()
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

    def run(self, tasks, kills, redis_kills=0, failovers=0, server_kills=0):
        faults = [self.kill_worker] * kills + [self.kill_redis] * redis_kills + [self.freeze_worker]
        faults += [self.fail_over] * failovers + [lambda: self.checkouts.kill_server()] * server_kills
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
        if self.checkouts:
            self.checkouts.finish()
        until(lambda: through_outage(self.is_idle), 600)

    def is_idle(self):
        """Read in one step. An overview could miss a job that goes back to the queue while it is being made."""
        server = self.client.server
        with server.errors():
            return not server.redis.exists(server.key("running"), server.key("waiting", queue="default"))

    def faults_found(self):
        return [*self.faults_of_jobs(), *(self.checkouts.faults_found(self.client.store) if self.checkouts else ())]

    def endings(self):
        return Counter(
            Ticket(event.id, event.kb) for event in self.client.watch("0", timeout=0) if event.id != TRAINING
        )

    def trainings(self):
        return Counter(event.state for event in self.client.watch("0", timeout=0) if event.id == TRAINING)

    def faults_of_jobs(self):
        tickets = [Ticket(data["id"], data["kb"]) for data in self.tasks]
        if set(tickets) - set(self.endings()):
            return ["a job that was acknowledged never ended"]
        if unfinished := [ticket for ticket in tickets if self.client.status(ticket).state != "done"]:
            return [f"not done: {unfinished[:5]}"]
        found, results = [], [self.client.result(ticket) for ticket in tickets]
        if self.endings() != Counter(tickets):
            found.append("some job did not end exactly once")
        with closing(open_store(Settings.load(store=self.redis.url))) as store:
            for kb in ("k", "ordered"):
                solved = [(data, r.labels) for data, r in zip(self.tasks, results, strict=True) if data["kb"] == kb]
                if stored(store, [f"n{k}" for k in range(POOL)], kb) != tally(solved):
                    found.append(f"the counts of {kb} are not exact")
        if (past := [r.kb.tasks for r in results if r.kb.name == "ordered"]) != list(range(len(past))):
            found.append("the ordered stream ran out of order")
        if self.trainings().keys() - {"done"}:
            found.append("a training failed")
        return found

    def slowest_recovery(self):
        """Seconds from a kill to the start of that job's next attempt, where that was its last."""
        jobs = [(self.client.status(ticket), attempts, when) for ticket, attempts, when in self.interrupted]
        jobs = [each for each in jobs if each[0].id != TRAINING]  # Its record may be a later training's.
        return max((job.started.timestamp() - when for job, n, when in jobs if job.attempts == n + 1), default=0)

    def close(self):
        if self.checkouts:
            self.checkouts.close()
        for worker in self.workers:
            worker.stop()
        self.redis.stop()


if __name__ == "__main__":
    if "--unguarded" in sys.argv:
        os.environ["UNGUARDED"] = "1"
    setting, faults = {}, {"tasks": 5000, "kills": 100, "redis_kills": 5}
    if "--sentinel" in sys.argv:
        setting, faults = {"sentinel": ""}, {"tasks": 5000, "kills": 300, "failovers": 10}
    if "--scoring" in sys.argv:
        setting = {"sentinel": "", "rows_a_day": 300, "lease_seconds": 6}
        faults = {"tasks": 500, "kills": 100, "server_kills": 200, "failovers": 10}
    with tempfile.TemporaryDirectory() as scratch, closing(Chaos(scratch, 1, **setting)) as chaos:
        chaos.run(**faults)
        found = chaos.faults_found()
        print(f"{len(chaos.tasks):,} tasks; {len(chaos.interrupted)} kills hit a job in hand")
        print(f"{chaos.client.overview().totals}; slowest recovery {chaos.slowest_recovery():.1f} s")
        if sent := chaos.checkouts:
            print(f"{len(sent.answers):,} rows and {len(sent.labels):,} labels, after {sent.errors:,} errors")
            models = {model for model, _ in sent.answers.values()}
            print(f"{len(models)} models answered; trainings: {dict(chaos.trainings())}")
        if chaos.outages:
            print(f"work resumed within {max(chaos.outages):.1f} s of each of {len(chaos.outages)} failovers")
        print("; ".join(found) or "every job is done once, and every count is exact")
    sys.exit(bool(found))
