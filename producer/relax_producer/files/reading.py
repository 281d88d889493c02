"""Reads tasks from files and frames. A bad task is handed on as its error, so a stream goes on."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from relax_core.errors import InputError
from relax_core.ingest import attributes
from relax_core.ingest.frames.frame import Frame, GraphFrames, RowFrames
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.normalise import normalise
from relax_core.ingest.roles import node_roles, trained_roles
from relax_core.stores.base import Store
from relax_core.task import limits
from relax_core.task.schema import Header, Task, checked_name
from relax_core.task.task import TaskArrays
from relax_producer.common.frames import DataFrame, frame_of, frame_of_rows
from relax_producer.common.reporting import InputReporter
from relax_producer.common.scoring import TrainedLayouts
from relax_producer.files.access.sources import FileName, refuse_address, stem
from relax_producer.files.graph_sources import read_graphs, read_rows, refuse_format
from relax_producer.files.json_tasks import JsonStream
from relax_producer.files.tables.formats import read_frame

Input = FileName | JsonStream | DataFrame | Task | Mapping[str, Any]
Related = Sequence[FileName] | Mapping[str, FileName | DataFrame]
Placed = tuple[str, TaskArrays | InputError]


def read_placed(
    inputs: Sequence[Input],
    nodes: Sequence[FileName | DataFrame],
    layout: Layout,
    overrides: Mapping[str, Any],
    reporter: InputReporter,
    related: Related = (),
    store: Store | None = None,
) -> Iterator[Placed]:
    """Each task with its place. `overrides` take the place of a task's own keys.

    A task that is to be scored is read with the roles that its model in `store` was trained with.
    """
    header, layouts = Header.parse(overrides), TrainedLayouts(store, layout)
    layout = layouts.of(header, needed=True)
    named = _by_name(related)
    for given in (*inputs, *nodes, *named.values()):
        if isinstance(given, str | os.PathLike):
            refuse_address(os.fspath(given))
    if named and not layout.of_rows:
        raise InputError("a related table belongs to rows.", "With {table}, pass {rows}. A node table goes in {nodes}.")
    tables = [_table(table, "nodes", trained_roles.with_links(layout)) for table in nodes]
    others = {name: _table(table, name, layout) for name, table in named.items()}
    tasks = itertools.chain.from_iterable(
        _tasks(each, tables, others, layouts, overrides, reporter, len(inputs) == 1) for each in inputs
    )
    if header.id is None:
        return tasks
    if layout.task_column or layout.every or len(first := list(itertools.islice(tasks, 2))) > 1:
        raise InputError("there are several tasks,", "and {id} names one. Give each its own id in the file.")
    return iter(first)


def same_name(table: str) -> InputError:
    return InputError(f"two related tables are called {table!r}, after their files. Rename one, or join them.")


def _by_name(related: Related) -> Mapping[str, FileName | DataFrame]:
    if isinstance(related, Mapping):
        return {checked_name(name, "a table's name"): table for name, table in related.items()}
    found = dict[str, FileName]()
    for file in related:
        if not isinstance(file, str | os.PathLike):
            raise InputError("a related table needs a name. Give frames in a dict, as in tables={'cards': frame}.")
        if found.setdefault(name := stem(os.fspath(file)), file) != file:
            raise same_name(name)
    return found


def _table(table: FileName | DataFrame, called: str, layout: Layout) -> Frame:
    if not isinstance(table, str | os.PathLike):
        return (frame_of_rows if layout.of_rows else frame_of)(table, called)
    if layout.of_rows:
        return read_rows(os.fspath(table), layout)
    refuse_format(name := os.fspath(table))
    return read_frame(name, layout, node_roles.wanted(layout))


def _graphs(
    given: Input, layout: Layout, overrides: Mapping[str, Any], has_tables: bool
) -> Iterator[tuple[str, tuple[GraphFrames | RowFrames, Header] | InputError]]:
    if isinstance(given, JsonStream):
        yield from read_graphs(given, layout, overrides, False)
    elif isinstance(given, str | os.PathLike):
        tabular = bool(has_tables or layout.rows or layout.link or layout.task_column or layout.every or layout.source)
        yield from read_graphs(os.fspath(given), layout, overrides, tabular)
    elif isinstance(given, Task | Mapping):
        yield "", attributes.read_task(given, overrides, layout.of_rows)
    elif layout.of_rows:
        yield "rows", (RowFrames(frame_of_rows(given, "rows")), Header.parse(overrides))
    else:
        yield "edges", (GraphFrames(frame_of(given, "edges")), Header.parse(overrides))


def _tasks(
    given: Input,
    tables: list[Frame],
    related: dict[str, Frame],
    layouts: TrainedLayouts,
    overrides: Mapping[str, Any],
    reporter: InputReporter,
    alone: bool,
) -> Iterator[Placed]:
    graphs = _graphs(given, layouts.of(Header.parse(overrides)), overrides, bool(tables))
    name = str(given) if isinstance(given, str | os.PathLike) else ""
    try:
        for place, graph in graphs:
            if isinstance(graph, InputError):
                yield place, graph
                continue
            frames, header = graph
            if isinstance(frames, RowFrames):
                frames = frames._replace(related={**frames.related, **related})
            keyed = (frames.rows if isinstance(frames, RowFrames) else frames.edges).keyed
            try:
                reading, tasks = normalise(frames, tables, layouts.for_frames(frames, header), header)
            except InputError as error:
                yield place, error.at(place) if keyed else error
                continue
            if alone and isinstance(frames, RowFrames) and not keyed:  # No other task will need them.
                tables.clear()
                related.clear()
            del graph, frames  # Their text is most of the memory in use.
            reporter.read(place, reading)
            for task_id, task in tasks:
                at = place if task_id is None else f"{place}, task {task_id}"
                if isinstance(task, InputError):
                    yield at, task.at(" with ".join([at, *(table.name for table in tables)]))
                else:
                    reporter.warn_of_similar_ids(at, task)
                    yield at, task
    except InputError as error:
        yield name, error
    except MemoryError:
        yield name, limits.out_of_memory().at(name)
    reporter.sum_up()
