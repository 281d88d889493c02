"""Ranks nodes by their likeness to the confirmed ones: today's, and past ones before they were confirmed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from relax_core.features.feature import Block, Feature
from relax_core.features.ranks import Ranks, logit
from relax_core.features.transferable import shape
from relax_core.learn.inputs.folds import dealt
from relax_core.learn.predictors.forest import ExtraTrees
from relax_core.learn.predictors.learners import Learner, TrainingData, fitted_all
from relax_core.learn.predictors.linear import Predictor, averaged
from relax_core.learn.predictors.logistic import Logistic
from relax_core.learn.ranking import orders, outcomes
from relax_core.learn.ranking.cases import CONFIRMED, Cases
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.cross_fitting import Inputs
from relax_core.learn.stack.scores import Default, Scores, Source
from relax_core.learn.stack.training_sets import FOREST, REGRESSION, OnRanks, TrainingSet, begin_both
from relax_core.learn.stack.view import Stage
from relax_core.task.arrays import NONE, Array

_FEWEST_CONFIRMED, _FOLDS, _MOST_COLUMNS = 5, 5, 64
# So many unknown nodes are taken for negatives, or so many for each confirmed one. Being presumed, they weigh less.
_NEGATIVES, _NEGATIVES_EACH, _PRESUMED = 600, 3, 0.2
_STRENGTH = 0.33  # scikit-learn's C
_TREES, _LEAF, _MOST_TRIED = 24, 5, 16  # for each fold
_FLOORS = {REGRESSION: 1e-12, FOREST: 0.03}  # A forest's 0 only means that it saw no case there.
_HALF_TRUSTED = 20  # past nodes that were confirmed


class Today(orders.OrderView):
    """Positive-unlabelled learning, cross-fitted."""

    stage, default = Stage.NODES, Default(0.4)
    source = Source("verdicts", "its likeness to confirmed nodes", "how little it resembles confirmed nodes")

    def __init__(self, learner: str) -> None:
        self.id, self._learner = f"verdicts.{learner}", learner

    def fit(self, context: Context) -> Scores | None:
        cases = Cases.of(context)
        if (confirmed := len(cases.hidden(CONFIRMED))) < _FEWEST_CONFIRMED or cases.open.sum() < confirmed / 4:
            return None
        unknown = np.random.default_rng(0).permutation(np.flatnonzero(cases.open))
        nodes = np.append(cases.folds.hidden, unknown[: max(_NEGATIVES, _NEGATIVES_EACH * confirmed)])
        inputs, verdict = context.shared("verdicts", lambda: _inputs(context, nodes)), cases.verdict[nodes]
        if not (block := inputs(nodes)).width:
            return None
        truth, weight = (verdict == CONFIRMED) * 1, np.where(verdict == NONE, _PRESUMED, 1)
        fold, data = dealt(verdict, _FOLDS), TrainingData(block.values, truth, 2, weight, context.monitor.tick)
        fits = fitted_all(data, [self._made(block.width)] * _FOLDS, fold != np.arange(_FOLDS)[:, None])
        p = orders.probabilities(context, inputs, classifier := averaged([fit.predictor for fit in fits]))
        for k, fit in enumerate(fits):
            p[nodes[fold == k]] = fit.held_out
        return self._scores(context, p, inputs, classifier, None)

    def predict(self, context: Context, predictor: dict[str, Any]) -> Scores:
        inputs, classifier = context.shared("verdicts", lambda: _inputs(context, None)), predictor["classifier"]
        p = orders.probabilities(context, inputs, classifier)
        return self._scores(context, p, inputs, classifier, predictor["mean"])

    def _made(self, width: int) -> Learner:
        if self._learner == REGRESSION:
            return Logistic(_STRENGTH)
        return ExtraTrees(_TREES, _LEAF, min(-(-width // 2), _MOST_TRIED))

    def _scores(self, context: Context, p: Array, inputs: Inputs, classifier: Predictor, mean: float | None) -> Scores:
        against, towards = np.log(p + _FLOORS[self._learner]).T
        scores = orders.of_log_odds(context, towards - against, mean)
        predictor = {"classifier": classifier, "mean": scores.predictor}
        return scores._replace(effects=orders.effects(context, inputs, classifier), predictor=predictor)


class Hindsight(orders.OrderView):
    """Alone it answers the question that is asked: who is confirmed next."""

    default, in_models = Default(1.5), False
    source = Source(
        "hindsight",
        "its likeness to nodes just before they were confirmed",
        "how little it resembles nodes just before they were confirmed",
        is_memory=True,
    )

    def __init__(self, learner: str) -> None:
        self.id, self._learner = f"hindsight.{learner}", learner

    def begin(self, context: Context) -> None:
        _by_hindsight(context)

    def fit(self, context: Context) -> Scores | None:
        if not ((past := outcomes.past_outcomes(context)) and (found := _by_hindsight(context)().get(self._learner))):
            return None
        inputs = found.inputs(outcomes.features(context))
        scores = orders.of_order(context, orders.probabilities(context, inputs, found.predictor)[:, 1])
        reliability = past.confirmed / (past.confirmed + _HALF_TRUSTED)
        return scores._replace(reliability=reliability, effects=orders.effects(context, inputs, found.predictor))


def _by_hindsight(context: Context) -> Callable[[], dict[str, OnRanks]]:
    def begun() -> Callable[[], dict[str, OnRanks]]:
        if not ((past := outcomes.past_outcomes(context)) and (examples := context.memory.examples)):
            return dict
        ids = [each.id for each in outcomes.features(context)]
        # Balanced, or the regularisation would outweigh the few hits.
        weight = past.weight / np.bincount(past.hit, past.weight)[past.hit * 1]
        return begin_both(context, TrainingSet(ids, examples.values(ids, past.rows), past.hit * 1, weight), 2)

    return context.shared("hindsight", begun, keep=True)


def _inputs(context: Context, training: Array | None) -> Inputs:
    """The walks, by their ranks among the `training` nodes; the graph's shape; and columns, up to two steps away."""
    walks, of_shape = list(Cases.of(context).walks()), list(shape(context.task, context.graph))

    def among_training() -> Ranks:
        return Ranks.fit([Feature(id, origin, values[training]) for id, origin, values in walks], logit)

    ranks = context.encoders.get("verdicts.walks", among_training)
    shape_ranks = context.encoders.get("verdicts.shape", lambda: Ranks.fit(of_shape, logit))
    hops = context.features.hops[:3] if context.features and context.features.dense.width else []

    def of(rows: Array) -> Block:
        graph = [ranks.transform(walks, len(rows), rows), shape_ranks.transform(of_shape, len(rows), rows)]
        return Block.side_by_side([*graph, *(block.first(_MOST_COLUMNS).rows(rows) for block in hops)])

    return of


VIEWS = [view(learner) for view in (Today, Hindsight) for learner in (REGRESSION, FOREST)]
