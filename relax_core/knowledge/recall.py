"""Reads what a knowledge base holds about one task, leaving out that task's own contribution."""

from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core import arrays, limits
from relax_core.arrays import NONE, SEPARATOR, Array
from relax_core.knowledge.contribution import FINAL, KNOWN, OWN, PIN, Contribution, slices
from relax_core.solver.memory import Memory
from relax_core.stores.base import Entry, Found, Snapshot
from relax_core.task import TaskArrays

_KINDS = {FINAL: 0, KNOWN: 1, OWN: 2, PIN: 3}
_PAIR = 4


class Recalled(NamedTuple):
    memory: Memory
    entry: Entry | None  # the contribution that has this task's id, if there is one
    previous: Contribution | None


def recall(shelf: Snapshot, task: TaskArrays) -> Recalled:
    keys = arrays.distinct(arrays.pair_keys(task.edges.source, task.edges.target))
    n = len(task.ids)
    rows = np.empty((n + len(keys), 2), np.int32)
    rows[:n] = np.arange(n)[:, None]
    rows[n:, 0], rows[n:, 1] = arrays.pair_ends(keys)

    parts = slices(task.ids, rows)
    found = shelf.look(task.id, *next(parts)[1:])
    previous = shelf.contribution(found.entry) if found.entry else None
    labels = _labels(task, found, previous)
    limits.check_shape(n, len(labels))
    tasks = found.tasks - bool(previous)
    if not found.labels:
        return Recalled(Memory(labels, tasks), found.entry, previous)

    cells = [_cells(found, labels, 0)]
    cells += [_cells(shelf.look(task.id, names, part), labels, at) for at, names, part in parts]
    row, kind, y, z, count = np.concatenate(cells).T
    counts, pins = _node_counts(n, len(labels), row, kind, y, count)
    paired = kind == _PAIR
    pairs = np.column_stack([rows[row[paired]], y[paired], z[paired], count[paired]])
    if previous:
        at, marks = _subtract(counts, task.ids, labels, previous)
        _subtract_pairs(pairs, at, marks[:, 0], previous)
    return Recalled(Memory(labels, tasks, pins, counts[0], pairs), found.entry, previous)


def _labels(task: TaskArrays, found: Found, previous: Contribution | None) -> tuple[str, ...]:
    if task.header.labels is not None:
        return task.labels
    own = previous.labels if previous else ()
    return tuple(sorted({*task.labels, *(label for label, count in found.labels.items() if count > (label in own))}))


def _cells(found: Found, labels: tuple[str, ...], first: int) -> Array:
    """(row, kind, y, z, count) for each count about the task's labels."""
    at = {label: k for k, label in enumerate(labels)}
    meanings = []
    for field in found.fields:
        y, paired, z = field.partition(SEPARATOR)
        meanings.append((_PAIR, at.get(y, NONE), at.get(z, NONE)) if paired else (_KINDS[y[0]], at.get(y[1:], NONE), 0))
    cells = np.empty((len(found.cells), 5), np.int32)
    cells[:, 0], cells[:, 4] = found.cells[:, 0] + first, found.cells[:, 2]
    cells[:, 1:4] = np.array(meanings, np.int32).reshape(-1, 3)[found.cells[:, 1]]
    return cells[cells.min(axis=1) != NONE] if any(NONE in meaning for meaning in meanings) else cells


def _node_counts(nodes: int, labels: int, row: Array, kind: Array, y: Array, count: Array) -> tuple[Array, Array]:
    """The final, known and own counts as (3, nodes, labels), and the pins."""
    counts, pins = np.zeros((3, nodes, labels), np.float32), np.full(nodes, NONE, np.int16)
    counted, pinned = kind < _KINDS[PIN], kind == _KINDS[PIN]
    counts[kind[counted], row[counted], y[counted]] = count[counted]
    pins[row[pinned]] = y[pinned]
    return counts, pins


def _subtract(counts: Array, ids: pl.Series, labels: tuple[str, ...], previous: Contribution) -> tuple[Array, Array]:
    """Take a contribution out of node counts. Returns its nodes and marks in this task's numbering."""
    at = arrays.locate(previous.ids, ids)
    marks = arrays.translate(previous.marks, arrays.positions(previous.labels, labels))
    node, kind = np.nonzero((marks != NONE) & (at != NONE)[:, None])
    counts[kind, at[node], marks[node, kind]] -= 1
    return at, marks


def _subtract_pairs(pairs: Array, at: Array, final: Array, previous: Contribution) -> None:
    i, j = at[previous.edges.source], at[previous.edges.target]
    linked = np.isin(arrays.pair_keys(pairs[:, 0], pairs[:, 1]), arrays.pair_keys(i, j)[(i != NONE) & (j != NONE)])
    ended = np.full(max(at.max(initial=0), pairs[:, :2].max(initial=0)) + 1, NONE)
    ended[at[at != NONE]] = final[at != NONE]
    pairs[:, 4] -= linked & (ended[pairs[:, :2]] == pairs[:, 2:4]).all(axis=1)
