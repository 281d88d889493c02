"""A small task that holds one node several times, each time without some of its neighbours."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.explain.links import NodeEdges
from relax_core.graph.states import PackedStates, StateLayout
from relax_core.learn.inputs.evidence import Evidence
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import EdgeColumns
from relax_core.task.task import Edges, TaskArrays

_MOST_ROWS = 200  # of the input, for one edge
# Of the lightest edge. Today's graph then hardly has a past link, and the graph of past edges reads no weight.
_PAST_WEIGHT = 1e-3


class Star(NamedTuple):
    """A node, which comes first, and those of its neighbours that the model is asked about."""

    ids: pl.Series
    at: Array  # each one's position in the task, or NONE
    known: Array  # positions in the evidence's labels
    edges: NodeEdges  # `other` is a position in `ids`; `edge` is NONE for a link that only past tasks had
    is_whole: bool  # If not, the node's stored state stands for the neighbours that are left out


class Variants(NamedTuple):
    task: TaskArrays  # The node's copies come first
    states: PackedStates
    asked: Array  # (n,) bool: those that are scored anew


def variants(
    evidence: Evidence, star: Star, kept: Array, labels: Sequence[str], layout: StateLayout, states: PackedStates
) -> Variants:
    """`kept` is (variants, star) bool. Each variant has its own neighbours, so that none affects another."""
    task, (origin, variant) = evidence.task, np.nonzero(kept.T)
    place = np.full(kept.shape, NONE, np.int32)
    place[variant, origin] = np.arange(len(origin))

    state_of = np.full(len(star.ids), NONE)
    state_of[states.node] = np.arange(len(states.node))
    has = np.flatnonzero(state_of[origin] != NONE)
    values, asked = states.values[state_of[origin[has]]], (origin == 0) | (state_of[origin] == NONE)
    if star.is_whole and state_of[0] != NONE:  # With no stored degree, its stored means count for nothing.
        values[: len(kept), _degrees(layout)] = 0

    rows, prior = np.where(asked, star.at[origin], NONE), None
    if evidence.prior is not None:
        prior = np.zeros((len(rows), len(labels)), np.float32)
        prior[:, arrays.positions(evidence.labels, labels)] = evidence.prior[rows]
        prior[(rows == NONE) | ~evidence.has_prior[rows]] = np.nan
    known = arrays.translate(star.known, arrays.positions(evidence.labels, labels))[origin]
    known[: len(kept)] = NONE
    edges, forward, edge_columns = _edges(task, star, place)
    small = TaskArrays(
        id=task.id,
        header=task.header.model_copy(update={"kb": None}),
        digest="",
        ids=arrays.take(star.ids, origin),
        order=np.arange(len(origin), dtype=np.int32),
        labels=tuple(labels),
        known=known,
        prior=prior,
        relations=task.relations,
        edges=edges,
        forward=forward,
        columns=task.columns.take(rows),
        edge_columns=edge_columns,
        kinds=task.kinds and task.kinds.take(star.at[origin]),
        input_options=task.input_options,
    )
    return Variants(small, PackedStates(has, values), asked)


def _degrees(layout: StateLayout) -> Array:
    """Which of a packed state's columns hold the node's degree in some graph."""
    found = np.zeros(layout.width, bool)
    for id, columns in layout.columns.items():
        found[columns] = id.endswith(".degree")
    return np.asarray(found[layout.stored])


def _edges(task: TaskArrays, star: Star, place: Array) -> tuple[Edges, Array | None, EdgeColumns | None]:
    variant, link = np.nonzero(place[:, star.edges.other] != NONE)
    edge, own, other = star.edges.edge[link], place[variant, 0], place[variant, star.edges.other[link]]
    is_today = edge != NONE

    def of_edges(values: Array, otherwise: float) -> Array:
        found = np.full(len(edge), otherwise, values.dtype)
        found[is_today] = values[edge[is_today]]
        return found

    relation = of_edges(task.edges.relation, 0)
    weight = of_edges(
        task.edges.weight, _PAST_WEIGHT * (task.edges.weight[edge[is_today]].min() if is_today.any() else 1)
    )
    comes_in = of_edges(task.edges.target, NONE) == star.at[0]
    # An edge with no relation has to run from its lower node, which is now always the copy.
    turned, comes_in = comes_in & (relation == 0), comes_in & (relation != 0)
    source, target = np.where(comes_in, other, own), np.where(comes_in, own, other)
    order = np.lexsort((relation, target, source))
    edges, forward = Edges(source[order], target[order], weight[order], relation[order]), None
    if task.forward is not None:
        forward = of_edges(task.forward, 0.5)
        forward = np.where(turned, 1 - forward, forward)[order]
    return edges, forward, task.edge_columns and _rows(task.edge_columns, edge[order], turned[order])


def _rows(given: EdgeColumns, edge: Array, turned: Array) -> EdgeColumns | None:
    new, rows = rows_of_edges(given, edge, _MOST_ROWS)
    found = dataclasses.replace(given, edge=new.astype(np.int32), backward=given.backward[rows] ^ turned[new])
    return dataclasses.replace(found, columns=columns) if (columns := given.columns.take(rows)) else None


def rows_of_edges(given: EdgeColumns, edges: Array, most: int | None = None) -> tuple[Array, Array]:
    """The input's rows of some edges: for each, the position of its edge among those, and its own."""
    first, end = (given.edge.searchsorted(edges.astype(given.edge.dtype), side) for side in ("left", "right"))
    counts = end - first if most is None else np.minimum(end - first, most)
    which = np.repeat(np.arange(len(edges)), counts)
    return which, (first - np.cumsum(counts) + counts)[which] + np.arange(len(which))
