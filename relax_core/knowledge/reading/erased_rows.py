"""Keeps erased rows and entities out of the tasks of rows that come afterwards."""

import dataclasses

import numpy as np
import polars as pl

from relax_core.ingest.values.reading import counted
from relax_core.knowledge.reading import erased
from relax_core.knowledge.rows.batch import Batch
from relax_core.knowledge.rows.reading import own_kinds
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.task import mentions
from relax_core.task.arrays import NONE, Array
from relax_core.task.dated import UNDATED
from relax_core.task.row_tables import RowTable
from relax_core.task.task import TaskArrays

_EVER = UNDATED + 1


def keep_out(snapshot: Snapshot, task: TaskArrays) -> tuple[TaskArrays, list[str]]:
    """The task without them, and a note. An entity comes back with a row from after its erasure; a row never does."""
    if not snapshot.head.erased_at:
        return task, []

    def is_erased(ids: pl.Series) -> Array:
        return erased.erased_since(snapshot, ids, np.full(len(ids), _EVER))

    gone = is_erased(task.ids) | _of_erased(snapshot, Batch.of(task).rows)
    left_out, own = task.ids.filter(gone), {*own_kinds(snapshot), *task.input_options.own_kinds}
    task = task.keeping(~gone) if gone.any() else task
    data = task.row_data
    assert data
    parents = [v.levels for t in data.related for kind, v in t.links if kind in own and v.levels is not None]
    left_out = pl.concat([left_out, *(ids.filter(is_erased(ids)) for ids in parents)])
    kept = [~(_of_erased(snapshot, table) | table.children_of(left_out, own)) for table in data.related]
    batch = Batch.of(task).keeping(None, kept, ~is_erased(data.labels.ids))
    rows, *related = (
        dataclasses.replace(
            t, columns=mentions.without_distinctive(t.columns, lambda s: erased.is_mention(snapshot, s))
        )
        for t in batch.all_tables
    )
    data = dataclasses.replace(data, related=tuple(related), labels=batch.stated)
    notes = [f"it leaves out {counted(int(gone.sum()), 'erased row')}."] * bool(gone.any())
    return dataclasses.replace(task, columns=rows.columns, row_data=data), notes


def _of_erased(snapshot: Snapshot, table: RowTable) -> Array:
    found = np.zeros(table.count, bool)
    for kind, column in table.links:
        if column.levels is not None and len(column.levels):
            erased_at = erased.times_of(snapshot, f"{kind}:" + column.levels)[column.values]
            found |= (column.values != NONE) & (erased_at >= (_EVER if table.time is None else table.time))
    return found
