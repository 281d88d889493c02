"""What a knowledge base already says of a task: whether it was learned, was let go, or has erased nodes."""

from typing import NamedTuple

import numpy as np

from relax_core.errors import TaskConflict
from relax_core.ingest.values.reading import counted
from relax_core.knowledge.reading import erased
from relax_core.knowledge.stored import rows
from relax_core.knowledge.stored.keys import key_of
from relax_core.knowledge.stored.rows import ERASED, FORGOTTEN, RETIRED, TASK
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import HIGHEST, KEY, LOWEST, A, B
from relax_core.knowledge.table.reading import of_kind
from relax_core.knowledge.table.segments import NO_ROWS
from relax_core.knowledge.upkeep import window
from relax_core.labels import NOW
from relax_core.task.arrays import Array
from relax_core.task.task import TaskArrays

_OUTSIDE = "it is older than the knowledge base's window, so it was not learned."
_FORGOTTEN = "it was forgotten, so it was not learned. To learn it again, replace it."


class TaskStatus(NamedTuple):
    task: TaskArrays  # under the id that it is stored by, and without what was erased
    record: int | None = None  # of the contribution that has that id
    digest: str | None = None
    # These three are False for a task that has a contribution.
    retired: bool = False  # It has left the window, with this very content
    too_old: bool = False  # Its time is before the window
    forgotten: bool = False
    retired_rows: int = 0  # of a period that has left the window, with whatever content; 0 if that is not known
    lost_nodes: int = 0  # to erasures
    is_newest: bool = False  # whether its contribution is the knowledge base's newest
    bounds: Array = NO_ROWS  # what was read, and what was found. While that stands, so does all but `is_newest`
    rows: Array = NO_ROWS

    @property
    def is_let_go(self) -> bool:
        """Whether it is not to be learned, unless the user insists."""
        return bool(self._refusal(replace=False))

    def is_learned(self, replace: bool) -> bool:
        """Whether a task that is solved is to be committed. A period is solved only if it has changed."""
        if self.digest is None:
            return not self._refusal(replace)
        if not (replace or self.task.is_period or self.task.has_content(self.digest)):
            raise TaskConflict.about(self.task.id)
        return replace or self.task.is_period

    def notes(self, replace: bool) -> list[str]:
        """For the result of a task that is solved."""
        refusal = self._refusal(replace) if self.task.header.learn else None
        lost = f"it leaves out {counted(self.lost_nodes, 'erased node')}." if self.lost_nodes else None
        return [note for note in (refusal, lost) if note]

    def _refusal(self, replace: bool) -> str | None:
        """Why a task that has no contribution is not to get one."""
        if self.too_old or ((self.retired or self.retired_rows) and not replace):
            return _OUTSIDE
        return _FORGOTTEN if self.forgotten and not replace else None


def bounds_of(task: TaskArrays) -> Array:
    """Where the table has all that it has on a task."""
    keys, contents = _keys(task)
    asked = [(kind, key) for kind in (TASK, ERASED) for key in keys.values()] + [(RETIRED, key) for key in contents]
    asked += [(RETIRED, keys[task.id])] * task.is_period
    return np.array([(kind, key, end) for kind, key in sorted(asked) for end in (LOWEST, HIGHEST)])


def _keys(task: TaskArrays) -> tuple[dict[str, int], set[int]]:
    """Of each id that it may be stored by, and of those with its content."""
    keys, digests = {name: key_of(name) for name in (task.id, *task.aliases)}, (task.digest, task.first_digest or "")
    return keys, {rows.retired_key(name, digest) for name in keys for digest in digests}


def status_of(snapshot: Snapshot, task: TaskArrays, arrived: int = NOW) -> TaskStatus:
    """Every erasure from the time `arrived` on applies to the task, whatever time that has itself."""
    keys, contents = _keys(task)
    found = snapshot.table.rows(bounds := bounds_of(task))
    listed = found.tolist()

    record = digest = None
    for name, key in keys.items():
        if at := [k for k, row in enumerate(listed) if row[:2] == [TASK, key]]:
            stored = rows.digest_of(found[at[0]])
            if name == task.id or task.is_alias(stored):
                task, record, digest = task if name == task.id else task.renamed(name), listed[at[0]][A], stored
                break

    gone = of_kind(found, RETIRED).tolist() if record is None else []
    left = [row for row in gone if row[A] != FORGOTTEN]
    retired, size = any(row[KEY] in contents for row in left), max((row[B] for row in left), default=0)
    is_early = record is None and not left and task.time is not None and task.time < snapshot.head.forgotten_before
    too_old = record is None and window.is_before(snapshot, task.time)

    is_old = any(row[KEY] in contents for row in gone)
    times = [arrived, *(time for time in (task.start, task.time) if time is not None), *[LOWEST] * is_old]
    kept = erased.keep_out(snapshot, task, [row[A] for row in listed if row[0] == ERASED], min(times))
    forgotten, lost = is_early or len(left) < len(gone), len(task.ids) - len(kept.ids)
    is_newest = record is not None and snapshot.newest(1)[0].record == record
    return TaskStatus(kept, record, digest, retired, too_old, forgotten, size, lost, is_newest, bounds, found)
