"""Stated labels as signed counts, so that a later label can take back an earlier one."""

from typing import NamedTuple

import numpy as np

from relax_core.task.arrays import NONE, Array
from relax_core.task.dated import UNDATED


class LabelChanges(NamedTuple):
    row: Array
    time: Array  # It is visible strictly after this
    counted_at: Array  # It decays from this, which for a label that is taken back is when that label came
    label: Array
    count: Array  # type: ignore[assignment]  # +1 or -1


def label_changes(
    row_time: Array, row: Array, since: Array, label: Array, delay: int | None, otherwise: int
) -> LabelChanges:
    """For all time. `row` has positions in `row_time`, and a `label` of NONE says that the row was blocked.

    A label waits for its row. Of two that were stated for one moment, the later in the list of labels stands.
    """
    due = row_time + (delay or 0)
    since = np.where(since == UNDATED, due[row], since)
    if otherwise != NONE:
        silent = np.ones(len(due), bool)
        silent[row[since <= due[row]]] = False
        added = np.flatnonzero(silent)
        row, since = np.concatenate([row, added]), np.concatenate([since, due[added]])
        label = np.concatenate([label, np.full(len(added), otherwise, label.dtype)])
    row, label = row.astype(np.int32, copy=False), label.astype(np.int16, copy=False)
    time = np.maximum(since, row_time[row])

    # Few rows have several labels, and only those need sorting.
    several = np.bincount(row, minlength=len(due))[row] > 1
    at = np.flatnonzero(several)
    at = at[np.lexsort((label[at], since[at], row[at]))]
    at = np.delete(at, np.flatnonzero(_as_next(row[at]) & _as_next(time[at])))
    at = np.delete(at, np.flatnonzero(_as_next(row[at]) & _as_next(label[at])) + 1)
    replaced = np.flatnonzero(_as_next(row[at]) & (label[at[:-1]] != NONE))
    added = np.concatenate([np.flatnonzero(~several & (label != NONE)), at[label[at] != NONE]])
    counted, seen = np.concatenate([added, at[replaced]]), np.concatenate([added, at[replaced + 1]])
    count = np.repeat(np.array([1, -1], np.int8), [len(added), len(replaced)])
    return LabelChanges(row[counted], time[seen], time[counted], label[counted], count)


def labels_at(changes: LabelChanges, rows: int, time: int) -> Array:
    """Each row's label up to and including that time, or NONE."""
    weights = (changes.label + 1) * changes.count * (changes.time <= time)
    return np.bincount(changes.row, weights, rows).astype(np.int16) - 1


def _as_next(values: Array) -> Array:
    same: Array = values[:-1] == values[1:]
    return same
