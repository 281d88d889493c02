"""Servers that would lose data, cannot run the scripts, or do not say how they are set up."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import redis

from builders import ROOT, overlapping, write
from relax_core.errors import StoreError, StoreUnsafe
from relax_core.stores.conditions import durability_warnings
from relax_producer import Client, KnowledgeBase
from servers import BIN, DURABLE, LIMITED_USER, free_port, until

pytestmark = pytest.mark.server


@pytest.fixture(autouse=True)
def _default_settings(_own_folder_and_settings, monkeypatch):
    monkeypatch.delenv("RELAX_ALLOW_DATA_LOSS")


def refusal_of_a_worker():
    worker = subprocess.run([BIN / "relax-worker"], capture_output=True, text=True, timeout=120)
    assert worker.returncode == 1
    return worker.stderr


def test_a_redis_that_would_evict_is_refused_by_every_writer(own_redis, relax):
    server = own_redis(*DURABLE, "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru")
    assert "noeviction" in refusal_of_a_worker()
    for command in ("label", "submit"):
        assert "noeviction" in relax(command, write(overlapping(0)), status=1).err
    assert server.client.keys("relax:base*") == server.client.keys("relax:job*") == []


def test_a_redis_with_no_append_only_file_is_refused_by_every_writer(own_redis, relax, monkeypatch):
    server = own_redis()
    monkeypatch.setenv("RELAX_APPEND_ONLY", "true")  # The server's own answer outranks that.
    for command in ("label", "submit"):
        said = relax(command, write(overlapping(0)), status=1).err
        assert all(fix in said for fix in ("appendonly yes", "?replicas=1", "RELAX_ALLOW_DATA_LOSS"))
    assert "appendonly yes" in refusal_of_a_worker()
    assert server.client.keys("relax:base*") == server.client.keys("relax:job*") == []
    server.client.config_set("appendonly", "yes")
    relax("label", "tasks.jsonl")


def test_what_such_a_redis_holds_can_be_read_and_removed_but_not_added_to(own_redis, relax, monkeypatch):
    own_redis()
    with monkeypatch.context() as allowed:
        allowed.setenv("RELAX_ALLOW_DATA_LOSS", "true")
        node = next(iter(relax("label", write(overlapping(0), overlapping(1))).nodes))
        relax("submit", write(overlapping(2)))
    relax("cancel", "t2")
    relax("kb", "export", "k", "k.zip")
    assert relax("label", write(overlapping(3, learn=False))).lines[0]["kb"]["tasks"] == 2
    for command in (["kb", "pin", "k", node, "A"], ["kb", "import", "k.zip", "--as", "copy"], ["retry", "t2"]):
        assert "append-only" in relax(*command, status=1).err
    for command in (["get", "k", node], ["erase", "k", node], ["forget", "k", "t0"], ["drop", "k"]):
        relax("kb", *command)
    assert relax("kb", "list").lines == []


def test_it_is_not_migrated_either(own_redis, relax):
    shutil.copy(ROOT / "tests/stored/redis-1.rdb", "dump.rdb")
    server = own_redis("--dir", Path.cwd())
    said = relax("kb", "list", status=1).err
    assert ("older format" in said, "appendonly yes" in said, server.client.get("relax:format")) == (True, True, b"1")


def test_but_what_format_2_stored_there_can_be_read_and_exported(own_redis, relax):
    shutil.copy(ROOT / "tests/stored/redis-2.rdb", "dump.rdb")
    own_redis("--dir", Path.cwd())
    assert relax("kb", "export", "services", "services.zip").lines[0]["tasks"] == 3


def test_a_replica_that_is_waited_for_does_instead(own_redis):
    replica, primary = own_redis(), own_redis("--repl-diskless-sync-delay", 0)
    replica.client.replicaof("127.0.0.1", primary.port)
    until(lambda: primary.client.set("x", 1) and replica.client.get("x"))
    with pytest.raises(StoreUnsafe):
        Client(primary.url).submit(overlapping(0))
    assert Client(f"{primary.url}?replicas=1").submit(overlapping(0), outage=60).id == "t0"


def test_the_manuals_redis_keeps_what_it_is_given_through_a_kill(own_redis, relax):
    guide = (ROOT / "docs/guides/operating.md").read_text()
    [line] = [line for line in guide.splitlines() if line.startswith("redis-server")]
    server = own_redis(*shlex.split(line)[1:])
    relax("label", write(overlapping(0)))
    server.stop()
    server.start()
    assert relax("kb", "list").lines[0]["tasks"] == 1


def test_where_the_user_may_not_ask_the_operator_must_say_how_it_is_set_up(own_redis, monkeypatch):
    url = f"redis://app:secret@127.0.0.1:{own_redis(*DURABLE, *LIMITED_USER).port}"
    for setting in ("RELAX_NO_EVICTION", "RELAX_APPEND_ONLY"):
        with pytest.raises(StoreUnsafe, match=setting):
            Client(url).submit(overlapping(0))
        monkeypatch.setenv(setting, "true")
    assert Client(url).submit(overlapping(0)).id == "t0"


@pytest.fixture
def hidden(monkeypatch):
    """The fields that INFO leaves out, as on a hosted service. CONFIG GET answers with nothing."""
    info, fields = redis.Redis.info, {"maxmemory"}
    monkeypatch.setattr(redis.Redis, "info", lambda *asked: {k: v for k, v in info(*asked).items() if k not in fields})
    monkeypatch.setattr(redis.Redis, "config_get", lambda *_: {})
    return fields


def test_a_service_that_hides_its_limit_is_judged_by_its_policy(own_redis, hidden):
    server = own_redis(*DURABLE, "--maxmemory", "100mb", "--maxmemory-policy", "volatile-lru")
    with pytest.raises(StoreUnsafe, match="noeviction"):
        Client().submit(overlapping(0))
    server.client.config_set("maxmemory-policy", "noeviction")
    assert Client().submit(overlapping(0)).id == "t0"


def test_one_that_hides_its_policy_too_is_not_told_to_allow_info(own_redis, hidden, monkeypatch):
    own_redis(*DURABLE)
    hidden.add("maxmemory_policy")
    with pytest.raises(StoreUnsafe, match="RELAX_NO_EVICTION") as caught:
        Client().submit(overlapping(0))
    assert "INFO" not in str(caught.value)
    monkeypatch.setenv("RELAX_NO_EVICTION", "true")
    assert Client().submit(overlapping(0)).id == "t0"


def test_what_a_service_hides_stops_neither_a_workers_start_nor_a_migration(own_redis, hidden):
    shutil.copy(ROOT / "tests/stored/redis-1.rdb", "dump.rdb")
    own_redis("--dir", Path.cwd()).client.config_set("appendonly", "yes")
    server = Client().server
    assert durability_warnings(server.redis, server.address) == []
    server.check()


def test_erase_rewrites_a_snapshot_that_such_a_service_may_have(own_redis, hidden, relax):
    server = own_redis(*DURABLE, "--rdbcompression", "no")
    relax("label", write(overlapping(0, pool=12)))
    server.client.save()
    hidden.add("rdb_saves")
    assert b"n11" in (server.folder / "dump.rdb").read_bytes()
    KnowledgeBase("k").erase("n11")
    assert b"n11" not in (server.folder / "dump.rdb").read_bytes()


COMMANDS = [["label", "tasks.jsonl"], ["submit", "tasks.jsonl"], ["status"], ["result", "t0", "--kb", "k"]]
COMMANDS += [["kb", "list"], ["watch", "--timeout", 0]]


def test_a_cluster_is_refused_by_name(own_redis, relax):
    write(overlapping(0))
    server = own_redis("--cluster-enabled", "yes", "--cluster-port", free_port())

    def check_refused():
        for command in COMMANDS:
            assert "Redis Cluster" in relax(*command, status=1).err

    check_refused()
    server.client.execute_command("CLUSTER ADDSLOTSRANGE", 0, 16383)
    until(lambda: server.client.cluster("info")["cluster_state"] == "ok")
    check_refused()
    assert "Redis Cluster" in relax("status", "--store", server.url.replace("/0", "/1"), status=1).err
    assert "Redis Cluster" in refusal_of_a_worker()
    assert server.client.dbsize() == 0


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("ElastiCache Serverless", "Lua scripts without any input keys are not supported."),
        ("Dragonfly", "Error running script (call to 5c): @user_script:9: script tried accessing undeclared key"),
    ],
)
def test_so_are_other_servers_that_want_a_scripts_keys_declared(on_redis, monkeypatch, name, answer):
    execute = redis.Redis.execute_command

    def refusing(client, command, *arguments, **options):
        if command.startswith("EVAL"):
            raise redis.ResponseError(answer)
        return execute(client, command, *arguments, **options)

    monkeypatch.setattr(redis.Redis, "execute_command", refusing)
    for kb in (None, "k"):
        with pytest.raises(StoreError, match=name):
            Client().submit(overlapping(0, kb=kb))
