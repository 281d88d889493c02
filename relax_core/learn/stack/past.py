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
from relax_core.task.task import Edges

EARLIER_LINKS, EARLIER_LABELS = "its links over all tasks so far", "its labels in earlier tasks"
ONCE_KNOWN = Source("once known", EARLIER_LABELS, is_memory=True)
# What a node's last known label adds to its log probability, and how firmly that is held.
_ONCE_KNOWN, _FIRMNESS = 6.0, 0.15
# Beside priors it keeps this share, so that a prior that is all but certain can outweigh a past label.
_BESIDE_PRIORS = 0.6
# A change in the share of edges between like labels counts from so many standard errors, if those are so small.
_ERRORS_OF_A_CHANGE, _LARGEST_ERROR = 2, 0.025
_Pairs = tuple[Array, Array]  # sorted, distinct keys of pairs, and their weights


def past_graph(context: Context) -> Propagator:
    """Today's edges with borrowed ones, weighted by the number of tasks that had each pair."""
    return context.shared("past graph", lambda: _graph(context, PAST_EDGES, _ever_linked(context)), keep=True)


def recent_graph(context: Context) -> Propagator:
    past = context.memory.past
    return _graph(context, "recent_edges", _joined(_pairs(context.edges), _pairs(past.recent_links) if past else None))


def has_recent_graph(context: Context) -> bool:
    """Where sweeps are expensive, only if recent edges join like labels more often than all past ones do."""
    if not (past := context.memory.past) or not context.is_expensive(context.graph):
        return True

    def compared() -> bool:
        known = context.last_known()
        (recent, one), (ever, other) = (_share_alike(links, known) for links in (past.recent_links, past.links))
        error = np.sqrt(one + other)
        return bool(error > _LARGEST_ERROR or recent - ever > _ERRORS_OF_A_CHANGE * error)

    return context.shared("changed", compared, keep=True)


def _share_alike(links: Links, known: Array) -> tuple[float, float]:
    """Of the weight of the links between known nodes; and a bound on its variance."""
    is_known = known != NONE
    at = np.flatnonzero(is_known[links.source] & is_known[links.target])
    if not len(at):
        return 0, 1
    weight = links.weight[at] / links.weight[at].sum()
    return weight[known[links.source[at]] == known[links.target[at]]].sum(), np.square(weight).sum() / 4


def _ever_linked(context: Context) -> Links:
    past, today = context.memory.past, _pairs(context.edges)
    today[1][:] = 1
    if not past or has_recent_graph(context):
        return _joined(today, _pairs(past.links) if past else None)
    # Recent edges that get no graph of their own count here, each as of one task.
    keys = arrays.pair_keys(past.links.source, past.links.target)
    both = arrays.distinct(np.append(keys, arrays.pair_keys(past.recent_links.source, past.recent_links.target)))
    weight, repeated = np.ones(len(both)), past.links.weight != 1
    weight[both.searchsorted(keys[repeated])] = past.links.weight[repeated]
    return _joined(today, (both, weight))


def _pairs(edges: Edges | Links) -> _Pairs:
    return arrays.sum_by_key(arrays.pair_keys(edges.source, edges.target), edges.weight)


def _joined(today: _Pairs, borrowed: _Pairs | None) -> Links:
    """It changes today's weights."""
    keys, weight = today
    if borrowed:
        (more, added), at = borrowed, arrays.find(borrowed[0], keys)
        again = np.flatnonzero(at != NONE)
        weight[at[again]] += added[again]
        keys, weight = np.append(keys, np.delete(more, again)), np.append(weight, np.delete(added, again))
    return Links(*arrays.pair_ends(keys), weight)


def _graph(context: Context, id: str, links: Links) -> Propagator:
    past = context.memory.past
    return context.on(id, adjacency.plain(len(past.known) if past else context.evidence.nodes, *links))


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
