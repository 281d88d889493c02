"""A forest and a logistic regression, for examples that need no folds: those of past tasks, or of a ranking."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from relax_core.features.feature import Block, Feature
from relax_core.features.ranks import Ranks, logit
from relax_core.graph import threads
from relax_core.learn.predictors.forest import ExtraTrees
from relax_core.learn.predictors.learners import TrainingData, fitted
from relax_core.learn.predictors.linear import Predictor
from relax_core.learn.predictors.logistic import Logistic
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.cross_fitting import Inputs
from relax_core.task.arrays import Array
from relax_core.task.storable import storable

REGRESSION, FOREST = "regression", "forest"
# A task with fewer nodes trains no forest.
_FEWEST_FOR_A_FOREST = 30
# A forest's trees see so many examples in all, for each node that is to be labelled; but their number has bounds.
_EFFORT, _FEWEST_TREES, _MOST_TREES = 600, 30, 120
_MOST_TRIED = 16  # inputs at each split


class TrainingSet(NamedTuple):
    ids: Sequence[str]  # of the features
    values: Array  # (examples, features), with NaN for a gap
    label: Array
    weight: Array
    strength: float = 0.1  # scikit-learn's C. It is low where the negatives are only presumed


@storable("on_ranks")
@dataclass(frozen=True)
class OnRanks:
    """A classifier on the ranks of features among its examples, so that every task is on one scale."""

    ranks: Ranks
    predictor: Predictor

    def inputs(self, features: Sequence[Feature]) -> Inputs:
        def of(rows: Array) -> Block:
            return self.ranks.transform(features, len(rows), rows)

        return of


def begin_both(context: Context, examples: TrainingSet, labels: int) -> Callable[[], dict[str, OnRanks]]:
    """Gives what waits for the regression and the forest, which grows on another thread meanwhile.

    A small task gets no forest. There is neither if no feature varies.
    """
    features = [Feature(id, None, values) for id, values in zip(examples.ids, examples.values.T, strict=True)]
    ranks, nodes = Ranks.fit(features, logit), context.evidence.nodes
    if not ranks.ids:
        return dict
    inputs, weight = ranks.transform(features, len(examples.label)).values, examples.weight / examples.weight.mean()
    data, forest = TrainingData(inputs, examples.label, labels, weight, context.monitor.tick), None
    if nodes >= _FEWEST_FOR_A_FOREST:
        trees = int(np.clip(_EFFORT * nodes / len(inputs), _FEWEST_TREES, _MOST_TREES))
        tried = min(-(-inputs.shape[1] // 2), _MOST_TRIED)
        forest = threads.in_background(lambda: fitted(ExtraTrees(trees, 10, tried), data))
    found = {REGRESSION: OnRanks(ranks, fitted(Logistic(examples.strength, flat=1e-3, steps=60), data))}
    return lambda: found | ({FOREST: OnRanks(ranks, forest())} if forest else {})
