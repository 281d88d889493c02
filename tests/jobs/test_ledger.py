"""The ledger's rules, step by step, with this process in the worker's place."""

import time
import uuid

import pytest

from builders import overlapping, stored, tally
from relax_core.errors import BacklogFull, EventGap, LeaseLost, NotFound
from relax_core.jobs.ledger import Ledger
from relax_core.knowledge.writing import learning
from relax_core.opening import open_server
from relax_core.run import run
from relax_core.settings import Settings
from relax_core.stores import redis
from relax_core.stores.server import Server
from relax_core.task.task import TaskArrays
from relax_producer import Client
from servers import until

POOL = [f"n{k}" for k in range(60)]


@pytest.fixture
def server(on_redis, monkeypatch):
    monkeypatch.setenv("RELAX_LEASE_SECONDS", "1")
    return open_server(Settings.load())


def take(server):
    return Ledger(server).claim(uuid.uuid4().hex, "here:1", "default", unasked=True)


def work(server, name):
    claimed, store = take(server), redis.RedisStore(server)
    claim, task = claimed.claim, TaskArrays.from_bytes(claimed.payload)
    assert claim.name == name

    def commit(result, change):
        with Ledger(server).completing(claim, result.to_bytes()) as complete:
            learning.commit(change, complete)

    return lambda: run(task, store, commit=commit)


def test_a_stale_holder_cannot_commit(server, client):
    ticket = client.submit(overlapping(0))
    stale = work(server, "k:t0")
    assert take(server) is None
    assert until(lambda: Ledger(server).sweep("here")) == [("k:t0", "queued")]
    fresh = work(server, "k:t0")
    with pytest.raises(LeaseLost):
        stale()
    assert redis.RedisStore(server).names() == []
    fresh()
    assert client.status(ticket).state == "done"


def test_a_lost_message_is_sent_again_once(server, client):
    for number in range(3):
        client.submit(overlapping(number))
    messages = server.key("messages", queue="default")
    server.redis.delete(messages)
    assert until(lambda: Ledger(server).sweep("here")) == [("k:t0", "sent again")]
    for _ in range(3):
        time.sleep(0.11)
        assert Ledger(server).sweep("here") == []
    assert server.redis.llen(messages) == 3


def test_knowledge_bases_take_turns_and_each_keeps_its_order(server, client):
    for kb, count in (("busy", 4), ("other", 2), (None, 1)):
        for number in range(count):
            client.submit(overlapping(number, kb=kb))
    names = [take(server).claim.name for _ in range(7)]
    assert names == ["busy:t0", "other:t0", ":t0", "busy:t1", "other:t1", "busy:t2", "busy:t3"]
    assert take(server) is None


def test_a_blocked_line_that_fills_its_backlog_holds_back_no_other(server, monkeypatch):
    monkeypatch.setenv("RELAX_BACKLOG", "3")
    client = Client()
    client.submit(overlapping(0), ordered=True)
    take(server)
    for number in (1, 2, 3):
        client.submit(overlapping(number), ordered=True)
    with pytest.raises(BacklogFull, match="of 'k'"):
        client.submit(overlapping(4), ordered=True)
    client.submit(overlapping(0, kb="other"))
    assert (take(server).claim.name, take(server)) == ("other:t0", None)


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
    assert not any(server.scan(server.key("blob", record="*")))
    assert redis.RedisStore(server).names() == ["k"]

    finish(server, client, 2)
    for follow in ({"after": first.event}, {"group": "behind"}, {"group": "unacknowledged"}):
        with pytest.raises(EventGap):
            next(client.watch(**follow))
        assert ids(client.watch(**follow | {"after": "0"}, timeout=0)) == ["t2"]
    assert ids(client.watch(group="unacknowledged", timeout=0)) == []


def test_a_job_that_is_given_back_during_an_overview_is_not_shown_as_running(client, monkeypatch):
    ledger, jobs = Ledger(client.server), Ledger.jobs
    client.submit(overlapping(1, id="t", kb=None))
    claim = take(client.server).claim
    monkeypatch.setattr(Ledger, "jobs", lambda self, names: ledger.hold(claim, "give back") and jobs(self, names))
    assert client.overview().running == []
