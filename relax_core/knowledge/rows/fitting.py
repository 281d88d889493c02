"""Fits a model on all the stored rows and those that arrive, and decides when that is due."""

import dataclasses
from hashlib import blake2b
from typing import NamedTuple, Self

import numpy as np

from relax_core.features.histories.states import Changed
from relax_core.graph.sweep import Progress
from relax_core.knowledge.models import changing, judging, storage
from relax_core.knowledge.models.judging import NewModel
from relax_core.knowledge.models.storage import Trial
from relax_core.knowledge.rows import reading
from relax_core.knowledge.rows.arrival import Arrival
from relax_core.knowledge.rows.batch import Answers, Batch
from relax_core.knowledge.rows.blocks import Block
from relax_core.knowledge.rows.definition import Definition, Form
from relax_core.knowledge.rows.pins import Pins
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.learn.inputs.model import FEWEST_FOR_A_MODEL, HeldOut
from relax_core.learn.inputs.solution import Solution
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.dated import UNDATED
from relax_core.task.schema import Options
from relax_core.task.task import TaskArrays, check_labels
from relax_core.task.times import moment

# Of the labels that the last model had. Fitting reads all the rows, so its cost for each new label stays the same.
_ENOUGH_NEW = 0.1
_FITTED_UNDER = ("definition", "delay", "otherwise")


def is_due(arrival: Arrival) -> bool:
    """For `label`."""
    snapshot, options = arrival.snapshot, arrival.task.header.options
    if not snapshot.head.answering() or arrival.changes_rule:
        return True
    if arrival.form.links != Form.of(snapshot).links or arrival.labels != reading.labels_of(snapshot):
        return True
    threshold = storage.read(snapshot, newest := snapshot.head.models[-1]).model.threshold
    is_set = threshold and threshold.asked == options.precision and options.rank in (None, threshold.label)
    if options.precision is not None and not is_set:
        return True
    return arrival.unlearned >= max(FEWEST_FOR_A_MODEL, _ENOUGH_NEW * newest.known)


class TrainingSet(NamedTuple):
    arrival: Arrival
    task: TaskArrays  # of all the rows
    kept: Definition | None  # the stored one, unless there is to be a new one
    stored: list[Block]
    is_exact: bool  # whether the task's histories are those to be stored

    @classmethod
    def of(cls, arrival: Arrival) -> Self:
        snapshot, head, task = arrival.snapshot, arrival.head, arrival.task
        check_labels(arrival.labels, task.header.options.rank)
        stored, pins = arrival.stored(), Pins.of(snapshot)
        batch = Batch.joined([*(block.batch for block in stored), arrival.answered])
        batch = pins.added_to(batch, head.delay)
        changes = {"id": task.id, "time": None if task.time is None else moment(head.clock)}
        header = task.header.model_copy(update=changes | {"options": _with_precision(snapshot, task)})
        digest = blake2b(f"{task.digest} {snapshot.head.clock} {snapshot.head.edits}".encode(), digest_size=16)
        whole = reading.as_task(batch, head, arrival.labels, header, digest.hexdigest())
        kept = Definition.of(snapshot) if snapshot.head.answering() else None
        is_exact = not pins.labels and arrival.new is arrival.answered
        is_exact &= task.time is not None or head.clock == batch.time.max(initial=UNDATED)
        return cls(
            arrival, whole, kept if kept and kept.covers(arrival.labels, arrival.form) else None, stored, is_exact
        )

    def fitted(self, progress: Progress) -> "Fit":
        from relax_core.learn.rows.learning import learn  # Scoring does without the learners.

        learned = learn(self.task, self.arrival.labels, progress, self.kept.histories if self.kept else None)
        definition = self.kept or Definition(learned.histories, self.arrival.form.links)
        return Fit(self, learned.solution, learned.known != NONE, definition, learned.states)


class Fit(NamedTuple):
    """It is not made again if other tasks are committed meanwhile."""

    of: TrainingSet
    solution: Solution
    known: Array
    definition: Definition
    states: Changed

    def serves(self, arrival: Arrival) -> bool:
        then, head = self.of.arrival, arrival.snapshot.head
        return arrival.snapshot is then.snapshot or (
            head.has_lost_nothing_since(then.snapshot.head)
            and (arrival.labels, arrival.form.links) == (then.labels, then.form.links)
            and all(getattr(arrival.head, name) == getattr(then.head, name) for name in _FITTED_UNDER)
            and bool((arrays.search(arrival.task.ids, self.of.task.ids) != NONE).all())
        )

    def answers(self, arrival: Arrival) -> Answers:
        """For all of the task's rows."""
        at = arrays.search(arrival.task.ids, self.of.task.ids)
        return Answers.of(arrival.labels, self.solution, self.known, np.zeros_like(self.known)).take(at)

    def states_for(self, arrival: Arrival) -> Changed | None:
        is_current = self.of.is_exact and arrival.snapshot.stored.version == self.of.arrival.snapshot.stored.version
        return self.states if is_current else None

    def judged(self, arrival: Arrival) -> "Judged | None":
        """None if no model could be fitted."""
        if not (trained := self.solution.trained):
            return None
        snapshot, task = arrival.snapshot, dataclasses.replace(self.of.task, since=None)
        new = NewModel(self.solution.model, trained, task, np.empty(0, np.int64), arrival.head.clock, 0, (0, 0), (0, 0))
        new = new._replace(histories=self.definition.version)
        trial = judging.trial(new, snapshot.head, lambda current, held_out: self._with_first(current.name, held_out))
        can_switch = not snapshot.head.answering() or not (trial.rejected or snapshot.head.held)
        return Judged(new, trial, self.of.kept is not None or can_switch, self.of.kept is None and can_switch)

    def _with_first(self, model: str, held_out: HeldOut) -> tuple[HeldOut, HeldOut] | None:
        """For the rows that this model scored as they came: the new model's probabilities, and its own."""
        labels, task = self.of.arrival.labels, self.of.task
        scored = [b for b in self.of.stored if b.summary.model == model and not b.source.fitted and len(b.batch.ids)]
        if not scored or any(block.answers.labels != labels for block in scored):
            return None
        at = arrays.locate(arrays.take(task.ids, held_out.node), Batch.joined([Batch(b.batch.ids) for b in scored]).ids)
        own, first = held_out.take(at != NONE), Answers.joined([block.answers for block in scored], labels)
        return own, own._replace(probabilities=first.probabilities[at[at != NONE]])


class Judged(NamedTuple):
    model: NewModel
    trial: Trial
    is_kept: bool  # One that needs other histories is kept only if it takes over
    switches: bool  # whether its histories take the place of the stored ones

    def offer(self, draft: Draft, stamp: int) -> None:
        if self.switches:
            changing.withdraw(draft, lambda _: True)
        judging.offer(draft, self.model._replace(stamp=stamp), self.trial)


def _with_precision(snapshot: Snapshot, task: TaskArrays) -> Options:
    """A precision that was once given is set anew for each model."""
    options = task.header.options
    for listed in reversed(snapshot.head.models) if options.precision is None else ():
        if threshold := (model := storage.read(snapshot, listed).model).threshold:
            return options.model_copy(update={"precision": threshold.asked, "rank": options.rank or model.rank})
    return options
