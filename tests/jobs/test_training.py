"""Training is queued by itself, once, and its model takes over only if it is not worse."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import polars as pl
import psutil
import pytest
from sklearn.metrics import average_precision_score

from builders import learn
from changing_shop import ROLES, between, changing_shop
from graphs import Planted
from relax_core.jobs.training import queue_if_due
from relax_core.knowledge.models import schedule
from relax_core.knowledge.stored.head import Head, ListedModel, Mark, RowsHead
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.scorers import Scorers
from relax_core.settings import Settings
from relax_core.task.task import TRAINING
from relax_core.task.times import DAY
from relax_producer import KnowledgeBase, label, label_tasks, read_tasks
from relax_worker.process import PoolProcess
from servers import until
from shops import day
from stepping import Stepper
from streams import Stream

KB, LEARNED = KnowledgeBase("k"), 24


def start(payments, days=LEARNED):
    rows, labels = between(payments, day(0), day(days))
    label_tasks(read_tasks(rows, nodes=labels, kb="k", **ROLES))


def scored(payments, first, last):
    """The average precision of the scores of those days, whose labels it sends too."""
    rows, labels = between(payments, day(first), day(last))
    found = KB.score(rows, nodes=labels).join(payments, left_on="node", right_on="id")
    return average_precision_score(found["fraud"], found["p_yes"])


def garbled(payments, since):
    fraud, late = payments["fraud"].to_numpy().copy(), (payments["time"] >= day(since)).to_numpy()
    fraud[late] = np.random.default_rng(0).permutation(fraud[late])
    return payments.with_columns(fraud=fraud)


def answering():
    return next(model.name for model in KB.models() if model.status in ("current", "held"))


@pytest.fixture
def worker():
    with closing(Stepper()) as started:
        yield started


def unlearned(worker):
    head = Snapshot(worker.store, "k").head
    return head.labelled - head.fitted.labelled


def test_a_new_model_follows_a_fraud_that_changes_its_pattern(worker):
    payments, quality = changing_shop(days=56, payments_a_day=50, change=28), []
    start(payments)
    for first in range(LEARNED, 44, 4):
        quality.append(scored(payments, first, first + 4))
        assert queue_if_due(worker.ledger, "k") and len(worker.drain()) == 1
    assert quality[0] > 0.8 and quality[1] < 0.2 and quality[-1] > 0.8
    model = next(model for model in KB.models() if model.status == "current")
    assert day(27) < model.rows_from.replace(tzinfo=None) < day(29)


@pytest.mark.parametrize("days", [5, 12])
def test_newly_garbled_labels_give_no_model_though_the_old_one_loses_on_them(worker, days):
    start(payments := garbled(changing_shop(days=80, payments_a_day=40), 60), 60)
    old = answering()
    scored(payments, 60, 60 + days)
    new = KB.train()
    assert (new.status, answering()) == ("rejected", old) and new.loss_over_it < 0
    assert not queue_if_due(worker.ledger, "k")


def test_nor_do_labels_that_are_all_garbled():
    start(payments := changing_shop(days=LEARNED, payments_a_day=40))
    old, wrong = answering(), garbled(payments, 0)
    KB.pin(dict(zip(wrong["id"], np.where(wrong["fraud"], "yes", "no"), strict=True)))
    assert (KB.train().status, answering()) == ("rejected", old)


def test_a_model_is_not_kept_out_for_what_only_the_current_one_had_seen(worker):
    """Its held-out rows are scored by learners of the first three quarters, which lose here."""
    start(payments := changing_shop(days=88, payments_a_day=60), 60)
    scored(payments, 60, 63)
    new = KB.train()
    assert new.status == "current" and 60 < new.compared_on < 100


def test_it_is_queued_once_and_commits_whatever_came_meanwhile(store, worker):
    payments = changing_shop(days=40, payments_a_day=40)
    start(payments)
    assert not queue_if_due(worker.ledger, "k")
    scored(payments, LEARNED, 28)
    ended = payments.filter(pl.col("time").is_between(day(LEARNED - 3), day(25), "left"))
    assert unlearned(worker) - len(between(payments, day(LEARNED), day(28))[1]) == pytest.approx(len(ended), abs=8)
    with ThreadPoolExecutor(4) as pool:
        assert any(list(pool.map(lambda _: queue_if_due(Stepper().ledger, "k"), range(8))))
    claimed, commits = worker.claim(), []
    assert not queue_if_due(worker.ledger, "k") and not worker.claim()

    result = worker.finish(claimed, lambda: commits.append(scored(payments, 28, 29)))
    assert (len(commits), result.summary.model, worker.endings()) == (1, KB.models()[0].name, [("k", TRAINING)])
    assert 0 < unlearned(worker) < 100 and KB.check().ok


def test_one_that_failed_waits_for_more_labels_and_a_held_model_stays(worker, monkeypatch):
    start(payments := changing_shop(days=40, payments_a_day=40))
    KB.use_model(held := answering())
    scored(payments, LEARNED, 28)
    assert queue_if_due(worker.ledger, "k")
    worker.ledger.update(worker.claim().claim, "fail", "it ran out of memory")
    assert not queue_if_due(worker.ledger, "k")

    scored(payments, 28, 32)
    monkeypatch.setenv("RELAX_AUTO_TRAIN", "false")
    assert not queue_if_due(Stepper().ledger, "k") and queue_if_due(worker.ledger, "k")
    [result] = worker.drain()
    assert f"does not take over, since {held} is held" in result.summary.notes[-1]
    assert [model.status for model in KB.models()] == ["spare", "held"]


@pytest.mark.parametrize(
    ("new", "row_days", "days", "is_due"),
    [(49, 9, 9, False), (50, 0.9, 0.9, False), (50, 1, 0, True), (50, 0, 1, True), (100_000, 0, 0, True)],
)
def test_years_of_labels_do_not_put_training_off_beyond_a_day(new, row_days, days, is_due):
    model = ListedModel("m", 0, 0, 0, (0, 0), (0, 0), 0, known=10**6, accepted=True, width=0)
    last = Mark(10**6, 0, int(1000 * time.time() - days * DAY))
    head = Head(models=(model,), rows=RowsHead(clock=int(row_days * DAY)), labelled=10**6 + new, fitted=last)
    assert schedule.is_due(head, Mark()) == is_due


@pytest.mark.parametrize("is_garbled", [False, True])
def test_a_graph_counts_new_labels_and_pins_and_is_judged_on_them(worker, is_garbled):
    stream = Stream(Planted([[9, 1], [1, 9]], share=0.6), late=80)
    learn(worker.store, stream.large())
    old, truth = answering(), stream.planted.truth[stream.late.start :]
    labels = np.random.default_rng(0).permutation(truth) if is_garbled else truth
    repeated = [node for node in stream.nodes if node.get("label")][:5]
    for at in range(0, 80, 20):
        task = stream.small(*stream.late[at : at + 20], options={"score": True})
        task["nodes"] = [
            *(node | {"label": str(y)} for node, y in zip(task["nodes"], labels[at:], strict=False)),
            *repeated,
        ]
        learn(worker.store, task)
        assert (unlearned(worker), queue_if_due(worker.ledger, "k")) == (at + 20, at == 40)
    [result] = worker.drain()
    assert answering() == (old if is_garbled else result.summary.model)
    assert (KB.models()[0].held_out < 100) == is_garbled
    KB.pin({"0": "1"})
    assert unlearned(worker) == 1


def test_a_server_of_a_file_trains_by_itself_in_another_process_at_a_low_priority(serve):
    start(payments := changing_shop(days=30, payments_a_day=40))
    scored(payments, LEARNED, 28)
    before, api = set(psutil.Process().children()), serve()
    [child] = until(lambda: set(psutil.Process().children()) - before)
    until(lambda: child.nice() >= 10)
    child.kill()
    job = api.get(f"/api/jobs/{TRAINING}", params={"kb": "k", "wait": 100}).json()
    assert (job["state"], job["attempts"], len(KB.models())) == ("done", 2, 2)


def test_a_model_is_trained_and_held_over_http(on_redis, serve):
    api, stream = serve(), Stream(Planted([[9, 1], [1, 9]]))
    assert api.post("/api/kbs/k/train").status_code == 404
    first = label(stream.large()).model
    assert api.put("/api/kbs/k/held-model", json={"model": "none"}).status_code == 404
    assert api.put("/api/kbs/k/held-model", json={"model": first}).json()[0]["status"] == "held"
    KB.pin({node: stream.planted.truth[node] for node in range(20)})
    assert api.post("/api/kbs/k/train", params={"wait": 100}).json()["state"] == "done"
    new = api.get(f"/api/jobs/{TRAINING}/result", params={"kb": "k"}).json()["model"]
    assert answering() == first != new
    assert (api.delete("/api/kbs/k/held-model").status_code, answering()) == (204, new)


def test_a_worker_joins_what_a_dead_server_left_and_queues_the_training(on_redis, worker):
    start(payments := changing_shop(days=30, payments_a_day=40))
    rows = between(payments, day(LEARNED), day(28))[0].cast({pl.Datetime: str}).to_dicts()
    with closing(Scorers(settings := Settings.load(lease_seconds=1))) as scorers:
        scorers.score("k", {"rows": rows})
    process = PoolProcess(settings)
    assert unlearned(worker) == 0
    until(lambda: process.probe("probe") or worker.ledger.record(TRAINING, "k"))
    assert unlearned(worker) > 100
