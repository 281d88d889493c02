"""Solves a stream for the report, without changing the user's store."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.errors import InputError, NotFound
from relax_core.evaluation.scratch import Scratch
from relax_core.explain.explainer import Explainer
from relax_core.explain.review.profile import NodeProfile, profiles
from relax_core.explain.review.solved import Solved
from relax_core.graph.sweep import Progress
from relax_core.knowledge.reading.browsing import LabelCount
from relax_core.knowledge.stored.snapshot import Snapshot, read
from relax_core.progress.stages import Stage
from relax_core.run import run
from relax_core.stores.base import Store
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays

EXPLAINED, SEARCHED = 1000, 500_000


class Tie(NamedTuple):
    """Where the edges of one label's nodes lead."""

    label: str
    own: float  # the share that stays within the label
    other: str | None  # the commonest of the others
    share: float


class Contents(NamedTuple):
    solved: Solved  # the task shown in detail
    stored: bool  # whether its memory is the store's, and not that of the tasks before it
    order: Array  # all its nodes, those to check first
    profiles: list[NodeProfile]  # of the first few
    counts: list[LabelCount]
    ties: list[Tie]
    tasks: dict[str, list[LabelCount]]
    elsewhere: pl.DataFrame  # the nodes that only the input's other tasks have: id, label, known, and the last task


def chosen_task(tasks: Sequence[TaskArrays], task_id: str | None) -> TaskArrays:
    if not (chosen := [task for task in tasks if task_id in (None, task.id)]):
        raise NotFound(f"there is no task {task_id!r} in the input.", "Check {task}.")
    return chosen[-1]


def investigate(tasks: Sequence[TaskArrays], store: Store, chosen: TaskArrays, progress: Progress) -> Contents:
    """A knowledge base that the store has is used as it stands. Any other is built up in memory."""
    stored, counts = set(store.names()) if any(task.kb for task in tasks) else set(), {}
    seen: list[pl.DataFrame] = []
    with closing(Scratch(tasks)) as scratch:
        for done, task in enumerate(tasks):
            progress(done, len(tasks))
            shown, source = task is chosen, store if task.kb in stored else scratch.store
            try:
                if shown:
                    solved = _solved(Explainer.of(task, source))
                    result, (order, explained) = solved.result, _profiles(solved, source, progress)
                if source is store and not shown:
                    result = run(task.changed(learn=False), store)
                elif source is not store and not (shown and task is tasks[-1]):
                    result = scratch.run(done, task)
            except InputError as error:
                raise error.at(f"the task {task.id!r}") from None
            counts[task.id] = _counts(result, task)
            seen.append(_labelled(result, task))
            if sum(map(len, seen)) > 4 * SEARCHED:
                seen = [_latest(seen).head(2 * SEARCHED).reverse()]
    elsewhere = _latest(seen).filter(~pl.col("id").is_in(solved.task.ids.implode()))
    own = _counts(solved.result, solved.task)
    return Contents(solved, chosen.kb in stored, order, explained, own, _ties(solved), counts, elsewhere)


def _labelled(result: ResultArrays, task: TaskArrays) -> pl.DataFrame:
    label = arrays.take(arrays.text_column([None, *result.labels]), result.label + 1)
    return pl.DataFrame({"id": result.ids, "label": label, "known": result.known}).with_columns(task=pl.lit(task.id))


def _latest(seen: list[pl.DataFrame]) -> pl.DataFrame:
    """Each node's last row, the latest first."""
    return pl.concat(seen).reverse().unique("id", keep="first", maintain_order=True)


def _solved(explainer: Explainer) -> Solved:
    """Timed rows are in the order of the review queue, by the label that their model flags."""
    result, rows = explainer.result, explainer.rows
    solved = Solved(explainer.task, result.ranked_by(rows.sought) if rows and not result.summary.rank else result)
    solved.weigher = explainer.weigher
    if rows:
        solved.row_reasons, solved.row_model = rows.reasons, rows.model
    return solved


@Stage("finding reasons")
def _profiles(solved: Solved, store: Store, progress: Progress) -> tuple[Array, list[NodeProfile]]:
    order = np.append(solved.to_review, np.setdiff1d(solved.task.order, solved.to_review, assume_unique=True))
    if solved.row_reasons:
        solved.row_reasons.prepare(solved.task.ids.gather(order[:EXPLAINED]))

    def reader(snapshot: Snapshot) -> list[NodeProfile]:
        return profiles(snapshot, solved, solved.task.ids.gather(order[:EXPLAINED]).to_list(), progress)

    return order, read(store, solved.task.kb or "", reader)


def _counts(result: ResultArrays, task: TaskArrays) -> list[LabelCount]:
    size, is_known = len(result.labels) + 1, result.known | (result.ordered_only & (result.label != NONE))
    counted = np.ones(len(is_known), bool)
    if task.is_untimed_rows:  # Its entities are nodes too.
        counted = is_known.copy()
        counted[result.order] = True
    nodes, known = (np.bincount(result.label[which] + 1, minlength=size).tolist() for which in (counted, is_known))
    rows = zip((None, *result.labels), nodes, known, strict=True)
    found = [LabelCount(label=label, nodes=count, known=given) for label, count, given in rows if count]
    return sorted(found, key=lambda row: (row.label is None, -row.nodes))


def _ties(solved: Solved) -> list[Tie]:
    edges, label, size = solved.task.edges, solved.result.label.astype(np.int64) + 1, len(solved.labels) + 1
    pairs = np.bincount(label[edges.source] * size + label[edges.target], minlength=size**2).reshape(size, size)[1:, 1:]
    ties = []
    for k, row in enumerate(pairs + pairs.T):
        if total := row.sum():
            own, row[k] = row[k] / total, 0
            ties.append(
                Tie(solved.labels[k], own, solved.labels[row.argmax()] if row.any() else None, row.max() / total)
            )
    return ties
