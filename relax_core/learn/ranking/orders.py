"""A view of a ranking scores only the ranked label. Its score is 0 for a usual node."""

from collections.abc import Callable

import numpy as np

from relax_core.features.feature import Feature, Origin
from relax_core.features.ranks import Ranks, logit
from relax_core.learn.predictors.linear import Predictor
from relax_core.learn.ranking.cases import Cases
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.cross_fitting import Inputs, effects_of
from relax_core.learn.stack.scores import Scores
from relax_core.learn.stack.view import RANKING, Stage, View
from relax_core.task.arrays import Array

# Where `Context.shared` has the probabilities of the ranked label that a fair sample of labels gave, or None.
FROM_LABELS = "probabilities from labels"
_ROWS_AT_ONCE = 16_384


class OrderView(View):
    """One of an earlier stage than memory must score hidden nodes out of fold, and is weighed by how it finds them."""

    objective, stage = RANKING, Stage.MEMORY


def ranks_of(context: Context, order: Array) -> Ranks:
    return Ranks.fit([Feature("order", None, order[Cases.of(context).open])], logit)


def ranked(order: Array, ranks: Ranks) -> Array:
    """The logit of each node's rank. NaN is in the middle."""
    return np.asarray(ranks.transform([Feature("order", None, order)], len(order)).values.sum(axis=1))


def of_order(context: Context, order: Array, ranks: Ranks | None = None) -> Scores:
    """For an order on any scale, in which higher is likelier."""
    ranks = ranks or ranks_of(context, order)
    return _scores(context, ranked(order, ranks))._replace(predictor=ranks)


def of_log_odds(context: Context, log_odds: Array, mean: float | None = None) -> Scores:
    """These keep their scale, so a view that has found little says little."""
    if mean is None:
        mean = float(log_odds[is_open].mean()) if (is_open := Cases.of(context).open).any() else 0.0
    return _scores(context, log_odds - mean)._replace(predictor=mean)


def probabilities(context: Context, inputs: Inputs, predictor: Predictor) -> Array:
    """(n, 2), by a classifier whose second label is that of the confirmed nodes."""
    nodes = context.evidence.nodes
    parts = np.array_split(np.arange(nodes), 1 + nodes // _ROWS_AT_ONCE)
    return np.concatenate([predictor.predict(inputs(rows).values) for rows in parts])


def effects(context: Context, inputs: Inputs, predictor: Predictor) -> Callable[[int], dict[Origin, Array]]:
    side = np.eye(context.folds.labels)[Cases.of(context).label]

    def of(node: int) -> dict[Origin, Array]:
        each = effects_of(inputs(np.array([node])), predictor)
        return {origin: (towards - against) * side for origin, (against, towards) in each.items()}

    return of


def _scores(context: Context, score: Array) -> Scores:
    values = np.zeros((len(score), context.folds.labels), np.float32)
    values[:, Cases.of(context).label] = score
    return Scores(values)
