"""What views of memory share: graphs with borrowed edges, and labels that were once known."""

import numpy as np

from relax_core.graph import adjacency
from relax_core.graph.adjacency import Adjacency
from relax_core.learn.inputs.evidence import fix_known
from relax_core.learn.inputs.memory import Links, Past
from relax_core.learn.inputs.probabilities import agreement, scaled, softmax, sums
from relax_core.learn.stack import blend
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.fitting import minimise
from relax_core.learn.stack.view import View
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array

MEMORY_SOURCES = (
    "past edges",
    "recent edges",
    "counts",
    "counts of neighbours",
    "once known",
    "past graphs",
    "hindsight",
)
# What a node's last known label adds to its log probability, and how firmly that is held.
_ONCE_KNOWN, _FIRMNESS = 6.0, 0.15
# Beside priors it keeps this share, so that a prior that is all but certain can outweigh a past label.
_BESIDE_PRIORS = 0.6


def joined(context: Context, past: Past, borrowed: Links, weighted: bool = False) -> Adjacency:
    """Today's edges with borrowed ones. Unweighted, each of today's pairs counts as one more task."""
    today = context.edges
    keys, weight = arrays.sum_by_key(arrays.pair_keys(today.source, today.target), today.weight)
    keys = np.concatenate([keys, arrays.pair_keys(borrowed.source, borrowed.target)])
    weight = np.concatenate([weight if weighted else np.ones(len(weight)), borrowed.weight])
    keys, weight = arrays.sum_by_key(keys, weight)
    return adjacency.plain(len(past.known), *arrays.pair_ends(keys), weight)


def past_seeds(context: Context, rows: Array) -> tuple[Array, Array]:
    """Seeds from today's known labels and past ones. A hidden node's past label is hidden too."""
    folds, n, rows = context.folds, context.evidence.nodes, rows.copy()
    rows[folds.hidden] = 0
    if context.memory.pins is not None:
        fix_known(rows[n:], context.memory.pins[n:])
    seeds, fixed = folds.seeds(rows, len(rows))
    # A borrowed node has no edge today that could show that it has changed.
    fixed[n:] = sums(rows[n:]) > 0.99
    return seeds, fixed


def favour(p: Array, once_known: Array) -> None:
    """Give nodes their last known label, as sure as it is by default, where there is no other evidence to weigh."""
    rows = np.flatnonzero(once_known != NONE)
    p[rows] = softmax(np.float32(_ONCE_KNOWN) * (once_known[rows, None] == np.arange(p.shape[1])))


def trust(past: Past, own: Array) -> float:
    """From 1 down towards 0, as the counts agree with today's own labels no more than chance would.

    It needs no known label, so it notices drift where the blend cannot.
    """
    both = np.flatnonzero((own != NONE) & past.own[: len(own)].any(axis=1))
    return agreement(scaled(past.own[both]), own[both])


def with_once_known(context: Context, past: Past, logits: Array) -> View | None:
    """What nodes' own past known labels add to `logits`.

    This is fitted apart. Where the same nodes are known in every task, it would look perfect in the
    main blend, and push out the views that the unknown nodes depend on.
    """
    folds, n = context.folds, context.evidence.nodes
    has, latest = past.latest_known[:n] != NONE, past.known[:n]
    if not (has & (folds.known == NONE)).any():
        return None
    weights = np.append(1, _ONCE_KNOWN * context.trust * max(context.situation["no guesses"], _BESIDE_PRIORS))
    if len(tried := folds.hidden[has[folds.hidden]]) >= blend.FEWEST_TO_FIT / 2:
        scores = np.stack([logits[tried], latest[tried]], axis=1)
        precision = np.diag([1e6, _FIRMNESS])
        weights = minimise(scores, folds.known[tried], np.ones(len(tried)), weights, precision, np.zeros(2)).parameters
    return View("once known: label", (weights[1] * latest).astype(np.float32))
