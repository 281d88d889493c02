import json

import numpy as np
import pytest

from builders import EXAMPLES
from relax_core.errors import InputError
from relax_core.learn.rows.threshold import rows_a_day, threshold
from relax_core.task import arrays
from relax_core.task.result import ResultArrays
from relax_core.task.schema import Summary
from relax_core.task.times import DAY
from relax_producer import label, read_tasks


def of(outcomes, asked):
    """From the highest score to the lowest, ten rows a day."""
    wanted = np.array([mark == "x" for mark in outcomes])
    return threshold("fraud", asked, np.linspace(1, 0, len(wanted), endpoint=False), wanted, 10)


def test_it_finds_the_most_that_the_precision_allows_and_flags_no_row_for_nothing():
    found = of("xxx.xxx.x..........x", 0.7)
    assert (found.flagged, found.precision, found.recall, found.daily) == (9, 7 / 9, 7 / 8, 4.5)
    assert found.probability == pytest.approx(0.6)


@pytest.mark.parametrize("seed", range(5))
def test_its_figures_are_those_of_the_rows_that_reach_it_with_ties_too(seed):
    rng = np.random.default_rng(seed)
    score = rng.random(400).round(1)
    wanted = rng.random(400) < score**2
    found = threshold("fraud", 0.6, score, wanted, 100)
    flagged = score >= found.probability
    assert (found.precision, found.recall) == (wanted[flagged].mean(), wanted[flagged].sum() / wanted.sum())
    assert found.probability == min(least for least in score if wanted[score >= least].mean() >= 0.6)


def test_one_lucky_row_does_not_reach_a_precision():
    found = of("x.x.x...x...........", 0.9)
    assert (found.probability, found.precision, found.recall) == (None, 0.6, 0.75)
    assert found.notes() == [
        "no threshold for 'fraud' reaches a precision of 90%. The best is 60%, with a recall of 75%."
    ]
    assert "Too few held-out rows" in of("." * 20, 0.9).notes()[0]


def test_it_says_when_it_rests_on_few_rows():
    note = of("..xxxxxxxx" + "." * 50, 0.8).notes()[1]
    assert "only 10 flagged rows, so its precision may be anywhere from 49% to 94%" in note
    assert len(of("..xxxxxxxx" * 20 + "." * 500, 0.8).notes()) == 1


def test_on_few_rows_a_calibrated_threshold_seldom_falls_well_short():
    def falls_short(seed, calibrated):
        rng = np.random.default_rng(seed)
        score = rng.random(80)
        found = threshold("fraud", 0.8, score, rng.random(80) < score, 1, calibrated)
        return found.probability is not None and (1 + found.probability) / 2 < 0.75  # its true precision

    counted, shrunk = (np.mean([falls_short(seed, each) for seed in range(200)]) for each in (False, True))
    assert counted > 0.15
    assert shrunk < 0.03


def test_on_many_rows_the_count_outweighs_probabilities_that_are_too_low():
    rng = np.random.default_rng(0)
    chance = rng.random(50_000)
    found = threshold("fraud", 0.8, chance / 2, rng.random(50_000) < chance, 1, calibrated=True)
    assert found.precision == pytest.approx(0.8, abs=0.01)


def test_the_volume_counts_rows_that_have_no_outcome():
    assert rows_a_day(np.arange(100) * DAY // 4, np.array([20, 60])) == 41 / 10


@pytest.mark.parametrize(("asked", "flagged"), [(0.7, [True, True, False]), (1, [None] * 3)])
def test_a_result_says_which_rows_are_flagged(asked, flagged):
    found = of("xxx.xxx.x..........x", asked)
    summary = Summary(id="t", method="auto", iterations=0, converged=True, kb=None, threshold=found)
    p = np.array([[0.9, 0.1], [0.6, 0.4], [0.59, 0.41]], np.float32)
    ids, none = arrays.text_column(["a", "b", "c"]), np.zeros(3, np.int16)
    result = ResultArrays(summary, ids, np.arange(3), ("fraud", "ok"), none, none > 0, p, True)
    result = ResultArrays.from_bytes(result.to_bytes())
    assert result.frame()["flagged"].to_list() == [node.flagged for node in result.model().nodes] == flagged
    assert json.loads("".join(result.json()))["threshold"]["asked"] == asked


def test_a_graph_has_no_threshold():
    [task] = read_tasks(EXAMPLES / "calls.csv", nodes=EXAMPLES / "owners.csv", precision=0.8)
    with pytest.raises(InputError, match="threshold"):
        label(task)
