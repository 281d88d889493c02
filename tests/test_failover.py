"""A primary that is replaced, by Sentinels or by hand."""

from contextlib import closing

import pytest

from builders import overlapping, write
from chaos import Chaos
from relax_core.errors import StoreUnavailable
from relax_producer import Client, KnowledgeBase
from relax_producer.streaming import through_outage
from servers import free_port, until

pytestmark = pytest.mark.server


@pytest.mark.parametrize(("query", "found"), [("", []), ("?replicas=0", ["a job that was acknowledged never ended"])])
def test_a_failover_loses_no_job_unless_the_wait_is_taken_out(tmp_path, query, found):
    with closing(Chaos(tmp_path, seed=0, sentinel=query, lease_seconds=3)) as chaos:
        chaos.run(tasks=30, kills=1 if not query else 0, failovers=1)
        assert chaos.faults_found() == found


def test_no_write_is_acknowledged_without_its_replica_even_when_repeated(own_redis, relax, monkeypatch):
    monkeypatch.setattr("relax_core.stores.server._WAIT_MS", 300)
    replica, primary = own_redis(), own_redis("--repl-diskless-sync-delay", 0)
    url = f"{primary.url}?replicas=1"
    client, kb = Client(url), KnowledgeBase("k", store=url)
    relax("label", write(overlapping(9)))
    writes = [lambda: client.submit(overlapping(0)), lambda: kb.pin({"n1": "A"}), lambda: kb.erase("n1"), kb.drop]
    for each in (each for each in writes for _ in range(2)):
        with pytest.raises(StoreUnavailable, match="0 of the 1 replicas"):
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
