"""From frames to tasks. Every format comes through here, so no rule depends on the format."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.errors import InputError, Message
from relax_core.ingest import edge_frames, node_frames, raw_tables
from relax_core.ingest.assemble import assemble, by_node
from relax_core.ingest.frames import markers
from relax_core.ingest.frames.cells import tidy
from relax_core.ingest.frames.frame import Frame, GraphFrames, RowFrames
from relax_core.ingest.frames.interning import in_order_of_use
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.frames.parsed import NodeRows
from relax_core.ingest.ids import empty_rows, matching
from relax_core.ingest.ids.numbering import IdColumn, NodeIds, by_attribute, read_ids
from relax_core.ingest.roles import edge_roles, node_roles, trained_roles
from relax_core.ingest.time import label_dates, periods
from relax_core.ingest.time.label_dates import LabelHistory
from relax_core.ingest.time.splitting import TaskRows, by_column, by_period
from relax_core.ingest.values import known_labels, leakage
from relax_core.ingest.values.reading import Reading
from relax_core.task import arrays
from relax_core.task.arrays import Array
from relax_core.task.columns import Column, Columns
from relax_core.task.dated import UNDATED
from relax_core.task.raw import InputOptions
from relax_core.task.schema import Header, checked_name
from relax_core.task.task import TaskArrays
from relax_core.task.times import milliseconds, moment


class Normalised(NamedTuple):
    reading: Reading
    # One task, or one for each value of the task column, with that value. A bad one comes as its error.
    tasks: Iterator[tuple[str | None, TaskArrays | InputError]]

    def only(self) -> TaskArrays:
        [(_, task)] = self.tasks
        if isinstance(task, InputError):
            raise task
        return task


def normalise(graph: GraphFrames | RowFrames, tables: Sequence[Frame], layout: Layout, header: Header) -> Normalised:
    """`tables` are more frames of nodes, joined to the graph by id."""
    header, reading = _tidied(header), Reading()
    periods.check_time(header.time)
    if isinstance(graph, RowFrames):
        from relax_core.ingest.rows.as_graph import as_graph
        from relax_core.ingest.rows.reading import read_rows

        # The user's options take the place of a task's own keys.
        own = {name: value for name, value in graph.roles.items() if getattr(layout, name) in (None, ())}
        reading, rows = read_rows(graph, tables, dataclasses.replace(layout, rows=True, **own), header)
        if rows.row_data and rows.row_data.time is None:
            rows = as_graph(rows, is_later=layout.schema is not None)
        return Normalised(reading, iter([(None, rows)]))
    layout = trained_roles.applied(layout, graph.edges, [*([] if graph.nodes is None else [graph.nodes]), *tables])
    edges = edge_roles.find_roles(matching.with_header(graph.edges, edge_roles.wanted(layout)), layout)
    graph = by_attribute(graph._replace(edges=edges), layout)
    tables = [matching.with_header(table, node_roles.wanted(layout)) for table in tables]
    edges = graph.edges
    frames = [*([graph.nodes] if graph.nodes is not None else []), *tables]
    # No model answers a period.
    for_model = header.kb is not None and "time" not in edges and raw_tables.is_small([edges, *frames])
    frames = node_roles.find_roles(frames, layout, header.labels, for_model)
    _check_named(edges, frames, layout, reading)
    reading.remarks += [remark for frame in (edges, *frames) for remark in frame.remarks]

    frames = [empty_rows.with_ids(frame, reading.remarks) for frame in frames]
    listed = [IdColumn(frame, frame.at["id"], node_roles.kind_of(frame, layout)) for frame in frames]
    ids = read_ids(listed, edge_frames.ends(edges, layout), layout, reading.remarks)
    matching.check_first_edge(edges, [end.at for end in edge_frames.ends(edges, layout)], ids)
    edges, ids = empty_rows.with_ends(edges, ids, layout, reading.remarks)
    known = known_labels.read_known(frames, layout, header.labels, len(ids.distinct), reading.remarks)
    leakage.withhold_labels(edges, frames, known.labels.names, layout)
    reading.remarks += matching.check_nodes(frames, edges, ids, known, layout, header.kb is not None)

    reading.directed = graph.directed and edge_roles.is_directed(edges, layout)
    edge_rows, origin = edge_frames.read_edges(edges, ids, layout, reading, for_model)
    node_rows, known_only = node_frames.read_nodes(frames, ids, edge_rows, known, layout, header, reading, for_model)
    options, doubts = _options(layout, reading), tuple(reading.doubts)
    doubtful = _doubtful(frames, known, node_rows, header)
    kinds = _kinds(frames, ids, node_rows, layout)

    parts, dated = [TaskRows()], _label_history(frames, edges, node_rows, ids, kinds, layout, header)
    if "task" in edges:
        parts = list(by_column(edges, origin, frames, node_rows, edge_rows, layout))
    elif "time" in edges:
        parts = list(by_period(edges, origin, node_rows, edge_rows, layout))
    if ("task" in edges or "time" in edges) and header.kb is None:
        reading.remarks.append(Message("each task is labelled by itself.", "To let them share memory, pass {kb}."))
    if dated and len(parts) > 1 and len(dated.history.since) and (dated.history.since <= UNDATED).all():
        reading.remarks.append(Message("the labels have no dates (known_from), so every period knows them all."))
    reading.tasks, distinct = len(parts), ids.distinct
    last = sum(map(len, frames[len(frames) - len(tables) :])) if graph.nodes_first else 0

    def task(part: TaskRows) -> TaskArrays:
        nodes, absent, named = node_rows, None, header
        if part.id:
            timed = {} if part.time is None else {"time": moment(part.time)}
            named = header.model_copy(update={"id": checked_name(part.id, "its id"), **timed})
        links = edge_rows if part.edges is None else edge_rows.take(part.edges)
        if dated:
            nodes, known, of_node = dated.by(milliseconds(named.time or datetime.now(UTC)))
            if part.time is not None:
                absent = known.take(np.flatnonzero(~np.isin(of_node, np.append(links.source, links.target))))
        nodes = nodes if part.nodes is None else nodes.take(part.nodes)
        # A period's order comes from its edges alone. That of a node table could leak later labels.
        after = last if part.time is None else len(nodes.node)
        used, node, source, target = in_order_of_use(nodes.node, links.source, links.target, after)
        found = assemble(
            named,
            arrays.take(distinct, used),
            dataclasses.replace(nodes, node=node),
            dataclasses.replace(links, source=source, target=target),
            kinds and kinds.take(used),
            aliases=part.aliases,
            doubtful=doubtful,
            absent=absent,
            history=dated.history if dated else None,
            options=options,
            doubts=doubts,
        )
        if part.time is not None:
            found = dataclasses.replace(found, start=part.start, rows=len(source))
        if known_only:
            columns = known_only if part.nodes is None else known_only.take(part.nodes)
            return dataclasses.replace(found, known_only=_agreed(columns, found.ids, found.order[node]))
        return found

    def tasks() -> Iterator[tuple[str | None, TaskArrays | InputError]]:
        for part in parts:
            try:
                yield part.id, task(part)
            except InputError as error:
                yield part.id, error

    return Normalised(reading, tasks())


def _options(layout: Layout, reading: Reading) -> InputOptions:
    edges, *nodes = reading.frames
    roles = {
        option: frame.roles[role]
        for frame in reading.frames
        for role, option in (trained_roles.OF_EDGES | trained_roles.OF_NODES).items()
        # Ids and ends that were found by their usual names will be found so again.
        if role in frame.roles
        and frame.has_header
        and (getattr(layout, option) or role not in ("id", "source", "target"))
    }
    kinds = tuple(sorted({end.kind for link in edge_roles.links(layout) for end in link}))
    left_out = tuple(dict.fromkeys(name for frame in nodes for name in frame.left_out)), tuple(edges.left_out)
    with_gaps = tuple(name for frame in nodes for name in frame.with_gaps)
    return InputOptions(
        layout.unknown, layout.decimal, layout.dates, layout.time_zone, roles, kinds, *left_out, with_gaps, layout.link
    )


def _agreed(columns: Columns, ids: pl.Series, node: Array) -> Columns:
    """By node, without those in which a node's rows differ. Labelling does not use them, so they cannot stop it."""
    found = list[Column]()
    for column in columns.named:
        with suppress(InputError):
            found += by_node(Columns((column,)), ids, node).named
    return Columns(tuple(found))


def _label_history(
    frames: Sequence[Frame],
    edges: Frame,
    nodes: NodeRows,
    ids: NodeIds,
    kinds: Column | None,
    layout: Layout,
    header: Header,
) -> LabelHistory | None:
    """None if every task knows all the labels."""
    if "time" in edges and header.time:
        raise InputError("each period has its own time.", "With {every}, leave out {time}.")
    if "time" not in edges and not any(label_dates.ROLE in frame for frame in frames):
        return None
    since = label_dates.read_since(frames, layout)
    if "task" in edges and (since > UNDATED).any():
        raise InputError(
            "the labels have dates, and the tasks have none, so each would know labels from its future.",
            "In place of {task_column}, pass {time_column} and {every}; or pass {ignore:known_from}.",
        )
    return None if "task" in edges else LabelHistory(nodes, since, ids.distinct, kinds)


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


def _doubtful(
    frames: Sequence[Frame], known: known_labels.LabelColumn, nodes: NodeRows, header: Header
) -> tuple[str, ...]:
    """Labels that may mean "unknown". A knowledge base can settle them; without one they are refused now."""
    names = known.labels.names if header.labels is None else ()
    doubtful = tuple(name for name in names if markers.is_doubtful(name) and name not in nodes.prior)
    if header.kb is not None:
        return doubtful
    for name in markers.unsettled(doubtful, [*names, *nodes.prior]):
        known_labels.refuse(frames, known, name, markers.LABEL_FAULT, markers.LABEL_FIX)
    return ()


def _kinds(frames: Sequence[Frame], ids: NodeIds, nodes: NodeRows, layout: Layout) -> Column | None:
    if not any("kind" in frame for frame in frames):
        return ids.kinds
    if ids.kinds:
        raise InputError("links give the nodes their kinds.", "With {link}, leave out {kind_column}.")
    given = node_frames.names_in(frames, "kind", layout)
    kinds = Column.coded("kind", "category", arrays.text_column(given.names), given.codes)
    return next(iter(by_node(Columns((kinds,)), ids.distinct, nodes.node).named), None)
