"""Gives states under a new model to the late nodes that came while it was being fitted. No answer changes."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from relax_core.graph.states import PackedStates
from relax_core.knowledge.models import states, storage
from relax_core.knowledge.models.choosing import suits
from relax_core.knowledge.reading.known import read_known
from relax_core.knowledge.stored import inputs, rows
from relax_core.knowledge.stored.contribution import Contribution
from relax_core.knowledge.stored.draft import Draft, edit
from relax_core.knowledge.stored.head import KeptInput, ListedModel, Position
from relax_core.knowledge.stored.snapshot import Snapshot, read
from relax_core.knowledge.upkeep import compaction
from relax_core.learn.inputs.memory import Memory
from relax_core.learn.inputs.model import Start
from relax_core.learn.solving import solve
from relax_core.stores.base import Store
from relax_core.task.arrays import Array
from relax_core.task.storable import replaced
from relax_core.task.task import TaskArrays

_AT_ONCE = 256  # tasks in one commit
States = dict[int, Array]  # by a node's key
Rewrite = tuple[int, Contribution, Contribution]  # a record, what it holds, and what is to take its place


def catch_up(store: Store, kb: str, name: str) -> None:
    """If that model answers. The states go into their tasks' contributions, so they leave when those do."""
    missed, given = read(store, kb, partial(_missed, name)), States()
    for first in range(0, len(missed), _AT_ONCE):
        some = missed[first : first + _AT_ONCE]
        rewrites, given = read(store, kb, partial(_replayed, name, some[0].position, some[-1].position, given))
        if rewrites:
            edit(store, kb, partial(_plan, rewrites), locked=False)
            compaction.after_commit(Snapshot.loaded(store, kb))


def _answering(snapshot: Snapshot, name: str) -> ListedModel | None:
    return next((each for each in snapshot.head.answering()[:1] if each.name == name), None)


def _missed(name: str, snapshot: Snapshot) -> list[KeptInput]:
    listed = _answering(snapshot, name)
    return [each for each in inputs.current(snapshot) if each.position > listed.last] if listed else []


def _replayed(
    name: str, first: Position, last: Position, earlier: States, snapshot: Snapshot
) -> tuple[list[Rewrite], States]:
    rewrites, given = list[Rewrite](), dict(earlier)
    if listed := _answering(snapshot, name):
        for record, task, old in _tasks(snapshot, first, last):
            if old.states and old.model != name and (new := _states(snapshot, listed, task, old, given)):
                given.update(zip(old.keys.key[new.node].tolist(), new.values, strict=True))
                rewrites.append((record, old, replaced(old, model=name, states=new)))
    return rewrites, given


def _tasks(snapshot: Snapshot, first: Position, last: Position) -> Iterator[tuple[int, TaskArrays, Contribution]]:
    if kept := rows.inputs(inputs.small_rows(snapshot, first, (last[0], last[1] + 1))):
        for entry, (task, _, found) in zip(inputs.entries(snapshot, kept), inputs.read(snapshot, kept), strict=True):
            yield entry.record, task, found


def _states(
    snapshot: Snapshot, listed: ListedModel, task: TaskArrays, old: Contribution, given: States
) -> PackedStates | None:
    """From the states, labels and pins that there were at the task's time. None if the model does not suit it."""
    model, labels = storage.read(snapshot, listed).model, task.choices(snapshot.head.named_labels())
    if not suits(model, task.header.options.rank, labels):
        return None
    fitted = states.fitted(snapshot, listed, keys := old.keys.key[: len(task.ids)])
    had = dict(zip(fitted.node.tolist(), fitted.values, strict=True))
    had |= {node: given[key] for node, key in enumerate(keys.tolist()) if key in given}
    values = np.array(list(had.values()), np.uint16).reshape(len(had), listed.width)
    start = Start(listed.name, model, PackedStates(np.array(list(had), np.intp), values))
    known = read_known(snapshot, keys, labels, old.time)
    new = solve(task, Memory(labels, snapshot.head.tasks, known.pin, once_known=known.label, start=start))[1].states
    return new if not new or old.only_named is None else new.take(~old.only_named[new.node])


def _plan(rewrites: Sequence[Rewrite], draft: Draft) -> None:
    for record, old, new in rewrites:
        if draft.snapshot.record_of(old.task_id) == record:  # Else it has left, or has been changed, meanwhile.
            draft.rewrite(record, old, new)
