"""Fits a model on a knowledge base's current graph, or its rows. No label that is stored changes."""

from collections.abc import Iterable
from contextlib import suppress

from relax_core.errors import InputError
from relax_core.graph.sweep import Progress, unwatched
from relax_core.knowledge.models import judging, listing
from relax_core.knowledge.models.judging import NewModel
from relax_core.knowledge.models.listing import ModelInfo
from relax_core.knowledge.reading.recall import recall_graph
from relax_core.knowledge.stored.draft import drafting
from relax_core.knowledge.stored.head import Head, RowsHead
from relax_core.knowledge.stored.snapshot import Snapshot, read
from relax_core.knowledge.upkeep import compaction
from relax_core.knowledge.writing.learning import new_model
from relax_core.learn.inputs.model import FEWEST_FOR_A_MODEL
from relax_core.learn.solving import solve
from relax_core.run import commit_here
from relax_core.stores.base import Moved, Store
from relax_core.task.arrays import NONE
from relax_core.task.schema import Header


def train(store: Store, kb: str, progress: Progress = unwatched) -> ModelInfo:
    """It takes over only if it passes its trial."""
    if Snapshot(store, kb).head.rows:
        return _train_on_rows(store, kb, progress)
    while True:
        recalled, _ = read(store, kb, recall_graph)
        assert recalled.memory
        task = recalled.status.task
        if task.header.options.method != "auto":
            raise InputError(f"the current graph of {kb!r} is labelled by `classic`, which fits no model.")
        evidence, solution = solve(task, recalled.memory, progress, learning=True)
        if not (model := new_model(recalled, solution)):
            known = int((evidence.known != NONE).sum())
            why = f"It has {known:,} known labels, and a model needs {FEWEST_FOR_A_MODEL}, of two kinds or more."
            if known >= FEWEST_FOR_A_MODEL and solution.notes:
                why = _noted(solution.notes)
            raise InputError(f"no model can be fitted on the current graph of {kb!r}. {why}")
        if info := _commit(store, kb, model, recalled.snapshot.head):
            return info


def _train_on_rows(store: Store, kb: str, progress: Progress) -> ModelInfo:
    """As a task that brings nothing."""
    from relax_core import run_rows
    from relax_core.knowledge.rows.batch import Batch
    from relax_core.knowledge.rows.reading import as_task

    task = as_task(Batch(), RowsHead(), (), Header(id="(kb train)", kb=kb), "0" * 32)
    summary = run_rows.run(task, store, False, progress, commit_here, must_fit=True).summary
    for model in read(store, kb, listing.models):
        if model.name == summary.model:
            return model
    raise InputError(f"no model can be fitted on the rows of {kb!r}. {_noted(summary.notes)}".strip())


def _noted(notes: Iterable[str]) -> str:
    return " ".join(f"Note: {note}" for note in notes)


def _commit(store: Store, kb: str, model: NewModel, then: Head) -> ModelInfo | None:
    """None if something that it has learned from may have been erased, forgotten or replaced meanwhile."""
    while (snapshot := Snapshot.loaded(store, kb)).head.has_lost_nothing_since(then):
        with suppress(Moved):
            with drafting(snapshot) as draft:
                draft.require(lambda later: later.head.has_lost_nothing_since(then))
                listed, record = judging.offer(draft, model)
                snapshot = draft.commit()
            compaction.after_commit(snapshot)
            return listing.described(snapshot.head, listed, record)
    return None
