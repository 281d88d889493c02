"""The events by which a change moves the states.

The states hold every stored event up to the clock. An event that is later waits, with no mark on it, and is found by
its time when the clock passes that. A row's labels are counted as the difference between what its statements came to
before the change, and what they come to after it.
"""

from collections.abc import Sequence

import numpy as np

from relax_core.features.histories.events import Events, LabelEvents
from relax_core.features.histories.labels import LabelChanges, label_changes, labels_at
from relax_core.knowledge.rows import index, tables
from relax_core.knowledge.rows.batch import Batch, last_for_each_date
from relax_core.knowledge.rows.definition import Definition
from relax_core.knowledge.rows.index import Statements
from relax_core.knowledge.stored.head import RowsHead
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import EVENT_AT, ROW_AT
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import HIGHEST
from relax_core.labels import yields_to_pin
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.dated import UNDATED
from relax_core.task.row_tables import RowTable


def of_batch(snapshot: Snapshot, definition: Definition, new: Batch, clock: int) -> Events:
    """Nothing of the batch is stored yet."""
    head = snapshot.of_rows
    labels, (due, waiting) = definition.labels, _due(snapshot, head, clock)
    keys, stated = new.keys(), Statements.arriving(new, labels)
    touched = arrays.distinct(np.concatenate([keys, stated.key, due]))
    before = statements(snapshot, touched, labels)
    old = np.delete(touched, touched.searchsorted(keys))
    changes = _label_events(snapshot, labels, old, keys, new.rows, before, Statements.joined(before, stated), clock)
    related = [t if t.time is None else tables.where(t, t.time <= clock) for t in new.related]
    return Events(new.rows, definition.covered(tables.joined_by_name([*waiting, *related])), changes)


def of_pins(snapshot: Snapshot, definition: Definition, keys: Array, new: Statements) -> Events:
    """The rows of these sorted keys lose the pins that they have, and get the new ones."""
    head = snapshot.of_rows
    labels, stated = definition.labels, Statements.stored(snapshot, keys, definition.labels)
    before, after = Statements.joined(stated, Statements.pinned(snapshot, keys, labels)), Statements.joined(stated, new)
    changes = _label_events(snapshot, labels, keys, keys[:0], tables.NO_TABLE, before, after, head.clock)
    return Events(tables.NO_TABLE, (), changes)


def changes_of(head: RowsHead, labels: Sequence[str], keys: Array, times: Array, stated: Statements) -> LabelChanges:
    """For all time, of the rows that have these keys and times."""
    order = np.argsort(keys)
    at = arrays.find(stated.key, keys[order])
    row, stated = order[at[at != NONE]], stated.take(at != NONE)
    if (is_pin := stated.pinned_at > UNDATED).any():
        span = np.full((2, len(keys)), [[HIGHEST], [UNDATED]])
        span[:, row[is_pin]] = stated.since[is_pin], stated.pinned_at[is_pin]
        given_at = np.where(stated.since == UNDATED, times[row] + (head.delay or 0), stated.since)
        kept = is_pin | ~yields_to_pin(given_at, *span[:, row])
        row, stated = row[kept], stated.take(kept)
    last, [otherwise] = last_for_each_date(row, stated.since), arrays.positions([head.otherwise], labels).tolist()
    return label_changes(
        times, row[last], stated.since[last], stated.label[last].astype(np.int16), head.delay, otherwise
    )


def _due(snapshot: Snapshot, head: RowsHead, clock: int) -> tuple[Array, list[RowTable]]:
    """What has waited for the clock to move so far: the keys of rows whose labels may change, and related rows."""
    keys, related = [tables.NO_TIMES], list[RowTable]()
    if clock <= head.clock:
        return keys[0], related

    def is_due(times: Array) -> Array:
        return (times > head.clock) & (times <= clock)

    for block in index.blocks_between(snapshot, EVENT_AT, head.clock, clock):
        keys.append(Keys.of(block.batch.stated.ids.filter(is_due(block.batch.stated.since))).key)
        related += [tables.where(t, is_due(t.time)) for t in block.batch.related if t.time is not None]
    if head.delay:
        for block in index.blocks_between(snapshot, ROW_AT, head.clock - head.delay, clock - head.delay):
            keys.append(Keys.of(block.batch.ids.filter(is_due(block.batch.time + head.delay))).key)
    return np.concatenate(keys), related


def _label_events(
    snapshot: Snapshot,
    labels: Sequence[str],
    old: Array,
    new: Array,
    new_rows: RowTable,
    before: Statements,
    after: Statements,
    clock: int,
) -> LabelEvents:
    """`old` are the keys of rows that may be stored, and `new` those of the rows that come now."""
    head = snapshot.of_rows
    found = index.find(snapshot, old)
    old = old[index.positions(found)]
    linked = RowTable("", new_rows.count, new_rows.time, new_rows.links, tables.NO_TABLE.columns)
    table = tables.joined([*index.times_and_links(found), linked])
    times = tables.times(table)
    was, now = (
        changes_of(head, labels, old, times[: len(old)], before),
        changes_of(head, labels, np.append(old, new), times, after),
    )
    counted = [np.column_stack(each)[each.time <= until] for each, until in ((was, head.clock), (now, clock))]
    counted[0][:, -1] *= -1
    row, time, counted_at, label, count = net(np.concatenate(counted)).T.copy()
    return LabelEvents(
        time, counted_at, label.astype(now.label.dtype), count.astype(now.count.dtype), tables.links_of(table, row)
    )


def net(changes: Array) -> Array:
    """Without those that cancel. The last column is the count."""
    if not len(changes):
        return changes
    changes = changes[np.lexsort(changes[:, -2::-1].T)]
    starts = np.flatnonzero(np.append(True, (changes[1:, :-1] != changes[:-1, :-1]).any(axis=1)))
    found = changes[starts]
    found[:, -1] = np.add.reduceat(changes[:, -1], starts)
    return found.compress(found[:, -1] != 0, axis=0)


def known_labels(
    head: RowsHead, labels: Sequence[str], keys: Array, times: Array, stated: Statements
) -> tuple[Array, Array]:
    """Each row's last stated label, whether the clock has reached it or not, or else `otherwise`; and since when."""
    changes = changes_of(head, labels, keys, times, stated)
    known, since = labels_at(changes, len(keys), HIGHEST), np.full(len(keys), UNDATED)
    np.maximum.at(since, changes.row, changes.time)
    known[(since > head.clock) & ~np.isin(keys, stated.key)] = NONE
    return known, since


def statements(snapshot: Snapshot, keys: Array, labels: Sequence[str]) -> Statements:
    """The stored labels and the pins, for sorted, distinct keys."""
    return Statements.joined(Statements.stored(snapshot, keys, labels), Statements.pinned(snapshot, keys, labels))
