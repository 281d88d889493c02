"""Recall, solve and commit: the one function behind `relax label` and the workers."""

import dataclasses
from functools import partial

from relax_core.compiled import load_compiler
from relax_core.graph.sweep import Progress, unwatched
from relax_core.ingest.schema import settled
from relax_core.joining import settle
from relax_core.knowledge.reading.recall import Recalled, recall, recall_graph, recall_to_solve
from relax_core.knowledge.stored.snapshot import Snapshot, read
from relax_core.knowledge.writing import learning
from relax_core.knowledge.writing.learning import Change, Commit, Dropped, commit_here
from relax_core.labels import NOW
from relax_core.learn.inputs.memory import Memory
from relax_core.learn.solving import result_of, solve
from relax_core.stores.base import Moved, Store
from relax_core.task.arrays import NONE
from relax_core.task.result import ResultArrays
from relax_core.task.schema import KnowledgeUsed, Summary
from relax_core.task.task import TaskArrays
from relax_core.train import run_training

_SKIPPED = "the knowledge base has let this period go, so it was not solved."
_DROPPED = "the knowledge base was dropped meanwhile, so the task was not learned."

load_compiler()  # Now, while memory is free, and once for all the processes that a worker forks.


def run(
    task: TaskArrays,
    store: Store,
    *,
    replace: bool = False,
    progress: Progress = unwatched,
    commit: Commit = commit_here,
    keeps_model: bool = True,
) -> ResultArrays:
    """Without `keeps_model`, a graph is learned but its model is not stored."""
    if task.kb and task.is_training:
        return run_training(store, task.kb, progress, commit)
    if task.kb and task.is_of_timed_rows:
        from relax_core import run_rows  # A graph has no use for it.

        return run_rows.run(task, store, replace, progress, commit)
    recalled: Recalled | None
    arrived = NOW
    while True:
        stored = settle(store, task.kb) if task.kb else None
        if task.again and task.kb:
            recalled, revised = read(store, task.kb, recall_graph, stored)
            result, change = _again(recalled, revised, progress)
        else:
            reader = partial(recall, task=task, replace=replace, arrived=arrived)
            recalled = read(store, task.kb, reader, stored) if task.kb else None
            result, change = _answer(task, recalled, replace, progress, keeps_model)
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
    task: TaskArrays, recalled: Recalled | None, replace: bool, progress: Progress, keeps_model: bool
) -> tuple[ResultArrays, Change | None]:
    if recalled is None:
        memory = Memory((task := settled(task)).choices())
        return result_of(task, memory, *solve(task, memory, progress)).top(task.header.options.top), None
    task, previous = recalled.status.task, recalled.previous
    if recalled.first_answer:
        return recalled.first_answer.again(task.header).top(task.header.options.top), None
    if recalled.memory is None and not previous:
        result = _skipped(task, recalled.snapshot)
        return result, Change(recalled, None, result) if recalled.correction else None
    if recalled.memory is None:
        assert previous and previous.answer
        result = previous.answer.result.again(task.header).top(task.header.options.top)
        result = dataclasses.replace(result, reused=True)
    else:
        learns = task.header.learn and recalled.status.is_learned(replace)
        is_classic = task.header.options.method == "classic"  # It has no model, and learns counts.
        evidence, solution = solve(task, recalled.memory, progress, learning=learns and (keeps_model or is_classic))
        is_kept = recalled.snapshot.head.has_model(solution.model) or (solution.trained and recalled.role() == "large")
        solution = solution if is_kept else solution._replace(model="")
        whole = result_of(task, recalled.memory, evidence, solution)
        if recalled.repeated:
            is_known = recalled.memory.last_known(evidence.known) != NONE
            whole = recalled.repeated.with_first_answers(whole, unless=is_known & (not task.header.options.score))
        notes = [*recalled.notes, *recalled.status.notes(replace)]
        result = whole.again(task.header, notes).top(task.header.options.top)
        if learns:
            return result, learning.learned(recalled, evidence, solution, whole, result)
    return result, learning.repeated(recalled, result) if task.header.learn else None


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


def _again(recalled: Recalled, revised: bool, progress: Progress) -> tuple[ResultArrays, Change | None]:
    task, memory = recalled.status.task, recalled.memory
    assert memory
    evidence, solution = solve(task, memory, progress, learning=True)
    result = result_of(task, memory, evidence, solution).top(task.header.options.top)
    if revised:
        return result, Change(recalled, None, result, revised, learning.new_model(recalled, solution))
    return result, learning.relearned(recalled, evidence, solution, result)


def remember(task: TaskArrays, store: Store) -> tuple[TaskArrays, Memory]:
    """For explaining: the task as it would be solved, and its memory."""
    if task.kb is None:
        return (task := settled(task)), Memory(task.choices())
    settle(store, task.kb)
    recalled = read(store, task.kb, lambda snapshot: recall_to_solve(snapshot, task, naming=True))
    assert recalled.memory
    return recalled.status.task, recalled.memory
