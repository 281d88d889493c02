"""Ranks nodes by a random walk from the confirmed ones; and, where that finds few of them, by their activity."""

import numpy as np

from relax_core.features.ranks import Ranks
from relax_core.learn.inputs.probabilities import area_under_curve
from relax_core.learn.ranking.cases import CONFIRMED, Cases
from relax_core.learn.ranking.orders import OrderView, of_log_odds, of_order
from relax_core.learn.stack import blend
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.scores import Default, Scores, Source
from relax_core.learn.stack.view import Stage

# The walk counts in full from this lead in the area under the curve; and starts as if so many nodes showed it.
_CLEAR_LEAD, _ASSUMED = 0.3, 1


class Walk(OrderView):
    id, stage, default = "walks.long", Stage.LABELS, Default(1.0)  # It needs few confirmed nodes, and no column.
    source = Source("walks", "its nearness to confirmed nodes", "its distance from confirmed nodes")

    def fit(self, context: Context) -> Scores | None:
        if not Cases.of(context).long[:, CONFIRMED].any():
            return None
        return self.predict(context, None)._replace(reliability=_reliability(context))

    def predict(self, context: Context, predictor: Ranks | None) -> Scores:
        return of_order(context, np.log(Cases.of(context).long[:, CONFIRMED] + 1e-30), predictor)


class Activity(OrderView):
    """A walk that finds no group of cases would end at the hubs, as PageRank does. The active are caught most."""

    id, stage, default = "activity.degree", Stage.LABELS, Default(1.0)
    source = Source("activity", "how active it is", "how little active it is")

    def fit(self, context: Context) -> Scores | None:
        if len(Cases.of(context).hidden(CONFIRMED)) < blend.FEWEST_TO_FIT or not np.ptp(context.graph.graph.degree):
            return None
        return self.predict(context, None)._replace(reliability=1 - _reliability(context))

    def predict(self, context: Context, predictor: float | None) -> Scores:
        # Without borrowed edges, which would favour the nodes that were active long ago.
        return of_log_odds(context, np.log1p(context.graph.root_degree[:, 0, 0] ** 2), predictor)


def _reliability(context: Context) -> float:
    """By how far the walk puts hidden confirmed nodes above unknown ones. A few prove little."""
    cases = Cases.of(context)
    confirmed, unknown = cases.long[cases.hidden(CONFIRMED), CONFIRMED], cases.long[cases.open, CONFIRMED]
    if not (len(confirmed) and len(unknown)):
        return 1.0
    lead = np.clip((area_under_curve(confirmed, unknown) - 0.5) / _CLEAR_LEAD, 0, 1) ** 2
    return float((len(confirmed) * lead + _ASSUMED) / (len(confirmed) + _ASSUMED))


VIEWS = [Walk(), Activity()]
