"""Decides which scores can be judged yet, and gives the figures of any set of them."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from relax_core.evaluation.calibration import Band, bands_of
from relax_core.quality.report import Figures
from relax_core.quality.scores import Outcomes
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.threshold import wilson

# A figure needs so many labels, and average precision so many with the label and so many without.
FEWEST_LABELS, FEWEST_CASES = 20, 5
_NEARLY_ALL = 0.95
# The newest periods are still waiting if they have under this much of the usual share of labels.
_USUAL = 0.8


class Scores(NamedTuple):
    """In order of time."""

    period: Array
    weight: Array  # how many scores it stands for
    score: Array  # the probability of the label that is sought, or else of the one that was given
    flagged: Array  # 1, 0 or NONE
    calibrated: Array
    is_due: Array  # whether its label has had time to come
    truth: Array  # NONE unless it is due
    hit: Array  # whether it has the label that is sought, or else the one that it was given
    is_ranked: bool

    @classmethod
    def of(cls, scores: pl.DataFrame, truth: Array, is_due: Array, probabilities: Array, sought: int | None) -> Self:
        period, weight, flagged, calibrated, label = (
            scores[name].to_numpy() for name in ("period", "weight", "flagged", "calibrated", "label")
        )
        truth = np.where(is_due, truth, NONE)
        score = probabilities[np.arange(len(label)), label if sought is None else sought]
        hit = truth == (label if sought is None else sought)
        return cls(period, weight, score, flagged, calibrated, is_due, truth, hit, sought is not None)

    def take(self, at: Array | slice) -> Self:
        return self._replace(**{name: getattr(self, name)[at] for name in self._fields[:-1]})

    def judged(self) -> Self:
        return self.take(self.truth != NONE)

    def marks(self) -> Array:
        """The values whose mean is the figure: the precision at each case, or whether each answer was right."""
        judged = self.judged()
        if not self.is_ranked:
            return judged.hit.astype(np.float64)
        if judged.hit.all() or not judged.hit.any():
            return np.empty(0)
        _, ends, found = arrays.hits_down(judged.score, judged.hit)
        return np.repeat(found / ends, np.diff(found, prepend=0).astype(np.intp))

    def figures(self) -> Figures:
        judged = self.judged()
        count, cases = len(judged.hit), int(judged.hit.sum())
        found = Figures(scored=round(self.weight.sum()), judged=count, cases=cases if self.is_ranked else None)
        if (self.flagged != NONE).any():
            found.flagged = round(self.weight[self.flagged == 1].sum())
        if count >= FEWEST_LABELS and (not self.is_ranked or min(cases, count - cases) >= FEWEST_CASES):
            marks = self.marks()
            found.figure = float(marks.mean())
            found.interval = wilson(found.figure, len(marks))
            found.chance = (cases if self.is_ranked else int(np.bincount(judged.truth).max())) / count
            found.precision = _share(judged.hit[judged.flagged == 1])
            found.recall = _share(judged.flagged[judged.hit & (judged.flagged != NONE)])
        return found

    def calibration(self) -> list[Band]:
        judged = self.take((self.truth != NONE) & self.calibrated)
        return bands_of(judged.score, judged.hit) if len(judged.hit) >= FEWEST_LABELS else []


def _share(values: Array) -> float | None:
    return float(values.mean()) if len(values) >= FEWEST_CASES else None


def due(outcomes: Outcomes, time: Array, period: Array, delay: int) -> tuple[Array, int]:
    """Which scores have had time to get their labels, and how long that is.

    The labels that come first are no fair sample: frauds are reported, and the rest only become clear with time. So
    a score is judged by its age, whether or not it has its own label yet.
    """
    is_older = (time <= np.median(time)) & ~np.isnan(outcomes.wait)  # The newer ones lack their slow labels.
    waits = (outcomes.wait[is_older & (outcomes.truth == k)] for k in np.unique(outcomes.truth[is_older]))
    wait = max([delay, *(int(np.quantile(each, _NEARLY_ALL)) for each in waits if len(each) >= FEWEST_CASES)])
    lacks_none = np.bincount(period, ~outcomes.is_stated) == 0
    is_due = (time + wait <= outcomes.now) | lacks_none[period]

    # Labels with no date do not show how long they took.
    counts = np.bincount(period, is_due)
    shares = np.bincount(period, is_due & (outcomes.is_stated | (outcomes.truth != NONE))) / np.maximum(counts, 1)
    filled = np.flatnonzero(counts).tolist()
    usual = np.median(shares[filled[: (len(filled) + 1) // 2]]) if filled else 0
    while filled and shares[last := filled.pop()] < _USUAL * usual:
        is_due &= period != last
    return is_due, wait
