"""What a task of rows has beside its nodes: their times and links, the related tables, and labels as they arrived."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from relax_core.task import arrays
from relax_core.task.arrays import Array
from relax_core.task.columns import Column, Columns
from relax_core.task.dated import DatedLabels

# Rows with no time become a graph, whose relations are named for the links. One between two entities has its table's
# name and BETWEEN in front. One from a row to the entity that stands for that row itself ends in ITSELF.
BETWEEN, ITSELF = ": ", " (itself)"


class Link(NamedTuple):
    """Rows that have the same value in links of one kind share an entity, which is known as KIND:VALUE."""

    kind: str
    values: Column  # a category, named by its header

    def is_to(self, entity: str) -> Array:
        """For each row, whether it names this KIND:VALUE."""
        levels, value = self.values.levels, entity.removeprefix(f"{self.kind}:")
        at = levels.index_of(value) if levels is not None and value != entity else None
        return np.zeros(len(self.values.values), bool) if at is None else self.values.values == at


@dataclass(frozen=True)
class RowTable:
    name: str  # a related table's, or "" for the rows themselves
    count: int
    time: Array | None  # (count,) int64: milliseconds since 1970
    links: tuple[Link, ...]
    columns: Columns

    def named(self) -> tuple[Column, ...]:
        """Its links, and then its other columns."""
        return (*(link.values for link in self.links), *self.columns.named)

    def arrays(self) -> list[Array]:
        """The values of those, after any times."""
        return [*([] if self.time is None else [self.time]), *(column.values for column in self.named())]

    def take(self, rows: Array) -> Self:
        """These rows. A link stays, though it may then be empty."""
        links = tuple(Link(kind, values.take(rows)) for kind, values in self.links)
        time = None if self.time is None else self.time[rows]
        return type(self)(self.name, len(rows), time, links, self.columns.take(rows))

    def linked_to(self, entity: str) -> Array:
        """For each row, whether one of its links is this KIND:VALUE."""
        found = np.zeros(self.count, bool)
        for link in self.links:
            found |= link.is_to(entity)
        return found

    def children_of(self, ids: pl.Series, kinds: Collection[str]) -> Array:
        """For each row, whether it belongs to one of these rows, which are themselves the entities of these kinds."""
        found = np.zeros(self.count, bool)
        for kind, column in self.links:
            if kind in kinds and column.levels is not None:
                found |= np.append(column.levels.is_in(ids.implode()).to_numpy(), False)[column.values]
        return found

    def described(self) -> dict[str, Any]:
        """With `parts`, all that `restored` needs."""
        kinds = [link.kind for link in self.links]
        return {"name": self.name, "count": self.count, "kinds": kinds, "columns": Columns(self.named()).described()}

    def parts(self, prefix: str) -> Iterator[tuple[str, Array | bytes]]:
        if self.time is not None:
            yield f"{prefix} time", self.time
        yield from Columns(self.named()).parts(prefix)

    @classmethod
    def restored(cls, described: Mapping[str, Any], prefix: str, parts: Mapping[str, Array]) -> Self:
        named, kinds = Columns.restored(described["columns"], prefix, parts).named, described["kinds"]
        links, time = tuple(map(Link, kinds, named)), parts.get(f"{prefix} time")
        return cls(described["name"], described["count"], time, links, Columns(named[len(kinds) :]))


@dataclass(frozen=True)
class RowData:
    time: Array | None  # (n,) int64, by node
    links: tuple[Link, ...]  # by node. A kind may also occur only in related tables
    related: tuple[RowTable, ...]  # sorted by name
    # Every label that was stated, perhaps several for a row, and for rows of other tasks too. NONE says that the row
    # was blocked. One with no date of its own is UNDATED, and arrives when its row's delay is over.
    labels: DatedLabels
    delay: int | None = None  # milliseconds
    otherwise: str | None = None  # the label of a row that has none once the delay is over

    def tables(self, count: int) -> tuple[RowTable, ...]:
        """The times and links of this many rows, and then the related tables."""
        return RowTable("", count, self.time, self.links, Columns()), *self.related

    def keeping(self, nodes: Array, ids: pl.Series) -> Self:
        """With only the rows of a mask, whose ids these are. The labels of the others go too."""
        own = self.tables(len(nodes))[0].take(np.flatnonzero(nodes))
        at = arrays.search(self.labels.ids, ids)
        labels = self.labels.take(np.flatnonzero(np.append(nodes, True)[at]))
        return dataclasses.replace(self, time=own.time, links=own.links, labels=labels)

    def described(self, count: int) -> dict[str, Any]:
        tables = [table.described() for table in self.tables(count)]
        return {"tables": tables, "labels": self.labels.labels, "delay": self.delay, "otherwise": self.otherwise}

    def parts(self, count: int) -> Iterator[tuple[str, Array | bytes]]:
        for k, table in enumerate(self.tables(count)):
            yield from table.parts(f"table {k}")
        yield from self.labels.parts().items()

    @classmethod
    def restored(cls, described: Mapping[str, Any], parts: dict[str, Array]) -> Self:
        own, *related = (RowTable.restored(each, f"table {k}", parts) for k, each in enumerate(described["tables"]))
        labels = DatedLabels.restored((described["labels"], ()), parts)
        return cls(own.time, own.links, tuple(related), labels, described["delay"], described["otherwise"])
