"""Solves a task by its method, and makes the result."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from relax_core import resources
from relax_core.errors import InputError, TooLarge
from relax_core.graph.sweep import Progress, unwatched
from relax_core.ingest.values.reading import counted
from relax_core.learn import arrivals, auto, classic
from relax_core.learn.inputs.evidence import Evidence, gather_evidence
from relax_core.learn.inputs.kinds import labelled_kinds, of_kinds
from relax_core.learn.inputs.memory import Memory
from relax_core.learn.inputs.solution import Solution
from relax_core.task import arrays
from relax_core.task.arrays import NONE
from relax_core.task.result import ResultArrays
from relax_core.task.schema import KnowledgeUsed, Summary
from relax_core.task.task import TaskArrays

# Somewhat less than the solver takes, as measured: for itself, for each node or edge, and for each node and label.
_BASE_BYTES, _BYTES_EACH, _BYTES_A_CELL = 2.5e8, 50, {"auto": 55, "classic": 10}


def solve(
    task: TaskArrays,
    memory: Memory,
    progress: Progress = unwatched,
    *,
    learning: bool = False,
    explaining: bool = False,
) -> tuple[Evidence, Solution]:
    if task.row_data and task.row_data.time is not None:
        return _solve_rows(task, memory, progress, explaining)
    _check_memory(task, len(memory.labels))
    task = arrivals.with_relations(task, memory.start) if memory.start else task
    evidence, options = gather_evidence(task, memory), task.header.options
    if options.precision is not None:
        cause = "a threshold is found only for rows that have times."
        raise InputError(cause, "Pass {rows} and {time_column}, or leave out {precision}.")
    if not evidence.nodes or len(evidence.labels) < 2:  # All were erased; or a period is from before the labels.
        notes = ("fewer than two labels were known by then, so no other node is labelled.",) * bool(evidence.nodes)
        return evidence, Solution(evidence.start(), evidence.known, np.full_like(evidence.known, NONE), notes=notes)
    if options.method == "classic":
        return evidence, classic.solve(evidence, memory, options, progress, learning, explaining)
    if memory.start:
        return evidence, arrivals.solve(evidence, memory, memory.start, progress, explaining)
    return evidence, auto.solve(evidence, memory, progress, learning, explaining)


def _solve_rows(task: TaskArrays, memory: Memory, progress: Progress, explaining: bool) -> tuple[Evidence, Solution]:
    from relax_core.learn.rows.learning import learn  # A graph has no use for it.

    evidence, learned = gather_evidence(task, memory), learn(task, memory.labels, progress, explaining=explaining)
    return dataclasses.replace(evidence, known=learned.known), learned.solution


def result_of(
    task: TaskArrays, memory: Memory, evidence: Evidence, solution: Solution, notes: Sequence[str] = ()
) -> ResultArrays:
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
            *_clash(memory.lost_pins),
            *notes,
        ],
        rank=task.header.options.rank,
        model=solution.model or None,
        threshold=solution.threshold,
    )
    labels, label, p = memory.labels, solution.label, solution.probabilities
    known, order = evidence.known != NONE, task.order
    kinds = task.header.options.only or (labelled_kinds(evidence, memory) if summary.rank is not None else None)
    order = order if kinds is None else order[of_kinds(task, kinds)[order]]
    if summary.rank is not None:
        rank, order = labels.index(summary.rank), order[~known[order]]
        order = order if memory.once_known is None else order[memory.once_known[order] != rank]
        order = order[~memory.start.only_named(task)[order]] if memory.start else order
        # A tie goes by the ids, so that the order of the input changes no place.
        order = order[np.lexsort((order, -p[order, rank]))]
    if (listed := tuple(task.header.labels or ())) != labels and sorted(listed) == sorted(labels):
        shown = arrays.positions(listed, labels)
        labels, label, p = listed, arrays.translate(label, arrays.inverse(shown)), p[:, shown]
    rated = solution.calibrated, solution.ordered_only
    return ResultArrays(summary, task.ids, order, labels, label, known, p, *rated, margins=solution.margins)


def _clash(count: int) -> list[str]:
    if not count:
        return []
    # No id, since erasing a node does not reach notes.
    return [
        f"{counted(count, 'pin')} lost to a label with no date. `relax kb labels` shows where known and pin differ; "
        "correct those labels, or date them with known_from."
    ]


def _check_memory(task: TaskArrays, labels: int) -> None:
    """Running out midway would end the process, with no word of why."""
    cells = len(task.ids) * labels
    needed = _BASE_BYTES + _BYTES_EACH * task.size + _BYTES_A_CELL[task.header.options.method] * cells
    if needed > 2 * _BASE_BYTES and needed > (limit := resources.memory()):
        raise TooLarge(
            f"{len(task.ids):,} nodes, {len(task.edges):,} edges and {labels:,} labels need at least "
            f"{needed / 1e9:.1f} GB of memory, and this process may use {limit / 1e9:.1f} GB. "
            "Split the task, or use a larger machine."
        )
