"""Heads and records in Redis hashes. No command handles more than a few megabytes."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from relax_core.errors import Damaged
from relax_core.progress.stages import Stage
from relax_core.stores import base
from relax_core.stores.base import LOCK, READ, WRITE, Moved, Part, Stored, Swap
from relax_core.stores.journal import DIGITS, Append, Logs, Sought
from relax_core.stores.keys import escaped, unescaped
from relax_core.stores.leases import leased
from relax_core.stores.server import Server

_BATCH = 500


class RedisStore:
    def __init__(self, server: Server) -> None:
        self.server = server

    def names(self) -> list[str]:
        self.server.check()
        with self.server.errors():
            return sorted(unescaped(name.decode()) for name in self.server.redis.smembers(self.server.key("bases")))

    def head(self, kb: str) -> Stored:
        return stored(self._call("head", kb, {}))

    def fetch(self, kb: str, wanted: Mapping[str, Sequence[int]]) -> list[bytes | None]:
        pipeline = self.server.redis.pipeline(transaction=False)
        for record, numbers in wanted.items():
            pipeline.execute_command("HMGET", self.server.key("record", kb=escaped(kb), record=record), *numbers)
        with self.server.errors():
            return [part for parts in pipeline.execute() for part in parts]

    def holding(self, kb: str) -> AbstractContextManager[object]:
        return leased(self, kb, READ)

    def lease(self, kb: str, token: str) -> bool:
        return self._lease(kb, token, "take")

    def renew(self, kb: str, token: str) -> None:
        self._lease(kb, token, "renew")

    def release(self, kb: str, token: str) -> None:
        self.server.last_staged.pop(token, None)
        self._lease(kb, token, "release")

    def reserve(self, kb: str, holder: str, items: Sequence[str], seconds: float) -> set[str]:
        others = self._call("reserve", kb, {"holder": holder, "items": items, "ms": int(seconds * 1000)})
        return {item.decode() for item in others}

    def stage(self, kb: str, token: str, parts: Sequence[Part], force: bool) -> None:
        arguments = {"lease": token, "force": force, "parts": [(part.record, str(part.number)) for part in parts]}
        marks = {"previous": self.server.last_staged.get(token), "mark": (mark := uuid.uuid4().hex)}
        if not self._call("stage", kb, arguments | marks, *(part.data for part in parts)):
            raise Moved
        self.server.last_staged[token] = mark

    def swap(self, swap: Swap) -> Stored:
        arguments, payloads = swap_arguments(swap, self.server)
        return swapped(swap, self.server.call("swap", arguments, *payloads))

    def read_logs(self, kb: str, version: str, keys: Sequence[bytes], sought: Sequence[Sought] = ()) -> Logs:
        arguments = {"version": version, "keys": len(keys), "sought": [each[1:] for each in sought]}
        reply = self._call("read_logs", kb, arguments, *keys, *[each[0] for each in sought])
        if isinstance(reply, bytes):
            raise Moved if reply == b"moved" else Damaged.record(reply.decode())
        last, epoch, clock, *found = reply
        return Logs(int(last or 0), (epoch or b"").decode(), int(clock or 0), found[: len(keys)], found[len(keys) :])

    def append(self, append: Append) -> int:
        kb, version, joined, epoch, entry, writes, clock, before, after = append
        arguments = {"version": version, "joined": joined, "epoch": epoch, "clock": clock, "before": before}
        arguments["after"] = after
        payloads = [entry]
        for key, data, read, kept in writes:
            payloads += key, data, b"*" if read is None else read[:DIGITS], kept
        if (number := self._call("append", kb, arguments, *payloads)) == b"moved":
            raise Moved
        return int(number)

    def entries(self, kb: str, first: int, last: int) -> list[bytes]:
        key, numbers, found = self.server.key("entries", kb=escaped(kb)), range(first, last + 1), []
        with self.server.errors():
            for at in range(0, len(numbers), _BATCH):
                found += self.server.redis.execute_command("HMGET", key, *numbers[at : at + _BATCH])
            if self.server.address.replicas:
                # After a failover, other entries may have the numbers of those that no replica had.
                self.server.acknowledge()
                found[-1] = found[-1] if self.server.redis.hget(key, last) == found[-1] else None
        if None in found:
            raise Moved
        return found

    def trim(self, kb: str, version: str, joined: int) -> None:
        arguments, has_more = {"version": version, "joined": joined}, True
        for keys in self._scan(self.server.key("logs", kb=escaped(kb)), _BATCH // 2):
            has_more = self._call("trim", kb, arguments, *keys)
        while has_more:
            has_more = self._call("trim", kb, arguments)

    def acknowledge(self) -> None:
        self.server.acknowledge()

    def collect(self, kb: str, revoke: bool = False) -> bool:
        owners = [owner.decode() for owner in self._call("abandon", kb, {"revoke": revoke})]
        for owner in owners:
            for names in self._fields(self.server.key("unpublished", kb=escaped(kb), owner=owner)):
                self._call("collect", kb, {"owner": owner, "records": names})
        return bool(owners)

    def drop(self, kb: str) -> None:
        self._call("drop", kb, {})

    def records(self, kb: str) -> set[str]:
        def listed(kind: str, **parts: str) -> set[str]:
            return {name for names in self._fields(self.server.key(kind, kb=escaped(kb), **parts)) for name in names}

        found = listed("records")
        with self.server.errors():
            owners = self.server.redis.smembers(self.server.key("owners", kb=escaped(kb)))
        return found.difference(*(listed("unpublished", owner=owner.decode()) for owner in owners))

    def unfinished(self, kb: str) -> int:
        """How many changes have staged records and not published them, whether their writers live or not."""
        with self.server.errors():
            owners = self.server.redis.smembers(self.server.key("owners", kb=escaped(kb)))
        return sum(owner.decode().startswith((WRITE, LOCK)) for owner in owners)

    def size(self, kb: str) -> int:
        with self.server.errors():
            return int(self.server.redis.get(self.server.key("bytes", kb=escaped(kb))) or 0)

    @Stage("compacting the store")
    def compact(self) -> None:
        self.server.rewrite_files()

    def close(self) -> None:
        self.server.close()

    def _call(self, script: str, kb: str, arguments: dict[str, Any], *payloads: bytes) -> Any:
        return self.server.call(script, {"kb": escaped(kb), **arguments}, *payloads)

    def _lease(self, kb: str, token: str, action: str) -> bool:
        return bool(self._call("lease", kb, {"lease": token, "action": action, "ms": int(base.LEASE_SECONDS * 1000)}))

    def _fields(self, key: str) -> Iterator[list[str]]:
        return ([name.decode() for name in names] for names in self._scan(key, _BATCH))

    def _scan(self, key: str, count: int) -> Iterator[list[bytes]]:
        cursor = None
        while cursor != 0:
            with self.server.errors():
                cursor, found = self.server.redis.hscan(key, cursor or 0, count=count)
            yield list(found)


def swap_arguments(swap: Swap, server: Server) -> tuple[dict[str, Any], list[bytes]]:
    """For a script that calls `swap` of lib_records.lua."""
    arguments = {
        "kb": escaped(swap.kb),
        "expected": swap.expected,
        "version": swap.version,
        "parts": [(part.record, str(part.number)) for part in swap.parts],
        "lease": swap.lease,
        "previous": server.last_staged.get(swap.lease or ""),
        "dead": swap.dead,
        "force": swap.force,
    }
    return arguments, [*(part.data for part in swap.parts), swap.head]


def swapped(swap: Swap, reply: list[Any]) -> Stored:
    status, *fields = reply
    if status == b"revoked":
        raise Moved
    return Stored(swap.version, swap.head, *map(bool, fields)) if status == b"ok" else stored(fields[0])


def stored(reply: list[Any]) -> Stored:
    """From `stored` of lib_records.lua."""
    version, head, locked, collectable, journal = reply
    return Stored(version.decode(), head, bool(locked), bool(collectable), int(journal))
