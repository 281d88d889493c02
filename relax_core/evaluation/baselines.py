"""Plain ways to rank or label a period's nodes, for a backtest to beat."""

import numpy as np

from relax_core.ingest.frames.headers import plain
from relax_core.task.arrays import Array
from relax_core.task.task import TaskArrays

_KEEP, _SWEEPS = 0.85, 40


def of_graph(task: TaskArrays, rank: str) -> dict[str, Array]:
    """The weight of each node's edges, and PageRank from the confirmed nodes (from all, if there are none)."""
    edges, nodes = task.edges, len(task.ids)
    one, other, weight = (
        np.append(edges.source, edges.target),
        np.append(edges.target, edges.source),
        np.tile(edges.weight, 2),
    )
    activity = np.bincount(one, weight, nodes)
    start = task.known == (task.labels.index(rank) if rank in task.labels else len(task.labels))
    start = mass = start / start.sum() if start.any() else np.full(nodes, 1 / nodes)
    share = weight / activity[one]
    for _ in range(_SWEEPS):
        mass = (1 - _KEEP) * start + _KEEP * np.bincount(other, mass[one] * share, nodes)
    return {"activity": activity, "PageRank": mass}


def commonest(task: TaskArrays) -> str:
    known = np.append(task.known, task.absent.among(task.labels) if task.absent else []).astype(int)
    return task.labels[np.bincount(known[known >= 0]).argmax()] if (known >= 0).any() else ""


def of_column(task: TaskArrays, name: str) -> Array | None:
    """A node's own number; or the greatest among its edges'. A gap comes last. None if there is no such column."""
    rows, score = task.edge_columns, np.full(len(task.ids), -np.inf)
    for column in task.columns.named:
        if plain(column.name) == plain(name) and column.type == "number":
            return np.asarray(np.fmax(score, column.values))
    for column in rows.columns.named if rows else ():
        if rows and plain(column.name) == plain(name) and column.type == "number":
            for end in (task.edges.source, task.edges.target):
                np.fmax.at(score, end[rows.edge], column.values)
            return score
    return None
