"""Commits a solved task to its knowledge base."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from relax_core.knowledge.reading import periods
from relax_core.knowledge.reading.recall import Recalled
from relax_core.knowledge.reading.status import status_of
from relax_core.knowledge.stored import latest, rows
from relax_core.knowledge.stored.contribution import Contribution
from relax_core.knowledge.stored.draft import Draft, Publish, drafting
from relax_core.knowledge.stored.head import Latest
from relax_core.knowledge.stored.rows import RETIRED
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.reading import of_kind
from relax_core.knowledge.upkeep import window
from relax_core.stores.base import Moved
from relax_core.task.result import ResultArrays
from relax_core.task.times import moment

# Tasks that leave the window go in the same commit if all is this small, in nodes and edges. Others go just after it.
_SMALL = 30_000


class Dropped(Exception):
    """The knowledge base was dropped while the task was being solved."""


class Change(NamedTuple):
    recalled: Recalled
    new: Contribution | None  # takes the previous one's place. None if that stays, and only its result is new
    result: ResultArrays
    revised: bool = False  # see Latest


def commit(change: Change, publish: Publish | None = None) -> Snapshot:
    """Raises Moved, and changes nothing, if the task's status has changed since it was recalled."""
    snapshot, status = change.recalled.snapshot, change.recalled.status
    while True:
        with suppress(Moved), drafting(snapshot) as draft:
            _plan(draft, change)
            return draft.commit(publish)
        snapshot = Snapshot.loaded(snapshot.store, snapshot.kb)
        if change.recalled.snapshot.head.salt not in ("", snapshot.head.salt):
            raise Dropped
        if not (np.array_equal(snapshot.table.rows(status.bounds), status.rows) and _stands(change, snapshot)):
            raise Moved


def _stands(change: Change, snapshot: Snapshot) -> bool:
    """Whether nothing of the task was erased or forgotten while it was being solved."""
    then, now, recalled = change.recalled.snapshot.head, snapshot.head, change.recalled
    if recalled.correction and then.edits != now.edits:
        return False
    if (then.erased_at, then.forgotten_before) == (now.erased_at, now.forgotten_before):
        return True
    found = status_of(snapshot, recalled.status.task, then.erased_at + 1)
    return found.task is recalled.status.task and found.forgotten == recalled.status.forgotten


def _plan(draft: Draft, change: Change) -> None:
    snapshot, new, status, previous = draft.snapshot, change.new, change.recalled.status, change.recalled.previous
    draft.expect(status.bounds, status.rows)
    draft.require(partial(_stands, change))
    if change.recalled.correction:
        periods.correct(draft, status.task.id, change.recalled.correction)
    if not new:
        if previous:
            _offer(draft, previous, change)
        return
    if previous and status.record is not None:
        draft.remove(status.record, previous)
    draft.add(new)
    if len(status.rows):
        draft.add_rows([rows.negated(of_kind(status.rows, RETIRED))])
    _offer(draft, new, change)
    if snapshot.head.window and new.size <= _SMALL and not snapshot.stored.locked:
        draft.exact = True
        leaving = window.due(snapshot, new.time, status.record)
        if sum(entry.size for entry in leaving) <= _SMALL:
            window.retire(draft, leaving)


def _offer(draft: Draft, found: Contribution, change: Change) -> None:
    kept, previous = draft.snapshot.head.latest, change.recalled.previous
    if change.result.reused and kept and kept.revised:
        return  # The stored result is older than this one.
    stamp = previous and previous.stamp
    # If the newest task's result is gone, or is the one being replaced, the order of tasks says which is the newest.
    others = [kept] if kept and kept.stamp != stamp else [e for e in draft.snapshot.newest(2) if e.stamp != stamp]
    if all((other.time, other.stamp) < (found.time, found.stamp) for other in others):
        task, pins_until = change.recalled.status.task, change.recalled.snapshot.head.pinned_at
        if task.time is not None:
            pins_until = min(pins_until, max(task.time, 0))
            task = task.changed(time=moment(found.time)) if change.revised else task
        offered = Latest(found.time, found.stamp, pins_until, change.revised)
        draft.offer_latest(offered, latest.to_bytes(task, change.result))
