"""The views of a ranking that need only today's verdicts: walks, priors, and learners that tell the confirmed."""

from collections.abc import Iterator

import numpy as np

from relax_core.features import transferable
from relax_core.features.block import Block
from relax_core.learn.inputs.probabilities import FLOOR, area_under_curve
from relax_core.learn.ranking.cases import CLEARED, CONFIRMED, Cases
from relax_core.learn.ranking.order import Order, of_learner
from relax_core.learn.stack import blend
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.fitting import minimise
from relax_core.learn.stack.teaching import Lesson, teach
from relax_core.task.arrays import NONE, Array

_MOST_UNKNOWN, _MOST_COLUMNS = 5000, 64
# For degree, each walk's logarithm and its log1p, and a constant: the default weight, its precision, and its least.
_DEFAULT = np.array([0.3, 1.0, 0.3, 0.2, 0.2, 0.0])
_PRECISION, _LOWEST = np.diag([10.0] * 5 + [1e-3]), np.array([-1, 0.1, 0, 0, 0, -np.inf])
# Orders the nodes that are too far for the rest to tell apart.
_FAR_WEIGHT = 0.01
# A walk counts in full from this lead in the area under the curve; and starts as if so many nodes showed it.
_CLEAR_LEAD, _ASSUMED = 0.3, 1
# PageRank's greatest share of the walks' weight.
_FOR_HUBS = 2 / 3
# The learners take so many unknown nodes for negatives, or so many for each confirmed one. A cleared one weighs more.
_FEWEST_CONFIRMED, _NEGATIVES, _NEGATIVES_EACH, _CLEARED_WEIGHT = 5, 600, 3, 3.0


def views(context: Context, cases: Cases, label: int, listed: Array) -> Iterator[Order]:
    confirmed, unknown = (
        cases.hidden[cases.verdict[cases.hidden] == CONFIRMED],
        np.flatnonzero(listed & (cases.verdict == NONE)),
    )
    if cases.long[:, CONFIRMED].any():
        walks = _fitted_walk(cases, confirmed, unknown), cases.long[:, CONFIRMED] * cases.degree
        hubs = _FOR_HUBS * _are_hubs(cases.degree, confirmed, unknown)
        for name, scores, share in zip(("fitted", "PageRank"), walks, (1 - hubs, hubs), strict=True):
            yield Order(f"walks: {name}", scores, share * _reliability(scores, confirmed, unknown))
    if (prior := context.prior) is not None:
        yield Order("prior: own", np.where(context.evidence.has_prior, prior[:, label], np.nan))
    if len(confirmed) >= _FEWEST_CONFIRMED and len(unknown) >= len(confirmed) / 4:
        yield from _learned(context, cases, unknown)


def _reliability(scores: Array, confirmed: Array, unknown: Array) -> float:
    """By how far a walk puts hidden confirmed nodes above unknown ones. A few prove little."""
    if not (len(confirmed) and len(unknown)):
        return 1.0
    lead = np.clip((area_under_curve(scores[confirmed], scores[unknown]) - 0.5) / _CLEAR_LEAD, 0, 1) ** 2
    return float((len(confirmed) * lead + _ASSUMED) / (len(confirmed) + _ASSUMED))


def _are_hubs(degree: Array, confirmed: Array, unknown: Array) -> float:
    """From 0 to 1, as the confirmed nodes' degrees lead by one to two standard errors."""
    if not (len(confirmed) and len(unknown)):
        return 0.0
    lead = area_under_curve(degree[confirmed], degree[unknown]) - 0.5
    return float(np.clip(lead * np.sqrt(12 * len(confirmed)) - 1, 0, 1))


def _fitted_walk(cases: Cases, confirmed: Array, unknown: Array) -> Array:
    """A walk favours hubs. How far to correct for that, and how far to walk, is fitted on hidden confirmed nodes."""
    walks = [
        form
        for walk in (cases.long, cases.short)
        for form in (np.log(walk[:, CONFIRMED] + FLOOR), np.log1p(walk[:, CONFIRMED]))
    ]
    x, weights = (
        np.stack([np.log(cases.degree + FLOOR), *walks, np.ones(len(cases.degree), np.float32)], axis=1),
        _DEFAULT,
    )
    if len(confirmed) >= blend.FEWEST_TO_FIT and len(unknown):
        tried = np.concatenate([confirmed, unknown[:: -(-len(unknown) // _MOST_UNKNOWN)]])
        scores, is_unknown = np.stack([x[tried], np.zeros_like(x[tried])], axis=2), cases.verdict[tried] == NONE
        weights = minimise(scores, is_unknown, np.ones(len(tried)), weights, _PRECISION, _LOWEST).parameters
    reach = np.log(cases.long[:, CONFIRMED] + 1e-30, dtype=np.float64)
    score = np.einsum("nv,v->n", x[:, :-1].astype(np.float64), weights[:-1]) + _FAR_WEIGHT * reach
    return np.where(reach > np.log(2e-30), score, -np.inf)


def _learned(context: Context, cases: Cases, unknown: Array) -> Iterator[Order]:
    inputs = [*cases.inputs, *transferable.shape(context.evidence.task, context.on(context.graph))]
    blocks = [Block(transferable.matrix(inputs), [found.origin for found in inputs])]
    if (features := context.features) and features.dense.width:
        blocks += [block.first(_MOST_COLUMNS) for block in features.hops[:2]]
    block = Block.side_by_side(blocks)
    count = max(_NEGATIVES, _NEGATIVES_EACH * np.count_nonzero(cases.verdict[cases.hidden] == CONFIRMED))
    nodes = np.concatenate([cases.hidden, np.random.default_rng(0).permutation(unknown)[:count]])
    verdict = cases.verdict[nodes]
    lesson = Lesson(block.values[nodes], (verdict == CONFIRMED) * 1, np.where(verdict == CLEARED, _CLEARED_WEIGHT, 1))
    for name, found in zip(
        ("regression", "forest"), teach(lesson, block.values, block.origins, 2, context.monitor), strict=False
    ):
        yield of_learner(f"verdicts: {name}", found)
