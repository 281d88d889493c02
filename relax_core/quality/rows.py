"""The scores, labels and columns of a knowledge base of timed rows."""

from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from relax_core.features.histories.labels import labels_at
from relax_core.knowledge.rows import blocks, events, tables
from relax_core.knowledge.rows.batch import Answers
from relax_core.knowledge.rows.definition import Form
from relax_core.knowledge.rows.reading import labels_of
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import EVENT_AT, ROW_AT
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import HIGHEST, KEY, A
from relax_core.knowledge.table.reading import whole
from relax_core.quality import drift
from relax_core.quality.periods import Extract, Read, Sample, read_period
from relax_core.quality.report import Drift
from relax_core.quality.scores import Commit, Outcomes, scores_of
from relax_core.task import arrays
from relax_core.task.arrays import Array
from relax_core.task.dated import UNDATED
from relax_core.task.row_tables import RowTable


class Rows:
    unit: Literal["row", "node"] = "row"

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._head, self._read = snapshot, snapshot.of_rows, dict[tuple[int, int, int], Read]()
        self.labels, self.delay = labels_of(snapshot), self._head.delay or 0
        first = snapshot.table.rows(whole(ROW_AT), 1)[:, KEY]
        self.span = (int(first[0]), self._head.clock) if len(first) else None

    def period(self, start: int, length: int, kind: int = ROW_AT) -> Read:
        if (key := (start, length, kind)) not in self._read:
            indexed = self._snapshot.table.rows(whole(kind, start, start + length))[:, A]
            extract = partial(self._own if kind == ROW_AT else self._related, start, start + length)
            self._read[key] = read_period(self._snapshot, (kind, length, self.labels), start, indexed, extract)
        return self._read[key]

    def outcomes(self, scores: pl.DataFrame) -> Outcomes:
        keys, time, stamp = (scores[name].to_numpy() for name in ("key", "time", "stamp"))
        order = np.argsort(keys)
        stated = events.statements(self._snapshot, keys[order], self.labels)
        truth = labels_at(events.changes_of(self._head, self.labels, keys, time, stated), len(keys), HIGHEST)
        row, is_dated = order[keys[order].searchsorted(stated.key)], stated.since > UNDATED
        wait = np.where(is_dated, stated.since - time[row], self.delay)
        came_first = (wait < 0) | ((stated.stamp < stamp[row]) & ((wait == 0) | ~is_dated))
        waits, is_given = np.full(len(keys), np.nan), stated.pinned_at == UNDATED
        np.fmin.at(waits, row[is_given], wait[is_given])
        is_stated, was_known = (np.bincount(at, minlength=len(keys)) > 0 for at in (row, row[came_first]))
        # Only the clock gives a row `otherwise`.
        now = self._head.clock if self._head.otherwise else int(stated.since.max(initial=self._head.clock))
        return Outcomes(truth, is_stated, waits, was_known, now)

    def drift(self) -> list[Drift]:
        if not (self.span and (models := self._snapshot.head.answering())):
            return []
        has_events = any(dated for name, dated in Form.of(self._snapshot).dated.items() if name)
        readers = [partial(self.period, kind=kind) for kind in (ROW_AT, EVENT_AT)[: 1 + has_events]]
        return drift.of_rows(readers, self.span, min(models[0].time, self.span[1]), self.delay)

    def _own(self, start: int, end: int, records: list[int]) -> Extract:
        found = blocks.read(self._snapshot, records)
        at = np.flatnonzero(_within(np.concatenate([block.batch.time for block in found]), start, end))
        rows = tables.take(tables.joined([block.batch.rows for block in found]), at)
        keys, time = Keys.of(arrays.take(pl.concat([block.batch.ids for block in found]), at)).key, tables.times(rows)
        answers = Answers.joined([block.answers for block in found], self.labels).take(at)
        block = np.repeat(np.arange(len(found)), [len(each.batch.ids) for each in found])[at]
        counts = np.array([bool(each.summary.model) and not each.source.fitted for each in found])[block]
        commits = [Commit(each.summary.model or "", each.source.stamp, each.source.calibrated) for each in found]
        scores = scores_of(keys, time, answers, commits, block).filter(counts & ~answers.known)
        sample = _sample(rows, keys).with_unused([each.summary.notes for each in found], block)
        return Extract(len(at), scores, {"": sample})

    def _related(self, start: int, end: int, records: list[int]) -> Extract:
        found = [t for block in blocks.read(self._snapshot, records) for t in block.batch.related if t.time is not None]
        found = [tables.where(t, _within(tables.times(t), start, end)) for t in tables.joined_by_name(found)]
        samples = {table.name: _sample(table, tables.contents(table, table)[0]) for table in found if table.count}
        return Extract(sum(table.count for table in found), None, samples)


def _within(time: Array, start: int, end: int) -> Array:
    return (time >= start) & (time < end)


def _sample(table: RowTable, keys: Array) -> Sample:
    return Sample.of(tables.times(table), keys, table.columns.named, (link.values for link in table.links))
