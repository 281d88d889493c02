"""A node's edges in one task, and what a neighbour's label says of its own."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from relax_core.features.edge_types import EdgeTypes, find_types
from relax_core.learn.inputs.evidence import Evidence
from relax_core.learn.inputs.probabilities import scaled
from relax_core.learn.stack import blend
from relax_core.task.arrays import NONE, Array

Stance = Literal["for", "against"]

# A label's table starts from this many known neighbours of its own label, so that a few cannot overturn "alike".
_ASSUMED_ALIKE = 5
# A neighbour counts for or against once it moves the label's chance by this share.
_LEAST_LIFT = 0.1
_MOST_COLUMNS = 3


class NodeEdges(NamedTuple):
    other: Array  # the node at the far end
    edge: Array
    table: Array  # for `EdgeIndex.chance`; 0 is for an edge of no special type


def stance(chance: float, labels: int) -> Stance | None:
    lift = labels * chance - 1
    return None if abs(lift) < _LEAST_LIFT else "for" if lift > 0 else "against"


class EdgeIndex:
    """In a ranking only verdicts count: a confirmed neighbour is for, and a cleared one against."""

    def __init__(self, evidence: Evidence, ranked: bool) -> None:
        self._evidence, self._ranked = evidence, ranked

    def of(self, node: int) -> NodeEdges:
        edges, (order, starts), (at_source, at_target, _) = self._evidence.edges, self._by_target, self._tables
        out = np.arange(*edges.source.searchsorted(np.array([node, node + 1], edges.source.dtype)))
        into = np.sort(order[starts[node] : starts[node + 1]])
        others = np.append(edges.target[out], edges.source[into])
        return NodeEdges(others, np.append(out, into), np.append(at_source[out], at_target[into]))

    def chance(self, table: Array, theirs: Array, label: int) -> Array:
        """That a node has `label`, beside a neighbour of each of `theirs`."""
        labels = len(self._evidence.labels)
        if label == NONE:
            return np.full(len(theirs), 1 / max(labels, 1))
        return np.where(theirs == NONE, 1 / labels, self._tables[2][table, theirs, label])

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
    def _by_target(self) -> tuple[Array, Array]:
        target = self._evidence.edges.target
        counts = np.bincount(target, minlength=self._evidence.nodes)
        return np.argsort(target).astype(np.int32), np.append(0, np.cumsum(counts))

    @cached_property
    def _types(self) -> EdgeTypes | None:
        evidence = self._evidence
        return find_types(evidence.task, evidence.known, None) if len(evidence.labels) <= blend.MOST_LABELS else None

    @cached_property
    def _tables(self) -> tuple[Array, Array, Array]:
        """Each edge's table at its source and at its target, and tables[t, z, y]: the chance of y beside z.

        They are the given ones, or else what known nodes show, with all labels taken as equally common.
        """
        evidence, labels = self._evidence, len(self._evidence.labels)
        edges, known, given = evidence.edges, evidence.known, evidence.table_of[evidence.edges.relation]
        at_source, at_target, tables = given, given + (given > 0), evidence.tables
        if self._ranked:
            return 0 * at_source, 0 * at_target, tables
        if evidence.task.header.options.method == "classic" or labels > blend.MOST_LABELS:
            return at_source, at_target, tables
        types = self._types
        ends = (types.at_source, types.at_target) if types else (np.zeros(len(edges), np.int16),) * 2
        counts = np.zeros((1 + max(end.max(initial=0) for end in ends), labels, labels))
        for end, node, other in zip(ends, (edges.source, edges.target), (edges.target, edges.source), strict=True):
            seen = (known[node] != NONE) & (known[other] != NONE)
            np.add.at(counts, (end[seen], known[node[seen]], known[other[seen]]), 1)
        learned = scaled(scaled(counts + _ASSUMED_ALIKE * np.eye(labels)).transpose(0, 2, 1).copy())
        at_source, at_target = (
            np.where(given > 0, a, len(tables) + b) for a, b in zip((at_source, at_target), ends, strict=True)
        )
        return at_source, at_target, np.concatenate([tables, learned])
