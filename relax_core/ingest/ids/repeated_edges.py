"""Adds up repeated edges, keeping which way they ran and each row's columns."""

import dataclasses
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.ingest.frames.parsed import EdgeRows
from relax_core.task import arrays, limits
from relax_core.task.arrays import Array
from relax_core.task.columns import Columns, EdgeColumns
from relax_core.task.raw import RawTable
from relax_core.task.schema import Header
from relax_core.task.task import Edges

# A key is a source, a target, a relation and a bit for "backward", so one sort orders and merges the edges.
_SOURCE, _TARGET, _RELATION = 39, 15, 1


class MergedEdges(NamedTuple):
    relations: tuple[str, ...]
    edges: Edges
    forward: Array | None
    columns: EdgeColumns | None
    raw: tuple[RawTable, ...]


def merge_edges(header: Header, ids: pl.Series, source: Array, target: Array, rows: EdgeRows) -> MergedEdges:
    weight = _ones(len(source)) if rows.weight is None else rows.weight.astype(np.float64, copy=False)
    relations = tuple(sorted(rows.relation.names)) if rows.relation else ()
    limits.check(len(relations), limits.RELATIONS, "relations")
    keys = _keys(np.minimum(source, target), np.maximum(source, target))
    if rows.directed:
        keys |= source > target
    if rows.relation and relations:
        code = arrays.translate(rows.relation.codes, arrays.positions(rows.relation.names, relations)) + 1
        for name in sorted(set(relations) - set(header.relations)) if header.relations else ():
            at = int((code == relations.index(name) + 1).argmax())
            raise InputError(
                f"edge {ids[int(source[at])]!r} - {ids[int(target[at])]!r} has the relation {name!r}, which "
                f"is not in 'relations'. Correct it, or add {name!r}: {{}} for the default table."
            )
        keys = np.where(code > 0, _keys(source, target) | code << _RELATION, keys)
    if not (keep := (source != target) & (weight > 0)).all():
        keys = keys[keep]
        weight = weight[: len(keys)] if rows.weight is None else weight[keep]
    if rows.weight is not None:
        with np.errstate(over="ignore"):
            if not np.isfinite(2 * weight.sum()):
                raise InputError("the weights are too large to add up. Scale them down.")
    columns = _sorted_rows(keys, np.flatnonzero(keep), rows.columns) if rows.columns else None
    raw = tuple(_by_edge(table, keys, keep) for table in rows.raw)
    if rows.undirected is not None:  # Half of such an edge's weight runs each way.
        halved = rows.undirected[keep]
        weight = np.where(halved, weight / 2, weight)
        keys, weight = np.append(keys, keys[halved] ^ 1), np.append(weight, weight[halved])

    keys, weight = arrays.sum_by_key(keys, weight)
    is_forward = _field(keys, 0, 1, np.int8) == 0
    forward = is_forward.astype(np.float32)
    # An edge that runs both ways now has two keys, the forward one first.
    low = _field(keys, _TARGET, 14, np.int16)
    both = (is_forward[:-1] & ~is_forward[1:] & (low[1:] == low[:-1])).nonzero()[0]
    if len(both) and len(both := both[keys[both + 1] - keys[both] == 1]):
        total = weight[both] + weight[both + 1]
        forward[both], weight[both] = weight[both] / total, total
        single = np.ones(len(keys), bool)
        single[both + 1] = False
        keys, weight, forward = keys[single], weight[single], forward[single]
    ends = _field(keys, _SOURCE, 24, np.int32), _field(keys, _TARGET, 24, np.int32)
    edges = Edges(*ends, weight, _field(keys, _RELATION, 14, np.int16))
    return MergedEdges(relations, edges, forward if rows.directed else None, columns, raw)


def _ones(count: int) -> Array:
    """Many take no memory."""
    return np.ones(count) if count < arrays.FEW else np.broadcast_to(1.0, count)


def _keys(source: Array, target: Array) -> Array:
    keys: Array = source.astype(np.int64)
    keys <<= _SOURCE - _TARGET
    keys |= target
    keys <<= _TARGET
    return keys


def _field(keys: Array, shift: int, bits: int, dtype: type[np.integer]) -> Array:
    """With no array of 64 bits on the way, whose memory takes longer to get than to fill."""
    found: Array = np.right_shift(keys, shift, out=np.empty(len(keys), dtype), casting="unsafe")
    found &= (1 << bits) - 1
    return found


def _by_edge(table: RawTable, keys: Array, kept: Array) -> RawTable:
    """With edges as its owners, in place of rows. `keys` are those of the rows that the mask keeps."""
    table = table.keeping(kept)
    table = dataclasses.replace(table, backward=(keys[table.owner] & 1).astype(bool).tolist())
    return table.moved(arrays.distinct(keys >> 1).searchsorted(keys >> 1))


def edge_columns(edge: Array, backward: Array, columns: Columns) -> EdgeColumns | None:
    """From rows in any order."""
    return _sorted_rows(edge.astype(np.int64) << 1 | backward, np.arange(len(edge)), columns)


def _sorted_rows(keys: Array, rows: Array, columns: Columns) -> EdgeColumns | None:
    """In the order of their edges, then of their values."""
    order = np.argsort(keys)
    edges = keys[order] >> 1
    again = np.append(False, edges[1:] == edges[:-1])[: len(edges)]
    if len(repeated := np.flatnonzero(again | np.append(again[1:], False)[: len(edges)])):
        these = order[repeated]
        values = [column.values[rows[these]] for column in reversed(columns.named)]
        order[repeated] = these[np.lexsort([keys[these] & 1, *values, edges[repeated]])]
    if not (columns := columns.take(rows[order])):
        return None
    return EdgeColumns(np.cumsum(~again, dtype=np.int32) - 1, (keys[order] & 1).astype(bool), columns)
