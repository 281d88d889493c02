"""Rows that are scored through the journal get what a file would have got, and count once."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from relax_core import joining, scorers
from relax_core.errors import InputError, NotFound, TaskConflict
from relax_core.graph.sweep import unwatched
from relax_core.knowledge.rows import states
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.online.scorer import WouldWait
from relax_core.scorers import Scorers
from relax_core.settings import Settings
from relax_core.working.queued import QueuedWork
from relax_producer import KnowledgeBase
from shops import day
from stored_shop import CUT, KB, between, learned, sent, shop, task_of


@pytest.fixture
def scorer(store, monkeypatch):
    """It joins only when a test says so."""
    monkeypatch.setattr(scorers, "_JOIN_SECONDS", (1e9, 1e9))
    learned(store)
    with closing(Scorers(Settings.load())) as made:
        yield made


def as_json(frame):
    return frame.with_columns(pl.col(pl.Datetime).dt.to_string("%Y-%m-%dT%H:%M:%S")).to_dicts()


def events(end):
    """Each as a request, in order of time."""
    future = between(CUT, end)
    found = [(row["time"], {"rows": [row]}) for row in as_json(future["rows"])]
    found += [(row["known_from"], {"nodes": [row]}) for row in as_json(future["labels"])]
    found += [(row["time"], {"tables": {"logins": [row]}}) for row in as_json(future["tables"]["logins"])]
    return [request for _, request in sorted(found, key=lambda each: each[0])]


def merged(requests):
    logins = [row for each in requests for row in each.get("tables", {}).get("logins", ())]
    found = {key: [row for each in requests for row in each.get(key, ())] for key in ("rows", "nodes")}
    return found | {"tables": {"logins": logins}}


def chances(result):
    return {node["id"]: node["probabilities"]["yes"] for node in result["nodes"]}


def payment(id, hours=0, **more):
    return {"id": id, "time": f"{day(41 + hours / 24):%F %T}", "card": 7, "terminal": 3, "amount": 20} | more


def state(store):
    snapshot = Snapshot(store, KB)
    return snapshot.stored.journal, snapshot.head.joined


@pytest.mark.parametrize(("seed", "most", "joins"), [(0, 1, 0), (1, 9, 0.1)])
def test_requests_get_the_scores_of_a_file(store, scorer, seed, most, joins):
    learned(store, "file")
    whole = sent(store, **between(CUT, day(47)), kb="file").frame()
    chance, requests, found, at = random.Random(seed), events(day(47)), {}, 0
    version = store.head(KB).version
    while at < len(requests):
        start = max(at - chance.randrange(3), 0) if most > 1 else at  # Some come again.
        body = merged(requests[start : (at := at + chance.randint(1, most))])
        for node, value in chances(scorer.score(KB, body)).items():
            assert found.setdefault(node, value) == value
        if chance.random() < joins:
            joining.settle(store, KB)
    assert joins or store.head(KB).version == version
    assert np.abs(whole["p_yes"].to_numpy() - [found[node] for node in whole["node"]]).max() < 1e-5
    assert KnowledgeBase(KB).check().ok
    assert (
        KnowledgeBase(KB)
        .labels()
        .drop("task", "known_task", "probability")
        .equals(KnowledgeBase("file").labels().drop("task", "known_task", "probability"))
    )
    later = [sent(store, **between(day(47), day(48)), kb=kb).probabilities for kb in (KB, "file")]
    assert np.abs(later[0] - later[1]).max() < 1e-5


def test_a_busy_entity_is_the_same_through_checkpoints_late_rows_and_partial_joins(store, scorer, monkeypatch):
    learned(store, "file")
    chance = random.Random(0)
    monkeypatch.setattr(joining, "_MOST_ENTRIES", 9)
    for k in range(50):
        row = payment(f"n{k}", 3 * k - 20 * (k % 7 == 3), amount=chance.randrange(99), card=chance.choice([7, 8]))
        labels = [{"id": f"n{max(k - chance.randrange(9), 0)}", "label": chance.choice(["yes", "no"])}] * (k % 3 == 0)
        [node] = scorer.score(KB, {"rows": [row], "nodes": labels})["nodes"]
        [own] = sent(store, pl.DataFrame([row]), pl.DataFrame(labels), kb="file").frame().to_dicts()
        assert node["probabilities"]["yes"] == pytest.approx(own["p_yes"], abs=1e-5) and node["late"] == own["late"]
        if k % 15 == 14:
            joining._join(Snapshot(store, KB))
    assert KnowledgeBase(KB).check().ok


def test_a_row_keeps_its_first_answer_and_other_content_is_refused_by_itself(store, scorer):
    first = scorer.score(KB, {"rows": [payment("a")]})
    scorer.score(KB, {"nodes": [{"id": "a", "label": "yes"}]})
    for _ in ("in the journal", "joined"):
        before = state(store)
        assert (
            scorer.score(KB, {"rows": [payment("a")], "nodes": [{"id": "a", "label": "yes"}]})["nodes"]
            == first["nodes"]
        )
        with pytest.raises(TaskConflict):
            scorer.score(KB, {"rows": [payment("a", amount=21)]})
        mixed = scorer.score(KB, {"rows": [payment("a", card=8), payment("b")]}, learn=False)
        assert [node["id"] for node in mixed["nodes"]] == ["b"] and "other content" in mixed["refused"][0]["detail"]
        with pytest.raises(InputError, match="not 'Yes'"):
            scorer.score(KB, {"nodes": [{"id": "a", "label": "Yes"}]})
        assert state(store) == before
        joining.settle(store, KB)


def test_scorers_at_the_same_time_count_each_row_once(store, scorer):
    rows = [payment(f"n{k}", k / 9) for k in range(40)]

    def send(seed):
        with closing(Scorers(Settings.load())) as own:
            found = {}
            for row in random.Random(seed).sample(rows, len(rows)):
                found |= chances(own.score(KB, {"rows": [row]}))
                if row is rows[seed]:
                    joining.settle(own._store, KB)
            return found

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(send, range(3))
    assert others == [first] * 2 and state(store)[0] == len(rows) and KnowledgeBase(KB).check().ok


def test_a_file_or_a_pin_that_comes_between_is_seen_by_the_next_score(store, scorer, monkeypatch):
    learned(store, "file")
    rows = [payment(name, k) for k, name in enumerate("abcd")]
    scorer.score(KB, {"rows": rows[:2]})
    with monkeypatch.context() as patched:  # as if the rows had come just after the task had looked
        patched.setattr("relax_core.run_rows.settle", lambda store, kb: store.head(kb))
        sent(store, pl.DataFrame(rows[1:3]))
    sent(store, pl.DataFrame(rows[:3]), kb="file")
    with pytest.raises(WouldWait):
        scorer.score(KB, {"rows": rows[3:]}, at_once=True)
    for row in (rows[3], payment("e", 5)):
        expected = sent(store, pl.DataFrame([row]), kb="file").frame()["p_yes"][0]
        assert chances(scorer.score(KB, {"rows": [row]}))[row["id"]] == pytest.approx(expected, abs=1e-5)
        for kb in (KB, "file"):
            KnowledgeBase(kb).pin({"d": "yes"})
    assert KnowledgeBase(KB).check().ok


def test_erase_export_and_the_window_reach_rows_that_are_still_in_the_journal(store, scorer):
    kb, secret = KnowledgeBase(KB), "secret-card-9"
    scorer.score(KB, {"rows": [payment("a", card=secret), payment("b", 1)]})
    kb.erase(f"card:{secret}")
    assert [node.seen for node in kb.get("a", "b")] == [False, True]
    assert "erased" in scorer.score(KB, {"rows": [payment("a", card=secret)]})["notes"][0]
    scorer.score(KB, {"rows": [payment("c", 2)]})
    kb.export("all.zip")
    KnowledgeBase.import_("all.zip", "copy")
    assert [node.seen for node in KnowledgeBase("copy").get("a", "b", "c")] == [False, True, True]
    assert scorer.score("copy", {"rows": [payment("d", 3)]})["nodes"]

    kb.keep(days=50)
    scorer.score(KB, {"rows": [payment("later", 24 * 200)]})
    assert joining.join_if_due(store, KB) and not kb.get("b")[0].seen
    assert "does not count" in scorer.score(KB, {"rows": [payment("b", 1)]})["notes"][-1] and kb.check().ok


def test_a_changed_description_goes_the_way_of_a_task(store, scorer):
    card = as_json(shop()[3].filter(card=7))[0]
    for described in (card, card | {"card": 9999}, card | {"card": 9999}):
        scorer.score(KB, {"tables": {"cards": [described]}})
    assert state(store) == (1, 0)
    scorer.score(KB, {"rows": [payment("a")], "tables": {"cards": [card | {"days_open": 1}]}})
    assert state(store) == (1, 1) and KnowledgeBase(KB).get("a")[0].seen and KnowledgeBase(KB).check().ok


def test_a_dropped_knowledge_base_is_not_brought_back(store, scorer):
    scorer.score(KB, {"rows": [payment("a")]})
    KnowledgeBase(KB).drop()
    with pytest.raises(NotFound):
        scorer.score(KB, {"rows": [payment("b")]})
    assert store.names() == [] and state(store) == (0, 0)


def test_joins_of_few_rows_fill_one_block_where_the_last_label_holds(store, scorer):
    for k, label in enumerate(["yes", "no", "yes"]):
        scorer.score(KB, {"rows": [payment(f"n{k}", k)], "nodes": [{"id": "n0", "label": label}]})
        assert KnowledgeBase(KB).get("n0")[0].known == label
    assert Snapshot(store, KB).head.tasks == 2 and KnowledgeBase(KB).check().ok
    KnowledgeBase(KB).pin({"n1": "yes"})
    scorer.score(KB, {"rows": [payment("n3", 3)]})
    first, second, last = (node.task for node in KnowledgeBase(KB).get("n0", "n2", "n3"))
    assert first == second != last


def test_states_are_merged_in_slices(store, scorer, monkeypatch):
    monkeypatch.setattr(states, "_BYTES_AT_ONCE", 9000)
    for start in range(40, 46):
        sent(store, **between(day(start), day(start + 1)))
    assert len(Snapshot(store, KB).of_rows.layers) < 4 and KnowledgeBase(KB).check().ok


def test_a_small_job_goes_through_the_journal_and_is_refused_as_a_whole(store, scorer):
    learned(store, "file")
    version, rows, done = store.head(KB).version, pl.DataFrame([payment("b", 1), payment("a")]), []
    work = partial(QueuedWork(store), replace=False, progress=unwatched, commit=lambda *given: done.append(given))
    expected = sent(store, rows, kb="file").frame()
    for _ in range(2):
        result = work(task := task_of(store, rows, score=True))
        assert_frame_equal(result.frame(), expected)
        assert (result.summary.id, done.pop()) == (task.id, (result, None))
    with pytest.raises(TaskConflict):
        work(task_of(store, pl.DataFrame([payment("a", card=8), payment("c")]), score=True))
    assert (store.head(KB).version, state(store)) == (version, (1, 0))
