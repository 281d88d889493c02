"""Learning and scoring timed rows with a knowledge base."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from kills import killed
from relax_core.errors import InputError, TaskConflict
from relax_core.jobs.runner import Runner
from relax_core.knowledge.rows import blocks
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table import records
from relax_core.opening import ledger_of, open_store
from relax_core.run import run
from relax_core.settings import Settings
from relax_producer import KnowledgeBase, read_tasks
from shops import day
from stored_shop import CUT, KB, ROLES, TIME, between, learned, sent, shop, task_of

NEXT = between(CUT, day(42))


@pytest.fixture
def local():
    with closing(open_store(Settings.load())) as store:
        learned(store)
        yield store


def scores(*results):
    return pl.concat([result.frame() for result in results]).sort("node")


def test_a_file_scores_the_same_whole_in_pieces_and_row_by_row(store, monkeypatch):
    monkeypatch.setattr(blocks, "MOST_ROWS", 300)
    for kb in ("whole", "pieces", "single"):
        learned(store, kb)
    # Every label is there at once, and waits for its date and its row.
    whole = sent(store, **between(CUT, day(44)) | {"labels": between(CUT, day(99))["labels"]}, kb="whole")
    pieces = [sent(store, **between(day(k), day(k + 1)), kb="pieces") for k in range(40, 44)]
    assert_frame_equal(scores(whole), scores(*pieces), abs_tol=1e-6)
    assert not scores(whole)["late"].any()

    sent(store, **between(CUT, day(41)) | {"rows": None}, kb="single")
    single = [sent(store, row, kb="single") for row in between(CUT, day(41))["rows"].iter_slices(1)]
    assert_frame_equal(scores(pieces[0]), scores(*single), abs_tol=1e-6)
    assert all(KnowledgeBase(kb).check().ok for kb in ("whole", "pieces", "single"))


def test_what_comes_again_counts_once_and_gets_its_first_answer(local):
    learned(local, "once")
    first = sent(local, **NEXT)
    version = local.head(KB).version
    assert_frame_equal(scores(sent(local, **NEXT, id="again")), scores(first))
    assert local.head(KB).version == version

    sent(local, **between(day(30), day(43)) | {"tables": between(day(30), day(43))["tables"] | {"cards": shop()[3]}})
    sent(local, **between(CUT, day(43)), kb="once")
    assert_frame_equal(*(scores(sent(local, **between(day(43), day(44)), kb=kb)) for kb in (KB, "once")), abs_tol=1e-6)


def test_a_new_description_of_an_entity_takes_the_place_of_the_old(local):
    cards = shop()[3]
    other = cards.with_columns(pl.col("days_open") * 3)
    before = scores(sent(local, **NEXT, learn=False))
    changed = scores(sent(local, **NEXT | {"tables": NEXT["tables"] | {"cards": other}}, learn=False))
    assert not changed.equals(before)
    sent(local, tables={"cards": other})
    assert_frame_equal(scores(sent(local, **NEXT, learn=False)), changed, abs_tol=1e-6)
    sent(local, tables={"cards": cards})
    assert_frame_equal(scores(sent(local, **NEXT)), before, abs_tol=1e-6)
    assert KnowledgeBase(KB).check().ok


def test_an_id_with_other_content_is_refused_and_a_label_is_no_content(local):
    row = NEXT["rows"].head(1)
    first = sent(local, row)
    with pytest.raises(TaskConflict, match="already names a row with other content"):
        sent(local, row.with_columns(pl.col("amount") + 1))
    assert_frame_equal(scores(sent(local, row, row.select("id", label=pl.lit("yes")))), scores(first))
    assert KnowledgeBase(KB).seen(row["id"][0]).known == "yes"


def test_no_learn_stores_nothing_and_answers_alike(local):
    version = local.head(KB).version
    tried = sent(local, **NEXT, learn=False)
    assert local.head(KB).version == version
    assert_frame_equal(scores(tried), scores(sent(local, **NEXT)))


def test_a_row_after_a_later_one_of_its_entity_is_late(local):
    row = NEXT["rows"].head(1)
    sent(local, row.with_columns(TIME + timedelta(hours=1), id=pl.lit("later")))
    result = sent(local, row)
    assert result.frame()["late"].to_list() == [True]
    assert result.model().nodes[0].late
    with pytest.raises(InputError, match="from now"):
        sent(local, row.with_columns(TIME.dt.offset_by("100y"), id=pl.lit("typo")))


def test_rows_and_graphs_refuse_each_other_and_scoring_needs_a_model(local):
    graph = {"nodes": [{"id": "a", "label": "x"}, {"id": "b", "label": "y"}]}
    with pytest.raises(InputError, match="holds timed rows"):
        run(*read_tasks(graph, kb=KB), local)
    run(*read_tasks(graph, kb="graphs"), local)
    with pytest.raises(InputError, match="holds graphs"):
        sent(local, **NEXT, kb="graphs", score=False)
    sent(local, **NEXT, kb="few", score=False)
    with pytest.raises(InputError, match="has no model"):
        sent(local, **between(day(42), day(43)), kb="few")


def test_label_fits_only_on_enough_new_labels_and_keeps_the_histories_and_the_precision(local):
    kb = KnowledgeBase(KB)
    [first] = kb.models()
    assert sent(local, **between(CUT, day(41)), score=False).summary.model == first.name
    second = sent(local, **between(day(41), day(50)), score=False, precision=0.5)
    assert second.summary.model != first.name
    third = kb.train()
    assert (third.histories, third.threshold.asked) == (first.histories, 0.5)
    assert third.nodes == len(between(day(-1), day(50))["rows"])
    assert kb.check().ok

    kb.use_model(first.name)
    assert sent(local, **between(day(50), day(51))).summary.model == first.name
    assert sent(local, **between(day(49), day(50))).summary.model == second.summary.model


def test_a_new_table_brings_new_histories_from_the_stored_rows(local):
    kb, visits = KnowledgeBase(KB), shop()[2].rename({"tries": "pages"})
    [first] = kb.models()
    result = sent(local, NEXT["rows"], tables={"visits": visits}, score=False, link=ROLES["link"])
    [second] = kb.models()
    assert second.name == result.summary.model
    assert second.histories != first.histories
    assert sent(local, **between(day(42), day(43))).summary.model == second.name
    assert kb.check().ok


def test_a_new_label_or_another_delay_has_the_histories_built_anew(local):
    kb, labels = KnowledgeBase(KB), shop()[1].filter(pl.col("known_from") < CUT)
    [first] = kb.models()
    sent(local, **NEXT, score=False, delay="1d")
    assert (kb.models()[0].histories, kb.seen(NEXT["rows"]["id"][0]).known is None) == (first.histories, False)
    assert kb.check().ok

    kb.use_model(first.name)
    stolen = labels[::2].with_columns(label=pl.lit("stolen"))
    assert "another is held" in sent(local, labels=stolen, score=False).summary.notes[-1]
    assert sent(local, **between(day(42), day(43))).frame()["p_stolen"].max() == 0
    assert kb.check().ok
    kb.use_model(None)
    assert kb.train().labels == ["no", "stolen", "yes"]
    assert sent(local, **between(day(43), day(44))).frame()["p_stolen"].max() > 0
    assert kb.check().ok


def test_rows_may_come_long_before_their_labels(relax):
    past = between(day(-1), CUT)
    past["rows"].write_csv("payments.csv")
    labels = past["rows"].join(past["labels"], on="id", how="left").select("id", pl.col("label").fill_null("no"))
    labels.write_csv("labels.csv")
    roles = ["--link", "card", "--link", "terminal", "--time-column", "time", "--delay", "3d", "--labels", "no,yes"]
    assert "model" not in relax("label", "payments.csv", "--rows", *roles, "--kb", KB).lines[0]
    assert "no model can be fitted" in relax("kb", "train", KB, status=2).err
    [result] = relax("label", "labels.csv", "--rows", "--kb", KB).lines
    assert [model.name for model in KnowledgeBase(KB).models()] == [result["model"]]
    assert KnowledgeBase(KB).check().ok


def test_a_job_commits_its_result_with_its_rows(store):
    for kb in (KB, "direct"):
        learned(store, kb)
    ledger = ledger_of(store)
    job, runner = ledger.submit(task_of(store, **NEXT, score=True)), Runner(ledger)
    runner.run(runner.claim(ledger.settings.queue), lambda task, **more: run(task, store, **more))
    assert_frame_equal(scores(ledger.result(job, KB)[1]), scores(sent(store, **NEXT, kb="direct")))
    assert KnowledgeBase(KB).show().tasks == 2


def test_concurrent_tasks_lose_nothing_and_count_nothing_twice(store):
    learned(store)
    tasks = [task_of(store, **between(day(k), day(k + 2)), score=True) for k in range(40, 46)]

    def send(task):
        with closing(open_store(Settings.load())) as own:
            return run(task, own)

    with ThreadPoolExecutor(3) as pool:
        answers = scores(*pool.map(send, tasks)).unique()
    assert answers["node"].sort().to_list() == between(CUT, day(47))["rows"]["id"].sort().to_list()
    assert len(KnowledgeBase(KB).labels()) == len(between(day(-1), day(47))["rows"])
    assert KnowledgeBase(KB).check().ok


def test_a_killed_task_is_stored_whole_or_not_at_all(local, monkeypatch):
    monkeypatch.setattr(records, "WRITE_BYTES", 20_000)
    task, wanted = task_of(local, **NEXT, score=True), sent(local, **NEXT, learn=False)
    for steps in itertools.count():
        if not killed(local, steps, lambda dying: run(task, dying)):
            break
        assert KnowledgeBase(KB).check().ok
    assert steps > 2
    assert_frame_equal(scores(run(task, local)), scores(wanted))
    assert KnowledgeBase(KB).show().tasks == 2


def test_scoring_a_row_reads_few_of_the_stored_blocks(local, monkeypatch):
    for k in range(40, 58):
        sent(local, **between(day(k), day(k + 1)))
    records.forget_cached()
    fetched, fetch = set(), local.fetch
    monkeypatch.setattr(local, "fetch", lambda kb, wanted: fetched.update(wanted) or fetch(kb, wanted))
    sent(local, between(day(58), day(59))["rows"].head(1))
    assert len([name for name in fetched if name.startswith("block-")]) <= 2
    assert len(Snapshot(local, KB).head.rows.layers) <= 4
