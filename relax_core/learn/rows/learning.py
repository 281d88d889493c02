"""Fits a model on timed rows, and labels those that have no label yet. docs/method.md explains it."""

import dataclasses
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
from relax_core.learn.inputs.model import FEWEST_FOR_A_MODEL, Model, Trained
from relax_core.learn.inputs.solution import Solution
from relax_core.learn.objectives import stacking
from relax_core.learn.objectives.rows import Rows
from relax_core.learn.rows import sampling
from relax_core.learn.rows.answering import ENCODER, Scorer, raw_rows
from relax_core.learn.rows.leaks import leak_notes
from relax_core.learn.rows.outcomes import Outcomes, clock_of, outcomes_of, times_of
from relax_core.learn.rows.threshold import threshold_for
from relax_core.learn.rows.walking import Walk, rows_at_once
from relax_core.learn.stack.row_context import RowContext, Sample
from relax_core.learn.stack.view import Stage
from relax_core.task.arrays import NONE, Array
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


def learn(
    task: TaskArrays,
    labels: tuple[str, ...],
    progress: Progress = unwatched,
    histories: Histories | None = None,
    explaining: bool = False,
) -> Learned:
    if task.header.options.method != "auto":
        raise InputError("rows with times have only one method.", "Leave out {method}.")
    monitor, outcomes = Monitor(progress, 0, _STEPS, explaining), outcomes_of(task, labels)
    events, known = Events.of(task, labels), outcomes.known
    histories = histories or Histories.fit(events, labels)
    sample, ordered_only, notes = _sample(task, labels, outcomes)
    notes += leak_notes(task, labels, known) if sample else ()
    wanted = np.flatnonzero((known == NONE) | explaining) if sample else np.empty(0, np.intp)
    is_asked = np.zeros(len(known), bool)
    is_asked[sample.node if sample else []] = True
    # If the rows to be scored are many, their histories are made in a second walk, once there is a model.
    is_asked[wanted] |= (at_once := len(wanted) <= rows_at_once(histories))
    monitor.tick()
    asked = np.flatnonzero(is_asked)
    values, states = _histories_of(histories, events, asked, clock_of(task))

    if sample is None:
        p, label = np.full((len(known), len(labels)), 1 / max(len(labels), 1), np.float32), np.full_like(known, NONE)
        solution = Solution(p, label, label)
    else:
        examples = raw_rows(task, histories, sample.node, values[asked.searchsorted(sample.node)])
        values = values[asked.searchsorted(wanted)] if at_once else values[:0]
        name, trained = fit(task, labels, examples, sample, monitor)
        unseen = MemoryStates(histories.widths).read
        scorer = Scorer(task, trained.model, histories, events, unseen, explaining)
        if at_once:
            scorer.score(wanted, values)
        else:
            for some, advanced in Walk(histories, unseen).through(events, wanted):
                monitor.tick()
                scorer.score(wanted[some], advanced.values)
        solution = scorer.solution()
        if ordered_only:
            solution.label[:] = NONE
            solution = solution._replace(calibrated=False, ordered_only=True, threshold=None)
        elif solution.calibrated:
            solution = solution._replace(model=name, trained=trained._replace(known=int((known != NONE).sum())))
            notes += () if sample.forward else [_NOT_FORWARD]
            notes += solution.threshold.notes() if solution.threshold else ()
        else:
            solution = solution._replace(threshold=None)
            notes.append(_TOO_FEW)
    fix_known(solution.probabilities, known)
    label = np.where(known == NONE, solution.label, known)
    return Learned(
        solution._replace(label=label, notes=tuple(notes)), histories, states, known, trained.model if sample else None
    )


def fit(
    task: TaskArrays, labels: tuple[str, ...], rows: RawRows, sample: Sample, monitor: Monitor
) -> tuple[str, Trained]:
    """The model's name, and the model, from the rows of a sample."""
    encoder = RowEncoder.fit(rows)
    context = RowContext(monitor, Encoders({ENCODER: encoder}), labels, encoder.transform(rows), sample)
    for stage in Stage:
        context = stacking.with_views(context, Rows.id, stage)
    context, decision, held_out = Rows.fit(context)
    model = stacking.model_of(task, labels, context, Rows.id, decision, StateLayout({}, np.empty(0, np.intp)))
    if decision.calibrated:
        model = dataclasses.replace(model, threshold=threshold_for(task, labels, held_out))
    return stacking.name_of(task, context), Trained(model, _NO_STATES, held_out, len(sample.node))


def _sample(task: TaskArrays, labels: tuple[str, ...], outcomes: Outcomes) -> tuple[Sample | None, bool, list[str]]:
    """None if there is nothing to learn; whether unlabelled rows stand for a label; and notes."""
    time, (truth, arrived, pending, now), rank = times_of(task), outcomes, task.header.options.rank
    usable = sampling.mature(time, np.where(pending, NONE, truth), arrived, now)
    if np.count_nonzero(counts := np.bincount(truth[usable], minlength=len(labels))) > 1:
        young = int(np.count_nonzero((truth != NONE) & ~usable))
        notes = [_IMMATURE.format(f"{counted(young, 'labelled row')} {'is' if young == 1 else 'are'}")] if young else []
        return sampling.sampled(time, truth, arrived, usable, len(labels)), False, notes
    if rank in labels and len(labels) > 1 and counts[at := labels.index(rank)] and (truth == NONE).any():
        truth = np.where(truth == at, at, int(at == 0))
        sample = sampling.sampled(time, truth, arrived, np.ones(len(time), bool), len(labels))
        return sample, True, [_ONLY_RANKED.format(rank)]
    return None, False, [_ONE_LABEL] if (truth == NONE).any() else []


def _histories_of(histories: Histories, events: Events, asked: Array, clock: int) -> tuple[Array, Changed]:
    """Those of some rows, and the states at the clock."""
    values = np.empty((len(asked), len(histories.features)), np.float32)
    walk, states = Walk(histories, MemoryStates(histories.widths).read), Changed()
    assert events.rows.time is not None
    by_then = events.rows.time <= clock
    for part, within in zip(events.split(clock), (by_then, ~by_then), strict=True):
        places = np.flatnonzero(within[asked])
        if within is by_then or len(places):
            for some, advanced in walk.through(part, np.cumsum(within)[asked[places]] - 1):
                values[places[some]] = advanced.values
        states = dict(walk.changed) if within is by_then else states
    return values, states
