"""Rows with no time are one graph. Each entity is a node, KIND:VALUE, with an edge from each of its rows."""

import dataclasses
from datetime import UTC, datetime
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.ingest.frames.headers import plain
from relax_core.ingest.frames.interning import Categories
from relax_core.ingest.frames.parsed import EdgeRows, stacked
from relax_core.ingest.ids.repeated_edges import merge_edges
from relax_core.ingest.rows import labels
from relax_core.ingest.rows.entities import Entities
from relax_core.ingest.rows.schema import RowSchema
from relax_core.task import arrays, limits
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column, Columns
from relax_core.task.row_tables import BETWEEN, ITSELF, Link
from relax_core.task.task import TaskArrays
from relax_core.task.times import milliseconds


class _Relation(NamedTuple):
    name: str
    source: Array  # NONE where a link is empty
    target: Array


def as_graph(rows: TaskArrays, is_later: bool) -> TaskArrays:
    """With the rows' id and digest. `is_later`: whether they were read by a model's schema."""
    data = rows.row_data
    assert data
    stated = data.labels.take(np.flatnonzero(data.labels.since <= milliseconds(rows.header.time or datetime.now(UTC))))
    # With a knowledge base, a label may be for an earlier row.
    earlier = stated.ids.filter(arrays.search(stated.ids, rows.ids) == NONE).unique().sort()[: None if rows.kb else 0]
    entities = Entities(data, is_later)
    of_rows = "(row)" if "row" in entities.values else "row"
    groups = [rows.ids, earlier, *(f"{kind}:" + values for kind, values in entities.values.items())]
    lengths, ids = list(map(len, groups)), pl.concat([group.alias("id") for group in groups], rechunk=True)
    _check(ids, lengths, len(rows.labels))

    starts = np.cumsum([0, *lengths])
    by_name = arrays.sorting(ids)
    node, ids = arrays.inverse(by_name), arrays.take(ids, by_name)
    relations = _relations(rows, entities, dict(zip(entities.values, starts[2:].tolist(), strict=False)))
    source, target = (node[np.concatenate([each[end] for each in relations])] for end in (1, 2))
    codes = np.repeat(np.arange(len(relations), dtype=np.int32), [len(each.source) for each in relations])
    limits.check(len(source), limits.EDGES, "edges")
    named = Categories([each.name for each in relations], codes)
    merged = merge_edges(rows.header, ids, source, target, EdgeRows(source, target, relation=named))

    kinds = arrays.text_column([of_rows, *entities.values])
    kind = np.repeat(np.arange(-1, len(kinds), dtype=np.int32).clip(0), lengths)[by_name]
    columns = Columns(stacked([rows.columns.named, (), *map(entities.columns, entities.values)], lengths)).take(by_name)
    known, since = labels.latest(stated, arrays.search(stated.ids, ids), len(ids))
    return dataclasses.replace(
        rows.changed(options=rows.header.options.model_copy(update={"only": [of_rows]})),
        ids=ids,
        order=np.append(node[rows.order], node[lengths[0] :]),
        known=known,
        since=since,
        relations=merged.relations,
        edges=merged.edges,
        forward=merged.forward,
        columns=columns,
        kinds=Column.coded("kind", "category", kinds, kind),
        has_row=np.any([kind == 0, *(column.filled() for column in columns.named)], axis=0),
        input_options=dataclasses.replace(
            rows.input_options,
            row_schema=RowSchema.of(rows).model_dump_json(),
            descriptions=tuple(sorted(entities.descriptions)),
        ),
        row_data=None,
    )


def _check(ids: pl.Series, lengths: list[int], labels: int) -> None:
    if not sum(lengths[:2]):
        raise InputError("there is no row and no label. With no time, a related table counts only beside its rows.")
    if len(both := ids.filter(ids.is_duplicated())):
        cause = f"{both[0]!r:.80} is the id of an entity, which is known as KIND:VALUE, and of another node too."
        raise InputError(cause, "Name another column with {id_column}, or another kind, as in {link:card=plastic}.")
    limits.check_length(arrays.longest(ids), limits.ID_LENGTH, "an entity's id")
    limits.check_shape(len(ids), labels)


def _relations(rows: TaskArrays, entities: Entities, starts: dict[str, int]) -> list[_Relation]:
    """From the rows to their entities, and between the entities that share a row of a related table."""
    data, options = rows.row_data, rows.input_options
    assert data

    def name(link: Link) -> str:
        return link.values.name.replace(BETWEEN, " ")

    def is_own(link: Link) -> bool:
        return link.kind in options.own_kinds and plain(link.values.name) == plain(options.roles.get("id_column", ""))

    def places(link: Link) -> Array:
        at = entities.of(link)
        return np.where(at == NONE, NONE, at + starts[link.kind])

    found = [
        _Relation(name(link) + ITSELF * is_own(link), np.arange(len(rows.ids)), places(link)) for link in data.links
    ]
    for table in data.related:
        for one, other in combinations(table.links, 2):
            found.append(_Relation(f"{table.name}{BETWEEN}{name(one)}, {name(other)}", places(one), places(other)))
    return [_Relation(name, a[whole := (a != NONE) & (b != NONE)], b[whole]) for name, a, b in found]
