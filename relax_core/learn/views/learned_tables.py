"""Neighbours may differ: linearised belief propagation, through tables estimated from the known nodes.

Each type of edge has a table. Distributions are taken less their mean, else all would drift to the largest label.
"""

import numpy as np

from relax_core.compiled import padded
from relax_core.graph import adjacency
from relax_core.graph.propagation import Propagator
from relax_core.graph.sweep import aligned, pad
from relax_core.learn.inputs.probabilities import sums
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.scores import NEIGHBOURS, Scores, Source
from relax_core.learn.stack.view import Stage, View
from relax_core.task.arrays import FEW_ROWS, Array

_SWEEPS = 6
_MOST_EXAMPLES = 20_000
# A label's row of a table is shrunk as if this many more of its nodes had shown nothing.
_SHRINKING = 5
# The strongest table's norm. Under 1, so that the sweeps converge.
_STRENGTH = 0.9
# Brings the scores to about the size of log probabilities.
_SCALE = 20


class LearnedTables(View):
    """It has no default weight: it is noise unless neighbours differ, which only known labels can show."""

    id, source, stage = "learned_tables.spread", Source("learned tables", NEIGHBOURS), Stage.LABELS

    def fit(self, context: Context) -> Scores | None:
        if not (context.learnable and len(context.edges)):
            return None
        graph, known = _typed(context), np.flatnonzero(context.fixed[:, 0])
        counts = context.seeds[known].sum(axis=0)
        shares = counts / np.maximum(sums(counts), 1)
        seeds = _centred(context, graph, shares)
        tables = _estimated(context, graph, seeds, known[:: -(-len(known) // _MOST_EXAMPLES)])
        # Where all labels are most like themselves, spreading has said it. A large graph is spared the sweeps.
        alike = not context.types and (tables[0, 0].argmax(axis=1) == np.arange(tables.shape[2])).all()
        if alike and context.is_expensive(graph):
            return None
        return Scores(_propagated(context, graph, seeds, tables), predictor=(shares[:1], tables[:, :1].copy()))

    def predict(self, context: Context, predictor: tuple[Array, Array]) -> Scores:
        (shares, tables), graph = predictor, _typed(context)
        # The kernel checks no index, so the tables must have this shape, and be float32.
        types, labels = context.types.seen if context.types else 1, context.folds.labels
        tables = pad(tables.reshape(types + 1, 1, labels, padded(labels)))
        return Scores(_propagated(context, graph, _centred(context, graph, shares), tables))


def _typed(context: Context) -> Propagator:
    if not (types := context.types):
        return context.graph
    return context.on("graph", adjacency.typed(context.evidence.nodes, context.edges, types.at_source, types.at_target))


def _known(context: Context) -> Array | slice:
    """The rows that may have a seed. Picking them out of a few would take longer than using all."""
    return slice(None) if len(context.fixed) <= FEW_ROWS else np.flatnonzero(context.fixed[:, 0])


def _centred(context: Context, graph: Propagator, shares: Array) -> Array:
    known, seeds = _known(context), aligned(context.seeds.shape)
    truth = context.seeds[known]
    seeds[known] = (truth - sums(truth) * shares) / graph.root_degree[known]
    return seeds


def _propagated(context: Context, graph: Propagator, seeds: Array, tables: Array) -> Array:
    known, now, spare = _known(context), graph.through(seeds, tables, "tables"), None
    for _ in range(context.monitor.allowed(_SWEEPS) - 1):
        now[known] += seeds[known]
        now, spare = graph.through(now, tables, "tables", spare), now
    scores: Array = context.folds.read(now) * (_SCALE * graph.root_degree[:, 0])
    return scores


def _estimated(context: Context, graph: Propagator, seeds: Array, at: Array) -> Array:
    """tables[type, fold, z, y]: how much more than usual a known node of label y has neighbours of label z.

    The last is empty, for a type that only later edges have.
    """
    labels, truth, slots = context.folds.labels, context.seeds[at], graph.graph
    count, shares = truth.sum(axis=0), np.bincount(slots.table) / len(slots.table) if len(slots.table) else [1]
    tables = np.zeros((len(shares) + 1, context.folds.count, labels, padded(labels)), np.float32)
    for type, share in enumerate(shares):
        only = graph
        if len(slots.table):
            only = Propagator(slots._replace(share=slots.share * (slots.table == type)), context.monitor)
        table = np.einsum("kfz,kfy->fzy", (only.mean(seeds)[at] * graph.root_degree[at])[..., :labels], truth)
        table -= sums(table) * (count / np.maximum(sums(count), 1))[:, None]
        # Divided by the type's share of the edges, or a rare type would count twice for little.
        tables[type] = table / (count[:, None] + _SHRINKING) / share
    strength = np.linalg.norm(tables[:-1].astype(np.float64), 2, axis=(2, 3)).max(axis=0)
    return pad(tables * (_STRENGTH / np.maximum(strength, 1e-9))[:, None, None])


VIEWS = [LearnedTables()]
