"""Knowledge bases in Redis hashes.

A small change is one script. A big one is staged, published by one short script, and then folded
into the hashes in slices, under a lock. Until the fold is over nobody can read the knowledge base,
and whoever takes the lock next finishes it. A reader needs no lock unless a change overtakes it.
"""

import random
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import polars as pl

from relax_core.errors import LeaseLost, StoreError, StoreUnavailable
from relax_core.jobs.ledger import Claim, Ledger
from relax_core.knowledge.contribution import SLICE, Contribution, slices
from relax_core.model import arrays
from relax_core.model.arrays import Array
from relax_core.stores.base import Change, Entry, Found, Moved, Snapshot, T
from relax_core.stores.keys import escaped, job_name, unescaped
from relax_core.stores.server import Server


class _Busy(Exception):
    """Another process has the lock, or left work pending."""


class RedisStore:
    def __init__(self, server: Server) -> None:
        self.server = server

    def names(self) -> list[str]:
        self.server.check()
        with self.server.errors():
            return sorted(unescaped(name.decode()) for name in self.server.redis.smembers(self.server.key("kbs")))

    def read(self, kb: str, reader: Callable[[Snapshot], T]) -> T:
        return self._alone(kb, reader)

    def apply(self, change: Change) -> None:
        self.commit(change, None)

    def commit(self, change: Change | None, ending: tuple[Claim, bytes] | None) -> None:
        """Atomic: apply a change and complete a job with its result. Either may be None."""
        with ExitStack() as staged:
            self._commit(change, ending, staged)

    def _commit(self, change: Change | None, ending: tuple[Claim, bytes] | None, staged: ExitStack) -> None:
        arguments: dict[str, Any] = {}
        payloads = [b""] * 6
        if ending:
            claim, result = ending
            record, parts, payloads[0] = staged.enter_context(self.server.staging(result, "blob"))
            arguments["job"] = {"name": claim.name, "token": claim.token, "record": record, "parts": parts}
        if not change:
            return _committed(self.server.call("commit", arguments, *payloads))

        old, new = change.old, change.new
        small = sum(part.size for part in (old, new) if part) <= SLICE
        arguments |= {"id": change.task_id, "small": small}
        if new:
            record, parts, payloads[1] = staged.enter_context(
                self.server.staging(new.to_bytes(), "contribution", kb=escaped(change.kb))
            )
            entry = _entry_text(Entry(new.task_id, new.digest, new.time, new.size, record))
            arguments["new"] = {"entry": entry, "record": record, "parts": parts, "labels": new.labels}
        else:
            arguments["forgotten"] = job_name(change.kb, change.task_id)
        if old and change.expected:
            entry = _entry_text(change.expected)
            arguments["old"] = {"entry": entry, "record": change.expected.record, "labels": old.labels}
        for at, part in ((2, new), (4, old)):
            if small and part:
                payloads[at : at + 2] = _packed(part.ids, part.rows)

        def publish(snapshot: _Snapshot) -> None:
            _committed(snapshot.change("commit", arguments, *payloads))
            if not small:
                # It is published. If this process cannot fold it, the next reader will.
                with suppress(_Busy, StoreUnavailable):
                    snapshot.settle()

        return self._alone(change.kb, publish, locked=not small)

    def pin(self, kb: str, pins: Mapping[str, str | None]) -> None:
        listed = [(node, label or "") for node, label in pins.items()]

        def write(snapshot: _Snapshot) -> None:
            for at in range(0, len(listed), SLICE):
                snapshot.change("pin", {"pins": listed[at : at + SLICE], "adds": any(pins.values())})

        self._alone(kb, write, locked=len(listed) > SLICE)

    def drop(self, kb: str) -> None:
        while True:
            with suppress(_Busy), self._lock(kb) as snapshot:
                snapshot.change("drop", {"step": "begin"})
                snapshot.settle()
                break
        Ledger(self.server).discard_all(kb)

    def scrub(self, kb: str, node: str) -> bool:
        return Ledger(self.server).scrub(kb, node)

    def compact(self) -> None:
        self.server.rewrite_files()

    def close(self) -> None:
        self.server.close()

    def _alone(self, kb: str, work: Callable[["_Snapshot"], T], locked: bool = False) -> T:
        """Do the work with no lock if nobody gets in its way, and otherwise under one."""
        if not locked:
            with suppress(_Busy):
                return work(_Snapshot(self.server, kb, None))
        while True:
            with suppress(_Busy), self._lock(kb) as snapshot:
                snapshot.settle()
                return work(snapshot)

    @contextmanager
    def _lock(self, kb: str) -> Iterator["_Snapshot"]:
        snapshot, pause = _Snapshot(self.server, kb, uuid.uuid4().hex), 0.001
        while not snapshot.call("lock", {}):
            time.sleep(random.uniform(0, pause))
            pause = min(2 * pause, 0.01)
        try:
            yield snapshot
        finally:
            with suppress(StoreUnavailable):  # Then it runs out by itself.
                snapshot.call("lock", {"release": True})


class _Snapshot:
    """One knowledge base. Each read checks that the version is that of the first."""

    def __init__(self, server: Server, kb: str, token: str | None) -> None:
        self._server, self._kb = server, escaped(kb)
        self._common = {"kb": self._kb, "token": token, "ms": int(server.settings.lease_seconds * 500)}
        self._version: str | None = None

    def call(self, script: str, arguments: dict[str, Any], *payloads: bytes) -> Any:
        return self._server.call(script, self._common | arguments, *payloads)

    def change(self, script: str, arguments: dict[str, Any], *payloads: bytes) -> bytes:
        status: bytes = self.call(script, arguments, *payloads)
        if status == b"busy":
            raise _Busy
        return status

    def settle(self) -> None:
        """Finish the pending work. Needs the lock."""
        if not (reply := self.call("lock", {})):
            raise _Busy
        pending = dict(zip(reply[0][::2], reply[0][1::2], strict=True))
        # Removals first: they work in a full Redis, and make room.
        for field in sorted(pending, reverse=True):
            if field == b"drop":
                for keys in self._server.scan(self._server.key("under", kb=self._kb) + "*"):
                    self.change("drop", {}, *keys)
                self.change("drop", {"step": "end"})
            else:
                self._fold(field[:1].decode(), field[1:].decode(), int(pending[field]))

    def look(self, task_id: str, names: pl.Series, rows: Array) -> Found:
        tasks, labels, entry, fields, cells = self._read("look", {"id": task_id}, *_packed(names, rows))
        mentions = {label.decode(): int(count) for label, count in zip(labels[::2], labels[1::2], strict=True)}
        own = _entry(task_id, entry) if entry else None
        return Found(tasks, mentions, own, [field.decode() for field in fields], _numbers(cells).reshape(-1, 3))

    def neighbours(self, names: pl.Series, most: Array) -> tuple[Array, pl.Series, Array]:
        sizes, others, counts = self._read("neighbours", {"most": most.tolist()}, arrays.join(names))
        return np.repeat(np.arange(len(names)), _numbers(sizes)), arrays.split(others), _numbers(counts)

    def entries(self, last: int | None = None) -> list[Entry]:
        if last:
            lines = self._read("entries", {"first": -last, "last": -1})[0]
        else:
            lines = []
            while page := self._read("entries", {"first": len(lines), "last": len(lines) + SLICE})[0]:
                lines += page
        return [_entry(task_id.decode(), text) for task_id, text in lines]

    def contribution(self, entry: Entry) -> Contribution:
        return self._contribution(entry.record)

    def pins(self) -> dict[str, str]:
        pins: dict[str, str] = {}
        cursor = None
        while cursor != b"0":
            cursor, page = self._read("pins", {"cursor": (cursor or b"0").decode()})[0]
            pins |= {node.decode(): label.decode() for node, label in zip(page[::2], page[1::2], strict=True)}
        return pins

    def _read(self, script: str, arguments: dict[str, Any], *payloads: bytes) -> list[Any]:
        if not (reply := self.call(script, arguments | {"version": self._version}, *payloads)):
            raise _Busy
        self._version = reply[0].decode()
        return list(reply[1:])

    def _contribution(self, record: str) -> Contribution:
        if found := self._server.fetch(self._server.key("contribution", kb=self._kb, record=record)):
            if self._common["token"] and not self.call("lock", {}):
                raise _Busy
            return Contribution.from_bytes(found)
        self.entries(1)  # Raises _Busy if a change took the record away.
        raise StoreError("a contribution is missing from Redis. Set maxmemory-policy to noeviction, and restore.")

    def _fold(self, sign: str, record: str, first: int) -> None:
        contribution = self._contribution(record)
        rows, common = contribution.rows, {"sign": sign, "record": record, "labels": contribution.labels}
        for at, names, part in slices(contribution.ids, rows, first) if len(rows) else [(0, contribution.ids, rows)]:
            self.change("fold", common | {"first": at, "last": at + len(part) == len(rows)}, *_packed(names, part))


def _committed(status: bytes) -> None:
    if status == b"moved":
        raise Moved
    if status == b"lost":
        raise LeaseLost("the job was cancelled, or given to another worker")
    if status == b"unstaged":
        raise StoreUnavailable("Redis lost part of a record before it was published. Run this again.")


def _packed(names: pl.Series, rows: Array) -> tuple[bytes, bytes]:
    return arrays.join(names), rows.astype("<u2").tobytes()


def _numbers(text: bytes) -> Array:
    return np.fromstring(text, np.int64, sep=" ")


def _entry_text(entry: Entry) -> str:
    return f"{entry.digest} {entry.time} {entry.size} {entry.record}"


def _entry(task_id: str, text: bytes) -> Entry:
    digest, when, size, record = text.decode().split()
    return Entry(task_id, digest, int(when), int(size), record)
