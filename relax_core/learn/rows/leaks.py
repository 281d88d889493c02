"""Target leakage: names the columns that look as if they were filled in after the outcome."""

import numpy as np

from relax_core.ingest.values.leakage import leaks_labels
from relax_core.learn.rows.threshold import label_to_find
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column
from relax_core.task.task import TaskArrays

# A strong but honest column has exceptions. A leak has at most so many, as a share of the rows that it marks.
_STRAYS = 0.02
# It must mark so many rows, and so much of its group, and chance alone must have put so many outside that group.
_FEWEST, _LEAST_SHARE = 15, 0.2


def leak_notes(task: TaskArrays, labels: tuple[str, ...], truth: Array) -> list[str]:
    """`truth` is each row's label by the task's clock, or NONE."""
    settled = truth != NONE
    label = label_to_find(task, labels, truth[settled])
    has_outcome = (settled, task.known != NONE, settled | (task.known != NONE))
    return [
        f"{column.name} may have been filled in after the outcome: {sign}. If a new row will not have it, ignore the "
        "column, or new rows will do far worse than these figures say."
        for column in task.columns.named
        if (sign := _sign(column, truth, label, labels[label], has_outcome))
    ]


def _sign(column: Column, truth: Array, label: int, name: str, has_outcome: tuple[Array, ...]) -> str | None:
    filled, settled = column.filled(), truth != NONE
    if not filled.all():
        for word, marked in (("filled", filled), ("empty", ~filled)):
            if _marks_only(marked[settled], truth[settled] == label):
                return f"it is {word} almost only for rows that are {name!r}"
        if any(_marks_only(filled, group) for group in has_outcome):
            return "it is filled almost only for rows that have a label"
    if leaks_labels(column, np.where(settled, truth == label, NONE)):
        return f"it alone tells nearly every time whether a row is {name!r}"
    return None


def _marks_only(marked: Array, group: Array) -> bool:
    inside, size = np.count_nonzero(marked & group), np.count_nonzero(group)
    if inside < max(_FEWEST, _LEAST_SHARE * size):
        return False
    by_chance = inside / size * (len(group) - size)
    return bool(by_chance >= _FEWEST and np.count_nonzero(marked & ~group) <= _STRAYS * min(inside, by_chance))
