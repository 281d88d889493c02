"""When enough labels have come for another model."""

import time

from relax_core.knowledge.stored.head import NANOSECONDS, Head, Mark
from relax_core.task.dated import UNDATED
from relax_core.task.times import DAY

_FEWEST_NEW = 50
# Of the labels that the last model had. Fitting reads them all, so its cost for each new label stays the same.
_SHARE_NEW = 0.1


def mark_of(head: Head) -> Mark:
    return Mark(head.labelled, head.rows.clock if head.rows else UNDATED, time.time_ns() // NANOSECONDS)


def are_many(head: Head, new: int) -> bool:
    return new >= max(_FEWEST_NEW, _SHARE_NEW * head.models[-1].known)


def is_due(head: Head, tried: Mark) -> bool:
    """For training by itself. `tried` is the last attempt that may have failed, and so have left no mark in the head.

    A tenth of years of labels takes months to come, so after a day a few are enough. Rows also have their own days.
    """
    last, now = max(head.fitted, tried), mark_of(head)
    if not head.models or (new := now.labelled - last.labelled) < _FEWEST_NEW:
        return False
    return are_many(head, new) or max(now.clock - last.clock, now.time - last.time) >= DAY
