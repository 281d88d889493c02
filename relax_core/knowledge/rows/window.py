"""Which rows a window keeps.

Letting rows go means building the histories anew, so it waits until the window is over-full by a tenth.
"""

import math
import time

from relax_core.knowledge.stored.head import NANOSECONDS
from relax_core.knowledge.stored.rows import ROW_AT
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import KEY
from relax_core.knowledge.table.reading import whole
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


def is_overfull(snapshot: Snapshot) -> bool:
    if not (window := snapshot.head.window):
        return False
    if window.days is None:
        return snapshot.head.tasks > math.floor((1 + _SLACK) * (window.tasks or 0))
    oldest = snapshot.table.rows(whole(ROW_AT), 1)[:, KEY]
    return bool((oldest < start(snapshot) - _SLACK * window.days * DAY).any())
