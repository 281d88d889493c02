"""What keeps a SQLite store's file whole: full syncs, and checkpoints that cannot race with a writer."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from relax_core.stores.database import Database

MB = 2**20


@pytest.fixture
def database():
    with closing(Database(Path("relax.db"))) as opened:
        with opened.transaction(writing=True) as db:
            db.execute("CREATE TABLE filler (data)")
        yield opened


def write(database, size):
    with database.transaction(writing=True, synced=False) as db:
        db.execute("INSERT INTO filler VALUES (zeroblob(?))", (size,))


def test_a_sync_reaches_the_drive_on_macos_too(database):
    assert database.connection().execute("PRAGMA fullfsync").fetchone() == (1,)


def test_every_checkpoint_runs_beside_a_reader_that_rules_out_the_wal_reset_race(database):
    guarded = {}

    def probe(statement):
        if "wal_checkpoint" in statement and statement not in guarded:
            with closing(sqlite3.connect("relax.db", timeout=0, isolation_level=None)) as other:
                other.execute("INSERT INTO filler VALUES (0)")
                guarded[statement] = other.execute("PRAGMA wal_checkpoint(RESTART)").fetchone()[0]

    assert database.connection().execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
    database.connection().set_trace_callback(probe)
    write(database, 5 * MB)
    database.compact()
    assert guarded == {f"PRAGMA wal_checkpoint({mode})": 1 for mode in ("PASSIVE", "FULL", "TRUNCATE")}
    assert Path("relax.db-wal").stat().st_size == 0


def test_the_log_stays_short_also_behind_a_symbolic_link(database):
    Path("link.db").symlink_to("relax.db")
    with closing(Database(Path("link.db"))) as linked:
        for _ in range(20):
            write(linked, MB)
            assert Path("relax.db-wal").stat().st_size < 6 * MB


def test_writers_and_compaction_side_by_side_lose_nothing(database):
    def work(number):
        with closing(Database(database.path)) as own:
            for k in range(60):
                write(own, MB // 16)
                if number == k % 20 == 0:
                    own.compact()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    with database.transaction() as db:
        assert db.execute("SELECT count(*) FROM filler").fetchone() == (180,)
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
