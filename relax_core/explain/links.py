"""A node's edges in one task."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from relax_core.features.edge_types import EdgeTypes, find_types
from relax_core.learn.inputs.evidence import Evidence
from relax_core.learn.stack import blend
from relax_core.task.arrays import Array

Stance = Literal["for", "against"]

_MOST_COLUMNS = 3


class NodeEdges(NamedTuple):
    other: Array  # the node at the far end
    edge: Array
    table: Array  # the evidence's table at the node's end


class EdgeIndex:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence

    def of(self, node: int) -> NodeEdges:
        edges, (order, starts) = self._evidence.edges, self._by_target
        out = np.arange(self._by_source[node], self._by_source[node + 1])
        into = np.sort(order[starts[node] : starts[node + 1]])
        table = self._evidence.table_of[edges.relation[both := np.concatenate([out, into])]]
        table[len(out) :] += table[len(out) :] > 0
        return NodeEdges(np.concatenate([edges.target[out], edges.source[into]]), both, table)

    @cached_property
    def degree(self) -> Array:
        return np.diff(self._by_source) + np.diff(self._by_target[1])

    def described(self, edge: int, node: int) -> str | None:
        task = self._evidence.task
        said = [task.relations[code - 1]] if (code := task.edges.relation[edge]) else []
        if task.forward is not None and (said or (self._types and self._types.directed)):
            forward = task.forward[edge] if task.edges.source[edge] == node else 1 - task.forward[edge]
            said.append({1: "out", 0: "in"}.get(forward, "both ways"))
        if rows := task.edge_columns:
            row = int(np.searchsorted(rows.edge, edge))
            values = ((column.name, column.shown(row)) for column in rows.columns.named[:_MOST_COLUMNS])
            said += [f"{name} {value:.30}" for name, value in values if value is not None]
        return ", ".join(said) or None

    @cached_property
    def _by_source(self) -> Array:
        """Where each node's edges start, since they are sorted so."""
        return np.append(0, np.cumsum(np.bincount(self._evidence.edges.source, minlength=self._evidence.nodes)))

    @cached_property
    def _by_target(self) -> tuple[Array, Array]:
        target = self._evidence.edges.target
        counts = np.bincount(target, minlength=self._evidence.nodes)
        return np.argsort(target).astype(np.int32), np.append(0, np.cumsum(counts))

    @cached_property
    def _types(self) -> EdgeTypes | None:
        evidence = self._evidence
        return find_types(evidence.task, evidence.known, None) if len(evidence.labels) <= blend.MOST_LABELS else None
