"""Calibrates a ranking: turns its scores into the chance of being confirmed, by Platt scaling on known outcomes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from relax_core.features.ranks import Ranks, logit
from relax_core.ingest.values.reading import counted
from relax_core.learn.ranking import orders, outcomes
from relax_core.learn.ranking.cases import CLEARED, CONFIRMED, Cases
from relax_core.learn.ranking.weighing import FREE_SLOPE, slope_and_shift
from relax_core.learn.stack.context import Context
from relax_core.task.arrays import NONE, Array
from relax_core.task.storable import storable

# Past outcomes need so many confirmed nodes. Only the newest tasks that have so many count, to follow a change.
_FEWEST_CONFIRMED, _ENOUGH_CONFIRMED = 10, 100
_FEWEST_CLEARED = 20
# With more confirmed nodes than this for each cleared one, they are a list of cases, and no queue's.
_MOST_FOR_EACH = 6
# How far the slope may stray from 1, as a variance. A queue's verdicts span few scores, so they say little of it.
_OF_VERDICTS = 0.03
# No chance is nearer to 0 or 1 than these log odds, so that a float32 keeps the order.
_SUREST = 9.0


@storable("chances")
@dataclass(frozen=True)
class Chances:
    ranks: Ranks | None  # of the scores, if they count by their rank
    slope: float
    shift: float
    meaning: str  # for the note

    @classmethod
    def fit(cls, context: Context, scale: float) -> Self | None:
        """The blend's scores times `scale` are about log odds. None if too few outcomes are known."""
        score = context.logits()[:, Cases.of(context).label]
        return (cls._of_outcomes(context, score) or cls._of_verdicts(context, score, scale)) if score.any() else None

    def of(self, score: Array) -> Array:
        log_odds = self.slope * (orders.ranked(score, self.ranks) if self.ranks else score) + self.shift
        beyond = np.maximum(np.abs(log_odds, dtype=np.float64) - _SUREST / 2, 0)
        log_odds = log_odds - np.sign(log_odds) * beyond**2 / (beyond + _SUREST / 2)
        return np.asarray(1 / (1 + np.exp(-log_odds)))

    @classmethod
    def _of_outcomes(cls, context: Context, score: Array) -> Self | None:
        """From how often each place in past rankings was confirmed. Scores might not compare across tasks."""
        if not ((past := outcomes.past_outcomes(context)) and (examples := context.memory.examples)):
            return None
        stored = examples.values(list(map(outcomes.score_id, context.earlier)))
        # A task whose outcomes are not all in yet would make the chances too low.
        usable = outcomes.were_unknown(examples) & (examples.age >= past.horizon) & ~np.isnan(stored).all(axis=1)
        hit = usable & (examples.label == Cases.of(context).label) & (examples.delay <= past.horizon)
        _, newest = np.unique(examples.node[hit], return_index=True)
        if len(ages := np.sort(examples.age[hit][newest])[:_ENOUGH_CONFIRMED]) < _FEWEST_CONFIRMED:
            return None
        rows = np.flatnonzero(usable & (examples.age <= (ages[-1] if len(ages) == _ENOUGH_CONFIRMED else np.inf)))
        if hit[rows].all():
            return None
        places, weight = (
            np.nan_to_num(stored[rows]) @ context.blend.weights,
            1 / examples.share[rows].astype(np.float64),
        )
        for age in np.unique(examples.age[rows]):
            of_task = examples.age[rows] == age
            _, which = np.unique(places[of_task], return_inverse=True)
            tied = np.bincount(which, weight[of_task])
            places[of_task] = logit((tied.cumsum() - tied / 2) / tied.sum())[which]
        slope, shift = slope_and_shift(places, hit[rows], weight / weight[hit[rows]].mean(), FREE_SLOPE)
        meaning = f"within {counted(past.horizon, 'task')}, going by what became of earlier rankings"
        return cls(orders.ranks_of(context, score), slope, shift, meaning)

    @classmethod
    def _of_verdicts(cls, context: Context, score: Array, scale: float) -> Self | None:
        """From the out-of-fold scores of the confirmed and the cleared nodes, if one queue seems to have found both."""
        cases, pins = Cases.of(context), context.memory.pins
        confirmed, cleared = cases.hidden(CONFIRMED), cases.hidden(CLEARED)
        # Where the queue's verdicts are pins, the other cases came from elsewhere, and would raise the chances.
        if pinned := pins is not None and np.count_nonzero(pins[cleared] != NONE) >= _FEWEST_CLEARED:
            assert pins is not None
            confirmed, cleared = (nodes[pins[nodes] != NONE] for nodes in (confirmed, cleared))
        if len(cleared) < _FEWEST_CLEARED or not len(confirmed):
            return None
        is_list = len(confirmed) > _MOST_FOR_EACH * len(cleared) or np.median(score[confirmed]) <= np.median(
            score[cleared]
        )
        if is_list and not pinned:
            return None
        nodes = np.append(confirmed, cleared)
        hit = cases.verdict[nodes] == CONFIRMED
        slope, shift = slope_and_shift(scale * score[nodes], hit, np.ones(len(nodes)), _OF_VERDICTS)
        meaning = f"if checked, going by {len(nodes):,} verdicts. They are rough far down the list"
        meaning += "" if pinned else ", and too high if many of the cases came from outside the queue"
        return cls(None, slope * scale, shift, meaning)
