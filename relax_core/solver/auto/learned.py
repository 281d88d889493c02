"""Views that learn from the known nodes what each label's neighbours look like, alike or not."""

import numpy as np

from relax_core.compiled import padded
from relax_core.model.arrays import Array
from relax_core.solver.auto.views import Views, root_degree, sums
from relax_core.solver.graph import Graph
from relax_core.solver.sweep import pad

# A table has labels² cells. Past this, no task has the known nodes to fill one.
MOST_LABELS = 64
_MOST_EXAMPLES = 20_000
_SWEEPS = 6


def _examples(fixed: Array) -> Array:
    known = np.flatnonzero(fixed[:, 0])
    return known[:: -(-len(known) // _MOST_EXAMPLES)]


def standard_degree(graph: Graph) -> Array:
    """The logarithm of the number of neighbours, with mean 0 and variance 1."""
    degree = np.log1p(np.diff(graph.start))
    standard: Array = ((degree - degree.mean()) / (degree.std() + 1e-6)).astype(np.float32)
    return standard


def from_degree(views: Views, graph: Graph, seeds: Array, fixed: Array, weight: float) -> None:
    """Some labels have more neighbours than others."""
    degree, at = standard_degree(graph), _examples(fixed)
    truth = seeds[at] * fixed[at, :, None]
    mean = views.folds.each(np.einsum("kfl,k->fl", truth, degree[at]) / (truth.sum(axis=0) + 3))
    views.add("no graph", "degree", mean * (degree[:, None] - mean / 2), weight)


def from_learned_tables(views: Views, graph: Graph, seeds: Array, fixed: Array) -> None:
    """Linearised belief propagation, with a table for each relation and direction that `graph` tells apart.

    Distributions are taken less their mean, else all would drift to the largest label. Overwrites `seeds`.
    """
    folds, sweeper, at = views.folds, views.sweeper(graph), _examples(fixed)
    truth, root = seeds[at] * fixed[at, :, None], root_degree(graph)[:, None, None]
    seeded = sums(seeds)
    seeds -= seeded * (seeds.sum(axis=0, dtype=np.float64) / np.maximum(seeded.sum(axis=0), 1)).astype(np.float32)
    seeds /= root

    count = truth.sum(axis=0)
    kinds = np.unique(graph.table) if len(graph.table) else [0]
    tables = np.zeros((max(kinds) + 1, folds.count, folds.labels, padded(folds.labels)), np.float32)
    for kind in kinds:
        only = graph._replace(share=graph.share * (graph.table == kind)) if len(kinds) > 1 else graph
        heard = (views.sweeper(only).mean(seeds)[at] * root[at])[..., : folds.labels]
        table = np.einsum("kfz,kfy->fzy", heard, truth)
        table -= sums(table) * (count / np.maximum(sums(count), 1))[:, None]
        # Divided by the relation's share of the edges, or a rare relation would count twice for little.
        tables[kind] = table / (count[:, None] + 5) / (np.mean(graph.table == kind) if len(kinds) > 1 else 1)
    strength = np.linalg.norm(tables.astype(np.float64), 2, axis=(2, 3)).max(axis=0)
    tables = pad(tables * (0.9 / np.maximum(strength, 1e-9))[:, None, None])

    now, spare = sweeper.through(seeds, tables), None
    for _ in range(views.limit(_SWEEPS) - 1):
        now += seeds
        now, spare = sweeper.through(now, tables, spare), now
    views.add("learned tables", "spread", folds.read(now) * (20 * root[:, 0]), 0.0)


def from_corrections(views: Views, graph: Graph, prior: Array, seeds: Array, fixed: Array) -> None:
    """A ridge regression of the known labels on their neighbourhoods: alone, and as what priors get wrong."""
    folds, sweeper, at = views.folds, views.sweeper(graph), _examples(fixed)
    labels, root = folds.labels, root_degree(graph)[:, None, None]
    near = sweeper.mean(seeds)
    degree = np.broadcast_to(0.3 * standard_degree(graph)[:, None, None], (*fixed.shape, 1))
    blocks = [
        degree,
        near,
        sweeper.mean(seeds / root) * root,
        sweeper.mean(near),
        np.broadcast_to(prior[:, None], (*fixed.shape, labels)),
    ]
    for name, used, base in (("neighbours", blocks[:3], 0), ("correction", blocks, prior[at])):
        scores = np.zeros((graph.nodes, labels), np.float32)
        for copy in range(folds.count):
            seen, read = fixed[at, copy], folds.copy == copy
            if not seen.any():
                continue
            x = np.concatenate([block[at[seen], copy, :labels] for block in used], axis=1, dtype=np.float64)
            centre, target = x.mean(axis=0), (seeds[at, copy, :labels] - base)[seen]
            x -= centre
            gram = np.einsum("ka,kb->ab", x, x)
            ridge = (3 * np.trace(gram) / len(x) + 1e-6) * np.eye(len(gram))
            slope = 6 * np.linalg.solve(gram + ridge, np.einsum("ka,kl->al", x, target))
            features = np.concatenate([block[read, copy, :labels] for block in used], axis=1)
            scores[read] = np.einsum("ka,al->kl", features - centre.astype(np.float32), slope.astype(np.float32))
        views.add("learned tables", name, scores, 0.1 * min(len(at) / 100, 1))
