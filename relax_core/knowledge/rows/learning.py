"""Answers an arrival, and plans what it changes."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from relax_core.features.histories.states import Changed, MemoryStates
from relax_core.graph.sweep import Progress
from relax_core.ingest.rows.schema import RowSchema
from relax_core.knowledge.models import changing, storage
from relax_core.knowledge.rows import blocks, events, reading
from relax_core.knowledge.rows.arrival import Arrival
from relax_core.knowledge.rows.batch import Answers, Batch
from relax_core.knowledge.rows.blocks import Block, Source
from relax_core.knowledge.rows.definition import Definition, Form
from relax_core.knowledge.rows.fitting import Fit, Judged
from relax_core.knowledge.rows.pins import Pins
from relax_core.knowledge.rows.states import StoredStates
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.head import NANOSECONDS
from relax_core.learn.inputs.solution import Solution
from relax_core.learn.rows.answering import answer
from relax_core.task.dated import UNDATED
from relax_core.task.schema import Summary


class Scored(NamedTuple):
    answers: Answers  # of the rows that are not stored
    solution: Solution
    changed: Changed | None = None  # the states with what is to be stored, if they are in hand
    fit: Fit | None = None
    judged: Judged | None = None
    joined: bool = False  # whether the answers are from the journal


def by_model(arrival: Arrival, progress: Progress) -> Scored:
    snapshot, batch, definition = arrival.snapshot, arrival.answered, Definition.of(arrival.snapshot)
    assert definition
    model = storage.read(snapshot, listed := snapshot.head.answering()[0]).model
    task = dataclasses.replace(arrival.task, ids=batch.ids, columns=batch.rows.columns)
    assert task.row_data
    task = dataclasses.replace(task, row_data=dataclasses.replace(task.row_data, time=batch.time))
    found = events.of_batch(snapshot, definition, batch, arrival.head.clock)
    read = StoredStates(snapshot, definition.histories.widths).read
    if arrival.rewritten:  # Sums cannot give back what a description added.
        states = MemoryStates(definition.histories.widths)
        batches = [block.batch for block in arrival.stored()]
        states.write(reading.rebuilt(definition, batches, Pins.of(snapshot), snapshot.of_rows))
        read = states.read
    solution, late, changed = answer(task, model, definition.histories, found, read, progress)
    answers = Answers.of(model.labels, solution, np.zeros_like(late), late)
    return Scored(answers, solution._replace(model=listed.name), changed if arrival.new is batch else None)


def by_fit(arrival: Arrival, fit: Fit) -> Scored:
    judged = fit.judged(arrival)
    solution = (
        fit.solution if judged and judged.is_kept and arrival.task.header.learn else fit.solution._replace(model="")
    )
    return Scored(fit.answers(arrival).take(arrival.unseen), solution, None, fit, judged)


def planned(
    arrival: Arrival, scored: Scored, summary: Summary, extended: int | None = None
) -> Callable[[Draft], None] | None:
    """None if nothing is to change. With the record of a block to be `extended`, it is no task of its own."""
    if not (arrival.new.size or scored.judged or arrival.head != arrival.snapshot.head.rows):
        return None
    return partial(_plan, arrival, scored, summary, _states(arrival, scored), extended)


class _States(NamedTuple):
    definition: Definition
    changed: Changed
    anew: bool


def _states(arrival: Arrival, scored: Scored) -> _States | None:
    snapshot, fit, definition, states = arrival.snapshot, scored.fit, Definition.of(arrival.snapshot), None
    if fit and scored.judged and scored.judged.switches:
        definition, states = fit.definition, fit.states_for(arrival)
    elif definition is None:
        return None
    elif not (arrival.changes_rule or arrival.rewritten):
        if scored.changed is not None:
            return _States(definition, scored.changed, False)
        read = StoredStates(snapshot, definition.histories.widths).read
        found = events.of_batch(snapshot, definition, arrival.new, arrival.head.clock)
        return _States(definition, reading.advanced(definition, found, read), False)
    if states is None:
        batches = [*(block.batch for block in arrival.stored()), arrival.new]
        states = reading.rebuilt(definition, batches, Pins.of(snapshot), arrival.head)
    return _States(definition, states, True)


def _plan(
    arrival: Arrival, scored: Scored, summary: Summary, states: _States | None, extended: int | None, draft: Draft
) -> None:
    snapshot, head, task, stamp = arrival.snapshot, arrival.head, arrival.task, arrival.snapshot.head.next_stamp()
    if extended is None:
        draft.set(clock=stamp)
    draft.totals["labelled"] += arrival.new_labels
    if scored.fit:
        changing.mark_fitted(draft, scored.fit.of.mark)
    draft.set_rows(clock=head.clock, delay=head.delay, otherwise=head.otherwise)
    if size := arrival.new.size:
        times = int(Batch.of(task).time.max(initial=task.time or UNDATED)), head.clock, stamp // NANOSECONDS
        time, answers = next(time for time in times if time > UNDATED), scored.answers.take(arrival.counted)
        source = Source(task.digest, time, stamp, size, task.labels, bool(scored.fit), scored.solution.calibrated)
        source = source._replace(joined=scored.joined)
        block = Block(source, summary, arrival.new, answers)
        if extended is None:
            draft.totals["tasks"] += 1
        else:
            blocks.remove(draft, extended, earlier := blocks.read(snapshot, [extended])[0])
            block, draft.totals["edits"] = earlier.followed_by(block), 1
        blocks.add(draft, block.split())
    if arrival.rewritten:
        for record, block in zip(arrival.rewritten, blocks.read(snapshot, list(arrival.rewritten)), strict=True):
            blocks.remove(draft, record, block)
        blocks.add(draft, [block for block in arrival.rewritten.values() if block.batch.size])
        left = blocks.task_count([block for block in arrival.stored() if block.batch.size])
        draft.totals.update(tasks=left - snapshot.head.tasks, edits=1)
    if (form := _form(arrival)) != Form.of(snapshot):
        form.store(draft)
    if scored.judged and scored.judged.is_kept:
        scored.judged.offer(draft, stamp)
        if scored.fit and scored.judged.switches:
            scored.fit.definition.store(draft)
    if states:
        StoredStates(snapshot, states.definition.histories.widths).write(draft, states.changed, states.anew)
    if not (arrival.new.size or arrival.head != snapshot.head.rows or (states and states.anew)):
        draft.set_rows(epoch=head.epoch)  # A new model alone leaves the journal's logs as good as they were.


def _form(arrival: Arrival) -> Form:
    """A table is read as in the last task of `label` that added a column or a link to it."""
    old, form, head = Form.of(arrival.snapshot), arrival.form, arrival.head
    if arrival.task.header.options.score:
        return form
    grown = {name for name in form.types if form.types[name] != old.types.get(name)}
    grown |= {name for name, _, _ in form.links - old.links}
    own, kept = RowSchema.of(arrival.task), old.reading
    related = own.related | {name: each for name, each in (kept.related if kept else {}).items() if name not in grown}
    changes = {"related": related, "delay": head.delay, "otherwise": head.otherwise}
    return form.model_copy(update={"reading": (own if not kept or "" in grown else kept).model_copy(update=changes)})
