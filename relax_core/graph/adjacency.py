"""The graph as CSR arrays. Row i lists node i's neighbours: each edge appears in two rows."""

from typing import NamedTuple

import numpy as np

from relax_core.compiled import kernel, prefetch
from relax_core.task.arrays import Array
from relax_core.task.task import Edges

_AHEAD = 32


class Adjacency(NamedTuple):
    start: Array  # (n + 1,) int64: row i is the slots start[i] to start[i + 1]
    neighbour: Array  # (2m,) int32
    share: Array  # (2m,) float32: w(j | i), the edge's weight over the sum of the weights at i
    table: Array  # (2m,) int16: 0 is the default table. Slots of one table are adjacent. Empty if all are 0
    degree: Array  # (n,) float64: the sum of the weights at i

    @property
    def nodes(self) -> int:
        return len(self.degree)


def build(nodes: int, edges: Edges, tables: Array) -> Adjacency:
    """`tables[relation]` is the table of an edge at its source; at its target it has the next one."""
    if not tables.any():
        return plain(nodes, edges.source, edges.target, edges.weight)
    first = tables[edges.relation]
    return typed(nodes, edges, first, first + (first > 0))


def typed(nodes: int, edges: Edges, at_source: Array, at_target: Array) -> Adjacency:
    """A graph with a table for each end of each edge."""
    tables = np.concatenate([at_source, at_target]).astype(np.int16)
    order = np.argsort(tables, kind="stable")
    ends = (
        np.concatenate([edges.source, edges.target])[order],
        np.concatenate([edges.target, edges.source])[order],
    )
    return _rows(nodes, *ends, np.tile(edges.weight, 2)[order], tables[order], False)


def plain(nodes: int, source: Array, target: Array, weight: Array) -> Adjacency:
    """A graph whose edges all have the default table."""
    return _rows(nodes, source, target, weight, np.empty(0, np.int16), True)


def one_way(nodes: int, source: Array, target: Array, weight: Array) -> Adjacency:
    """A graph in which a source has its targets as neighbours, and not the other way round."""
    return _rows(nodes, source, target, weight, np.empty(0, np.int16), False)


def _rows(nodes: int, source: Array, target: Array, weight: Array, tables: Array, mirror: bool) -> Adjacency:
    # NumPy asks for huge pages, in which random writes are quicker.
    neighbour, share = np.empty(slots := len(source) << mirror, np.int32), np.empty(slots, np.float32)
    start, table, degree = _fill(nodes, source, target, weight, tables, mirror, neighbour, share)
    return Adjacency(start, neighbour, share, table, degree)


@kernel
def _fill(
    nodes: int, source: Array, target: Array, weight: Array, tables: Array, mirror: bool, neighbour: Array, share: Array
) -> tuple[Array, Array, Array]:
    start, degree = np.zeros(nodes + 1, np.int64), np.zeros(nodes)
    for e in range(len(source)):
        start[source[e] + 1] += 1
        degree[source[e]] += weight[e]
        if mirror:
            start[target[e] + 1] += 1
            degree[target[e]] += weight[e]
    free = np.empty(nodes, np.int64)
    for i in range(nodes):
        free[i] = start[i]
        start[i + 1] += start[i]
    table = np.empty(len(tables), np.int16)
    for e in range(len(source)):
        # Targets lie anywhere in memory, so ask for later ones' places now.
        later, soon = target[min(e + 2 * _AHEAD, len(source) - 1)], target[min(e + _AHEAD, len(source) - 1)]
        prefetch(free, np.intp(later))
        prefetch(degree, np.intp(later))
        prefetch(neighbour, free[soon])
        prefetch(share, free[soon])
        i, j = source[e], target[e]
        neighbour[free[i]], share[free[i]] = j, weight[e] / degree[i]
        if len(tables):
            table[free[i]] = tables[e]
        free[i] += 1
        if mirror:
            neighbour[free[j]], share[free[j]] = i, weight[e] / degree[j]
            free[j] += 1
    return start, table, degree


@kernel
def reached(source: Array, target: Array, evidence: Array) -> Array:
    """For each node, whether its connected part holds a node with evidence."""
    parent = np.empty(len(evidence), np.int32)
    for i in range(len(parent)):
        parent[i] = i
    for e in range(len(source)):
        i, j = source[e], target[e]
        while parent[i] != i:
            parent[i] = parent[parent[i]]
            i = parent[i]
        while parent[j] != j:
            parent[j] = parent[parent[j]]
            j = parent[j]
        parent[max(i, j)] = min(i, j)
    found = np.zeros(len(parent), np.bool_)
    for i in range(len(parent)):
        parent[i] = parent[parent[i]]
        found[parent[i]] |= evidence[i]
    for i in range(len(parent)):
        found[i] = found[parent[i]]
    return found
