"""Sorts edges into a few types, by relation, direction and columns, so that each type can have its own table.

Direction and columns are used only where the known labels show that they matter. In most edge lists, which
end comes first means nothing, and telling the ends apart would halve what each table learns from.
"""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from relax_core.features.edges import group_means
from relax_core.features.terms import Vocabulary, level_keys
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import EdgeColumns
from relax_core.task.storable import storable
from relax_core.task.task import TaskArrays

_MOST_RELATIONS, _MOST_LEVELS, _MOST_COLUMNS = 6, 4, 50
# The chance that a direction or a column that means nothing is used all the same.
_FALSE_ALARM = 1e-4
_FEWEST = 20


class EdgeTypes(NamedTuple):
    at_source: Array  # for each edge, the type that it has at its source
    at_target: Array
    directed: bool  # whether direction matters, apart from relations
    seen: int  # how many types there were in training


@storable("edge_groups")
@dataclass(frozen=True)
class EdgeGroups:
    """Groups edges by one of their columns: by its commonest levels, or by the mean of their numbers."""

    column: str
    levels: Vocabulary | None = None
    cuts: Array | None = None

    def transform(self, task: TaskArrays) -> Array:
        """From 1. An edge with no value, or a rare level, has 0."""
        rows, group = task.edge_columns, np.zeros(len(task.edges), np.int16)
        column = next((each for each in rows.columns.named if each.name == self.column), None) if rows else None
        if rows is None or column is None or (column.levels is None) != (self.levels is None):
            return group
        if self.levels:
            group[rows.edge[column.filled()]] = 1 + self.levels.find(level_keys(column))[column.values[column.filled()]]
        elif self.cuts is not None:
            mean = group_means(rows.edge, column.values, len(group))
            group[:] = (1 + self.cuts.searchsorted(mean)) * ~np.isnan(mean)
        return group


@storable("edge_types")
@dataclass(frozen=True)
class EdgeTypeEncoder:
    relations: tuple[str, ...]  # the commonest
    directed: bool
    groups: EdgeGroups | None
    combinations: Array  # of those three, sorted. Each that was seen is a type

    def __post_init__(self) -> None:
        if len(self.combinations) >= np.iinfo(np.int16).max:
            raise ValueError("there are too many types of edge")

    @classmethod
    def fit(cls, task: TaskArrays, known: Array, keep: Array | None) -> Self | None:
        """On the edges that `keep` marks, or on all. None if they are all of one type."""
        edges, directed, groups = task.edges, False, None
        if np.count_nonzero(labelled := known != NONE) >= _FEWEST and (task.forward is not None or task.edge_columns):
            touching = np.flatnonzero(labelled[edges.source] | labelled[edges.target])
            ends = edges.source[touching], edges.target[touching]
            if task.forward is not None:
                plain = edges.relation[touching] == 0
                directed = _direction_matters(known, ends[0][plain], ends[1][plain], task.forward[touching[plain]])
            both = touching[labelled[ends[0]] & labelled[ends[1]]]
            groups = _best_groups(task, both, known[edges.source[both]] == known[edges.target[both]])
        if not (directed or task.relations or groups):
            return None
        sizes = np.bincount(edges.relation, minlength=1)[1:]
        relations = tuple(task.relations[k] for k in np.argsort(-sizes, kind="stable")[:_MOST_RELATIONS])
        unfitted = cls(relations, directed, groups, np.empty(0, np.int64))
        seen = np.flatnonzero(np.bincount(unfitted._combinations(task, keep).ravel()))
        return dataclasses.replace(unfitted, combinations=seen) if len(seen) > 1 else None

    def transform(self, task: TaskArrays, keep: Array | None) -> EdgeTypes:
        """A combination that was not seen has the type after the last."""
        count = len(self.combinations)
        types = (arrays.find(self._combinations(task, keep), self.combinations) % (count + 1)).astype(np.int16)
        return EdgeTypes(types[0], types[1], self.directed, count)

    def _combinations(self, task: TaskArrays, keep: Array | None) -> Array:
        """(2, edges): at the source, and at the target."""
        relation = (1 + arrays.positions([None, *task.relations], self.relations))[task.edges.relation]
        # 1 if it runs forward, 2 if backward, 0 if both ways or it does not matter.
        way = (task.forward > 2 / 3) + 2 * (task.forward < 1 / 3) if self.directed and task.forward is not None else 0
        ways = np.where(relation > 0, 1, way)
        group = 3 * (relation * (_MOST_LEVELS + 1) + (self.groups.transform(task) if self.groups else 0))
        return np.stack([group + ways, group + (3 - ways) % 3])[:, slice(None) if keep is None else keep]


def find_types(task: TaskArrays, known: Array, keep: Array | None) -> EdgeTypes | None:
    encoder = EdgeTypeEncoder.fit(task, known, keep)
    return encoder.transform(task, keep) if encoder else None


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


def _best_groups(task: TaskArrays, both_known: Array, alike: Array) -> EdgeGroups | None:
    """By the column that best tells edges between like labels from the others, if any does."""
    if not (rows := task.edge_columns) or len(both_known) < _FEWEST:
        return None
    best, least = None, 100 * _FALSE_ALARM / min(len(rows.columns.named), _MOST_COLUMNS)
    for groups in _candidates(rows, len(task.edges)):
        if (chance := _means_differ(alike.astype(float), groups.transform(task)[both_known])) < least:
            best, least = groups, chance
    return best


def _candidates(rows: EdgeColumns, edges: int) -> Iterator[EdgeGroups]:
    for column in rows.columns.named[:_MOST_COLUMNS]:
        values = column.values[column.filled()]
        if column.levels is not None:
            yield EdgeGroups(column.name, Vocabulary.fit(level_keys(column)[:-1], np.bincount(values), 1, _MOST_LEVELS))
            continue
        mean = group_means(rows.edge, column.values, edges)
        thirds = np.quantile(mean[~np.isnan(mean)][:: 1 + edges // 100_000], [1 / 3, 2 / 3])
        signed = values.min() < 0 < values.max()
        for cuts in (thirds, np.nextafter(thirds, -np.inf), *([np.zeros(1)] if signed else [])):
            yield EdgeGroups(column.name, cuts=cuts)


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
