"""A node's neighbours with their final labels, each marked as for or against the node's own."""

from functools import cached_property

import numpy as np
from pydantic import BaseModel

from relax_core.explain.links import EdgeIndex, Stance, stance
from relax_core.learn.inputs.evidence import Evidence
from relax_core.learn.inputs.memory import Memory
from relax_core.learn.inputs.probabilities import scaled
from relax_core.learn.inputs.solution import Solution
from relax_core.task.arrays import NONE, Array


class Neighbour(BaseModel):
    id: str
    label: str | None  # its final label; for a node of past tasks alone, the one that it had there
    known: bool
    borrowed: bool  # whether the edge comes from past tasks alone
    weight: float  # its share of the weight of the node's edges
    support: float  # that weight times the chance that a node with such a neighbour has the node's label
    stance: Stance | None  # where neighbours differ, one of another label is for
    edge: str | None  # today's edge: its relation or direction, and its columns


class Neighbourhood:
    def __init__(self, evidence: Evidence, memory: Memory, solution: Solution) -> None:
        self._evidence, self._memory, self._solution = evidence, memory, solution
        self._links = EdgeIndex(evidence, solution.ordered_only)

    def of(self, i: int, most: int) -> list[Neighbour]:
        """Those with the most weight. Borrowed edges together weigh as much as today's."""
        evidence, past, label = self._evidence, self._memory.past, int(self._solution.label[i])
        if ranked := self._solution.ordered_only:
            label = evidence.labels.index(evidence.task.header.options.rank or "")
        others, edges, table = self._links.of(i)
        weight = scaled(evidence.edges.weight[edges])
        today = set(others.tolist())
        if past is not None and len(links := np.flatnonzero((past.links.source == i) | (past.links.target == i))):
            others = np.append(others, past.links.source[links] + past.links.target[links] - i)
            weight = scaled(np.append(weight, scaled(past.links.weight[links])))
            table = np.append(table, np.zeros(len(links), int))

        theirs, labels = self._labels[others], len(evidence.labels)
        chance = self._links.chance(table, theirs, label)
        nodes, first, which = np.unique(others, return_index=True, return_inverse=True)
        weights, support = np.bincount(which, weight), np.bincount(which, weight * chance)
        found = []
        for k in np.lexsort((-support, -weights, -(support / weights).round(3) * ranked))[:most].tolist():
            j = int(nodes[k])
            own = j < evidence.nodes
            found.append(
                Neighbour(
                    id=evidence.task.ids[j]
                    if own or not past or past.borrowed is None
                    else past.borrowed[j - evidence.nodes],
                    label=None if theirs[first[k]] == NONE else evidence.labels[theirs[first[k]]],
                    known=bool(self._is_known[j] if ranked or not own else evidence.known[j] != NONE),
                    borrowed=j not in today,
                    edge=self._links.described(int(edges[first[k]]), i) if j in today else None,
                    weight=weights[k],
                    support=support[k],
                    stance=stance(support[k] / weights[k], labels),
                )
            )
        return found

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
