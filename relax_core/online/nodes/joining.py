"""Gives each of a run of entries of a graph the contribution that it would have had as a task."""

import logging
from collections.abc import Sequence

from relax_core.errors import Damaged
from relax_core.knowledge.reading import erased, status
from relax_core.knowledge.stored import inputs
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.head import STAMP_GAP, KeptInput
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.online.nodes.entries import Entry
from relax_core.online.nodes.turns import give_way
from relax_core.stores.journal import Unjoinable
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays

_log = logging.getLogger("relax.store")
_MOST_ENTRIES = 2048
# For each so many that are waiting, a join takes in one more between two requests. So it never falls far behind.
_BACKLOG = 700


def plan(draft: Draft, stored: Sequence[bytes]) -> int:
    """Returns how many of the entries it takes in."""
    snapshot, head, draft.exact = draft.snapshot, draft.snapshot.head, True
    if head.rows or head.untimed_rows:
        _log.warning("%r lost its graph while some nodes were being scored, so those are not kept.", snapshot.kb)
        return len(stored)
    stamp, taken, in_a_turn = head.clock, set[str](), 1 + (snapshot.stored.journal - head.joined) // _BACKLOG
    for count, data in enumerate(stored := stored[:_MOST_ENTRIES], 1):
        try:
            task, result = (entry := Entry.from_bytes(data)).solved(snapshot.kb)
        except Damaged as error:
            raise Unjoinable.entry() from error
        if task.id not in taken and not _has_come(snapshot, task):
            taken.add(task.id)
            if _add(draft, entry, task, result, stamp := max(entry.made, stamp + STAMP_GAP)) == "large":
                return count  # Its graph was forgotten meanwhile. The others extend the one that it starts.
        if count % in_a_turn == 0:
            give_way()
    return len(stored)


def _has_come(snapshot: Snapshot, task: TaskArrays) -> bool:
    """By another way. It may even have left again."""
    if not len(snapshot.table.rows(status.bounds_of(task), 1)):
        return False
    found = status.status_of(snapshot, task)
    return found.record is not None or found.is_let_go


def _add(draft: Draft, entry: Entry, task: TaskArrays, result: ResultArrays, stamp: int) -> inputs.Role:
    snapshot, found, kept = draft.snapshot, entry.contribution(task, result, stamp), entry.kept
    if entry.erased_at != snapshot.head.erased_at:
        left = erased.keep_out(snapshot, task, (), entry.erased_at + 1)
        gone = task.ids.filter(~task.ids.is_in(left.ids.implode()))
        found, kept = found.without(gone), inputs.to_bytes(left, result.without(gone))
    draft.add(found)
    draft.totals["labelled"] += entry.new_labels
    if (role := inputs.role_of(snapshot, (found.time, stamp), 0, None)) != "past":
        keep = draft.keep_large if role == "large" else draft.keep_small
        keep(KeptInput(found.time, stamp, entry.pinned_at, False, size=found.size), kept)
    return role
