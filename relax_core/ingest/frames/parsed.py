"""The rows of nodes and of edges once every cell has been read, before they are sorted into a task."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from relax_core.ingest.frames.headers import plain
from relax_core.ingest.frames.interning import Categories, interned
from relax_core.task import arrays, limits
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column, Columns
from relax_core.task.raw import RawTable


@dataclass(frozen=True)
class NodeRows:
    node: Array  # positions in the ids; one may be listed twice
    label: Categories | None = None
    prior: Mapping[str, Array] = field(default_factory=dict)  # NaN where left out
    columns: Columns = field(default_factory=Columns)
    since: Array | None = None  # when each label arrived
    raw: tuple[RawTable, ...] = ()  # whose owners are these rows

    def take(self, rows: Array) -> Self:
        """All the labels stay, since a task may give a node a label that only other tasks have."""
        label = self.label and self.label._replace(codes=self.label.codes[rows])
        prior = {name: values[rows] for name, values in self.prior.items()}
        since, raw = None if self.since is None else self.since[rows], _taken(self.raw, rows, len(self.node))
        return type(self)(self.node[rows], label, prior, self.columns.take(rows), since, raw)


@dataclass(frozen=True)
class EdgeRows:
    source: Array
    target: Array
    weight: Array | None = None
    relation: Categories | None = None
    columns: Columns = field(default_factory=Columns)
    directed: bool = True
    undirected: Array | None = None  # the rows that have no direction, among others that have
    raw: tuple[RawTable, ...] = ()  # whose owners are these rows

    def take(self, rows: Array) -> Self:
        relation = self.relation
        if relation:
            codes = relation.codes[rows]
            names = [relation.names[code] for code in arrays.distinct(codes[codes != NONE])]
            relation = Categories(names, arrays.translate(codes, arrays.positions(relation.names, names)))
        weight = None if self.weight is None else self.weight[rows]
        undirected = None if self.undirected is None else self.undirected[rows]
        columns, raw = self.columns.take(rows), _taken(self.raw, rows, len(self.source))
        return type(self)(
            self.source[rows], self.target[rows], weight, relation, columns, self.directed, undirected, raw
        )


def _taken(tables: tuple[RawTable, ...], rows: Array, count: int) -> tuple[RawTable, ...]:
    if not tables:
        return ()
    position = np.full(count, NONE)
    position[rows] = np.arange(len(rows))
    return tuple(table.moved(position) for table in tables)


def stacked(parts: Sequence[Sequence[Column]], lengths: Sequence[int]) -> tuple[Column, ...]:
    """The columns of several frames, one frame's rows after another's, in order of name. Namesakes are joined."""
    joined: dict[str, dict[int, Column]] = {}
    for k, columns in enumerate(parts):
        for column in columns:
            name, copies = column.name, 1
            while (others := joined.get(name.casefold())) and (k in others or not _alike(column, others)):
                name = f"{column.name} {(copies := copies + 1)}"
            joined.setdefault(name.casefold(), {})[k] = column if name == column.name else _renamed(column, name)
    limits.check(max(lengths, default=0) * len(joined), limits.COLUMN_CELLS, "nodes × columns")
    return tuple(_joined(joined[name], lengths) for name in sorted(joined, key=lambda name: (plain(name), name)))


def _renamed(column: Column, name: str) -> Column:
    notation = dataclasses.replace(column.notation, header=column.notation.header or column.name)
    return dataclasses.replace(column, name=name, notation=notation)


def _alike(column: Column, others: Mapping[int, Column]) -> bool:
    return all({column.type, other.type} in ({column.type}, {"category", "text"}) for other in others.values())


def _joined(pieces: Mapping[int, Column], lengths: Sequence[int]) -> Column:
    first = next(iter(pieces.values()))
    if len(lengths) == 1:
        return first
    values = [piece.values for piece in pieces.values()]
    if first.levels is not None:
        levels, places = interned([pl.Series(piece.levels) for piece in pieces.values()])
        values = [arrays.translate(codes, place) for codes, place in zip(values, places, strict=True)]
    whole, starts = np.full(sum(lengths), first.gap, first.values.dtype), np.cumsum([0, *lengths])
    for k, part in zip(pieces, values, strict=True):
        whole[starts[k] : starts[k + 1]] = part
    if first.levels is None:
        # Where the tables differ in their decimal mark or their order of dates, a later cell may have either.
        conventions = tuple(dict.fromkeys(each for piece in pieces.values() for each in piece.notation.conventions))
        return Column(first.name, first.type, whole, None, dataclasses.replace(first.notation, conventions=conventions))
    return Column.coded(first.name, max(piece.type for piece in pieces.values()), levels, whole, first.notation)
