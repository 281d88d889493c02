"""Reads what a knowledge base holds about one task, leaving out that task's own contribution."""

from typing import NamedTuple

from relax_core.errors import InputError
from relax_core.knowledge.borrowing import borrow
from relax_core.knowledge.contribution import Contribution, slices
from relax_core.knowledge.counts import read_counts, rows_for
from relax_core.knowledge.inspect import check_label_count, head
from relax_core.model import arrays, limits
from relax_core.model.input.markers import check_doubtful
from relax_core.model.task import TaskArrays
from relax_core.solver.memory import Memory
from relax_core.stores.base import Entry, Found, Snapshot


class Recalled(NamedTuple):
    memory: Memory
    entry: Entry | None  # the contribution that has this task's id or an alias of it, if there is one
    previous: Contribution | None


def recall(snapshot: Snapshot, task: TaskArrays) -> Recalled:
    classic = task.header.options.method == "classic"
    # The first answer also brings the head, so a small classic task needs no other.
    pairs = arrays.distinct(arrays.pair_keys(task.edges.source, task.edges.target)) if classic else None
    rows = rows_for(len(task.ids) if classic else 1, pairs)
    found = snapshot.look(task.id, *next(slices(task.ids, rows))[1:])
    for alias in () if found.entry else task.aliases:
        if (entry := head(snapshot, alias).entry) and task.is_alias(entry.digest):
            found = found._replace(entry=entry)
            break
    check_doubtful(task, found.labels)
    previous = snapshot.contribution(found.entry) if found.entry else None
    remembered = _labels(found, previous)
    labels, tasks = task.choices(remembered), found.tasks - bool(previous)
    if task.header.learn or task.header.labels is None:
        check_label_count(task.kb or "", remembered, task.labels)
    if len(labels) > limits.LABELS:  # An earlier release let a knowledge base pass the limit.
        cause = f"{task.kb!r} has {len(labels):,} labels, over the limit of {limits.LABELS:,}."
        raise InputError(cause, "Forget the tasks that brought them, or list this task's own with {labels}.")
    limits.check_shape(len(task.ids), len(labels))

    if not remembered:
        memory = Memory(labels, tasks)
    elif classic:
        counts = read_counts(snapshot, task.ids, rows, labels, previous, found)
        memory = Memory(labels, tasks, counts.pins, counts.final, counts.pairs)
    else:
        pins, past = borrow(snapshot, task.renamed(found.entry.task_id) if found.entry else task, labels, previous)
        memory = Memory(labels, tasks, pins, past=past)
    return Recalled(memory, found.entry, previous)


def _labels(found: Found, previous: Contribution | None) -> list[str]:
    own = previous.labels if previous else ()
    return [label for label, mentions in found.labels.items() if mentions > (label in own)]
