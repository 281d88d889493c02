"""Heads and records in one SQLite file. It has one writer at a time, so every write is short."""

import json
import math
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from relax_core.errors import Damaged
from relax_core.stores import base
from relax_core.stores.base import LOCK, Moved, Part, Stored, Swap
from relax_core.stores.database import Database
from relax_core.stores.journal import DIGITS, Append, Logs, Sought, extended

_DEAD = "dead"
_REMOVED_AT_ONCE = 2**22  # bytes
# A part's key is its record's number, shifted by so many bits, plus its own number.
_SHIFT = 32
_LOCKED = f"EXISTS (SELECT 1 FROM leases WHERE kb = :kb AND until > :now AND token LIKE '{LOCK}-%')"
_ABANDONED = """FROM records INDEXED BY unpublished WHERE kb = :kb AND owner IS NOT NULL
    AND owner NOT IN (SELECT token FROM leases WHERE kb = :kb AND until > :now)"""
_FETCH = f"""SELECT value, data FROM records CROSS JOIN json_each(?) CROSS JOIN parts
    WHERE kb = ? AND name = ? AND part = (record << {_SHIFT}) + value"""

_SIZES = "SELECT record, size FROM json_each(?) CROSS JOIN records ON kb = ? AND name = value"
_PART = f"SELECT data FROM records CROSS JOIN parts WHERE kb = ? AND name = ? AND part = (record << {_SHIFT}) + ?"
_JOURNAL = "SELECT version, last, epoch, clock FROM heads LEFT JOIN journals USING (kb) WHERE kb = ?"


class SqliteStore:
    def __init__(
        self, path: Path | None, migrate: Callable[[Path], None] | None = None, patience: float = math.inf
    ) -> None:
        """With no path, the store is in memory."""
        self.database = Database(path, migrate, patience)

    def names(self) -> list[str]:
        with self.database.transaction() as db:
            return sorted(name for (name,) in db.execute("SELECT kb FROM heads"))

    def head(self, kb: str) -> Stored:
        with self.database.transaction() as db:
            version, head = db.execute("SELECT version, head FROM heads WHERE kb = ?", (kb,)).fetchone() or ("", b"")
            [last] = db.execute("SELECT last FROM journals WHERE kb = ?", (kb,)).fetchone() or (0,)
            return Stored(version, head, *_flags(db, kb), last)

    def fetch(self, kb: str, wanted: Mapping[str, Sequence[int]]) -> list[bytes | None]:
        found: list[bytes | None] = []
        with self.database.transaction() as db:
            for record, numbers in wanted.items():
                found += map(dict(db.execute(_FETCH, (json.dumps(list(numbers)), kb, record))).get, numbers)
        return found

    def holding(self, kb: str) -> AbstractContextManager[object]:
        return self.database.transaction()

    def lease(self, kb: str, token: str) -> bool:
        with self._writing() as db:
            if token.startswith(LOCK) and _flags(db, kb)[0]:
                return False
            db.execute("INSERT INTO leases VALUES (?, ?, ?)", (kb, token, time.time() + base.LEASE_SECONDS))
            return True

    def renew(self, kb: str, token: str) -> None:
        with self._writing() as db:
            until = time.time() + base.LEASE_SECONDS
            db.execute("UPDATE leases SET until = ? WHERE kb = ? AND token = ?", (until, kb, token))

    def release(self, kb: str, token: str) -> None:
        with self._writing() as db:
            db.execute("DELETE FROM leases WHERE kb = ? AND token = ?", (kb, token))

    def reserve(self, kb: str, holder: str, items: Sequence[str], seconds: float) -> set[str]:
        with self._writing() as db:
            now = time.time()
            db.execute("DELETE FROM reservations WHERE kb = ? AND (holder = ? OR until <= ?)", (kb, holder, now))
            others = {item for (item,) in db.execute("SELECT item FROM reservations WHERE kb = ?", (kb,))}
            if free := next((item for item in items if item not in others), None):
                db.execute("INSERT INTO reservations VALUES (?, ?, ?, ?)", (kb, holder, free, now + seconds))
            return others

    def stage(self, kb: str, token: str, parts: Sequence[Part], force: bool) -> None:
        with self._writing() as db:
            _check_lease(db, kb, token)
            _write(db, kb, parts, token)

    def swap(self, swap: Swap) -> Stored:
        kb = swap.kb
        with self.database.transaction(writing=True) as db:
            if (db.execute("SELECT version FROM heads WHERE kb = ?", (kb,)).fetchone() or ("",))[0] != swap.expected:
                return self.head(kb)
            self.publish(kb, swap.parts, swap.lease, swap.dead)
            db.execute(
                "INSERT INTO heads VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET version = ?2, head = ?3",
                (kb, swap.version, swap.head),
            )
            return Stored(swap.version, swap.head, *_flags(db, kb))

    def publish(self, kb: str, parts: Sequence[Part], lease: str | None, dead: Sequence[str]) -> None:
        """A swap without a head, for records that another table names."""
        with self.database.transaction(writing=True) as db:
            if lease:
                _check_lease(db, kb, lease)
                db.execute("UPDATE records SET owner = NULL WHERE kb = ? AND owner = ?", (kb, lease))
            _write(db, kb, parts, None)
            sizes = db.execute(_SIZES, (json.dumps(dead), kb)).fetchall() if dead else []
            if left := sizes[_remove(db, sizes) :]:
                db.executemany("UPDATE records SET owner = ? WHERE record = ?", [(_DEAD, row[0]) for row in left])

    def read_logs(self, kb: str, version: str, keys: Sequence[bytes], sought: Sequence[Sought] = ()) -> Logs:
        with self.database.transaction() as db:
            journal = _journal(db, kb, version)
            return Logs(*journal, [_log(db, kb, key) for key in keys], [_holding(db, kb, each) for each in sought])

    def append(self, append: Append) -> int:
        kb, version, joined, epoch, entry, writes, clock, before, after = append
        with self.database.transaction(writing=True) as db:
            last, _, earlier = _journal(db, kb, version)
            clock, logs = max(earlier, clock) if last > joined else clock, []
            if (before is not None and clock >= before) or after not in (None, last):
                return 0
            for key, data, read, kept in writes:
                log = _log(db, kb, key)
                if read is not None and log[:DIGITS] != read[:DIGITS]:
                    return 0
                if read is None:
                    kept = log[DIGITS:] if log and int(log[:DIGITS], 16) > joined else b""
                logs.append((kb, key, last + 1, extended(kept, last + 1, data)))
            db.executemany("REPLACE INTO logs VALUES (?, ?, ?, ?)", logs)
            db.execute("INSERT INTO journal_entries VALUES (?, ?, ?)", (kb, last + 1, entry))
            db.execute("REPLACE INTO journals VALUES (?, ?, ?, ?)", (kb, last + 1, epoch, clock))
            return last + 1

    def entries(self, kb: str, first: int, last: int) -> list[bytes]:
        query = "SELECT data FROM journal_entries WHERE kb = ? AND number BETWEEN ? AND ? ORDER BY number"
        with self.database.transaction() as db:
            found = [data for (data,) in db.execute(query, (kb, first, last)).fetchall()]
        if len(found) <= last - first:
            raise Moved
        return found

    def trim(self, kb: str, version: str, joined: int) -> None:
        with self._writing() as db, suppress(Moved):
            _journal(db, kb, version)
            db.execute("DELETE FROM journal_entries WHERE kb = ? AND number <= ?", (kb, joined))
            db.execute("DELETE FROM logs WHERE kb = ? AND last <= ?", (kb, joined))

    def acknowledge(self) -> None:
        """A swap is on the disk before anyone sees it."""

    def collect(self, kb: str, revoke: bool = False) -> bool:
        found = False
        while not self.database.path or self.database.path.exists():
            with self._writing() as db:
                asked = {"kb": kb, "now": time.time()}
                db.execute(f"DELETE FROM leases WHERE kb = :kb AND (until <= :now OR {revoke and not found})", asked)
                if not (dead := db.execute(f"SELECT record, size {_ABANDONED} LIMIT 1000", asked).fetchall()):
                    break
                found = True
                if not _remove(db, dead):
                    _shorten(db, dead[0][0])
            time.sleep(0.002)  # Waiting writers only poll, so they need a gap.
        return found

    def drop(self, kb: str) -> None:
        with self.database.transaction(writing=True) as db:
            db.execute("UPDATE records SET owner = ? WHERE kb = ?", (_DEAD, kb))
            for table in ("heads", "leases", "reservations", "journals", "journal_entries", "logs"):
                db.execute(f"DELETE FROM {table} WHERE kb = ?", (kb,))

    def records(self, kb: str) -> set[str]:
        with self.database.transaction() as db:
            return {name for (name,) in db.execute("SELECT name FROM records WHERE kb = ? AND owner IS NULL", (kb,))}

    def size(self, kb: str) -> int:
        with self.database.transaction() as db:
            return int(db.execute("SELECT total(size) FROM records WHERE kb = ?", (kb,)).fetchone()[0])

    def compact(self) -> None:
        self.database.compact()

    def close(self) -> None:
        self.database.close()

    def _writing(self) -> AbstractContextManager[sqlite3.Connection]:
        """A write that a power failure may undo: only a swap or a drop has to be durable."""
        return self.database.transaction(writing=True, synced=False)


def _flags(db: sqlite3.Connection, kb: str) -> tuple[bool, bool]:
    query = f"SELECT {_LOCKED}, EXISTS (SELECT 1 {_ABANDONED})"
    locked, collectable = db.execute(query, {"kb": kb, "now": time.time()}).fetchone()
    return bool(locked), bool(collectable)


def _journal(db: sqlite3.Connection, kb: str, version: str) -> tuple[int, str, int]:
    """Its last entry's number and epoch, and its clock."""
    found, last, epoch, clock = db.execute(_JOURNAL, (kb,)).fetchone() or (None,) * 4
    if found != version:
        raise Moved
    return last or 0, epoch or "", clock or 0


def _log(db: sqlite3.Connection, kb: str, key: bytes) -> bytes:
    found = db.execute("SELECT data FROM logs WHERE kb = ? AND key = ?", (kb, key)).fetchone()
    return bytes(found[0]) if found else b""


def _holding(db: sqlite3.Connection, kb: str, sought: Sought) -> bytes:
    wanted, parts, length = sought
    for record, number in parts:
        if not (found := db.execute(_PART, (kb, record, number)).fetchone()):
            raise Damaged.record(record)
        if (at := found[0].find(wanted)) >= 0:
            return bytes(found[0][at : at + length] if length else found[0])
    return b""


def _check_lease(db: sqlite3.Connection, kb: str, token: str) -> None:
    if not db.execute("SELECT 1 FROM leases WHERE kb = ? AND token = ?", (kb, token)).fetchone():
        raise Moved


def _write(db: sqlite3.Connection, kb: str, parts: Sequence[Part], owner: str | None) -> None:
    sizes: dict[str, int] = {}
    for part in parts:
        sizes[part.record] = sizes.get(part.record, 0) + len(part.data)
    add = (
        "INSERT INTO records VALUES (NULL, ?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET size = size + ?3 RETURNING record"
    )
    first = {name: db.execute(add, (kb, name, size, owner)).fetchall()[0][0] << _SHIFT for name, size in sizes.items()}
    db.executemany("INSERT INTO parts VALUES (?, ?)", [(first[part.record] + part.number, part.data) for part in parts])


def _span(record: int) -> tuple[int, int]:
    return record << _SHIFT, (record + 1 << _SHIFT) - 1


def _remove(db: sqlite3.Connection, dead: Sequence[tuple[int, int]]) -> int:
    """Removes as many of these records, given with their sizes, as a short write can. Returns how many."""
    total = 0
    for done, (record, size) in enumerate(dead):
        if (total := total + size + 4096) > _REMOVED_AT_ONCE:
            return done
        db.execute("DELETE FROM parts WHERE part BETWEEN ? AND ?", _span(record))
        db.execute("DELETE FROM records WHERE record = ?", (record,))
    return len(dead)


def _shorten(db: sqlite3.Connection, record: int) -> None:
    """Removes some of a large record's parts."""
    total, (first, last) = 0, _span(record)
    for part, size in db.execute("SELECT part, length(data) FROM parts WHERE part BETWEEN ? AND ?", (first, last)):
        if (total := total + size) > _REMOVED_AT_ONCE:
            last = part
            break
    db.execute("DELETE FROM parts WHERE part BETWEEN ? AND ?", (first, last))
    # The size shrinks even if parts are missing, or the record would stay for ever.
    db.execute("UPDATE records SET size = size - ? WHERE record = ?", (total or _REMOVED_AT_ONCE, record))
