"""All that can change a history: rows, the rows of related tables, and labels."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np

from relax_core.features.histories.labels import LabelChanges, label_changes
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Columns
from relax_core.task.row_tables import Link, RowTable
from relax_core.task.task import TaskArrays


class LabelEvents(NamedTuple):
    """LabelChanges, each with the links of its row in place of the row."""

    time: Array
    counted_at: Array
    label: Array
    count: Array  # type: ignore[assignment]
    links: tuple[Link, ...]

    @classmethod
    def of(cls, changes: LabelChanges, links: tuple[Link, ...]) -> Self:
        return cls(changes.time, changes.counted_at, changes.label, changes.count, _links_at(links, changes.row))

    def take(self, at: Array) -> Self:
        links = _links_at(self.links, at)
        return type(self)(self.time[at], self.counted_at[at], self.label[at], self.count[at], links)


class Events(NamedTuple):
    rows: RowTable
    related: tuple[RowTable, ...]
    labels: LabelEvents

    @classmethod
    def of(cls, task: TaskArrays, labels: tuple[str, ...]) -> Self:
        """All of a task's own, those after its clock too."""
        data = task.row_data
        assert data is not None
        rows = RowTable("", len(task.ids), data.time, data.links, task.columns)
        return cls(rows, data.related, LabelEvents.of(changes_of(task, labels), data.links))

    def split(self, time: int) -> tuple["Events", "Events"]:
        """Those up to and including a time, with all that are undated; and those after it."""
        rows, *related = (_split(table, time) for table in (self.rows, *self.related))
        early = self.labels.time <= time
        labels = [self.labels if side.all() else self.labels.take(np.flatnonzero(side)) for side in (early, ~early)]
        before, after = (Events(rows[k], tuple(sides[k] for sides in related), labels[k]) for k in (0, 1))
        return before, after


def changes_of(task: TaskArrays, labels: tuple[str, ...]) -> LabelChanges:
    """Of the labels of a task's own rows."""
    data = task.row_data
    assert data is not None and data.time is not None
    row = arrays.locate(data.labels.ids, task.ids)
    own = row != NONE
    otherwise = labels.index(data.otherwise) if data.otherwise in labels else NONE
    stated = row[own], data.labels.since[own], data.labels.among(labels)[own]
    return label_changes(data.time, *stated, data.delay, otherwise)


def rows_at(table: RowTable, at: Array) -> RowTable:
    time = None if table.time is None else table.time[at]
    return RowTable(
        table.name, len(at), time, _links_at(table.links, at), table.columns.take(at) if len(at) else Columns()
    )


def _split(table: RowTable, time: int) -> list[RowTable]:
    early = np.ones(table.count, bool) if table.time is None else table.time <= time
    return [table if side.all() else rows_at(table, np.flatnonzero(side)) for side in (early, ~early)]


def _links_at(links: tuple[Link, ...], at: Array) -> tuple[Link, ...]:
    """Many rows keep all the levels, which are then hashed once for them and for the whole."""
    if links and 2 * len(at) >= len(links[0].values.values):
        return tuple(Link(kind, dataclasses.replace(column, values=column.values[at])) for kind, column in links)
    return tuple(Link(kind, column.take(at)) for kind, column in links)
