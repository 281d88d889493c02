"""Ranking: an order of the nodes by one label; and, once outcomes are known, each one's chance of being confirmed."""

from collections.abc import Callable

import numpy as np

from relax_core.features.feature import Feature
from relax_core.learn.inputs.examples import sampled
from relax_core.learn.inputs.memory import MOST_EXAMPLES, Examples
from relax_core.learn.inputs.model import HeldOut
from relax_core.learn.inputs.solution import Solution
from relax_core.learn.objectives.objective import Fitted
from relax_core.learn.ranking import outcomes, weighing
from relax_core.learn.ranking.cases import CLEARED, CONFIRMED, Cases
from relax_core.learn.ranking.chances import Chances
from relax_core.learn.ranking.orders import FROM_LABELS
from relax_core.learn.stack import blend
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.past import favour
from relax_core.learn.stack.scores import Default
from relax_core.learn.stack.view import RANKING, Stage
from relax_core.task.arrays import NONE, Array, doubled_ranks


class Ranking:
    id = RANKING

    def __init__(self, from_labels: Callable[[], Array | None]) -> None:
        """`from_labels` gives the probabilities of the ranked label, where there is a fair sample of labels."""
        self._from_labels, self._spread = from_labels, 1.0

    def before(self, stage: Stage, context: Context) -> Context:
        """The weights that today's verdicts give become defaults, which together count as one view of ranks."""
        if stage is not Stage.MEMORY:
            return context
        context.shared(FROM_LABELS, self._from_labels, keep=True)
        if not (cases := Cases.of(context)).open.any():
            return context
        weights = weighing.by_verdicts(context)
        self._spread = max(float(_blended(context, weights).logits()[cases.open, cases.label].std()), 1.0)
        weighed = zip(context.earlier.items(), (weights / self._spread).tolist(), strict=True)
        return context.after({id: each._replace(default=Default(w), reliability=1.0) for (id, each), w in weighed})

    def fit(self, context: Context) -> Fitted[Context]:
        context, chances = self.for_model(context)
        solution = self.predict(context, chances)._replace(examples=_examples(context) if context.task.kb else None)
        return Fitted(context, solution, _held_out(context, chances))

    def for_model(self, context: Context) -> tuple[Context, Chances | None]:
        scale = self._spread * float(context.default_weights.sum())
        context = _blended(context, weighing.by_outcomes(context))
        return context, Chances.fit(context, scale)

    @staticmethod
    def predict(context: Context, decision: Chances | None) -> Solution:
        cases, p = Cases.of(context), _probabilities(context, decision)
        confirmed = np.where(cases.verdict == CONFIRMED, cases.label, NONE).astype(np.int16)
        favour(p, confirmed)
        name = context.evidence.labels[cases.label]
        if decision:
            note = f"the probabilities of {name!r} are the chances of being confirmed {decision.meaning}."
        elif context.earlier:
            note = f"the probabilities of {name!r} give an order, and are not chances until more outcomes are known."
        elif (confirmed != NONE).any():
            note = f"nothing links its nodes to those known as {name!r}, so its order means nothing."
        else:
            note = f"no node in it or near it is known as {name!r} yet, so its order means nothing."
        own = np.full(len(p), NONE, np.int16)
        return Solution(p, confirmed, own, calibrated=bool(decision), notes=(note,), ordered_only=True)

    @staticmethod
    def compared(context: Context, solution: Solution) -> tuple[Array, Array]:
        label = Cases.of(context).label
        return np.array(label), np.array(int(label == 0))

    @staticmethod
    def losses(held_out: HeldOut) -> Array:
        """For each node of the smaller side, the share of the other side that it is not told from: 1 − AUC in all."""
        if len(sides := np.unique(held_out.truth)) < 2:
            return np.full(len(held_out.truth), 0.5)
        fewer = sides[np.bincount(held_out.truth)[sides].argmin()]
        p, is_fewer = held_out.probabilities[:, fewer], held_out.truth == fewer
        others = np.sort(p[~is_fewer])
        beaten = doubled_ranks(others, p[is_fewer])
        return np.asarray(1 - beaten / (2 * len(others)))


def _blended(context: Context, weights: Array) -> Context:
    return context.after({}, blend.Blend(weights, np.zeros(context.folds.labels)))


def _probabilities(context: Context, chances: Chances | None) -> Array:
    label, labels = Cases.of(context).label, context.folds.labels
    score = context.logits()[:, label]
    # A mere order stays under a half, so that no figure reads as a verdict.
    chance = chances.of(score) if chances else 0.5 / (1 + np.exp(1 - score)) * bool(context.earlier)
    p = np.repeat(((1 - chance) / (labels - 1)).astype(np.float32)[:, None], labels, axis=1)
    p[:, label] = chance
    return p


def _held_out(context: Context, chances: Chances | None) -> HeldOut | None:
    """Hidden confirmed nodes, against the rest, which are presumed not to be cases."""
    cases = Cases.of(context)
    if len(confirmed := cases.hidden(CONFIRMED)) < blend.FEWEST_TO_FIT or not cases.open.any():
        return None
    nodes = np.sort(np.concatenate([confirmed, cases.hidden(CLEARED), weighing.some_unknown(cases)]))
    truth = np.where(cases.verdict[nodes] == CONFIRMED, cases.label, int(cases.label == 0))
    return HeldOut(nodes, truth, _probabilities(context, chances)[nodes])


def _examples(context: Context) -> Examples:
    cases = Cases.of(context)
    scores = [Feature(outcomes.score_id(id), None, each.values[:, cases.label]) for id, each in context.earlier.items()]
    # Most of those who will be confirmed are near the top, or known already.
    order = np.argsort(np.where(cases.open, -context.logits()[:, cases.label], np.inf), kind="stable")
    wanted = np.isin(np.arange(len(order)), order[: MOST_EXAMPLES // 2]) | (context.evidence.known == cases.label)
    return sampled([*outcomes.features(context), *scores], cases.verdict != NONE, wanted)
