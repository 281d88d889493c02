"""Ranks nodes by what the views of classes say of the ranked label."""

import numpy as np

from relax_core.features.ranks import Ranks
from relax_core.learn.ranking.cases import Cases
from relax_core.learn.ranking.orders import FROM_LABELS, OrderView, of_order
from relax_core.learn.stack.context import OWN_PRIOR, Context
from relax_core.learn.stack.scores import PRIOR, Default, Scores, Source
from relax_core.learn.stack.view import View
from relax_core.learn.views import past_graphs
from relax_core.task.arrays import Array


class Prior(OrderView):
    id, source, default = OWN_PRIOR, PRIOR, Default(0.5)  # The user's own score.

    def predict(self, context: Context, predictor: Ranks | None) -> Scores | None:
        if (prior := context.prior) is None:
            return None
        order = np.where(context.evidence.has_prior, prior[:, Cases.of(context).label], np.nan)
        return of_order(context, order, predictor)


class Labels(OrderView):
    in_models = False
    id, default = "labels.auto", Default(2.0)  # A random sample of both labels says more than any list of cases.
    source = Source("labels", "its likeness to the known nodes", "what the known nodes suggest")

    def fit(self, context: Context) -> Scores | None:
        return None if (p := _from_labels(context)) is None else of_order(context, p)


class PastGraphs(OrderView):
    in_models = False

    def __init__(self, view: View) -> None:
        self.id, self.source, self.default, self._view = view.id, view.source, Default(view.default.weight / 2), view

    def fit(self, context: Context) -> Scores | None:
        if context.task.is_period or _from_labels(context) is not None or not (scores := self._view.fit(context)):
            return None
        return of_order(context, scores.values[:, Cases.of(context).label] - scores.values.mean(axis=1))


def _from_labels(context: Context) -> Array | None:
    return context.shared(FROM_LABELS, lambda: None, keep=True)


VIEWS = [Prior(), Labels(), *map(PastGraphs, past_graphs.VIEWS)]
