"""What views of memory share: graphs with borrowed edges, past examples, and labels that were once known."""

from functools import lru_cache

import numpy as np

from relax_core.graph import adjacency
from relax_core.graph.propagation import Propagator
from relax_core.learn.inputs.evidence import fix_known
from relax_core.learn.inputs.memory import Links, Past
from relax_core.learn.inputs.probabilities import agreement, scaled, softmax, sums
from relax_core.learn.stack import blend
from relax_core.learn.stack.context import PAST_EDGES, Context
from relax_core.learn.stack.fitting import minimise
from relax_core.learn.stack.scores import Scores, Source, When
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array

EARLIER_LINKS, EARLIER_LABELS = "its links over all tasks so far", "its labels in earlier tasks"
ONCE_KNOWN = Source("once known", EARLIER_LABELS, is_memory=True)
# What a node's last known label adds to its log probability, and how firmly that is held.
_ONCE_KNOWN, _FIRMNESS = 6.0, 0.15
# Beside priors it keeps this share, so that a prior that is all but certain can outweigh a past label.
_BESIDE_PRIORS = 0.6


def past_graph(context: Context) -> Propagator:
    """Today's edges with borrowed ones, weighted by the number of tasks that had each pair."""
    past = context.memory.past
    return context.shared(
        "past graph", lambda: _joined(context, PAST_EDGES, past.links if past else None, False), keep=True
    )


def recent_graph(context: Context) -> Propagator:
    past = context.memory.past
    return _joined(context, "recent_edges", past.recent_links if past else None, True)


def _joined(context: Context, id: str, borrowed: Links | None, weighted: bool) -> Propagator:
    today, past = context.edges, context.memory.past
    keys, weight = arrays.sum_by_key(arrays.pair_keys(today.source, today.target), today.weight)
    if not weighted:
        weight[:] = 1
    if borrowed:
        more, added = arrays.sum_by_key(arrays.pair_keys(borrowed.source, borrowed.target), borrowed.weight)
        is_new = (at := arrays.find(more, keys)) == NONE
        weight[at[~is_new]] += added[~is_new]
        keys, weight = np.append(keys, more[is_new]), np.append(weight, added[is_new])
    return context.on(
        id, adjacency.plain(len(past.known) if past else context.evidence.nodes, *arrays.pair_ends(keys), weight)
    )


def past_seeds(context: Context, rows: Array | None) -> tuple[Array, Array]:
    """Seeds from today's known labels and past ones. A hidden node's past label is hidden too."""
    if rows is None:
        return context.seeds, context.fixed
    folds, n, rows = context.folds, context.evidence.nodes, rows.copy()
    rows[folds.hidden] = 0
    if context.memory.pins is not None:
        fix_known(rows[n:], context.memory.pins[n:])
    seeds, fixed = folds.seeds(rows, len(rows))
    # A borrowed node has no edge today that could show that it has changed.
    fixed[n:] = sums(rows[n:]) > 0.99
    return seeds, fixed


def labelled_examples(context: Context) -> Array:
    """Rows of the past examples that have a label, and share most of today's columns. None is of a hidden node."""
    none, task = np.empty(0, np.intp), context.task
    if not (examples := context.memory.examples) or not (task.columns or task.edge_columns):
        return none
    own = {each.id for each in context.transferable if each.origin and each.origin.of in ("node", "edges")}
    alike = [2 * len(own.intersection(sample.inputs)) > len(own) for sample in examples.samples]
    usable = np.repeat(alike, [len(sample.node) for sample in examples.samples]) & (examples.label != NONE)
    rows = np.flatnonzero(usable & ~np.isin(examples.node, context.folds.hidden))
    return rows if len(rows) >= blend.FEWEST_TO_FIT and len(np.unique(examples.label[rows])) > 1 else none


def favour(p: Array, once_known: Array) -> None:
    """Give nodes their last known label, as sure as it is by default, where there is no other evidence to weigh."""
    rows = (once_known != NONE).nonzero()[0]
    p[rows] = _favouring(p.shape[1]).take(once_known[rows], axis=0)


@lru_cache(4)
def _favouring(labels: int) -> Array:
    return softmax(np.float32(_ONCE_KNOWN) * np.eye(labels, dtype=np.float32))


def trust(past: Past, own: Array) -> float:
    """From 1 down towards 0, as the counts agree with today's own labels no more than chance would.

    It needs no known label, so it notices drift where the blend cannot.
    """
    both = np.flatnonzero((own != NONE) & past.own[: len(own)].any(axis=1))
    return agreement(scaled(past.own[both]), own[both])


def once_known(context: Context) -> Scores | None:
    """What nodes' own past known labels add to the blend's logits.

    This is fitted apart. Where the same nodes are known in every task, it would look perfect in the
    main blend, and push out the views that the unknown nodes depend on.
    """
    folds, n, past = context.folds, context.evidence.nodes, context.memory.past
    if past is None or not ((has := past.latest_known[:n] != NONE) & (folds.known == NONE)).any():
        return None
    # Verdicts in tasks without dates have no order: each held in its own task. Elsewhere the latest replaces the rest.
    is_unordered = context.task.header.options.verdicts and context.task.time is None
    given = scaled(past.times_known[:n] * has[:, None]) if is_unordered else past.known[:n]
    weights = np.append(1, _ONCE_KNOWN * context.trust * max(context.situation[When.NO_GUESSES], _BESIDE_PRIORS))
    if len(tried := folds.hidden[has[folds.hidden]]) >= blend.FEWEST_TO_FIT / 2:
        scores, precision = np.stack([context.logits(tried), given[tried]], axis=1), np.diag([1e6, _FIRMNESS])
        weights = minimise(scores, folds.known[tried], np.ones(len(tried)), weights, precision, np.zeros(2)).parameters
    return Scores((weights[1] * given).astype(np.float32), source=ONCE_KNOWN)
