"""Knowledge bases in one SQLite file. Each call is one transaction."""

import json
import logging
import math
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from relax_core.errors import NotFound, StoreError, StoreFull
from relax_core.knowledge.contribution import FINAL, KNOWN, OWN, PIN, Contribution, slices
from relax_core.model import arrays, codec
from relax_core.model.arrays import SEPARATOR, Array
from relax_core.stores.base import Change, Entry, Found, Moved, Snapshot, T

FORMAT = 1
_APPLICATION = int.from_bytes(b"RLAX")
_OLDEST_SQLITE = (3, 35)  # for RETURNING, MATERIALIZED, and upserts that name no key
_QUIET_SECONDS = 2
_log = logging.getLogger("relax.store")
_CHUNK = 2**24
_SQL = files("relax_core.stores") / "sql"
_LOOK = (_SQL / "look.sql").read_text()
_ENTRY = f"SELECT {', '.join(Entry._fields)} FROM entries WHERE kb = ?"
_KEYS = {"labels": ("label",), "counts": ("node", "other", "field")}


class SqliteStore:
    def __init__(self, path: Path | None) -> None:
        """With no path, the store is in memory."""
        self._path = path
        self._db: sqlite3.Connection | None = None
        self._written = False

    def names(self) -> list[str]:
        with self._transaction(writing=False) as db:
            return sorted(name for (name,) in db.execute("SELECT name FROM kbs"))

    def read(self, kb: str, reader: Callable[[Snapshot], T]) -> T:
        with self._transaction(writing=False) as db:
            return reader(_Snapshot(db, kb))

    def apply(self, change: Change) -> None:
        with self._changing(change.kb) as snapshot:
            snapshot.apply(change)

    def pin(self, kb: str, pins: Mapping[str, str | None]) -> None:
        with self._changing(kb) as snapshot:
            snapshot.pin(pins)

    def drop(self, kb: str) -> None:
        with self._changing(kb) as snapshot:
            for table in ("kbs", "entries", "chunks", "pins", "neighbours", *_KEYS):
                snapshot.db.execute(f"DELETE FROM {table} WHERE kb = ?", (snapshot.kb,))

    def scrub(self, kb: str, node: str) -> bool:
        return False

    def compact(self) -> None:
        with self._errors():
            _patiently(self._open(), "VACUUM")
            while self._open().execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                time.sleep(0.01)  # Another process is still reading the old pages.

    def back_up(self, copy: Path) -> None:
        """Write one whole state, with what is still in the write-ahead log, while others go on working."""
        if not (self._path and self._path.exists()):
            raise NotFound(f"there is no store {self._path}.", "Check {store}.")
        with self._transaction(writing=False) as db, closing(sqlite3.connect(copy)) as target:
            db.backup(target)
            target.execute("PRAGMA journal_mode = DELETE")  # so that the copy is one file

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _open(self) -> sqlite3.Connection:
        if not self._db:
            if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
                raise StoreError(
                    f"a knowledge base needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}. "
                    "Use a newer Python, or Redis."
                )
            self._db = sqlite3.connect(self._path or ":memory:", timeout=0.1, isolation_level=None)
            for setting in ("cache_size = -200000", "synchronous = FULL"):
                _patiently(self._db, f"PRAGMA {setting}")
        return self._db

    @contextmanager
    def _changing(self, kb: str) -> Iterator["_Snapshot"]:
        with self._transaction(writing=True) as db:
            db.execute("INSERT OR IGNORE INTO kbs (name) VALUES (?)", (kb,))
            snapshot = _Snapshot(db, kb)
            yield snapshot
            unused = "tasks = 0 AND NOT EXISTS (SELECT 1 FROM pins WHERE kb = :kb)"
            db.execute(f"DELETE FROM kbs WHERE kb = :kb AND {unused}", {"kb": snapshot.kb})

    @contextmanager
    def _transaction(self, writing: bool) -> Iterator[sqlite3.Connection]:
        with self._errors():
            if writing or not self._path or self._path.exists():
                with self._open() as db:
                    if writing and not self._written:
                        self._has_tables(db)
                        # One sync for each commit, and readers do not hold writers up.
                        _patiently(db, "PRAGMA journal_mode = WAL")
                        self._written = True
                    _patiently(db, "BEGIN IMMEDIATE" if writing else "BEGIN")
                    if (made := self._has_tables(db)) or writing or not self._path:
                        yield db if made else _create(db)
                        return
            # Reading a store that does not exist yet must not make it.
            with closing(sqlite3.connect(":memory:")) as empty:
                yield _create(empty)

    def _has_tables(self, db: sqlite3.Connection) -> bool:
        if not _patiently(db, "PRAGMA schema_version").fetchone()[0]:
            return False
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise StoreError(f"{self._path} is another program's database.", "Name another file with {store}.")
        codec.check_version(db.execute("PRAGMA user_version").fetchone()[0], FORMAT, str(self._path))
        return True

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise StoreFull(f"the disk of {self._path} is full. Make room, and run this again.") from error
            raise StoreError(f"cannot use the store {self._path}: {error}.", "Check {store}.") from error


def _patiently(db: sqlite3.Connection, statement: str) -> sqlite3.Cursor:
    """Wait for other processes in short spells, since SQLite's own waiting ignores Ctrl-C."""
    say_at = time.monotonic() + _QUIET_SECONDS
    while True:
        try:
            return db.execute(statement)
        except sqlite3.OperationalError as error:
            # The higher bits give the kind of busy, such as recovering the write-ahead log.
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
        if time.monotonic() > say_at:
            _log.warning("waiting for another process that is using the SQLite store.")
            say_at = math.inf


def _create(db: sqlite3.Connection) -> sqlite3.Connection:
    # Not executescript, which would commit the transaction that keeps other processes out.
    for statement in (_SQL / "schema.sql").read_text().split("\n\n"):
        db.execute(statement)
    db.execute(f"PRAGMA application_id = {_APPLICATION}")
    db.execute(f"PRAGMA user_version = {FORMAT}")
    return db


class _Snapshot:
    """One knowledge base, inside a transaction."""

    def __init__(self, db: sqlite3.Connection, name: str) -> None:
        self.db = db
        row = db.execute("SELECT kb, tasks FROM kbs WHERE name = ?", (name,)).fetchone()
        self.kb: int = row[0] if row else 0
        self._tasks: int = row[1] if row else 0

    def look(self, task_id: str, names: pl.Series, rows: Array) -> Found:
        name = names.to_list()
        asked = json.dumps([(name[i], name[j]) for i, j in rows.tolist()], ensure_ascii=False)
        fields: dict[str, int] = {}
        found = self.db.execute(_LOOK, {"kb": self.kb, "asked": asked, "pin": PIN})
        cells = [(row, fields.setdefault(field, len(fields)), count) for row, field, count in found]
        labels = dict(self.db.execute("SELECT label, count FROM labels WHERE kb = ?", (self.kb,)))
        return Found(self._tasks, labels, self._entry(task_id), list(fields), np.array(cells, np.int64).reshape(-1, 3))

    def neighbours(self, names: pl.Series, most: Array) -> tuple[Array, pl.Series, Array]:
        query = "SELECT other, count FROM neighbours WHERE kb = ? AND node = ? ORDER BY count DESC, other DESC LIMIT ?"
        found = [self.db.execute(query, (self.kb, *ask)).fetchall() for ask in zip(names, most.tolist(), strict=True)]
        row = np.repeat(np.arange(len(found)), [len(links) for links in found])
        others = arrays.text_column([other for links in found for other, _ in links])
        return row, others, np.array([count for links in found for _, count in links], np.int64)

    def entries(self, last: int | None = None) -> list[Entry]:
        newest = self.db.execute(f"{_ENTRY} ORDER BY place DESC LIMIT ?", (self.kb, -1 if last is None else last))
        return [Entry(*row) for row in newest][::-1]

    def contribution(self, entry: Entry) -> Contribution:
        query = "SELECT bytes FROM chunks WHERE kb = ? AND record = ? ORDER BY part"
        return Contribution.from_bytes(b"".join(part for (part,) in self.db.execute(query, (self.kb, entry.record))))

    def pins(self) -> dict[str, str]:
        return dict(self.db.execute("SELECT node, label FROM pins WHERE kb = ?", (self.kb,)))

    def apply(self, change: Change) -> None:
        if self._entry(change.task_id) != change.expected:
            raise Moved
        if change.old and change.expected:
            self.db.execute("DELETE FROM chunks WHERE kb = ? AND record = ?", (self.kb, change.expected.record))
            self._fold(change.old, -1)
        if not (new := change.new):
            self.db.execute("DELETE FROM entries WHERE kb = ? AND task_id = ?", (self.kb, change.task_id))
            return
        name, record = uuid.uuid4().hex, memoryview(new.to_bytes())
        parts = ((self.kb, name, at, record[at : at + _CHUNK]) for at in range(0, len(record), _CHUNK))
        self.db.executemany("INSERT INTO chunks VALUES (?, ?, ?, ?)", parts)
        self.db.execute(
            "INSERT INTO entries VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6) "
            "ON CONFLICT DO UPDATE SET digest = ?3, time = ?4, size = ?5, record = ?6",
            (self.kb, new.task_id, new.digest, new.time, new.size, name),
        )
        self._fold(new, 1)

    def pin(self, pins: Mapping[str, str | None]) -> None:
        for node, label in pins.items():
            old = self.db.execute("DELETE FROM pins WHERE kb = ? AND node = ? RETURNING label", (self.kb, node))
            self._add("labels", old.fetchall(), -1)
            if label is not None:
                self.db.execute("INSERT INTO pins VALUES (?, ?, ?)", (self.kb, node, label))
                self._add("labels", [(label,)], 1)

    def _entry(self, task_id: str) -> Entry | None:
        row = self.db.execute(f"{_ENTRY} AND task_id = ?", (self.kb, task_id)).fetchone()
        return Entry(*row) if row else None

    def _fold(self, contribution: Contribution, sign: int) -> None:
        self.db.execute("UPDATE kbs SET tasks = tasks + ? WHERE kb = ?", (sign, self.kb))
        self._add("labels", [(label,) for label in contribution.labels], sign)
        label = ("", *contribution.labels)
        for _, names, rows in slices(contribution.ids, contribution.rows):
            name, counts = names.to_list(), []
            for i, j, u, v, w in rows.tolist():
                a, b = name[i], name[j]
                if i == j:
                    counts += [(a, a, kind + label[y]) for kind, y in ((FINAL, u), (KNOWN, v), (OWN, w)) if y]
                    continue
                if u and v:
                    counts.append((a, b, label[u] + SEPARATOR + label[v]))
                if w:
                    counts.append((a, b, ""))
            self._add("counts", counts, sign)

    def _add(self, table: str, keys: Sequence[Any], sign: int) -> None:
        columns = _KEYS[table]
        self.db.executemany(
            f"INSERT INTO {table} VALUES ({self.kb}, {'?, ' * len(columns)}{sign}) "
            f"ON CONFLICT DO UPDATE SET count = count + {sign}",
            keys,
        )
        if sign < 0:
            same = " AND ".join(f"{column} = ?" for column in columns)
            self.db.executemany(f"DELETE FROM {table} WHERE kb = {self.kb} AND {same} AND +count = 0", keys)
