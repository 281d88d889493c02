"""Sorts edges into a few types, by relation, direction and columns, so that each type can have its own table.

Direction and columns are used only where the known labels show that they matter. In most edge lists, which
end comes first means nothing, and telling the ends apart would halve what each table learns from.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import EdgeColumns
from relax_core.task.task import TaskArrays

_MOST_RELATIONS, _MOST_LEVELS, _MOST_COLUMNS = 6, 4, 50
# The chance that a direction or a column that means nothing is used all the same.
_FALSE_ALARM = 1e-4
_FEWEST = 20


class EdgeTypes(NamedTuple):
    at_source: Array  # for each edge, the type that it has at its source
    at_target: Array
    directed: bool  # whether direction matters, apart from relations


def find_types(task: TaskArrays, known: Array, keep: Array | None) -> EdgeTypes | None:
    """Of the edges that `keep` marks, or of all. None if they are all of one type."""
    edges, checked = task.edges, np.count_nonzero(known != NONE) >= _FEWEST
    if not (checked or task.relations):
        return None
    # 1 if it runs forward, 2 if backward, 0 if both ways or it does not matter.
    way, group, directed = np.zeros(len(edges), np.int16), np.zeros(len(edges), np.int16), False
    if checked and (task.forward is not None or task.edge_columns):
        labelled = known != NONE
        touching = np.flatnonzero(labelled[edges.source] | labelled[edges.target])
        ends = edges.source[touching], edges.target[touching]
        if task.forward is not None:
            plain = edges.relation[touching] == 0
            directed = _direction_matters(known, ends[0][plain], ends[1][plain], task.forward[touching[plain]])
            way = way + (task.forward > 2 / 3) + np.int16(2) * (task.forward < 1 / 3) if directed else way
        if task.edge_columns:
            both = touching[labelled[ends[0]] & labelled[ends[1]]]
            group = _best_grouping(
                task.edge_columns, len(edges), both, known[edges.source[both]] == known[edges.target[both]]
            )
    if not (directed or task.relations or group.any()):
        return None

    relation = _commonest(edges.relation.astype(np.int32) - 1, _MOST_RELATIONS)
    way = np.where(relation > 0, 1, way)
    kind = 3 * (relation * (_MOST_LEVELS + 1) + group)
    _, types = np.unique(
        np.stack([kind + way, kind + (3 - way) % 3])[:, slice(None) if keep is None else keep], return_inverse=True
    )
    at_source, at_target = types.reshape(2, -1).astype(np.int16)
    return EdgeTypes(at_source, at_target, directed) if types.any() else None


def _direction_matters(known: Array, source: Array, target: Array, forward: Array) -> bool:
    nodes = np.flatnonzero(known != NONE)
    edges = np.bincount(source, minlength=len(known)) + np.bincount(target, minlength=len(known))
    out = np.bincount(source, forward, len(known)) + np.bincount(target, 1 - forward, len(known))
    if len(nodes := nodes[edges[nodes] > 0]) < _FEWEST:
        return False
    # Some labels send more than they receive.
    if _means_differ(out[nodes] / edges[nodes], known[nodes]) < _FALSE_ALARM:
        return True
    # Or y → z is commoner than z → y (Bowker's test). A node counts once, so that a hub cannot decide it.
    pairs = np.flatnonzero((known[source] != NONE) & (known[target] != NONE) & (np.abs(forward - 0.5) > 0.25))
    pairs = np.random.default_rng(0).permutation(pairs)
    for end in (source, target):
        pairs = pairs[np.sort(np.unique(end[pairs], return_index=True)[1])]
    one, other = np.where(forward[pairs] > 0.5, [source[pairs], target[pairs]], [target[pairs], source[pairs]])
    counts = np.zeros((known.max() + 1,) * 2)
    np.add.at(counts, (known[one], known[other]), 1)
    seen = np.triu(counts + counts.T, 1) >= 4
    return _chance(((counts - counts.T)[seen] ** 2 / (counts + counts.T)[seen]).sum(), int(seen.sum())) < _FALSE_ALARM


def _best_grouping(rows: EdgeColumns, edges: int, both_known: Array, alike: Array) -> Array:
    """Each edge's group, by the column that best tells edges between like labels from the others; or all 0."""
    best, least = np.zeros(edges, np.int16), 100 * _FALSE_ALARM / min(len(rows.columns.named), _MOST_COLUMNS)
    for group in _groupings(rows, edges) if len(both_known) >= _FEWEST else ():
        if (chance := _means_differ(alike.astype(float), group[both_known])) < least:
            best, least = group, chance
    return best


def _groupings(rows: EdgeColumns, edges: int) -> Iterator[Array]:
    for column in rows.columns.named[:_MOST_COLUMNS]:
        edge, values = rows.edge[filled := column.filled()], column.values[filled]
        if column.levels is not None:
            level = np.full(edges, NONE, np.int32)
            level[edge] = values
            yield _commonest(level, _MOST_LEVELS)
            continue
        count = np.bincount(edge, minlength=edges)
        mean = np.bincount(edge, values, edges) / np.maximum(count, 1)
        thirds = np.quantile(mean[count > 0][:: 1 + edges // 100_000], [1 / 3, 2 / 3])
        signed = values.min() < 0 < values.max()
        for cuts in (thirds, np.nextafter(thirds, -np.inf), *([np.zeros(1)] if signed else [])):
            yield ((1 + np.searchsorted(cuts, mean)) * (count > 0)).astype(np.int16)


def _commonest(codes: Array, most: int) -> Array:
    """1 for the commonest code, 2 for the next, and so on; 0 for the rest and for NONE."""
    sizes = np.bincount(codes + 1, minlength=1)
    rank, order = np.zeros(len(sizes), np.int16), np.argsort(-sizes[1:], kind="stable")[:most]
    rank[order + 1] = 1 + np.arange(len(order))
    found: Array = rank[codes + 1]
    return found


def _means_differ(values: Array, group: Array) -> float:
    """The chance of means so far apart if the groups were alike."""
    size = np.bincount(group)
    between = (np.bincount(group, values - values.mean())[size > 0] ** 2 / size[size > 0]).sum()
    return _chance(between / (values.var() + 1e-12), int(np.count_nonzero(size)) - 1)


def _chance(statistic: float, degrees: int) -> float:
    """The upper tail of chi-squared (Wilson and Hilferty), without loading SciPy."""
    if degrees < 1:
        return 1.0
    spread = 2 / (9 * degrees)
    z = ((statistic / degrees) ** (1 / 3) - 1 + spread) / spread**0.5
    return math.erfc(z / 2**0.5) / 2
