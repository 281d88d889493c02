"""Submits, claims and ends jobs. Each step is one script, so a record and its message never disagree."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from relax_core.errors import LeaseLost, StoreError, StoreUnavailable, TooLarge
from relax_core.jobs import blobs
from relax_core.jobs.job import (
    DROPPED,
    Action,
    Claim,
    Claimed,
    Complete,
    Fields,
    Job,
    check_cancelled,
    check_retried,
    no_job,
    only_kb,
    texts,
)
from relax_core.jobs.submission import Lookup, backlog_full, submission
from relax_core.stores import conditions
from relax_core.stores.base import NO_HEAD, Stored, Swap
from relax_core.stores.keys import escaped, job_name, job_parts, unescaped
from relax_core.stores.redis import RedisStore, stored, swap_arguments, swapped
from relax_core.stores.server import Server
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays

_LARGE, _LARGE_BYTES = 10_000, 2**17
# Less than a knowledge base takes for each node or edge of a task.
_BYTES_EACH = 40


class Ledger:
    def __init__(self, server: Server) -> None:
        self.server, self._settings = server, server.settings
        self._lease = int(self._settings.lease_seconds * 1000)

    def submit(self, task: TaskArrays, *, replace: bool = False, ordered: bool = False, request: str = "") -> str:
        """Returns the job's id, which is an alias if the task is stored under one.

        Tries that name the same `request` queue one job, even if it has ended before the next try.
        """
        # Most tasks are new. So a small one is first taken to be, and the script says if that is wrong.
        lookup: Lookup = self._stored if task.aliases or task.size > _LARGE else lambda job_id, kb: {}
        while True:
            new, lookup = submission(RedisStore(self.server), lookup, task, self._settings, replace), self._stored
            if new.is_there or new.record.get("request") == request:
                self.server.acknowledge()  # The try that stored it may have ended before a replica had it.
                return new.task.id
            if new.task.size > _LARGE and self._is_full(task.kb):
                raise backlog_full(self._settings, task.kb)  # Before sending megabytes that would be turned away.
            line = {"line": escaped(task.kb)} if (ordered or task.is_period) and task.kb else {}
            fields = new.fields | line | {"request": request}
            seen = {name: new.record.get(name) for name in ("state", "payload")}
            self.check_room(new.task, len(payload := new.task.to_bytes()))
            with self.server.staging(payload, task.kb) as (record, parts, first):
                arguments = {"name": job_name(task.kb, new.task.id), "fields": fields, "record": record, "parts": parts}
                status = self.server.call("submit", arguments | seen | {"backlog": self._settings.backlog}, first)
            if status == b"backlog":
                raise backlog_full(self._settings, task.kb)
            if status == b"ok":
                return new.task.id

    def _is_full(self, kb: str | None) -> bool:
        with self.server.errors():
            waiting: int = self.server.redis.scard(
                self.server.key("backlog", queue=self._settings.queue, kb=escaped(kb))
            )
        return waiting >= self._settings.backlog

    def check_room(self, task: TaskArrays, payload: int) -> None:
        """Refuse a task that could not be completed even in an empty Redis. Waiting for room would never end."""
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
        """The knowledge base and id of each failed job, oldest first."""
        with self.server.errors():
            scored = sorted(self.server.redis.zscan_iter(self.server.key("failed"), count=1000), key=lambda job: job[1])
        return [job_parts(name.decode()) for name, _ in scored]

    def job(self, job_id: str, kb: str | None) -> Job:
        return Job.of(self._record(job_id, kb))

    def jobs(self, names: list[bytes]) -> list[Job]:
        with self.server.errors():
            records = [self.server.redis.hgetall(self.server.key("job", job=name.decode())) for name in names]
        return [Job.of(texts(record)) for record in records if record]

    def result(self, job_id: str, kb: str | None) -> tuple[Job, ResultArrays | None]:
        record = self._record(job_id, kb)
        found = self.server.fetch(self.server.key("blob", record=record["result"])) if "result" in record else None
        if found is None and record["state"] == "done":
            if self._record(job_id, kb) != record:
                return self.result(job_id, kb)
            raise StoreError(f"the result of {job_id!r} is missing from Redis.", "Submit it with {replace}.")
        if found:
            self.server.acknowledge()  # A result that has been seen must not be lost, and then made again.
        return Job.of(record), ResultArrays.from_bytes(found) if found else None

    def find(self, job_id: str) -> str | None:
        """The knowledge base of the one job that has this id."""
        self.server.check()
        return only_kb(job_id, [kb for kb in self._indexed("id", job_id) if self._stored(job_id, kb)])

    def cancel(self, job_id: str, kb: str | None) -> Job:
        self.server.call("manage", {"name": job_name(kb, job_id), "action": "cancel"})
        return check_cancelled(self.job(job_id, kb))

    def retry(self, job_id: str, kb: str | None) -> Job:
        self.server.check_safe()
        state = self.server.call("manage", {"name": job_name(kb, job_id), "action": "retry"})
        check_retried(job_id, (state or b"").decode())
        return self.job(job_id, kb)

    def claim(self, token: str, worker: str, queue: str, unasked: bool = False) -> Claimed | None:
        """The queue's next job. A worker that no message has woken is `unasked`, and takes a message with it."""
        arguments = {"token": token, "queue": queue, "worker": worker, "unasked": unasked, "ms": self._lease}
        if not (reply := self.server.call("claim", arguments)):
            return None
        name, record, first, parts, replace, waited, head = reply
        payload = self.server.fetch(self.server.key("blob", record=record.decode()), (first or None, parts))
        return Claimed(Claim(name.decode(), token), payload, replace == b"1", waited / 1000, stored(head))

    def hold(self, claim: Claim, action: Action, text: str = "", fix: str = "") -> str:
        """Act as a job's holder. Returns the job's state, or "lost" if the claim no longer stands."""
        arguments = claim._asdict() | {"action": action, "text": text[:2000], "fix": fix, "ms": self._lease}
        return str(self.server.call("hold", arguments).decode())

    def claims(self, process: str) -> list[Claim]:
        """Those that a process holds, for its worker to act on."""
        with self.server.errors():
            names = [name.decode() for name in self.server.redis.zrange(self.server.key("running"), 0, -1)]
            records = {name: texts(self.server.redis.hgetall(self.server.key("job", job=name))) for name in names}
        return [Claim(name, held.get("token", "")) for name, held in records.items() if held.get("worker") == process]

    def sweep(self, worker: str, problem: str = "") -> list[tuple[str, str]]:
        """Record a heartbeat and any problem of the worker's, and recover jobs whose worker or message has gone."""
        arguments = {
            "worker": worker,
            "problem": problem or None,
            "ms": self._lease,
            "keep": self._settings.keep_seconds,
        }
        return [(name.decode(), state.decode()) for name, state in self.server.call("sweep", arguments)]

    def leave(self, worker: str) -> None:
        with self.server.errors():
            self.server.redis.zrem(self.server.key("workers"), worker)
            self.server.redis.hdel(self.server.key("unfit"), worker)

    def probe(self, queue: str, send: bool = False, answer: str | None = None) -> str | None:
        """Answer a worker's test of itself; or take the last answer, and perhaps send the next test."""
        found = self.server.call("probe", {"probe": queue, "send": send, "answer": answer, "ms": 10 * self._lease})
        return found.decode() if found else None

    @contextmanager
    def completing(self, claim: Claim, result: bytes) -> Iterator[Complete]:
        """Stages a job's result, and yields the step that publishes it together with a swap."""

        def complete(swap: Swap | None) -> Stored:
            arguments, payloads = swap_arguments(swap, self.server) if swap else ({}, [])
            job = claim._asdict() | {"record": record, "parts": parts}
            reply = self.server.call("complete", arguments | {"job": job}, *payloads, first)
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

    def holding(self, kb: str, node: str) -> list[str]:
        return [job_id for job_id in self.ids(kb) if blobs.holds(*self._blob(job_id, kb), node)]

    def scrub(self, kb: str, job_ids: Sequence[str], node: str) -> None:
        for job_id in job_ids:
            self.rewrite(job_id, kb, partial(blobs.without, node=node))
        self.server.unstage_all(kb)

    def discard(self, kb: str, job_ids: Sequence[str]) -> None:
        for job_id in job_ids:
            self.server.call("manage", {"name": job_name(kb, job_id), "action": "discard"})

    def drop(self, kb: str) -> None:
        for job_id in self.ids(kb):
            self.server.call("manage", {"name": job_name(kb, job_id), "action": "drop", "error": DROPPED})
        self.server.unstage_all(kb)

    def rewrite(self, job_id: str, kb: str | None, change: blobs.Rewrite) -> None:
        """Change a job's result, or its payload if it has none. A running job starts again."""
        while rewritten := change(*(found := self._blob(job_id, kb))):
            data, error = rewritten
            with self.server.staging(data, kb, force=True) as (new, parts, first):
                arguments = {"action": "rewrite", "old": blobs.name(found[0]), "record": new, "parts": parts}
                if self.server.call("manage", arguments | {"name": job_name(kb, job_id), "error": error}, first):
                    return

    def _blob(self, job_id: str, kb: str | None) -> tuple[Fields, bytes | None]:
        while record := self._stored(job_id, kb):
            found = self.server.fetch(self.server.key("blob", record=blobs.name(record)))
            if found or blobs.name(self._stored(job_id, kb) or record) == blobs.name(record):
                return record, found
        return {}, None

    def _indexed(self, by: str, name: str) -> list[str]:
        """The ids of a knowledge base's jobs, or the knowledge bases that have a job of some id."""
        start, found = f"{by} {escaped(name)}:", list[bytes]()
        with self.server.errors():
            after, end = f"[{start}".encode(), f"({start}\x7f"
            while page := self.server.redis.zrangebylex(self.server.key("index"), after, end, 0, 2000):
                found, after = found + page, b"(" + page[-1]
        return [unescaped(line.decode().removeprefix(start)) for line in found]

    def _stored(self, job_id: str, kb: str | None) -> Fields:
        with self.server.errors():
            return texts(self.server.redis.hgetall(self.server.key("job", job=job_name(kb, job_id))))

    def _record(self, job_id: str, kb: str | None) -> Fields:
        if not (record := self._stored(job_id, kb)):
            raise no_job(job_id, kb)
        return record
