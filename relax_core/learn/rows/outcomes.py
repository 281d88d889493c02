"""What is known of each row's label, and since when."""

from typing import NamedTuple

import numpy as np

from relax_core.features.histories.events import changes_of
from relax_core.features.histories.labels import labels_at
from relax_core.task.arrays import NONE, Array
from relax_core.task.dated import UNDATED
from relax_core.task.task import TaskArrays


class Outcomes(NamedTuple):
    known: Array  # (rows,) int16: the last stated label, else `otherwise` once the delay is over, else NONE
    arrived: Array  # when that was
    pending: Array  # (rows,) bool: its label, if it has one, came before others like it could take `otherwise`
    now: int  # the task's time, or the latest time in its input


def times_of(task: TaskArrays) -> Array:
    assert task.row_data and task.row_data.time is not None
    return task.row_data.time


def clock_of(task: TaskArrays) -> int:
    """Later events wait, outside the states."""
    return int(times_of(task).max(initial=UNDATED)) if task.time is None else task.time


def outcomes_of(task: TaskArrays, labels: tuple[str, ...]) -> Outcomes:
    assert task.row_data
    data, time, changes = task.row_data, times_of(task), changes_of(task, labels)
    dates = [time, data.labels.since, *(table.time for table in data.related if table.time is not None)]
    now = max(int(each.max(initial=UNDATED)) for each in dates) if task.time is None else task.time
    known, due = labels_at(changes, len(time), now), time + (data.delay or 0)
    arrived, seen = np.where(known == NONE, due, UNDATED), (changes.time <= now) & (changes.count > 0)
    np.maximum.at(arrived, changes.row[seen], changes.time[seen])
    if task.time is None:  # A label with no date is known, although the histories have it only once the delay is over.
        known = np.where(known == NONE, task.known_among(labels), known)
    young = (due > now) & (time <= now)
    return Outcomes(known, arrived, young & (data.otherwise in labels and (known[young] == NONE).any()), now)
