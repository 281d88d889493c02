"""Fits a model on timed rows, and labels those that have no label yet. docs/method.md explains it."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from relax_core.errors import InputError
from relax_core.features.encoders import Encoders
from relax_core.features.histories.encoder import Histories
from relax_core.features.histories.events import Events
from relax_core.features.histories.states import Changed, MemoryStates
from relax_core.features.rows import RawRows, RowEncoder
from relax_core.graph.propagation import Monitor
from relax_core.graph.states import PackedStates, StateLayout
from relax_core.graph.sweep import Progress, unwatched
from relax_core.ingest.values.reading import counted
from relax_core.learn.inputs.evidence import fix_known
from relax_core.learn.inputs.model import FEWEST_FOR_A_MODEL, HeldOut, Model, Trained
from relax_core.learn.inputs.solution import Solution
from relax_core.learn.objectives import stacking
from relax_core.learn.objectives.rows import Rows
from relax_core.learn.rows import sampling
from relax_core.learn.rows.answering import ENCODER, Scorer, probabilities_of, raw_rows
from relax_core.learn.rows.leaks import leak_notes
from relax_core.learn.rows.outcomes import Outcomes, clock_of, outcomes_of, times_of
from relax_core.learn.rows.prior_shift import shift_notes
from relax_core.learn.rows.sampling import ALL_TIME, Span
from relax_core.learn.rows.threshold import label_to_find, threshold_for
from relax_core.learn.rows.walking import Walk, rows_at_once
from relax_core.learn.stack.row_context import RowContext, Sample
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.dated import UNDATED
from relax_core.task.task import TaskArrays

_STEPS = 10  # for the progress bar
_NO_STATES = PackedStates(np.empty(0, np.intp), np.empty((0, 0), np.uint16))
_ONE_LABEL = (
    "fewer than two labels are known for rows old enough to learn from, so no other row is labelled. "
    "If only one label is recorded, name the other with --otherwise."
)
_ONLY_RANKED = (
    "only {!r} is known, so every other row stood for the opposite, and only the order of the scores counts. "
    "For probabilities and a model, give --otherwise."
)
_TOO_FEW = (
    "there are too few labelled rows to check a model on, so none is kept, and the labels have no confidence. "
    f"It takes about {4 * FEWEST_FOR_A_MODEL} rows, with several of each of two labels."
)
_NOT_FORWARD = (
    "the earlier or the latest labelled rows have only one label or one time, so the model was checked on a random "
    "sample in place of the latest rows. Its confidence may be too high for later ones."
)
_IMMATURE = "{} too recent to be learned from, since some labels take longer to arrive than others."


class Learned(NamedTuple):
    solution: Solution
    histories: Histories
    states: Changed  # through the task's clock
    known: Array  # (rows,) int16: the label that each was given, or took as `otherwise`; or NONE
    model: Model | None = None  # the one that was fitted, even if it may not be kept
    latest: int = UNDATED  # the time of the latest row that it was fitted on
    rescored: Callable[[Model], HeldOut] | None = None  # the held-out rows, by another model of the same histories


def learn(
    task: TaskArrays,
    labels: tuple[str, ...],
    progress: Progress = unwatched,
    histories: Histories | None = None,
    explaining: bool = False,
    span: Span = ALL_TIME,
) -> Learned:
    """Rows outside the `span` count only in the histories."""
    if task.header.options.method != "auto":
        raise InputError("rows with times have only one method.", "Leave out {method}.")
    monitor, outcomes = Monitor(progress, 0, _STEPS, explaining), outcomes_of(task, labels)
    events, known = Events.of(task, labels), outcomes.known
    histories = histories or Histories.fit(events, labels)
    sample, ordered_only, notes = _sample(task, labels, outcomes, span)
    monitor.tick()
    if sample is None:
        _, states = _histories_of(histories, events, np.empty(0, np.intp), clock_of(task))
        p, label = np.full((len(known), len(labels)), 1 / max(len(labels), 1), np.float32), np.full_like(known, NONE)
        return Learned(_with_known(Solution(p, label, label), known, notes), histories, states, known)

    notes += leak_notes(task, labels, known)
    wanted = np.flatnonzero((known == NONE) | explaining)
    # If the rows to be scored are many, their histories are made in a second walk, once there is a model.
    at_once = len(wanted) <= rows_at_once(histories)
    asked = arrays.distinct(np.concatenate([sample.node, wanted])) if at_once else sample.node
    values, states = _histories_of(histories, events, asked, clock_of(task))
    examples = raw_rows(task, histories, sample.node, values[asked.searchsorted(sample.node)])
    values = values[asked.searchsorted(wanted)] if at_once else values[:0]
    name, trained = _fit(task, labels, examples, sample, monitor)

    scorer = Scorer(task, trained.model, histories, events, MemoryStates(histories.widths).read, explaining)
    if at_once:
        scorer.score(wanted, values)
    else:
        for some, advanced in Walk(histories).through(events, wanted):
            monitor.tick()
            scorer.score(wanted[some], advanced.values)
    trained = trained._replace(known=int((known != NONE).sum()))
    solution = _only_ordered(scorer.solution()) if ordered_only else _checked(scorer.solution(), name, trained, sample)

    def rescored(model: Model) -> HeldOut:
        rows = raw_rows(task, histories, trained.held_out.node, examples.histories.values[sample.unthinned])
        return trained.held_out._replace(probabilities=probabilities_of(model, rows))

    latest = int(times_of(task)[sample.node].max())
    return Learned(_with_known(solution, known, notes), histories, states, known, trained.model, latest, rescored)


def _fit(
    task: TaskArrays, labels: tuple[str, ...], rows: RawRows, sample: Sample, monitor: Monitor
) -> tuple[str, Trained]:
    """The model's name, and the model, from the rows of a sample."""
    encoder, objective = RowEncoder.fit(rows), Rows()
    context = RowContext(monitor, Encoders({ENCODER: encoder}), labels, encoder.transform(rows), sample)
    context, _, held_out = stacking.blended(context, objective)
    assert held_out
    context, decision = objective.for_model(context)
    model = stacking.model_of(task, labels, context, objective.id, decision, StateLayout({}, np.empty(0, np.intp)))
    if decision.calibrated:
        model = dataclasses.replace(model, threshold=threshold_for(task, labels, held_out))
    return stacking.name_of(task, context), Trained(model, _NO_STATES, held_out, len(sample.node))


def _only_ordered(solution: Solution) -> Solution:
    return solution._replace(
        label=np.full_like(solution.label, NONE), calibrated=False, ordered_only=True, threshold=None
    )


def _checked(solution: Solution, name: str, trained: Trained, sample: Sample) -> Solution:
    """With the model, if enough rows were held out to check it; and with notes on that check."""
    if not solution.calibrated:
        return solution._replace(notes=(_TOO_FEW,))
    notes = (*(() if sample.forward else [_NOT_FORWARD]), *(solution.threshold.notes() if solution.threshold else ()))
    return solution._replace(model=name, trained=trained, notes=notes)


def _with_known(solution: Solution, known: Array, notes: list[str]) -> Solution:
    fix_known(solution.probabilities, known)
    return solution._replace(label=np.where(known == NONE, solution.label, known), notes=(*notes, *solution.notes))


def _sample(
    task: TaskArrays, labels: tuple[str, ...], outcomes: Outcomes, span: Span
) -> tuple[Sample | None, bool, list[str]]:
    """None if there is nothing to learn; whether unlabelled rows stand for a label; and notes."""
    time, (truth, arrived, pending, now), rank = times_of(task), outcomes, task.header.options.rank
    usable = sampling.mature(time, np.where(pending, NONE, truth), arrived, now)
    young, usable = int(np.count_nonzero((truth != NONE) & ~usable)), usable & (time >= span.start) & (time < span.end)
    if np.count_nonzero(counts := np.bincount(truth[usable], minlength=len(labels))) > 1:
        notes = [_IMMATURE.format(f"{counted(young, 'labelled row')} {'is' if young == 1 else 'are'}")] if young else []
        sought = label_to_find(task, labels, truth[usable])
        notes += shift_notes(time[usable], truth[usable] == sought, labels[sought])
        return sampling.sampled(time, truth, arrived, usable, len(labels)), False, notes
    if rank in labels and len(labels) > 1 and counts[at := labels.index(rank)] and (truth == NONE).any():
        truth = np.where(truth == at, at, int(at == 0))
        sample = sampling.sampled(time, truth, arrived, np.ones(len(time), bool), len(labels))
        return sample, True, [_ONLY_RANKED.format(rank)]
    return None, False, [_ONE_LABEL] if (truth == NONE).any() else []


def _histories_of(histories: Histories, events: Events, asked: Array, clock: int) -> tuple[Array, Changed]:
    """Those of some rows, and the states at the clock."""
    values = np.empty((len(asked), len(histories.features)), np.float32)
    assert events.rows.time is not None
    walk, by_then, (before, after) = Walk(histories), events.rows.time <= clock, events.split(clock)

    def fill(part: Events, within: Array) -> None:
        places = np.flatnonzero(within[asked])
        for some, advanced in walk.through(part, np.cumsum(within)[asked[places]] - 1):
            values[places[some]] = advanced.values

    fill(before, by_then)
    states = walk.changed
    if not by_then[asked].all():
        fill(after, ~by_then)
    return values, states
