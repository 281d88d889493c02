"""Rows of edges, from a frame whose roles have been found."""

import numpy as np

from relax_core.errors import Message
from relax_core.model.arrays import NONE, Array
from relax_core.model.columns import Column, Columns
from relax_core.model.input import names, numbers
from relax_core.model.input.edge_roles import links, undirected_rows
from relax_core.model.input.frame import Frame
from relax_core.model.input.headers import words
from relax_core.model.input.ids import IdColumn, Ids
from relax_core.model.input.interning import Categories
from relax_core.model.input.layout import Layout
from relax_core.model.input.reading import FrameReading, Reading, counted
from relax_core.model.input.rows import EdgeRows, stacked
from relax_core.model.input.screening import screen

_LIKE_WEIGHTS = {"amount", "count", "value", "strength", "score", "w", "n", "frequency", "similarity", "weight"}


def ends(frame: Frame, layout: Layout) -> list[IdColumn]:
    """A source and a target, for each link if there are any."""
    linked = [IdColumn(frame, frame.at[end.role], end.kind) for link in links(layout) for end in link]
    return linked or [IdColumn(frame, frame.at[role]) for role in ("source", "target")]


def read_edges(frame: Frame, ids: Ids, layout: Layout, reading: Reading) -> tuple[EdgeRows, Array | None]:
    """The edges; and the frame's row for each, unless they are the same."""
    screened = screen(frame, layout)
    reading.frames.append(FrameReading.of(frame, screened))
    weight = numbers.amounts(frame, frame.at["weight"], layout, 1) if "weight" in frame else None
    if weight is None:
        reading.remarks += _on_weights(frame, screened.columns)
    columns = Columns(stacked([screened.columns], [len(frame)]))
    edges, origin = (_linked if layout.link else _plain)(frame, ids.ends, layout, reading)
    if origin is not None:
        weight, columns = None if weight is None else weight[origin], columns.take(origin)
    reading.edges = len(edges.source)
    undirected = undirected_rows(frame) if reading.directed else None
    undirected = undirected if undirected is None or origin is None else undirected[origin]
    return EdgeRows(edges.source, edges.target, weight, edges.relation, columns, reading.directed, undirected), origin


def _plain(frame: Frame, ends: list[Array], layout: Layout, reading: Reading) -> tuple[EdgeRows, Array | None]:
    relation = names.categories(frame, frame.at["relation"], layout) if "relation" in frame else None
    source, target = ends
    if not layout.unknown or not (loose := np.count_nonzero(np.minimum(source, target) == NONE)):
        return EdgeRows(source, target, None, relation), None
    reading.remarks.append(Message(f"{frame.name}: {counted(int(loose), 'row')} with an unknown end joined nothing."))
    # As a loop, so that the other end is still a node.
    source, target = np.where(source == NONE, target, source), np.where(target == NONE, source, target)
    return EdgeRows(source, target, None, relation).take(origin := np.flatnonzero(source != NONE)), origin


def _linked(frame: Frame, ends: list[Array], layout: Layout, reading: Reading) -> tuple[EdgeRows, Array | None]:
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
