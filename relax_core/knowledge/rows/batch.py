"""Rows, related rows and stated labels, apart from any task; and the first answers of such rows."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from relax_core.knowledge.rows import tables
from relax_core.knowledge.stored.keys import Keys
from relax_core.learn.inputs.evidence import fix_known
from relax_core.learn.inputs.solution import Solution
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.dated import DatedLabels
from relax_core.task.row_tables import RowTable
from relax_core.task.task import TaskArrays

NO_IDS = arrays.text_column([])
NO_LABELS = DatedLabels(NO_IDS, (), np.empty(0, np.int16), tables.NO_TIMES)


class Batch(NamedTuple):
    ids: pl.Series = NO_IDS
    rows: RowTable = tables.NO_TABLE
    related: tuple[RowTable, ...] = ()
    stated: DatedLabels = NO_LABELS  # Of two for one row and date, the later here holds
    # The keys of `ids` and of `stated.ids`, if they are in hand. Hashing takes as long as all else that stores a row.
    row_keys: Array | None = None
    label_keys: Array | None = None

    @classmethod
    def of(cls, task: TaskArrays) -> Self:
        data = task.row_data
        assert data
        time = data.time if len(task.ids) else tables.NO_TIMES
        return cls(task.ids, RowTable("", len(task.ids), time, data.links, task.columns), data.related, data.labels)

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> Self:
        return cls(
            pl.concat([NO_IDS, *(each.ids for each in batches)], rechunk=True),
            tables.joined([each.rows for each in batches]),
            tables.joined_by_name([table for each in batches for table in each.related]),
            joined_labels([each.stated for each in batches]),
        )

    @property
    def time(self) -> Array:
        return tables.times(self.rows)

    @property
    def all_tables(self) -> tuple[RowTable, ...]:
        return self.rows, *self.related

    @property
    def size(self) -> int:
        return len(self.ids) + sum(table.count for table in self.related) + len(self.stated)

    def keys(self) -> Array:
        return Keys.of(self.ids).key if self.row_keys is None else self.row_keys

    def stated_keys(self) -> Array:
        return Keys.of(self.stated.ids).key if self.label_keys is None else self.label_keys

    def with_rows(self, at: Array) -> Self:
        keys = None if self.row_keys is None else self.row_keys[at]
        return self._replace(ids=arrays.take(self.ids, at), rows=tables.take(self.rows, at), row_keys=keys)

    def with_stated(self, at: Array) -> Self:
        keys = None if self.label_keys is None else self.label_keys[at]
        return self._replace(stated=self.stated.take(at), label_keys=keys)

    def keeping(
        self, rows: Array | None = None, related: Sequence[Array] | None = None, stated: Array | None = None
    ) -> Self:
        """By masks. It is the same object if they keep everything."""
        found = self if rows is None or rows.all() else self.with_rows(np.flatnonzero(rows))
        if related is not None and not all(kept.all() for kept in related):
            left = map(tables.where, self.related, related)
            found = found._replace(related=tuple(table for table in left if table.count))
        if stated is not None and not stated.all():
            found = found.with_stated(np.flatnonzero(stated))
        return found

    def related_from(self, time: int) -> list[Array]:
        """Masks of the related rows that are from this time on, or have none."""
        return [np.ones(table.count, bool) if table.time is None else table.time >= time for table in self.related]


def joined_labels(lists: Sequence[DatedLabels]) -> DatedLabels:
    if len(lists := [each for each in lists if len(each)]) <= 1:
        return (*lists, NO_LABELS)[0]
    labels = tuple(sorted({label for each in lists for label in each.labels}))
    label, since = np.concatenate([each.among(labels) for each in lists]), np.concatenate([e.since for e in lists])
    return DatedLabels(pl.concat([each.ids for each in lists], rechunk=True), labels, label, since)


def is_in(ids: pl.Series, others: pl.Series) -> Array:
    return ids.is_in(others.implode()).to_numpy() if len(ids) and len(others) else np.zeros(len(ids), bool)


def last_for_each_date(row: Array, since: Array) -> Array:
    """The positions of the last statement for each row and date, sorted by both."""
    order = np.lexsort((since, row))
    is_last = np.ones(len(order), bool)
    is_last[:-1] = (np.diff(row[order]) != 0) | (np.diff(since[order]) != 0)
    return order[is_last]


class Answers(NamedTuple):
    labels: tuple[str, ...]
    probabilities: Array  # (n, labels) float32
    label: Array  # (n,) int16, or NONE
    known: Array  # (n,) bool: whether that label was given, and not worked out
    late: Array  # (n,) bool
    flagged: Array  # (n,) int8: 1 or 0; NONE if its model had no threshold

    @classmethod
    def of(cls, labels: tuple[str, ...], solution: Solution, known: Array, late: Array) -> Self:
        p, flagged = solution.probabilities, np.full(len(known), NONE, np.int8)
        if solution.threshold and (flags := solution.threshold.flags(p, labels)) is not None:
            flagged[:] = flags
        return cls(labels, p, solution.label, known, late, flagged)

    @classmethod
    def none(cls, count: int = 0, labels: tuple[str, ...] = ()) -> Self:
        label, unset = np.full(count, NONE, np.int16), np.zeros(count, bool)
        return cls(labels, np.zeros((count, len(labels)), np.float32), label, unset, unset, label.astype(np.int8))

    @classmethod
    def joined(cls, lists: "Sequence[Answers]", labels: tuple[str, ...]) -> Self:
        columns = zip(*(each.among(labels)[1:] for each in (Answers.none(), *lists)), strict=True)
        return cls(labels, *map(np.concatenate, columns))

    def take(self, at: Array) -> Self:
        return type(self)(self.labels, *(values[at] for values in self[1:]))

    def among(self, labels: tuple[str, ...]) -> Self:
        """A label that its model did not have has no probability."""
        if labels == self.labels:
            return self
        padded = np.pad(self.probabilities, ((0, 0), (0, 1)))[:, arrays.positions(labels, self.labels)]
        label = arrays.translate(self.label, arrays.positions(self.labels, labels))
        return self._replace(labels=labels, probabilities=padded, label=label)

    def with_known(self, known: Array) -> Self:
        """`known` has a position in the labels, or NONE, for each row."""
        has, probabilities = known != NONE, self.probabilities.copy()
        fix_known(probabilities, known)
        label = np.where(has, known, self.label).astype(np.int16)
        return self._replace(probabilities=probabilities, label=label, known=has)
