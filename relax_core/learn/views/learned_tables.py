"""Neighbours may differ: linearised belief propagation, through tables estimated from the known nodes.

Each type of edge has a table. Distributions are taken less their mean, else all would drift to the largest label.
"""

from collections.abc import Iterator

import numpy as np

from relax_core.compiled import padded
from relax_core.graph import adjacency
from relax_core.graph.adjacency import Adjacency
from relax_core.graph.sweep import pad
from relax_core.learn.inputs.probabilities import sums
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.spreading import root_degree
from relax_core.learn.stack.view import Stage, View
from relax_core.task.arrays import Array

STAGE = Stage.LABELS
_SWEEPS = 6
_MOST_EXAMPLES = 20_000
# A label's row of a table is shrunk as if this many more of its nodes had shown nothing.
_SHRINKING = 5
# The strongest table's norm. Under 1, so that the sweeps converge.
_STRENGTH = 0.9
# Brings the scores to about the size of log probabilities.
_SCALE = 20


def views(context: Context) -> Iterator[View]:
    if not (context.learnable and len(context.edges)):
        return
    graph, types = context.graph, context.types
    if types:
        graph = adjacency.typed(graph.nodes, context.edges, types.at_source, types.at_target)
    root, known = root_degree(graph)[:, None, None], np.flatnonzero(context.fixed[:, 0])
    truth, seeds = context.seeds[known], np.zeros_like(context.seeds)
    shares = truth.sum(axis=0) / np.maximum(sums(truth.sum(axis=0)), 1)
    seeds[known] = (truth - sums(truth) * shares) / root[known]
    tables = _estimated(context, graph, seeds, known[:: -(-len(known) // _MOST_EXAMPLES)], root)
    # Where all labels are most like themselves, spreading has said it. A large graph is spared the sweeps.
    if context.is_expensive(graph) and not types and (tables[0, 0].argmax(axis=1) == np.arange(tables.shape[2])).all():
        return

    propagator = context.on(graph)
    now, spare = propagator.through(seeds, tables), None
    for _ in range(context.monitor.allowed(_SWEEPS) - 1):
        now[known] += seeds[known]
        now, spare = propagator.through(now, tables, spare), now
    yield View("learned tables: spread", context.folds.read(now) * (_SCALE * root[:, 0]))


def _estimated(context: Context, graph: Adjacency, seeds: Array, at: Array, root: Array) -> Array:
    """tables[type, fold, z, y]: how much more than usual a known node of label y has neighbours of label z."""
    labels, truth = context.folds.labels, context.seeds[at]
    count, shares = truth.sum(axis=0), np.bincount(graph.table, minlength=1) / max(len(graph.table), 1)
    tables = np.zeros((len(shares), context.folds.count, labels, padded(labels)), np.float32)
    for kind, share in enumerate(shares if len(graph.table) else [1]):
        only = graph._replace(share=graph.share * (graph.table == kind)) if len(graph.table) else graph
        table = np.einsum("kfz,kfy->fzy", (context.on(only).mean(seeds)[at] * root[at])[..., :labels], truth)
        table -= sums(table) * (count / np.maximum(sums(count), 1))[:, None]
        # Divided by the type's share of the edges, or a rare type would count twice for little.
        tables[kind] = table / (count[:, None] + _SHRINKING) / share
    strength = np.linalg.norm(tables.astype(np.float64), 2, axis=(2, 3)).max(axis=0)
    return pad(tables * (_STRENGTH / np.maximum(strength, 1e-9))[:, None, None])
