"""All of a node's links, or of an entity's rows, the newest first. Only the page that is asked for is spelt out."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from relax_core.explain.review.neighbours import labels_today
from relax_core.explain.review.solved import Solved
from relax_core.knowledge.reading import current, graph
from relax_core.knowledge.reading.graph import CurrentGraph
from relax_core.knowledge.stored import inputs, rows
from relax_core.knowledge.stored.keys import Keys, key_of
from relax_core.knowledge.stored.rows import LABELLED, LINK, NAME, OLDEST, UNLABELLED, Entry
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import A, B, C
from relax_core.knowledge.table.reading import ranges
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column
from relax_core.task.dated import UNDATED
from relax_core.task.row_tables import Link
from relax_core.task.task import Edges, TaskArrays
from relax_core.task.times import moment

_MOST_COLUMNS = 20
# Past tasks are read up to this many nodes and edges in all, and fetching one costs as much as this many more.
_MOST_READ, _TASK_COST = 2_000_000, 2000
Direction = Literal["out", "in", "both"]


class NodeLink(BaseModel):
    """An edge, or one of the input's rows for it; or a row that names an entity."""

    id: str | None  # of the node at the far end. A row of a related table has none
    label: str | None = None  # that node's, today
    known: bool = False  # whether that was given or pinned
    time: datetime | None = None  # its own, or else its task's
    task: str | None = None  # of an edge; in the current graph, the last that had it
    direction: Direction | None = None  # "out" runs from the node that was asked about
    relation: str | None = None  # of rows: the column that names the entity
    weight: float | None = None  # of the whole edge, unless this is one of several rows for it
    table: str | None = None  # the related table that has the row
    entities: dict[str, str] = {}  # the others that the row names, by column
    columns: dict[str, str] = {}
    past: bool = False  # whether it is from before the current graph, and so has no columns


class NodeLinks(BaseModel):
    id: str
    is_entity: bool
    total: int
    related: int  # of those, the rows of related tables
    links: list[NodeLink]
    next: int | None  # the offset of the next page, if there is one


class _TaskEdge(NamedTuple):
    """An edge as its task's contribution has it, which keeps no columns."""

    id: str
    relation: str | None
    weight: float
    direction: Direction | None
    task: str
    time: int


def links_of(snapshot: Snapshot, node: str, offset: int, most: int) -> NodeLinks:
    solved = graph.cached(snapshot, Solved.of) if inputs.are_kept(snapshot.existing()) else None
    at, page = solved.index(node) if solved else None, slice(offset, offset + most)
    is_entity, related = False, 0
    if not (solved and solved.task.is_of_timed_rows):
        total, links = _of_node(snapshot, solved, node, at, page)
    elif at is None:
        total, related, links = _of_entity(solved.task, node, page)
        is_entity = total > 0
    else:
        total, links = _of_row(solved.task, at, page)
    if not total and not current.of(snapshot, [node])[0].seen:
        raise current.no_node(snapshot.kb, node)
    if at is None or not snapshot.head.rows:  # A row's entities have no labels.
        _add_labels(snapshot, solved, [link for link in links if link.id is not None])
    following = page.stop if page.stop < total else None
    return NodeLinks(id=node, is_entity=is_entity, total=total, related=related, links=links, next=following)


def _of_node(
    snapshot: Snapshot, solved: Solved | None, node: str, at: int | None, page: slice
) -> tuple[int, list[NodeLink]]:
    """Those of the current graph; then of past tasks, as far back as is quick; then any other past neighbours."""
    whole, entries = solved.graph if solved else None, _tasks_with(snapshot, node)
    stamps, ids, links = whole.stamps if whole else [], list[str](), list[NodeLink]()
    members, small = set(stamps), set(stamps[1:])
    if whole and at is not None:
        lately = _task_edges(snapshot, [each for each in entries if each.stamp in small], node)
        ids, links = _in_graph(whole, at, lately, page)
    entries = [each for each in entries if each.stamp not in members]
    costs = np.cumsum([each.size + _TASK_COST for each in entries])
    past = _task_edges(snapshot, entries[: costs.searchsorted(_MOST_READ, "right")], node)
    for edge in past[_after(page, len(ids))]:
        links.append(NodeLink.model_validate(edge._asdict() | {"time": moment(edge.time), "past": True}))
    ids += [edge.id for edge in past]
    stored = snapshot.table.rows(ranges(LINK, [key_of(node)]))
    older = np.setdiff1d(stored[stored[:, C] == 1, A], Keys.of(arrays.text_column(ids)).key)
    links += [NodeLink(id=name, past=True) for name in snapshot.names(NAME, older[_after(page, len(ids))])]
    return len(ids) + len(older), links


def _after(page: slice, count: int) -> slice:
    """The page's part of a list that follows this many links."""
    return slice(max(page.start - count, 0), max(page.stop - count, 0))


def _tasks_with(snapshot: Snapshot, node: str) -> list[Entry]:
    """The newest first."""
    ended = snapshot.table.rows(np.concatenate([ranges(kind, [key_of(node)]) for kind in (LABELLED, UNLABELLED)]))
    times, stamps = np.unique(-ended[:, [A, B]], axis=0).T
    return rows.entries(snapshot.table.rows(ranges(OLDEST, times, stamps)))[::-1] if len(ended) else []


def _task_edges(snapshot: Snapshot, entries: Sequence[Entry], node: str) -> list[_TaskEdge]:
    found = []
    for _, task in snapshot.each(entries):
        edges, others = _edges(task.edges, at := int((task.keys.key == key_of(node)).argmax()))
        relations = np.array([None, *task.relations])[task.edges.relation[edges]]
        runs_from = np.zeros((len(edges), 2), bool) if task.runs_from is None else task.runs_from[edges]
        ways = map(_way, *runs_from.T.tolist(), (task.edges.source[edges] == at).tolist())
        each = zip(task.ids.gather(others), relations, task.edges.weight[edges].tolist(), ways, strict=True)
        found += [_TaskEdge(*edge, task.task_id, task.time) for edge in each]
    return found


def _in_graph(whole: CurrentGraph, node: int, lately: list[_TaskEdge], page: slice) -> tuple[list[str], list[NodeLink]]:
    """The far end of each link, and the links of the page. `lately` has the edges of the graph's small tasks."""
    task, given, large = whole.task, whole.task.edge_columns, whole.members[0]
    edges, others = _edges(task.edges, node)
    ids, relations = task.ids.gather(others).to_list(), np.array([None, *task.relations])[task.edges.relation[edges]]
    latest = {(edge.id, edge.relation): (edge.task, edge.time) for edge in reversed(lately)}
    origins = [latest.get(edge, (large.id, large.kept.time)) for edge in zip(ids, relations, strict=True)]
    first, last = (given.edge.searchsorted(edges, side) if given else 0 * edges for side in ("left", "right"))
    # A link for each of an edge's rows, or one if it has none.
    counts = np.maximum(last - first, 1)
    of = np.repeat(np.arange(len(edges)), counts)
    row = np.where((last > first)[of], np.arange(len(of)) + (first - np.cumsum(counts) + counts)[of], NONE)
    columns, times = given.columns.named if given else (), np.array([time for _, time in origins], np.int64)[of]
    if dates := next((column for column in columns if column.type == "date"), None):
        own = np.where(row == NONE, np.nan, dates.values[row] * 1000)
        times = np.where(np.isnan(own), times, own).astype(np.int64)

    def link(k: int) -> NodeLink:
        return NodeLink(
            id=ids[at := of[k]],
            time=moment(int(times[k])),
            task=origins[at][0],
            direction=_direction(task, edges[at], row[k], node),
            relation=relations[at],
            weight=task.edges.weight[edges[at]] if counts[at] == 1 else None,
            columns={} if row[k] == NONE else _shown(columns, row[k]),
        )

    return [ids[at] for at in of.tolist()], list(map(link, np.lexsort((others[of], -times))[page].tolist()))


def _edges(edges: Edges, node: int) -> tuple[Array, Array]:
    """Those of a node, and the far end of each."""
    found = np.flatnonzero((edges.source == node) | (edges.target == node)).astype(np.int32)
    return found, edges.source[found] + edges.target[found] - node


def _direction(task: TaskArrays, edge: int, row: int, node: int) -> Direction | None:
    if task.forward is None:
        return None
    forward = float(task.forward[edge])
    if task.edge_columns and row != NONE:
        forward = not task.edge_columns.backward[row]
    return _way(forward > 0, forward < 1, task.edges.source[edge] == node)


def _way(from_source: bool, from_target: bool, is_source: bool) -> Direction | None:
    if from_source == from_target:
        return "both" if from_source else None
    return "out" if from_source == is_source else "in"


def _of_row(task: TaskArrays, row: int, page: slice) -> tuple[int, list[NodeLink]]:
    assert task.row_data
    named = _entities(task.row_data.links, row)
    return len(named), [NodeLink(id=name, relation=column) for column, name in named.items()][page]


def _of_entity(task: TaskArrays, name: str, page: slice) -> tuple[int, int, list[NodeLink]]:
    """How many rows name it, how many of those are of related tables, and the page."""
    assert task.row_data
    roles = [(table, link) for table in task.row_data.tables(len(task.ids)) for link in table.links]
    found = [np.flatnonzero(link.is_to(name)) for _, link in roles]
    of, at = np.repeat(np.arange(len(roles)), list(map(len, found))), np.concatenate([np.empty(0, int), *found])
    times = np.full(len(at), UNDATED, np.int64)
    for k, (table, _) in enumerate(roles):
        if table.time is not None:
            times[of == k] = table.time[found[k]]

    def link(k: int) -> NodeLink:
        (table, role), row = roles[of[k]], int(at[k])
        return NodeLink(
            id=None if table.name else task.ids[row],
            time=None if table.time is None else moment(int(times[k])),
            relation=role.values.name,
            table=table.name or None,
            entities=_entities([each for each in table.links if each is not role], row),
            columns=_shown((table.columns if table.name else task.columns).named, row),
        )

    related = sum(len(named) for (table, _), named in zip(roles, found, strict=True) if table.name)
    return len(at), related, list(map(link, np.lexsort((at, times))[::-1][page].tolist()))


def _entities(links: Sequence[Link], row: int) -> dict[str, str]:
    return {column.name: f"{kind}:{value}" for kind, column in links if (value := column.shown(row)) is not None}


def _shown(columns: Sequence[Column], row: int) -> dict[str, str]:
    return {column.name: value for column in columns[:_MOST_COLUMNS] if (value := column.shown(row)) is not None}


def _add_labels(snapshot: Snapshot, solved: Solved | None, links: list[NodeLink]) -> None:
    ids = arrays.text_column([link.id for link in links])
    for link, label, known in zip(links, *labels_today(snapshot, solved, Keys.of(ids).key, ids), strict=True):
        link.label, link.known = label, known
