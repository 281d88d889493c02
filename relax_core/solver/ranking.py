"""Ranks nodes when only one label is known, as with a list of confirmed fraud.

A random walk from the known nodes finds their neighbourhood, but favours hubs. How far to correct for
that, and how far to walk, is fitted by telling hidden known nodes from the unknown ones.
"""

import numpy as np

from relax_core.model.arrays import NONE, Array
from relax_core.solver import blend, remembered
from relax_core.solver.context import Context
from relax_core.solver.fitting import minimise
from relax_core.solver.kernels.adjacency import Adjacency
from relax_core.solver.rows import FLOOR

_MOST_UNKNOWN = 5000
_SWEEPS = 36
# The share of its mass that the long walk, and the short one, keeps with each step.
_LONG, _SHORT = 0.95, 0.6
# For degree, each walk's logarithm and its log1p, and a constant: the default weight, its precision, and its least.
_DEFAULT = np.array([0.3, 1.0, 0.3, 0.2, 0.2, 0.0])
_PRECISION, _LOWEST = np.diag([10.0] * 5 + [1e-3]), np.array([-1, 0.1, 0, 0, 0, -np.inf])
# Orders the nodes that are too far for the rest to tell apart.
_FAR_WEIGHT = 0.01


def ranked_label(context: Context) -> int | None:
    """The label that the task ranks by, if it is all that is known."""
    present, rank = np.flatnonzero(context.all_counts), context.evidence.task.header.options.rank
    return int(present[0]) if len(present) == 1 and context.evidence.labels[present[0]] == rank else None


def chances(context: Context, label: int) -> Array:
    """For each node a number from 0 to 1 that rises with its chance of the label. Only the order holds."""
    if (past := context.memory.past) is None:
        return _from_walks(context, context.graph, context.seeds, label)
    seeds, _ = remembered.past_seeds(context, past.known)
    return _from_walks(context, remembered.joined(context, past, past.links), seeds, label)


def _from_walks(context: Context, graph: Adjacency, seeds: Array, label: int) -> Array:
    folds, n = context.folds, context.evidence.nodes
    degree = np.maximum(graph.degree / (graph.degree.mean() or 1), 1e-9).astype(np.float32)
    # Each copy's walk starts with the same mass, so that hidden and unknown nodes can be compared.
    seeds = seeds * (graph.nodes / np.maximum(seeds[:, :, label].sum(axis=0), 1e-9))[:, None].astype(np.float32)
    long, short = (
        folds.read(context.on(graph).spread(seeds / scale[:, None, None], keep, _SWEEPS))[:, label] * (1 - keep)
        for keep, scale in ((_LONG, np.sqrt(degree)), (_SHORT, degree))
    )
    walks = [form for walk in (long, short) for form in (np.log(walk + FLOOR), np.log1p(walk))]
    x = np.stack([np.log(degree[:n] + FLOOR), *walks, np.ones(n, np.float32)], axis=1)

    weights, unknown = _DEFAULT, np.flatnonzero(folds.known == NONE)
    if (enough := len(folds.hidden) >= blend.FEWEST_TO_FIT) and len(unknown):
        tried = np.concatenate([folds.hidden, unknown[:: -(-len(unknown) // _MOST_UNKNOWN)]])
        scores, is_unknown = np.stack([x[tried], np.zeros_like(x[tried])], axis=2), folds.known[tried] == NONE
        weights = minimise(scores, is_unknown, np.ones(len(tried)), weights, _PRECISION, _LOWEST).parameters
    reach = np.log(long + 1e-30, dtype=np.float64)
    score = np.einsum("nv,v->n", x[:, :-1].astype(np.float64), weights[:-1]) + _FAR_WEIGHT * reach
    # Centred on the known nodes, so that a node that looks like one of them has ½.
    centre = np.median(score[folds.hidden]) if enough else score.max()
    return np.where(reach > np.log(2e-30), 1 / (1 + np.exp(centre - score)), 0).astype(np.float32)
