"""`relax evaluate` on a timed log."""

import polars as pl
import pytest

from builders import EXAMPLES
from logs import DAILY, day, made_log, until
from relax_producer import InputError, evaluate, read_tasks


def scores(log, *nodes, rank="fraud", horizon=2, **keywords):
    found = evaluate(read_tasks(log, nodes=nodes, rank=rank, **DAILY), horizon=horizon, **keywords)
    return {score.method: score for score in found}


def test_it_finds_a_signal_beside_the_baselines():
    log, cases = made_log(0, days=16, nodes=100, rows=150, caught=3)
    found = scores(log, until(cases, "known_from", 16), score="amount")
    assert list(found) == ["chance", "activity", "PageRank", "amount", "auto without memory", "auto"]
    auto, chance = found["auto"], found["chance"]
    assert auto.interval[0] < auto.average_precision < auto.interval[1]
    assert min(auto.average_precision, found["amount"].average_precision) > 3 * chance.average_precision
    assert auto.hits_in_top > 2 * chance.hits_in_top
    assert (auto.periods, max(auto.by_task)) == (14, "2026-03-14")
    assert "the last 2 tasks cannot be scored" in auto.notes[0]


@pytest.mark.parametrize("seed", range(2))
def test_on_labels_that_are_pure_noise_it_reports_chance(seed):
    found = scores(*made_log(seed, days=16, nodes=120, rows=150, caught=4, signal=False))
    assert found["auto"].interval[0] < found["chance"].average_precision < found["auto"].interval[1]
    assert "not clearly better than chance" in found["auto"].notes[-1]


def test_a_period_is_scored_on_the_horizon_after_its_end_and_ties_share_the_top():
    log = pl.DataFrame({"source": ["a", "a", "a", "a"], "target": list("bcdb"), "time": [day(0)] * 3 + [day(9)]})
    cases = pl.DataFrame({"id": list("abcd"), "label": "fraud", "known_from": [day(0.5), day(1), day(2.9), day(3)]})
    found = {s.method: s for s in evaluate(read_tasks(log, nodes=cases, rank="fraud", top=1, **DAILY), horizon="2d")}
    activity = found["activity"]
    assert (activity.nodes, activity.average_precision, activity.hits_in_top) == (2, pytest.approx(2 / 3), 0.7)
    assert (activity.interval, "too little to tell" in activity.notes[-1]) == (None, True)


def test_todays_columns_are_left_out_unless_they_are_fixed():
    log, cases = made_log(0, days=10, nodes=100, rows=100, caught=4, signal=False)
    ids = pl.Series("id", range(100))
    accounts = pl.DataFrame({"id": ids, "frozen": ids.is_in(cases["id"].to_list()) * 1.0})
    blind, leaking = scores(log, cases, accounts)["auto"], scores(log, cases, accounts, fixed="frozen")["auto"]
    assert blind.by_task == scores(log, cases)["auto"].by_task
    assert "left out frozen" in blind.notes[0]
    assert leaking.average_precision > 1.3 * blind.average_precision


def test_without_a_ranking_it_scores_the_labels_that_arrive():
    rows = [(k, k + 2, day(at)) for at in range(8) for k in range(30)]
    cases = pl.DataFrame(
        {"id": range(32), "label": ["even", "odd"] * 16, "known_from": [day(k / 4) for k in range(32)]}
    )
    found = scores(pl.DataFrame(rows, ["source", "target", "time"], orient="row"), cases, rank=None)
    assert found["auto"].accuracy > 0.9 > 0.6 > found["commonest label"].accuracy


def test_with_no_dates_it_says_that_it_cannot_walk_forward():
    log, cases = made_log(0, days=2, caught=4)
    assert "cannot walk forward" in scores(log, cases.drop("known_from"), horizon=None)["auto"].notes[-1]
    with pytest.raises(InputError, match="cannot walk forward"):
        scores(log, cases.drop("known_from"))


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"horizon": "soon"}, "no length of time"),
        ({"horizon": 0}, "no length of time"),
        ({"horizon": 400}, "too little to tell"),
        ({"fixed": "typo"}, "no column 'typo'"),
        ({"score": "typo"}, "no column of numbers"),
        ({"rank": "fruad"}, "nothing to find"),
    ],
)
def test_slips_are_named(keywords, said):
    with pytest.raises(InputError, match=said):
        scores(*made_log(0, days=4), **keywords)


def test_the_week_of_the_guide(relax):
    log = pl.read_csv(EXAMPLES / "fraud/log.csv")
    log.filter(pl.col("time") < "2026-03-19").write_csv("log.csv")
    tables = [word for name in ("accounts", "cases") for word in ("--nodes", EXAMPLES / f"fraud/{name}.csv")]
    week = ["log.csv", *tables, "--time-column", "time", "--every", "day", "--rank", "fraud", "--kb", "shop"]
    assert relax("evaluate", *week, "--fixed", "days_open", "--horizon", 7).lines[-1]["method"] == "auto"
    first = next(iter(relax("label", *week, "--top", 5).nodes))
    assert relax("explain", *week, first).lines[0]["place"] == 1
    relax("kb", "pin", "shop", first, "fraud")
    assert relax("kb", "get", "shop", first).lines[0]["label"] == "fraud"
