"""Cuts, joins and compares tables of rows."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from relax_core.features import terms
from relax_core.knowledge.stored.keys import Keys, key_of
from relax_core.task import arrays
from relax_core.task.arrays import Array
from relax_core.task.columns import Column, Columns, ColumnType, stacked
from relax_core.task.row_tables import Link, RowTable

NO_TIMES = np.empty(0, np.int64)
NO_TABLE = RowTable("", 0, NO_TIMES, (), Columns())
_ODD = np.uint64(0x9E3779B97F4A7C15)


def times(table: RowTable) -> Array:
    """Of a table that has them."""
    assert table.time is not None
    return table.time


def take(table: RowTable, at: Array) -> RowTable:
    """A column that is then empty stays, so that its gaps can be compared."""
    columns = Columns(tuple(column.take(at) for column in table.columns.named))
    return RowTable(table.name, len(at), None if table.time is None else table.time[at], links_of(table, at), columns)


def links_of(table: RowTable, at: Array) -> tuple[Link, ...]:
    return tuple(Link(link.kind, link.values.take(at)) for link in table.links)


def where(table: RowTable, kept: Array) -> RowTable:
    return table if kept.all() else take(table, np.flatnonzero(kept))


def joined(tables: Sequence[RowTable]) -> RowTable:
    """One after another. A column or link that a table lacks has gaps there."""
    if len(filled := [table for table in tables if table.count]) <= 1:
        return (*filled, *reversed(tables), NO_TABLE)[0]
    starts = np.cumsum([0, *(table.count for table in filled)]).tolist()
    places, count = [np.arange(start, start + t.count) for start, t in zip(starts, filled, strict=False)], starts[-1]
    links = []
    for kind, name in dict.fromkeys((link.kind, link.values.name) for table in filled for link in table.links):
        own = [Columns(tuple(v for k, v in table.links if (k, v.name) == (kind, name))) for table in filled]
        links.append(Link(kind, stacked(own, places, count).named[0]))
    time = None if filled[0].time is None else np.concatenate(list(map(times, filled)))
    return RowTable(filled[0].name, count, time, tuple(links), stacked([t.columns for t in filled], places, count))


def joined_by_name(tables: Sequence[RowTable]) -> tuple[RowTable, ...]:
    by_name: dict[str, list[RowTable]] = {}
    for table in tables:
        by_name.setdefault(table.name, []).append(table)
    return tuple(joined(by_name[name]) for name in sorted(by_name))


def with_types(table: RowTable, types: Mapping[str, ColumnType]) -> RowTable:
    named = table.columns.named
    if all(types.get(column.name, column.type) == column.type for column in named):
        return table
    named = tuple(column.as_type(types.get(column.name, column.type)) for column in named)
    return dataclasses.replace(table, columns=Columns(named))


def place_keys(table: RowTable, only: str | None = None) -> Array:
    """A hash of each row's table, time and links, or `only` one link. It is stored, to find a related row again."""
    start = np.full(table.count, key_of(table.name)) ^ (0 if table.time is None else table.time)
    return _with_cells(_mixed(start), [link.values for link in table.links if only in (None, link.values.name)])


def entities(tables: Iterable[RowTable]) -> Iterator[pl.Series]:
    """Those of each link, as KIND:VALUE."""
    links = (link for table in tables for link in table.links)
    return (f"{kind}:" + column.levels for kind, column in links if column.levels is not None)


def entity_keys(names: Iterable[pl.Series]) -> Array:
    """Sorted and distinct. A short, quick hash will do, since a shared one only has a block read in vain."""
    return arrays.distinct(terms.hashes(name for each in names for name in each.to_list()))


def contents(one: RowTable, other: RowTable) -> tuple[Array, Array]:
    """A hash of each row of two tables, on what both have. A reader may leave out a column that says nothing."""
    shared = {column.name for column in one.named()} & {column.name for column in other.named()}

    def hashed(table: RowTable) -> Array:
        start = np.zeros(table.count, np.int64) if table.time is None else table.time
        return _with_cells(_mixed(start), [column for column in table.named() if column.name in shared])

    return hashed(one), hashed(other)


def not_among(new: Array, old: Array) -> Array:
    """For each new hash, whether it is beyond the old ones. One that they have twice is matched twice."""
    order, old = np.argsort(new, kind="stable"), np.sort(old)
    ordered, found = new[order], np.empty(len(new), bool)
    had = old.searchsorted(ordered, "right") - old.searchsorted(ordered)
    found[order] = np.arange(len(new)) - ordered.searchsorted(ordered) >= had
    return found


def _with_cells(hashes: Array, columns: Sequence[Column]) -> Array:
    """A gap adds nothing, and the order of the columns does not matter."""
    for column in columns:
        if column.levels is None:
            words = (column.values.astype(np.float64) + 0.0).view(np.int64)
        else:
            words = np.append(Keys.of(column.levels).key, arrays.NONE)[column.values]
        hashes = hashes + np.where(column.filled(), _mixed(words ^ key_of(column.name)), 0)
    return hashes


def _mixed(words: Array) -> Array:
    found = words.view(np.uint64)
    for _ in range(2):
        found = (found ^ found >> np.uint64(32)) * _ODD
    return found.view(np.int64)
