"""The state of the whole queue, for operators."""

from datetime import UTC, datetime

from pydantic import BaseModel

from relax_core.jobs.job import Job, texts
from relax_core.jobs.ledger import Ledger
from relax_core.jobs.local import LocalLedger
from relax_core.stores.server import Server
from relax_core.task.times import moment

_SHOWN = 20
LATENCY_BOUNDS = [4**k / 1000 for k in range(12)]  # seconds


class Backlog(BaseModel):
    queue: str
    jobs: int
    oldest_seconds: float | None


class Overview(BaseModel):
    time: datetime
    backlog: list[Backlog]
    workers: list[str]  # "host:pid (queues)"
    unfit: dict[str, str] = {}  # those of them that cannot do a job, with the reason
    running: list[Job]
    failed: int
    latest_failures: list[Job]
    totals: dict[str, int]  # endings of each kind, and attempts that were retried

    def serves(self, queue: str) -> bool:
        return any(queue in worker.rpartition("(")[2].rstrip(")").split() for worker in self.workers)


def overview(server: Server) -> Overview:
    server.check()
    client, key, ledger = server.redis, server.key, Ledger(server)
    with server.errors():
        seconds, microseconds = client.time()
        now = seconds * 1000 + microseconds // 1000
        backlog = []
        for queue in sorted(name.decode() for name in client.smembers(key("queues"))):
            waiting = key("waiting", queue=queue)
            oldest = client.zrange(waiting, 0, 0, withscores=True)
            age = max(now - oldest[0][1], 0) / 1000 if oldest else None
            backlog.append(Backlog(queue=queue, jobs=client.zcard(waiting), oldest_seconds=age))
        # A job may move on between the list and its record.
        running = [job for job in ledger.jobs(client.zrange(key("running"), 0, -1)) if job.state == "running"]
        failed = [job for job in ledger.jobs(client.zrevrange(key("failed"), 0, _SHOWN - 1)) if job.state == "failed"]
        workers = sorted(name.decode() for name in client.zrangebyscore(key("workers"), now, "+inf"))
        return Overview(
            time=moment(now),
            backlog=backlog,
            workers=workers,
            unfit={name: why for name, why in texts(client.hgetall(key("unfit"))).items() if name in workers},
            running=running,
            failed=client.zcard(key("failed")),
            latest_failures=failed,
            totals={name: int(count) for name, count in texts(client.hgetall(key("totals"))).items()},
        )


def local_overview(ledger: LocalLedger, worker: str, problem: str) -> Overview:
    """Of a SQLite store, whose one worker is the process that serves it. Its totals are of the jobs that it keeps."""
    now, counts, first = datetime.now(UTC), ledger.counts(), ledger.in_state("queued", 1)
    return Overview(
        time=now,
        backlog=[
            Backlog(queue=job.queue, jobs=counts.get("queued", 1), oldest_seconds=(now - job.submitted).total_seconds())
            for job in first
        ],
        workers=[worker],
        unfit={worker: problem} if problem else {},
        running=ledger.in_state("running"),
        failed=counts.get("failed", 0),
        latest_failures=ledger.in_state("failed", _SHOWN, newest_first=True),
        totals={state: counts[state] for state in ("done", "failed", "cancelled") if state in counts},
    )


def latencies(server: Server) -> tuple[list[int], float]:
    """How many jobs were done within each bound, then past the last; and their seconds in all."""
    with server.errors():
        found = {name: int(count) for name, count in texts(server.redis.hgetall(server.key("latency"))).items()}
    milliseconds, counts = found.pop("sum", 0), [found.pop(str(k), 0) for k in range(len(LATENCY_BOUNDS))]
    return [*counts, sum(found.values())], milliseconds / 1000
