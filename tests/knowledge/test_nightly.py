"""The nightly command, on logs that are late, partial or corrected, beside erasing, forgetting and a window."""

import random
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

from builders import task
from logs import labelled, made_log
from relax_core import run
from relax_producer import KnowledgeBase, label

FLAGS = ("log.csv", "--nodes", "cases.csv", "--time-column", "time", "--every", "day", "--kb", "k")
CASES = ("a,fraud,2026-03-01", "b,ok,2026-03-01")
SECRET = "account-of-a-person"


def rows(*days, count=8):
    return [f"{'ab'[k % 2]},n{k},2026-03-{day:02} 09:00" for day in days for k in range(count)]


def days_on(count):
    return f"{datetime.now(UTC) + timedelta(days=count):%Y-%m-%d}"


def sizes():
    return {each.id[-2:]: each.size for each in KnowledgeBase("k").show().latest}


@pytest.fixture(params=["sqlite", "redis", "queue"])
def night(request, relax):
    if request.param != "sqlite":
        request.getfixturevalue("on_redis")
    if request.param == "queue":
        request.getfixturevalue("serve")()

    def run_it(log, cases=CASES, *more, status=0):
        Path("log.csv").write_text("\n".join(["source,target,time", *log, ""]))
        Path("cases.csv").write_text("\n".join(["id,label,known_from", *cases, ""]))
        return relax(*(["submit", "--wait"] if request.param == "queue" else ["label"]), *FLAGS, *more, status=status)

    return run_it


@pytest.fixture
def solved(monkeypatch):
    ids, solve = [], run.solve
    monkeypatch.setattr(run, "solve", lambda task, *more, **how: ids.append(task.id[-2:]) or solve(task, *more, **how))
    return ids


@pytest.mark.parametrize(
    ("day", "late"),
    [
        (rows(1), ["a,n0,2026-03-01 23:00"]),
        (rows(1), [f"c,other{k},2026-03-01 23:00" for k in range(20)]),
        (["a,b,2026-03-01 09:00"] * 9, ["a,b,2026-03-01 23:00"]),
    ],
    ids=["one late row", "a larger second half", "many rows on one edge"],
)
def test_a_period_never_loses_most_of_its_rows_unless_it_is_replaced(night, day, late):
    night(day)
    before = sizes()["01"]
    ran = night([*late, *rows(2)], status=2)
    assert "'2026-03-01'" in ran.err and "--replace" in ran.err
    assert (sizes(), [line["id"] for line in ran.lines]) == ({"01": before, "02": 18}, ["2026-03-02"])
    night([*day, *late, *rows(2)])
    assert sizes()["01"] >= before
    assert len(night(late, CASES, "--replace").nodes) == len({end for row in late for end in row.split(",")[:2]})


def test_a_correction_that_takes_out_a_few_rows_is_learned_and_said(night):
    night(rows(1))
    assert "lacks at least 2 rows" in night(rows(1, count=6)).err
    assert sizes() == {"01": 14}


@pytest.mark.parametrize("since", ["2026-03-01", ""], ids=["dated", "undated"])
def test_an_erased_account_stays_out_until_something_later_names_it(night, since):
    log, cases = [*rows(1), f"a,{SECRET},2026-03-01"], [*CASES, f"{SECRET},fraud,{since}"]
    night(log, cases)
    (kb := KnowledgeBase("k")).erase(SECRET)
    # Today began before the erasure, so its rows may be from before it too.
    log += [f"a,{SECRET},{days_on(0)}", f"a,b,{days_on(0)}", f"a,b,{days_on(1)}"]
    assert SECRET not in night(log, cases).out
    assert not kb.get(SECRET)[0].seen
    back = night([*log, f"b,{SECRET},{days_on(1)}"], cases).nodes[SECRET]
    assert (back["known"], kb.seen(SECRET).known) == (False, None)


def test_a_case_from_after_the_erasure_counts(night):
    night(rows(1), [*CASES, f"{SECRET},fraud,2026-03-01"])
    (kb := KnowledgeBase("k")).erase(SECRET)
    night([*rows(1), f"a,b,{days_on(1)}"], [*CASES, f"{SECRET},fraud,2026-03-01", f"{SECRET},ok,{days_on(1)}"])
    assert kb.seen(SECRET).known == "ok"


def test_a_table_of_nodes_alone_does_not_bring_it_back_into_a_task_with_no_time(store):
    label(task(f"a=A b=B {SECRET}=A", "a-x", kb="k"))
    KnowledgeBase("k").erase(SECRET)
    result = label(task(f"a=A b=B {SECRET}=A", "a-y", kb="k"))
    assert (list(result.labels), "1 erased node" in " ".join(result.notes)) == (["a", "b", "y"], True)


@pytest.mark.parametrize("named", [False, True], ids=["--before", "by name"])
def test_forgotten_periods_stay_out_unless_they_are_replaced(night, relax, solved, named):
    night(rows(1, 2, 4))
    relax("kb", "forget", "k", *(["2026-03-01", "2026-03-02"] if named else ["--before", "2026-03-04T00:00Z"]))
    solved.clear()
    ran = night(log := [*rows(1, 2, 4, 5), "a,late,2026-03-02", *([] if named else rows(3))])
    assert (list(sizes()), solved, len(ran.lines)) == (["04", "05"], ["05"], 2)
    assert "skipped" in ran.err
    relax("kb", "export", "k", "k.zip")
    relax("kb", "drop", "k")
    relax("kb", "import", "k.zip")
    night(log)
    assert list(sizes()) == ["04", "05"]
    night(log, CASES, "--replace")
    night([*log, "b,later,2026-03-01"])
    assert (len(sizes()), sizes()["01"], KnowledgeBase("k").check().ok) == (5 - named, 20, True)


def test_a_case_that_went_with_a_forgotten_day_comes_back_while_the_table_has_it(night, solved):
    night(log := rows(1, 2, 3), cases := [*CASES, "no edge,fraud,2026-03-01"])
    (kb := KnowledgeBase("k")).forget("2026-03-01")
    solved.clear()
    for _ in range(2):
        night(log, cases)
    assert (kb.seen("no edge").known, solved) == ("fraud", ["03"])


def test_a_forgotten_task_is_solved_but_not_learned_and_other_content_is_learned(store):
    first, kb = task("a=A b=B", "a-x", kb="k", id="t"), KnowledgeBase("k")
    for each in (first, task("a=A b=B", kb="k")):
        label(each)
    kb.forget("t")
    assert (label(first).labels["x"], "forgotten" in label(first).notes[0], kb.show().tasks) == ("A", True, 1)
    label(task("a=A b=B", "b-x", kb="k", id="t"))
    assert kb.seen("x").label == "B"


def test_a_limit_in_the_future_keeps_out_no_period_that_is_still_to_come(night, relax):
    night(rows(1))
    relax("kb", "forget", "k", "--before", "2100-01-01")
    assert len(night([*rows(1), f"a,b,{days_on(0)}"]).lines) == KnowledgeBase("k").show().tasks == 1


@pytest.mark.parametrize("output", ["queues.csv", "queues.jsonl", "queues.xlsx"])
def test_when_all_is_forgotten_the_output_is_emptied_and_the_record_of_that_can_be_moved(relax, output):
    Path("log.csv").write_text("\n".join(["source,target,time", *rows(1, 2)]))
    Path("cases.csv").write_text("\n".join(["id,label,known_from", *CASES]))
    relax("label", *FLAGS, "-o", output)
    before = Path(output).stat().st_size
    relax("kb", "forget", "k", "--before", "2026-04-01")
    for command in (["export", "k", "k.zip"], ["drop", "k"], ["import", "k.zip"], ["labels", "k"], ["show", "k"]):
        relax("kb", *command)
    assert "--replace" in relax("label", *FLAGS, "-o", output).err
    assert (Path(output).stat().st_size < before, relax("kb", "list").lines[0]["tasks"]) == (True, 0)


def test_periods_that_have_left_the_window_are_neither_solved_nor_shown(night, solved):
    first = night(log := rows(*range(1, 8)))
    KnowledgeBase("k").keep(days=2)
    solved.clear()
    ran = night([*log, "a,late,2026-03-02"])
    assert (solved, ran.lines, list(sizes())) == ([], first.lines[-3:], ["05", "06", "07"])
    assert "4 skipped" in ran.err
    KnowledgeBase("k").keep(forever=True)
    night(["a,late,2026-03-02"])
    assert (solved, list(sizes())) == ([], ["05", "06", "07"])


@pytest.mark.parametrize("window", [None, 1])
@pytest.mark.parametrize("node", ["no edge", "early"])
def test_a_case_that_is_deleted_is_cleared_with_a_window_as_without(night, window, node):
    log, kb = [*rows(*range(1, 6)), "a,early,2026-03-02"], KnowledgeBase("k")
    night(log, [*CASES, f"{node},ok,2026-03-01", f"{node},fraud,2026-03-02"])
    kb.keep(days=window, forever=not window)
    if window:  # A late row, beside only the new cases, says nothing of the old ones.
        night(["a,n0,2026-03-02"], ())
    assert kb.seen(node).known == "fraud"
    night(log, [*CASES, f"{node},ok,2026-03-01"])
    assert kb.seen(node).known == "ok"
    night(log)
    assert (kb.get(node)[0].known, kb.seen("a").known, kb.check().ok) == (None, "fraud", True)


@pytest.mark.parametrize("options", [{"rank": "fraud", "top": 20}, {}], ids=["ranking", "labels"])
def test_the_order_of_the_rows_changes_no_queue(options):
    log, cases = made_log(1, days=4, nodes=120, rows=40)
    cases = cases.with_columns(label=pl.when(pl.col("id") % 3 == 0).then(pl.lit("ok")).otherwise("label"))
    queues = []
    for frame in (log, log[random.Random(0).sample(range(len(log)), len(log))]):
        table = labelled(frame.drop("amount"), cases, store := f"{uuid.uuid4()}.db", **options)
        queues.append((table["node"].to_list() if options else None, KnowledgeBase("k", store).queue(100).nodes))
    assert queues[0] == queues[1]


def test_a_pin_that_is_set_while_today_is_being_solved_reaches_the_next_run(relax, monkeypatch):
    Path("cases.csv").write_text("\n".join(["id,label,known_from", *CASES, ""]))
    Path("log.csv").write_text(f"source,target,time\na,b,2026-03-01\na,x,{days_on(1)}\nb,y,{days_on(1)}\n")
    solve = run.solve

    def overtaken(task, *more, **how):
        if task.has("x"):
            monkeypatch.setattr(run, "solve", solve)
            KnowledgeBase("k").pin({"x": "ok"})
        return solve(task, *more, **how)

    monkeypatch.setattr(run, "solve", overtaken)
    assert [relax("label", *FLAGS).labels["x"] for _ in range(2)] == ["fraud", "ok"]
