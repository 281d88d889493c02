"""The job ledger in a SQLite store, for one host. Each atomic step is one transaction.

It has one queue and no messages, every job is ordered, and no answer is ever lost, so arguments for those are ignored.
"""

import json
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from relax_core.errors import InputError, LeaseLost
from relax_core.jobs import blobs, sqlite_events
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
    State,
    only_kb,
)
from relax_core.jobs.ledger import Action, Claim, Claimed, Complete, Following, Ledger
from relax_core.jobs.sqlite_events import SqliteEvents
from relax_core.jobs.submission import backlog_full, submission
from relax_core.knowledge.table.records import Staging, as_parts, joined
from relax_core.settings import Settings
from relax_core.stores.base import NO_HEAD, Moved, Stored, Swap
from relax_core.stores.keys import job_name, job_parts
from relax_core.stores.sqlite import SqliteStore
from relax_core.task.arrays import SEPARATOR
from relax_core.task.task import TaskArrays
from relax_core.task.times import moment

_ATTEMPTS = 3
_ATTEMPT_FIELDS = ("token", "worker", "progress", "started", "ended")
_BACKLOG = "SELECT count(*) FROM jobs INDEXED BY backlog WHERE kb = ? AND state = 'queued'"
_ANY_WORK = "SELECT EXISTS (SELECT 1 FROM jobs WHERE state = 'queued') OR EXISTS (SELECT 1 FROM jobs WHERE due < ?)"


class SqliteLedger(Ledger):
    store: SqliteStore

    def __init__(self, store: SqliteStore, settings: Settings) -> None:
        self.store, self.settings, self._transaction = store, settings, store.database.transaction

    def submit(self, task: TaskArrays, *, replace: bool = False, ordered: bool = False, request: str = "") -> str:
        while not (new := submission(self.store, self.record, task, self.settings, replace)).is_duplicate:
            with suppress(Moved), self._staged(task.kb, new.task.to_bytes()) as publish, self._transaction(True) as db:
                if self.record(new.task.id, task.kb) != new.record:
                    raise Moved
                if db.execute(_BACKLOG, (task.kb or "",)).fetchone()[0] >= self.settings.backlog:
                    raise backlog_full(self.settings, task.kb)
                self._remove(db, new.record)
                record = {"payload": publish(), "state": "queued", "attempts": "0", "submitted": str(_now())}
                _save(db, new.fields | record)
                break
        return new.task.id

    def record(self, job_id: str, kb: str | None) -> Fields:
        with self._transaction() as db:
            row = db.execute("SELECT fields FROM jobs WHERE id = ? AND kb = ?", (job_id, kb or "")).fetchone()
        return json.loads(row[0]) if row else {}

    def blob(self, record: Fields) -> bytes | None:
        def part(number: int) -> bytes | None:
            return self.store.fetch(_scope(record.get("kb")), {blobs.name(record): [number]})[0]

        with self._transaction():
            return (first := part(0)) and joined(first, lambda number: part(number) or b"")

    def find(self, job_id: str) -> str | None:
        with self._transaction() as db:
            return only_kb(job_id, [kb for (kb,) in db.execute("SELECT kb FROM jobs WHERE id = ?", (job_id,))])

    def failed(self) -> list[tuple[str | None, str]]:
        return [(job.kb, job.id) for job in self._in_state("failed")]

    def events(self, after: str | None, group: str | None = None, consumer: str | None = None) -> SqliteEvents:
        if group:
            raise InputError("consumer groups need Redis.")
        return SqliteEvents(self.store.database, after)

    def listed(self, stage: Stage, offset: int, most: int) -> JobList:
        # As in Redis, ended jobs go by their expiry, which has an index.
        order = {"ended": "due DESC, place DESC", "failed": "place DESC"}.get(stage, "place")
        source = "jobs INDEXED BY jobs_by_due WHERE due IS NOT NULL AND" if stage == "ended" else "jobs WHERE"
        marks = ", ".join("?" * len(states := STAGES[stage]))
        query = f"SELECT fields FROM {source} state IN ({marks}) ORDER BY {order} LIMIT ? OFFSET ?"
        with self._transaction() as db:
            jobs = [Job.of(json.loads(fields)) for (fields,) in db.execute(query, (*states, most + 1, offset))]
        return JobList(jobs=jobs[:most], next=offset + most if jobs[most:] else None)

    def overview(self) -> Overview:
        """It lists no workers, and its totals are of the jobs that it still keeps."""
        with self._transaction() as db:
            now, counts = moment(_now()), dict(db.execute("SELECT state, count(*) FROM jobs GROUP BY state"))
            ages = {job.queue: (now - job.submitted).total_seconds() for job in self._in_state("queued", 1)}
            return Overview(
                time=now,
                backlog=[Backlog(queue=name, jobs=counts["queued"], oldest_seconds=age) for name, age in ages.items()],
                workers=[],
                running=self._in_state("running"),
                failed=counts.get("failed", 0),
                latest_failures=self.listed("failed", 0, FAILURES_SHOWN).jobs,
                totals={state: counts[state] for state in ("done", "failed", "cancelled") if state in counts},
            )

    def set_cancelled(self, job_id: str, kb: str | None) -> None:
        with self._transaction(True) as db:
            if (record := self.record(job_id, kb)).get("state") in ("queued", "running", "failed"):
                reason = DISMISSED + record.get("error", "") if record["state"] == "failed" else ""
                self._finish(db, record | {"refused": ""}, "cancelled", reason)

    def requeue(self, job_id: str, kb: str | None) -> bool:
        with self._transaction(True) as db:
            if (record := self.record(job_id, kb)).get("error") == DROPPED:
                return False
            if record.get("state") in ("failed", "cancelled"):
                _queue(db, record | {"attempts": "0", "submitted": str(_now()), "error": "", "refused": "", "fix": ""})
            return True

    def claim(self, token: str, worker: str, queue: str, take_message: bool = False) -> Claimed | None:
        """It first recovers jobs whose lease has run out, and removes those that have expired."""
        with self._transaction() as db:  # Polling must not make the file, nor hold up a writer.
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
            head, attempts = self.store.head(record.get("kb", "")), str(int(record["attempts"]) + 1)
            running = {"state": "running", "token": token, "worker": worker, "started": str(_now())}
            _save(db, record | running | {"attempts": attempts, "kb_version": head.version}, self._lease_end())
        claim, waited = Claim(job_name(record.get("kb"), record["id"]), token), _now() - int(record["submitted"])
        return Claimed(claim, self.blob(record), record["replace"] == "1", waited / 1000, head)

    def update(self, claim: Claim, action: Action, text: str = "", fix: str = "") -> str:
        with self._transaction(True, synced=action != "renew") as db:
            if not (record := self._claimed(claim)):
                return "lost"
            if action == "renew":
                return _save(db, record | {"progress": text}, self._lease_end())
            if action == "give back":
                return _give_back(db, record)
            if action == "refuse":
                return self._finish(db, record | {"refused": "1", "fix": fix}, "failed", text)
            return self._finish(db, record, "failed", text) if action == "fail" else self._try_again(db, record, text)

    @contextmanager
    def completing(self, claim: Claim, result: bytes, following: Following | None = None) -> Iterator[Complete]:
        """It leaves the next job to `claim`, which syncs nothing here."""

        def complete(swap: Swap | None) -> Stored:
            with self._transaction(True) as db:
                if not (record := self._claimed(claim)):
                    raise LeaseLost.of_job()
                stored = self.store.swap(swap) if swap else NO_HEAD
                if not swap or stored.version == swap.version:
                    self._finish(db, record | {"result": publish(record["payload"])}, "done")
                return stored

        with self._staged(job_parts(claim.name)[0], result) as publish:
            yield complete

    def ids(self, kb: str) -> list[str]:
        with self._transaction() as db:
            return [job_id for (job_id,) in db.execute("SELECT id FROM jobs WHERE kb = ?", (kb,))]

    def unstage(self, kb: str) -> None:
        self.store.collect(_scope(kb), revoke=True)

    def discard(self, kb: str, job_ids: Sequence[str]) -> None:
        for job_id in set(job_ids).intersection(self.ids(kb)):
            with self._transaction(True, synced=False) as db:
                if (record := self.record(job_id, kb)) and not Job.of(record).active:
                    self._remove(db, record)
        self.store.collect(_scope(kb))

    def drop(self, kb: str) -> None:
        for job_id in self.ids(kb):
            with self._transaction(True, synced=False) as db:
                if (record := self.record(job_id, kb)) and Job.of(record).active:
                    # The record stays, so that whoever waits for the job is told.
                    self._finish(db, record, "cancelled", DROPPED)
                    self.store.publish(_scope(kb), [], None, [blobs.name(record)])
                else:
                    self._remove(db, record)
        self.unstage(kb)

    def replace_blob(self, job_id: str, kb: str | None, old: str, data: bytes, error: str) -> bool:
        with suppress(Moved), self._staged(kb, data) as publish, self._transaction(True) as db:
            if not (record := self.record(job_id, kb)) or blobs.name(record) != old:
                raise Moved
            record |= {"result" if "result" in record else "payload": publish(old), "error": error}
            if record["state"] == "running":
                _give_back(db, record)  # Its worker has the old payload.
            else:
                db.execute("UPDATE jobs SET fields = ? WHERE id = ? AND kb = ?", (_text(record), job_id, kb or ""))
            return True
        return False

    @contextmanager
    def _staged(self, kb: str | None, data: bytes) -> Iterator[Callable[..., str]]:
        """Yields a step for a transaction, which publishes the blob in the place of those named, and names it."""
        with ExitStack() as stack:
            staging, name = Staging(self.store, _scope(kb), stack, None, force=False), uuid.uuid4().hex
            staging.put(as_parts(name, data))

            def publish(*dead: str) -> str:
                self.store.publish(_scope(kb), staging.unsent, staging.lease, dead)
                return name

            yield publish

    def _in_state(self, state: State, most: int = -1) -> list[Job]:
        query = "SELECT fields FROM jobs WHERE state = ? ORDER BY place LIMIT ?"
        with self._transaction() as db:
            return [Job.of(json.loads(fields)) for (fields,) in db.execute(query, (state, most))]

    def _claimed(self, claim: Claim) -> Fields:
        kb, job_id = job_parts(claim.name)
        record = self.record(job_id, kb)
        return record if record.get("state") == "running" and record["token"] == claim.token else {}

    def _try_again(self, db: sqlite3.Connection, record: Fields, reason: str) -> str:
        if int(record["attempts"]) >= _ATTEMPTS:
            return self._finish(db, record, "failed", reason)
        return _queue(db, record | {"error": reason})

    def _finish(self, db: sqlite3.Connection, record: Fields, state: str, reason: str = "") -> str:
        expires = None if state == "failed" else _now() + 1000 * int(record["keep"])
        sqlite_events.add(db, record | {"state": state}, _now(), self.settings.keep_seconds)
        return _save(db, record | {"state": state, "ended": str(_now()), "error": reason, "token": ""}, expires)

    def _remove(self, db: sqlite3.Connection, record: Fields) -> None:
        if record:
            db.execute("DELETE FROM jobs WHERE id = ? AND kb = ?", (record["id"], record.get("kb", "")))
            self.store.publish(_scope(record.get("kb")), [], None, [blobs.name(record)])

    def _lease_end(self) -> int:
        return _now() + int(1000 * self.settings.lease_seconds)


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
    return _save(db, record | dict.fromkeys(_ATTEMPT_FIELDS, "") | {"state": "queued"})


def _give_back(db: sqlite3.Connection, record: Fields) -> str:
    return _queue(db, record | {"attempts": str(int(record["attempts"]) - 1)})
