"""Turns a store's answers into arrays of counts, less the task's own contribution."""

from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.knowledge.contribution import FINAL, KNOWN, OWN, PIN, Contribution, slices
from relax_core.model import arrays
from relax_core.model.arrays import NONE, SEPARATOR, Array
from relax_core.stores.base import Found, Snapshot

_KINDS = {FINAL: 0, KNOWN: 1, OWN: 2, PIN: 3}
_PAIR = 4


class Counts(NamedTuple):
    final: Array  # (nodes, labels) float32
    known: Array
    own: Array
    pins: Array  # (nodes,)
    pairs: Array  # (k, 5): i, j, y, z and the count


def rows_for(nodes: int, pairs: Array | None = None) -> Array:
    """What to ask a store: (i, i) for each node, then the ends of each pair key."""
    rows = np.empty((nodes + (0 if pairs is None else len(pairs)), 2), np.int32)
    rows[:nodes] = np.arange(nodes)[:, None]
    if pairs is not None:
        rows[nodes:, 0], rows[nodes:, 1] = arrays.pair_ends(pairs)
    return rows


def read_counts(
    snapshot: Snapshot,
    ids: pl.Series,
    rows: Array,
    labels: tuple[str, ...],
    previous: Contribution | None,
    first: Found | None = None,
) -> Counts:
    """`first` is the answer for the first slice, if that was asked already."""
    cells = [
        _cells(first if first and not at else snapshot.look("", names, part), labels, at)
        for at, names, part in slices(ids, rows)
    ]
    row, kind, y, z, count = np.concatenate(cells).T
    counts, pins = np.zeros((3, len(ids), len(labels)), np.float32), np.full(len(ids), NONE, np.int16)
    counted, pinned, paired = kind < _KINDS[PIN], kind == _KINDS[PIN], kind == _PAIR
    counts[kind[counted], row[counted], y[counted]] = count[counted]
    pins[row[pinned]] = y[pinned]
    pairs = np.column_stack([rows[row[paired]], y[paired], z[paired], count[paired]])
    if previous:
        _subtract(counts, pairs, arrays.locate(previous.ids, ids), previous.marks_among(labels), previous)
    return Counts(counts[0], counts[1], counts[2], pins, pairs)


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


def _subtract(counts: Array, pairs: Array, at: Array, marks: Array, previous: Contribution) -> None:
    node, kind = np.nonzero((marks != NONE) & (at != NONE)[:, None])
    counts[kind, at[node], marks[node, kind]] -= 1

    i, j = at[previous.edges.source], at[previous.edges.target]
    linked = np.isin(arrays.pair_keys(pairs[:, 0], pairs[:, 1]), arrays.pair_keys(i, j)[(i != NONE) & (j != NONE)])
    ended = np.full(counts.shape[1], NONE)
    ended[at[at != NONE]] = marks[at != NONE, 0]
    pairs[:, 4] -= linked & (ended[pairs[:, :2]] == pairs[:, 2:4]).all(axis=1)
