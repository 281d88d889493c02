"""Submits, claims and ends jobs. Each step is one script, so a record and its message never disagree."""

import hashlib
import json
import uuid
from collections.abc import Iterator
from typing import Literal, NamedTuple

from relax_core.errors import (
    BacklogFull,
    InputError,
    JobActive,
    NotFound,
    StoreError,
    StoreUnavailable,
    TaskConflict,
)
from relax_core.jobs.records import Job, texts
from relax_core.model.result import ResultArrays
from relax_core.model.task import TaskArrays
from relax_core.stores.keys import escaped, job_name, job_parts
from relax_core.stores.server import Server

CELERY_TASK = "relax.run"  # lib_jobs.lua spells it too
_LARGE = 10_000
Action = Literal["renew", "give back", "refuse", "fail"]


class Claim(NamedTuple):
    """A worker's hold on a job. The token is what a stale holder lacks."""

    name: str
    token: str

    @classmethod
    def on(cls, name: str) -> "Claim":
        return cls(name, uuid.uuid4().hex)


class Claimed(NamedTuple):
    payload: bytes | None
    replace: bool
    waited: float  # seconds since it was submitted


class Ledger:
    def __init__(self, server: Server) -> None:
        self.server, self._settings = server, server.settings
        self._lease = int(self._settings.lease_seconds * 1000)

    def submit(self, task: TaskArrays, *, replace: bool = False, ordered: bool = False) -> str:
        """Returns the job's id, which is an alias if the task is stored under one."""
        queue, task = self._settings.queue, self._under_stored_id(task)
        # What changes the result, but is not content: with other settings a job is run again.
        settings = task.header.model_dump_json(include={"labels", "options", "learn", "meta"}).encode()
        directions = [task.forward, task.edge_columns.backward if task.edge_columns else None]
        settings += b"".join(array.tobytes() for array in directions if array is not None)
        fields = {
            "id": task.id,
            "kb": task.kb or "",
            "digest": task.digest,
            "settings": hashlib.sha256(settings).hexdigest()[:16],
            "meta": json.dumps(task.header.meta),
            "queue": queue,
            "replace": str(int(replace)),
            "keep": str(self._settings.keep_seconds),
        }
        if ordered and task.kb:
            fields["line"] = escaped(task.kb)
        if task.size > _LARGE and self._is_full():
            raise self._backlog_full()  # Before sending megabytes that would be turned away.
        rules = {"replace": replace, "backlog": self._settings.backlog, "first_digest": task.first_digest}
        # A task that only reads its knowledge base has another answer whenever that has changed.
        uses = {"learns" if task.header.learn else "reads": escaped(task.kb)} if task.kb else {}
        with self.server.staging(task.to_bytes(), "blob") as (record, parts, first):
            arguments = {"name": job_name(task.kb, task.id), "fields": fields, "record": record, "parts": parts}
            status = self.server.call("submit", arguments | rules | uses, first)
        if status == b"conflict":
            raise TaskConflict.about(task.id)
        if status == b"active":
            raise JobActive(
                f"the job {task.id!r} is still queued or running with other content or options.",
                "Wait for it, cancel it with {cancel}, or give this task another id.",
            )
        if status == b"backlog":
            raise self._backlog_full()
        if status == b"unstaged":
            raise StoreUnavailable("Redis lost part of the task before it was queued. Submit it again.")
        return task.id

    def _under_stored_id(self, task: TaskArrays) -> TaskArrays:
        if not (task.kb and task.aliases):
            return task
        with self.server.errors():
            for name in (task.id, *task.aliases):
                entry = self.server.redis.hget(self.server.key("entries", kb=escaped(task.kb)), name)
                job = self.server.redis.hget(self.server.key("job", job=job_name(task.kb, name)), "digest")
                if (digest := entry.split()[0] if entry else job) and (
                    name == task.id or task.is_alias(digest.decode())
                ):
                    return task if name == task.id else task.renamed(name)
        return task

    def _is_full(self) -> bool:
        with self.server.errors():
            waiting: int = self.server.redis.zcard(self.server.key("waiting", queue=self._settings.queue))
        return waiting >= self._settings.backlog

    def _backlog_full(self) -> BacklogFull:
        return BacklogFull(
            f"{self._settings.backlog:,} jobs are waiting in the queue {self._settings.queue!r}. "
            "Try later, add workers, or raise RELAX_BACKLOG."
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
        return Job.of(record), ResultArrays.from_bytes(found) if found else None

    def find(self, job_id: str) -> str | None:
        """The knowledge base of the one job that has this id."""
        self.server.check()
        with self.server.errors():
            if self.server.redis.exists(self.server.key("job", job=job_name(None, job_id))):
                return None
        kbs = sorted({job_parts(name)[0] or "" for name in self._names(f"*:{escaped(job_id)}")})
        if len(kbs) > 1:
            raise InputError(f"the knowledge bases {', '.join(kbs)} each have a job {job_id!r}.", "Name one with {kb}.")
        return kbs[0] if kbs else None

    def cancel(self, job_id: str, kb: str | None) -> Job:
        self.server.call("manage", {"name": job_name(kb, job_id), "action": "cancel"})
        if (job := self.job(job_id, kb)).state != "cancelled":
            raise InputError(f"the job {job_id!r} is {job.state}, so it cannot be cancelled.")
        return job

    def retry(self, job_id: str, kb: str | None) -> Job:
        if self.server.call("manage", {"name": job_name(kb, job_id), "action": "retry"}) == b"done":
            raise InputError(f"the job {job_id!r} is done.", "To solve it anew, submit it with {replace}.")
        return self.job(job_id, kb)

    def claim(self, claim: Claim, worker: str) -> Claimed | None:
        if not (reply := self.server.call("claim", claim._asdict() | {"worker": worker, "ms": self._lease})):
            return None
        record, first, parts, replace, waited = reply
        payload = self.server.fetch(self.server.key("blob", record=record.decode()), (first or None, parts))
        return Claimed(payload, replace == b"1", waited / 1000)

    def hold(self, claim: Claim, action: Action, text: str = "", fix: str = "") -> str:
        """Act as a job's holder. Returns the job's state, or "lost" if the claim no longer stands."""
        arguments = claim._asdict() | {"action": action, "text": text[:2000], "fix": fix, "ms": self._lease}
        return str(self.server.call("hold", arguments).decode())

    def sweep(self, worker: str) -> list[tuple[str, str]]:
        """Record a heartbeat, and recover jobs whose worker or message has gone."""
        arguments = {"worker": worker, "ms": self._lease, "keep": self._settings.keep_seconds}
        return [(name.decode(), state.decode()) for name, state in self.server.call("sweep", arguments)]

    def discard_all(self, kb: str) -> None:
        """Remove the ended jobs of a knowledge base."""
        for name in self._names(job_name(kb, "") + "*"):
            self.server.call("manage", {"name": name, "action": "discard"})

    def scrub(self, kb: str, node: str) -> bool:
        """Take a node out of the results and payloads of a knowledge base's jobs, if it has any."""
        names = list(self._names(job_name(kb, "") + "*"))
        for name in names:
            if not self._scrub(name, node):
                raise JobActive(
                    f"the job {job_parts(name)[1]!r} holds that node, and is queued or running. "
                    "Wait for it or cancel it, then erase the node again."
                )
        return bool(names)

    def _scrub(self, name: str, node: str) -> bool:
        while True:
            with self.server.errors():
                record = texts(self.server.redis.hgetall(self.server.key("job", job=name)))
            if not record:
                return True
            old = record.get("result", record["payload"])
            if not (found := self.server.fetch(self.server.key("blob", record=old))):
                return not Job.of(record).active
            kept = ResultArrays.from_bytes(found) if "result" in record else TaskArrays.from_bytes(found)
            if (at := kept.ids.index_of(node)) is None:
                return True
            if Job.of(record).active:
                return False
            error = record.get("error", "").replace(repr(node), "(erased)")
            with self.server.staging(kept.without(at).to_bytes(), "blob") as (new, parts, first):
                arguments = {"name": name, "action": "rewrite", "old": old, "record": new, "parts": parts}
                if self.server.call("manage", arguments | {"error": error}, first):
                    return True

    def _names(self, pattern: str) -> Iterator[str]:
        start = self.server.key("job", job="")
        for keys in self.server.scan(start + pattern):
            yield from (key.decode().removeprefix(start) for key in keys)

    def _record(self, job_id: str, kb: str | None) -> dict[str, str]:
        with self.server.errors():
            record = self.server.redis.hgetall(self.server.key("job", job=job_name(kb, job_id)))
        if not record:
            where = f" in the knowledge base {kb!r}" if kb else ""
            raise NotFound(f"there is no job {job_id!r}{where}.", "Check the id and {kb}; a done job may have expired.")
        return texts(record)
