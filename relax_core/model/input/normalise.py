"""From frames to tasks. Every format comes through here, so no rule depends on the format."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from relax_core.errors import InputError, Message
from relax_core.model import arrays
from relax_core.model.arrays import NONE, Array
from relax_core.model.columns import Column, Columns
from relax_core.model.input import (
    edge_frames,
    edge_roles,
    fit,
    known_labels,
    markers,
    node_frames,
    node_roles,
    ordering,
)
from relax_core.model.input.assemble import assemble, by_node
from relax_core.model.input.cells import tidy
from relax_core.model.input.frame import Frame, Source
from relax_core.model.input.ids import IdColumn, Ids, by_attribute, read_ids
from relax_core.model.input.interning import Categories, in_order_of_use
from relax_core.model.input.layout import Layout
from relax_core.model.input.reading import Reading
from relax_core.model.input.rows import EdgeRows, NodeRows
from relax_core.model.schema import Header, checked_name
from relax_core.model.task import TaskArrays


class Normalised(NamedTuple):
    reading: Reading
    # One task, or one for each value of the task column, with that value. A bad one comes as its error.
    tasks: Iterator[tuple[str | None, TaskArrays | InputError]]

    def only(self) -> TaskArrays:
        [(_, task)] = self.tasks
        if isinstance(task, InputError):
            raise task
        return task


class _Part(NamedTuple):
    """One task's rows; None for all."""

    id: str | None = None
    aliases: tuple[str, ...] = ()
    nodes: Array | None = None
    edges: Array | None = None


def normalise(graph: Source, tables: Sequence[Frame], layout: Layout, header: Header) -> Normalised:
    """`tables` are more frames of nodes, joined to the graph by id."""
    header, reading = _tidied(header), Reading()
    graph = by_attribute(graph._replace(edges=edge_roles.find_roles(graph.edges, layout)), layout)
    edges = graph.edges
    frames = node_roles.find_roles(
        [*([graph.nodes] if graph.nodes is not None else []), *tables], layout, header.labels
    )
    _check_named(edges, frames, layout, reading)

    listed = [IdColumn(frame, frame.at["id"], node_roles.kind_of(frame, layout)) for frame in frames]
    ids = read_ids(listed, edge_frames.ends(edges, layout), layout, reading.remarks)
    fit.check_first_edge(edges, ids)
    known = known_labels.read_known(frames, layout, header.labels, len(ids.distinct), reading.remarks)
    reading.remarks += fit.check_nodes(frames, edges, ids, known, layout, header.kb is not None)

    reading.directed = graph.directed and edge_roles.is_directed(edges, layout)
    edge_rows, origin = edge_frames.read_edges(edges, ids, layout, reading)
    node_rows = node_frames.read_nodes(frames, ids, edge_rows, known, layout, header, reading)
    doubtful = _doubtful(frames, known, node_rows, header)
    kinds = _kinds(frames, ids, node_rows, layout)

    parts = [_Part()]
    if "task" in edges:
        parts = list(_split(edges, origin, frames, node_rows, edge_rows, layout))
        if header.kb is None:
            reading.remarks.append(Message("each task is labelled by itself.", "To let them share memory, pass {kb}."))
    reading.tasks, distinct = len(parts), ids.distinct
    last = sum(map(len, tables)) if graph.leads else 0

    def tasks() -> Iterator[tuple[str | None, TaskArrays | InputError]]:
        for part in parts:
            nodes = node_rows if part.nodes is None else node_rows.take(part.nodes)
            links = edge_rows if part.edges is None else edge_rows.take(part.edges)
            used, node, source, target = in_order_of_use(nodes.node, links.source, links.target, last)
            nodes, links = (
                dataclasses.replace(nodes, node=node),
                dataclasses.replace(links, source=source, target=target),
            )
            try:
                named = header.model_copy(update={"id": checked_name(part.id, "its id")}) if part.id else header
                more = {"aliases": part.aliases, "doubtful": doubtful}
                yield (
                    part.id,
                    assemble(named, arrays.take(distinct, used), nodes, links, kinds and kinds.take(used), **more),
                )
            except InputError as error:
                yield part.id, error

    return Normalised(reading, tasks())


def _tidied(header: Header) -> Header:
    """With its labels and relations spelt as those in cells are."""
    rank, changes = header.options.rank, dict[str, object]()
    if header.labels and (labels := list(map(tidy, header.labels))) != header.labels:
        changes["labels"] = [checked_name(label, "a label") for label in labels]
    if rank and tidy(rank) != rank:
        changes["options"] = header.options.model_copy(update={"rank": tidy(rank)})
    if header.relations:
        changes["relations"] = {
            tidy(name): relation.model_copy(
                update={
                    end: {tidy(given): {tidy(label): p for label, p in row.items()} for given, row in table.items()}
                    for end, table in relation
                }
            )
            for name, relation in header.relations.items()
        }
    return header.model_copy(update=changes) if changes else header


def _check_named(edges: Frame, frames: Sequence[Frame], layout: Layout, reading: Reading) -> None:
    """A misspelt name would let in the very column that the user meant to keep out."""
    for name in (*layout.ignore, *layout.use):
        if not any(frame.called([name]) for frame in (edges, *frames)):
            headers = ", ".join(dict.fromkeys(header for frame in (edges, *frames) for header in frame.headers))
            cause = f"there is no column {name!r}, only {headers:.300}."
            # One task of a stream may lack an attribute that others have.
            if not edges.keyed:
                raise InputError(cause, "Check {ignore} and {use}.")
            reading.remarks.append(Message(cause, "Check {ignore} and {use}."))


def _doubtful(frames: Sequence[Frame], known: known_labels.Known, nodes: NodeRows, header: Header) -> tuple[str, ...]:
    """Labels that may mean "unknown". A knowledge base can settle them; without one they are refused now."""
    names = known.labels.names if header.labels is None else ()
    doubtful = tuple(name for name in names if markers.is_doubtful(name) and name not in nodes.prior)
    if header.kb is not None:
        return doubtful
    for name in markers.unsettled(doubtful, [*names, *nodes.prior]):
        known_labels.refuse(frames, known, name, markers.LABEL_FAULT, markers.LABEL_FIX)
    return ()


def _kinds(frames: Sequence[Frame], ids: Ids, nodes: NodeRows, layout: Layout) -> Column | None:
    if not any("kind" in frame for frame in frames):
        return ids.kinds
    if ids.kinds:
        raise InputError("links give the nodes their kinds.", "With {link}, leave out {kind_column}.")
    given = node_frames.names_in(frames, "kind", layout)
    kinds = Column.coded("kind", "category", arrays.text_column(given.names), given.codes)
    return next(iter(by_node(Columns((kinds,)), ids.distinct, nodes.node).named), None)


def _split(
    frame: Frame, origin: Array | None, frames: Sequence[Frame], nodes: NodeRows, edges: EdgeRows, layout: Layout
) -> Iterator[_Part]:
    """`origin` is the frame's row for each edge, if they differ."""
    tasks = ordering.task_ids(frame, layout)
    if not tasks.names:
        raise InputError(f"{frame.name}: it has no rows, so there is no task in it.")
    order, days = ordering.natural_order(frame, tasks, layout)
    aliases, of_edge = ordering.aliases(frame, tasks, days), tasks.codes if origin is None else tasks.codes[origin]
    of_node = np.concatenate([np.empty(0, np.int32), *(_tasks_of(table, tasks, days, layout) for table in frames)])
    by_task = np.argsort(of_edge, kind="stable")
    starts = np.searchsorted(of_edge[by_task], np.arange(len(tasks.names) + 1))
    for k in order:
        if len(rows := by_task[starts[k] : starts[k + 1]]) or (of_node == k).any():
            linked = np.isin(nodes.node, np.append(edges.source[rows], edges.target[rows]))
            yield _Part(
                tasks.names[k], aliases[k], np.flatnonzero(np.where(of_node == NONE, linked, of_node == k)), rows
            )


def _tasks_of(frame: Frame, tasks: Categories, days: list[float] | None, layout: Layout) -> Array:
    """Each row's task; or NONE, for every task whose edges have its node."""
    if "task" not in frame:
        return np.full(len(frame), NONE, np.int32)
    own = ordering.task_ids(frame, layout)
    found = arrays.positions(own.names, tasks.names)
    if days and (found == NONE).any() and (own_days := ordering.natural_order(frame, own, layout)[1]):
        found = arrays.positions(list(map(str, own_days)), list(map(str, days)))
    found = found[own.codes]
    frame.refuse(found == NONE, frame.at["task"], "which no edge has. Correct it.")
    return found
