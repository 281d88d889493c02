"""All of a node's links, or of an entity's rows, the newest first. Only the page that is asked for is spelt out."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import numpy as np
from pydantic import BaseModel

from relax_core.explain.review.neighbours import labels_today
from relax_core.explain.review.solved import Solved
from relax_core.knowledge.reading import current, graph
from relax_core.knowledge.reading.graph import CurrentGraph, Member
from relax_core.knowledge.stored import inputs
from relax_core.knowledge.stored.keys import Keys, key_of
from relax_core.knowledge.stored.rows import LABELLED, LINK, NAME, UNLABELLED
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import A, B, C
from relax_core.knowledge.table.reading import ranges
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column
from relax_core.task.dated import UNDATED
from relax_core.task.row_tables import Link
from relax_core.task.task import TaskArrays
from relax_core.task.times import moment

_MOST_COLUMNS = 20
Direction = Literal["out", "in", "both"]


class NodeLink(BaseModel):
    """An edge, or one of the input's rows for it; or a row that names an entity."""

    id: str | None  # of the node at the far end. A row of a related table has none
    label: str | None = None  # that node's, today
    known: bool = False  # whether that was given or pinned
    time: datetime | None = None  # its own, or else its task's
    direction: Direction | None = None  # "out" runs from the node that was asked about
    relation: str | None = None  # of rows: the column that names the entity
    weight: float | None = None  # of the whole edge, unless this is one of several rows for it
    table: str | None = None  # the related table that has the row
    entities: dict[str, str] = {}  # the others that the row names, by column
    columns: dict[str, str] = {}
    past: bool = False  # whether only tasks from before the current graph have it. Those keep no time or direction


class NodeLinks(BaseModel):
    id: str
    is_entity: bool
    total: int
    links: list[NodeLink]
    next: int | None  # the offset of the next page, if there is one


def links_of(snapshot: Snapshot, node: str, offset: int, most: int) -> NodeLinks:
    solved = graph.cached(snapshot, Solved.of) if inputs.are_kept(snapshot.existing()) else None
    at, page = solved.index(node) if solved else None, slice(offset, offset + most)
    is_entity = False
    if not (solved and solved.task.is_of_timed_rows):
        total, links = _of_node(snapshot, solved, node, at, page)
    elif at is None:
        total, links = _of_entity(solved.task, node, page)
        is_entity = total > 0
    else:
        total, links = _of_row(solved.task, at, page)
    if not total and not current.of(snapshot, [node])[0].seen:
        raise current.no_node(snapshot.kb, node)
    if at is None or not snapshot.head.rows:  # A row's entities have no labels.
        _add_labels(snapshot, solved, [link for link in links if link.id is not None])
    following = page.stop if page.stop < total else None
    return NodeLinks(id=node, is_entity=is_entity, total=total, links=links, next=following)


def _of_node(
    snapshot: Snapshot, solved: Solved | None, node: str, at: int | None, page: slice
) -> tuple[int, list[NodeLink]]:
    others, links = np.empty(0, np.int32), list[NodeLink]()
    stored = snapshot.table.rows(ranges(LINK, [key_of(node)]))
    past = arrays.distinct(stored[stored[:, C] == 1, A])
    if solved and solved.graph and at is not None:
        others, links = _in_graph(snapshot, solved.graph, at, page)
        past = np.setdiff1d(past, Keys.of(solved.task.ids.gather(others)).key)
    keys = past[max(page.start - len(others), 0) : max(page.stop - len(others), 0)]
    links += [NodeLink(id=name, past=True) for name in snapshot.names(NAME, keys)]
    return len(others) + len(past), links


def _in_graph(snapshot: Snapshot, whole: CurrentGraph, node: int, page: slice) -> tuple[Array, list[NodeLink]]:
    """The far end of each link, and the links of the page."""
    task, given = whole.task, whole.task.edge_columns
    edges, others = _edges(task, node)
    times = _task_times(snapshot, whole, node, edges, others)
    first, last = (given.edge.searchsorted(edges, side) if given else 0 * edges for side in ("left", "right"))
    # A link for each of an edge's rows, or one if it has none.
    counts = np.maximum(last - first, 1)
    of = np.repeat(np.arange(len(edges)), counts)
    rows = np.where((last > first)[of], np.arange(len(of)) + (first - np.cumsum(counts) + counts)[of], NONE)
    columns, times = given.columns.named if given else (), times[of]
    if dates := next((column for column in columns if column.type == "date"), None):
        own = np.where(rows == NONE, np.nan, dates.values[rows] * 1000)
        times = np.where(np.isnan(own), times, own).astype(np.int64)

    def link(k: int) -> NodeLink:
        edge, row = edges[of[k]], rows[k]
        return NodeLink(
            id=task.ids[int(others[of[k]])],
            time=moment(int(times[k])),
            direction=_direction(task, edge, row, node),
            relation=_relation(task, edge),
            weight=task.edges.weight[edge] if counts[of[k]] == 1 else None,
            columns={} if row == NONE else _shown(columns, row),
        )

    return others[of], list(map(link, np.lexsort((others[of], -times))[page].tolist()))


def _edges(task: TaskArrays, node: int) -> tuple[Array, Array]:
    """Those of a node, and the far end of each."""
    source, target = task.edges.source, task.edges.target
    edges = np.flatnonzero((source == node) | (target == node)).astype(np.int32)
    return edges, source[edges] + target[edges] - node


def _task_times(snapshot: Snapshot, whole: CurrentGraph, node: int, edges: Array, others: Array) -> Array:
    """The time of the last task that had each edge. The merged graph does not say, so small tasks are read again."""
    name, (first, *later) = whole.task.ids[node], whole.members
    latest = dict[tuple[str, str | None], int]()
    kept = [member.kept for member in _having(snapshot, later, name)]
    for each, (task, _, _) in zip(kept, inputs.read(snapshot, kept), strict=True):
        [at] = arrays.search(arrays.text_column([name]), task.ids).tolist()
        latest |= dict.fromkeys(_named(task, *_edges(task, at)), each.time)
    if not latest:
        return np.full(len(edges), first.kept.time)
    return np.array([latest.get(edge, first.kept.time) for edge in _named(whole.task, edges, others)], np.int64)


def _having(snapshot: Snapshot, members: Sequence[Member], node: str) -> list[Member]:
    ended = snapshot.table.rows(np.concatenate([ranges(kind, [key_of(node)]) for kind in (LABELLED, UNLABELLED)]))
    stamps = set((-ended[:, B]).tolist())
    return [member for member in members if member.kept.stamp in stamps]


def _named(task: TaskArrays, edges: Array, others: Array) -> list[tuple[str, str | None]]:
    return [(name, _relation(task, edge)) for name, edge in zip(task.ids.gather(others), edges.tolist(), strict=True)]


def _relation(task: TaskArrays, edge: int) -> str | None:
    return task.relations[code - 1] if (code := task.edges.relation[edge]) else None


def _direction(task: TaskArrays, edge: int, row: int, node: int) -> Direction | None:
    if task.forward is None:
        return None
    forward = float(task.forward[edge])
    if task.edge_columns and row != NONE:
        forward = not task.edge_columns.backward[row]
    if 0 < forward < 1:
        return "both"
    return "out" if bool(forward) == (task.edges.source[edge] == node) else "in"


def _of_row(task: TaskArrays, row: int, page: slice) -> tuple[int, list[NodeLink]]:
    assert task.row_data
    named = _entities(task.row_data.links, row)
    return len(named), [NodeLink(id=name, relation=column) for column, name in named.items()][page]


def _of_entity(task: TaskArrays, name: str, page: slice) -> tuple[int, list[NodeLink]]:
    assert task.row_data
    roles = [(table, link) for table in task.row_data.tables(len(task.ids)) for link in table.links]
    found = [np.flatnonzero(link.is_to(name)) for _, link in roles]
    of, rows = np.repeat(np.arange(len(roles)), list(map(len, found))), np.concatenate([np.empty(0, int), *found])
    times = np.full(len(rows), UNDATED, np.int64)
    for k, (table, _) in enumerate(roles):
        if table.time is not None:
            times[of == k] = table.time[found[k]]

    def link(k: int) -> NodeLink:
        (table, role), row = roles[of[k]], int(rows[k])
        return NodeLink(
            id=None if table.name else task.ids[row],
            time=None if table.time is None else moment(int(times[k])),
            relation=role.values.name,
            table=table.name or None,
            entities=_entities([each for each in table.links if each is not role], row),
            columns=_shown((table.columns if table.name else task.columns).named, row),
        )

    return len(rows), list(map(link, np.lexsort((rows, times))[::-1][page].tolist()))


def _entities(links: Sequence[Link], row: int) -> dict[str, str]:
    return {column.name: f"{kind}:{value}" for kind, column in links if (value := column.shown(row)) is not None}


def _shown(columns: Sequence[Column], row: int) -> dict[str, str]:
    return {column.name: value for column in columns[:_MOST_COLUMNS] if (value := column.shown(row)) is not None}


def _add_labels(snapshot: Snapshot, solved: Solved | None, links: list[NodeLink]) -> None:
    ids = arrays.text_column([link.id for link in links])
    for link, label, known in zip(links, *labels_today(snapshot, solved, Keys.of(ids).key, ids), strict=True):
        link.label, link.known = label, known
