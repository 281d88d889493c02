"""Gathers past tasks' examples, with what has become known of their nodes since."""

import time

import numpy as np

from relax_core.knowledge.reading import known
from relax_core.knowledge.reading.known import Given
from relax_core.knowledge.stored import rows as stored_rows
from relax_core.knowledge.stored.contribution import Sample, read_samples
from relax_core.knowledge.stored.head import NANOSECONDS
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import OLDEST, Entry
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.reading import ranges
from relax_core.learn.inputs.memory import PastExamples
from relax_core.task import hashing
from relax_core.task.arrays import NONE, Array
from relax_core.task.task import TaskArrays

_MOST_TASKS = 60
# A task reads at least so many examples if there are any; for each of its nodes, so many; and never more than the last.
_FEWEST, _FOR_A_NODE, _MOST = 5000, 60, 150_000
_MOST_CELLS = 2e7


def gather(
    snapshot: Snapshot, task: TaskArrays, own: Keys, given: Given, labels: tuple[str, ...]
) -> PastExamples | None:
    entries, samples = _tasks(snapshot, task.time), list[tuple[int, Sample]]()
    rows, cells = min(max(_FEWEST, _FOR_A_NODE * len(task.ids)), _MOST), _MOST_CELLS
    for age, sample in enumerate(read_samples(snapshot.records, [entry.record for entry in entries]), 1):
        if sample:
            samples.append((age, sample))
            rows, cells = rows - len(sample.keys), cells - sample.examples.values.size
            if rows <= 0 or cells <= 0:
                break
    if not samples:
        return None

    every = np.concatenate([own.key, *(sample.keys for _, sample in samples)])
    codes, firsts = hashing.first_seen(every.view(np.uint64))
    node, now = codes[len(own.key) :].view(np.int32), task.time or time.time_ns() // NANOSECONDS
    sampled, node_of_row = np.unique(node, return_inverse=True)
    label, since = _outcomes(snapshot, task, every[firsts[sampled]], given, labels, now)
    # The age of the first task that knew it, where today's is 0.
    times = np.array([now, *(entry.time for entry in entries)])
    known_at = np.maximum((-times).searchsorted(-since, "right") - 1, 0)
    ages = np.repeat([age for age, _ in samples], [len(sample.keys) for _, sample in samples])
    return PastExamples(
        [sample.examples for _, sample in samples], node, ages, label[node_of_row], ages - known_at[node_of_row]
    )


def _tasks(snapshot: Snapshot, until: int | None) -> list[Entry]:
    """The newest; and the large ones that many small tasks would otherwise have pushed out."""
    entries, head = snapshot.newest(_MOST_TASKS, until), snapshot.head
    large = {each.first for each in head.models} | ({head.latest.position} if head.latest else set())
    if len(entries) < _MOST_TASKS or not (older := sorted(each for each in large if each < entries[-1][:2])):
        return entries
    return entries + stored_rows.entries(snapshot.table.rows(ranges(OLDEST, *np.array(older).T)))[::-1]


def _outcomes(
    snapshot: Snapshot, task: TaskArrays, keys: Array, given: Given, labels: tuple[str, ...], now: int
) -> tuple[Array, Array]:
    """Each node's label today, and since when that has been known."""
    found = known.with_given(known.read_known(snapshot, keys, labels, task.time), keys, given, now)
    if len(nodes := np.flatnonzero(found.label != NONE)):
        nodes = nodes[np.argsort(keys[nodes])]
        stored = known.read_known(snapshot, keys[nodes], labels, task.time).label == found.label[nodes]
        first = known.first_known(snapshot, keys[nodes], task.time)
        found.since[nodes] = np.where(stored, np.minimum(first, found.since[nodes]), found.since[nodes])
    pinned = (found.pin != NONE) & (found.pin != found.label)
    return np.where(pinned, found.pin, found.label), np.where(pinned, found.pinned_at, found.since)
