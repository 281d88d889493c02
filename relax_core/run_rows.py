"""`run` for timed rows.

Unlike a graph's, their commits do not commute, since each reads the states that it replaces. So a task that was
overtaken is scored again, with the model that it has fitted already, and at last takes the lock.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np

from relax_core.graph.sweep import Progress
from relax_core.ingest.frames.markers import check_doubtful
from relax_core.joining import settle, tidy
from relax_core.knowledge.models.choosing import no_model
from relax_core.knowledge.reading.erased_rows import keep_out
from relax_core.knowledge.reading.recall import check_label_count, holds_other
from relax_core.knowledge.rows import fitting, index, learning, results
from relax_core.knowledge.rows.arrival import Arrival
from relax_core.knowledge.rows.fitting import Fit, TrainingSet
from relax_core.knowledge.stored import rows
from relax_core.knowledge.stored.draft import Draft, Planned
from relax_core.knowledge.stored.rows import RETIRED
from relax_core.knowledge.stored.snapshot import Snapshot, read
from relax_core.knowledge.writing.learning import Commit
from relax_core.stores.base import LOCK, Moved, Store
from relax_core.stores.leases import leased
from relax_core.task.arrays import Array
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays

_FORGOTTEN = "it was forgotten, so it was not learned. To learn it again, replace it."
# A task that has been overtaken so often takes the lock, for which the others then wait.
_MOST_CONFLICTS = 2


class _Answered(NamedTuple):
    result: ResultArrays
    change: Planned | None


def run(
    task: TaskArrays, store: Store, replace: bool, progress: Progress, commit: Commit, fit: Fit | None = None
) -> ResultArrays:
    """With a `fit`, it has a new model whether or not one is due."""
    kb = task.kb
    assert kb
    must_fit, conflicts = fit is not None, 0
    while True:
        stored = settle(store, kb)
        waits = task.header.learn and (stored.locked or conflicts >= _MOST_CONFLICTS)
        with leased(store, kb, LOCK) if waits else nullcontext():
            if waits:
                settle(store, kb, wait=False)
            reader = partial(_answer, task, fit, must_fit, replace, progress)
            if isinstance(found := read(store, kb, reader, None if waits else stored), _Answered):
                if task.header.learn and not found.change:
                    store.acknowledge()  # An earlier try may have stored it, and ended before that was safe.
                try:
                    commit(*found)
                    break
                except Moved:
                    conflicts += 1
        fit = found.fitted(progress) if isinstance(found, TrainingSet) else fit  # Nobody waits for this.
    if found.change and (waits or found.change.snapshot.head.window):
        tidy(store, kb)
    return found.result


def _answer(
    task: TaskArrays, fit: Fit | None, must_fit: bool, replace: bool, progress: Progress, snapshot: Snapshot
) -> _Answered | TrainingSet:
    head, only_scores = snapshot.head, task.header.options.score
    if not head.rows and (head.tasks or head.labels or head.models):
        raise holds_other(snapshot, "timed rows")
    if only_scores and not head.answering():
        raise no_model(snapshot)
    check_label_count(snapshot.kb, head.named_labels(), task.labels)
    check_doubtful(task, head.named_labels())
    forgotten = index.rows_of(snapshot, RETIRED, np.array([rows.retired_key(task.id, task.digest)]))
    task, notes = keep_out(snapshot, task)
    if len(forgotten) and task.header.learn and not replace:
        task, notes = task.changed(learn=False), [*notes, _FORGOTTEN]

    if fit and fit.of.arrival.snapshot.stored.version == snapshot.stored.version:
        arrival = fit.of.arrival
    else:
        arrival = Arrival.of(snapshot, task, replace)
    if must_fit or (not only_scores and fitting.is_due(arrival)):
        if not (fit and fit.serves(arrival)):
            return TrainingSet.of(arrival)
        scored = learning.by_fit(arrival, fit)
    else:
        scored = learning.by_model(arrival, progress)
    result = results.result(arrival, scored).again(task.header, notes).top(task.header.options.top)
    plan = learning.planned(arrival, scored, result.summary) if task.header.learn else None
    return _Answered(result, Planned(snapshot, partial(_with_replaced, plan, forgotten)) if plan else None)


def _with_replaced(plan: Callable[[Draft], None], forgotten: Array, draft: Draft) -> None:
    draft.add_rows([rows.negated(forgotten)])
    plan(draft)
