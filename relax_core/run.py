"""Recall, solve and commit: the one function behind `relax label` and the workers."""

from collections.abc import Callable

import numpy as np

from relax_core.errors import TaskConflict
from relax_core.knowledge.contribution import Contribution
from relax_core.knowledge.recall import Recalled, recall
from relax_core.model import arrays
from relax_core.model.arrays import NONE
from relax_core.model.result import ResultArrays
from relax_core.model.schema import KnowledgeUsed, Summary
from relax_core.model.task import TaskArrays
from relax_core.solver import auto, classic
from relax_core.solver.evidence import Evidence, gather_evidence
from relax_core.solver.kernels.sweep import Progress, unwatched
from relax_core.solver.memory import Memory
from relax_core.solver.solution import Solution
from relax_core.stores.base import Change, Moved, Store

# Makes a result and its change of the knowledge base visible together.
Commit = Callable[[ResultArrays, Change | None], None]


def run(
    task: TaskArrays,
    store: Store,
    *,
    replace: bool = False,
    progress: Progress = unwatched,
    commit: Commit | None = None,
) -> ResultArrays:
    while True:
        memory, entry, previous = remember(task, store)
        task = task.renamed(entry.task_id) if entry else task
        learning = task.kb is not None and task.header.learn and (replace or entry is None)
        if entry and not task.has_content(entry.digest) and task.header.learn and not replace:
            raise TaskConflict.about(task.id)

        evidence, solution = solve(task, memory, progress, learning=learning)
        result = result_of(task, memory, evidence, solution)

        change = None
        if task.kb and learning:
            new = Contribution.of(task, memory.labels, solution.label, solution.own, solution.out_of_fold)
            change = Change(task.kb, task.id, entry, previous, new)
        try:
            if commit:
                commit(result, change)
            elif change:
                store.apply(change)
        except Moved:
            continue  # Another process committed this id first, so the rules must be applied again.
        return result


def remember(task: TaskArrays, store: Store) -> Recalled:
    if task.kb is None:
        return Recalled(Memory(task.choices()), None, None)
    return store.read(task.kb, lambda snapshot: recall(snapshot, task))


def solve(
    task: TaskArrays,
    memory: Memory,
    progress: Progress = unwatched,
    *,
    learning: bool = False,
    explaining: bool = False,
) -> tuple[Evidence, Solution]:
    evidence, options = gather_evidence(task, memory), task.header.options
    if options.method == "classic":
        return evidence, classic.solve(evidence, memory, options, progress, learning, explaining)
    return evidence, auto.solve(evidence, memory, options, progress, explaining)


def result_of(task: TaskArrays, memory: Memory, evidence: Evidence, solution: Solution) -> ResultArrays:
    unused = task.kb and not task.header.learn and not memory.tasks
    summary = Summary(
        id=task.id,
        method=task.header.options.method,
        iterations=solution.iterations,
        converged=solution.converged,
        kb=KnowledgeUsed(name=task.kb, tasks=memory.tasks) if task.kb else None,
        meta=task.header.meta,
        notes=[
            *solution.notes,
            *([f"the knowledge base {task.kb!r} has no other task. Check its name."] if unused else []),
        ],
        rank=task.header.options.rank,
    )
    labels, label, p = memory.labels, solution.label, solution.probabilities
    known, order = evidence.known != NONE, task.order
    if summary.rank is not None:
        order = order[~known[order]]
        order = order[np.argsort(-p[order, labels.index(summary.rank)], kind="stable")][: task.header.options.top]
    if (listed := tuple(task.header.labels or ())) != labels and len(listed) == len(labels):
        shown = arrays.positions(listed, labels)
        labels, label, p = listed, arrays.translate(label, arrays.inverse(shown)), p[:, shown]
    return ResultArrays(summary, task.ids, order, labels, label, known, p, solution.calibrated)
