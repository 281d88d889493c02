"""The views that rest on memory: borrowed edges, counts, and labels that were once known."""

from typing import Any

import numpy as np

from relax_core.model import arrays
from relax_core.model.arrays import NONE, Array
from relax_core.model.task import Edges
from relax_core.solver import graph as graphs
from relax_core.solver.auto import blend
from relax_core.solver.auto.folds import Folds
from relax_core.solver.auto.views import View, Views, agreement, logs, scaled, sums
from relax_core.solver.evidence import fix_known
from relax_core.solver.memory import Links, Past

MEMORY_SOURCES = ("past edges", "recent edges", "counts", "counts of neighbours", "once known")


def joined(nodes: int, today: Edges, borrowed: Links, weighted: bool) -> graphs.Graph:
    """Today's edges with borrowed ones. Unweighted, each of today's pairs counts as one more task."""
    keys, weight = arrays.sum_by_key(arrays.pair_keys(today.source, today.target), today.weight)
    keys = np.concatenate([keys, arrays.pair_keys(borrowed.source, borrowed.target)])
    keys, weight = arrays.sum_by_key(
        keys, np.concatenate([weight if weighted else np.ones(len(weight)), borrowed.weight])
    )
    return graphs.plain(nodes, *arrays.pair_ends(keys), weight)


def once_known(past: Past) -> tuple[Array, Array]:
    """Each node's share of past known labels, and the latest of them (or that share again)."""
    share = scaled(past.known.copy())
    latest = share.copy()
    fix_known(latest, past.latest_known)
    return share, latest


def past_seeds(folds: Folds, rows: Array, pins: Array) -> tuple[Array, Array]:
    """Seeds from today's known labels and past ones. A hidden node's past label is hidden too."""
    n, rows = len(folds.known), rows.copy()
    rows[folds.hidden] = 0
    fix_known(rows[n:], pins[n:])
    seeds, fixed = folds.seeds(rows, len(rows))
    # A borrowed node has no edge today that could show that it has changed.
    fixed[n:] = sums(rows[n:]) > 0.99
    return seeds, fixed


def guesses(counts: Array) -> Array:
    """C / (ΣC + 1): a node's own history, which tasks about other nodes do not dilute."""
    found: Array = counts / (sums(counts) + 1)
    return found


def from_counts(views: Views, past: Past, weight: float) -> None:
    n, labels = len(views.heard), views.folds.labels
    views.heard |= past.own[:n].any(axis=1) | past.known[:n].any(axis=1)
    # A label that was once known says more than any count. Hidden nodes stand for those that never were.
    needed = ~past.known[:n].any(axis=1) | (views.folds.copy > 0)
    for name, counts in (("all", past.own), ("recent", past.recent_own)):
        views.add("counts", name, logs(guesses(counts[:n]), 1 / labels) * needed[:, None], weight)


def trust(past: Past, own: Array) -> float:
    """From 1 down to 0, as the counts agree with today's own labels no more than chance would.

    It needs no known label, so it notices drift where the blend cannot.
    """
    both = np.flatnonzero((own != NONE) & past.own[: len(own)].any(axis=1))
    return agreement(scaled(past.own[both]), own[both])


def with_once_known(logits: Array, folds: Folds, past: Past, say: float) -> View | None:
    """What nodes' own past known labels add to `logits`.

    This is fitted apart. Where the same nodes are known in every task, it would look perfect in the
    main blend, and push out the views that the unknown nodes depend on.
    """
    n = len(folds.known)
    has: Any = past.known[:n].any(axis=1)
    if not (has & (folds.known == NONE)).any():
        return None
    share, latest = (rows[:n] for rows in once_known(past))
    weights = np.array([1.0, 2 * say, 4 * say])
    if len(tried := folds.hidden[has[folds.hidden]]) >= blend.FEWEST_TO_FIT / 2:
        scores, precision = np.stack([logits[tried], share[tried], latest[tried]], axis=1), np.diag([1e6, 0.3, 0.3])
        weights = blend.minimise(scores, folds.known[tried], np.ones(len(tried)), weights, precision, np.zeros(3))[0]
    return View("once known", (weights[1] * share + weights[2] * latest).astype(np.float32), 1.0)
