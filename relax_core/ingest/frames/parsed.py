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


@dataclass(frozen=True)
class NodeRows:
    node: Array  # positions in the ids; one may be listed twice
    label: Categories | None = None
    prior: Mapping[str, Array] = field(default_factory=dict)  # NaN where left out
    columns: Columns = field(default_factory=Columns)
    since: Array | None = None  # when each label arrived

    def take(self, rows: Array) -> Self:
        """All the labels stay, since a task may give a node a label that only other tasks have."""
        label = self.label and self.label._replace(codes=self.label.codes[rows])
        prior = {name: values[rows] for name, values in self.prior.items()}
        return type(self)(
            self.node[rows], label, prior, self.columns.take(rows), None if self.since is None else self.since[rows]
        )


@dataclass(frozen=True)
class EdgeRows:
    source: Array
    target: Array
    weight: Array | None = None
    relation: Categories | None = None
    columns: Columns = field(default_factory=Columns)
    directed: bool = True
    undirected: Array | None = None  # the rows that have no direction, among others that have

    def take(self, rows: Array) -> Self:
        relation = self.relation
        if relation:
            codes = relation.codes[rows]
            names = [relation.names[code] for code in arrays.distinct(codes[codes != NONE])]
            relation = Categories(names, arrays.translate(codes, arrays.positions(relation.names, names)))
        weight = None if self.weight is None else self.weight[rows]
        undirected = None if self.undirected is None else self.undirected[rows]
        return type(self)(
            self.source[rows], self.target[rows], weight, relation, self.columns.take(rows), self.directed, undirected
        )


def stacked(parts: Sequence[Sequence[Column]], lengths: Sequence[int]) -> tuple[Column, ...]:
    """The columns of several frames, one frame's rows after another's, in order of name. Namesakes are joined."""
    joined: dict[str, dict[int, Column]] = {}
    for k, columns in enumerate(parts):
        for column in columns:
            name, copies = column.name, 1
            while (others := joined.get(name.casefold())) and (k in others or not _alike(column, others)):
                name = f"{column.name} {(copies := copies + 1)}"
            joined.setdefault(name.casefold(), {})[k] = dataclasses.replace(column, name=name)
    limits.check(max(lengths, default=0) * len(joined), limits.COLUMN_CELLS, "nodes × columns")
    return tuple(_joined(joined[name], lengths) for name in sorted(joined, key=lambda name: (plain(name), name)))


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
        return dataclasses.replace(first, values=whole)
    return Column.coded(first.name, max(piece.type for piece in pieces.values()), levels, whole)
