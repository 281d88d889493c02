"""The job ledger in Redis. Each atomic step is one Lua script, which also writes the job's Celery message."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from relax_core.errors import LeaseLost, StoreUnavailable, TooLarge
from relax_core.jobs import blobs
from relax_core.jobs.job import (
    DISMISSED,
    DROPPED,
    FAILURES_SHOWN,
    STAGES,
    Backlog,
    Fields,
    Job,
    JobList,
    Overview,
    Stage,
    only_kb,
    texts,
)
from relax_core.jobs.ledger import Action, Claim, Claimed, Complete, Following, Ledger
from relax_core.jobs.redis_events import GroupEvents, RedisEvents
from relax_core.jobs.submission import Lookup, backlog_full, submission
from relax_core.stores import conditions
from relax_core.stores.base import NO_HEAD, Stored, Swap
from relax_core.stores.keys import escaped, job_name, job_parts, unescaped
from relax_core.stores.redis import RedisStore, stored, swap_arguments, swapped
from relax_core.stores.server import Server
from relax_core.task.task import TaskArrays
from relax_core.task.times import moment

_LARGE, _LARGE_BYTES = 10_000, 2**17
# Less than a knowledge base takes for each node or edge of a task.
_BYTES_EACH = 40


class RedisLedger(Ledger):
    def __init__(self, server: Server) -> None:
        self.server, self.store, self.settings = server, RedisStore(server), server.settings
        self._lease_ms = int(self.settings.lease_seconds * 1000)

    def submit(self, task: TaskArrays, *, replace: bool = False, ordered: bool = False, request: str = "") -> str:
        # Optimistic: a small task is first assumed to be new, and the script says if that is wrong.
        lookup: Lookup = self.record if task.aliases or task.size > _LARGE else lambda job_id, kb: {}
        while True:
            new, lookup = submission(self.store, lookup, task, self.settings, replace), self.record
            if new.is_duplicate or new.record.get("request") == request:
                self.server.acknowledge()  # The try that stored it may have ended before a replica had it.
                return new.task.id
            if new.task.size > _LARGE and self._is_full(task.kb):
                raise backlog_full(self.settings, task.kb)  # Before sending megabytes that would be turned away.
            line = {"line": escaped(task.kb)} if (ordered or task.is_period) and task.kb else {}
            fields = new.fields | line | {"request": request}
            seen = {name: new.record.get(name) for name in ("state", "payload")}
            self.check_room(new.task, len(payload := new.task.to_bytes()))
            with self.server.staging(payload, task.kb) as (record, parts, first):
                arguments = {"name": job_name(task.kb, new.task.id), "fields": fields, "record": record, "parts": parts}
                status = self.server.call("submit", arguments | seen | {"backlog": self.settings.backlog}, first)
            if status == b"backlog":
                raise backlog_full(self.settings, task.kb)
            if status == b"ok":
                return new.task.id

    def _is_full(self, kb: str | None) -> bool:
        with self.server.errors():
            waiting: int = self.server.redis.scard(
                self.server.key("backlog", queue=self.settings.queue, kb=escaped(kb))
            )
        return waiting >= self.settings.backlog

    def check_room(self, task: TaskArrays, payload: int) -> None:
        if payload < _LARGE_BYTES:  # Any Redis of use has room for that.
            return
        with self.server.errors():
            limit = conditions.memory(self.server.redis)["maxmemory"]
        learned = _BYTES_EACH * task.size if task.kb and task.header.learn else 0
        if 0 < limit < (needed := payload + learned + len(task.ids) * 4 * (2 + len(task.labels))):
            raise TooLarge(
                f"the task needs at least {needed / 1e6:,.1f} MB in Redis, whose maxmemory is {limit / 1e6:,.1f} MB. "
                "Raise that, or split the task."
            )

    def failed(self) -> list[tuple[str | None, str]]:
        with self.server.errors():
            scored = sorted(self.server.redis.zscan_iter(self.server.key("failed"), count=1000), key=lambda job: job[1])
        return [job_parts(name.decode()) for name, _ in scored]

    def record(self, job_id: str, kb: str | None) -> Fields:
        with self.server.errors():
            return texts(self.server.redis.hgetall(self.server.key("job", job=job_name(kb, job_id))))

    def blob(self, record: Fields) -> bytes | None:
        return self.server.fetch(self.server.key("blob", record=blobs.name(record)))

    def find(self, job_id: str) -> str | None:
        self.server.check()
        return only_kb(job_id, [kb for kb in self._indexed("id", job_id) if self.record(job_id, kb)])

    def set_cancelled(self, job_id: str, kb: str | None) -> None:
        self.server.call("manage", {"name": job_name(kb, job_id), "action": "cancel", "dismissed": DISMISSED})

    def requeue(self, job_id: str, kb: str | None) -> bool:
        self.server.check_safe()
        return bool(self.server.call("manage", {"name": job_name(kb, job_id), "action": "retry"}) != b"emptied")

    def claim(self, token: str, worker: str, queue: str, take_message: bool = False) -> Claimed | None:
        reply = self.server.call("claim", self._claiming(token, worker, queue, take_message))
        return self._claimed(token, reply) if reply else None

    def _claiming(self, token: str, worker: str, queue: str, take_message: bool = True) -> dict[str, Any]:
        return {"token": token, "queue": queue, "worker": worker, "take_message": take_message, "ms": self._lease_ms}

    def _claimed(self, token: str, reply: list[Any], swap: Swap | None = None) -> Claimed:
        name, record, first, parts, replace, waited, head = reply
        payload = self.server.fetch(self.server.key("blob", record=record.decode()), (first or None, parts))
        if swap and head[0].decode() == swap.version:
            head[1] = swap.head
        return Claimed(Claim(name.decode(), token), payload, replace == b"1", waited / 1000, stored(head))

    def update(self, claim: Claim, action: Action, text: str = "", fix: str = "") -> str:
        arguments = claim._asdict() | {"action": action, "text": text, "fix": fix, "ms": self._lease_ms}
        return str(self.server.call("update", arguments).decode())

    @contextmanager
    def completing(self, claim: Claim, result: bytes, following: Following | None = None) -> Iterator[Complete]:
        claiming = following and self._claiming(following.token, following.worker, following.queue) | {"small": True}

        def complete(swap: Swap | None) -> Stored:
            arguments, payloads = swap_arguments(swap, self.server) if swap else ({}, [])
            job = claim._asdict() | {"record": record, "parts": parts}
            reply = self.server.call("complete", arguments | {"job": job, "following": claiming}, *payloads, first)
            if following and reply[0] == b"followed":
                _, reply, claimed = reply
                following.receive(self._claimed(following.token, claimed, swap))
            if reply[0] == b"lost":
                raise LeaseLost.of_job()
            if reply[0] == b"unstaged":
                raise StoreUnavailable("part of the result was removed before it was published.")
            return swapped(swap, reply) if swap else NO_HEAD

        with self.server.staging(result, job_parts(claim.name)[0]) as (record, parts, first):
            yield complete

    def ids(self, kb: str) -> list[str]:
        self.server.check()
        return self._indexed("kb", kb)

    def unstage(self, kb: str) -> None:
        self.server.unstage_all(kb)

    def discard(self, kb: str, job_ids: Sequence[str]) -> None:
        for job_id in job_ids:
            self.server.call("manage", {"name": job_name(kb, job_id), "action": "discard"})

    def drop(self, kb: str) -> None:
        for job_id in self.ids(kb):
            self.server.call("manage", {"name": job_name(kb, job_id), "action": "drop", "error": DROPPED})
        self.unstage(kb)

    def replace_blob(self, job_id: str, kb: str | None, old: str, data: bytes, error: str) -> bool:
        with self.server.staging(data, kb, force=True) as (new, parts, first):
            arguments = {"action": "rewrite", "old": old, "record": new, "parts": parts, "error": error}
            return bool(self.server.call("manage", arguments | {"name": job_name(kb, job_id)}, first))

    def events(self, after: str | None, group: str | None = None, consumer: str | None = None) -> RedisEvents:
        return GroupEvents(self.server, group, consumer, after) if group else RedisEvents(self.server, after)

    def listed(self, stage: Stage, offset: int, most: int) -> JobList:
        self.server.check()
        client, key, last = self.server.redis, self.server.key, offset + most
        with self.server.errors():
            if stage == "waiting":
                queues = (key("waiting", queue=name.decode()) for name in client.smembers(key("queues")))
                timed = [
                    (time, name) for each in queues for name, time in client.zrange(each, 0, last, withscores=True)
                ]
                names = [name for _, name in sorted(timed)[offset : last + 1]]
            else:
                names = client.zrevrange(key("expiring" if stage == "ended" else stage), offset, last)
        return JobList(jobs=self._still(stage, names[:most]), next=last if names[most:] else None)

    def overview(self) -> Overview:
        self.server.check()
        client, key = self.server.redis, self.server.key
        with self.server.errors():
            seconds, microseconds = client.time()
            now, backlog = seconds * 1000 + microseconds // 1000, []
            for queue in sorted(name.decode() for name in client.smembers(key("queues"))):
                oldest = client.zrange(waiting := key("waiting", queue=queue), 0, 0, withscores=True)
                age = max(now - oldest[0][1], 0) / 1000 if oldest else None
                backlog.append(Backlog(queue=queue, jobs=client.zcard(waiting), oldest_seconds=age))
            workers = sorted(name.decode() for name in client.zrangebyscore(key("workers"), now, "+inf"))
            return Overview(
                time=moment(now),
                backlog=backlog,
                workers=workers,
                unfit={name: why for name, why in texts(client.hgetall(key("unfit"))).items() if name in workers},
                running=self._still("running", client.zrange(key("running"), 0, -1)),
                failed=client.zcard(key("failed")),
                latest_failures=self.listed("failed", 0, FAILURES_SHOWN).jobs,
                totals={name: int(count) for name, count in texts(client.hgetall(key("totals"))).items()},
            )

    def claims(self, process: str) -> list[Claim]:
        """The claims that a pool process holds."""
        with self.server.errors():
            names = [name.decode() for name in self.server.redis.zrange(self.server.key("running"), 0, -1)]
            records = {name: texts(self.server.redis.hgetall(self.server.key("job", job=name))) for name in names}
        return [Claim(name, held.get("token", "")) for name, held in records.items() if held.get("worker") == process]

    def sweep(self, worker: str, problem: str = "") -> list[tuple[str, str]]:
        """Record a heartbeat and any problem of the worker's, and recover jobs whose worker or message has gone."""
        arguments = {
            "worker": worker,
            "problem": problem or None,
            "ms": self._lease_ms,
            "keep": self.settings.keep_seconds,
        }
        return [(name.decode(), state.decode()) for name, state in self.server.call("sweep", arguments)]

    def leave(self, worker: str) -> None:
        with self.server.errors():
            self.server.redis.zrem(self.server.key("workers"), worker)
            self.server.redis.hdel(self.server.key("unfit"), worker)

    def probe(self, queue: str, send: bool = False, answer: str | None = None) -> str | None:
        """Answer a worker's health probe; or take the last answer, and perhaps send the next probe."""
        found = self.server.call("probe", {"probe": queue, "send": send, "answer": answer, "ms": 10 * self._lease_ms})
        return found.decode() if found else None

    def _still(self, stage: Stage, names: list[bytes]) -> list[Job]:
        """Those of the jobs that are still at that stage when their records are read."""
        records = (self.record(job_id, kb) for kb, job_id in (job_parts(name.decode()) for name in names))
        return [Job.of(record) for record in records if record.get("state") in STAGES[stage]]

    def _indexed(self, by: str, name: str) -> list[str]:
        """The ids of a knowledge base's jobs, or the knowledge bases that have a job of some id."""
        start, found = f"{by} {escaped(name)}:", list[bytes]()
        with self.server.errors():
            after, end = f"[{start}".encode(), f"({start}\x7f"
            while page := self.server.redis.zrangebylex(self.server.key("index"), after, end, 0, 2000):
                found, after = found + page, b"(" + page[-1]
        return [unescaped(line.decode().removeprefix(start)) for line in found]
