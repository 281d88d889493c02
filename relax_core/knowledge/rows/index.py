"""Finds stored rows and their labels by key, at a cost that follows how many are asked for."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from relax_core.knowledge.rows import blocks, tables
from relax_core.knowledge.rows.batch import Batch
from relax_core.knowledge.rows.blocks import Block
from relax_core.knowledge.stored.head import NANOSECONDS
from relax_core.knowledge.stored.rows import ENTITY, PIN, ROW, STATEMENT
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import HIGHEST, KEY, A, B, C
from relax_core.knowledge.table.reading import ranges, whole
from relax_core.knowledge.table.segments import NO_ROWS
from relax_core.task import arrays
from relax_core.task.arrays import Array
from relax_core.task.dated import UNDATED
from relax_core.task.row_tables import RowTable


class Found(NamedTuple):
    """Those of some rows that one block has."""

    asked: Array  # their positions among the keys
    block: Block
    at: Array  # and in the block


def find(snapshot: Snapshot, keys: Array) -> list[Found]:
    """For distinct keys."""
    order = np.argsort(keys)
    found = rows_of(snapshot, ROW, keys[order])
    found = found[np.argsort(found[:, A], kind="stable")]
    starts, asked = arrays.run_starts(found[:, A]), order[keys[order].searchsorted(found[:, KEY])]
    pieces = (
        np.split(asked, starts[1:]),
        blocks.read(snapshot, found[starts, A].tolist()),
        np.split(found[:, B], starts[1:]),
    )
    return list(map(Found, *pieces))


def positions(found: Sequence[Found]) -> Array:
    return np.concatenate([tables.NO_TIMES, *(each.asked for each in found)])


def times_and_links(found: Sequence[Found]) -> Iterator[RowTable]:
    for _, block, at in found:
        yield RowTable(
            "", len(at), block.batch.time[at], tables.links_of(block.batch.rows, at), tables.NO_TABLE.columns
        )


def rows_of(snapshot: Snapshot, kind: int, keys: Array) -> Array:
    """For sorted, distinct keys."""
    return snapshot.table.rows(ranges(kind, keys)) if len(keys) and snapshot.head.segments else NO_ROWS


def blocks_between(snapshot: Snapshot, kind: int, after: int, until: int) -> list[Block]:
    """Those that have a row (ROW_AT) or an event (EVENT_AT) at such a time."""
    return blocks.read(snapshot, arrays.distinct(snapshot.table.rows(whole(kind, after + 1, until + 1))[:, A]).tolist())


def blocks_with(snapshot: Snapshot, entity: str) -> list[Block]:
    """Those that have the entity, and rarely another."""
    found = rows_of(snapshot, ENTITY, tables.entity_keys([arrays.text_column([entity])]))
    return blocks.read(snapshot, found[:, A].tolist())


class Statements(NamedTuple):
    key: Array  # of the row
    since: Array
    stamp: Array
    label: Array  # a position in the labels that were asked for, or NONE
    pinned_at: Array  # UNDATED, unless it is a pin

    @classmethod
    def stored(cls, snapshot: Snapshot, keys: Array, labels: Sequence[str]) -> Self:
        """For sorted, distinct keys."""
        found = rows_of(snapshot, STATEMENT, keys)
        label = snapshot.positions(labels)[found[:, C]]
        return cls(found[:, KEY], found[:, A], found[:, B], label, np.full(len(found), UNDATED))

    @classmethod
    def pinned(cls, snapshot: Snapshot, keys: Array, labels: Sequence[str]) -> Self:
        found = rows_of(snapshot, PIN, keys) if snapshot.head.pins else NO_ROWS
        return cls.of_pins(found[:, KEY], found[:, B], snapshot.positions(labels)[found[:, C]], -found[:, A])

    @classmethod
    def arriving(cls, batch: Batch, labels: tuple[str, ...]) -> Self:
        stated, last = batch.stated, np.full(len(batch.stated), HIGHEST)
        return cls(batch.stated_keys(), stated.since, last, stated.among(labels), np.full(len(stated), UNDATED))

    @classmethod
    def of_pins(cls, keys: Array, counts_from: Array, label: Array, pinned_at: Array) -> Self:
        return cls(keys, counts_from, pinned_at * NANOSECONDS, label, pinned_at)

    @classmethod
    def joined(cls, *lists: "Statements") -> Self:
        """In the order in which they were made."""
        found = cls(*map(np.concatenate, zip(*lists, strict=True)))
        return found.take(np.argsort(found.stamp, kind="stable"))

    def take(self, at: Array) -> Self:
        return type(self)(*(values[at] for values in self))
