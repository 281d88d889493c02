"""Solves a stream for the report, without changing the user's store."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass

import numpy as np

from relax_core.errors import InputError, NotFound
from relax_core.evaluate import Score, TooFewKnown, evaluate
from relax_core.explain import Explainer, Explanation
from relax_core.model.arrays import NONE
from relax_core.model.result import ResultArrays
from relax_core.model.task import TaskArrays
from relax_core.run import remember, run
from relax_core.solver.kernels.sweep import Progress
from relax_core.stores.base import Store
from relax_core.stores.sqlite import SqliteStore

_LEAST_SURE = 15


@dataclass(frozen=True)
class Findings:
    task: TaskArrays  # the one shown in detail
    explainer: Explainer
    stored: bool  # whether its memory is the store's, and not that of the tasks before it
    shares: dict[str, Counter[str | None]]  # each task's labels
    least_sure: list[Explanation]
    scores: list[Score]


def investigate(tasks: Sequence[TaskArrays], store: Store, task_id: str | None, progress: Progress) -> Findings:
    """A knowledge base that the store has is used as it stands. Any other is built up in memory."""
    if not (chosen := [task for task in tasks if task_id in (None, task.id)]):
        raise NotFound(f"there is no task {task_id!r} in the input.", "Check {task}.")
    stored = set(store.names()) if any(task.kb for task in tasks) else set()
    shares = {}
    with closing(SqliteStore(None)) as scratch:
        for done, task in enumerate(tasks):
            progress(done, len(tasks))
            shown, source = task is chosen[-1], store if task.kb in stored else scratch
            try:
                if shown:
                    explainer = Explainer(*remember(task, source))
                    result = explainer.result
                if not shown or (source is scratch and task is not tasks[-1]):
                    result = run(task.changed(learn=task.header.learn and source is scratch), source)
            except InputError as error:
                raise error.at(f"the task {task.id!r}") from None
            counts = np.bincount(result.label + 1, minlength=len(result.labels) + 1).tolist()
            shares[task.id] = +Counter(dict(zip((None, *result.labels), counts, strict=True)))
    scores = []
    with suppress(TooFewKnown):
        scores = evaluate(tasks, progress)
    least_sure = [explainer.explain(node, 4) for node in _least_sure(explainer.result)]
    return Findings(chosen[-1], explainer, chosen[-1].kb in stored, shares, least_sure, scores)


def _least_sure(result: ResultArrays) -> list[str]:
    """Labelled nodes by rising probability, then unlabelled ones, of which little can be said."""
    if result.summary.rank is not None:
        return result.ids.gather(result.order[:_LEAST_SURE]).to_list()
    unknown = np.flatnonzero(~result.known)
    doubt = result.probabilities[unknown].max(axis=1) + (result.label[unknown] == NONE)
    return result.ids.gather(unknown[np.argsort(doubt, kind="stable")[:_LEAST_SURE]]).to_list()
