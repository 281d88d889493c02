"""Finds whether the cleared nodes are suspects: nodes picked for their ties to the cases, as a review queue does.

The edges between such known nodes are an artefact of the selection. They teach that ties to the cases clear a node,
and so that a node without ties is a case.
"""

import numpy as np

from relax_core.learn.stack.context import Context
from relax_core.task.arrays import NONE, Array

# Suspects' ties to the cases, as a multiple of the unknown nodes' and of the cases' own.
_OVER_UNKNOWN, _OVER_CASES = 2, 1.25
# The standard errors by which cases must be commoner among the known nodes near them than near the unknown nodes.
_ERRORS = 3
# Heterophily is checked on at most so many edges, and is believed if fewer than so many can check it.
_MOST_EDGES, _FEWEST_EDGES = 200_000, 30
# Plain heterophily is a correlation of -1/2 along one edge. The check spans three.
_PLAIN = (-1 / 2) ** 3


def nearness(context: Context, marked: Array) -> Array:
    """(n, 2): the share of the (n, folds) marked nodes one and two steps away. No hidden node counts for itself."""
    folds, graph, nodes = context.folds, context.graph, np.arange(context.evidence.nodes)
    one = graph.mean_of(marked)
    # Unknown nodes are read from copies that hide some labels too, or they would all seem nearer.
    copy = np.where(folds.copy > 0, folds.copy, 1 + nodes % (folds.count - 1))
    return np.stack([step[nodes, copy] for step in (one, graph.mean_of(one))], axis=1)


def beyond_suspects(context: Context, label: int, known: Array, unknown: Array, to_known: Array) -> Array | None:
    """For each unknown node, whether it is nearer to the label than most cleared nodes. None unless those are suspects.

    Suspects are far nearer to the label than the unknown nodes are. A cluster of known nodes does not explain that
    if they are nearer to it than the cases are, or than they are to other known nodes. Nor does heterophily, unless
    it also holds among the unknown nodes.
    """
    cases, cleared = (known[(context.folds.known[known] == label) == side] for side in (True, False))
    if min(len(cases), len(cleared)) < 2:
        return None
    to_label = nearness(context, context.seeds[:, :, label])
    excess = to_label - to_known * to_label[unknown].sum(axis=0) / (to_known[unknown].sum(axis=0) + 1e-9)
    error = np.sqrt(sum(excess[nodes].var(axis=0) / len(nodes) for nodes in (cleared, unknown)))
    of_cleared, of_cases, of_unknown = (to_label[nodes].mean(axis=0) for nodes in (cleared, cases, unknown))
    picked = (of_cleared > _OVER_CASES * of_cases) | (excess[cleared].mean(axis=0) > _ERRORS * error + 1e-6)
    picked &= of_cleared > _OVER_UNKNOWN * of_unknown
    picked[0] = picked[0] and not _alternates(context, excess[:, 0])
    if not picked.any():
        return None
    ties = to_label[:, picked.argmax()]
    beyond: Array = ties[unknown] > np.median(ties[cleared])
    return beyond


def _alternates(context: Context, excess: Array) -> bool:
    """Whether linked unknown nodes are near different labels, as under heterophily."""
    edges, some = context.edges, slice(None, None, 1 + len(context.edges) // _MOST_EDGES)
    ends = np.stack([edges.source[some], edges.target[some]])
    sides = np.sign(excess[ends[:, (context.folds.known[ends] == NONE).all(axis=0) & (ends[0] != ends[1])]])
    sides = sides[:, sides.all(axis=0)]
    return bool(sides.shape[1] < _FEWEST_EDGES or (sides - sides.mean()).prod(axis=0).mean() < _PLAIN * sides.var())
