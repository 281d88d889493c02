"""A task that is submitted again ends once, whenever its job ends. This process is the worker, on each ledger."""

import itertools
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from builders import overlapping
from graphs import Planted
from logs import DAILY, made_log
from relax_core.errors import LeaseLost, StoreUnavailable
from relax_core.ingest.attributes import from_json
from relax_core.opening import ledger_of
from relax_core.run import run
from relax_core.stores.server import Server
from relax_core.task.task import TaskArrays
from relax_producer import KnowledgeBase, read_tasks
from relax_producer.api.streaming import submit_one
from stepping import Stepper
from streams import Stream


@pytest.fixture
def worker(store):
    with closing(Stepper()) as started:
        yield started


def period(kb, start=None):
    log, cases = made_log(0, days=1, caught=4)
    log = log.with_columns(time=pl.lit(start)) if start else log
    cases = cases.select("id", label=pl.Series(["A", "B", "A", "B"]))
    return next(iter(read_tasks(log, nodes=cases, **DAILY | {"kb": kb, "method": "classic"})))


KINDS = {
    "task": lambda kb: from_json(overlapping(0, kb=kb)),
    "only reads": lambda kb: from_json(overlapping(0, kb=kb, learn=False)),
    "period": period,
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_first", [True, False])
def test_a_job_ends_once_between_whichever_reads_of_a_second_submission_it_ends(
    store, worker, monkeypatch, kind, is_first
):
    ledger, reads, ending = ledger_of(store), [], {}

    def counted(read):
        def call(self, *arguments):
            found = read(self, *arguments)
            if self not in (worker.store, worker.ledger) and not is_writing():
                reads.append(read)
                if claimed := ending.pop(len(reads), None):
                    worker.finish(claimed)
            return found

        return call

    def is_writing():
        return not worker.on_redis and store.database.connection().in_transaction

    for owner, name in ((type(store), "head"), (type(store), "fetch"), (type(ledger), "record")):
        monkeypatch.setattr(owner, name, counted(getattr(owner, name)))

    for number in itertools.count(1):
        task = KINDS[kind](kb := f"k{number}")
        if not is_first:
            run(from_json(overlapping(1, kb=kb, time="2020-01-01")), worker.store)
        ledger.submit(task)
        reads.clear()
        ending[number] = worker.claim()
        ledger.submit(task)
        late = [worker.finish(claimed) for claimed in ending.values()]
        assert (worker.drain(), worker.endings().count((kb, task.id))) == ([], 1)
        if late:
            break
    assert number > 2


def submitted_twice(worker, task):
    """How many times the second submission has it solved."""
    worker.ledger.submit(task)
    worker.drain()
    worker.ledger.submit(task)
    return len(worker.drain())


def test_a_task_that_only_reads_is_solved_again_only_for_a_change_after_it_started(worker):
    reading = from_json(overlapping(0, learn=False))
    worker.ledger.submit(from_json(overlapping(1)), ordered=True)
    assert submitted_twice(worker, reading) == 0
    run(from_json(overlapping(2)), worker.store)
    worker.ledger.submit(reading)
    assert [result.summary.kb.tasks for result in worker.drain()] == [2]


def test_a_task_from_before_the_window_ends_once(worker):
    run(from_json(overlapping(1, time="2026-01-20")), worker.store)
    KnowledgeBase("k").keep(days=3)
    assert submitted_twice(worker, from_json(overlapping(0, time="2026-01-01"))) == 0


def test_an_open_period_is_solved_again_only_for_a_pin_after_it_was_solved(worker):
    run(from_json(overlapping(1, time="2020-01-01")), worker.store)
    KnowledgeBase("k").pin({"1": "A"})
    today = period("k", datetime.now(UTC))
    assert submitted_twice(worker, today) == 0
    KnowledgeBase("k").pin({"2": "A"})
    worker.ledger.submit(today)
    assert [result.reused for result in worker.drain()] == [False]


def test_labelling_again_starts_anew_if_it_is_asked_for_after_a_pin_that_it_missed(worker):
    node = next(node.id for node in run(from_json(overlapping(1)), worker.store).model().nodes if node.label != "C")
    worker.ledger.submit(again := TaskArrays.labelling_again("k"), replace=True)

    def pin_and_ask():
        KnowledgeBase("k").pin({node: "C"})
        worker.ledger.submit(again, replace=True)

    with pytest.raises(LeaseLost):
        worker.finish(worker.claim(), pin_and_ask)
    assert [result.model().labels[node] for result in worker.drain()] == ["C"]
    assert (len(worker.endings()), worker.blobs()) == (1, 1)


@pytest.mark.parametrize("replace", [False, True])
def test_a_submission_whose_answer_is_lost_is_not_queued_again_after_its_job_has_ended(client, monkeypatch, replace):
    call, lost = Server.call, []

    def losing(server, script, *arguments):
        reply = call(server, script, *arguments)
        if script == "submit" and not lost:
            lost.append(worker.drain() if replace else worker.ledger.cancel("t0", "k"))
            raise StoreUnavailable("timed out")
        return reply

    monkeypatch.setattr(Server, "call", losing)
    with closing(Stepper()) as worker:
        assert submit_one(client, "", from_json(overlapping(0)), ordered=False, replace=replace).id == "t0"
        assert (worker.drain(), worker.endings()) == ([], [("k", "t0")])


def test_a_cell_that_only_a_model_tells_apart_does_not_get_the_earlier_answer(worker):
    planted = Planted(np.eye(2) + 1, nodes=300, share=0.5)
    stream = Stream(planted, {"plan": np.array(["1.1", "1.10", "none"])[np.append(planted.truth[:-2], [2, 2])]}, late=1)
    stream.nodes[0]["plan"] = "trial"
    stream.nodes[1]["plan"] = "free"
    run(from_json(stream.large()), worker.store)

    def answers(plan):
        """None if it is not solved again."""
        nodes, edges = [{"id": "late", "plan": plan}], [{"source": "late", "target": 5}]
        worker.ledger.submit(from_json({"kb": "k", "nodes": nodes, "edges": edges}))
        return next((result.model().labels["late"] for result in worker.drain()), None)

    assert [answers(plan) for plan in ("1.1", "1.1", "1.10")] == ["0", None, "1"]
    assert KnowledgeBase("k").show().tasks == 2
