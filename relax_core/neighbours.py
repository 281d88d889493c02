"""A node's neighbours with their final labels, each marked as for or against the node's own."""

from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import BaseModel

from relax_core.model.arrays import NONE, Array
from relax_core.solver import blend
from relax_core.solver.edge_types import EdgeTypes, find_types
from relax_core.solver.evidence import Evidence
from relax_core.solver.memory import Memory
from relax_core.solver.rows import scaled
from relax_core.solver.solution import Solution

# A label's table starts from this many known neighbours of its own label, so that a few cannot overturn "alike".
_ASSUMED_ALIKE = 5
# A neighbour counts for or against once it moves the label's chance by this share.
_LEAST_LIFT = 0.1
_MOST_COLUMNS = 3


class Neighbour(BaseModel):
    id: str
    label: str | None  # its final label; for a node of past tasks alone, the one that it had there
    known: bool
    borrowed: bool  # whether the edge comes from past tasks alone
    weight: float  # its share of the weight of the node's edges
    support: float  # that weight times the chance that a node with such a neighbour has the node's label
    stance: Literal["for", "against"] | None  # where neighbours differ, one of another label is for
    edge: str | None  # today's edge: its relation or direction, and its columns


class Neighbourhood:
    def __init__(self, evidence: Evidence, memory: Memory, solution: Solution) -> None:
        self._evidence, self._memory, self._solution = evidence, memory, solution

    def of(self, i: int, most: int) -> list[Neighbour]:
        """Those with the most weight. Borrowed edges together weigh as much as today's."""
        evidence, past, label = self._evidence, self._memory.past, int(self._solution.label[i])
        at_source, at_target, tables = self._tables
        if ranked := self._solution.ordered_only:
            # In a ranking only verdicts count: a confirmed neighbour is for, and a cleared one against.
            label = evidence.labels.index(evidence.task.header.options.rank or "")
            at_source, at_target, tables = 0 * at_source, 0 * at_target, evidence.tables
        out, into = np.flatnonzero(evidence.edges.source == i), np.flatnonzero(evidence.edges.target == i)
        others = np.append(evidence.edges.target[out], evidence.edges.source[into])
        edges = np.append(out, into)
        weight, table = scaled(evidence.edges.weight[edges]), np.append(at_source[out], at_target[into])
        today = set(others.tolist())
        if past is not None and len(links := np.flatnonzero((past.links.source == i) | (past.links.target == i))):
            others = np.append(others, past.links.source[links] + past.links.target[links] - i)
            weight = scaled(np.append(weight, scaled(past.links.weight[links])))
            table = np.append(table, np.zeros(len(links), int))

        theirs, labels = self._labels[others], len(evidence.labels)
        chance = np.where((theirs == NONE) | (label == NONE), 1 / labels, tables[table, theirs, label])
        nodes, first, which = np.unique(others, return_index=True, return_inverse=True)
        weights, support = np.bincount(which, weight), np.bincount(which, weight * chance)
        found = []
        for k in np.lexsort((-support, -weights, -(support / weights).round(3) * ranked))[:most].tolist():
            j, lift = int(nodes[k]), labels * support[k] / weights[k] - 1
            own = j < evidence.nodes
            found.append(
                Neighbour(
                    id=evidence.task.ids[j]
                    if own or not past or past.borrowed is None
                    else past.borrowed[j - evidence.nodes],
                    label=None if theirs[first[k]] == NONE else evidence.labels[theirs[first[k]]],
                    known=bool(self._is_known[j] if ranked or not own else evidence.known[j] != NONE),
                    borrowed=j not in today,
                    edge=self._described(int(edges[first[k]]), i) if j in today else None,
                    weight=weights[k],
                    support=support[k],
                    stance=None if abs(lift) < _LEAST_LIFT else "for" if lift > 0 else "against",
                )
            )
        return found

    def _described(self, edge: int, node: int) -> str | None:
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
    def _is_known(self) -> Array:
        """Now or once, for the task's nodes and then the borrowed ones."""
        memory, known = self._memory, self._evidence.known != NONE
        if memory.once_known is None or memory.pins is None:
            return np.asarray(known)
        found: Array = (memory.once_known != NONE) | (memory.pins != NONE)
        found[: len(known)] |= known
        return found

    @cached_property
    def _types(self) -> EdgeTypes | None:
        evidence = self._evidence
        return find_types(evidence.task, evidence.known, None) if len(evidence.labels) <= blend.MOST_LABELS else None

    @cached_property
    def _labels(self) -> Array:
        """Of the task's nodes, then of the borrowed ones."""
        label, past, pins = self._solution.label, self._memory.past, self._memory.pins
        if past is None:
            return label
        if self._solution.ordered_only:
            label = np.where(label == NONE, past.latest_known[: len(label)], label)
        found = np.where(past.own.any(axis=1), past.own.argmax(axis=1), NONE)
        for firmer in (past.latest_known, found if pins is None else pins):
            found = np.where(firmer == NONE, found, firmer)
        return np.append(label, found[len(label) :])

    @cached_property
    def _tables(self) -> tuple[Array, Array, Array]:
        """Each edge's table at its source and at its target, and tables[t, z, y]: the chance of y beside z.

        They are the given ones, or else what known nodes show, with all labels taken as equally common.
        """
        evidence, labels = self._evidence, len(self._evidence.labels)
        edges, known, given = evidence.edges, evidence.known, evidence.table_of[evidence.edges.relation]
        at_source, at_target, tables = given, given + (given > 0), evidence.tables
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
