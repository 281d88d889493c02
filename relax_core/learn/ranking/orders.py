"""A view of a ranking gives an order, on any scale. Its score is the logit of the node's rank in that order."""

from collections.abc import Sequence

import numpy as np

from relax_core.features.feature import Feature, Origin
from relax_core.features.ranks import Ranks, logit
from relax_core.learn.ranking.cases import Cases
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.cross_fitting import effects_of
from relax_core.learn.stack.scores import Scores
from relax_core.learn.stack.training_sets import OnRanks
from relax_core.learn.stack.view import RANKING, Stage, View
from relax_core.task.arrays import Array

_ROWS_AT_ONCE = 16_384


class OrderView(View):
    objective, stage, in_models = RANKING, Stage.MEMORY, False


def of_order(context: Context, order: Array, reliability: float = 1.0) -> Scores:
    """Higher is likelier, and NaN says nothing."""
    cases, scores = Cases.of(context), np.zeros((len(order), context.folds.labels), np.float32)
    ranks = Ranks.fit([Feature("order", None, order[cases.open])], logit)
    scores[:, cases.label] = ranks.transform([Feature("order", None, order)], len(order)).values.sum(axis=1)
    return Scores(scores, None, reliability)


def of_classifier(context: Context, found: OnRanks, features: Sequence[Feature], reliability: float = 1.0) -> Scores:
    """Its second label is that of the confirmed nodes."""
    inputs, nodes, side = (
        found.inputs(features),
        context.evidence.nodes,
        np.eye(context.folds.labels)[Cases.of(context).label],
    )
    parts = np.array_split(np.arange(nodes), 1 + nodes // _ROWS_AT_ONCE)

    def effects(node: int) -> dict[Origin, Array]:
        each = effects_of(inputs(np.array([node])), found.predictor)
        return {origin: (towards - against) * side for origin, (against, towards) in each.items()}

    order = np.concatenate([found.predictor.predict(inputs(rows).values)[:, 1] for rows in parts])
    return of_order(context, order, reliability)._replace(effects=effects)
