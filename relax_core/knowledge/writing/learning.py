"""Commits a solved task to its knowledge base."""

import dataclasses
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from relax_core.knowledge.models import changing, judging, schedule
from relax_core.knowledge.models.judging import NewModel
from relax_core.knowledge.reading import periods
from relax_core.knowledge.reading.recall import Recalled
from relax_core.knowledge.reading.status import status_of
from relax_core.knowledge.stored import inputs, rows
from relax_core.knowledge.stored.contribution import Contribution
from relax_core.knowledge.stored.draft import Draft, Planned, Publish, drafting
from relax_core.knowledge.stored.head import NANOSECONDS, KeptInput
from relax_core.knowledge.stored.keys import key_of
from relax_core.knowledge.stored.rows import RETIRED
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.reading import of_kind
from relax_core.knowledge.upkeep import compaction, window
from relax_core.knowledge.writing import editing, revising
from relax_core.learn.inputs.evidence import Evidence
from relax_core.learn.inputs.memory import Memory
from relax_core.learn.inputs.solution import Solution
from relax_core.stores.base import Moved
from relax_core.task import arrays
from relax_core.task.arrays import NONE
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays
from relax_core.task.times import moment

# Tasks that leave the window go in the same commit if all is this small, in nodes and edges. Others go just after it.
_SMALL = 30_000


class Dropped(Exception):
    """The knowledge base was dropped while the task was being solved."""


class Change(NamedTuple):
    recalled: Recalled
    new: Contribution | None  # takes the previous one's place. None if that stays, and only its result is new
    result: ResultArrays
    revised: bool = False  # see KeptInput
    model: NewModel | None = None


# Makes a result and its change of the knowledge base visible together.
Commit = Callable[[ResultArrays, Change | Planned | None], None]


def commit_here(result: ResultArrays, change: Change | Planned | None) -> None:
    if change:
        compaction.after_commit(commit(change))


def learned(
    recalled: Recalled, evidence: Evidence, solution: Solution, whole: ResultArrays, result: ResultArrays
) -> Change:
    """For a task that is to get a contribution. `whole` is its result with no cut and no note of this run."""
    task, stamp = recalled.status.task, recalled.stamp or recalled.snapshot.head.next_stamp()
    new = Contribution.of(evidence, recalled.keys, solution, stamp).only_naming(recalled.only_named())
    new = new.with_first_answer(whole.again(task.header, recalled.notes)) if task.header.options.score else new
    new = _replacing(new.of_period(task, whole, recalled.news) if task.is_period else new, recalled.previous)
    return Change(recalled, new, result, model=new_model(recalled, solution, new))


def relearned(recalled: Recalled, evidence: Evidence, solution: Solution, result: ResultArrays) -> Change:
    """For a task that was labelled again. It keeps its time, so that it does not pass a task that came meanwhile."""
    assert recalled.previous
    new = Contribution.of(evidence, recalled.keys, solution, recalled.snapshot.head.next_stamp())
    new = _replacing(dataclasses.replace(new, time=recalled.previous.time), recalled.previous)
    return Change(recalled, new, result, model=new_model(recalled, solution, new))


def _replacing(new: Contribution, previous: Contribution | None) -> Contribution:
    return dataclasses.replace(new, replaces=previous.first_stamp) if previous else new


def new_model(recalled: Recalled, solution: Solution, new: Contribution | None = None) -> NewModel | None:
    """The one that was fitted on a task with this `new` contribution; or with none, on the current graph."""
    if not solution.trained:
        return None
    task, head = recalled.status.task, recalled.snapshot.head
    if new:
        positions = [(new.time, new.stamp)]
    elif recalled.graph:
        positions = [member.kept.position for member in recalled.graph.members]
    else:
        assert head.latest
        positions = [head.latest.position]
    time = head.next_stamp() // NANOSECONDS if task.time is None else task.time
    stamp = new.stamp if new else head.clock
    mark = schedule.mark_of(head._replace(labelled=head.labelled + (_new_labels(recalled) if new else 0)))
    model = NewModel(
        solution.model, solution.trained, task, recalled.keys.key, time, stamp, positions[0], positions[-1], mark
    )
    if len(positions) > 1 and (graph := recalled.graph) and task.since is None:
        return model._replace(arrived=graph.source[arrays.search(task.ids, graph.task.ids)])
    return model


def _new_labels(recalled: Recalled) -> int:
    assert recalled.memory
    return new_labels(recalled.status.task, recalled.memory)


def new_labels(task: TaskArrays, memory: Memory) -> int:
    """A small task may well repeat its old neighbours' labels."""
    known = task.known_among(memory.labels)
    before = memory.last_known(np.full_like(known, NONE))[: len(known)]
    return int(np.count_nonzero((known != NONE) & (known != before)))


def repeated(recalled: Recalled, result: ResultArrays) -> Change | None:
    """For a stored task that only came again. The newest and the large one are kept as they were last solved."""
    previous, large = recalled.previous, recalled.snapshot.head.latest
    if not (previous and (recalled.status.is_newest or (large and large.stamp == previous.stamp))):
        return None
    return Change(recalled, None, result, revised=not (result.reused or previous.has_labels_of(result)))


def commit(change: Change | Planned, publish: Publish | None = None) -> Snapshot:
    """Raises Moved, and changes nothing, if the task's status has changed since it was recalled."""
    if isinstance(change, Planned):
        return change.commit(publish)
    snapshot, status = change.recalled.snapshot, change.recalled.status
    if change.recalled.graph:
        return revising.commit(snapshot, change.recalled.graph, change.result, change.model, publish)
    while True:
        with suppress(Moved), drafting(snapshot) as draft:
            with draft.writing_in_background():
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
    if now.rows or (recalled.correction and then.edits != now.edits) or (change.model and then.forgets != now.forgets):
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
            _keep_input(draft, previous, change)
        return
    if previous and status.record is not None:
        draft.remove(status.record, previous)
        if previous.digest != new.digest:
            changing.withdraw(draft, lambda model: model.task == key_of(new.task_id))
            # So that a model which is being fitted on the old content is not stored.
            draft.totals["forgets"] = bool((large := snapshot.head.latest) and large.stamp == previous.stamp)
    draft.add(new)
    draft.totals["labelled"] += _new_labels(change.recalled)
    if len(status.rows):
        draft.add_rows([rows.negated(of_kind(status.rows, RETIRED))])
    _keep_input(draft, new, change)
    if snapshot.head.window and new.size <= _SMALL and not snapshot.stored.locked:
        draft.exact = True
        leaving = window.due(snapshot, new.time, status.record)
        if sum(entry.size for entry in leaving) <= _SMALL:
            window.retire(draft, leaving)


def _keep_input(draft: Draft, found: Contribution, change: Change) -> None:
    snapshot, task, previous = draft.snapshot, change.recalled.status.task, change.recalled.previous
    position, replaced, size = (found.time, found.stamp), previous.stamp if previous else None, change.recalled.size
    old = inputs.at(snapshot, position) if found is previous else None
    if old and old.revised and change.result.reused:
        return  # The result in hand is older than the kept one.
    if old and old != snapshot.head.latest:
        role = "small"
        draft.drop_small([old])
    else:
        role = inputs.role_of(snapshot, position, size, replaced)
        draft.require(lambda later: (inputs.role_of(later, position, size, replaced) == "small") == (role == "small"))
    if role == "past":
        if previous and change.new:
            editing.without_large(draft, [previous.stamp])
        return
    pins_until = change.recalled.snapshot.head.pinned_at
    if task.time is not None:
        pins_until = min(pins_until, max(task.time, 0))
        task = task.changed(time=moment(found.time)) if change.revised else task
    if change.model and role == "large":
        judging.offer(draft, change.model)
    keep = draft.keep_large if role == "large" else draft.keep_small
    keep(KeptInput(*position, pins_until, change.revised, size=task.size), inputs.to_bytes(task, change.result))
