"""Which rows of a log belong to which task."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from relax_core.errors import InputError
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.interning import Categories
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.frames.parsed import EdgeRows, NodeRows
from relax_core.ingest.time import ordering, periods
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array


class TaskRows(NamedTuple):
    """One task's rows; None for all."""

    id: str | None = None
    aliases: tuple[str, ...] = ()
    nodes: Array | None = None
    edges: Array | None = None
    time: int | None = None  # a period's last millisecond
    start: int | None = None  # and its first


def by_period(
    frame: Frame, origin: Array | None, nodes: NodeRows, edges: EdgeRows, layout: Layout
) -> Iterator[TaskRows]:
    found = periods.cut(frame, layout)
    of_edge = found.of_row if origin is None else found.of_row[origin]
    for k, rows in enumerate(_rows_of(of_edge, len(found.ids))):
        if len(rows):
            yield TaskRows(
                found.ids[k], (), np.flatnonzero(_linked(nodes, edges, rows)), rows, found.times[k], found.starts[k]
            )


def _rows_of(tasks: Array, count: int) -> list[Array]:
    order = np.argsort(tasks, kind="stable")
    return np.split(order, np.searchsorted(tasks[order], np.arange(1, count)))


def _linked(nodes: NodeRows, edges: EdgeRows, rows: Array) -> Array:
    return np.isin(nodes.node, np.append(edges.source[rows], edges.target[rows]))


def by_column(
    frame: Frame, origin: Array | None, frames: Sequence[Frame], nodes: NodeRows, edges: EdgeRows, layout: Layout
) -> Iterator[TaskRows]:
    """`origin` is the frame's row for each edge, if they differ."""
    tasks = ordering.task_ids(frame, layout)
    if not tasks.names:
        raise InputError(f"{frame.name}: it has no rows, so there is no task in it.")
    order, days = ordering.natural_order(frame, tasks, layout)
    aliases, of_edge = ordering.aliases(frame, tasks, days), tasks.codes if origin is None else tasks.codes[origin]
    of_node = np.concatenate([np.empty(0, np.int32), *(_tasks_of(table, tasks, days, layout) for table in frames)])
    rows = _rows_of(of_edge, len(tasks.names))
    for k in order:
        if len(rows[k]) or (of_node == k).any():
            listed = np.where(of_node == NONE, _linked(nodes, edges, rows[k]), of_node == k)
            yield TaskRows(tasks.names[k], aliases[k], np.flatnonzero(listed), rows[k])


def _tasks_of(frame: Frame, tasks: Categories, days: list[float] | None, layout: Layout) -> Array:
    """Each row's task; or NONE, for every task whose edges have its node."""
    if "task" not in frame:
        return np.full(len(frame), NONE, np.int32)
    own = ordering.task_ids(frame, layout)
    found = arrays.positions(own.names, tasks.names)
    if days and (found == NONE).any() and (own_days := ordering.natural_order(frame, own, layout)[1]):
        found = arrays.positions(list(map(str, own_days)), list(map(str, days)))
    found = found[own.codes]
    frame.refuse(found == NONE, frame.at["task"], "which no edge has. Correct it.")
    return found
