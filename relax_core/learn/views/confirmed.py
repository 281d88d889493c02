"""Ranks nodes by their likeness to the confirmed ones: today's, and past ones before they were confirmed."""

import numpy as np

from relax_core.features.feature import Feature, matrix
from relax_core.features.transferable import shape
from relax_core.learn.ranking import outcomes
from relax_core.learn.ranking.cases import CLEARED, CONFIRMED, Cases
from relax_core.learn.ranking.orders import OrderView, of_classifier
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.scores import Default, Scores, Source
from relax_core.learn.stack.training_sets import FOREST, REGRESSION, OnRanks, TrainingSet, fit_both

_MOST_COLUMNS = 64
# The learners take so many unknown nodes for negatives, or so many for each confirmed one. A cleared one weighs more.
_FEWEST_CONFIRMED, _NEGATIVES, _NEGATIVES_EACH, _CLEARED_WEIGHT = 5, 600, 3, 3.0
_HALF_TRUSTED = 20  # past nodes that were confirmed


class Today(OrderView):
    """Positive-unlabelled learning."""

    source = Source("verdicts", "its likeness to confirmed nodes", "how little it resembles confirmed nodes")

    def __init__(self, learner: str, weight: float) -> None:
        self.id, self.default, self._learner = f"verdicts.{learner}", Default(weight), learner

    def fit(self, context: Context) -> Scores | None:
        cases = Cases.of(context)
        if len(cases.confirmed) < _FEWEST_CONFIRMED or cases.open.sum() < len(cases.confirmed) / 4:
            return None
        features = context.shared("today's features", lambda: _features(context, cases))
        found = context.shared("today", lambda: _fitted(context, cases, features)).get(self._learner)
        return of_classifier(context, found, features) if found else None


class Hindsight(OrderView):
    """Alone it answers the question that is asked: who is confirmed next."""

    default = Default(1.5)
    source = Source(
        "hindsight",
        "its likeness to nodes just before they were confirmed",
        "how little it resembles nodes just before they were confirmed",
        is_memory=True,
    )

    def __init__(self, learner: str) -> None:
        self.id, self._learner = f"hindsight.{learner}", learner

    def fit(self, context: Context) -> Scores | None:
        if not ((past := outcomes.past_outcomes(context)) and (examples := context.memory.examples)):
            return None
        features = outcomes.features(context)

        def fitted() -> dict[str, OnRanks]:
            ids = [each.id for each in features]
            return fit_both(context, TrainingSet(ids, examples.values(ids)[past.rows], past.hit * 1, past.weight), 2)

        found = context.shared("hindsight", fitted).get(self._learner)
        return (
            of_classifier(context, found, features, past.confirmed / (past.confirmed + _HALF_TRUSTED))
            if found
            else None
        )


def _features(context: Context, cases: Cases) -> list[Feature]:
    features = [*cases.inputs, *shape(context.task, context.graph)]
    if context.features and context.features.dense.width:
        for id, block in zip(("own", "near"), context.features.hops, strict=False):
            features += block.first(_MOST_COLUMNS).features(id)
    return features


def _fitted(context: Context, cases: Cases, features: list[Feature]) -> dict[str, OnRanks]:
    count = max(_NEGATIVES, _NEGATIVES_EACH * len(cases.confirmed))
    nodes = np.concatenate([cases.hidden, np.random.default_rng(0).permutation(np.flatnonzero(cases.open))[:count]])
    verdict, ids = cases.verdict[nodes], [each.id for each in features]
    weight = np.where(verdict == CLEARED, _CLEARED_WEIGHT, 1)
    return fit_both(context, TrainingSet(ids, matrix(features, nodes), (verdict == CONFIRMED) * 1, weight), 2)


# The regression is the steadiest with few confirmed nodes. The forest learns from cleared ones where not to look.
VIEWS = [Today(REGRESSION, 0.5), Today(FOREST, 0.2), Hindsight(REGRESSION), Hindsight(FOREST)]
