"""Neighbours are alike: known labels, spread over today's graph, or over today's edges with those of past tasks."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from relax_core.learn.inputs.probabilities import sums
from relax_core.learn.stack.context import PAST_EDGES, Context
from relax_core.learn.stack.past import EARLIER_LINKS, has_recent_graph, past_graph, past_seeds, recent_graph
from relax_core.learn.stack.scores import NEIGHBOURS, Default, Scores, Source, When
from relax_core.learn.stack.spreading import KnownLabelSpreading
from relax_core.learn.stack.view import Stage, View
from relax_core.task.arrays import NONE

_MOST_EDGES = 50_000
# Heterophily is plain if known neighbours agree under this share as often as by chance, by so many standard errors.
_RARELY, _ERRORS = 0.5, 3
_WEIGHTS = {
    "even": 0.7,  # The steadiest with few known labels: large labels cannot swallow small ones.
    "spread": 0.25,  # Sharp near known nodes, but it favours large labels.
    "spread_further": 0.15,  # Reaches nodes far from any known one, but blurs.
}


class _Graph(NamedTuple):
    id: str
    source: Source
    share: float  # of those weights
    spreading: Callable[[Context], KnownLabelSpreading]
    is_wanted: Callable[[Context], bool] = lambda _: True


class Spreading(View):
    def __init__(self, graph: _Graph, variant: str) -> None:
        self.id, self.source, self._graph, self._variant = f"{graph.id}.{variant}", graph.source, graph, variant
        self.stage = Stage.MEMORY if graph.source.is_memory else Stage.LABELS
        when = (
            (When.MEMORY_AGREES, When.FEW_GUESSES) if graph.source.is_memory else (When.NO_GUESSES, When.NO_PAST_EDGES)
        )
        self.default = Default(graph.share * _WEIGHTS[variant], when)

    def fit(self, context: Context) -> Scores | None:
        if self.source.is_memory:
            has_past = context.memory.past and np.count_nonzero(context.all_counts) > 1
            return self.predict(context, None) if has_past and self._graph.is_wanted(context) else None
        if np.count_nonzero(context.counts) < 2 or not (scores := self.predict(context, None)):
            return None
        differ = context.shared("heterophily", lambda: context.learnable and _is_heterophilous(context))
        return scores._replace(reliability=0.0) if differ else scores

    def predict(self, context: Context, predictor: Any) -> Scores | None:
        spreading = context.shared(self._graph.id, lambda: self._graph.spreading(context))
        scores: Scores | None = getattr(spreading, self._variant)(predictor)
        return scores


def _today(context: Context) -> KnownLabelSpreading:
    return KnownLabelSpreading.of(context, context.graph, context.seeds, context.fixed)


def _ever(context: Context) -> KnownLabelSpreading:
    past = context.memory.past
    return KnownLabelSpreading.of(context, past_graph(context), *past_seeds(context, past.known if past else None))


def _recently(context: Context) -> KnownLabelSpreading:
    known = past.recent_known / np.maximum(sums(past.recent_known), 1) if (past := context.memory.past) else None
    return KnownLabelSpreading.of(context, recent_graph(context), *past_seeds(context, known))


def _is_heterophilous(context: Context) -> bool:
    """From the edges between known nodes.

    The blend cannot be left to find it: once learned tables get every hidden node right, nothing moves these views'
    weights from their defaults, which then decide at the nodes that have fewer known neighbours.
    """
    edges, some = context.edges, slice(None, None, 1 + len(context.edges) // _MOST_EDGES)
    ends = context.folds.known[np.stack([edges.source[some], edges.target[some]])]
    ends = ends[:, (ends != NONE).all(axis=0)]
    if not (count := ends.shape[1]):
        return False
    chance, alike = np.square(np.bincount(ends.ravel()) / ends.size).sum(), np.mean(ends[0] == ends[1])
    return bool(alike < min(_RARELY * chance, chance - _ERRORS * np.sqrt(chance * (1 - chance) / count)))


_TODAY = _Graph("graph", Source("graph", NEIGHBOURS), 1, _today)
# All past edges say more than the latest, which are there to follow a graph that changes.
_PAST = [
    _Graph(PAST_EDGES, Source("past edges", EARLIER_LINKS, is_memory=True), 0.7, _ever),
    _Graph("recent_edges", Source("recent edges", EARLIER_LINKS, is_memory=True), 0.3, _recently, has_recent_graph),
]
VIEWS = [Spreading(_TODAY, variant) for variant in _WEIGHTS]
VIEWS += [Spreading(graph, variant) for graph in _PAST for variant in ("even", "spread_further")]
