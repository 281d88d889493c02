"""Brings a result up to date with the pins that were set or removed since it was solved."""

import dataclasses
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.knowledge.reading import current, graph
from relax_core.knowledge.stored import stated
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import PIN
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.reading import ranges
from relax_core.labels import NOW, overrules, stated_at
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays


class Updated(NamedTuple):
    """Some nodes of a task, as they stand today."""

    label: pl.Series
    known: Array  # whether that is given or pinned
    pinned: Array  # whether it has a pin that holds
    changed: Array  # whether the result says otherwise
    probability: Array  # of the label where it has changed, or NaN


def updated(snapshot: Snapshot, task: TaskArrays, result: ResultArrays, nodes: Array, is_stored: bool) -> Updated:
    """The task of a report need not be stored, and the knowledge base may then lack its labels."""
    label, known = arrays.named([None, *result.labels], result.label[nodes] + 1), result.known[nodes]
    is_given, had_pin = (task.known[nodes] != NONE) & known, _had_pin(task, result, nodes)
    if not (had_pin.any() or (snapshot.head.pins and _has_a_pin(snapshot, arrays.take(task.ids, nodes)))):
        return Updated(label, known, had_pin, had_pin, np.full(len(nodes), np.nan))

    ids, given = arrays.take(task.ids, nodes), arrays.named([None, *task.labels], task.known[nodes] + 1)
    facts = current.facts(snapshot, Keys.of(ids).key, ids)
    is_new = is_given & facts.known_task.ne_missing(task.id).to_numpy() & facts.pin.ne_missing(given).to_numpy()
    is_new &= not is_stored
    times = stated_at(None if task.since is None else task.since[nodes], len(nodes), task.time or NOW)
    pinned = facts.pinned & ~overrules(times, facts.pin_time, is_new)
    fallback = given.zip_with(pl.Series(is_given), facts.label)
    now = facts.pin.zip_with(pl.Series(pinned), fallback.zip_with(pl.Series(had_pin), label))
    changed = now.ne_missing(label).to_numpy() | ((pinned | is_given) != known)
    return Updated(now, pinned | is_given, pinned, changed, np.where(pinned | is_given, 1, facts.probability))


def newest_result(snapshot: Snapshot) -> ResultArrays:
    task, result = graph.newest(snapshot)
    pinned = arrays.search(arrays.text_column(list(stated.pins(snapshot)[0])), task.ids)
    nodes = np.union1d(pinned[pinned != NONE], np.flatnonzero(_had_pin(task, result)))
    found = updated(snapshot, task, result, nodes, is_stored=True)
    if not found.changed.any():
        return result

    nodes, names, chance = nodes[found.changed], found.label.filter(found.changed), found.probability[found.changed]
    labels = (*result.labels, *sorted(set(names.drop_nulls()) - set(result.labels)))
    label, known = result.label.copy(), result.known.copy()
    label[nodes], known[nodes] = arrays.positions(names.to_list(), labels), found.known[found.changed]
    p, has_label = np.pad(result.probabilities, ((0, 0), (0, len(labels) - len(result.labels)))), label[nodes] != NONE
    # Only the probability of its label is stored, so the other labels share the rest.
    chance = np.where(has_label & ~np.isnan(chance), chance, 1 / len(labels))
    p[nodes] = ((1 - chance) / max(len(labels) - 1, 1))[:, None]
    p[nodes[has_label], label[nodes[has_label]]] = chance[has_label]
    return dataclasses.replace(result, labels=labels, label=label, known=known, probabilities=p)


def _has_a_pin(snapshot: Snapshot, ids: pl.Series) -> bool:
    return bool(len(snapshot.table.rows(ranges(PIN, arrays.distinct(Keys.of(ids).key)))))


def _had_pin(task: TaskArrays, result: ResultArrays, nodes: Array | slice = slice(None)) -> Array:
    """Whether each node had its label from a pin when it was solved."""
    given = arrays.translate(task.known[nodes], arrays.positions(task.labels, result.labels))
    found: Array = result.known[nodes] & (result.label[nodes] != given)
    return found
