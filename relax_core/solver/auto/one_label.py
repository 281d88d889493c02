"""Ranks nodes when only one label is known, as with a list of confirmed fraud.

A random walk from the known nodes finds their neighbourhood, but favours hubs. How far to correct for
that, and how far to walk, is fitted by telling hidden known nodes from the unknown ones.
"""

import numpy as np

from relax_core.model.arrays import NONE, Array
from relax_core.solver.auto import blend
from relax_core.solver.auto.views import SWEEPS, Views
from relax_core.solver.graph import Graph

_MOST_UNKNOWN = 5000


def chances(views: Views, graph: Graph, seeds: Array, label: int) -> Array:
    """For each node a number from 0 to 1 that rises with its chance of the label. Only the order holds."""
    folds, n = views.folds, len(views.heard)
    degree = np.maximum(graph.degree / (graph.degree.mean() or 1), 1e-9).astype(np.float32)
    # Each copy's walk starts with the same mass, so that hidden and unknown nodes can be compared.
    seeds = seeds * (graph.nodes / np.maximum(seeds[:, :, label].sum(axis=0), 1e-9))[:, None].astype(np.float32)
    features = [np.log(degree[:n] + 0.01)]
    for keep, start in ((0.95, seeds / np.sqrt(degree)[:, None, None]), (0.6, seeds / degree[:, None, None])):
        walk = folds.read(views.sweeper(graph).spread(start, keep, views.limit(3 * SWEEPS)))[:, label] * (1 - keep)
        features += [np.log(walk + 0.01), np.log1p(walk)]
        if keep > 0.9:
            reach = np.log(walk + 1e-30, dtype=np.float64)
    x = np.stack([*features, np.ones(n, np.float32)], axis=1)

    weights, unknown = np.array([0.3, 1.0, 0.3, 0.2, 0.2, 0.0]), np.flatnonzero(folds.known == NONE)
    if len(folds.hidden) >= blend.FEWEST_TO_FIT and len(unknown):
        tried = np.concatenate([folds.hidden, unknown[:: -(-len(unknown) // _MOST_UNKNOWN)]])
        scores = np.stack([x[tried], np.zeros_like(x[tried])], axis=2)
        precision, lowest = np.diag([10.0] * 5 + [1e-3]), np.array([-1, 0.1, 0, 0, 0, -np.inf])
        weights = blend.minimise(scores, folds.known[tried] == NONE, np.ones(len(tried)), weights, precision, lowest)[0]
    score = np.einsum("nv,v->n", x[:, :-1].astype(np.float64), weights[:-1]) + 0.01 * reach
    # Centred on the known nodes, so that a node that looks like one of them has ½.
    centre = np.median(score[folds.hidden]) if len(folds.hidden) >= blend.FEWEST_TO_FIT else score.max()
    return np.where(reach > np.log(2e-30), 1 / (1 + np.exp(centre - score)), 0).astype(np.float32)
