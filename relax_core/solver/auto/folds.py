"""Which known labels are hidden in which copy of each view."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from relax_core.compiled import padded
from relax_core.model.arrays import NONE, Array
from relax_core.solver.sweep import aligned

_MOST_FOLDS = 10
_MOST_HIDDEN = 4000
# Multiplications in one sweep of all folds. A big task has labels enough that one fold will do.
_BUDGET = 2e7


@dataclass(frozen=True)
class Folds:
    """Copy 0 sees every known label. Each further copy hides some, in memory too."""

    labels: int
    known: Array  # (n,)
    hidden: Array  # the known nodes that some copy hides
    copy: Array  # (n,) the copy in which each node is read: 0, or the one that hides it
    count: int

    @classmethod
    def plan(cls, known: Array, candidates: Array, labels: int, slots: int) -> Self:
        affordable = int(_BUDGET / ((slots + len(known)) * padded(labels)))
        folds = min(max(affordable, 1), _MOST_FOLDS, len(candidates))
        parts = max(folds, min(5, len(candidates)), -(-len(candidates) * folds // _MOST_HIDDEN), 1)
        shuffled = np.random.default_rng(0).permutation(candidates)
        # Dealt label by label, so that no fold hides all of a small label's nodes.
        dealt = shuffled[np.argsort(known[shuffled], kind="stable")]
        part = np.arange(len(dealt)) % parts
        copy = np.zeros(len(known), np.intp)
        copy[dealt[part < folds]] = part[part < folds] + 1
        return cls(labels, known, np.flatnonzero(copy), copy, folds + 1)

    def seeds(self, others: Array | None = None, nodes: int | None = None) -> tuple[Array, Array]:
        """Each copy's start, and which of its rows are known. `others` are the rows of unknown nodes."""
        nodes = nodes or len(self.known)
        rows = aligned((nodes, self.count, padded(self.labels)))
        if others is not None:
            rows[:, :, : self.labels] = others[:, None]
        at = np.flatnonzero(self.known != NONE)
        rows[at] = 0
        rows[at, :, self.known[at]] = 1
        fixed = np.zeros((nodes, self.count), bool)
        fixed[at] = True
        where = self.hidden, self.copy[self.hidden]
        fixed[where] = False
        rows[*where, : self.labels] = 0 if others is None else others[self.hidden]
        return rows, fixed

    def read(self, rows: Array) -> Array:
        """(n, labels): each of the task's nodes, from the copy that does not know its label."""
        found: Array = rows[: len(self.known), 0, : self.labels].copy()
        found[self.hidden] = rows[self.hidden, self.copy[self.hidden], : self.labels]
        return found

    def each(self, values: Array) -> Array:
        """(n, labels) from one row for each copy."""
        found: Array = values[:, : self.labels].astype(np.float32)[self.copy]
        return found
