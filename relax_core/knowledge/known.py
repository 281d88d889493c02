"""What is known of some nodes as of a task's time: their pins, and their last known labels."""

from typing import Any, NamedTuple

import numpy as np

from relax_core.knowledge.counts import later
from relax_core.knowledge.keys import Keys
from relax_core.knowledge.rows import DATED, KEPT, KNOWN, LABEL_MASK, PIN
from relax_core.knowledge.snapshot import Snapshot
from relax_core.knowledge.table.pages import HIGHEST, KEY, A, C
from relax_core.knowledge.table.reading import of_kind, ranges
from relax_core.knowledge.table.segments import NO_ROWS
from relax_core.model import arrays
from relax_core.model.arrays import NONE, Array
from relax_core.model.dated import UNDATED, DatedLabels
from relax_core.model.task import TaskArrays

# An undated label is stored again by each task that has it. So many are read to find when it first came.
_MOST_REPEATS = 64


class Known(NamedTuple):
    label: Array  # (k,) int16: the last known label, or NONE
    since: Array  # (k,) int64: when it arrived, or the time of the last task that had it
    pin: Array  # (k,) int16: NONE too where a dated label has arrived since
    pinned_at: Array


class Given(NamedTuple):
    """The labels that a task brings, of its own nodes and of absent ones."""

    keys: Array  # sorted
    label: Array
    since: Array

    @classmethod
    def of(cls, task: TaskArrays, own: Keys, absent: Keys | None, labels: tuple[str, ...]) -> "Given":
        at = np.flatnonzero(task.known != NONE)
        since = np.full(len(at), UNDATED) if task.since is None else task.since[at]
        columns = [(own.key[at], task.known_among(labels)[at], since)]
        if task.absent and absent:
            columns.append((absent.key, task.absent.among(labels), task.absent.since))
        keys, label, since = map(np.concatenate, zip(*columns, strict=True))
        order = np.argsort(keys)
        return cls(keys[order], label[order], since[order])


def read_known(
    snapshot: Snapshot, keys: Array, labels: tuple[str, ...], time: int | None, candidates: Array | None = None
) -> Known:
    """For distinct keys. Only the `candidates` among them can have a known label, if that is given."""
    order, head, positions = np.argsort(keys), snapshot.head, snapshot.positions(labels)
    ordered, some = keys[order], keys[order] if candidates is None else keys[order][candidates[order]]
    asked: list[tuple[int, Any]] = [
        (PIN, ordered if head.pins else ()),
        (KEPT, some if head.kept else ()),
        (KNOWN, some),
    ]
    bounds = [_until(kind, each, time) for kind, each in asked if len(each)]
    found = snapshot.table.rows(np.concatenate(bounds), 1) if bounds else NO_ROWS

    label, pin = np.full((2, len(keys)), NONE, np.int16)
    since, pinned_at, dated = np.full(len(keys), UNDATED), np.full(len(keys), UNDATED), np.zeros(len(keys), bool)
    if len(rows := later(of_kind(found, KEPT), of_kind(found, KNOWN))):
        at = order[ordered.searchsorted(rows[:, KEY])]
        label[at], since[at], dated[at] = positions[rows[:, C] & LABEL_MASK], -rows[:, A], rows[:, C] & DATED
    if len(rows := of_kind(found, PIN)):
        at = order[ordered.searchsorted(rows[:, KEY])]
        pin[at], pinned_at[at] = positions[rows[:, C]], -rows[:, A]
        pin[dated & (since > pinned_at)] = NONE
    return Known(label, since, pin, pinned_at)


def with_given(known: Known, keys: Array, given: Given, time: int, skipped: int = 0) -> Known:
    """With a task's own labels in their place. The first few keys are `skipped`: they only lose outdated pins."""
    at = arrays.find(keys, given.keys)
    nodes = np.flatnonzero(at != NONE)
    label, since = given.label[at[nodes]], given.since[at[nodes]]
    known.pin[nodes[since > known.pinned_at[nodes]]] = NONE
    # An undated label has been known since a task first had it.
    since = np.where(since > UNDATED, since, np.where(known.label[nodes] == label, known.since[nodes], time))
    others = nodes >= skipped
    known.label[nodes[others]], known.since[nodes[others]] = label[others], since[others]
    return known


def known_of(
    snapshot: Snapshot, task: TaskArrays, keys: Array, given: Given | None, labels: tuple[str, ...], candidates: Array
) -> Known:
    """Of a task's nodes, as the past has them, and then of borrowed ones, for which the task may have later word."""
    known = read_known(snapshot, keys, labels, task.time, candidates)
    return with_given(known, keys, given, task.time or 0, len(task.ids)) if given else known


def first_known(snapshot: Snapshot, keys: Array, time: int | None) -> Array:
    """For sorted keys: since when each node's last known label has stood, or HIGHEST if no task has had one."""
    rows, since = snapshot.table.rows(_until(KNOWN, keys, time), _MOST_REPEATS), np.full(len(keys), HIGHEST)
    if len(rows):
        starts, node = arrays.run_starts(rows[:, KEY]), keys.searchsorted(rows[:, KEY])
        changes = np.cumsum(np.diff(rows[:, C], prepend=rows[0, C]) != 0)
        standing = changes == np.repeat(changes[starts], np.diff(starts, append=len(rows)))
        np.minimum.at(since, node[standing], -rows[standing, A])
    return since


def news(snapshot: Snapshot, absent: DatedLabels, keys: Keys, time: int | None) -> Array:
    """The absent nodes whose labels the knowledge base lacks. The others need not be stored again."""
    known = read_known(snapshot, keys.key, absent.labels, time)
    return np.flatnonzero((known.label != absent.label) | ((absent.since > UNDATED) & (known.since != absent.since)))


def _until(kind: int, keys: Any, time: int | None) -> Array:
    bounds = ranges(kind, keys)
    if time is not None:
        bounds[::2, A] = -time
    return bounds
