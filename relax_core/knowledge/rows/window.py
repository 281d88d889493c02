"""Which rows a window keeps.

Letting rows go means building the histories anew, so it waits until the window is over-full by a tenth.
"""

import math
import time
from collections.abc import Sequence

import numpy as np

from relax_core.knowledge.rows.blocks import Block
from relax_core.knowledge.stored import rows
from relax_core.knowledge.stored.head import NANOSECONDS, ListedModel
from relax_core.knowledge.stored.keys import key_of
from relax_core.knowledge.stored.rows import LEFT, ROW_AT
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import KEY, A, C
from relax_core.knowledge.table.reading import whole
from relax_core.task.arrays import Array
from relax_core.task.dated import UNDATED
from relax_core.task.times import DAY

_SLACK = 0.1


def start(snapshot: Snapshot) -> int:
    """A row from before this time is not counted."""
    head, window = snapshot.head.rows, snapshot.head.window
    if not (head and window):
        return UNDATED
    if window.days is None:
        return head.floor
    return min(head.clock, time.time_ns() // NANOSECONDS) - round(window.days * DAY)


def marks(snapshot: Snapshot, leaving: Sequence[Block]) -> Array:
    """The LEFT rows of blocks that lose something to the window, by which `forget` finds the models that had it."""
    first = dict[tuple[int, int], int]()
    for block in leaving:
        times = (table.time for table in block.batch.all_tables if table.time is not None)
        task = key_of(block.summary.id), block.source.stamp
        first[task] = min([first.get(task, block.source.time), *(int(each.min()) for each in times if len(each))])
    keys, stamps = np.array(list(first), np.int64).reshape(-1, 2).T
    return rows.made(LEFT, keys, stamps, list(first.values()), snapshot.head.clock)


def taught(marked: Array, model: ListedModel) -> Array:
    """For each LEFT row, whether the model was fitted between that task's coming and its leaving."""
    found: Array = (marked[:, A] <= model.stamp) & (model.stamp <= marked[:, C])
    return found


def is_overfull(snapshot: Snapshot) -> bool:
    if not (window := snapshot.head.window):
        return False
    if window.days is None:
        return snapshot.head.tasks > math.floor((1 + _SLACK) * (window.tasks or 0))
    oldest = snapshot.table.rows(whole(ROW_AT), 1)[:, KEY]
    return bool((oldest < start(snapshot) - _SLACK * window.days * DAY).any())
