"""A small task that holds some nodes several times, each time without some of their neighbours."""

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


class Copies(NamedTuple):
    """One star's part of the task. The node's own copies come first."""

    ids: Array
    at: Array  # in the whole task, or NONE
    known: Array
    asked: Array  # bool: those that are scored anew
    has_state: Array
    states: Array  # of those that have one
    edge: Array  # in the whole task, or NONE
    turned: Array  # whether it runs the other way there
    source: Array
    target: Array
    weight: Array
    relation: Array


class Variants(NamedTuple):
    task: TaskArrays
    states: PackedStates
    asked: Array
    firsts: list[int]  # where each star's copies begin


def copies_of(task: TaskArrays, star: Star, kept: Array, layout: StateLayout, states: PackedStates) -> Copies:
    """`kept` is (variants, star) bool. Each variant has its own neighbours, so that none affects another."""
    origin, variant = np.nonzero(kept.T)
    place = np.full(kept.shape, NONE, np.int32)
    place[variant, origin] = np.arange(len(origin))

    state_of = np.full(len(star.ids), NONE)
    state_of[states.node] = np.arange(len(states.node))
    has = state_of[origin] != NONE
    values, known = states.values[state_of[origin[has]]], star.known[origin]
    if star.is_whole and state_of[0] != NONE:  # With no stored degree, its stored means count for nothing.
        values[: len(kept), _degrees(layout)] = 0
    known[: len(kept)] = NONE
    ids = np.array(star.ids.to_list(), object)[origin]
    return Copies(ids, star.at[origin], known, (origin == 0) | ~has, has, values, *_edges(task, star, place))


def variants(evidence: Evidence, stars: Sequence[Copies], labels: Sequence[str]) -> Variants:
    task, every = evidence.task, Copies(*map(np.concatenate, zip(*stars, strict=True)))
    firsts = np.cumsum([0, *(len(star.at) for star in stars[:-1])], dtype=np.int32)
    shift = firsts.repeat([len(star.edge) for star in stars])
    rows, prior, forward = np.where(every.asked, every.at, NONE), None, None
    if evidence.prior is not None:
        prior = np.zeros((len(rows), len(labels)), np.float32)
        prior[:, arrays.positions(evidence.labels, labels)] = evidence.prior[rows]
        prior[(rows == NONE) | ~evidence.has_prior[rows]] = np.nan
    if task.forward is not None:
        forward = _of_edges(task.forward, every.edge, 0.5)
        forward = np.where(every.turned, 1 - forward, forward)
    small = TaskArrays(
        id=task.id,
        header=task.header.model_copy(update={"kb": None}),
        digest="",
        ids=arrays.text_column(every.ids.tolist()),
        order=np.arange(len(rows), dtype=np.int32),
        labels=tuple(labels),
        known=arrays.translate(every.known, arrays.positions(evidence.labels, labels)),
        prior=prior,
        relations=task.relations,
        edges=Edges(every.source + shift, every.target + shift, every.weight, every.relation),
        forward=forward,
        columns=task.columns.take(rows),
        edge_columns=task.edge_columns and _rows(task.edge_columns, every.edge, every.turned),
        kinds=task.kinds and task.kinds.take(every.at),
        input_options=task.input_options,
    )
    return Variants(small, PackedStates(np.flatnonzero(every.has_state), every.states), every.asked, firsts.tolist())


def _degrees(layout: StateLayout) -> Array:
    """Which of a packed state's columns hold the node's degree in some graph."""
    found = np.zeros(layout.width, bool)
    for id, columns in layout.columns.items():
        found[columns] = id.endswith(".degree")
    return np.asarray(found[layout.stored])


def _edges(task: TaskArrays, star: Star, place: Array) -> list[Array]:
    """The last fields of `Copies`."""
    variant, link = np.nonzero(place[:, star.edges.other] != NONE)
    edge, own, other = star.edges.edge[link], place[variant, 0], place[variant, star.edges.other[link]]
    today, relation = task.edges.weight[edge[edge != NONE]], _of_edges(task.edges.relation, edge, 0)
    weight = _of_edges(task.edges.weight, edge, _PAST_WEIGHT * (today.min() if len(today) else 1))
    comes_in = _of_edges(task.edges.target, edge, NONE) == star.at[0]
    # An edge with no relation has to run from its lower node, which is now always the copy.
    turned, comes_in = comes_in & (relation == 0), comes_in & (relation != 0)
    source, target = np.where(comes_in, other, own), np.where(comes_in, own, other)
    order = np.lexsort((relation, target, source))
    return [values[order] for values in (edge, turned, source, target, weight, relation)]


def _of_edges(values: Array, edge: Array, otherwise: float) -> Array:
    found = np.full(len(edge), otherwise, values.dtype)
    found[edge != NONE] = values[edge[edge != NONE]]
    return found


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
