"""Fits a model on all the stored rows and those that arrive, and decides when that is due."""

import math
from collections.abc import Callable
from datetime import datetime
from hashlib import blake2b
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from relax_core.features.histories.encoder import Histories
from relax_core.features.histories.states import Changed
from relax_core.graph.sweep import Progress
from relax_core.knowledge.models import changing, judging, schedule, storage
from relax_core.knowledge.models.judging import NewModel
from relax_core.knowledge.models.storage import ModelRecord, Trial
from relax_core.knowledge.rows import reading
from relax_core.knowledge.rows.arrival import Arrival
from relax_core.knowledge.rows.batch import Answers, Batch
from relax_core.knowledge.rows.blocks import Block
from relax_core.knowledge.rows.definition import Definition, Form
from relax_core.knowledge.rows.pins import Pins
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.head import Head, ListedModel, Mark
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.learn.inputs.model import HeldOut, Model
from relax_core.learn.inputs.solution import Solution
from relax_core.learn.objectives.classes import Classes
from relax_core.learn.rows.sampling import Span
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.dated import UNDATED
from relax_core.task.schema import Options
from relax_core.task.task import TaskArrays, check_labels
from relax_core.task.times import milliseconds, moment

if TYPE_CHECKING:
    from relax_core.learn.rows.learning import Learned

_FITTED_UNDER = ("definition", "delay", "otherwise")


def is_due(arrival: Arrival) -> bool:
    """For `label`."""
    snapshot, options = arrival.snapshot, arrival.task.header.options
    if not snapshot.head.answering() or arrival.changes_rule:
        return True
    if arrival.form.links != Form.of(snapshot).links or arrival.labels != reading.labels_of(snapshot):
        return True
    threshold = storage.read(snapshot, snapshot.head.models[-1]).model.threshold
    is_set = threshold and threshold.asked == options.precision and options.rank in (None, threshold.label)
    if options.precision is not None and not is_set:
        return True
    return schedule.are_many(snapshot.head, arrival.mark().labelled - snapshot.head.fitted.labelled)


class _Current(NamedTuple):
    name: str
    record: ModelRecord


class TrainingSet(NamedTuple):
    arrival: Arrival
    task: TaskArrays  # of all the rows
    kept: Definition | None  # the stored one, unless there is to be a new one
    stored: list[Block]
    is_exact: bool  # whether the task's histories are those to be stored
    mark: Mark
    current: _Current | None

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
        kept = kept if kept and kept.covers(arrival.labels, arrival.form) else None
        answering = (_Current(each.name, storage.read(snapshot, each)) for each in snapshot.head.answering())
        return cls(arrival, whole, kept, stored, is_exact, arrival.mark(), next(answering, None))

    def stands(self, later: Head) -> bool:
        """Whether a model of these rows may still be stored."""
        rules = [[getattr(each, name, None) for name in _FITTED_UNDER] for each in (later.rows, self.arrival.head)]
        return later.has_lost_nothing_since(self.arrival.snapshot.head) and rules[0] == rules[1]

    @property
    def time(self) -> Array:
        return Batch.of(self.task).time

    def fitted(self, progress: Progress) -> "Fit":
        """On the rows from where the current model began; and from another start too, if that may be better."""
        before = self.current.record.trial if self.current else None
        fit = self._fitted_from(_time(before.rows_from if before else None), progress)
        if before and fit.held_out and (change := judging.change_point(fit.held_out, self.time, before)) is not None:
            fit = self._better(fit.judged_from(change), self._fitted_from(change, progress))
        elif fit.start > UNDATED:
            fit = self._better(fit, self._fitted_from(UNDATED, progress))
        judged = fit.judged(self.arrival) if before else None
        if judged and judged.trial.rejected == judging.WORSE.format(judged.trial.compared_with):
            fit = self._rematched(fit, progress)
        return fit._replace(rescored=None)

    def _rematched(self, fit: "Fit", progress: Progress) -> "Fit":
        """Held-out rows are scored by learners of the rows before them, and the current model has seen more than those.

        So one that loses is fitted again, up to the middle of the rows that are new to both, and compared on the rest.
        """
        assert fit.held_out and fit.rival and fit.rescored
        middle = int(np.median(self.time[np.intersect1d(fit.held_out.node, fit.rival.node)]))
        rival = fit.rival.take(self.time[fit.rival.node] >= middle)
        earlier = self._learned(Span(fit.start, middle), fit.definition.histories, progress).solution.trained
        if not earlier or len(rival.node) < judging.FEWEST_COMPARED:
            return fit
        return fit._replace(rival=rival, stand_in=fit.rescored(earlier.model))

    def _better(self, first: "Fit", second: "Fit") -> "Fit":
        """It is to be judged on the rows that both have held out."""
        if not (first.held_out and second.held_out):
            return first if first.held_out else second
        common = max(int(self.time[held_out.node].min()) for held_out in (first.held_out, second.held_out))
        return min(first.judged_from(common), second.judged_from(common), key=Fit.loss)

    def _learned(self, span: Span, histories: Histories | None, progress: Progress) -> "Learned":
        from relax_core.learn.rows.learning import learn  # Scoring does without the learners.

        return learn(self.task, self.arrival.labels, progress, histories, span=span)

    def _fitted_from(self, start: int, progress: Progress) -> "Fit":
        learned = self._learned(Span(start), self.kept.histories if self.kept else None, progress)
        definition = self.kept or Definition(learned.histories, self.arrival.form.links)
        fit = Fit(self, learned.solution, learned.known != NONE, definition, learned.states, start, learned.latest)
        if not (trained := learned.solution.trained):
            return fit
        fit = fit._replace(held_out=trained.held_out, rescored=learned.rescored)
        if not (self.current and learned.rescored):
            return fit
        if not (self.kept and (old := self.current.record).model.labels == self.arrival.labels):
            return fit._replace(rival=self._first_answers(self.current.name, trained.held_out))
        rival = learned.rescored(old.model)
        return fit._replace(rival=rival.take(self.time[rival.node] > _time(old.trial.rows_until)))

    def _first_answers(self, model: str, held_out: HeldOut) -> HeldOut | None:
        """Of the rows that this model scored as they came. It cannot read the new histories, to score others."""
        labels = self.arrival.labels
        scored = [b for b in self.stored if b.summary.model == model and not b.source.fitted and len(b.batch.ids)]
        if not scored or any(block.answers.labels != labels for block in scored):
            return None
        ids = Batch.joined([Batch(block.batch.ids) for block in scored]).ids
        at, first = (
            arrays.locate(arrays.take(self.task.ids, held_out.node), ids),
            Answers.joined([b.answers for b in scored], labels),
        )
        return held_out.take(at != NONE)._replace(probabilities=first.probabilities[at[at != NONE]])


class Fit(NamedTuple):
    """It is not made again if other tasks are committed meanwhile."""

    of: TrainingSet
    solution: Solution
    known: Array
    definition: Definition
    states: Changed
    start: int  # Older rows were left out
    latest: int  # the time of the latest row that it has learned from
    held_out: HeldOut | None = None  # what judges it, if there is a model
    rival: HeldOut | None = None  # the current model's answers for held-out rows that it has not learned from
    stand_in: HeldOut | None = None  # the answers that meet those, if they are not the held-out ones
    rescored: Callable[[Model], HeldOut] | None = None  # while it is being chosen, since that takes memory

    def judged_from(self, time: int) -> Self:
        return self._replace(held_out=self.held_out and self.held_out.take(self.of.time[self.held_out.node] >= time))

    def loss(self) -> float:
        return float(Classes.losses(self.held_out).mean()) if self.held_out and len(self.held_out.node) else math.inf

    def serves(self, arrival: Arrival) -> bool:
        then = self.of.arrival
        return arrival.snapshot is then.snapshot or (
            self.of.stands(arrival.snapshot.head._replace(rows=arrival.head))
            and (arrival.labels, arrival.form.links) == (then.labels, then.form.links)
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
        if not ((trained := self.solution.trained) and self.held_out):
            return None
        snapshot, task = arrival.snapshot, self.of.task
        name, keys, version = self.solution.model, np.empty(0, np.int64), self.definition.version
        new = NewModel(name, trained, task, keys, arrival.head.clock, 0, (0, 0), (0, 0), self.of.mark, version)
        trial = judging.trial(new, self.held_out, snapshot.head, self._with_rival)
        trial.rows_from, trial.rows_until = moment(self.start) if self.start > UNDATED else None, moment(self.latest)
        can_switch = not snapshot.head.answering() or not (trial.rejected or snapshot.head.held)
        return Judged(new, trial, self.of.kept is not None or can_switch, self.of.kept is None and can_switch)

    def _with_rival(self, model: ListedModel, held_out: HeldOut) -> tuple[HeldOut, HeldOut] | None:
        if not (self.rival and self.of.current and self.of.current.name == model.name):
            return None
        if self.stand_in:
            held_out = self.stand_in.take(np.isin(self.stand_in.node, held_out.node))
        _, own, theirs = np.intersect1d(held_out.node, self.rival.node, return_indices=True)
        return held_out.take(own), self.rival.take(theirs)


class Judged(NamedTuple):
    model: NewModel
    trial: Trial
    is_kept: bool  # One that needs other histories is kept only if it takes over
    switches: bool  # whether its histories take the place of the stored ones

    def offer(self, draft: Draft, stamp: int) -> None:
        if self.switches:
            changing.withdraw(draft, lambda _: True)
        judging.offer(draft, self.model._replace(stamp=stamp), self.trial)


def _time(when: datetime | None) -> int:
    return milliseconds(when) if when else UNDATED


def _with_precision(snapshot: Snapshot, task: TaskArrays) -> Options:
    """A precision that was once given is set anew for each model."""
    options = task.header.options
    for listed in reversed(snapshot.head.models) if options.precision is None else ():
        if threshold := (model := storage.read(snapshot, listed).model).threshold:
            return options.model_copy(update={"precision": threshold.asked, "rank": options.rank or model.rank})
    return options
