"""The log of verdicts, and writes that name the verdict which they replace."""

import getpass
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest

from builders import replayed, task
from relax_core.explain.review import handing_out
from relax_core.knowledge.stored import stated, verdicts
from relax_core.knowledge.stored.draft import edit
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.reading import LsmTree
from relax_producer import InputError, KnowledgeBase, NotFound, VerdictConflict, label


@pytest.fixture
def kb(store):
    label(task("a=A b=B", "a-x b-y a-z b-alice", kb="k"))
    return KnowledgeBase("k")


def acts(log):
    return [(each.number, each.id, each.label, each.by) for each in log]


def test_every_change_is_logged_and_found_by_person_and_node(kb, relax, slicing):
    first = kb.decide("x", "B", by="Ana", why="José said so\n\x1f\0", shown_label="A", shown_score=0.75)
    relax("kb", "pin", "k", "x", "A", "--by", "Bo", "--why", "no", "--replaces", 1)
    kb.pin({"y": "A", "z": "B"}, by="Ana")
    relax("kb", "pin", "k", "x", "--undo")
    me = getpass.getuser()
    log = [(5, "x", None, me), (4, "z", "B", "Ana"), (3, "y", "A", "Ana"), (2, "x", "A", "Bo"), (1, "x", "B", "Ana")]
    assert (acts(kb.log()), replayed(kb), kb.check().ok) == (log, {"y": "A", "z": "B"}, True)
    assert (kb.log("x", by="Ana"), first.shown_score, kb.log("y")[0].time) == ([first], 0.75, kb.seen("y").pin_time)
    assert (acts(kb.log(by="Ana", before=4)), acts(kb.log(before=5, most=2))) == (log[2::2], log[1:3])
    assert [each["why"] for each in relax("kb", "log", "k", "x").lines] == [None, "no", first.why]
    assert "no knowledge base" in relax("kb", "log", "other", status=2).err
    assert ("same case" in relax("kb", "log", "k", "--by", "ana").err, kb.log(most=2**70)) == (True, kb.log())


def test_a_refused_write_logs_nothing(kb):
    for wrong in ({"why": "x" * 2001}, {"by": ""}, {"shown_score": float("nan")}, {"replaces": -1}, {"replaces": 4}):
        with pytest.raises(InputError):
            kb.decide("x", "A", **wrong)
    with pytest.raises(InputError, match="only the labels"):
        kb.decide("x", "C")
    with pytest.raises(NotFound):
        kb.decide("x", None)
    assert (kb.log(), replayed(kb)) == ([], {})


def test_a_stale_write_is_a_conflict_and_a_repeat_is_none(kb):
    mine = {"replaces": 0, "by": "Ana", "request": "1"}
    first = kb.decide("x", "B", **mine)
    for other in ({"by": "Bo"}, {"request": "2"}):
        with pytest.raises(VerdictConflict, match="Ana has pinned 'x' as 'B'"):
            kb.decide("x", "B", **mine | other)
    removal = kb.decide("x", None, replaces=1, by="Bo")
    assert (kb.decide("x", "B", **mine), kb.decide("x", None, replaces=1, by="Bo")) == (first, removal)
    with pytest.raises(VerdictConflict, match="Bo has removed"):  # It has no pin again, but it has had verdicts.
        kb.decide("x", "A", **mine)
    assert (kb.log(), replayed(kb)) == ([removal, first], {})


def test_of_writers_who_race_each_is_logged_or_told(kb):
    def work(name):
        own, chance, made = KnowledgeBase("k"), random.Random(name), []
        for _ in range(12):
            last = own.log(node := chance.choice("xy"), most=1)
            with suppress(VerdictConflict):
                new = None if last and last[0].label and chance.random() < 0.3 else chance.choice("AB")
                made.append(own.decide(node, new, replaces=(expected := last[0].number if last else 0), by=name))
                assert made[-1].replaces == expected
        return made

    with ThreadPoolExecutor(4) as pool:
        made = sorted((each for some in pool.map(work, "pqrs") for each in some), key=lambda each: -each.number)
    assert (kb.log(), made[0].number) == (made, len(made))
    replayed(kb)


@pytest.mark.parametrize("change", ["pin", "unpin", "erase", "export"])
def test_pins_from_before_the_log_are_its_first_verdicts(kb, store, change):
    edit(store, "k", lambda draft: stated.put_pins(draft, {"x": "B", "y": "A"}, [2000, 1000]))
    old = kb.log()
    assert (acts(old), kb.log("x"), kb.log(by="Ana")) == ([(2, "x", "B", None), (1, "y", "A", None)], old[:1], [])
    if change == "erase":
        kb.erase("y")
    elif change == "export":
        kb.export("k.zip")
        kb = KnowledgeBase(KnowledgeBase.import_("k.zip", "copy").name)
    else:
        assert kb.decide("y", "B" if change == "pin" else None, replaces=1).number == 3
    assert (kb.log(before=3), replayed(kb)["x"]) == (old[: 1 if change == "erase" else 2], "B")


def test_an_erasure_reaches_the_log_and_an_export_carries_it(kb, store, slicing):
    kb.decide("x", "B", why="Paid by Alice, not malice.")
    kb.decide("alice", "A", why="a private matter")
    kb.unpin("alice")
    kb.erase("alice")
    assert [(each.id, each.why) for each in kb.log()] == [("x", "Paid by (erased), not malice.")]
    left = b"".join(chunk[:, 3:5].tobytes() for chunk in Snapshot(store, "k").table.scan())
    assert [text in left for text in (b"not malice", b"private", b'"alice"', b"Alice")] == [True, False, False, False]
    kb.export(Path("k.zip"))
    copy = KnowledgeBase(KnowledgeBase.import_("k.zip", "copy").name)
    assert (copy.log(), replayed(copy), copy.check().ok, kb.check().ok) == (kb.log(), {"x": "B"}, True, True)
    assert copy.decide("y", "A").number == 4  # No number is used twice.


def test_an_erased_id_goes_from_reasons_in_any_script_all_through_the_log(kb, monkeypatch):
    monkeypatch.setattr(verdicts, "_AT_ONCE", 2)
    whys = {
        "付给José了": "付给(erased)了",
        "JOSE\u0301.": "(erased).",
        "Joséphine": "Joséphine",
        "by josé": "by (erased)",
    }
    for why in whys:
        kb.decide("x", "A", why=why)
        kb.decide("José", "A", why=why)
    kb.erase("José")
    assert ([each.why for each in reversed(kb.log())], kb.check().ok) == ([*whys.values()], True)


def test_a_write_from_before_an_erasure_does_not_bring_the_node_back(kb):
    kb.erase("alice")
    with pytest.raises(VerdictConflict, match="has been erased"):
        kb.decide("alice", "A", replaces=0)
    assert (kb.log(), kb.get("alice")[0].seen) == ([], False)
    kb.decide("alice", "A")
    kb.decide("alice", None, replaces=1)
    assert kb.decide("alice", "B", replaces=2).number == 3


def test_the_api_notes_a_node_that_no_task_has_had_and_gives_the_log_as_a_table(kb, serve):
    http, url = serve(working=False), "/api/kbs/k/verdicts"
    assert http.get(url, params={"format": "csv"}).text.count("\n") == 1
    notes = [http.post(url, json={"id": node, "label": "A", "why": "a, b"}).json()["notes"] for node in ("x", "xx")]
    assert (notes[0], "no task has had 'xx'" in notes[1][0]) == ([], True)
    table = pl.read_csv(http.get(url, params={"format": "csv"}).content)
    assert table.select("number", "id", "why").rows() == [(2, "xx", "a, b"), (1, "x", "a, b")]
    for kind in ("xlsx", "parquet"):
        assert http.get(url, params={"format": kind}).status_code == 200


def test_a_verdict_reads_and_adds_as_many_rows_in_a_long_log_as_in_a_short_one(kb, store, monkeypatch):
    read, rows = [], LsmTree._rows
    monkeypatch.setattr(LsmTree, "_rows", lambda *given: read.append(len(found := rows(*given))) or found)

    def cost():
        for _ in range(3):
            kb.decide("x", "A", by="Ana")
        read.clear()
        kb.decide("x", "B", replaces=kb.log("x", most=1)[0].number, by="Ana")
        kb.log(most=2)
        return sum(read)

    kb.pin({f"n{k}": "A" for k in range(1000)})
    short = cost()
    for label_ in "BABA":
        kb.pin({f"n{k}": label_ for k in range(1000)})
    assert (cost(), len(kb.log()), len(store.head("k").head) < 30_000) == (short, 5008, True)


def test_reviewers_are_handed_different_nodes_with_no_swap(kb, store, monkeypatch):
    version, order = store.head("k").version, [each.id for each in kb.queue().nodes]
    with ThreadPoolExecutor(5) as pool:
        handed = list(pool.map(lambda name: KnowledgeBase("k").hand_out(name, ahead=0).node, "pqrst"))
    assert (sorted(handed, key=str), store.head("k").version) == (sorted([*order, None], key=str), version)
    holder, idle = ("pqrst"[handed.index(node)] for node in (order[0], None))
    assert (kb.hand_out(holder).node, kb.hand_out(idle, at=order[0]).shared) == (order[0], True)
    monkeypatch.setattr(handing_out, "RESERVED_SECONDS", 0.01)
    kb.hand_out(holder)
    time.sleep(0.05)
    assert kb.hand_out(idle).node == order[0]
