"""What a node's edges say of it: their weight each way, and the mean, least and greatest of their columns."""

from collections.abc import Iterable, Iterator

import numpy as np

from relax_core.features.feature import Feature
from relax_core.task.arrays import Array
from relax_core.task.columns import Columns, EdgeColumns
from relax_core.task.task import TaskArrays


def directed_edges(task: TaskArrays) -> tuple[Array, Array, Array]:
    """Senders, receivers and weights. Half of an edge that has no direction runs each way."""
    edges, forward = task.edges, 0.5 if task.forward is None else task.forward
    weight = np.concatenate([edges.weight * forward, edges.weight * (1 - forward)])
    used = weight > 0
    return np.append(edges.source, edges.target)[used], np.append(edges.target, edges.source)[used], weight[used]


def weight_each_way(task: TaskArrays) -> dict[str, Array]:
    senders, receivers, weight = directed_edges(task)
    return {way: np.bincount(node, weight, len(task.ids)) for way, node in (("out", senders), ("in", receivers))}


def rows_of(task: TaskArrays) -> EdgeColumns:
    """Those of its edges' columns. If no edge has a value, there is an empty row for each way that an edge runs."""
    if task.edge_columns:
        return task.edge_columns
    forward = np.ones(len(task.edges)) if task.forward is None else task.forward
    edge, backward = np.nonzero(np.column_stack([forward > 0, forward < 1]))
    return EdgeColumns(edge, backward > 0, Columns())


def ends(task: TaskArrays, rows: EdgeColumns, directed: bool) -> dict[str, Array]:
    """The node at the end of each row of the edges' columns, by the suffix of its features' ids.

    Without direction, the rows come twice.
    """
    both = np.stack([task.edges.source[rows.edge], task.edges.target[rows.edge]])
    if not directed:
        return {"": both.ravel()}
    return dict(zip(("_out", "_in"), np.where(rows.backward, both[::-1], both), strict=True))


def summaries(
    features: Iterable[Feature], ends: dict[str, Array], nodes: int, extremes: bool = True
) -> Iterator[Feature]:
    """Of features of those rows."""
    for feature in features:
        for way, node in ends.items():
            values = np.resize(feature.values, len(node))
            yield Feature(f"mean_{feature.id}{way}", feature.origin, group_means(node, values, nodes))
            for name, extreme in (("least", np.fmin), ("greatest", np.fmax)) if extremes else ():
                extreme.at(limit := np.full(nodes, np.nan, values.dtype), node, values)
                yield Feature(f"{name}_{feature.id}{way}", feature.origin, limit)


def group_means(group: Array, values: Array, groups: int) -> Array:
    """NaN for a group that has only gaps."""
    filled = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.bincount(group[filled], values[filled], groups) / np.bincount(group[filled], minlength=groups)
