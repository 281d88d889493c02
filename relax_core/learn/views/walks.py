"""Ranks nodes by random walks from the confirmed ones."""

import numpy as np

from relax_core.learn.inputs.probabilities import FLOOR, area_under_curve
from relax_core.learn.ranking.cases import CONFIRMED, Cases
from relax_core.learn.ranking.orders import OrderView, of_order
from relax_core.learn.stack import blend
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.fitting import minimise
from relax_core.learn.stack.scores import Default, Scores, Source
from relax_core.task.arrays import NONE, Array

_MOST_UNKNOWN = 5000
# For degree, each walk's logarithm and its log1p, and a constant: the default weight, its precision, and its least.
_DEFAULT = np.array([0.3, 1.0, 0.3, 0.2, 0.2, 0.0])
_PRECISION, _LOWEST = np.diag([10.0] * 5 + [1e-3]), np.array([-1, 0.1, 0, 0, 0, -np.inf])
# Orders the nodes that are too far for the rest to tell apart.
_FAR_WEIGHT = 0.01
# A walk counts in full from this lead in the area under the curve; and starts as if so many nodes showed it.
_CLEAR_LEAD, _ASSUMED = 0.3, 1
# PageRank's greatest share of the walks' weight.
_FOR_HUBS = 2 / 3


class FittedWalk(OrderView):
    id, default = "walks.fitted", Default(0.3)  # It needs few confirmed nodes, and no column.
    source = Source("walks", "its nearness to confirmed nodes", "its distance from confirmed nodes")

    def fit(self, context: Context) -> Scores | None:
        if not (cases := Cases.of(context)).long[:, CONFIRMED].any():
            return None
        confirmed, unknown = cases.confirmed, np.flatnonzero(cases.open)
        order, share = self._order(cases, unknown, _FOR_HUBS * _are_hubs(cases.degree, confirmed, unknown))
        return of_order(context, order, share * _reliability(order, confirmed, unknown))

    def _order(self, cases: Cases, unknown: Array, for_hubs: float) -> tuple[Array, float]:
        return _fitted_walk(cases, cases.confirmed, unknown), 1 - for_hubs


class PageRank(FittedWalk):
    """It favours hubs, which is right where the active are caught most."""

    id = "walks.PageRank"

    def _order(self, cases: Cases, unknown: Array, for_hubs: float) -> tuple[Array, float]:
        return cases.long[:, CONFIRMED] * cases.degree, for_hubs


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


VIEWS = [FittedWalk(), PageRank()]
