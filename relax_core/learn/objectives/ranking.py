"""Ranking: an order of the nodes by one label. The views are weighed by how they did in past tasks."""

from typing import Any

import numpy as np

from relax_core.features.feature import Feature
from relax_core.learn.inputs.examples import sampled
from relax_core.learn.inputs.memory import MOST_EXAMPLES, Examples
from relax_core.learn.inputs.model import HeldOut
from relax_core.learn.inputs.solution import Solution
from relax_core.learn.objectives.objective import Fitted
from relax_core.learn.ranking import outcomes
from relax_core.learn.ranking.cases import Cases
from relax_core.learn.stack.blend import Blend
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.fitting import minimise
from relax_core.learn.stack.past import favour
from relax_core.learn.stack.view import RANKING, Stage
from relax_core.task.arrays import NONE, Array

# How far past outcomes may move the weights, when they add up to 1: as a variance.
_VARIANCE = 0.01


class Ranking:
    id = RANKING

    def __init__(self, chances: Array | None) -> None:
        self._chances = chances

    def before(self, stage: Stage, context: Context) -> Context:
        context.of_task["chances"] = self._chances
        return context

    def fit(self, context: Context) -> Fitted:
        context = context.after({}, Blend(_weights(context), np.zeros(context.folds.labels)))
        solution = self.predict(context, None)
        return Fitted(context, solution._replace(examples=_examples(context) if context.task.kb else None))

    def for_model(self, context: Context) -> tuple[Context, Any]:
        raise NotImplementedError

    @staticmethod
    def predict(context: Context, decision: Any) -> Solution:
        evidence, label, labels = context.evidence, Cases.of(context).label, context.folds.labels
        # Under a half, so that no figure reads as a verdict.
        chance = 0.5 / (1 + np.exp(1 - context.logits()[:, label])) * bool(context.earlier)
        p = np.repeat(((1 - chance) / (labels - 1)).astype(np.float32)[:, None], labels, axis=1)
        p[:, label] = chance
        confirmed = np.where(context.last_known()[: evidence.nodes] == label, label, NONE).astype(np.int16)
        favour(p, confirmed)
        name = evidence.labels[label]
        note = f"the probabilities of {name!r} give an order, and are not chances."
        if not context.earlier:
            note = f"no node in it or near it is known as {name!r} yet, so its order means nothing."
        return Solution(p, confirmed, np.full(len(p), NONE, np.int16), notes=(note,), ordered_only=True)

    @staticmethod
    def compared(context: Context, solution: Solution) -> tuple[Array, Array]:
        label = Cases.of(context).label
        return np.array(label), np.array(int(label == 0))

    @staticmethod
    def losses(held_out: HeldOut) -> Array:
        raise NotImplementedError


def _examples(context: Context) -> Examples:
    cases = Cases.of(context)
    ranks = [Feature(f"rank_by_{id}", None, scores.values[:, cases.label]) for id, scores in context.earlier.items()]
    # Most of those who will be confirmed are near the top, or known already.
    order = np.argsort(np.where(cases.open, -context.logits()[:, cases.label], np.inf), kind="stable")
    wanted = np.isin(np.arange(len(order)), order[: MOST_EXAMPLES // 2]) | (context.evidence.known == cases.label)
    return sampled([*outcomes.features(context), *ranks], cases.verdict != NONE, wanted)


def _weights(context: Context) -> Array:
    """A view's stored rank of a node was made before that node's label came, so it cannot leak it."""
    default, views = context.default_weights / (context.default_weights.sum() or 1), context.earlier
    if not (views and (examples := context.memory.examples) and (past := outcomes.past_outcomes(context))):
        return default
    ranks = examples.values([f"rank_by_{id}" for id in views])[past.rows]
    # A task that lacked most of the weight would credit the other views with all of it.
    rows = ~np.isnan(ranks) @ default > 0.5
    if not 0 < past.hit[rows].sum() < rows.sum():
        return default
    scores = np.zeros((rows.sum(), len(views) + 1, 2), np.float32)
    scores[:, :-1, 1], scores[:, -1, 1] = np.nan_to_num(ranks[rows]), 1
    # A node that is confirmed is a hit in several tasks, and must count about once.
    importance = past.weight[rows] * past.confirmed / past.weight[past.hit].sum()
    odds = np.log(importance[past.hit[rows]].sum() / importance[~past.hit[rows]].sum())
    precision, lowest = np.diag([*[1 / _VARIANCE] * len(views), 0.1]), np.append(0.01 * default, -np.inf)
    weights = minimise(scores, past.hit[rows], importance, np.append(default, odds), precision, lowest).parameters[:-1]
    return np.asarray(weights / weights.sum())
