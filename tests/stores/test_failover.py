"""A primary that is replaced, by Sentinels or by hand."""

from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from builders import overlapping, task, with_fault, write
from chaos import Chaos
from relax_core.errors import StoreUnavailable
from relax_core.stores.address import Address
from relax_core.stores.base import WRITE, Moved, Part
from relax_core.stores.conditions import durability_warnings
from relax_core.stores.leases import leased
from relax_core.stores.redis import RedisStore
from relax_producer import Client, KnowledgeBase
from relax_producer.api.client import through_outage
from sentinels import Replicated
from servers import DURABLE, RESTRICTED, free_port, running, until

pytestmark = pytest.mark.server


@pytest.mark.parametrize("query", ["", "?replicas=0"])
def test_a_failover_loses_no_job_and_no_scored_row_unless_the_wait_is_taken_out(tmp_path, query):
    with closing(Chaos(tmp_path, seed=0, sentinel=query, rows_a_day=40, lease_seconds=3)) as chaos:
        chaos.run(tasks=30, failovers=1, **{"kills": 0} if query else {"kills": 1, "server_kills": 3})
        found = set(chaos.faults_found())
        lost = {"a job that was acknowledged never ended", "an acknowledged row does not count once"}
        assert lost <= found if query else not found
        assert query or (chaos.checkouts.labels and chaos.checkouts.errors and chaos.trainings())


def test_no_write_is_acknowledged_without_its_replica_even_when_repeated(own_redis, relax, monkeypatch):
    monkeypatch.setattr("relax_core.stores.server._WAIT_MS", 300)
    replica, primary = own_redis(), own_redis("--repl-diskless-sync-delay", 0)
    url = f"{primary.url}?replicas=1"
    client, kb = Client(url), KnowledgeBase("k", store=url)
    relax("label", write(overlapping(9)))
    writes = [lambda: client.submit(overlapping(0)), lambda: kb.pin({"n1": "A"}), lambda: kb.erase("n1"), kb.drop]
    for each in (each for each in writes for _ in range(2)):
        with pytest.raises(StoreUnavailable, match="0 answered in time, of 1 needed"):
            each()

    replica.client.replicaof("127.0.0.1", primary.port)
    until(lambda: primary.client.set("x", 1) and replica.client.get("x"))
    monkeypatch.setattr("relax_core.stores.server._WAIT_MS", 2000)
    ticket = client.submit(overlapping(1))
    assert replica.client.hget(f"relax:job:k:{ticket.id}", "state") == b"queued"


def test_workers_and_clients_leave_a_server_that_became_a_replica_behind_one_address(own_redis, faulty):
    new, old = own_redis("--repl-diskless-sync-delay", 0), own_redis("--repl-diskless-sync-delay", 0)
    client, address = Client(), old.port
    faulty().ready()
    new.client.replicaof("127.0.0.1", address)
    client.result(client.submit(overlapping(0)), timeout=120)
    until(lambda: new.client.hget("relax:job:k:t0", "state") == b"done")

    # Connections that are open stay with the old server.
    old.client.config_set("port", free_port())
    new.client.replicaof("no", "one")
    new.client.config_set("port", address)
    old.client.replicaof("127.0.0.1", address)
    ticket = through_outage(lambda: client.submit(overlapping(1)))
    assert client.result(ticket, timeout=120).kb.tasks == 1


def test_a_change_whose_staged_part_a_failover_lost_starts_again(client):
    store = RedisStore(client.server)
    with leased(store, "k", WRITE) as token:
        store.stage("k", token, [Part("big", 0, b"x")], False)
        marks = client.server.redis.hgetall(key := client.server.key("marks", kb="k"))
        store.stage("k", token, [Part("big", 1, b"y")], False)
        assert store.unfinished("k") == 1
        client.server.redis.hset(key, mapping=marks)  # As on a replica that got only the first.
        with pytest.raises(Moved):
            store.stage("k", token, [Part("big", 2, b"z")], False)
    assert store.unfinished("k") == 0


def test_after_a_restore_a_job_that_was_running_runs_again_and_counts_once(own_redis, faulty):
    server, client = own_redis(), Client()
    worker = faulty(lease_seconds=2)
    running(client, ticket := client.submit(with_fault("hold")))
    server.client.save()
    Path("flag").touch()
    client.result(client.submit(overlapping(1)), timeout=120)
    server.stop()
    server.start()
    for data in (with_fault("hold"), overlapping(1)):
        client.result(through_outage(partial(client.submit, data)), timeout=120)
    assert (client.status(ticket).attempts, KnowledgeBase("k").show().tasks) == (2, 2)
    assert "its crash loses recent jobs" in worker.log() or RESTRICTED


def test_replicas_that_are_not_waited_for_are_warned_of(own_redis):
    replica, primary = own_redis(), own_redis(*DURABLE, "--repl-diskless-sync-delay", 0)
    assert durability_warnings(primary.client, Address.parse(primary.url)) == []
    replica.client.replicaof("127.0.0.1", primary.port)
    assert "?replicas=1" in until(lambda: durability_warnings(primary.client, Address.parse(primary.url)))[0]
    assert durability_warnings(primary.client, Address.parse(f"{primary.url}?replicas=1")) == []


def test_erase_has_the_files_of_every_replica_rewritten(tmp_path, relax):
    def holders():
        return [path for path in tmp_path.glob("redis*/**/*") if path.is_file() and b"Zq7" in path.read_bytes()]

    servers = Replicated(tmp_path)
    try:
        url = servers.url.replace("app:secret@", "")
        relax("label", write(task("a=A b=B", "a-Zq7", kb="k")), "--store", url)
        until(lambda: len({path.relative_to(tmp_path).parts[0] for path in holders()}) == 3)
        relax("kb", "erase", "k", "Zq7", "--store", url)
        until(lambda: not holders(), 5)  # Redis deletes its old files in the background.

        replica, sentinel = servers.servers[1].url, url.split(",")[0].replace("+sentinel", "")
        assert "is a replica" in relax("kb", "pin", "k", "a", "A", "--store", replica, status=1).err
        assert "redis+sentinel://" in relax("status", "--store", sentinel, status=1).err
    finally:
        servers.stop()
