"""Judges a new model on held-out labels, and stores it."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import numpy as np

from relax_core.ingest.schema import Schema
from relax_core.knowledge.models import changing, states, storage
from relax_core.knowledge.models.storage import ModelRecord, Trial
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.head import Head, ListedModel, Mark, Position
from relax_core.knowledge.stored.keys import key_of
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.learn.arrivals import OBJECTIVES
from relax_core.learn.inputs.model import ANSWER, FEWEST_FOR_A_MODEL, FLAGS, IS_HELD_OUT, HeldOut, Trained
from relax_core.learn.inputs.probabilities import scaled
from relax_core.learn.objectives.classes import Classes
from relax_core.task.arrays import Array
from relax_core.task.task import TaskArrays

# A difference is clear from so many standard errors.
_ERRORS = 2
# Of dated labels, the newest third judge a model, if those are so many.
_NEWEST, _FEWEST_NEWEST = 1 / 3, 4 * FEWEST_FOR_A_MODEL
_MOST_COMPARED, FEWEST_COMPARED = 2000, 10
# Of summed log loss. A weak model that is as good as ever exceeds h with a chance of about exp(-h / 2).
_LEAST_EXCESS = 8
_MOST_OF_ONE = 2  # so that a few wrong or missing labels are not taken for a change
WORSE = "it is clearly worse than {}"
KEPT_OUT = "the model {} does not take over, since {}."


class NewModel(NamedTuple):
    name: str
    trained: Trained
    task: TaskArrays
    keys: Array  # of that task's nodes
    time: int  # of the latest thing that it has learned from
    stamp: int  # see ListedModel
    first: Position  # of its graph's first task
    last: Position
    mark: Mark
    histories: str = ""  # see ListedModel
    arrived: Array | None = None  # for each node of a graph that small tasks have extended: which of its tasks has it


# Gives the new model's probabilities and a stored one's, for those of some held-out nodes that both have answered.
Compared = Callable[[ListedModel, HeldOut], tuple[HeldOut, HeldOut] | None]


def offer(draft: Draft, new: NewModel, judged: Trial | None = None) -> tuple[ListedModel, ModelRecord]:
    """A model that does not take over is kept all the same, so that the user can see why, and can choose it."""
    # A model that this very draft withdraws must not keep the new one out.
    judged = judged or trial_by_states(draft.snapshot, draft.updated(draft.snapshot.head), new)
    record = ModelRecord(new.trained.model, Schema.of(new.task), judged)
    listed = ListedModel(
        name=new.name,
        time=new.time,
        stamp=new.stamp,
        task=key_of(new.task.id),
        first=new.first,
        last=new.last,
        size=new.task.size,
        known=new.trained.known,
        accepted=record.trial.rejected is None,
        width=new.trained.states.values.shape[1],
        histories=new.histories,
    )
    entries = None if new.histories else states.as_entries(new.keys, new.trained.states)
    listed = changing.written(draft, listed, record.to_bytes(), entries)
    changing.add(draft, listed)
    changing.mark_fitted(draft, new.mark)
    return listed, record


def trial_by_states(snapshot: Snapshot, head: Head, new: NewModel) -> Trial:
    """For a graph."""
    held_out, model = _newest(new.trained.held_out, new.task), new.trained.model
    order = new.task.since if new.arrived is None else new.arrived
    # A ranking's loss is not a sum over its nodes, and its newest labels are seldom like the others.
    for current in head.answering()[:1] if order is not None and model.rank is None else ():
        assert order is not None
        old = storage.read(snapshot, current)
        if old.model.rank is None and (start := change_point(held_out, order, old.trial)) is not None:
            held_out = held_out.take(order[held_out.node] >= start)
    return trial(new, held_out, head, partial(_with_current, snapshot, new))


def change_point(held_out: HeldOut, time: Array, before: Trial) -> int | None:
    """The time from which a model clearly has under half of an earlier one's lead over guessing, if there is one.

    Either the pattern has changed then, or the labels are garbled. The older labels would hide both. It is a CUSUM.
    """
    if not before.base_loss or not len(held_out.node):
        return None
    held_out = held_out.take(np.argsort(-time[held_out.node], kind="stable"))
    time = time[held_out.node]
    excess = Classes.losses(held_out) - (1 + before.loss / before.base_loss) / 2 * Classes.losses(_guessed(held_out))
    ends = np.flatnonzero(np.append(time[1:] != time[:-1], True))
    sums = np.cumsum(np.minimum(excess, _MOST_OF_ONE))[ends]
    return int(time[ends[sums.argmax()]]) if sums.max() > _LEAST_EXCESS else None


def trial(new: NewModel, held_out: HeldOut, head: Head, compared: Compared) -> Trial:
    losses = OBJECTIVES[new.trained.model.objective].losses
    own, base = losses(held_out), losses(_guessed(held_out))
    trial = Trial(
        task=new.task.id,
        fitted=datetime.now(UTC),
        nodes=len(new.task.ids),
        known=new.trained.known,
        held_out=len(held_out.node),
        loss=own.mean() if len(own) else 0,
        base_loss=base.mean() if len(base) else 0,
        rejected=None if _is_clearly_above(base, own) else "it does not clearly beat guessing by the labels' shares",
    )
    current = next(iter(head.answering()), None)
    if current and current.name != new.name and (both := compared(current, held_out)):
        own, theirs = map(losses, both)
        if len(own) >= FEWEST_COMPARED:
            trial.compared_with, trial.compared_on = current.name, len(both[0].node)
            trial.loss_over_it = float((own - theirs).mean())
            if not trial.rejected and _is_clearly_above(own, theirs):
                trial.rejected = WORSE.format(current.name)
    return trial


def _guessed(held_out: HeldOut) -> HeldOut:
    count = len(held_out.truth)
    shares = np.bincount(held_out.truth, minlength=held_out.probabilities.shape[1]) / max(count, 1)
    return held_out._replace(probabilities=np.tile(shares, (count, 1)))


def _newest(held_out: HeldOut, task: TaskArrays) -> HeldOut:
    if task.since is None or (count := max(int(_NEWEST * len(held_out.node)), _FEWEST_NEWEST)) >= len(held_out.node):
        return held_out
    since = task.since[held_out.node]
    newest = held_out.take(since >= np.partition(since, -count)[-count])
    # Labels of one kind, such as late reports of fraud, cannot show which model tells the kinds apart.
    return newest if np.bincount(newest.truth).max() <= len(newest.truth) - FEWEST_COMPARED else held_out


def _with_current(
    snapshot: Snapshot, new: NewModel, current: ListedModel, held_out: HeldOut
) -> tuple[HeldOut, HeldOut] | None:
    """Both models' probabilities, for nodes that the current one has answered without knowing their labels."""
    old, model = storage.read(snapshot, current).model, new.trained.model
    if (old.labels, old.rank, old.objective) != (model.labels, model.rank, model.objective):
        return None
    held_out = held_out.take(slice(None, None, 1 + len(held_out.node) // _MOST_COMPARED))
    found = states.read(snapshot, current, new.keys[held_out.node])
    parts = old.layout.unpack(found.values)
    if not (usable := parts[FLAGS][:, IS_HELD_OUT] > 0).any():
        return None
    own = held_out.take(found.node[usable])
    return own, own._replace(probabilities=scaled(parts[ANSWER][usable]))


def _is_clearly_above(losses: Array, others: Array) -> bool:
    difference = losses - others
    return len(difference) > 1 and bool(difference.mean() > _ERRORS * difference.std() / np.sqrt(len(difference)))
