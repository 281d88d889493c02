"""The entities of rows that have no time, and what the related tables say of each as its columns."""

import dataclasses
from collections.abc import Iterator
from functools import cache

import numpy as np
import polars as pl

from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column
from relax_core.task.row_tables import Link, RowData, RowTable

_STEPS = 2  # from a row's entity, through related tables
_MOST_JOINED = 50  # of its children's values, in an entity's text


class Entities:
    def __init__(self, data: RowData, is_later: bool) -> None:
        """If the rows come `is_later` than a model, a table may describe far more entities than they need."""
        self._data, self._is_later = data, is_later
        links = [*data.links, *(link for table in data.related for link in table.links)]
        self.values = {kind: arrays.text_column([]) for kind in sorted({link.kind for link in links})}  # each sorted
        self._add(list(data.links) if is_later else links)
        for _ in range(_STEPS * is_later):
            self._add([link for table in data.related for link in self._reached(table).links])
        self._own = cache(self._summaries)
        self.descriptions = set[str]()  # of the columns made so far, those that sum up no children

    def of(self, link: Link) -> Array:
        """Each row's place among the entities of the link's kind, or NONE."""
        return arrays.translate(link.values.values, arrays.search(_levels(link.values), self.values[link.kind]))

    def columns(self, kind: str) -> list[Column]:
        """Those of its own tables; and for an entity that rows link to, those of the entities one step further."""
        found = [column for _, column in self._own(kind)]
        for table, link in self._tables(kind) if any(own.kind == kind for own in self._data.links) else ():
            entity = self.of(link)
            for other in (each for each in table.links if each is not link):
                partner = self.of(other)
                for name, column in self._own(other.kind):
                    if name != table.name:
                        named = f"{column.name} of {_place(table, other.values.name, link)}"
                        found.append(_typical(column.take(partner), named, entity, len(self.values[kind])))
                        if column.name in self.descriptions and not self._holds_children(entity):
                            self.descriptions.add(named)
        return [column for column in found if column.filled().any()]

    def _add(self, links: list[Link]) -> None:
        for kind, values in links:
            self.values[kind] = arrays.union([self.values[kind], _levels(values)])[0]

    def _reached(self, table: RowTable) -> RowTable:
        """Its rows that lead on from an entity. One that rows link to is reached only by them, or all would be."""
        first = {link.kind for link in self._data.links}
        found = table.take(np.flatnonzero(np.any([self.of(link) != NONE for link in table.links], axis=0)))
        return dataclasses.replace(found, links=tuple(link for link in found.links if link.kind not in first))

    def _tables(self, kind: str) -> Iterator[tuple[RowTable, Link]]:
        return ((table, link) for table in self._data.related for link in table.links if link.kind == kind)

    def _summaries(self, kind: str) -> list[tuple[str, Column]]:
        """With the name of the table that each is from."""
        found, count = list[tuple[str, Column]](), len(self.values[kind])
        for table, link in self._tables(kind):
            entity = self.of(link)
            if holds_children := self._holds_children(entity):
                children = np.bincount(entity[entity != NONE], minlength=count).astype(np.float32)
                found.append((table.name, Column(_place(table, "count", link), "number", children)))
            for column in table.columns.named:
                name = _place(table, column.name, link)
                more = _ranges(column, name, entity, count) if holds_children else ()
                found += [(table.name, each) for each in (_typical(column, name, entity, count), *more)]
                self.descriptions.update(() if holds_children else [name])
        return found

    def _holds_children(self, entity: Array) -> bool:
        """A few later rows cannot show whether a table does. The model leaves out what it has not learned."""
        return self._is_later or bool(np.bincount(entity[entity != NONE]).max(initial=0) > 1)


def _levels(column: Column) -> pl.Series:
    assert column.levels is not None
    return column.levels


def _place(table: RowTable, name: str, link: Link) -> str:
    return f"{table.name}.{name}" + (f" by {link.values.name}" if len(table.links) > 1 else "")


def _filled(column: Column, entity: Array) -> tuple[Array, Array]:
    """The entity and the value of each row that has both."""
    filled = column.filled() & (entity != NONE)
    return entity[filled], column.values[filled]


def _typical(column: Column, name: str, entity: Array, count: int) -> Column:
    """The mean of numbers and dates, the commonest category, or all the texts. Of one row, that is its value."""
    entity, values = _filled(column, entity)
    if column.type == "text":
        return _joined(column, name, entity, values, count)
    if column.levels is None:
        rows = np.bincount(entity, minlength=count)
        means = np.bincount(entity, values, count) / np.where(rows, rows, np.nan)
        return Column(name, column.type, means.astype(values.dtype))
    pairs, times = np.unique(np.stack([entity, values]), axis=1, return_counts=True)
    codes, by_times = np.full(count, NONE, np.int32), np.argsort(times, kind="stable")
    codes[pairs[0, by_times]] = pairs[1, by_times]  # The last one stands.
    return Column.coded(name, column.type, column.levels, codes)


def _ranges(column: Column, name: str, entity: Array, count: int) -> Iterator[Column]:
    """What a typical value hides: one child that stands out."""
    entity, values = _filled(column, entity)
    if column.type == "category":
        yield _joined(column, f"{name} (all)", entity, values, count)
    for word, extreme in (("least", np.fmin), ("most", np.fmax)) if column.levels is None else ():
        found = np.full(count, np.nan, values.dtype)
        extreme.at(found, entity, values)
        yield Column(f"{name} ({word})", column.type, found)


def _joined(column: Column, name: str, entity: Array, values: Array, count: int) -> Column:
    pairs = pl.DataFrame({"entity": entity, "text": _levels(column).gather(values)}).unique().sort("entity", "text")
    joined = pairs.group_by("entity").agg(pl.col("text").head(_MOST_JOINED).str.join(" "))
    levels, of_entity = arrays.numbered(joined["text"])
    codes = np.full(count, NONE, np.int32)
    codes[joined["entity"].to_numpy()] = of_entity
    return Column.coded(name, "text", levels, codes)
