"""What a task and its knowledge base say, as the dense arrays that both methods start from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from relax_core.compiled import kernel
from relax_core.errors import InputError
from relax_core.graph.sweep import default_table
from relax_core.learn.inputs.memory import Memory
from relax_core.task import arrays, limits
from relax_core.task.arrays import NONE, Array
from relax_core.task.schema import Table
from relax_core.task.task import Edges, TaskArrays, check_labels

TIE = 1e-6


@dataclass(frozen=True)
class Evidence:
    task: TaskArrays
    labels: tuple[str, ...]
    edges: Edges
    known: Array  # (n,) int16: the pin, else the task's known label, else NONE
    prior: Array | None  # (n, labels) float32, rows adding up to 1
    has_prior: Array  # (n,) bool: has a prior that is not uniform
    tables: Array  # (t, labels, labels) float32: tables[t, z, y] = T(y | z); 0 is the default
    table_of: Array  # per relation code: the table at its source. At its target it has the next

    @property
    def nodes(self) -> int:
        return len(self.known)

    def start(self) -> Array:
        """The prior, uniform where there is none, and 1 on the label where that is known."""
        count = len(self.labels)
        rows = np.full((self.nodes, count), 1 / max(count, 1), np.float32) if self.prior is None else self.prior.copy()
        fix_known(rows, self.known)
        return rows

    def tabled(self) -> Array:
        """For each node, whether one of its edges has a given table."""
        found = np.zeros(self.nodes, bool)
        if len(self.tables) > 1:
            given = self.table_of[self.edges.relation] > 0
            found[self.edges.source[given]] = found[self.edges.target[given]] = True
        return found


def gather_evidence(task: TaskArrays, memory: Memory) -> Evidence:
    labels = memory.labels
    if not task.is_period or task.header.labels is not None:  # An early period may have none yet.
        check_labels(labels, task.header.options.rank)
    limits.check_shape(len(task.ids), len(labels), len(task.header.relations))
    known = task.known_among(labels)
    if memory.pins is not None:
        known = np.where((pins := memory.pins[: len(known)]) != NONE, pins, known)

    prior, has_prior = None, np.zeros(len(known), bool)
    if task.prior is not None:
        given = np.full((len(known), len(labels)), np.nan, np.float32)
        given[:, arrays.positions(task.labels, labels)] = task.prior
        prior, empty = _complete(given)
        if empty is not None:
            raise InputError(f"the prior of node {task.ids[empty]!r} rules out every label. Give one a share.")
        has_prior = np.ptp(prior, axis=1) > TIE

    tables, table_of = [default_table(max(len(labels), 2))], np.zeros(len(task.relations) + 1, np.int16)
    for code in np.flatnonzero(task.tabled()) if task.relations else ():
        name = task.relations[code - 1]
        relation, table_of[code] = task.header.relations[name], len(tables)
        tables += [_table(name, t, labels) for t in (relation.source_given_target, relation.target_given_source)]
    return Evidence(task, labels, task.edges, known, prior, has_prior, np.array(tables), table_of)


def fix_known(rows: Array, known: Array) -> None:
    if len(at := (known != NONE).nonzero()[0]):
        rows[at] = 0
        rows[at, known[at]] = 1


def best_label(probabilities: Array) -> Array:
    """The most probable label, or NONE at a tie."""
    return _best_labels(np.array(probabilities, np.float32, order="C"))


@kernel
def _best_labels(p: Array) -> Array:
    label = np.empty(len(p), np.int16)
    for i in range(len(p)):
        best, tied = np.argmax(p[i]), 0
        for y in range(p.shape[1]):
            tied += p[i, y] >= p[i, best] - np.float32(TIE)
        label[i] = NONE if tied > 1 else best
    return label


def _complete(given: Array) -> tuple[Array, int | None]:
    """Labels left out share what remains to 1, then rows are scaled to 1. Also the first empty row."""
    missing = np.isnan(given)
    rest: Any = 1 - np.nansum(given, axis=1, dtype=np.float64, keepdims=True)
    rest[rest < TIE] = 0  # What float32 rounding leaves of a row that adds up to 1.
    rows = np.where(missing, (rest / np.maximum(missing.sum(axis=1, keepdims=True), 1)).astype(np.float32), given)
    total = rows.sum(axis=1, dtype=np.float64, keepdims=True)
    if not total.all():
        return rows, int(total.argmin())
    rows /= total
    return rows, None


def _table(relation: str, table: Table, labels: tuple[str, ...]) -> Array:
    given = np.array([[table.get(z, {}).get(y, np.nan) for y in labels] for z in labels])
    rows, empty = _complete(given)
    if empty is not None:
        raise InputError(f"in relation {relation!r}, the row {labels[empty]!r} is all zero. Give a label a share.")
    return rows.astype(np.float32)
