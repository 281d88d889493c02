"""The ledger of jobs in a SQLite store, for one host. Each step is one transaction, and jobs run in their order."""

import json
import sqlite3
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Protocol

from relax_core.errors import LeaseLost
from relax_core.jobs import blobs, local_events
from relax_core.jobs.job import (
    DROPPED,
    Action,
    Claim,
    Claimed,
    Complete,
    Fields,
    Job,
    State,
    check_cancelled,
    check_retried,
    no_job,
    only_kb,
)
from relax_core.jobs.submission import backlog_full, submission
from relax_core.knowledge.table.records import Staging, as_parts, joined
from relax_core.settings import Settings
from relax_core.stores.base import NO_HEAD, Moved, Stored, Swap
from relax_core.stores.keys import job_name, job_parts
from relax_core.stores.sqlite import SqliteStore
from relax_core.task.arrays import SEPARATOR
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays

_ATTEMPTS = 3
_OF_AN_ATTEMPT = ("token", "worker", "progress", "started", "ended")
_BACKLOG = "SELECT count(*) FROM jobs INDEXED BY backlog WHERE kb = ? AND state = 'queued'"
_ANY_WORK = "SELECT EXISTS (SELECT 1 FROM jobs WHERE state = 'queued') OR EXISTS (SELECT 1 FROM jobs WHERE due < ?)"


class LocalLedger:
    def __init__(self, store: SqliteStore, settings: Settings) -> None:
        self._store, self._settings, self._transaction = store, settings, store.database.transaction

    def submit(self, task: TaskArrays, *, replace: bool = False, ordered: bool = True, request: str = "") -> str:
        """As `Ledger.submit`. Every job is `ordered`, and no answer is ever lost, so `request` is not needed."""
        while not (new := submission(self._store, self._stored, task, self._settings, replace)).is_there:
            with suppress(Moved), self._staged(task.kb, new.task.to_bytes()) as blob, self._transaction(True) as db:
                if self._stored(new.task.id, task.kb) != new.record:
                    raise Moved
                if db.execute(_BACKLOG, (task.kb or "",)).fetchone()[0] >= self._settings.backlog:
                    raise backlog_full(self._settings, task.kb)
                self._remove(db, new.record)
                record = {"payload": blob(), "state": "queued", "attempts": "0", "submitted": str(_now())}
                _save(db, new.fields | record)
                break
        return new.task.id

    def job(self, job_id: str, kb: str | None) -> Job:
        if not (record := self._stored(job_id, kb)):
            raise no_job(job_id, kb)
        return Job.of(record)

    def result(self, job_id: str, kb: str | None) -> tuple[Job, ResultArrays | None]:
        with self._transaction():
            job = self.job(job_id, kb)
            found = self._blob(job_id, kb)[1] if job.state == "done" else None
        return job, ResultArrays.from_bytes(found) if found else None

    def find(self, job_id: str) -> str | None:
        """The knowledge base of the one job that has this id."""
        with self._transaction() as db:
            return only_kb(job_id, [kb for (kb,) in db.execute("SELECT kb FROM jobs WHERE id = ?", (job_id,))])

    def failed(self) -> list[tuple[str | None, str]]:
        """The knowledge base and id of each failed job, oldest first."""
        return [(job.kb, job.id) for job in self.in_state("failed")]

    def in_state(self, state: State, most: int = -1, newest_first: bool = False) -> list[Job]:
        query = f"SELECT fields FROM jobs WHERE state = ? ORDER BY place {'DESC' * newest_first} LIMIT ?"
        with self._transaction() as db:
            return [Job.of(json.loads(fields)) for (fields,) in db.execute(query, (state, most))]

    def counts(self) -> dict[str, int]:
        with self._transaction() as db:
            return dict(db.execute("SELECT state, count(*) FROM jobs GROUP BY state"))

    def cancel(self, job_id: str, kb: str | None) -> Job:
        with self._transaction(True) as db:
            if self.job(job_id, kb).state not in ("done", "cancelled"):
                self._finish(db, self._stored(job_id, kb) | {"refused": "", "fix": ""}, "cancelled")
            return check_cancelled(self.job(job_id, kb))

    def retry(self, job_id: str, kb: str | None) -> Job:
        with self._transaction(True) as db:
            if not (job := self.job(job_id, kb)).active:
                check_retried(job_id, "emptied" if job.error == DROPPED else job.state)
                anew = {"attempts": "0", "submitted": str(_now()), "error": "", "refused": "", "fix": ""}
                _queue(db, self._stored(job_id, kb) | anew)
            return self.job(job_id, kb)

    def claim_next(self, worker: str) -> Claimed | None:
        """The first job that is queued, and has no earlier one of its knowledge base running."""
        with self._transaction() as db:  # Asking must not make the file, nor hold up a writer.
            if not db.execute(_ANY_WORK, (_now(),)).fetchone()[0]:
                return None
        with self._transaction(True, synced=False) as db:
            for (fields,) in db.execute("SELECT fields FROM jobs WHERE due < ? LIMIT 100", (_now(),)).fetchall():
                if (late := json.loads(fields))["state"] == "running":
                    self._try_again(db, late, f"its process was killed or stopped answering ({late['worker']})")
                else:
                    self._remove(db, late)
            busy = "SELECT kb FROM jobs WHERE state = 'running' AND kb > ''"
            query = f"SELECT fields FROM jobs WHERE state = 'queued' AND kb NOT IN ({busy}) ORDER BY place LIMIT 1"
            if not (row := db.execute(query).fetchone()):
                return None
            record = json.loads(row[0])
            claim, attempts = Claim.on(job_name(record.get("kb"), record["id"])), str(int(record["attempts"]) + 1)
            held = {"state": "running", "token": claim.token, "worker": worker, "started": str(_now())}
            version = self._store.head(record.get("kb", "")).version
            _save(db, record | held | {"attempts": attempts, "kb_version": version}, self._lease_end())
        payload = self._blob(record["id"], record.get("kb"))[1]
        waited = (_now() - int(record["submitted"])) / 1000
        return Claimed(claim, payload, record["replace"] == "1", waited)

    def hold(self, claim: Claim, action: Action, text: str = "", fix: str = "") -> str:
        """Act as a job's holder. Returns the job's state, or "lost" if the claim no longer stands."""
        with self._transaction(True, synced=action != "renew") as db:
            if not (record := self._held(claim)):
                return "lost"
            if action == "renew":
                return _save(db, record | {"progress": text}, self._lease_end())
            if action == "give back":
                return _give_back(db, record)
            if action == "refuse":
                return self._finish(db, record | {"refused": "1", "fix": fix}, "failed", text)
            return self._finish(db, record, "failed", text) if action == "stop" else self._try_again(db, record, text)

    @contextmanager
    def completing(self, claim: Claim, result: bytes) -> Iterator[Complete]:
        """Stages a job's result, and yields the step that publishes it together with a swap."""

        def complete(swap: Swap | None) -> Stored:
            with self._transaction(True) as db:
                if not (record := self._held(claim)):
                    raise LeaseLost.of_job()
                stored = self._store.swap(swap) if swap else NO_HEAD
                if not swap or stored.version == swap.version:
                    self._finish(db, record | {"result": blob(record["payload"])}, "done")
                return stored

        with self._staged(job_parts(claim.name)[0], result) as blob:
            yield complete

    def ids(self, kb: str) -> list[str]:
        with self._transaction() as db:
            return [job_id for (job_id,) in db.execute("SELECT id FROM jobs WHERE kb = ?", (kb,))]

    def holding(self, kb: str, node: str) -> list[str]:
        return [job_id for job_id in self.ids(kb) if blobs.holds(*self._blob(job_id, kb), node)]

    def scrub(self, kb: str, job_ids: Sequence[str], node: str) -> None:
        for job_id in job_ids:
            self._rewrite(job_id, kb, partial(blobs.without, node=node))
        self._store.collect(_scope(kb), revoke=True)

    def discard(self, kb: str, job_ids: Sequence[str]) -> None:
        for job_id in set(job_ids).intersection(self.ids(kb)):
            with self._transaction(True, synced=False) as db:
                if (record := self._stored(job_id, kb)) and not Job.of(record).active:
                    self._remove(db, record)
        self._store.collect(_scope(kb))

    def drop(self, kb: str) -> None:
        self.discard(kb, job_ids := self.ids(kb))
        for job_id in job_ids:
            with self._transaction(True, synced=False) as db:
                if record := self._stored(job_id, kb):
                    # The record stays, so that whoever waits for the job is told.
                    self._finish(db, record, "cancelled", DROPPED)
                    self._store.publish(_scope(kb), [], None, [blobs.name(record)])
        self._store.collect(_scope(kb), revoke=True)

    def _rewrite(self, job_id: str, kb: str, change: blobs.Rewrite) -> None:
        while rewritten := change(*(found := self._blob(job_id, kb))):
            with suppress(Moved), self._staged(kb, rewritten[0]) as blob, self._transaction(True) as db:
                if not (record := self._stored(job_id, kb)) or blobs.name(record) != blobs.name(found[0]):
                    raise Moved
                record |= {
                    "result" if "result" in record else "payload": blob(blobs.name(record)),
                    "error": rewritten[1],
                }
                if record["state"] == "running":
                    _give_back(db, record)  # Its holder has the old payload.
                else:
                    db.execute("UPDATE jobs SET fields = ? WHERE id = ? AND kb = ?", (_text(record), job_id, kb))
                return

    @contextmanager
    def _staged(self, kb: str | None, data: bytes) -> Iterator["_Publish"]:
        with ExitStack() as stack:
            staging, name = Staging(self._store, _scope(kb), stack, None, force=False), uuid.uuid4().hex
            staging.put(as_parts(name, data))

            def publish(*dead: str) -> str:
                self._store.publish(_scope(kb), staging.unsent, staging.lease, dead)
                return name

            yield publish

    def _blob(self, job_id: str, kb: str | None) -> tuple[Fields, bytes | None]:
        with self._transaction():
            if not (record := self._stored(job_id, kb)):
                return {}, None

            def part(number: int) -> bytes | None:
                return self._store.fetch(_scope(kb), {blobs.name(record): [number]})[0]

            return record, (first := part(0)) and joined(first, lambda number: part(number) or b"")

    def _stored(self, job_id: str, kb: str | None) -> Fields:
        with self._transaction() as db:
            row = db.execute("SELECT fields FROM jobs WHERE id = ? AND kb = ?", (job_id, kb or "")).fetchone()
        return json.loads(row[0]) if row else {}

    def _held(self, claim: Claim) -> Fields:
        kb, job_id = job_parts(claim.name)
        record = self._stored(job_id, kb)
        return record if record.get("state") == "running" and record["token"] == claim.token else {}

    def _try_again(self, db: sqlite3.Connection, record: Fields, reason: str) -> str:
        if int(record["attempts"]) >= _ATTEMPTS:
            return self._finish(db, record, "failed", reason)
        return _queue(db, record | {"error": reason})

    def _finish(self, db: sqlite3.Connection, record: Fields, state: str, reason: str = "") -> str:
        expires = None if state == "failed" else _now() + 1000 * int(record["keep"])
        local_events.add(db, record | {"state": state}, _now(), self._settings.keep_seconds)
        return _save(db, record | {"state": state, "ended": str(_now()), "error": reason[:2000], "token": ""}, expires)

    def _remove(self, db: sqlite3.Connection, record: Fields) -> None:
        if record:
            db.execute("DELETE FROM jobs WHERE id = ? AND kb = ?", (record["id"], record.get("kb", "")))
            self._store.publish(_scope(record.get("kb")), [], None, [blobs.name(record)])

    def _lease_end(self) -> int:
        return _now() + int(1000 * self._settings.lease_seconds)


class _Publish(Protocol):
    def __call__(self, *dead: str) -> str:
        """Inside a transaction: publish a staged blob in the place of these, and return its name."""


def _scope(kb: str | None) -> str:
    """Where the store keeps the blobs of a knowledge base's jobs. No knowledge base can have this name."""
    return f"{SEPARATOR}jobs{SEPARATOR}{kb or ''}"


def _now() -> int:
    return time.time_ns() // 10**6


def _text(record: Fields) -> str:
    return json.dumps({name: value for name, value in record.items() if value})


def _save(db: sqlite3.Connection, record: Fields, due: int | None = None) -> str:
    db.execute(
        "INSERT INTO jobs VALUES (NULL, ?1, ?2, ?3, ?4, ?5) "
        "ON CONFLICT DO UPDATE SET state = ?3, due = ?4, fields = ?5",
        (record.get("kb", ""), record["id"], record["state"], due, _text(record)),
    )
    return record["state"]


def _queue(db: sqlite3.Connection, record: Fields) -> str:
    return _save(db, record | dict.fromkeys(_OF_AN_ATTEMPT, "") | {"state": "queued"})


def _give_back(db: sqlite3.Connection, record: Fields) -> str:
    return _queue(db, record | {"attempts": str(int(record["attempts"]) - 1)})
