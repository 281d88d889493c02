"""Makes a ranking's views, weighs them by how they did in past tasks, and adds them up."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from relax_core.features import transferable
from relax_core.features.transferable import Input
from relax_core.learn.inputs.evidence import fix_known
from relax_core.learn.inputs.kinds import labelled_kinds, of_kinds
from relax_core.learn.inputs.memory import MOST_EXAMPLES, Lessons
from relax_core.learn.inputs.solution import Attributions, Solution
from relax_core.learn.ranking import hindsight, today
from relax_core.learn.ranking.cases import Cases
from relax_core.learn.ranking.hindsight import Outcomes
from relax_core.learn.ranking.order import Order
from relax_core.learn.stack import margins, remembered
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.fitting import minimise
from relax_core.learn.stack.view import Origin
from relax_core.task.arrays import NONE, Array

# Each view's default weight, with its reason.
_DEFAULTS = {
    "walks: fitted": (0.3, "Needs few confirmed nodes, and no column."),
    "walks: PageRank": (0.3, "Favours hubs, which is right where the active are caught most."),
    "verdicts: regression": (0.5, "The steadiest with few confirmed nodes."),
    "verdicts: forest": (0.2, "Learns from cleared nodes where not to look."),
    "prior: own": (0.5, "The user's own score."),
    "labels: auto": (2.0, "A random sample of both labels says more than any list of cases."),
    "past graphs: regression": (0.3, "As verdicts, from other graphs."),
    "past graphs: forest": (0.2, "As verdicts, from other graphs."),
    "hindsight: regression": (1.5, "Alone it answers the question that is asked: who is confirmed next."),
    "hindsight: forest": (1.5, "The same."),
}
# How far past outcomes may move the weights, when they add up to 1: as a variance.
_VARIANCE = 0.01


def solve(context: Context, label: int, others: Sequence[Order]) -> Solution:
    """`others` are views that `auto` has made."""
    evidence, lessons, labels = context.evidence, context.memory.lessons, context.folds.labels
    cases, kinds = Cases.of(context, label), labelled_kinds(evidence, context.memory)
    listed = of_kinds(evidence.task, evidence.task.header.options.only or kinds)
    remembers, past = evidence.task.kb is not None, hindsight.outcomes(lessons, label)
    inputs = [*context.looks, *hindsight.so_far(context.looks, lessons), *cases.inputs] if remembers else []
    views = [*others, *today.views(context, cases, label, listed), *hindsight.views(context, inputs, past)]

    open_nodes = listed & (cases.verdict == NONE)
    standard = {view.name: view.standard(open_nodes) for view in views}
    weights = _weights(views, lessons, past)
    weighted = [(name, weight * scores) for (name, scores), weight in zip(standard.items(), weights, strict=True)]
    score = sum((scores for _, scores in weighted), np.zeros(evidence.nodes))
    # Under a half, so that no figure reads as a verdict.
    chance = 0.5 / (1 + np.exp(1 - score)) if views else np.zeros(evidence.nodes)
    p = np.repeat(((1 - chance) / (labels - 1)).astype(np.float32)[:, None], labels, axis=1)
    p[:, label] = chance
    last_known = context.last_known()[: evidence.nodes]
    remembered.favour(p, np.where(last_known == label, label, NONE))
    fix_known(p, evidence.known)

    name, examples = evidence.labels[label], None
    if remembers:
        inputs += [Input(f"rank by {view}", Origin(view), scores) for view, scores in standard.items()]
        # Most of those who will be confirmed are near the top, or known already.
        top = np.argsort(np.where(open_nodes, -score, np.inf), kind="stable")[: MOST_EXAMPLES // 2]
        examples = transferable.sampled(
            inputs, cases.verdict != NONE, np.isin(np.arange(len(p)), top) | (evidence.known == label)
        )
    note = f"the probabilities of {name!r} give an order, and are not chances."
    return Solution(
        probabilities=p,
        label=np.where((last_known == label) | (evidence.known != NONE), last_known, np.int16(NONE)),
        own=np.full(len(p), NONE, np.int16),
        iterations=0,
        converged=True,
        notes=(note if views else f"no node in it or near it is known as {name!r} yet, so its order means nothing.",),
        examples=examples,
        ordered_only=True,
        attributions=_workings(views, weights, standard, label, labels) if context.monitor.explaining else None,
        leads=margins.by_source(weighted) if margins.are_wanted(context) else {},
    )


def _weights(views: Sequence[Order], lessons: Lessons | None, past: Outcomes | None) -> Array:
    """A view's stored rank of a node was made before that node's label came, so it cannot have cheated."""
    default = np.array([_DEFAULTS[view.name][0] * view.reliability for view in views])
    default /= default.sum() or 1
    if not (lessons and past and views):
        return default
    ranks = lessons.values([f"rank by {view.name}" for view in views])[past.rows]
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


def _workings(
    views: Sequence[Order], weights: Array, standard: Mapping[str, Array], label: int, labels: int
) -> Attributions:
    side = np.eye(labels)[label]

    def effects(node: int) -> Mapping[Origin, Array]:
        total: dict[Origin, Array] = defaultdict(lambda: np.zeros(labels))
        for view, weight in zip(views, weights, strict=True):
            for origin, (against, towards) in view.effects(node).items() if view.effects else ():
                total[origin] += weight * (towards - against) * side
        return total

    parts = {
        name: weight * scores[:, None] * side for (name, scores), weight in zip(standard.items(), weights, strict=True)
    }
    return Attributions(parts, effects)
