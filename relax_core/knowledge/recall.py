"""Reads what a knowledge base holds about one task, leaving out that task's own contribution."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from relax_core.errors import InputError
from relax_core.knowledge import window
from relax_core.knowledge.borrowing import borrow
from relax_core.knowledge.contribution import Contribution
from relax_core.knowledge.counts import read_counts
from relax_core.knowledge.keys import Keys, shared_key
from relax_core.knowledge.snapshot import Snapshot
from relax_core.knowledge.standing import Standing, standing
from relax_core.model import limits
from relax_core.model.input.markers import check_doubtful
from relax_core.model.task import TaskArrays
from relax_core.solver.memory import Memory


class Recalled(NamedTuple):
    memory: Memory
    snapshot: Snapshot
    standing: Standing
    keys: Keys  # of the standing's task
    previous: Contribution | None  # the one that has its id
    too_old: bool  # whether its own time is before the window


def recall(snapshot: Snapshot, task: TaskArrays, naming: bool = False) -> Recalled:
    """`naming` also reads the ids of borrowed nodes, which only an explanation needs."""
    found = standing(snapshot, task)
    task, others, previous = found.task, snapshot, None
    check_doubtful(task, snapshot.head.named_labels())
    if found.record is not None:
        if (previous := snapshot.contribution(found.record)).task_id != task.id:
            raise shared_key(task.id)
        others = snapshot.without(found.record, previous)
    keys = _distinct_keys(task)
    memory = _memory(others, task, keys, naming)
    return Recalled(memory, snapshot, found, keys, previous, window.is_before(others, task.time))


def check_label_count(name: str, stored: Collection[str], more: Iterable[str]) -> None:
    """Refuse labels that would take a knowledge base past the limit. Every later task has to choose among them."""
    if (new := set(more) - set(stored)) and len(stored) + len(new) > limits.LABELS:
        raise InputError(
            f"{name!r} has {len(stored):,} labels, and {len(new):,} more ({min(new)!r:.60}, ...) would pass the "
            f"limit of {limits.LABELS:,}. Check that they are labels and not ids, or use another knowledge base."
        )


def _distinct_keys(task: TaskArrays) -> Keys:
    keys = Keys.of(task.ids)
    ordered = np.sort(keys.key)
    for key in ordered[1:][ordered[1:] == ordered[:-1]]:
        raise shared_key(task.ids[int(np.argmax(keys.key == key))])
    return keys


def _memory(snapshot: Snapshot, task: TaskArrays, keys: Keys, naming: bool) -> Memory:
    remembered, tasks = snapshot.head.named_labels(), snapshot.head.tasks
    labels = task.choices(remembered)
    if task.header.learn or task.header.labels is None:
        check_label_count(snapshot.kb, remembered, task.labels)
    if len(labels) > limits.LABELS:  # An earlier release let a knowledge base pass the limit.
        cause = f"{task.kb!r} has {len(labels):,} labels, over the limit of {limits.LABELS:,}."
        raise InputError(cause, "Forget the tasks that brought them, or list this task's own with {labels}.")
    limits.check_shape(len(task.ids), len(labels))

    if not remembered:
        return Memory(labels, tasks)
    if task.header.options.method == "classic":
        counts = read_counts(snapshot, task.ids, keys, labels, keys.key[:0], task.edges)
        return Memory(labels, tasks, counts.pins, counts.final, counts.pairs)
    pins, past = borrow(snapshot, task, keys, labels, naming)
    return Memory(labels, tasks, pins, past=past)
