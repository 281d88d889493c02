"""Decides what submitting a task means, given the job and the contribution that its id may already name."""

import hashlib
import json
from collections.abc import Callable
from typing import NamedTuple

from relax_core.errors import BacklogFull, JobActive, TaskConflict
from relax_core.ingest.frames.cells import text_of
from relax_core.jobs.job import Fields
from relax_core.knowledge.models import schedule
from relax_core.knowledge.stored.head import Head, Mark
from relax_core.settings import Settings
from relax_core.stores.base import Store
from relax_core.task.task import TaskArrays

Lookup = Callable[[str, str | None], Fields]  # a job's record by its id and knowledge base; empty if there is none


class Submission(NamedTuple):
    task: TaskArrays  # under the id that it is stored by, and without nodes that were erased from it
    fields: Fields  # of its record
    record: Fields  # the record that this rests on, which must be unchanged when the job is queued
    is_duplicate: bool  # whether that job is this one, so that nothing is queued


class _Learned(NamedTuple):
    """What the knowledge base has of a task."""

    task: TaskArrays
    digest: str | None = None  # of its contribution
    is_settled: bool = False  # whether running it again would teach nothing
    version: str = ""
    has_models: bool = False


def submission(store: Store, lookup: Lookup, task: TaskArrays, settings: Settings, replace: bool) -> Submission:
    # The records first. A job ends in the step that commits it, so what is read next has all that a done job taught.
    # If a record changes after this, the ledger finds that out as it queues the job, and asks again.
    records = {name: lookup(name, task.kb) for name in (task.id, *task.aliases)}
    learned = _learned(store, task, replace)
    cells = _cells_digest(task) if learned.has_models and task.raw else ""
    task, record = _job(records, learned)
    # What changes the result, but is not content: with other settings a job is run again.
    described = task.header.settings("labels", "options", "learn", "meta").encode()
    directions = [task.forward, task.edge_columns.backward if task.edge_columns else None]
    described += b"".join(array.tobytes() for array in directions if array is not None)
    learns = task.kb is not None and task.header.learn
    fields = {
        "id": task.id,
        "kb": task.kb or "",
        "digest": task.digest,
        "settings": hashlib.sha256(described).hexdigest()[:16],
        "cells": cells,
        "meta": json.dumps(task.header.meta),
        "queue": settings.queue,
        "replace": str(int(replace)),
        "keep": str(settings.keep_seconds),
    }

    if task.is_training:  # With `replace` it was asked for, and need not be due.
        head = Head.from_bytes(store.head(fields["kb"]).head)
        is_wanted = not _is_active(record) if replace else wants_training(head, record)
        return Submission(
            task, fields | {"mark": json.dumps([head.salt, *schedule.mark_of(head)])}, record, not is_wanted
        )

    state, same = record.get("state"), all(record.get(name) == fields[name] for name in ("digest", "settings"))
    same &= not cells or record.get("cells", cells) == cells
    digests = [record["digest"] if state in ("queued", "running", "done") else None, learned.digest if learns else None]
    if not (replace or task.is_period) and not all(task.has_content(digest) for digest in digests if digest):
        raise TaskConflict.about(task.id)
    # A claim notes the version. A task that only reads its knowledge base has another answer once that has changed.
    is_unchanged = record.get("kb_version", "") == learned.version
    if not _is_active(record):
        is_current = learned.is_settled if learns else is_unchanged
        return Submission(task, fields, record, state == "done" and same and is_current and not replace)
    if task.again and state == "running" and not is_unchanged:
        return Submission(task, fields, record, False)  # It may have missed a pin, so it starts again.
    # Format 1 hashed a task's settings in another way.
    if (same and (not replace or record["replace"] == "1")) or (record["digest"] == task.first_digest and not replace):
        return Submission(task, fields, record, True)
    raise JobActive(
        f"the job {task.id!r} is still queued or running with other content or options.",
        "Wait for it, cancel it with {cancel}, or give this task another id.",
    )


def wants_training(head: Head, last: Fields) -> bool:
    """`last` is the last training job's record. One that failed or was cancelled counts, or it would run in a loop."""
    salt, *tried = json.loads(last.get("mark", "[null]"))
    return not _is_active(last) and schedule.is_due(head, Mark(*tried) if salt == head.salt else Mark())


def _is_active(record: Fields) -> bool:
    return record.get("state") in ("queued", "running")


def backlog_full(settings: Settings, kb: str | None) -> BacklogFull:
    return BacklogFull(
        f"{settings.backlog:,} jobs{f' of {kb!r}' if kb else ''} are waiting in the queue {settings.queue!r}. Try "
        "later, or raise RELAX_BACKLOG. More workers help, unless the jobs are ordered."
    )


def _learned(store: Store, task: TaskArrays, replace: bool) -> _Learned:
    if task.kb is None or task.is_training or not (stored := store.head(task.kb)).version:
        return _Learned(task)
    # These load numba, which a producer with no knowledge base does without.
    from relax_core.knowledge.reading.periods import is_outdated, is_skipped
    from relax_core.knowledge.reading.status import status_of
    from relax_core.knowledge.stored.snapshot import Snapshot, read

    def reader(snapshot: Snapshot) -> _Learned:
        if task.is_of_timed_rows:  # Its rows count once, whatever its id, so it may always run again.
            from relax_core.knowledge.reading.erased_rows import keep_out

            return _Learned(keep_out(snapshot, task)[0], version=snapshot.stored.version)
        found = status_of(snapshot, task)
        if found.record is None:
            is_settled = found.is_let_go
        else:
            is_settled = task.has_content(found.digest or "") and not (task.is_period and is_outdated(snapshot, found))
        # A period that was forgotten or has left the window must not return to the store in a job's payload.
        queued = found.task.skipping() if is_skipped(found, replace) else found.task
        return _Learned(queued, found.digest, is_settled, snapshot.stored.version, bool(snapshot.head.models))

    return read(store, task.kb, reader, stored)


def _cells_digest(task: TaskArrays) -> str:
    """A model may tell apart what the task's digest does not, such as the codes 1.1 and 1.10."""
    cells = sorted(
        (table.of, header.casefold(), owner, text_of(cell))
        for table in task.raw
        for header, column in zip(table.headers, table.columns, strict=True)
        for owner, cell in zip(table.owner, column, strict=True)
        if cell is not None
    )
    return hashlib.sha256(json.dumps(cells).encode()).hexdigest()[:16]


def _job(records: dict[str, Fields], learned: _Learned) -> tuple[TaskArrays, Fields]:
    """A task that is not learned yet may be queued under one of its aliases."""
    task = learned.task
    if (record := records[task.id]) or learned.digest or not task.kb:
        return task, record
    for alias in task.aliases:
        if (other := records[alias]) and task.is_alias(other["digest"]):
            return task.renamed(alias), other
    return task, record
