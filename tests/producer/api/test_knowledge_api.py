"""`KnowledgeBase`, backups, limits, and what a store must not be left holding."""

import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest

from builders import learn, overlapping, task, write
from relax_core.stores import database, server
from relax_core.stores.sqlite import SqliteStore
from relax_core.task import limits
from relax_producer import Client, InputError, KnowledgeBase, NotFound, StoreFull, label
from relax_producer.cli.main import main


def test_each_command_is_a_method():
    names = {name.rstrip("_") for name in dir(KnowledgeBase) if not name.startswith("_")}
    assert {name.replace("-", "_") for name in main.commands["kb"].commands} <= names


def test_a_knowledge_base_from_first_task_to_drop(store):
    for name in ("one", "two"):
        label(task("1=A 2=B", "1-7 2-8", kb="k", id=name))
    kb = KnowledgeBase("k")
    kb.pin({7: "B", 8: None})
    assert label(task("7", kb="k", learn=False)).labels == {"7": "B"}
    assert [(node.counts, node.pin) for node in kb.show(7, 8).nodes.values()] == [({"A": 2}, "B"), ({"B": 2}, None)]
    kb.export("k.zip")
    kb.unpin(7)
    assert (kb.erase(8), kb.forget("one"), kb.forget(before=datetime(2000, 1, 1))) == (2, 1, 0)
    assert KnowledgeBase.import_("k.zip", "copy").tasks == 2
    kb.drop()
    assert [(found.name, found.tasks) for found in KnowledgeBase.list()] == [("copy", 2)]
    with pytest.raises(NotFound):
        kb.show()


def test_a_backup_has_the_tasks_that_are_still_in_the_log(relax):
    with closing(SqliteStore(Path("relax.db"))) as in_use:
        for number in range(21):
            learn(in_use, overlapping(number))
        assert Path("relax.db-wal").stat().st_size
        relax("kb", "backup", "copy.db")
    assert sorted(path.name for path in Path().iterdir()) == ["copy.db", "relax.db"]
    assert relax("kb", "list", "--store", "copy.db").lines[0]["tasks"] == 21
    assert "exists" in relax("kb", "backup", "relax.db", status=2).err
    assert "no store" in relax("kb", "backup", "other.db", "--store", "absent.db", status=2).err


def test_sqlite_says_what_it_waits_for(relax, monkeypatch):
    relax("label", write(overlapping(1)))
    monkeypatch.setattr(database, "_WARN_AFTER_SECONDS", 0)
    with closing(sqlite3.connect("relax.db", check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        monkeypatch.setattr(database._log, "filters", [lambda _: other.rollback() or True])
        assert "waiting for another process" in relax("label", write(overlapping(2))).err


def test_sqlite_waits_while_its_log_is_recovered():
    class Recovering:
        tries = 0

        def execute(self, statement):
            self.tries += 1
            if self.tries < 3:
                error = sqlite3.OperationalError("database is locked")
                error.sqlite_errorcode = sqlite3.SQLITE_BUSY_RECOVERY
                raise error
            return statement

    assert database.patiently(Recovering(), "BEGIN") == "BEGIN"


def test_an_old_sqlite_is_named(relax, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    assert "SQLite 3.35" in relax("label", write(overlapping(1)), status=1).err


def test_long_ids_and_labels_are_refused(store):
    label(task(f"{'n' * 10_000}=A", kb="k"))
    for refused in (
        lambda: label(task(f"{'n' * 10_001}=A", kb="k")),
        lambda: label(task(f"a=A b={'B' * 1001}", labels=None, kb="k")),
        lambda: KnowledgeBase("k").pin({"a": "B" * 1001}, new_label=True),
        lambda: KnowledgeBase("k").pin({"n" * 10_001: "A"}),
    ):
        with pytest.raises(InputError, match="characters, over the limit"):
            refused()
    assert [(found.tasks, found.labels) for found in KnowledgeBase.list()] == [(1, ["A", "B"])]


def test_the_task_that_would_pass_the_limit_of_labels_is_refused_and_later_ones_are_not(store, monkeypatch):
    monkeypatch.setattr(limits, "LABELS", 4)
    label(task("a=A", labels="ABC", kb="k"))
    with pytest.raises(InputError, match="3 labels, and 2 more"):
        label(task("d=D", labels="DE", kb="k"))
    with pytest.raises(InputError, match="3 labels, and 2 more"):
        KnowledgeBase("k").pin({"d": "D", "e": "E"}, new_label=True)
    assert label(task("d=D", "a-x", labels=None, kb="k")).labels["x"] == "A"


def blobs(client):
    return len(client.server.redis.keys(client.server.key("blob", record="*")))


def test_a_large_task_that_is_submitted_again_leaves_no_copy(client, monkeypatch):
    monkeypatch.setattr(server, "_CHUNK", 300)
    for _ in range(5):
        client.submit(overlapping(1))
    with pytest.raises(InputError):
        client.submit(overlapping(2, id="t1"))
    assert blobs(client) == 1


@pytest.mark.server
def test_a_record_that_does_not_fit_leaves_no_part_of_itself(own_redis):
    own_redis("--maxmemory", "6mb")
    with Client() as client:
        with pytest.raises(StoreFull), client.server.staging(bytes(20_000_000), None):
            pass
        assert blobs(client) == 0


def test_a_task_that_only_reads_gets_todays_answer(client, workers):
    workers()
    label(task("a=A b=B", "a-x", kb="k"))
    asking = task("x", kb="k", learn=False)
    assert client.result(client.submit(asking), timeout=120).labels == {"x": "A"}
    assert client.status(client.submit(asking)).state == "done"
    KnowledgeBase("k").pin({"x": "B"})
    assert client.result(client.submit(asking), timeout=120).labels == {"x": "B"}


@pytest.mark.server
def test_erase_says_when_the_servers_files_may_still_hold_the_node(relax, own_redis):
    own_redis("--appendonly", "yes", "--rename-command", "BGREWRITEAOF", "")
    label(task("a=A b=B", "a-x", kb="k"))
    assert "files may still hold it" in relax("kb", "erase", "k", "x", status=1).err
    assert KnowledgeBase("k").show("x").nodes["x"].counts == {}


@pytest.mark.parametrize("name", [" padded ", "Jose\u0301"])
def test_an_id_is_found_as_it_was_typed_in_the_input(store, name):
    kb = KnowledgeBase("k")
    label({"kb": "k", "labels": ["A", "B"], "nodes": [{"id": name, "label": "A"}]})
    kb.pin({name: "B"})
    assert ([node.pin for node in kb.get(name)], [node.pin for node in kb.show(name).nodes.values()]) == (["B"], ["B"])
    kb.unpin(name)
    assert (kb.erase(name), len(kb.labels())) == (1, 0)


def test_slips_in_python_are_named(store):
    kb = KnowledgeBase("k")
    label(task("a=A", kb="k"))
    for slip in (lambda: kb.erase(["a"]), lambda: kb.forget(before="May"), lambda: kb.pin({"x": "a"}, new_label=True)):
        with pytest.raises(InputError):
            slip()
    assert (kb.forget(before="2001-01-01"), kb.forget(before=datetime(2999, 1, 1).date())) == (0, 1)
