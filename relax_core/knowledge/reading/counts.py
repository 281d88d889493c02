"""Reads the counts of some nodes and pairs, as arrays over a task's labels."""

from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.compiled import inlined, kernel
from relax_core.knowledge.stored.keys import Keys, shared_key
from relax_core.knowledge.stored.rows import ENDED, KEPT, LABEL_BITS, LABEL_MASK, LINK
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import COUNT, KEY, KIND, A, B, C
from relax_core.knowledge.table.reading import ranges
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.task import Edges


class StoredCounts(NamedTuple):
    final: Array  # (nodes, labels) float32
    known: Array
    own: Array
    seen: Array  # (nodes,) float32: the tasks that had each
    ever_known: Array  # (nodes,) bool: as any label
    pairs: Array  # (k, 5): i, j, y, z and the count


def read_counts(
    snapshot: Snapshot, ids: pl.Series, own: Keys, labels: tuple[str, ...], borrowed: Array, edges: Edges | None = None
) -> StoredCounts:
    """Of a task's nodes, then the `borrowed` keys; and of the pairs that its `edges` join."""
    keys = np.concatenate([own.key, borrowed])
    order = np.argsort(keys)
    ordered, head = keys[order], snapshot.head
    bounds = [ranges(kind, ordered) for kind, present in ((ENDED, 1), (KEPT, head.kept)) if present]
    if edges is not None:
        rank = arrays.inverse(order)
        low, high = arrays.pair_ends(arrays.distinct(arrays.pair_keys(rank[edges.source], rank[edges.target])))
        bounds.append(ranges(LINK, ordered[low], ordered[high]))
    found = snapshot.table.rows(np.concatenate(bounds))

    counts, totals = np.zeros((3, len(keys), len(labels)), np.float32), np.zeros((2, len(keys)), np.float32)
    pairs, stranger = _tally(found, ordered, order, own.check, snapshot.positions(labels), counts, totals)
    if stranger != NONE:
        raise shared_key(ids[stranger])
    return StoredCounts(counts[0], counts[1], counts[2], totals[0], totals[1] > 0, pairs)


@kernel
def _tally(
    rows: Array, ordered: Array, order: Array, checks: Array, positions: Array, counts: Array, totals: Array
) -> tuple[Array, int]:
    """Fills in the counts and totals. Returns the pairs, and a node whose key turns out to be another id's, or NONE."""
    links = 0
    for k in range(len(rows)):  # np.count_nonzero is slow to compile.
        links += rows[k, KIND] == LINK
    pairs, made, at = np.empty((links, 5), np.int32), 0, 0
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
            totals[0, i] += rows[k, COUNT]
            totals[1, i] += rows[k, COUNT] * (c >> LABEL_BITS > 0)
            for which, label in enumerate((first, second, third)):
                if label != NONE:
                    counts[which, i, label] += rows[k, COUNT]
        elif kind == KEPT:
            totals[1, i] += 1
            if third != NONE:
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
