"""Fits a model on a knowledge base's current graph, or its rows. No label that is stored changes.

Adding a model commutes with the tasks that come meanwhile, so however many those are, it is fitted once.
"""

import dataclasses
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from relax_core.errors import InputError, RelaxError
from relax_core.graph.sweep import Progress, unwatched
from relax_core.joining import settle
from relax_core.knowledge.models import judging, listing
from relax_core.knowledge.models.judging import NewModel
from relax_core.knowledge.models.listing import ModelInfo
from relax_core.knowledge.models.storage import Trial
from relax_core.knowledge.reading.recall import recall_graph
from relax_core.knowledge.stored.draft import Draft, Planned
from relax_core.knowledge.stored.head import Head, RowsHead
from relax_core.knowledge.stored.snapshot import Snapshot, read
from relax_core.knowledge.writing.catching_up import catch_up
from relax_core.knowledge.writing.learning import Commit, commit_here, new_model
from relax_core.learn.inputs.model import FEWEST_FOR_A_MODEL
from relax_core.learn.solving import solve
from relax_core.stores.base import Moved, Store
from relax_core.task.arrays import NONE
from relax_core.task.result import ResultArrays
from relax_core.task.schema import Header, KnowledgeUsed, Summary
from relax_core.task.task import TRAINING

_log = logging.getLogger("relax.store")


class _Candidate(NamedTuple):
    model: NewModel
    trial: Trial
    # False of a later head if something that it has learned from may have been erased, forgotten or replaced.
    stands: Callable[[Head], bool]
    notes: Iterable[str] = ()


def train(store: Store, kb: str, progress: Progress = unwatched) -> ModelInfo:
    """It takes over only if it passes its trial."""
    summary = run_training(store, kb, progress, commit_here).summary
    for model in read(store, kb, listing.models):
        if model.name == summary.model:
            return model
    raise _no_model(f"rows of {kb!r}", _noted(summary.notes))


def run_training(store: Store, kb: str, progress: Progress, commit: Commit) -> ResultArrays:
    """The same as a job. Its result has no nodes, and names the model."""
    while True:
        has_rows = Snapshot(store, kb, settle(store, kb)).head.rows
        found = _of_rows(store, kb, progress, commit) if has_rows else _of_graph(store, kb, progress)
        if isinstance(found, ResultArrays):
            return found
        while found.stands((snapshot := Snapshot.loaded(store, kb)).head):
            with suppress(Moved):
                commit(result := _result(snapshot, found), Planned(snapshot, partial(_offer, found)))
                if not has_rows:
                    _catch_up(store, kb, found.model.name)
                return result


def _catch_up(store: Store, kb: str, name: str) -> None:
    """The model stands whatever happens here."""
    try:
        # No node is appended under the old model from its commit on, so this finds them all.
        if not Snapshot(store, kb, settle(store, kb)).head.untimed_rows:
            catch_up(store, kb, name)
    except RelaxError as error:
        cause = type(error).__name__  # Its text may quote a user's data.
        _log.warning("some nodes that came while %r trained have no state under the new model (%s).", kb, cause)


def _of_graph(store: Store, kb: str, progress: Progress) -> _Candidate:
    recalled = read(store, kb, recall_graph)[0]
    assert recalled.memory
    task, then = recalled.status.task, recalled.snapshot.head
    if task.header.options.method != "auto":
        raise InputError(f"the current graph of {kb!r} is labelled by `classic`, which fits no model.")
    evidence, solution = solve(task, recalled.memory, progress, learning=True)
    if not (model := new_model(recalled, solution)):
        known = int((evidence.known != NONE).sum())
        why = f"It has {known:,} known labels, and a model needs {FEWEST_FOR_A_MODEL}, of two kinds or more."
        if known >= FEWEST_FOR_A_MODEL and solution.notes:
            why = _noted(solution.notes)
        raise _no_model(f"current graph of {kb!r}", why)
    trial = read(store, kb, lambda snapshot: judging.trial_by_states(snapshot, snapshot.head, model))
    return _Candidate(model, trial, lambda head: head.has_lost_nothing_since(then))


def _of_rows(store: Store, kb: str, progress: Progress, commit: Commit) -> _Candidate | ResultArrays:
    """As for a task that brings nothing. It is run as one, if the histories have to be built anew."""
    from relax_core import run_rows
    from relax_core.knowledge.rows.arrival import Arrival
    from relax_core.knowledge.rows.batch import Batch
    from relax_core.knowledge.rows.fitting import TrainingSet
    from relax_core.knowledge.rows.reading import as_task

    task = as_task(Batch(), RowsHead(), (), Header(id=TRAINING, kb=kb), "0" * 32)
    rows = read(store, kb, lambda snapshot: TrainingSet.of(Arrival.of(snapshot, task, replace=False)))
    if not rows.kept:
        return run_rows.run(task, store, False, progress, commit, fit=rows.fitted(progress))
    if not (judged := (fit := rows.fitted(progress)).judged(rows.arrival)):
        raise _no_model(f"rows of {kb!r}", _noted(fit.solution.notes))
    model = judged.model._replace(stamp=rows.arrival.snapshot.head.clock)
    return _Candidate(model, judged.trial, rows.stands, fit.solution.notes)


def _offer(new: _Candidate, draft: Draft) -> None:
    draft.require(lambda later: new.stands(later.head))
    judging.offer(draft, new.model, new.trial)


def _result(snapshot: Snapshot, new: _Candidate) -> ResultArrays:
    head, name = snapshot.head, new.model.name
    reason = new.trial.rejected or (f"{head.held} is held" if head.held not in ("", name) else None)
    summary = Summary(
        id=TRAINING,
        method="auto",
        iterations=0,
        converged=True,
        kb=KnowledgeUsed(name=snapshot.kb, tasks=head.tasks),
        notes=[*new.notes, *([judging.KEPT_OUT.format(name, reason)] if reason else [])],
        model=name,
        threshold=new.model.trained.model.threshold,
    )
    return dataclasses.replace(ResultArrays.of_skipped(summary), skipped=False)


def _no_model(on: str, why: str) -> InputError:
    return InputError(f"no model can be fitted on the {on}. {why}".strip())


def _noted(notes: Iterable[str]) -> str:
    return " ".join(f"Note: {note}" for note in notes)
