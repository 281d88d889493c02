"""Which scores are judged, and what is called a fall."""

import numpy as np
from sklearn.metrics import average_precision_score

from relax_core.quality.falls import fall
from relax_core.quality.figures import Scores, due
from relax_core.quality.scores import Outcomes
from relax_core.task.arrays import NONE
from relax_core.task.times import DAY


def scores(rng, count, strength=2.5, share=0.05):
    hit, zeros = rng.random(count) < share, np.zeros(count, int)
    score = (rng.normal(size=count) + strength * hit).round(1)
    return Scores(zeros, zeros + 1.0, score, (score > 2).astype(np.int8), zeros == 0, zeros == 0, hit * 1, hit, True)


def test_the_figures_are_those_of_scikit_learn_and_are_withheld_on_few_labels():
    some = scores(np.random.default_rng(0), 2000)
    found, flags = some.figures(), some.score > 2
    assert np.isclose(found.figure, average_precision_score(some.hit, some.score))
    assert (found.flagged, found.precision, found.recall) == (
        flags.sum(),
        some.hit[flags].mean(),
        flags[some.hit].mean(),
    )
    assert some.take(slice(np.flatnonzero(some.hit)[4])).figures().figure is None
    assert some.take(some.hit).figures().figure is None  # With only cases, any order would be perfect.


def test_the_interval_holds_the_true_figure_nineteen_times_in_twenty():
    rng = np.random.default_rng(0)
    true = scores(rng, 300_000).figures().figure
    intervals = [scores(rng, 800).figures().interval for _ in range(300)]
    assert 0.92 < np.mean([least <= true <= most for least, most in intervals]) < 0.995


def marks(rng, strengths, count):
    return [scores(rng, count, strength).marks() for strength in strengths]


def test_noise_is_no_fall_with_few_labels_or_with_days_that_differ():
    rng = np.random.default_rng(0)
    for count, spread in [(30, 0), (300, 0), (5000, 0.15)]:
        assert [fall(marks(rng, rng.normal(2.5, spread, 28), count)) for _ in range(15)] == [None] * 15
    assert fall([np.empty(0)] * 3) is None


def test_a_fall_is_found_with_its_start_and_its_end():
    rng = np.random.default_rng(0)
    assert fall([*marks(rng, [2.5] * 12 + [1] * 2, 600), np.empty(0)])[:2] == (12, None)
    assert fall(marks(rng, [2.5] * 12 + [1] * 5 + [2.5] * 4, 600))[:2] == (12, 17)
    assert fall(marks(rng, [2.5] * 6 + [0] * 6 + [2.5] * 8 + [0] * 3, 600))[:2] == (20, None)
    assert fall(marks(rng, [1] * 12 + [2.5] * 9, 600)) is None


def test_a_score_is_judged_by_its_age_when_reports_take_longer_than_the_delay():
    rng, now = np.random.default_rng(0), 30 * DAY
    time = np.sort(rng.integers(now, size=9000))
    is_fraud, wait = rng.random(9000) < 0.1, rng.uniform(0, 8 * DAY, 9000)
    reported = is_fraud & (time + wait <= now)
    outcomes = Outcomes(reported * 1, reported, np.where(reported, wait, np.nan), time < 0, now)
    is_due, waited = due(outcomes, time, time // DAY, delay=DAY)
    assert 7 * DAY < waited < 8 * DAY and np.array_equal(is_due, time <= now - waited)
    assert reported[is_due & is_fraud].mean() > 0.99


def test_periods_whose_undated_labels_have_only_begun_to_come_are_waiting():
    time = np.arange(1000) * DAY // 100
    stated = np.random.default_rng(0).random(1000) < np.where(time < 8 * DAY, 0.9, 0.2)
    outcomes = Outcomes(np.where(stated, 1, NONE), stated, np.where(stated, 0, np.nan), time < 0, 10 * DAY)
    assert np.array_equal(due(outcomes, time, time // DAY, delay=0)[0], time < 8 * DAY)
