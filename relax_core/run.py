"""Recall, solve and commit: the one function behind `relax label` and the workers."""

import dataclasses
from collections.abc import Callable
from functools import partial

from relax_core.errors import TaskConflict
from relax_core.graph.sweep import Progress, unwatched
from relax_core.ingest.values.reading import counted
from relax_core.knowledge.reading.recall import Recalled, recall
from relax_core.knowledge.stored import latest
from relax_core.knowledge.stored.contribution import Contribution
from relax_core.knowledge.stored.snapshot import Snapshot, read
from relax_core.knowledge.upkeep import compaction
from relax_core.knowledge.writing import learning
from relax_core.knowledge.writing.learning import Change, Dropped
from relax_core.labels import NOW
from relax_core.learn.inputs.memory import Memory
from relax_core.learn.solving import result_of, solve
from relax_core.stores.base import Moved, Store
from relax_core.task.result import ResultArrays
from relax_core.task.schema import KnowledgeUsed, Summary
from relax_core.task.task import TaskArrays
from relax_core.task.times import moment

# Makes a result and its change of the knowledge base visible together.
Commit = Callable[[ResultArrays, Change | None], None]

_OUTSIDE = "it is older than the knowledge base's window, so it was not learned."
_FORGOTTEN = "it was forgotten, so it was not learned. To learn it again, replace it."
_SKIPPED = "the knowledge base has let this period go, so it was not solved."
_DROPPED = "the knowledge base was dropped meanwhile, so the task was not learned."


def commit_here(result: ResultArrays, change: Change | None) -> None:
    if change:
        compaction.after_commit(learning.commit(change))


def run(
    task: TaskArrays,
    store: Store,
    *,
    replace: bool = False,
    progress: Progress = unwatched,
    commit: Commit = commit_here,
) -> ResultArrays:
    recalled: Recalled | None
    arrived = NOW
    while True:
        if task.again and task.kb:
            recalled, revised = read(store, task.kb, _recall_newest)
            result, change = _again(recalled, revised, progress)
        else:
            recalled = (
                read(store, task.kb, partial(recall, task=task, replace=replace, arrived=arrived)) if task.kb else None
            )
            result, change = _answer(task, recalled, replace, progress)
        if recalled:
            arrived = min(arrived, recalled.snapshot.head.erased_at + 1)
        if recalled and task.header.learn and not change:
            store.acknowledge()  # An earlier try may have stored it, and ended before that was safe.
        try:
            commit(result, change)
        except Moved:
            continue  # Another process committed this id first, or erased a node, so the rules must be applied again.
        except Dropped:
            result.summary.notes.append(_DROPPED)
            commit(result, None)
        return result


def _answer(
    task: TaskArrays, recalled: Recalled | None, replace: bool, progress: Progress
) -> tuple[ResultArrays, Change | None]:
    if recalled is None:
        memory = Memory(task.choices())
        return result_of(task, memory, *solve(task, memory, progress)).top(task.header.options.top), None
    task, previous, change = recalled.status.task, recalled.previous, None
    if recalled.memory is None and not previous:
        result = _skipped(task, recalled.snapshot)
        return result, Change(recalled, None, result) if recalled.correction else None
    if recalled.memory is None:
        assert previous and previous.answer
        result = previous.answer.result.again(task.header).top(task.header.options.top)
        result = dataclasses.replace(result, reused=True)
    else:
        learns, notes = _is_learned(recalled, replace) if task.header.learn else (False, [])
        began = recalled.snapshot.head.next_stamp()
        evidence, solution = solve(task, recalled.memory, progress, learning=learns)
        whole = result_of(task, recalled.memory, evidence, solution)
        result = whole.again(task.header, [*recalled.notes, *notes, *_on_erased(recalled)]).top(task.header.options.top)
        if learns:
            # A period's stamp tells which pins it may have missed, and those include any set during the solve.
            stamp = began if task.is_period else recalled.snapshot.head.next_stamp()
            new = Contribution.of(evidence, recalled.keys, solution, stamp)
            change = Change(recalled, new.of_period(task, whole, recalled.news) if task.is_period else new, result)
    if not change and task.header.learn and previous and recalled.is_newest:
        change = Change(recalled, None, result, revised=not (result.reused or previous.has_labels_of(result)))
    return result, change


def _skipped(task: TaskArrays, snapshot: Snapshot) -> ResultArrays:
    header, used = task.header, KnowledgeUsed(name=snapshot.kb, tasks=snapshot.head.tasks)
    summary = Summary(
        id=task.id,
        method=header.options.method,
        iterations=0,
        converged=True,
        kb=used,
        meta=header.meta,
        notes=[_SKIPPED],
    )
    return ResultArrays.of_skipped(summary)


def _recall_newest(snapshot: Snapshot) -> tuple[Recalled, bool]:
    """The newest task with every pin so far, and whether its contribution must stay as it is.

    It must if a pin is later than the task, or later tasks would learn from their future; and for a ranking,
    whose examples show how nodes looked before their verdicts.
    """
    task, pinned_at = latest.required(snapshot)[0], snapshot.head.pinned_at
    if task.time is not None and task.time < pinned_at:
        return recall(snapshot, task.changed(time=moment(pinned_at))), True
    return recall(snapshot, task), task.is_period or task.header.options.rank is not None


def _again(recalled: Recalled, revised: bool, progress: Progress) -> tuple[ResultArrays, Change | None]:
    task, memory, previous = recalled.status.task, recalled.memory, recalled.previous
    assert memory and previous
    evidence, solution = solve(task, memory, progress, learning=not revised)
    result = result_of(task, memory, evidence, solution).top(task.header.options.top)
    if revised:
        return result, Change(recalled, None, result, revised)
    new = Contribution.of(evidence, recalled.keys, solution, recalled.snapshot.head.next_stamp())
    # With its old time, so that it does not pass a task that came meanwhile.
    return result, Change(recalled, dataclasses.replace(new, time=previous.time), result)


def _is_learned(recalled: Recalled, replace: bool) -> tuple[bool, list[str]]:
    """Whether the task is to be committed, and what to say if it is not."""
    status = recalled.status
    if status.digest is not None:
        # A period is solved only if it has changed, and then takes its own place.
        replace = replace or status.task.is_period
        if not replace and not status.task.has_content(status.digest):
            raise TaskConflict.about(status.task.id)
        return replace, []
    if status.too_old or (status.retired and not replace):
        return False, [_OUTSIDE]
    return (False, [_FORGOTTEN]) if status.forgotten and not replace else (True, [])


def _on_erased(recalled: Recalled) -> list[str]:
    count = recalled.status.lost_nodes
    return [f"it leaves out {counted(count, 'erased node')}."] if count else []


def remember(task: TaskArrays, store: Store) -> tuple[TaskArrays, Memory]:
    """For explaining: the task as it would be solved, and its memory."""
    if task.kb is None:
        return task, Memory(task.choices())
    recalled = read(store, task.kb, lambda snapshot: recall(snapshot, task, naming=True))
    assert recalled.memory
    return recalled.status.task, recalled.memory
