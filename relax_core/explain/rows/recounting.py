"""Finds the rows that a reason is about, as a reader would in the input. No decayed sum is used."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from relax_core.explain.rows.topics import Step, Topic
from relax_core.features.histories.events import changes_of
from relax_core.features.histories.labels import LabelChanges, labels_at
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.row_tables import Link, RowTable
from relax_core.task.task import TaskArrays


class Recounted(NamedTuple):
    """Some entities' rows in one table."""

    table: RowTable
    rows: Array  # the latest first
    entities: Sequence[str]  # the values that they were found by: one, a pair, or those that a step has led to


class Tables:
    def __init__(self, task: TaskArrays, labels: tuple[str, ...]) -> None:
        assert task.row_data
        self._task, self.labels, data = task, labels, task.row_data
        self.rows = RowTable("", len(task.ids), data.time, data.links, task.columns)
        self.by_name = {table.name: table for table in (self.rows, *data.related)}

    def link(self, table: str, name: str) -> Link | None:
        links = self.by_name[table].links if table in self.by_name else ()
        return next((link for link in links if link.values.name == name), None)

    def value(self, name: str, node: int) -> str | None:
        """In one of a row's links."""
        link = self.link("", name)
        return link and link.values.shown(node)

    def recount(self, topic: Topic, values: Sequence[str], before: int) -> Recounted:
        """`values` are those of the topic's links."""
        if topic.step:
            values = self._partners(topic.step, values[0], before)
        wanted = [values] if topic.step else [[value] for value in values]
        table = self.by_name.get(topic.table) or RowTable(topic.table, 0, None, (), self.rows.columns.take(_NO_ROWS))
        return Recounted(table, self._rows_with(topic.table, topic.roles, wanted, before), values)

    def labels_before(self, rows: Array, time: int) -> Array:
        """Those that some rows had then, or NONE."""
        changes, starts = self._changes
        lengths = starts[rows + 1] - starts[rows]
        at = np.repeat(starts[rows] - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
        own = LabelChanges(np.repeat(np.arange(len(rows)), lengths), *(values[at] for values in changes[1:]))
        return labels_at(own, len(rows), time - 1)

    @cached_property
    def shares(self) -> Array:
        """Of each label, among those that were stated or are `otherwise`."""
        changes = self._changes[0]
        counts = np.bincount(changes.label, changes.count, len(self.labels)) + 1
        found: Array = counts / counts.sum()
        return found

    @cached_property
    def only_label(self) -> int | None:
        """If no row has had any other."""
        found = np.unique(self._changes[0].label)
        return int(found[0]) if len(found) == 1 else None

    @cached_property
    def _changes(self) -> tuple[LabelChanges, Array]:
        """Sorted by row, with where each row's begin."""
        changes = changes_of(self._task, self.labels)
        order = np.argsort(changes.row, kind="stable")
        changes = LabelChanges(*(values[order] for values in changes))
        return changes, changes.row.searchsorted(np.arange(self.rows.count + 1))

    def _rows_with(self, name: str, roles: Sequence[str], wanted: Sequence[Sequence[str]], before: int) -> Array:
        if (table := self.by_name.get(name)) is None:
            return _NO_ROWS
        found = np.ones(table.count, bool) if table.time is None else table.time < before
        for role, values in zip(roles, wanted, strict=True):
            if not (link := self.link(name, role)) or (levels := link.values.levels) is None:
                return _NO_ROWS
            at = arrays.search(arrays.text_column(values), levels)
            is_wanted = np.zeros(len(levels) + 1, bool)  # The last is for a gap.
            is_wanted[at[at != NONE]] = True
            found &= is_wanted.take(link.values.values)
        rows = np.flatnonzero(found)
        return rows if table.time is None else rows[np.argsort(-table.time[rows], kind="stable")]

    def _partners(self, step: Step, value: str, before: int) -> list[str]:
        """Of a dated table, only the latest."""
        rows, other = self._rows_with(step.table, [step.link], [[value]], before), self.link(step.table, step.other)
        if not other or not len(rows := rows[other.values.values[rows] != NONE]):
            return []
        time = self.by_name[step.table].time
        rows = rows if time is None else rows[time[rows] == time[rows[0]]]
        return sorted({other.values.shown(row) or "" for row in rows.tolist()})


_NO_ROWS = np.empty(0, np.intp)
