"""Formats 1 and 2 are brought up to date on first use: whole, safely under a kill, and only when that is safe."""

import gzip
import itertools
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from builders import task, write
from kills import Killed
from relax_core.migration import sqlite
from relax_core.stores import base
from relax_core.stores.database import Database
from relax_core.stores.server import Server
from relax_producer import Client, KnowledgeBase, Ticket
from servers import BIN
from test_formats import STORED, check

FIRST = gzip.decompress((STORED / "sqlite-1.db.gz").read_bytes())


def format_of(name):
    with closing(sqlite3.connect(name)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def dump(name):
    with closing(sqlite3.connect(name)) as db:
        return list(db.iterdump())


@pytest.fixture
def old_file():
    for name in ("relax.db", "untouched.db"):
        Path(name).write_bytes(FIRST)


@pytest.fixture
def old_redis(own_redis):
    shutil.copy(STORED / "redis-1.rdb", "dump.rdb")
    return lambda: own_redis("--dir", Path.cwd())


def dying_at(monkeypatch, owner, method, calls):
    """From that call on, nothing reaches the store."""
    real, counted = getattr(owner, method), itertools.count()

    def dying(*arguments, **keywords):
        if next(counted) >= calls:
            raise Killed
        return real(*arguments, **keywords)

    monkeypatch.setattr(owner, method, dying)
    monkeypatch.setattr(base, "LEASE_SECONDS", 0.1)
    monkeypatch.setattr("relax_core.stores.leases._RENEWALS", 1e-3)


def was_killed(monkeypatch, owner, method, calls):
    with monkeypatch.context() as patched:
        dying_at(patched, owner, method, calls)
        try:
            KnowledgeBase.list()
        except Killed:
            return True
    return False


def test_sqlite_keeps_a_copy_and_leaves_nothing_of_format_1(relax, old_file):
    Path("relax.db").chmod(0o600)
    assert "relax.db.format1" in relax("kb", "list").err
    assert dump("relax.db.format1") == dump("untouched.db")
    assert Path("relax.db.format1").stat().st_mode == Path("relax.db").stat().st_mode
    assert (format_of("relax.db.format1"), format_of("relax.db")) == (1, 3)
    assert not any("neighbours" in line or "migrating" in line for line in dump("relax.db"))
    assert relax("kb", "check", "services").err == ""
    [ledger] = relax("kb", "get", "services", "ledger").lines
    assert (ledger["label"], ledger["task"]) == ("payments", "wednesday")


def test_sqlite_under_a_kill_at_each_step(relax, monkeypatch):
    for calls in itertools.count():
        for path in Path().glob("relax.db*"):
            path.unlink()
        Path("relax.db").write_bytes(FIRST)
        if not was_killed(monkeypatch, Database, "_prepare", calls):
            break
        check(relax)
        assert KnowledgeBase("services").check().ok
    assert calls > 5


def test_processes_that_start_together_migrate_it_once(relax, old_file):
    started = [subprocess.Popen([BIN / "relax", "kb", "show", "services"], stdout=subprocess.PIPE) for _ in range(3)]
    assert [b'"tasks":3' in process.communicate(timeout=200)[0] for process in started] == [True] * 3
    check(relax)


def test_sqlite_is_left_alone_when_the_disk_is_short(relax, old_file, monkeypatch):
    monkeypatch.setattr(sqlite.shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(0, 0, len(FIRST)))
    assert "Nothing was changed" in relax("kb", "list", status=1).err
    assert (dump("relax.db"), Path("relax.db.format1").exists()) == (dump("untouched.db"), False)


def test_erase_removes_the_copy_only_if_that_holds_the_node(relax, old_file):
    relax("kb", "erase", "services", "a stranger")
    assert Path("relax.db.format1").exists()
    assert "removed relax.db.format1" in relax("kb", "erase", "services", "ledger").err
    assert [path.name for path in Path().glob("relax.db*") if b"ledger" in path.read_bytes()] == []


@pytest.mark.parametrize("command", [["drop", "services"], ["forget", "services", "monday"]])
def test_so_do_drop_and_forget(relax, old_file, command):
    relax("label", write(task("a=A b=B", kb="services", id="new"), task("a=A b=B", kb="other")))
    relax("kb", "forget", "services", "new")
    relax("kb", "drop", "other")
    assert Path("relax.db.format1").exists()
    assert "removed relax.db.format1" in relax("kb", *command).err
    assert not Path("relax.db.format1").exists()


def test_sqlite_of_format_2_gets_only_the_new_number_and_empty_tables(relax):
    for name in ("relax.db", "untouched.db"):
        Path(name).write_bytes(gzip.decompress((STORED / "sqlite-2.db.gz").read_bytes()))
    relax("kb", "list")
    added = ("CREATE TABLE journal", "CREATE TABLE logs", "CREATE TABLE reservations")
    old = [line for line in dump("relax.db") if not line.startswith(added)]
    assert (format_of("untouched.db"), format_of("relax.db"), old) == (2, 3, dump("untouched.db"))
    assert [KnowledgeBase(name).check().ok for name in ("services", "log", "graphs")] == [True] * 3


@pytest.mark.server
def test_redis_of_format_2_waits_for_its_old_workers_and_is_safe_under_a_kill(relax, own_redis, monkeypatch):
    shutil.copy(STORED / "redis-2.rdb", "dump.rdb")
    client = own_redis("--dir", Path.cwd()).client
    client.zadd("relax:workers", {"host:1 (default)": 1000 * time.time() + 60_000})
    assert "has format 2" in relax("kb", "list", status=1).err
    client.delete("relax:workers")
    kills = next(calls for calls in itertools.count(1) if not was_killed(monkeypatch, Server, "call", calls))
    assert (kills > 2, client.get("relax:format"), client.exists("relax:migrating")) == (True, b"3", 0)
    check(relax)


@pytest.mark.server
def test_a_migration_that_the_second_release_left_unfinished_is_finished(relax, old_redis):
    old_redis().client.mset({"relax:format": 2, "relax:migrating": 1})
    check(relax)


def test_a_pin_moves_to_the_id_as_input_now_spells_it(old_file):
    with closing(sqlite3.connect("relax.db")) as db, db:
        db.execute("UPDATE pins SET node = ' audit '")
    assert KnowledgeBase("services").get("audit")[0].pin == "accounts"


def test_an_export_is_never_altered(relax, store):
    shutil.copy(STORED / "export-1.zip", "old.zip")
    for _ in range(2):
        relax("kb", "import", "old.zip")
    assert Path("old.zip").read_bytes() == (STORED / "export-1.zip").read_bytes()


@pytest.mark.server
def test_redis_under_a_kill_at_each_step(relax, old_redis, monkeypatch):
    for calls in itertools.count(1, 2):
        server = old_redis()
        if not was_killed(monkeypatch, Server, "call", calls):
            break
        check(relax)
        assert (server.client.keys("relax:kb*"), server.client.get("relax:format")) == ([], b"3")
        with Client() as client:
            assert (client.find("wednesday").kb, client.status(Ticket("queued")).state) == ("services", "queued")
        server.stop()
    assert calls > 10


@pytest.mark.server
@pytest.mark.parametrize("obstacle", ["an old worker", "too little room"])
def test_redis_is_left_alone_until_the_way_is_clear(relax, old_redis, obstacle):
    client = old_redis().client
    if obstacle == "an old worker":
        client.zadd("relax:workers", {"host:1 (default)": 1000 * time.time() + 60_000})
    else:
        client.config_set("maxmemory", 1000)
    before = {key: client.dump(key) for key in client.keys()}  # noqa: SIM118
    for command in (["kb", "list"], ["status"]):
        said = relax(*command, status=1).err
        assert "Nothing was changed" in said and ("host:1" if obstacle == "an old worker" else "maxmemory") in said
    assert {key: client.dump(key) for key in client.keys()} == before  # noqa: SIM118
    client.delete("relax:workers")
    client.config_set("maxmemory", 0)
    check(relax)
