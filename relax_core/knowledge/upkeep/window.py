"""A window lets old tasks go. Of each it keeps the known labels that are still a node's latest."""

import time
from collections.abc import Sequence

import numpy as np

from relax_core.knowledge.models import changing
from relax_core.knowledge.stored import rows, stated
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.head import NANOSECONDS
from relax_core.knowledge.stored.rows import KEPT, OLDEST, Entry
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import KEY, A, B
from relax_core.knowledge.table.reading import ranges, whole
from relax_core.labels import last_stated
from relax_core.task import arrays
from relax_core.task.arrays import NONE
from relax_core.task.dated import UNDATED
from relax_core.task.times import DAY


def due(snapshot: Snapshot, coming: int | None = None, leaving: int | None = None) -> list[Entry]:
    """The tasks outside the window, oldest first, once a task of one time has come and one record has left."""
    if not (window := snapshot.head.window) or snapshot.head.rows:  # Rows leave by their own times.
        return []
    if window.days is not None:
        found = snapshot.table.rows(whole(OLDEST, end=_start(snapshot, window.days, coming)))
        return [entry for entry in rows.entries(found) if entry.record != leaving]
    over = snapshot.head.tasks + (coming is not None) - (leaving is not None) - (window.tasks or 0)
    oldest = rows.entries(snapshot.table.rows(whole(OLDEST), over + 1)) if over > 0 else []
    return [entry for entry in oldest if entry.record != leaving][:over]


def is_before(snapshot: Snapshot, when: int | None) -> bool:
    """Whether a task of this time would be outside the window at once."""
    if when is None or not (window := snapshot.head.window) or not snapshot.head.tasks:
        return False
    if window.days is not None:
        return when < _start(snapshot, window.days, when)
    return snapshot.head.tasks >= (window.tasks or 0) and when < int(snapshot.table.rows(whole(OLDEST), 1)[0, KEY])


def retire(draft: Draft, entries: Sequence[Entry]) -> None:
    """Take these tasks out, oldest first."""
    if not entries:
        return
    changing.drop_states(draft, entries[-1][:2])
    known, nodes, tasks, labels, retired = [], [], [], [], []
    for record, found in draft.snapshot.each(entries):
        draft.remove(record, found)
        retired.append(rows.of_retired(found, forgotten=False))
        at = np.flatnonzero(found.marks[:, 1] != NONE)
        since = np.full(len(at), UNDATED) if found.since is None else found.since[at]
        known.append(rows.of_kept(found.keys.key[at], since, found.time, found.stamp))
        nodes += arrays.take(found.ids, at).to_list()
        tasks += [found.task_id] * len(at)
        labels += [found.labels[label] for label in found.marks[at, 1].tolist()]
    draft.add_rows([np.unique(np.concatenate(retired), axis=0)])

    new = np.concatenate(known)
    old = draft.read(ranges(KEPT, arrays.distinct(new[:, KEY])))
    both = np.concatenate([old, new])
    last = last_stated(both[:, KEY], -both[:, A], -both[:, B])
    stated.take_out(draft, np.delete(old, last[last < len(old)], axis=0))
    at = last[last >= len(old)] - len(old)
    node, task, label = (arrays.text_column([names[k] for k in at.tolist()]) for names in (nodes, tasks, labels))
    stated.put(draft, new[at], node, task, label, 1)


def _start(snapshot: Snapshot, days: float, coming: int | None) -> int:
    """Back from the newest task. A mistyped year must not push all the others out, so never from later than now."""
    times = [entry.time for entry in snapshot.newest(1)] + ([] if coming is None else [coming])
    return min(max(times, default=0), time.time_ns() // NANOSECONDS) - round(days * DAY)
