"""Reads the counts of some nodes and pairs, as arrays over a task's labels."""

from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.compiled import inlined, kernel
from relax_core.knowledge.keys import Keys, shared_key
from relax_core.knowledge.rows import ENDED, KEPT, KNOWN, LABEL_BITS, LABEL_MASK, LINK, PIN
from relax_core.knowledge.snapshot import Snapshot
from relax_core.knowledge.table.pages import COUNT, KEY, KIND, A, B, C
from relax_core.knowledge.table.reading import of_kind, ranges
from relax_core.model import arrays
from relax_core.model.arrays import NONE, Array
from relax_core.model.task import Edges


class Counts(NamedTuple):
    final: Array  # (nodes, labels) float32
    known: Array
    own: Array
    pins: Array  # (nodes,) int16, or NONE
    pairs: Array  # (k, 5): i, j, y, z and the count


def read_counts(
    snapshot: Snapshot, ids: pl.Series, own: Keys, labels: tuple[str, ...], borrowed: Array, edges: Edges | None = None
) -> Counts:
    """Of a task's nodes, then the `borrowed` keys; and of the pairs that its `edges` join."""
    keys = np.concatenate([own.key, borrowed])
    order = np.argsort(keys)
    ordered, head = keys[order], snapshot.head
    bounds = [ranges(kind, ordered) for kind, present in ((ENDED, 1), (PIN, head.pins), (KEPT, head.kept)) if present]
    if edges is not None:
        rank = arrays.inverse(order)
        low, high = arrays.pair_ends(arrays.distinct(arrays.pair_keys(rank[edges.source], rank[edges.target])))
        bounds.append(ranges(LINK, ordered[low], ordered[high]))
    found = snapshot.table.rows(np.concatenate(bounds))

    counts, pins = np.zeros((3, len(keys), len(labels)), np.float32), np.full(len(keys), NONE, np.int16)
    pairs, stranger = _tally(found, ordered, order, own.check, snapshot.positions(labels), counts, pins)
    if stranger != NONE:
        raise shared_key(ids[stranger])
    return Counts(counts[0], counts[1], counts[2], pins, pairs)


def latest_known(snapshot: Snapshot, keys: Array, known: Array, labels: tuple[str, ...]) -> Array:
    """Each node's latest known label, or NONE. `known` has its counts, which settle all but those that have changed."""
    kinds = np.count_nonzero(known, axis=1)
    latest = np.where(kinds == 1, known.argmax(axis=1), NONE).astype(np.int16) if labels else kinds + NONE
    if len(changed := np.flatnonzero(kinds > 1)):
        changed = changed[np.argsort(keys[changed])]
        found = snapshot.table.rows(np.concatenate([ranges(kind, keys[changed]) for kind in (KEPT, KNOWN)]), 1)
        rows = later(of_kind(found, KEPT), of_kind(found, KNOWN))
        latest[changed[keys[changed].searchsorted(rows[:, KEY])]] = snapshot.positions(labels)[rows[:, C]]
    return latest


def later(*lists: Array) -> Array:
    """Of rows that start with a node, a negated time and a negated stamp: the latest for each node."""
    rows = np.concatenate(lists)
    if sum(map(bool, map(len, lists))) > 1 or (rows[1:, KEY] <= rows[:-1, KEY]).any():
        rows = rows[np.lexsort((rows[:, B], rows[:, A], rows[:, KEY]))]
    return rows[arrays.run_starts(rows[:, KEY])]


@kernel
def _tally(
    rows: Array, ordered: Array, order: Array, checks: Array, positions: Array, counts: Array, pins: Array
) -> tuple[Array, int]:
    """Fills in the counts and pins. Returns the pairs, and a node whose key turns out to be another id's, or NONE."""
    pairs, made, at = np.empty((np.count_nonzero(rows[:, KIND] == LINK), 5), np.int32), 0, 0
    for k in range(len(rows)):
        kind, b, c = rows[k, KIND], rows[k, B], rows[k, C]
        at = at if k and kind == rows[k - 1, KIND] else 0
        while at < len(ordered) - 1 and ordered[at] < rows[k, KEY]:
            at += 1
        i = order[at]
        first, second, third = _position(positions, b), _position(positions, c >> LABEL_BITS), _position(positions, c)
        if kind == ENDED:
            if i < len(checks) and checks[i] != rows[k, A]:
                return pairs, i
            for which, label in enumerate((first, second, third)):
                if label != NONE:
                    counts[which, i, label] += rows[k, COUNT]
        elif kind == PIN:
            pins[i] = third
        elif kind == KEPT and third != NONE:
            counts[1, i, third] = max(counts[1, i, third], 1)
        elif kind == LINK and first != NONE and _position(positions, b >> LABEL_BITS) != NONE:
            y = _position(positions, b >> LABEL_BITS)
            pairs[made, 0], pairs[made, 1] = i, order[np.searchsorted(ordered, rows[k, A])]
            pairs[made, 2], pairs[made, 3], pairs[made, 4] = y, first, rows[k, COUNT]
            made += 1
    return pairs[:made], NONE


@inlined
def _position(positions: Array, packed: int) -> int:
    """Of the label whose code is in the lowest bits."""
    code = packed & LABEL_MASK
    return int(positions[code]) if code < len(positions) else NONE
