"""Orders nodes by how much checking each would teach."""

import numpy as np

from relax_core.task.arrays import Array
from relax_core.task.result import ResultArrays
from relax_core.task.task import Edges

# A verdict settles some of its neighbours' doubt, so each of them then keeps this share of its worth.
_BESIDE_A_VERDICT = 0.5
# So many are picked one by one, from so many candidates. The rest follow by their worth alone.
_PICKED, _CANDIDATES = 1000, 10_000


def most_telling(edges: Edges, result: ResultArrays) -> Array:
    """A node's worth is its doubt, times the doubt that its label would reach: its own, and its share of each
    neighbour's. Doubt is 1 less the lead of the likeliest label over the next.
    """
    # Sorted, so that a tie goes by the ids and not by the order of the input.
    listed, n = np.sort(result.order[~result.known[result.order]]), len(result.ids)
    if len(result.labels) < 2:
        return listed
    two = np.partition(result.probabilities, -2, axis=1)
    doubt = np.where(result.known, 0, 1 - two[:, -1] + two[:, -2]).astype(np.float64)
    ends = (edges.source, edges.target), (edges.target, edges.source)
    degree = sum(np.bincount(node, edges.weight, n) for node, _ in ends)
    share = doubt / np.maximum(degree, 1e-300)
    worth = doubt * (doubt + sum(np.bincount(node, edges.weight * share[other], n) for node, other in ends))
    listed = listed[np.argsort(-worth[listed], kind="stable")]
    picked = _spread_out(listed[:_CANDIDATES], worth, edges)
    return np.concatenate([listed[picked], np.delete(listed, picked)])


def _spread_out(candidates: Array, worth: Array, edges: Edges) -> Array:
    """Positions among the candidates, picked so that few are each other's neighbours."""
    at = np.full(len(worth), -1, np.int32)
    at[candidates] = np.arange(len(candidates))
    source, target = at[edges.source], at[edges.target]
    among = (source >= 0) & (target >= 0)
    node, other = np.append(source[among], target[among]), np.append(target[among], source[among])
    order = np.argsort(node)
    starts, other = node[order].searchsorted(np.arange(len(candidates) + 1)), other[order]
    left, picked = worth[candidates], np.empty(min(_PICKED, len(candidates)), np.intp)
    for k in range(len(picked)):
        picked[k] = best = left.argmax()
        left[other[starts[best] : starts[best + 1]]] *= _BESIDE_A_VERDICT
        left[best] = -np.inf
    return picked
