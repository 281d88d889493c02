"""Logs cut into periods, labels with dates, and nothing from the future."""

import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from builders import task
from logs import DAILY, day, labelled, made_log, until
from relax_core import run
from relax_core.knowledge.reading import recall
from relax_producer import InputError, KnowledgeBase, label, label_tasks, read_tasks

FLAGS = ("log.csv", "--nodes", "cases.csv", "--time-column", "time", "--every", "day", "--kb", "k")


def periods(*times, every="day", **keywords):
    log = pl.DataFrame({"source": "a", "target": [f"n{k}" for k in range(len(times))], "at": times})
    return {each.id: len(each.edges) for each in read_tasks(log, time_column="at", every=every, **keywords)}


@pytest.mark.parametrize(
    ("every", "ids"),
    [
        ("hour", ["2020-12-31T23", "2021-01-01T00", "2021-01-04T00"]),
        ("day", ["2020-12-31", "2021-01-01", "2021-01-04"]),
        ("week", ["2020-W53", "2021-W01"]),
        ("month", ["2020-12", "2021-01"]),
    ],
)
def test_periods_and_their_ids(every, ids):
    assert list(periods("2021-01-04", "2020-12-31 23:59:59", "2021-01-01 00:00", every=every)) == ids


NIGHT = datetime(2026, 3, 13, 23, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("written", "in_tokyo"),
    [
        ("2026-03-13T23:30:00Z", "14"),
        ("2026-03-14 01:30 +02:00", "14"),
        ("Fri, 13 Mar 2026 23:30:00 GMT", "14"),
        (NIGHT, "14"),
        (int(NIGHT.timestamp()), "14"),
        (str(int(NIGHT.timestamp() * 1000)), "14"),
        (NIGHT.replace(tzinfo=None), "13"),
        ("13/03/2026 11:30 pm", "13"),
        ("March 13, 2026", "13"),
        (20260313, "13"),
    ],
)
def test_a_time_with_a_zone_is_cut_in_utc_or_the_zone_given_and_one_without_as_it_stands(written, in_tokyo):
    assert periods(written) == {"2026-03-13": 1}
    assert periods(written, time_zone="Asia/Tokyo") == {f"2026-03-{in_tokyo}": 1}


def test_a_day_on_which_the_clocks_change_is_whole():
    times = "2026-03-28T23:00Z", "2026-03-29 02:30", "2026-03-29T21:59Z", "2026-03-29T22:00Z"
    assert periods(*times, time_zone="Europe/Paris") == {"2026-03-29": 3, "2026-03-30": 1}


@pytest.mark.parametrize(
    ("times", "keywords", "said"),
    [
        (["2026-03-01", "soon"], {}, "row 2.*not a date"),
        ([1_772_000_000, 1_772_000_001, 7], {}, "row 3.*not a date"),
        ([1, 2], {}, "not a date"),
        (["2026-03-01", None], {}, "row 2.*empty"),
        (["01/02/2026"], {}, "day or the month"),
        (["2026-03-01"], {"time_zone": "Mars/Olympus"}, "time zone"),
        (["2026-03-01"], {"every": None}, "every="),
        (["2026-03-01"], {"time": "2026-03-01"}, "own time"),
        (["2026-03-01"], {"id": "one"}, "several tasks"),
    ],
)
def test_bad_times_are_refused(times, keywords, said):
    with pytest.raises(InputError, match=said):
        periods(*times, **keywords)


def files(*cases, days=3):
    rows = "".join(f"a,b,2026-03-0{k} 09:00\nc,d,2026-03-0{k} 23:59\n" for k in range(1, days + 1))
    Path("log.csv").write_text("source,target,time\n" + rows)
    Path("cases.csv").write_text("\n".join(["id,label,known_from", *cases, ""]))


def labels_of(ran, node):
    return [next(each["label"] for each in line["nodes"] if each["id"] == node) for line in ran.lines]


@pytest.mark.parametrize("method", ["auto", "classic"])
def test_a_task_knows_each_nodes_latest_label_from_before_its_end(relax, store, method):
    files("a,x,", "d,y,", "b,y,2026-03-02 23:59:59", "b,z,2026-03-03", "b,w,2026-03-04", "banned,x,2026-03-02")
    ran = relax("label", *FLAGS, "--method", method)
    assert labels_of(ran, "b") == ["x", "y", "z"]
    assert [list(line["nodes"][0]["probabilities"]) for line in ran.lines][::2] == [["x", "y"], ["x", "y", "z"]]
    assert "banned" not in ran.nodes
    [banned] = relax("kb", "get", "k", "banned").lines
    assert (banned["known"], banned["known_task"], banned["known_time"][:10]) == ("x", "2026-03-02", "2026-03-02")
    assert KnowledgeBase("k").show("banned").nodes["banned"].known == {"x": 1}


def test_periods_from_before_the_labels_are_still_learned(relax, store):
    files("a,x,2026-03-02", "d,y,2026-03-03")
    ran = relax("label", *FLAGS)
    assert (labels_of(ran, "b"), ran.lines[-1]["kb"]["tasks"]) == ([None, None, "x"], 2)
    relax("label", *FLAGS, "-o", "out.csv")
    assert (len(pl.read_csv("out.csv")), KnowledgeBase("k").check().ok) == (12, True)


def test_in_json_a_label_is_unknown_before_its_date():
    data = task("a=A b=B", "a-x", time="2026-03-05")
    data["nodes"] += [{"id": "x", "label": "B", "known_from": "2026-03-06"}]
    assert [label(data | {"time": time}).labels["x"] for time in ("2026-03-05", "2026-03-06", None)] == ["A", "B", "B"]


def test_dated_labels_beside_tasks_with_no_time_are_refused(relax):
    files("a,x,2026-03-02", "d,y,")
    assert "--every" in relax("label", *FLAGS[:3], "--task-column", "time", status=2).err
    relax("label", *FLAGS[:3], "--task-column", "time", "--ignore", "known_from")


@pytest.fixture
def solved(monkeypatch):
    ids, solve = [], run.solve
    monkeypatch.setattr(run, "solve", lambda task, *more, **how: ids.append(task.id[-2:]) or solve(task, *more, **how))
    return ids


def test_only_periods_that_are_new_or_changed_are_solved(relax, store, solved):
    def night(*more):
        solved.clear()
        return relax("label", *FLAGS, "--nodes", "accounts.csv", *more)

    Path("accounts.csv").write_text("id,balance\na,1\nb,5\nc,2\n")
    files("a,x,", "d,y,", days=2)
    first = night()
    Path("accounts.csv").write_text("id,balance\na,9\nb,5\nc,7\n")
    files("a,x,", "d,y,", "b,y,2026-03-03")
    assert (night().lines[:2], solved) == (first.lines, ["03"])
    with Path("log.csv").open("a") as log:
        log.write("a,late,2026-03-02 12:00\n")
    assert ("solved again, without the later tasks" in night().err, solved) == (True, ["02"])
    assert (len(night().lines), solved) == (3, [])
    night("--rank", "y")
    assert (len(night("--rank", "y", "--top", 1).nodes), solved) == (1, [])
    assert (KnowledgeBase("k").show().tasks, KnowledgeBase("k").check().ok) == (3, True)


def test_through_the_queue_periods_are_ordered_and_replace_themselves(relax, client, workers):
    workers("--concurrency", 2)
    for late in ([], ["b,y,2026-03-02"], ["b,y,2026-03-02"]):
        files("a,x,", "d,y,", *late, days=6)
        queued = relax("submit", *FLAGS, "--wait").lines
        local = relax("label", *FLAGS, "--store", f"{uuid.uuid4()}.db").lines
        assert [line["nodes"] for line in queued] == [line["nodes"] for line in local]
    assert client.overview().totals == {"done": 11}


def test_between_a_pin_and_a_dated_label_the_later_wins_and_no_pin_reaches_back(relax, store):
    now = datetime.now(UTC)
    yesterday, tomorrow, later = (f"{now + timedelta(days=k):%Y-%m-%d}" for k in (-1, 1, 2))
    Path("log.csv").write_text("source,target,time\n" + "".join(f"a,b,{at}\n" for at in (yesterday, tomorrow, later)))
    Path("cases.csv").write_text(f"id,label,known_from\nb,x,{yesterday}\na,y,\nb,x,{later}\n")
    assert labels_of(relax("label", *FLAGS), "b") == ["x", "x", "x"]
    KnowledgeBase("k").pin({"b": "z", "a": "z"}, new_label=True)
    ran = relax("label", *FLAGS)
    assert (labels_of(ran, "b"), labels_of(ran, "a")) == (["x", "z", "x"], ["y", "y", "y"])
    assert "1 pin lost to a label with no date" in ran.err
    assert "z" not in relax("label", *FLAGS, "--replace").lines[0]["nodes"][0]["probabilities"]
    assert label(task("b", labels=None, kb="k")).labels["b"] == "x"


def test_an_old_task_is_solved_without_later_ones_or_says_that_it_was_not(store, monkeypatch):
    early = task("a=A b=B x", kb="k", time="2026-03-01", learn=False)
    label(task("a=A b=B", "a-x", kb="k", time="2026-03-02"))
    assert (label(early).labels["x"], label(early).kb.tasks) == (None, 0)
    monkeypatch.setattr(recall, "_MOST_LATER_TASKS", 0)
    assert "holds later tasks" in label(early).notes[0]


def test_erase_reaches_a_node_that_only_has_a_label(relax):
    files("a,x,", "d,y,", "secret-case,x,2026-03-01", "b,x,2026-03-02")
    relax("label", *FLAGS)
    for node in ("secret-case", "b"):
        relax("kb", "erase", "k", node)
    assert "b" not in relax("label", *FLAGS).nodes
    files("a,x,", "d,y,", "secret-case,x,2026-03-01", days=4)
    relax("label", *FLAGS)
    assert b"secret-case" not in Path("relax.db").read_bytes()
    assert KnowledgeBase("k").check().ok


def by_task(table):
    return {name: part.select(c for c in part if c.count()) for (name,), part in table.group_by("task")}


def same(one, other):
    one, other = by_task(one), by_task(other)
    return one.keys() == other.keys() and all(one[name].equals(other[name]) for name in one)


@settings(max_examples=6, phases=[Phase.generate])
@given(st.integers(0, 99), st.integers(2, 7), st.sampled_from([{"rank": "fraud"}, {}, {"method": "classic"}]))
def test_the_future_changes_no_result_and_night_by_night_is_one_run(seed, cut, options):
    log, cases = made_log(seed, days=8, nodes=40, rows=30, caught=3)
    cases = cases.with_columns(label=pl.when(pl.col("id") % 4 == 0).then(pl.lit("ok")).otherwise("label"))
    other_log, other_cases = made_log(seed + 100, days=8, nodes=50, rows=30)
    whole = labelled(log, cases, f"{uuid.uuid4()}.db", **options)

    changed = pl.concat([until(log, "time", cut), other_log.filter(pl.col("time") >= day(cut))])
    late = other_cases.filter(pl.col("known_from") >= day(cut)).with_columns(label=pl.lit("stolen"))
    moved = labelled(changed, pl.concat([until(cases, "known_from", cut), late]), f"{uuid.uuid4()}.db", **options)
    before = pl.col("task") < f"{day(cut):%Y-%m-%d}"
    assert same(whole.filter(before), moved.filter(before))
    assert not same(whole.filter(~before), moved.filter(~before))

    store = f"{uuid.uuid4()}.db"
    for night in (1, cut - 0.4, cut, 8):
        nightly = labelled(until(log, "time", night), until(cases, "known_from", night), store, **options)
    assert same(nightly, whole)
    assert same(label_tasks(read_tasks(log, nodes=cases, **DAILY | options), store=store, replace=True), whole)


def test_the_nightly_run_says_what_it_did_and_a_pin_is_doubted_only_on_a_stranger(relax):
    Path("log.csv").write_text("source,target,time\na,x,2026-03-01\nb,y,2026-03-01\nx,y,2026-03-02\n")
    Path("cases.csv").write_text("id,label\na,fraud\nb,ok\n")
    nightly = ["label", "log.csv", "--nodes", "cases.csv", "--time-column", "time", "--every", "day"]
    nightly += ["--rank", "fraud", "--kb", "k"]
    assert "every period knows them all" in relax(*nightly).err
    with Path("log.csv").open("a") as log:
        log.write("x,z,2026-03-03\n")
    assert "periods: 1 solved, 2 unchanged" in relax(*nightly).err
    assert ["misspelt" in relax("kb", "pin", "k", node, "fraud").err for node in ("x", "xx")] == [False, True]
