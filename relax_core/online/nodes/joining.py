"""Gives each of a run of entries of a graph the contribution that it would have had as a task."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from relax_core.knowledge.reading import erased, status
from relax_core.knowledge.stored import inputs
from relax_core.knowledge.stored.contribution import Contribution
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.head import STAMP_GAP, KeptInput
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import BOUND, KEY, KIND
from relax_core.online.nodes.entries import Entry
from relax_core.online.nodes.turns import give_way
from relax_core.task.arrays import Array
from relax_core.task.task import TaskArrays

_log = logging.getLogger("relax.store")
_MOST_ENTRIES = 1024  # With more waiting, a join no longer gives way to requests.


class _Solved(NamedTuple):
    entry: Entry
    task: TaskArrays
    contribution: Contribution
    bounds: Array  # of what the table may have on the task


def plan(draft: Draft, stored: Sequence[bytes]) -> int:
    """Returns how many of the entries it takes in."""
    snapshot, head, draft.exact = draft.snapshot, draft.snapshot.head, True
    if head.rows or head.untimed_rows:
        _log.warning("%r lost its graph while some nodes were being scored, so those are not kept.", snapshot.kb)
        return len(stored)
    is_behind, stamp = len(stored) > _MOST_ENTRIES, head.clock
    solved: list[_Solved] = []
    for entry in map(Entry.from_bytes, stored := stored[:_MOST_ENTRIES]):
        solved.append(_solved(snapshot, entry, stamp := max(entry.made, stamp + STAMP_GAP)))
        if not is_behind:
            give_way()
    taken = set[str]()
    for each, is_traced in zip(solved, _traced(snapshot, [each.bounds for each in solved]), strict=True):
        # The same task may have come by another way, and even have left again.
        found = status.status_of(snapshot, each.task) if is_traced else None
        if each.task.id not in taken and not (found and (found.record is not None or found.is_let_go)):
            taken.add(each.task.id)
            _add(draft, each.entry, each.contribution)
        if not is_behind:
            give_way()
    return len(stored)


def _solved(snapshot: Snapshot, entry: Entry, stamp: int) -> _Solved:
    task, result = entry.solved(snapshot.kb)
    found = entry.contribution(task, result, stamp)
    if entry.erased_at != snapshot.head.erased_at:
        left = erased.keep_out(snapshot, task, (), entry.erased_at + 1)
        gone = task.ids.filter(~task.ids.is_in(left.ids.implode()))
        found, entry = found.without(gone), entry._replace(kept=inputs.to_bytes(left, result.without(gone)))
    return _Solved(entry, task, found, status.bounds_of(task))


def _traced(snapshot: Snapshot, bounds: Sequence[Array]) -> list[bool]:
    """Whether the table has anything within each task's bounds, in one read."""
    ranges = np.concatenate(bounds).reshape(-1, 2, BOUND)
    ranges = ranges[np.lexsort((ranges[:, 0, KEY], ranges[:, 0, KIND]))]
    distinct = ranges[np.append(True, (ranges[1:, 0] != ranges[:-1, 0]).any(axis=1))]
    found = set(snapshot.table.rows(distinct.reshape(-1, BOUND), 1)[:, KEY].tolist())
    return [bool(found) and not found.isdisjoint(each[:, KEY].tolist()) for each in bounds]


def _add(draft: Draft, entry: Entry, found: Contribution) -> None:
    draft.add(found)
    draft.totals["labelled"] += entry.new_labels
    if inputs.role_of(draft.snapshot, (found.time, found.stamp), 0, None) == "small":
        draft.keep_small(KeptInput(found.time, found.stamp, entry.pinned_at, False, size=found.size), entry.kept)
