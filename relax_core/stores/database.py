"""The connection to a SQLite file: its format, transactions, waiting, and errors."""

import logging
import math
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.resources import files
from pathlib import Path

from relax_core.errors import NotFound, StoreError, StoreFull, StoreUnavailable
from relax_core.progress.stages import Stage
from relax_core.stores.base import FORMAT
from relax_core.task import codec

_APPLICATION = int.from_bytes(b"RLAX")
_OLDEST_SQLITE = (3, 35)  # for RETURNING, and upserts that name no key
_WARN_AFTER_SECONDS = 2
_LOG_BYTES = 2**22  # A longer write-ahead log is checkpointed, as SQLite would at 1,000 pages.
_FULL_SYNC = "PRAGMA fullfsync = ON"  # On macOS, a plain sync stops at the drive's cache.
_log = logging.getLogger("relax.store")


class Database:
    """Threads may share one. With no path, it is in memory.

    `migrate` is called on first use if the file has an older format. The migration's own database has none.
    `patience` is how many seconds it waits for another writer.
    """

    def __init__(
        self, path: Path | None, migrate: Callable[[Path], None] | None = None, patience: float = math.inf
    ) -> None:
        self.path, self._migrate, self._patience = path, migrate, patience
        self._db: sqlite3.Connection | None = None
        self._lock = threading.RLock()
        self._tables_exist = self._is_wal = False
        self._file = ":memory:"

    @contextmanager
    def transaction(self, writing: bool = False, synced: bool = True) -> Iterator[sqlite3.Connection]:
        """One inside another is part of it. What is not `synced` reaches the disk with the next that is."""
        with self._lock, self.errors():
            if self._db and self._db.in_transaction:
                yield self._db
                return
            if self._db or writing or not self.path or self.path.exists():
                with self.connection() as db:
                    if writing:
                        self._prepare(db, synced)
                    patiently(db, "BEGIN IMMEDIATE" if writing else "BEGIN", self._patience)
                    if (made := self._has_tables(db)) or writing or not self.path:
                        yield db if made else create(db)
                        if writing:
                            db.commit()
                            self._keep_log_short()
                        return
            # Reading a store that does not exist yet must not make it.
            with closing(sqlite3.connect(":memory:")) as empty:
                yield create(empty)

    def connection(self) -> sqlite3.Connection:
        if not self._db:
            if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
                raise StoreError(
                    f"a knowledge base needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}. "
                    "Use a newer Python, or Redis."
                )
            if self.path:  # The log lies beside the file itself, and not beside a link to it.
                self._file = os.path.realpath(self.path)
            db = self._connect()
            with ExitStack() as on_error:
                on_error.callback(db.close)
                # Zeroing what is deleted would write every dead record again. `compact` is what removes traces.
                patiently(db, "PRAGMA secure_delete = OFF")
                patiently(db, _FULL_SYNC)
                patiently(db, "PRAGMA wal_autocheckpoint = 0")  # See `_checkpoint`.
                patiently(db, f"PRAGMA journal_size_limit = {_LOG_BYTES}")
                if self._migrate and self.path and (0 < self.version(db) < FORMAT or is_migrating(db)):
                    self._migrate(self.path)
                on_error.pop_all()
            self._db = db
        return self._db

    def version(self, db: sqlite3.Connection) -> int:
        """The file's format, or 0 if it is empty."""
        if not patiently(db, "PRAGMA schema_version").fetchone()[0]:
            return 0
        if patiently(db, "PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise StoreError(f"{self.path} is another program's database.", "Name another file with {store}.")
        return int(patiently(db, "PRAGMA user_version").fetchone()[0])

    @Stage("compacting the store")
    def compact(self) -> None:
        with self._lock, self.errors():
            patiently(self.connection(), "VACUUM")
            # The first fills the file. Only a reader that starts after that lets the second empty the log.
            while self._checkpoint("FULL") or self._checkpoint("TRUNCATE"):
                time.sleep(0.01)  # Another process is still reading the old pages, or writing.

    def back_up(self, copy: Path) -> None:
        """Write a consistent snapshot, with what is still in the write-ahead log, while others go on working."""
        if not (self.path and self.path.exists()):
            raise NotFound(f"there is no store {self.path}.", "Check {store}.")
        with self.transaction() as db, closing(sqlite3.connect(copy)) as target:
            target.execute(_FULL_SYNC)
            db.backup(target)
            target.execute("PRAGMA journal_mode = DELETE")  # so that the copy is one file

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise StoreFull(f"the disk of {self.path} is full. Make room, and run this again.") from error
            raise StoreError(f"cannot use the store {self.path}: {error}.", "Check {store}.") from error

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._file, timeout=0.01, isolation_level=None, check_same_thread=False)

    def _keep_log_short(self) -> None:
        # The commit stands, whatever happens here. The next one tries again.
        with suppress(OSError, sqlite3.Error):
            if self.path and Path(f"{self._file}-wal").stat().st_size > _LOG_BYTES:
                self._checkpoint("PASSIVE")

    def _checkpoint(self, mode: str) -> bool:
        """Copies the write-ahead log into the file. Returns whether another connection was in the way.

        Up to SQLite 3.51.2, a checkpoint corrupts the file if a writer resets the log just as it starts
        (sqlite.org/wal.html#walresetbug). Any open read rules that out: one that uses the log keeps it from being
        reset, and one that does not keeps the checkpoint from copying anything.
        """
        with closing(self._connect()) as reader:
            reader.execute("BEGIN")
            patiently(reader, "PRAGMA schema_version").fetchall()
            return bool(patiently(self.connection(), f"PRAGMA wal_checkpoint({mode})").fetchone()[0])

    def _prepare(self, db: sqlite3.Connection, synced: bool) -> None:
        if not self._is_wal:
            self.version(db)
            # One sync for each commit, and readers do not hold writers up.
            patiently(db, "PRAGMA journal_mode = WAL")
            self._is_wal = True
        patiently(db, f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")

    def _has_tables(self, db: sqlite3.Connection) -> bool:
        version = patiently(db, "PRAGMA user_version").fetchone()[0] if self._tables_exist else self.version(db)
        codec.check_version(version, FORMAT, str(self.path))
        self._tables_exist = bool(version)
        return self._tables_exist


def patiently(db: sqlite3.Connection, statement: str, seconds: float = math.inf) -> sqlite3.Cursor:
    """Execute, retrying while the database is busy. SQLite's own busy timeout ignores Ctrl-C."""
    warn_at, end = time.monotonic() + _WARN_AFTER_SECONDS, time.monotonic() + seconds
    while True:
        try:
            return db.execute(statement)
        except sqlite3.OperationalError as error:
            # The higher bits give the kind of busy, such as recovering the write-ahead log.
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
        if time.monotonic() > end:
            raise StoreUnavailable("another process is writing to the SQLite store. Try again.")
        if time.monotonic() > warn_at:
            _log.warning("waiting for another process that is using the SQLite store.")
            warn_at = math.inf


def is_migrating(db: sqlite3.Connection) -> bool:
    return bool(patiently(db, "SELECT 1 FROM sqlite_master WHERE name = 'migrating'").fetchall())


def create(db: sqlite3.Connection, scripts: Sequence[str] = ("schema", "journal")) -> sqlite3.Connection:
    # Not executescript, which would commit the transaction that keeps other processes out.
    for script in scripts:
        for statement in (files("relax_core.stores") / f"sql/{script}.sql").read_text().split("\n\n"):
            db.execute(statement)
    db.execute(f"PRAGMA application_id = {_APPLICATION}")
    db.execute(f"PRAGMA user_version = {FORMAT}")
    return db
