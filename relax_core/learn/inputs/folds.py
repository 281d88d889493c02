"""Which known labels are hidden in which copy of each view."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from relax_core.compiled import kernel, padded
from relax_core.graph.sweep import aligned
from relax_core.task.arrays import FEW, NONE, Array

_MOST_FOLDS = 10
# A fold hides no more than one in this many known labels, so that the rest are much like all of them.
_FEWEST_PARTS = 5
_LEAST_GAIN = 0.002


class Effort(NamedTuple):
    hidden: int  # the most known nodes to hide
    multiplications: float  # in one sweep of all folds. A big task has labels enough that one fold will do


# Blending a few views takes fewer hidden nodes than training trees on them.
FOR_BLENDING, FOR_TRAINING = Effort(4000, 2e7), Effort(20_000, 8e7)


@lru_cache(64)
def _shuffled(count: int) -> Array:
    """Short ones are kept, since making a generator is a twentieth of a small task's time."""
    return np.random.default_rng(0).permutation(count)


def dealt(label: Array, parts: int) -> Array:
    """A random part for each item, dealt label by label, so that no part has all of a small label's items."""
    shuffled = (_shuffled if len(label) < FEW else _shuffled.__wrapped__)(len(label))
    part = np.empty(len(label), np.intp)
    part[shuffled[np.argsort(label[shuffled], kind="stable")]] = np.arange(len(label)) % parts
    return part


@dataclass(frozen=True)
class Folds:
    """Copy 0 sees every known label. Each further copy hides some, in memory too."""

    labels: int
    known: Array  # (n,)
    hidden: Array  # the known nodes that some copy hides
    copy: Array  # (n,) the copy in which each node is read: 0, or the one that hides it
    count: int

    @classmethod
    def plan(cls, known: Array, labels: int, slots: int, effort: Effort) -> Self:
        nodes = np.flatnonzero(known != NONE)
        affordable = int(effort.multiplications / ((slots + len(known)) * padded(labels)))
        folds = min(max(affordable, 1), _MOST_FOLDS, len(nodes))
        parts = max(folds, min(_FEWEST_PARTS, len(nodes)), -(-len(nodes) * folds // effort.hidden), 1)
        part, copy = dealt(known[nodes], parts), np.zeros(len(known), np.intp)
        copy[nodes[part < folds]] = part[part < folds] + 1
        return cls(labels, known, np.flatnonzero(copy), copy, folds + 1)

    @classmethod
    def hiding_none(cls, known: Array, labels: int) -> Self:
        return cls(labels, known, np.empty(0, np.intp), np.zeros(len(known), np.intp), 1)

    def seeds(self, others: Array | None = None, nodes: int | None = None) -> tuple[Array, Array]:
        """Each copy's start, and which of its rows are known. `others` are the rows of unknown nodes."""
        nodes = nodes or len(self.known)
        rows = aligned((nodes, self.count, padded(self.labels)))
        if others is not None:
            rows[:, :, : self.labels] = others[:, None]
        return rows, _put_known(rows, self.known.astype(np.int16), self.copy)

    def read(self, rows: Array) -> Array:
        """(n, labels): each of the task's nodes, from the copy that does not know its label."""
        found: Array = rows[: len(self.known), 0, : self.labels].copy()
        if len(self.hidden):
            found[self.hidden] = rows[self.hidden, self.copy[self.hidden], : self.labels]
        return found

    def each(self, values: Array) -> Array:
        """(n, labels) from one row for each copy."""
        found: Array = values[:, : self.labels].astype(np.float32).take(self.copy, axis=0)
        return found

    def recall(self, rows: Array) -> float:
        """The share of hidden labels that these rows find, with each label counting alike."""
        truth, found = self.known[self.hidden], rows[self.hidden, self.copy[self.hidden], : self.labels]
        right = ((found / (found.sum(axis=0) + 1e-30)).argmax(axis=1) == truth) & found.any(axis=1)
        return float(np.average(right, weights=1 / np.bincount(truth)[truth]))


@kernel
def _put_known(rows: Array, known: Array, hidden_in: Array) -> Array:
    """Puts each known label in place of its row, in every copy that does not hide it. Returns where that was."""
    fixed = np.zeros(rows.shape[:2], np.bool_)
    for i in range(min(len(known), len(rows))):
        for copy in range(0 if known[i] == NONE else rows.shape[1]):
            if copy == 0 or copy != hidden_in[i]:
                fixed[i, copy] = True
                for y in range(rows.shape[2]):
                    rows[i, copy, y] = y == known[i]
    return fixed


class Plateau:
    """Says when two sweeps in a row have found hardly more of the hidden labels.

    Two, since in a graph of two sides only every other sweep brings news.
    """

    def __init__(self, folds: Folds) -> None:
        self._folds, self._found = folds, [-1.0, -1.0]

    def __call__(self, now: Array) -> bool:
        self._found.append(self._folds.recall(now))
        return 0 < self._found[-1] < self._found[-3] + _LEAST_GAIN
