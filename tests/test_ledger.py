"""The ledger's rules, step by step, with this process in the worker's place."""

import time

import pytest

from builders import overlapping, stored, tally
from relax_core.errors import EventGap, LeaseLost, NotFound
from relax_core.jobs.ledger import Ledger
from relax_core.jobs.records import Claim
from relax_core.knowledge import learning
from relax_core.model.task import TaskArrays
from relax_core.opening import open_server
from relax_core.run import run
from relax_core.settings import Settings
from relax_core.stores import redis
from relax_core.stores.server import Server
from relax_producer import Client
from servers import until

POOL = [f"n{k}" for k in range(60)]


@pytest.fixture
def server(on_redis, monkeypatch):
    monkeypatch.setenv("RELAX_LEASE_SECONDS", "1")
    return open_server(Settings.load())


def work(server, name, claim=None):
    claim, store = claim or Claim.on(name), redis.RedisStore(server)
    task = TaskArrays.from_bytes(Ledger(server).claim(claim, "here:1").payload)

    def commit(result, change):
        with Ledger(server).completing(claim, result.to_bytes()) as complete:
            learning.commit(change, complete)

    return lambda: run(task, store, commit=commit)


def test_a_stale_holder_cannot_commit(server, client):
    ticket = client.submit(overlapping(0))
    stale = work(server, "k:t0")
    assert Ledger(server).claim(Claim.on("k:t0"), "here:2") is None
    assert until(lambda: Ledger(server).sweep("here")) == [("k:t0", "queued")]
    fresh = work(server, "k:t0")
    with pytest.raises(LeaseLost):
        stale()
    assert redis.RedisStore(server).names() == []
    fresh()
    assert client.status(ticket).state == "done"


def test_only_a_lost_message_is_sent_again(server, client):
    for number in range(30):
        client.submit(overlapping(number))
    messages = server.key("messages", queue="default")
    server.redis.rpop(messages)
    assert until(lambda: Ledger(server).sweep("here")) == [("k:t0", "sent again")]
    for _ in range(6):
        time.sleep(0.11)
        assert Ledger(server).sweep("here") == []
    assert server.redis.llen(messages) == 30
    assert b"k:t0" in server.redis.lindex(messages, -1)


def test_every_script_is_safe_to_run_twice(server, slicing, monkeypatch):
    once = Server.call

    def twice(*arguments):
        once(*arguments)
        return once(*arguments)

    monkeypatch.setattr(Server, "call", twice)
    client, tasks = Client(), [overlapping(number) for number in range(3)]
    tickets = [client.submit(data) for data in tasks]
    for number in range(3):
        work(server, f"k:t{number}")()
    solved = [(data, client.result(ticket).labels) for data, ticket in zip(tasks, tickets, strict=True)]
    assert stored(redis.RedisStore(server), POOL) == tally(solved)
    assert client.overview().totals == {"done": 3}


def finish(server, client, *numbers):
    for number in numbers:
        client.submit(overlapping(number))
        work(server, f"k:t{number}")()


def ids(events):
    return [event.id for event in events]


def test_watch_resumes_from_an_event(server, client):
    finish(server, client, 0, 1)
    live = client.watch(timeout=0)
    finish(server, client, 2)
    first = next(client.watch("0"))
    assert (first.id, ids(client.watch(first.event, timeout=0)), ids(live)) == ("t0", ["t1", "t2"], ["t2"])


def test_a_group_gets_again_what_it_did_not_acknowledge(server, client):
    finish(server, client, 0, 1, 2)
    crashing = client.watch(group="g")
    assert ids([next(crashing), next(crashing)]) == ["t0", "t1"]
    assert ids(client.watch(group="g", timeout=0)) == ["t1", "t2"]
    assert ids(client.watch(group="g", timeout=0)) == []
    assert len(ids(client.watch(group="other", timeout=0))) == 3


def test_done_jobs_and_events_expire_and_a_gap_is_an_error(server, monkeypatch):
    monkeypatch.setenv("RELAX_KEEP_SECONDS", "1")
    client = Client()
    finish(server, client, 0, 1)
    first = next(client.watch(group="unacknowledged"))
    client.follower(None, "behind", None)
    time.sleep(1.1)
    Ledger(client.server).sweep("here")
    with pytest.raises(NotFound):
        client.status(client.find("t0"))
    assert server.redis.keys(server.key("blob", record="*")) == []
    assert redis.RedisStore(server).names() == ["k"]

    finish(server, client, 2)
    for follow in ({"after": first.event}, {"group": "behind"}, {"group": "unacknowledged"}):
        with pytest.raises(EventGap):
            next(client.watch(**follow))
        assert ids(client.watch(**follow | {"after": "0"}, timeout=0)) == ["t2"]
    assert ids(client.watch(group="unacknowledged", timeout=0)) == []


def test_a_job_that_is_given_back_during_an_overview_is_not_shown_as_running(client, monkeypatch):
    ledger, jobs, claim = Ledger(client.server), Ledger.jobs, Claim.on(":t")
    client.submit(overlapping(1, id="t", kb=None))
    assert ledger.claim(claim, "worker")
    monkeypatch.setattr(Ledger, "jobs", lambda self, names: ledger.hold(claim, "give back") and jobs(self, names))
    assert client.overview().running == []
