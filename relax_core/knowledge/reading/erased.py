"""Keeps erased nodes out of the tasks that come afterwards. Only salted hashes of them are stored, with a time."""

import dataclasses
from bisect import bisect_left
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from relax_core.knowledge.stored.keys import salted, salted_one
from relax_core.knowledge.stored.rows import ERASED
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import A, B
from relax_core.knowledge.table.reading import ranges, whole
from relax_core.learn.inputs.kinds import of_kinds
from relax_core.task import arrays, mentions
from relax_core.task.arrays import NONE, Array
from relax_core.task.dated import UNDATED
from relax_core.task.task import TaskArrays

# The keys of the ERASED rows that name no task: for a node, and for its id as the value of a column.
NODE, MENTION = 0, 1
_NEVER = UNDATED


class Filter:
    """Tells from memory that none of some texts was erased, which is nearly always so. It errs towards yes."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._salt = snapshot.head.salt
        self._hashes = snapshot.table.rows(whole(ERASED, NODE, MENTION + 1))[:, A].copy()
        self._hashes.sort()

    def may_have(self, texts: Iterable[str]) -> bool:
        hashes = self._hashes.data
        return any(
            (at := bisect_left(hashes, hashed := salted_one(text, self._salt))) < len(hashes) and hashes[at] == hashed
            for text in texts
        )


def keep_out(snapshot: Snapshot, task: TaskArrays, held: Sequence[int], began: int) -> TaskArrays:
    """The task without what was erased. It is the same object if that is nothing.

    A node comes back only with an edge or a label from after its erasure. `began` is the earliest time that the
    task's edges may have, and `held` are the hashes of the nodes that were erased from this very task.
    """
    if not (snapshot.head.erased_at or held):
        return task
    if absent := task.absent:
        erased_at = _times(snapshot, NODE, salted(absent.ids, snapshot.head.salt))
        if len(kept := np.flatnonzero(absent.since >= erased_at)) < len(absent):
            task = dataclasses.replace(task, absent=absent.take(kept))

    hashes = salted(task.ids, snapshot.head.salt)
    erased_at, since = _times(snapshot, NODE, hashes), UNDATED if task.since is None else task.since
    is_erased, is_relabelled = erased_at > _NEVER, since > erased_at
    stays_out = np.isin(hashes, held) | (is_erased & (erased_at >= began))
    if task.is_untimed_rows:
        return without_mentions(snapshot, mentions.without_rows(task, _of_rows(task, is_erased, stays_out)))
    if is_erased.any():
        # A table of nodes is a status list, so a row of it is no sign that the node is active again.
        stays_out |= is_erased & ~is_relabelled & ~_is_active(task)
        is_old = is_erased & ~is_relabelled & (task.known != NONE) & (task.is_period | (since > UNDATED))
        task = task.without_labels(is_old) if is_old.any() else task
    task = task.keeping(~stays_out) if stays_out.any() else task
    return without_mentions(snapshot, task)


def without_mentions(snapshot: Snapshot, task: TaskArrays) -> TaskArrays:
    return mentions.without_mentions(task, lambda texts: is_mention(snapshot, texts))


def erased_since(snapshot: Snapshot, ids: pl.Series, times: Array) -> Array:
    """Whether each node was erased at its time or later."""
    found: Array = times_of(snapshot, ids) >= times
    return found


def times_of(snapshot: Snapshot, ids: pl.Series) -> Array:
    """When each node was erased, or UNDATED."""
    return _times(snapshot, NODE, salted(ids, snapshot.head.salt))


def _of_rows(task: TaskArrays, is_erased: Array, stays_out: Array) -> Array:
    """What stays out of rows with no time. An erased row never comes back, and an entity only with a new row."""
    gone = stays_out | (is_erased & of_kinds(task, task.header.options.only))
    gone, edges = mentions.with_rows(gone, task.edges, task.relations), task.edges
    has_row = np.zeros(len(gone), bool)
    has_row[edges.target[mentions.from_rows(edges, task.relations) & ~gone[edges.source]]] = True
    found: Array = gone | (is_erased & ~has_row)
    return found


def _is_active(task: TaskArrays) -> Array:
    """Whether each node has an edge. In a task with no edge at all, it is enough to be listed."""
    found = np.full(len(task.ids), not len(task.edges))
    found[task.edges.source] = found[task.edges.target] = True
    return found


def is_mention(snapshot: Snapshot, texts: pl.Series) -> Array:
    # Format 2 kept only the id as it was spelt.
    asked = ((MENTION, texts.str.to_lowercase()), (NODE, texts))
    return np.logical_or(*(_times(snapshot, key, salted(each, snapshot.head.salt)) > _NEVER for key, each in asked))


def _times(snapshot: Snapshot, key: int, hashes: Array) -> Array:
    """When each was erased."""
    distinct = arrays.distinct(hashes)
    found = snapshot.table.rows(ranges(ERASED, np.full(len(distinct), key), distinct))
    times: Array = np.append(found[:, B], _NEVER)[arrays.find(hashes, found[:, A])]
    return times
