from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score

from relax_core.errors import InputError
from relax_core.evaluation import row_backtest
from relax_core.evaluation.row_scores import Judged, row_scores
from relax_core.task.times import DAY, milliseconds
from relax_producer import evaluate, read_tasks, write_report
from relax_producer.web.common.templating import percent
from shops import ROWS, day, made_shop

PAYMENTS, CARDS = made_shop(days=80)
TIME, FRAUD = pl.col("time"), pl.col("chargeback") == "yes"


def task_of(payments, **keywords):
    [task] = read_tasks(payments, **ROWS | keywords)
    return task


def by_method(scores):
    return {score.method: score for score in scores}


@pytest.fixture
def one_cut(monkeypatch):
    monkeypatch.setattr(row_backtest, "_CUTS", (0.6,))


def test_histories_beat_the_rows_own_columns_and_those_beat_chance():
    scores = by_method(evaluate(task_of(PAYMENTS, tables={"cards": CARDS}, precision=0.7), fixed="country"))
    chance, alone, auto = (scores.pop(name) for name in ("chance", "own columns alone", "auto"))
    later = PAYMENTS[len(PAYMENTS) // 2 + 1 :].select(FRAUD).to_series()
    assert (scores, auto.label, auto.models, auto.nodes, auto.cases) == ({}, "yes", 3, len(later), later.sum())
    assert chance.average_precision == pytest.approx(later.mean())
    assert chance.average_precision < alone.average_precision < auto.interval[0] < auto.average_precision
    assert auto.threshold.precision >= 0.7
    assert auto.threshold.daily == pytest.approx(auto.threshold.flagged / 40, rel=0.1)
    assert sum(band.rows for band in auto.calibration) == auto.nodes
    assert auto.calibration_error < 0.05
    said = " ".join(auto.notes)
    assert ("left out days_open:" in said, "set for themselves had" in said, "filled in" in said) == (True, True, False)


def test_no_score_depends_on_anything_that_came_after_its_row():
    def scores(payments, visits):
        task = task_of(payments, tables={"visits": visits})
        cuts = [tuple(milliseconds(PAYMENTS.filter(day(n) > TIME)["time"].max()) for n in (50, 70))]
        return row_backtest._walk(task, task.labels, cuts, lambda: None).probabilities[task.order, 1]

    visits = PAYMENTS.select("card", TIME - pl.duration(hours=1), seconds=pl.col("amount").shuffle(0))
    changed = PAYMENTS.with_columns(
        pl.when(day(53) <= TIME).then(pl.col("amount") * 9).otherwise("amount").alias("amount"),
        # Those of the last week before the cut are in the file, but had not come by then.
        pl.when(day(46) <= TIME).then(pl.lit("yes")).otherwise("chargeback").alias("chargeback"),
    )
    one, other = scores(PAYMENTS, visits), scores(changed, visits.filter(day(53) > TIME))
    before, after = (PAYMENTS["time"].is_between(day(a), day(b), "left").to_numpy() for a, b in ((50, 53), (53, 70)))
    assert np.isfinite(one[before]).all()
    np.testing.assert_array_equal(one[before], other[before])
    assert (one[after] != other[after]).mean() > 0.9


@pytest.mark.usefixtures("one_cut")
def test_your_own_score_is_a_baseline_and_no_evidence():
    rng = np.random.default_rng(0)
    outcome = PAYMENTS["chargeback"].shuffle(0)
    payments = PAYMENTS.with_columns(outcome, risk=rng.normal(3 * (outcome == "yes").to_numpy()).astype(np.float32))
    scores = by_method(evaluate(task_of(payments), score="risk"))
    later = payments.tail(scores["risk"].nodes)
    assert scores["risk"].average_precision == pytest.approx(
        average_precision_score(later.select(FRAUD), later["risk"])
    )
    assert scores["auto"].average_precision < 2 * scores["chance"].average_precision
    assert any("auto is not clearly better than" in note for note in scores["auto"].notes)


@pytest.mark.usefixtures("one_cut")
def test_rows_whose_outcome_is_not_settled_are_not_judged_and_a_leak_is_named():
    payments = PAYMENTS.with_columns(
        pl.when(FRAUD).then("chargeback"), status=pl.when(FRAUD).then(pl.lit("refunded")).otherwise(pl.lit("paid"))
    )
    auto = evaluate(task_of(payments, otherwise="no"))[-1]
    young = len(payments.filter(payments["time"].max() - pl.duration(days=7) < TIME))
    assert f"{young} rows with no settled outcome are not judged." in auto.notes
    assert any(note.startswith("status may have been filled in") for note in auto.notes)
    assert auto.cases / auto.nodes < 1.5 * PAYMENTS.select(FRAUD.mean()).item()


@pytest.mark.usefixtures("one_cut")
def test_several_labels_are_judged_by_accuracy():
    size = pl.col("card").mod(3).cast(pl.String).alias("chargeback")
    scores = by_method(evaluate(task_of(PAYMENTS.head(1500).with_columns(size).drop("amount"), delay="0")))
    assert list(scores) == ["commonest label", "auto"]
    assert (scores["auto"].accuracy > 0.9, scores["commonest label"].accuracy < 0.45) == (True, True)


@pytest.mark.parametrize(
    ("rows", "keywords", "said"),
    [
        (PAYMENTS.head(60).with_columns(chargeback=pl.Series(["yes", "no"] * 30)), {}, "at no cut"),
        (PAYMENTS.filter(~FRAUD), {}, "two labels"),
        (PAYMENTS, {"score": "risk"}, "no column of numbers 'risk'"),
        (PAYMENTS, {"fixed": "amount"}, "neither a related table"),
    ],
)
def test_what_cannot_be_measured_is_refused(rows, keywords, said):
    with pytest.raises(InputError, match=said):
        evaluate(task_of(rows), **keywords)


def test_the_interval_holds_the_true_figure_about_as_often_as_it_says():
    def figure(seed, rows):
        rng = np.random.default_rng(seed)
        truth = (rng.random(rows) < 0.05).astype(int)
        judged = Judged(np.arange(rows) * DAY, truth, ("no", "yes"), 1, 1, 0, 1)
        return row_scores(judged, {"auto": rng.normal(2 * truth)}, None, [])[0]

    true = figure(0, 100_000).average_precision
    intervals = np.array([figure(seed, 2000).interval for seed in range(1, 101)])
    assert ((intervals[:, 0] < true) & (true < intervals[:, 1])).mean() >= 0.9
    assert np.median(intervals[:, 1] - intervals[:, 0]) < 0.3


@pytest.mark.usefixtures("one_cut")
def test_the_report_gives_the_backtests_figure():
    task = task_of(PAYMENTS.head(2400))
    write_report(task, "report.html")
    auto, page = evaluate(task)[-1], Path("report.html").read_text()
    figure = percent(auto.average_precision)
    assert f"On {auto.nodes:,} later rows, it found those that are yes with an average precision of {figure}." in page
