"""Rows of edges, from a frame whose roles have been found."""

import dataclasses

import numpy as np

from relax_core.errors import Message
from relax_core.ingest.frames import names
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.headers import words
from relax_core.ingest.frames.interning import Categories
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.frames.parsed import EdgeRows, stacked
from relax_core.ingest.ids.numbering import IdColumn, NodeIds
from relax_core.ingest.raw_tables import raw_table
from relax_core.ingest.roles.edge_roles import links, undirected_rows
from relax_core.ingest.values import numbers
from relax_core.ingest.values.reading import FrameReading, Reading
from relax_core.ingest.values.screening import screen
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column, Columns

_LIKE_WEIGHTS = {"amount", "count", "value", "strength", "score", "w", "n", "frequency", "similarity", "weight"}


def ends(frame: Frame, layout: Layout) -> list[IdColumn]:
    """A source and a target, for each link if there are any."""
    linked = [IdColumn(frame, frame.at[end.role], end.kind, False) for link in links(layout) for end in link]
    # Rows of many lengths under no header may be an adjacency list.
    ragged = not (frame.named or layout.source) and any(column.has_nulls() for column in frame.columns[2:])
    return linked or [IdColumn(frame, frame.at[role], needed=frame.keyed or ragged) for role in ("source", "target")]


def read_edges(
    frame: Frame, ids: NodeIds, layout: Layout, reading: Reading, for_model: bool
) -> tuple[EdgeRows, Array | None]:
    """The edges; and the frame's row for each, unless they are the same. `for_model`: with their raw cells."""
    edges, origin = (_linked if layout.link else _plain)(frame, ids.ends, layout)
    # What stands in a row that joins nothing is not read, so it can spoil no column.
    joins = np.any([np.minimum(*pair) != NONE for pair in zip(ids.ends[::2], ids.ends[1::2], strict=True)], axis=0)
    read, rows = frame, origin
    if not joins.all():
        read, rows = frame.take(np.flatnonzero(joins)), np.where(joins, np.cumsum(joins) - 1, NONE)
        rows = rows if origin is None else rows[origin]
    screened = screen(read, layout, for_model)
    reading.doubts += screened.doubts
    reading.frames.append(FrameReading.of(read, screened))
    weight = numbers.amounts(read, frame.at["weight"], layout, 1) if "weight" in frame else None
    if weight is None:
        reading.remarks += _on_weights(frame, screened.columns)
    columns = Columns(stacked([screened.columns], [len(read)]))
    raw = (raw_table(read, layout, "edge", screened.eligible),) if for_model and screened.eligible else ()
    if raw and rows is not None:
        edge_rows = np.flatnonzero(rows != NONE)
        raw = (dataclasses.replace(raw[0].take(rows[edge_rows].tolist()), owner=edge_rows.tolist()),)
    if rows is not None:
        weight, columns = None if weight is None else np.append(weight, 0)[rows], columns.take(rows)
    reading.edges = len(read if origin is None else origin)
    undirected = undirected_rows(frame) if reading.directed else None
    undirected = undirected if undirected is None or origin is None else undirected[origin]
    found = EdgeRows(edges.source, edges.target, weight, edges.relation, columns, reading.directed, undirected, raw)
    return found, origin


def _plain(frame: Frame, ends: list[Array], layout: Layout) -> tuple[EdgeRows, Array | None]:
    relation = names.categories(frame, frame.at["relation"], layout) if "relation" in frame else None
    source, target = ends
    if len(frame) and min(source.min(), target.min()) == NONE:
        # As a loop, so that the other end is still a node.
        source, target = np.where(source == NONE, target, source), np.where(target == NONE, source, target)
    return EdgeRows(source, target, None, relation), None


def _linked(frame: Frame, ends: list[Array], layout: Layout) -> tuple[EdgeRows, Array | None]:
    rows = [np.flatnonzero(np.minimum(one, other) != NONE) for one, other in zip(ends[::2], ends[1::2], strict=True)]
    source, target = (np.concatenate([end[row] for end, row in zip(ends[k::2], rows, strict=True)]) for k in (0, 1))
    relations = [f"{one.column}:{other.column}" for one, other in links(layout)]
    codes = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    return EdgeRows(source, target, None, Categories(relations, codes)), np.concatenate(rows)


def _on_weights(frame: Frame, columns: list[Column]) -> list[Message]:
    fitting = [c.name for c in columns if c.type == "number" and c.name in frame.headers and not (c.values < 0).any()]
    likely = [name for name in fitting if _LIKE_WEIGHTS.intersection(words(name))] or fitting
    if not likely:
        return []
    given = likely[0] if frame.named else str(frame.headers.index(likely[0]) + 1)
    cause = f"{frame.name}: every edge weighs 1, and {likely[0]} is a column."
    return [Message(cause, "To make it the weight, pass {weight}.", {"weight": given})]
