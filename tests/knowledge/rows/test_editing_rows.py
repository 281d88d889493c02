"""Pins, look-ups, erasure, windows, exports and checks, on timed rows."""

import dataclasses
import io
import sqlite3
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from rich.console import Console

from relax_core import run_rows
from relax_core.errors import InputError, NotFound
from relax_core.features import terms
from relax_core.jobs.runner import Runner
from relax_core.knowledge.models import storage
from relax_core.knowledge.rows import blocks
from relax_core.knowledge.rows.batch import Batch
from relax_core.knowledge.rows.definition import Definition
from relax_core.knowledge.rows.states import StoredStates
from relax_core.knowledge.stored.draft import edit
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.opening import ledger_of, open_store
from relax_core.run import run
from relax_core.settings import Settings
from relax_core.task import storable
from relax_core.task.task import TaskArrays
from relax_core.train import train
from relax_producer import KnowledgeBase
from relax_producer.cli import terminal
from shops import day
from stored_shop import CUT, KB, between, learned, sent, shop, task_of

CARD = pl.col("card").cast(str)
NEXT, AFTER = between(CUT, day(42)), between(day(42), day(43))


@pytest.fixture
def local():
    with closing(open_store(Settings.load())) as store:
        learned(store)
        yield store


@pytest.fixture
def kb():
    return KnowledgeBase(KB)


def next_scores(store, kb=KB):
    return sent(store, **AFTER, kb=kb, learn=False).frame()


def test_rows_and_entities_are_looked_up(local, kb):
    result = sent(local, **NEXT, id="next").frame()
    row, first = NEXT["rows"].join(NEXT["labels"], on="id", how="anti").row(-1, named=True), result.row(-1, named=True)
    found, card = kb.seen(row["id"]), f"card:{row['card']}"
    assert (found.task, found.label, found.known) == ("next", first["label"], None)
    assert found.probability == pytest.approx(first["confidence"])
    assert kb.seen(shop()[1]["id"][0]).known == "yes"
    assert [each.seen for each in kb.get(card, "card:none", "none")] == [True, False, False]
    own = between(day(-1), day(42))["rows"].filter(card=row["card"])
    assert sum(kb.show(card).nodes[card].counts.values()) == len(own)
    assert kb.latest().frame()["node"].sort().to_list() == result["node"].sort().to_list()
    assert kb.census().nodes == len(kb.labels()) == len(between(day(-1), day(42))["rows"])
    assert card in kb.search(card)
    assert kb.node(row["id"]).columns["amount"] == f"{row['amount']:g}"
    with pytest.raises(InputError, match="kb train"):
        kb.label_again()


def test_an_entity_shows_its_history_from_the_blocks_that_have_it(store, kb, serve, monkeypatch):
    monkeypatch.setattr(blocks, "MOST_ROWS", 10)
    learned(store)
    rows = between(CUT, day(45))["rows"].with_columns(
        card=pl.when(pl.int_range(pl.len()).is_in([0, 1, 120])).then(pl.lit("rare")).otherwise(CARD)
    )
    own = rows.filter(card="rare").sort("time", "id", descending=True)
    sent(store, rows, id="first")
    sent(store, own[-1:].with_columns(id=pl.lit("0")), None, {"logins": own[:1].select("time", "card", tries=1)})
    kb.pin({own["id"][1]: "yes"})
    read, records = blocks.read, set()
    monkeypatch.setattr(blocks, "read", lambda snapshot, some: records.update(some) or read(snapshot, some))

    found = kb.seen("card:rare")
    assert len(records) <= 4 < len(blocks.records_of(Snapshot(store, KB))) / 3
    assert (found.rows, found.known_counts, found.related_rows) == (4, {"no": 2, "yes": 1}, {"logins": 1})
    times = own["time"].dt.replace_time_zone("UTC")
    assert (found.first_time, found.time, found.task) == (times.min(), times.max(), "first")
    assert found.latest == kb.get(*own["id"], "0")
    assert serve().get(f"/api/kbs/{KB}/nodes/card:rare?reasons=false").json() == found.model_dump(mode="json")
    Console(file=(screen := io.StringIO()), width=200).print(terminal.current_labels([found]))
    assert "2 known as no, 1 known as yes, 1 row in logins" in screen.getvalue()


def test_an_erased_entity_takes_the_verdicts_on_its_rows_along(local, kb):
    rows = between(day(5), day(6))["rows"].unique("card", maintain_order=True)
    (gone, card), (kept, _) = rows.select("id", "card").rows()[:2]
    first = kb.decide(gone, "yes", replaces=0)
    assert kb.decide(gone, "yes", replaces=0) == first
    kb.decide(kept, "yes", why=f"Like card:{card}.")
    kb.erase(f"card:{card}")
    assert [(each.id, each.why) for each in kb.log()] == [(str(kept), "Like (erased).")]


def test_a_task_that_comes_again_does_not_undo_a_correction(store, kb):
    learned(store)
    row = between(day(5), day(6))["rows"]["id"][0]

    def known_after(label, **keywords):
        notes = sent(store, None, pl.DataFrame({"id": [row], "label": [label]}), **keywords).summary.notes
        return kb.seen(row).known, any("has changed 1 label" in note for note in notes)

    assert [known_after(label) for label in ("no", "yes", "no")] == [("no", False), ("yes", False), ("yes", True)]
    assert known_after("no", replace=True) == ("no", False)
    assert known_after("yes", id="another") == ("yes", False)
    assert kb.check().ok


def test_no_new_column_or_second_description_goes_unsaid(local, kb):
    cards, rows = shop()[3], between(day(39), day(41))["rows"].with_columns(fee=pl.col("amount") / 50)
    tables = {"cards": cards.with_columns(tier=pl.col("card") % 3)}
    notes = sent(local, rows, None, tables, link=["card", "terminal"], score=False).summary.notes
    assert any("only new rows have fee" in note for note in notes)
    stored = Batch.joined([block.batch for block in blocks.everything(Snapshot(local, KB))]).related[0]
    assert (stored.count, {c.name: c.filled().sum() for c in stored.columns.named}["tier"]) == (len(cards), len(cards))
    twice = pl.concat([cards.head(1), cards.head(1).with_columns(pl.col("days_open") + 1)])
    assert any("several rows for one card" in note for note in sent(local, None, None, {"cards": twice}).summary.notes)
    assert kb.check().ok


def test_scorers_and_a_reviewer_at_once_count_everything_once(store, kb):
    def score(k):
        with closing(open_store(Settings.load())) as own:
            for start in range(40, 44):
                sent(own, **(some := between(day(start + k / 4), day(start + 1 + k / 4))))
                kb.pin({some["rows"]["id"][0]: "yes"})

    learned(store)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(score, range(3)))
    assert len(kb.labels()) == len(between(day(-1), day(44.5))["rows"])
    assert kb.check().ok


def test_a_pin_counts_for_the_next_row_however_old_the_data_are(local, kb):
    sent(local, **NEXT)
    row = kb.queue().nodes[0].id
    kb.pin({row: "yes"})
    assert (kb.seen(row).label, kb.seen(row).pin) == ("yes", "yes")
    assert kb.seen(row).pin_time > datetime.now(UTC) - timedelta(hours=1)
    assert row not in [node.id for node in kb.queue().nodes]
    learned(local, "labelled")
    sent(local, **NEXT, kb="labelled")
    label = pl.DataFrame({"id": [row], "label": ["yes"], "known_from": [NEXT["rows"]["time"].max()]})
    sent(local, None, label, kb="labelled")
    assert_frame_equal(sent(local, **AFTER).frame(), sent(local, **AFTER, kb="labelled").frame())
    assert states(local, KB) == states(local, "labelled")
    kb.unpin(row)
    assert states(local, KB) != states(local, "labelled")
    assert kb.check().ok
    with pytest.raises(NotFound, match="no row"):
        kb.pin({"card:1": "yes"})


@pytest.mark.parametrize("date", [{}, {"known_from": [day(43)]}])
def test_a_pin_holds_over_a_label_that_the_clock_reaches_later(local, kb, date):
    row, later = NEXT["rows"].join(NEXT["labels"], on="id", how="anti")["id"][-1], between(day(42), day(47))["rows"]
    learned(local, "only pinned")
    sent(local, NEXT["rows"], pl.DataFrame({"id": [row], "label": ["no"], **date}))
    sent(local, NEXT["rows"], kb="only pinned")
    for name in (KB, "only pinned"):
        KnowledgeBase(name).pin({row: "yes"})
        sent(local, later, kb=name)
    assert kb.seen(row).label == "yes"
    assert states(local, KB) == states(local, "only pinned")
    assert kb.check().ok


def test_a_pin_still_counts_when_the_clock_is_set_back(local, kb):
    learned(local, "direct")
    sent(local, **NEXT, id="next")
    for name in (KB, "direct"):
        KnowledgeBase(name).pin({between(day(39), CUT)["rows"]["id"][-1]: "yes"})
    kb.forget("next")
    assert states(local, KB) == states(local, "direct")
    assert kb.check().ok


def test_a_pin_teaches_the_next_model(local, kb):
    known = kb.train().known
    kb.pin({kb.queue().nodes[0].id: "yes"})
    assert kb.train().known == known + 1
    assert kb.check().ok


def test_the_pages_show_rows_and_entities(local, serve):
    http, row = serve(), shop()[0].row(0, named=True)
    for page in ("", "/queue", f"/nodes/{row['id']}", f"/nodes/card:{row['card']}"):
        assert http.get(f"/kbs/{KB}{page}").status_code == 200, page


def states(store, kb):
    snapshot = Snapshot(store, kb)
    found = StoredStates(snapshot, Definition.of(snapshot).histories.widths).everything()
    return {part: (keys.tolist(), values.round(5).tolist()) for part, (keys, values) in found.items()}


def test_nothing_is_left_of_an_erased_entity(store, kb):
    learned(store)
    learned(store, "without")
    secret, is_theirs = "ann@example.com", pl.int_range(pl.len()) % 10 == 0
    rows = NEXT["rows"].with_columns(
        id=pl.when(is_theirs).then("theirs-" + pl.col("id")).otherwise("id"),
        card=pl.when(is_theirs).then(pl.lit(secret)).otherwise(pl.col("card").cast(str)),
    )
    labels = rows.head(1).select("id", label=pl.lit("yes"))
    tables = {"logins": rows.head(1).select("time", "card", tries=pl.lit(3))}
    ledger = ledger_of(store)
    done, runner = ledger.submit(task_of(store, rows, labels, tables, score=True)), Runner(ledger)
    runner.run(runner.claim(ledger.settings.queue), lambda task, **more: run(task, store, **more))
    queued = ledger.submit(task_of(store, rows, labels, tables, score=True, id="queued"))
    kb.pin({rows["id"][10]: "no"})

    def traces():
        held = [ledger.blob(ledger.record(job, KB)) for job in (done, queued)]
        held += [store.head(KB).head, *(path.read_bytes() for path in Path().glob("**/*.db*"))]
        for name in store.records(KB):
            held += filter(None, store.fetch(KB, {name: range(50)}))
        return sum(secret.encode() in data or b"theirs-" in data for data in held)

    assert traces() >= 3
    assert kb.erase(f"card:{secret}") == 1
    assert "erased rows" in sent(store, rows, labels, tables, id="again").summary.notes[-1]
    assert not traces()
    sent(store, rows.filter(~is_theirs), kb="without")
    assert states(store, KB) == states(store, "without")
    assert kb.check().ok


def test_forgetting_a_task_leaves_what_there_was_before(local, kb):
    before = next_scores(local)
    sent(local, **NEXT, id="next")
    assert not next_scores(local).equals(before)
    assert kb.forget("next") == 1
    assert_frame_equal(next_scores(local), before)
    assert "it was forgotten" in sent(local, **NEXT, id="next").summary.notes[-1]
    assert kb.show().tasks == 1
    sent(local, **NEXT, id="next", replace=True)
    assert kb.show().tasks == 2
    assert kb.check().ok


def test_forgetting_what_a_model_learned_has_another_trained(local, kb):
    [first] = kb.models()
    kb.forget(before=day(5))
    [second] = kb.models()
    assert second.nodes == len(between(day(5), CUT)["rows"]) < first.nodes
    kb.forget("past")
    assert kb.models() == []
    assert kb.check().ok


@pytest.mark.parametrize("what", ["task", "time"])
def test_forgetting_what_has_left_the_window_withdraws_its_model(store, kb, what):
    sent(store, **between(day(-1), day(20)), id="old", score=False)
    [first] = kb.models()
    sent(store, **between(day(20), day(50)), id="new")
    assert kb.keep(tasks=1) == 1
    kb.export("shop.zip")
    kb.drop()
    KnowledgeBase.import_("shop.zip")
    kb.forget(before=day(-5))
    assert kb.models() == [first]
    assert (kb.forget("old") if what == "task" else kb.forget(before=day(10))) == (what == "task")
    assert [model.nodes for model in kb.models()] == [len(between(day(20), day(50))["rows"])]
    with pytest.raises(NotFound, match="no task"):
        kb.forget("old")
    assert kb.check().ok


def test_an_erased_value_leaves_the_columns_the_histories_and_the_model(local, kb):
    secret, number, past = "ann-48213@example.com", 7654321, between(day(-1), CUT)
    place = pl.int_range(pl.len())
    rows = past["rows"].with_columns(
        id="pay-" + pl.col("id"),
        card=pl.when(place == 0).then(pl.lit(secret)).when(place == 1).then(pl.lit(str(number))).otherwise(CARD),
        referrer=pl.when(place % 3 == 0).then(pl.lit(secret)).otherwise(pl.lit("nobody")),
        sponsor=pl.when(place % 5 == 0).then(number).otherwise(place % 7),
        repeats=pl.when(place % 4 == 0).then("pay-" + pl.col("id").first()).otherwise(pl.lit("nothing")),
    )
    kb.drop()
    sent(local, rows, past["labels"].with_columns(id="pay-" + pl.col("id")), score=False)
    hashes = terms.hashes([secret, rows["id"][0]]).tolist()

    def traces():
        snapshot, vocabularies = Snapshot(local, KB), []
        for listed in snapshot.head.models:
            storable.mapped(storage.read(snapshot, listed).model, lambda part: vocabularies.append(part) or part)
        keys = {key % 2**32 for v in vocabularies if isinstance(v, terms.Vocabulary) for key in v.keys.tolist()}
        columns = [column for block in blocks.everything(snapshot) for column in block.batch.rows.columns.named]
        return [
            *(each in keys for each in hashes),
            *(str(each) in repr(Definition.of(snapshot)) for each in hashes),
            any((column.values == number).any() for column in columns),
        ]

    assert all(traces())
    for name in (secret, number):
        kb.erase(f"card:{name}")
    assert not any(traces())
    assert len(sent(local, rows).frame()) == len(rows) - 2
    assert not any(traces())
    assert kb.check().ok
    kb.export("shop.zip")
    KnowledgeBase.import_("shop.zip", "copy")


def test_the_children_of_an_erased_row_stay_out(store, kb):
    past, ledger = between(day(-1), day(20)), ledger_of(store)
    rows, roles = past["rows"], {"link": ["card", "terminal", "id=payment"], "score": False}
    items = pl.concat([rows.select("id", price=pl.col("amount") * share) for share in (0.25, 0.75)])
    sent(store, rows, past["labels"], {"items": items}, **roles)
    queued = ledger.submit(task_of(store, rows, None, {"items": items}, **roles))
    card = rows["card"][0]
    kb.erase(f"card:{card}")
    kb.erase(single := rows.filter(pl.col("card") != card)["id"][0])
    left = items.join(rows.filter(pl.col("card") != card, pl.col("id") != single), on="id", how="semi")
    assert TaskArrays.from_bytes(ledger.blob(ledger.record(queued, KB))).row_data.related[0].count == len(left)

    unseen = rows.head(1).with_columns(id=pl.lit("unseen"))
    more = pl.concat([items, items.head(1).with_columns(id=pl.lit("unseen"))])
    sent(store, pl.concat([rows, unseen]), None, {"items": more})
    sent(store, None, None, {"items": items})
    stored = blocks.everything(Snapshot(store, KB))
    assert sum(table.count for block in stored for table in block.batch.related) == len(left)


def test_a_window_lets_rows_go_and_does_not_count_them_again(local, kb):
    kb.keep(days=10)
    for k in range(40, 45):
        sent(local, **between(day(k), day(k + 1)))
    assert day(33) < kb.labels()["time"].min().replace(tzinfo=CUT.tzinfo) <= day(35)
    before, old = states(local, KB), between(day(10), day(12))
    assert len(sent(local, **old).frame()) == len(old["rows"])
    assert states(local, KB) == before
    assert kb.keep(tasks=2) == 2
    assert kb.seen(f"card:{shop()[3]['card'][0]}")
    assert len(kb.models()) == 1
    assert kb.check().ok


def test_an_import_goes_on_as_the_original_does(store, kb):
    learned(store)
    sent(store, **NEXT | {"labels": between(CUT, day(99))["labels"]})
    kb.pin({NEXT["rows"]["id"][0]: "yes"})
    kb.export("shop.zip")
    for _ in range(2):
        KnowledgeBase.import_("shop.zip", "copy")
    assert_frame_equal(KnowledgeBase("copy").labels(), kb.labels())
    assert_frame_equal(next_scores(store, "copy"), next_scores(store), abs_tol=1e-6)
    kb.drop()
    assert not store.records(KB)


def test_an_import_is_refused_if_its_model_cannot_score(local, kb):
    kb.export("shop.zip")
    with zipfile.ZipFile("shop.zip") as sound, zipfile.ZipFile("spoilt.zip", "w") as spoilt:
        record = storage.ModelRecord.from_bytes(sound.read("models/0"))
        record = dataclasses.replace(record, model=dataclasses.replace(record.model, encoders={}))
        for name in sound.namelist():
            spoilt.writestr(name, record.to_bytes() if name == "models/0" else sound.read(name))
    with pytest.raises(InputError, match="not a whole export"):
        KnowledgeBase.import_("spoilt.zip", "copy")
    assert local.names() == [KB]


def test_a_backup_goes_on_as_the_original_does(local, kb):
    sent(local, **NEXT)
    kb.pin({NEXT["rows"]["id"][0]: "yes"})
    KnowledgeBase.backup("copy.db")
    with closing(open_store(Settings.load(store="copy.db"))) as copy:
        assert_frame_equal(next_scores(copy), next_scores(local))
    assert KnowledgeBase(KB, "copy.db").check().ok


def test_no_model_is_kept_that_was_fitted_while_its_rows_were_erased(local, kb, monkeypatch):
    has_read, is_erased, scrub = threading.Event(), threading.Event(), type(ledger_of(local)).scrub_rows
    past, training = between(day(-1), CUT)["rows"], []

    def progress(done, most):
        has_read.set()
        assert is_erased.wait(60)

    def train_first(*arguments):
        monkeypatch.setattr(run_rows, "leased", lambda *_: nullcontext())  # As if it had read just before the lock.
        training.append(pool.submit(train, local, KB, progress))
        assert has_read.wait(60)
        scrub(*arguments)

    monkeypatch.setattr(type(ledger_of(local)), "scrub_rows", train_first)
    with ThreadPoolExecutor(1) as pool:
        kb.erase(past["id"][0])
        is_erased.set()
    assert training[0].result().nodes == len(past) - 1


def test_a_check_finds_and_mends_wrong_states_and_a_lost_block(local, kb):
    def spoil(draft):
        stored = StoredStates(draft.snapshot, Definition.of(draft.snapshot).histories.widths)
        stored.write(draft, {part: (keys[:1], values[:1] + 1) for part, (keys, values) in stored.everything().items()})

    before, old = states(local, KB), local.records(KB)
    edit(local, KB, spoil)
    assert kb.check().wrong_counts == len(before)
    assert kb.check(repair=True).repaired
    assert states(local, KB) == before

    sent(local, **NEXT)
    [block] = [name for name in local.records(KB) - old if name.startswith("block-")]
    with closing(sqlite3.connect(local.database.path)) as connection, connection:
        connection.execute("DELETE FROM parts WHERE part >> 32 = (SELECT record FROM records WHERE name = ?)", [block])
    found = kb.check(repair=True)
    assert (found.damaged_records, found.lost_tasks) == (1, 1)
    assert kb.check().ok
