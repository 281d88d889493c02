"""Forgetting tasks, setting a window, and dropping. Each takes effect in one step, and is safe to repeat."""

import hashlib
import json
import time
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Protocol

import numpy as np
import polars as pl

from relax_core.errors import InputError, NotFound
from relax_core.knowledge.models import changing
from relax_core.knowledge.stored import rows, stated
from relax_core.knowledge.stored.contribution import Contribution
from relax_core.knowledge.stored.draft import Draft, edit
from relax_core.knowledge.stored.head import NANOSECONDS, Head, ListedModel, Window
from relax_core.knowledge.stored.keys import key_of
from relax_core.knowledge.stored.rows import FORGOTTEN, KEPT, OLDEST, RETIRED, TASK, TASK_NAME, Entry
from relax_core.knowledge.stored.snapshot import Snapshot, no_such, read
from relax_core.knowledge.table.pages import HIGHEST, KEY, A, B
from relax_core.knowledge.table.reading import ranges, whole
from relax_core.knowledge.upkeep import compaction
from relax_core.stores.base import Store
from relax_core.task import arrays
from relax_core.task.arrays import Array
from relax_core.task.schema import checked_name
from relax_core.task.task import AGAIN
from relax_core.task.times import milliseconds

_MOST_DAYS = 3_000_000


class Jobs(Protocol):
    """What an edit needs of the ledger, whose jobs hold copies of tasks and results."""

    def ids(self, kb: str) -> list[str]: ...

    def holding(self, kb: str, node: str) -> list[str]:
        """The ids of the jobs whose task or result has the node."""

    def scrub(self, kb: str, job_ids: Sequence[str], node: str) -> None:
        """Take the node out of them. One that is running starts again."""

    def scrub_rows(self, kb: str, ids: pl.Series) -> None:
        """Take these rows out of every job."""

    def discard(self, kb: str, job_ids: Sequence[str]) -> None:
        """Remove those that have ended."""

    def drop(self, kb: str) -> None:
        """Remove those that have ended, and cancel the others."""


def forget(store: Store, jobs: Jobs, kb: str, task_ids: Sequence[str]) -> list[str]:
    """Returns their ids. The store's files are left for `compact`."""
    wanted = {key_of(checked_name(task_id, "a task's id")): task_id for task_id in task_ids}
    request = hashlib.sha256(json.dumps(sorted(wanted)).encode()).hexdigest()[:16]

    def plan(draft: Draft) -> None:
        snapshot = draft.snapshot
        if snapshot.head.rows:
            return _forget_rows(draft, jobs, list(wanted.values()), request)
        found, kept = snapshot.table.rows(ranges(TASK, sorted(wanted))), snapshot.table.everything(KEPT)
        of_task = snapshot.names(TASK_NAME, -kept[:, B])
        kept, keeping = kept[of_task.is_in(list(wanted.values())).to_numpy()], set(of_task.unique())
        trained = [model for model in snapshot.head.models if model.task in wanted]
        for key in sorted(wanted.keys() - found[:, KEY].tolist() - {m.task for m in trained}, key=list(wanted).index):
            if wanted[key] not in keeping and snapshot.head.unfinished != request:
                snapshot.existing()
                raise _no_task(kb, wanted[key])
        jobs.discard(kb, [*wanted.values(), AGAIN])
        _take_out(draft, ((record, snapshot.contribution(record)) for record in found[:, A].tolist()), kept, trained)
        return draft.set(unfinished=request)

    _require_head(store, kb)
    edit(store, kb, plan, force=True)
    _finish(store, kb)
    return list(wanted.values())


def forget_before(store: Store, jobs: Jobs, kb: str, when: datetime) -> list[str]:
    """Forget the tasks whose time is before this one."""
    limit = milliseconds(when)

    def plan(draft: Draft) -> list[str]:
        snapshot = draft.snapshot if draft.snapshot.head.unfinished else draft.snapshot.existing()
        entries = rows.entries(snapshot.table.rows(whole(OLDEST, end=limit)))
        kept = snapshot.table.everything(KEPT)
        kept = kept[-kept[:, A] < limit]
        task_ids = snapshot.names(TASK_NAME, np.append(_stamps(entries), -kept[:, B])).unique().to_list()
        if snapshot.head.rows:
            from relax_core.knowledge.rows.editing import Rewrite

            (rewrite := Rewrite(draft)).forget_before(limit)
            jobs.discard(kb, task_ids := list(dict.fromkeys(block.summary.id for block in rewrite.changed())))
            rewrite.finish()
        else:
            jobs.discard(kb, [*task_ids, AGAIN])
            _take_out(draft, snapshot.each(entries), kept, [m for m in snapshot.head.models if m.first[0] < limit])
        # A limit in the future must not keep out the tasks that are still to come.
        passed = min(limit, time.time_ns() // NANOSECONDS)
        draft.update(lambda head: head._replace(forgotten_before=max(head.forgotten_before, passed)))
        draft.set(unfinished="before")
        return task_ids

    _require_head(store, kb)
    task_ids = edit(store, kb, plan, force=True)
    _finish(store, kb)
    return task_ids


def keep(store: Store, kb: str, window: Window | None) -> int:
    """Set the window, or with None remove it. Returns how many tasks are left."""
    if window and window.days is not None and not 0 < window.days <= _MOST_DAYS:
        raise InputError(f"a window of {window.days} days makes no sense. Give a number above 0, up to {_MOST_DAYS:,}.")
    if window and window.tasks is not None and not (isinstance(window.tasks, int) and window.tasks >= 1):
        raise InputError(f"a window of {window.tasks!r} tasks makes no sense. Give a whole number from 1.")

    def plan(draft: Draft) -> None:
        draft.snapshot.existing()
        draft.set(window=window)

    _require_head(store, kb)
    edit(store, kb, plan, force=True)
    if window and Snapshot(store, kb).head.rows:
        from relax_core.knowledge.rows.editing import fit_window

        edit(store, kb, fit_window, force=True)
    compaction.after_edit(store, kb)
    return read(store, kb, lambda snapshot: snapshot.head.tasks)


def drop(store: Store, jobs: Jobs, kb: str) -> None:
    # Anything that is left counts, so that a drop that was killed can be finished.
    if not (store.head(kb).version or jobs.ids(kb) or store.collect(kb, revoke=True)):
        raise no_such(kb)
    # Jobs first, or one of them would bring it back.
    jobs.drop(kb)
    store.drop(kb)
    store.collect(kb)


def _forget_rows(draft: Draft, jobs: Jobs, task_ids: Sequence[str], request: str) -> None:
    from relax_core.knowledge.rows.editing import Rewrite

    rewrite, kb = Rewrite(draft), draft.snapshot.kb
    for task_id in task_ids:
        if not rewrite.has_task(task_id) and draft.snapshot.head.unfinished != request:
            raise _no_task(kb, task_id)
    jobs.discard(kb, task_ids)
    rewrite.forget(task_ids)
    rewrite.finish()
    draft.set(unfinished=request)


def _no_task(kb: str, task_id: str) -> NotFound:
    return NotFound(f"{kb!r} has no task {task_id!r}, so nothing was changed. See `relax kb show {kb}`.")


def _require_head(store: Store, kb: str) -> None:
    """Before taking the lock, which would make a SQLite file."""
    if not store.head(kb).version:
        raise no_such(kb)


def _stamps(entries: Sequence[Entry]) -> Array:
    return np.array([entry.stamp for entry in entries], np.int64)


def _take_out(
    draft: Draft, contributions: Iterable[tuple[int, Contribution]], kept: Array, trained: Iterable[ListedModel]
) -> None:
    """Leaves a hash of each task, so that it is not learned again when its file comes again.

    A model that one of them has `trained` may be all that the window has left of it.
    """
    # Of a task that has left the window, only the id is known.
    left = draft.snapshot.names(TASK_NAME, arrays.distinct(-kept[:, B]))
    marks = [rows.made(RETIRED, np.array([key_of(task_id) for task_id in left], np.int64), FORGOTTEN)]
    stamps = set((-kept[:, B]).tolist())
    first = min([HIGHEST, *stamps, *(model.first[1] for model in trained)])
    for record, found in contributions:
        draft.remove(record, found)
        stamps.add(found.stamp)
        first = min(first, found.first_stamp)
        marks.append(rows.of_retired(found, forgotten=True))
    draft.add_rows([np.unique(np.concatenate(marks), axis=0)])
    draft.expect(ranges(KEPT, kept[:, KEY]), kept)
    stated.take_out(draft, kept)
    without_large(draft, stamps)
    changing.withdraw(draft, lambda model: model.has_seen(first))
    draft.totals["forgets"] = first < HIGHEST


def without_large(draft: Draft, stamps: Collection[int]) -> None:
    """If the large task is one of these, which are taken back, the small ones that are left give the graph's size."""
    if not (large := draft.snapshot.head.latest):
        return
    gone, size = large._replace(record=""), large.size
    if large.stamp in stamps:
        later = rows.entries(draft.snapshot.table.rows(whole(OLDEST, large.time)))
        size = sum(entry.size for entry in later if entry[:2] > large.position and entry.stamp not in stamps)

    def resized(head: Head) -> Head:
        return head._replace(latest=gone._replace(size=size) if head.small else None) if head.latest == gone else head

    draft.update(resized)


def _finish(store: Store, kb: str) -> None:
    compaction.after_edit(store, kb)
    compaction.merge_all(store, kb)
    store.collect(kb)
    edit(store, kb, lambda draft: draft.set(unfinished=""), locked=False, force=True)
