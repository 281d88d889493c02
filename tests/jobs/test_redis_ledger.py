"""What only the Redis ledger does: messages, fairness, repeated scripts and consumer groups."""

import time

import pytest

from builders import overlapping, stored, tally
from relax_core.errors import EventGap
from relax_core.jobs.redis import RedisLedger
from relax_core.stores.server import Server
from servers import until
from stepping import Stepper

pytestmark = pytest.mark.usefixtures("on_redis")


def finish(*numbers):
    worker = Stepper()
    for number in numbers:
        worker.submit(number)
    return worker.drain()


def ids(events):
    return [event.id for event in events]


def test_a_lost_message_is_sent_again_once(monkeypatch):
    monkeypatch.setenv("RELAX_LEASE_SECONDS", "1")
    server = (worker := Stepper()).store.server
    for number in range(3):
        worker.submit(number)
    server.redis.delete(messages := server.key("messages", queue="default"))
    assert until(worker.sweep) == [("k:t0", "sent again")]
    for _ in range(3):
        time.sleep(0.11)
        assert worker.sweep() == []
    assert server.redis.llen(messages) == 3


def test_knowledge_bases_take_turns_and_each_keeps_its_order():
    worker = Stepper()
    for kb, count in (("busy", 4), ("other", 2), (None, 1)):
        for number in range(count):
            worker.submit(number, kb=kb)
    names = [claimed.claim.name for claimed in iter(worker.claim, None)]
    assert names == ["busy:t0", "other:t0", ":t0", "busy:t1", "other:t1", "busy:t2", "busy:t3"]


def test_every_script_is_safe_to_run_twice(client, slicing, monkeypatch):
    once = Server.call

    def twice(*arguments):
        once(*arguments)
        return once(*arguments)

    monkeypatch.setattr(Server, "call", twice)
    finish(0, 1, 2)
    solved = [(overlapping(k), client.result(client.find(f"t{k}")).labels) for k in range(3)]
    assert stored(client.store, [f"n{k}" for k in range(60)]) == tally(solved)
    assert client.overview().totals == {"done": 3}


def test_a_group_gets_again_what_it_did_not_acknowledge(client):
    finish(0, 1, 2)
    crashing = client.watch(group="g")
    assert ids([next(crashing), next(crashing)]) == ["t0", "t1"]
    assert ids(client.watch(group="g", timeout=0)) == ["t1", "t2"]
    assert ids(client.watch(group="g", timeout=0)) == []
    assert len(ids(client.watch(group="other", timeout=0))) == 3


def test_a_group_is_told_of_events_that_expired_before_it_had_them(client, monkeypatch):
    monkeypatch.setenv("RELAX_KEEP_SECONDS", "1")
    finish(0, 1)
    next(client.watch(group="unacknowledged"))
    client.follower(None, "behind", None)
    time.sleep(1.1)
    Stepper().sweep()
    finish(2)
    for group in ("behind", "unacknowledged"):
        with pytest.raises(EventGap):
            next(client.watch(group=group))
        assert ids(client.watch("0", group=group, timeout=0)) == ["t2"]
    assert ids(client.watch(group="unacknowledged", timeout=0)) == []


def test_a_job_that_is_given_back_during_an_overview_is_not_shown_as_running(monkeypatch):
    (worker := Stepper()).submit(1)
    claim, record = worker.claim().claim, RedisLedger.record
    monkeypatch.setattr(RedisLedger, "record", lambda *job: worker.ledger.update(claim, "give back") and record(*job))
    assert (worker.ledger.overview().running, worker.claim().claim.name) == ([], "k:t1")
