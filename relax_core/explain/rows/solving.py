"""Solves a task of timed rows so that it can be explained, with what a knowledge base holds. Nothing is stored."""

from typing import NamedTuple

import numpy as np

from relax_core.explain.rows.reasons import RowReasons
from relax_core.explain.rows.sentences import Terms
from relax_core.explain.rows.weighing import events_of
from relax_core.features.histories.encoder import Histories
from relax_core.features.histories.states import MemoryStates
from relax_core.graph.sweep import Progress
from relax_core.knowledge.models import storage
from relax_core.knowledge.reading.erased_rows import keep_out
from relax_core.knowledge.reading.recall import holds_other
from relax_core.knowledge.rows import reading
from relax_core.knowledge.rows.arrival import Arrival
from relax_core.knowledge.rows.batch import Batch
from relax_core.knowledge.rows.definition import Definition
from relax_core.knowledge.rows.fitting import TrainingSet
from relax_core.knowledge.rows.pins import Pins
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.learn.inputs.evidence import fix_known
from relax_core.learn.inputs.model import Model
from relax_core.learn.inputs.solution import Solution
from relax_core.learn.rows.answering import Scorer
from relax_core.learn.rows.outcomes import outcomes_of
from relax_core.learn.rows.walking import Walk
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.task import TaskArrays, check_labels


class SolvedRows(NamedTuple):
    task: TaskArrays
    labels: tuple[str, ...]
    solution: Solution
    known: Array
    model: Model | None  # None if there was nothing to learn from
    reasons: RowReasons

    @property
    def sought(self) -> str | None:
        return self.model.sought if self.model else None


class StoredRows(NamedTuple):
    """What a knowledge base adds to a task."""

    whole: TaskArrays  # with all the stored rows
    tasks: int
    terms: Terms
    model: tuple[str, Model, Histories] | None

    @classmethod
    def of(cls, snapshot: Snapshot, task: TaskArrays) -> "StoredRows | None":
        if not snapshot.head.rows:
            if snapshot.head.tasks:
                raise holds_other(snapshot, "timed rows")
            return None
        found = TrainingSet.of(Arrival.of(snapshot, keep_out(snapshot, task)[0], replace=False))
        for listed in snapshot.head.answering()[:1]:
            if found.kept:
                model = listed.name, storage.read(snapshot, listed).model, found.kept.histories
                return cls(found.task, snapshot.head.tasks, _terms(snapshot), model)
        return cls(found.task, snapshot.head.tasks, _terms(snapshot), None)


def solve(task: TaskArrays, stored: StoredRows | None, progress: Progress) -> SolvedRows:
    """A stored model answers, as it would score. With none, one is fitted."""
    if stored and stored.model:
        return _by_model(task, stored.whole, stored.terms, *stored.model)
    from relax_core.learn.rows.learning import learn  # A stored model does without the learners.

    task, terms = (stored.whole, stored.terms) if stored else (task, Terms.of(task.input_options))
    check_labels(labels := task.choices(), task.header.options.rank)
    learned = learn(task, labels, progress, explaining=True)
    reasons = RowReasons(task, learned.histories, terms)
    return SolvedRows(task, labels, learned.solution._replace(model=""), learned.known, learned.model, reasons)


def stored_reasons(snapshot: Snapshot, task: TaskArrays) -> RowReasons:
    """For the task that a knowledge base's rows come to."""
    definition, batch = Definition.of(snapshot), Pins.of(snapshot).added_to(Batch.of(task), snapshot.of_rows.delay)
    task = reading.as_task(batch, snapshot.of_rows, reading.labels_of(snapshot), task.header)
    return RowReasons(task, definition and definition.histories, _terms(snapshot))


def _by_model(
    task: TaskArrays, whole: TaskArrays, terms: Terms, name: str, model: Model, histories: Histories
) -> SolvedRows:
    check_labels(model.labels, task.header.options.rank)
    is_own = arrays.search(whole.ids, task.ids) != NONE
    nodes, own = np.flatnonzero(is_own), whole.keeping(is_own).changed(options=task.header.options)
    events, read = events_of(whole, histories), MemoryStates(histories.widths).read
    scorer = Scorer(own, model, histories, events, read, explaining=True)
    for some, advanced in Walk(histories, read).through(events, nodes):
        scorer.score(some, advanced.values)
    solution, known = scorer.solution(), outcomes_of(whole, model.labels).known[nodes]
    fix_known(solution.probabilities, known)
    # The scorer's effects would take the rows for all that there are. Reasons stand in their place.
    parts = solution.attributions and solution.attributions._replace(effects=None)
    solution = solution._replace(label=np.where(known == NONE, solution.label, known), model=name, attributions=parts)
    return SolvedRows(own, model.labels, solution, known, model, RowReasons(whole, histories, terms))


def _terms(snapshot: Snapshot) -> Terms:
    schema = reading.schema_of(snapshot)
    return Terms.of(schema.options) if schema else Terms()
