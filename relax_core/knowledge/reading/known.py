"""What is known of some nodes as of a task's time: their pins, and their last known labels."""

from typing import Any, NamedTuple

import numpy as np

from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import KEPT, KNOWN, LABEL_MASK, PIN, last_rows
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import HIGHEST, KEY, KIND, LOWEST, A, B, C
from relax_core.knowledge.table.reading import ranges
from relax_core.knowledge.table.segments import NO_ROWS
from relax_core.labels import overrules, stated_at
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.dated import UNDATED, DatedLabels
from relax_core.task.task import TaskArrays

# An undated label is stored again by each task that has it. So many are read to find when it first came.
_MOST_REPEATS = 64
_KINDS = np.array([PIN, KEPT, KNOWN + 1])  # where pins begin, where labels do, and where those end


class KnownLabels(NamedTuple):
    label: Array  # (k,) int16: the last known label, or NONE
    since: Array  # (k,) int64: when it arrived, or the time of the last task that had it
    pin: Array  # (k,) int16: NONE too where a known label has overruled it
    pinned_at: Array
    lost: Array  # (k,) bool: whether that label has no date, so that the user may not know that it came later


class Given(NamedTuple):
    """The labels that a task brings, of its own nodes and of absent ones."""

    keys: Array  # sorted
    label: Array
    since: Array
    time: Array  # at which the task states those that have no date

    @classmethod
    def of(
        cls, task: TaskArrays, own: Keys, absent: Keys | None, labels: tuple[str, ...], time: int | Array
    ) -> "Given":
        given, keys = task.given(), own.key[task.known != NONE]
        keys = np.append(keys, absent.key) if absent else keys
        order = np.argsort(keys)
        return cls(keys[order], given.among(labels)[order], given.since[order], np.full(len(keys), time)[order])


def read_known(
    snapshot: Snapshot, keys: Array, labels: tuple[str, ...], time: int | None, candidates: Array | None = None
) -> KnownLabels:
    """For distinct keys. Only the `candidates` among them can have a known label, if that is given."""
    order, head = np.argsort(keys), snapshot.head
    ordered, some = keys[order], keys[order] if candidates is None else keys[order][candidates[order]]
    asked: list[tuple[int, Any]] = [
        (PIN, ordered if head.pins else ()),
        (KEPT, some if head.kept else ()),
        (KNOWN, some),
    ]
    bounds = [_until(kind, each, time) for kind, each in asked if len(each)]
    found = snapshot.table.rows(np.concatenate(bounds), 1) if bounds else NO_ROWS
    return known_in(found, keys, order, snapshot.positions(labels).astype(np.int16))


def known_in(found: Array, keys: Array, order: Array, positions: Array) -> KnownLabels:
    """From rows in order of kind. `order` sorts the keys, and `positions` has the position of each code's label."""
    first_pin, first_label, end = found[:, KIND].searchsorted(_KINDS).tolist()
    # As codes, since a label that the task does not list overrules a pin all the same.
    codes, times = np.zeros((2, len(keys)), np.int64), np.full((2, len(keys)), UNDATED)
    for k, rows in enumerate((found[first_label:end], found[first_pin:first_label])):
        if len(rows):
            at = order[keys[order].searchsorted((rows := last_rows(rows))[:, KEY])]
            codes[k][at], times[k][at] = rows[:, C] & LABEL_MASK, -rows[:, A]
    label, pin, since, pinned_at = codes[0], codes[1], times[0], times[1]
    if first_pin < first_label:
        pin[overrules(since, pinned_at, label != pin)] = 0
    return KnownLabels(positions[label], since, positions[pin], pinned_at, np.zeros(len(keys), bool))


def with_given(known: KnownLabels, keys: Array, given: Given, time: int, skipped: int = 0) -> KnownLabels:
    """With a task's own labels in their place. The first few keys are `skipped`: they only lose overruled pins."""
    at = arrays.find(keys, given.keys)
    nodes = np.flatnonzero(at != NONE)
    label, since, pin = given.label[at[nodes]], given.since[at[nodes]], known.pin[nodes]
    stated = stated_at(since, len(nodes), given.time[at[nodes]])
    lost = overrules(stated, known.pinned_at[nodes], (pin != NONE) & (pin != label))
    known.pin[nodes[lost]], known.lost[nodes] = NONE, lost & (since == UNDATED)
    # An undated label has been known since a task first had it.
    since = np.where(since > UNDATED, since, np.where(known.label[nodes] == label, known.since[nodes], time))
    others = nodes >= skipped
    known.label[nodes[others]], known.since[nodes[others]] = label[others], since[others]
    return known


def known_of(
    snapshot: Snapshot, task: TaskArrays, keys: Array, given: Given | None, labels: tuple[str, ...], candidates: Array
) -> KnownLabels:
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


def was_known(snapshot: Snapshot, keys: Array, node: Array, time: Array, stamp: Array) -> Array:
    """Whether each node, a position in the sorted keys, had any label before a task of that time and stamp."""
    latest, found = np.full(len(keys), LOWEST + 1), np.zeros(len(node), bool)
    np.maximum.at(latest, node, time)
    for kind in (KEPT, KNOWN):
        if len(rows := snapshot.table.rows(_until(kind, keys, latest), _MOST_REPEATS)):
            oldest = rows[np.append(arrays.run_starts(rows[:, KEY])[1:], len(rows)) - 1]
            at = arrays.find(keys, np.ascontiguousarray(oldest[:, KEY]))[node]
            since, stated = -oldest[at, A], -oldest[at, B]
            found |= (at != NONE) & ((since < time) | ((since == time) & (stated < stamp)))
    return found


def news(snapshot: Snapshot, absent: DatedLabels, keys: Keys, time: int) -> Array:
    """The absent nodes whose labels the knowledge base lacks, or that overrule a pin. Only these need be stored."""
    known = read_known(snapshot, keys.key, tuple(dict.fromkeys((*absent.labels, *snapshot.head.named_labels()))), time)
    differs = (known.label != absent.label) | ((absent.since > UNDATED) & (known.since != absent.since))
    clashes = (known.pin != NONE) & (known.pin != absent.label)
    return np.flatnonzero(differs | overrules(stated_at(absent.since, len(absent), time), known.pinned_at, clashes))


def _until(kind: int, keys: Any, time: int | Array | None) -> Array:
    bounds = ranges(kind, keys)
    if time is not None:
        bounds[::2, A] = -time
    return bounds
