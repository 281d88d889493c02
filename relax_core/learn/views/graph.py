"""Neighbours are alike: known labels, spread over today's graph."""

from collections.abc import Iterator

import numpy as np

from relax_core.learn.stack.context import Context
from relax_core.learn.stack.spreading import from_known
from relax_core.learn.stack.view import Stage, View
from relax_core.task.arrays import NONE

STAGE = Stage.LABELS
_MOST_EDGES = 50_000
# Heterophily is plain if known neighbours agree under this share as often as by chance, by so many standard errors.
_RARELY, _ERRORS = 0.5, 3


def views(context: Context) -> Iterator[View]:
    if np.count_nonzero(context.counts) > 1:
        reliability = float(not (context.learnable and _is_heterophilous(context)))
        for view in from_known(context, "graph", context.graph, context.seeds, context.fixed, nearby=True):
            yield view._replace(reliability=reliability)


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
