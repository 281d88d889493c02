"""Gives each of a run of entries of a graph the contribution that it would have had as a task."""

import logging
import time
from collections.abc import Sequence

import numpy as np

from relax_core.knowledge.reading import erased, status
from relax_core.knowledge.stored import inputs
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.head import STAMP_GAP, KeptInput
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import KEY
from relax_core.online.nodes.entries import Entry
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays

_log = logging.getLogger("relax.store")
_MOST_ENTRIES = 1024


def plan(draft: Draft, stored: Sequence[bytes]) -> int:
    """Returns how many of the entries it takes in."""
    snapshot, head, draft.exact = draft.snapshot, draft.snapshot.head, True
    if head.rows or head.untimed_rows:
        _log.warning("%r lost its graph while some nodes were being scored, so those are not kept.", snapshot.kb)
        return len(stored)
    solved = []
    for entry in map(Entry.from_bytes, stored := stored[:_MOST_ENTRIES]):
        solved.append((entry, *entry.solved(snapshot.kb)))
        _give_way()
    has_trace, stamp, taken = _traced(snapshot, [task for _, task, _ in solved]), head.clock, set[str]()
    for (entry, task, result), is_traced in zip(solved, has_trace, strict=True):
        # The same task may have come by another way, and even have left again.
        found = status.status_of(snapshot, task) if is_traced else None
        if task.id not in taken and not (found and (found.record is not None or found.is_let_go)):
            taken.add(task.id)
            _add(draft, entry, task, result, stamp := max(entry.made, stamp + STAMP_GAP))
        _give_way()
    return len(stored)


def _traced(snapshot: Snapshot, tasks: Sequence[TaskArrays]) -> list[bool]:
    """Whether the table has anything on each task, in one read."""
    bounds = list(map(status.bounds_of, tasks))
    ranges = np.unique(np.concatenate(bounds).reshape(-1, 6), axis=0).reshape(-1, 3)
    found = set(snapshot.table.rows(ranges, 1)[:, KEY].tolist())
    return [bool(found) and not found.isdisjoint(each[:, KEY].tolist()) for each in bounds]


def _add(draft: Draft, entry: Entry, task: TaskArrays, result: ResultArrays, stamp: int) -> None:
    snapshot, found, kept = draft.snapshot, entry.contribution(task, result, stamp), entry.kept
    if entry.erased_at != snapshot.head.erased_at:
        left = erased.keep_out(snapshot, task, (), entry.erased_at + 1)
        gone = task.ids.filter(~task.ids.is_in(left.ids.implode()))
        found, kept = found.without(gone), inputs.to_bytes(left, result.without(gone))
    draft.add(found)
    draft.totals["labelled"] += entry.new_labels
    if inputs.role_of(snapshot, (found.time, stamp), 0, None) == "small":
        draft.keep_small(KeptInput(found.time, stamp, entry.pinned_at, False, size=found.size), kept)


def _give_way() -> None:
    """Python would keep a thread that is answering a request waiting for 5 ms at a time."""
    time.sleep(0)
