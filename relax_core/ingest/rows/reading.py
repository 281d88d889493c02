"""From the frames of rows, of their related tables and of their labels to a task."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from relax_core.errors import InputError, Message
from relax_core.ingest.frames import markers
from relax_core.ingest.frames.frame import Frame, RowFrames
from relax_core.ingest.frames.headers import plain
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.ids import matching
from relax_core.ingest.ids.identity import identified
from relax_core.ingest.roles.node_roles import NAME_THE_LABEL
from relax_core.ingest.rows import columns, describing, labels, roles, tables
from relax_core.ingest.rows.keys import Keys, read_keys
from relax_core.ingest.rows.roles import Table
from relax_core.ingest.rows.schema import RowSchema, RowTableSchema
from relax_core.ingest.time import durations, periods
from relax_core.ingest.values import leakage
from relax_core.ingest.values.reading import Reading, listed
from relax_core.ingest.values.screening import Screened, screen
from relax_core.task import limits
from relax_core.task.arrays import NONE, Array
from relax_core.task.dated import DatedLabels
from relax_core.task.raw import InputOptions
from relax_core.task.row_tables import RowData, RowTable
from relax_core.task.schema import Header
from relax_core.task.task import NO_EDGES, TaskArrays

_ROLE_OPTIONS = {"id": "id_column", "time": "time_column", "label": "label_column", "known from": "known_from_column"}
_BY_CHANCE = 0.01
NO_ROWS = Frame("rows", [], [], lambda _: "rows", keyed=True)


def read_rows(given: RowFrames, more: Sequence[Frame], layout: Layout, header: Header) -> tuple[Reading, TaskArrays]:
    """`more` are tables of labels."""
    header.check()
    schema = layout.schema
    assert schema is None or isinstance(schema, RowSchema)
    layout, reading, notes = schema.completed(layout) if schema else layout, Reading(), list[str]()
    delay = _delay(layout, header)
    layout, rows, related, labelled = arranged(given, more, layout, header, notes)
    frames = [rows.frame, *labelled]
    for frame in labelled:
        filled = [frame.headers[at] for at in frame.spare() if frame.columns[at].null_count() < len(frame)]
        notes += roles.notes_on_unused(filled) if frame.keyed else ()
    all_frames, before = [*frames, *(each.frame for each in related)], schema or layout.earlier
    for frame in all_frames:
        reading.remarks += frame.remarks
        frame.trained_order = before.options.order_of_times if isinstance(before, RowSchema) else None

    keys = [_ids(frame, layout, reading.remarks) for frame in frames]
    stated, node = labels.read_labels(frames, keys, layout, header, reading.remarks)
    ids, of_row = keys[0]
    del keys
    limits.check_shape(len(ids), len(stated.labels))
    limits.check_length(max(stated.labels, key=len, default=""), limits.LABEL_LENGTH, "a label")
    _check_matched(labelled, stated, node, ids, header)
    known, since = labels.latest(stated, node, len(ids))
    del node

    everything = [rows, *related]
    asked = dataclasses.replace(layout, use=()) if schema else layout
    leakage.withhold_labels(NO_ROWS, all_frames, stated.labels, asked)
    rows.frame.release(["label", "known from", "blocked"], but=["id"])
    options, read, left_out = _options(layout, frames), list[RowTable](), dict[str, tuple[str, ...]]()
    for table in everything:
        trained = schema and schema.table(table.name)
        if trained:
            screened = columns.read_as(trained.columns, table, layout, options, notes)
        else:
            screened = _inferred(table, layout, options, notes, of_row, known)
        if not (trained or table.name or layout.time_column):  # With times, the result's notes name such columns.
            reading.remarks += leakage.remarks(table.frame, screened.columns, known[of_row])
        timed = trained.timed if trained else "time" in table.frame or bool(not table.name and layout.time_column)
        found = tables.read_table(table, screened, timed, layout, reading.remarks)
        reading.frames += [describing.of_table(table, found, screened, rows)] if table.frame.columns else []
        if not table.name:  # The other tables may serve several inputs.
            rows.frame.release(rows.frame.at, but=["id"] * (len(ids) < len(of_row)))
        read.append(tables.in_order(found) if table.name else _by_node(found, table.frame, of_row, len(ids)))
        left_out[table.name] = tuple(screened.left_out)
        del found, screened

    own = read[0]
    data = RowData(own.time, own.links, tuple(read[1:]), stated, delay, labels.otherwise_of(layout))
    own_kinds = tuple(link.kind for link in rows.links if rows.position(link) == rows.frame.at.get("id", NONE))
    options = dataclasses.replace(
        options,
        own_kinds=schema.options.own_kinds if schema else own_kinds,
        left_out_of_nodes=left_out.pop(""),
        left_out_of_tables=left_out,
    )
    order = of_row if len(of_row) == len(ids) else of_row[np.sort(np.unique(of_row, return_index=True)[1])]
    task = TaskArrays(
        *("", header, "", ids, order, stated.labels, known, None, (), NO_EDGES),
        columns=own.columns,
        doubtful=_doubtful(stated, data.otherwise, header),
        since=since,
        input_options=options,
        row_data=data,
        notes=tuple(notes),
    )
    if header.kb is None:
        markers.check_doubtful(task, ())
    reading.frames[1:1] = map(describing.of_labels, labelled)
    reading.remarks += describing.remarks(everything, read) if schema is None else ()
    reading.nodes, reading.timing = len(ids), describing.timing(data)
    reading.known = int(np.count_nonzero(stated.label != NONE))
    reading.labels = [stated.labels[k] for k in np.flatnonzero(np.bincount(stated.label + 1)[1:])]
    return reading, identified(task)


def arranged(
    given: RowFrames, more: Sequence[Frame], layout: Layout, header: Header, notes: list[str]
) -> tuple[Layout, Table, list[Table], list[Frame]]:
    """The rows, the related tables and the labels, each with its roles; and the layout, with the rows' own headers."""
    schema = layout.schema if isinstance(layout.schema, RowSchema) else None
    rows, related, labelled = _with_roles(given, more, layout, schema, notes)
    layout = _by_header(layout, rows.frame)
    _check_frames(rows.frame, related, labelled, layout, header)
    return layout, rows, related, labelled


def _delay(layout: Layout, header: Header) -> int | None:
    if header.options.only or header.relations:
        raise InputError("rows have no kinds and no relations.", "Leave out {only} and the relations.")
    if not layout.time_column and (layout.delay is not None or layout.otherwise is not None):
        cause = "a delay is counted from each row's time, and the rows have none."
        raise InputError(cause, "Pass {time_column}, or leave out {delay} and {otherwise}.")
    if layout.otherwise is not None and layout.delay is None:
        cause = f"it is not said how long a row waits for a label before it counts as {layout.otherwise!r:.60}."
        raise InputError(cause, "With {otherwise}, pass a delay such as {delay:7d}.")
    return None if layout.delay is None else durations.delay(layout.delay)


def _with_roles(
    given: RowFrames, more: Sequence[Frame], layout: Layout, schema: RowSchema | None, notes: list[str]
) -> tuple[Table, list[Table], list[Frame]]:
    links, labelled = roles.links_of(layout), [*given.labels, *more]
    rows = roles.of_rows(given.rows, layout, links, bool(labelled))
    layout, links = _by_header(layout, rows.frame), roles.by_header(links, rows.frame)
    if (schema or layout.earlier) and roles.has_only_labels(rows):
        rows, labelled = rows._replace(frame=NO_ROWS), [rows.frame, *labelled]
    if layout.trained and not links:
        raise InputError("the model was trained on a graph, and not on rows.", "Give it nodes and edges.")
    if schema is None:
        # An empty list in JSON has no columns.
        named = sorted(name for name, frame in given.related.items() if frame.columns)
        related = [roles.of_related(name, given.related[name], layout, links) for name in named]
        if rows.frame.columns:
            roles.check_links(rows, related, links)
        elif not links:
            raise InputError("there are no rows, and no link.", "Give the task some rows, and {link}.")
    else:
        rows, related = _with_links(rows, schema.rows, notes), _related_as_trained(given.related, layout, schema, notes)
    return rows, related, [roles.of_labels(frame, layout) for frame in labelled]


def _related_as_trained(given: Mapping[str, Frame], layout: Layout, schema: RowSchema, notes: list[str]) -> list[Table]:
    found, names = dict[str, Table](), {plain(name): name for name in schema.related}
    for called, frame in given.items():
        if (name := called if called in schema.related else names.get(plain(called))) is None or name in found:
            has = f"Its tables are: {listed(schema.related)}." if schema.related else "It has no related table."
            fix = "A table is named by its file, without the extension. Rename it, or leave it out."
            raise InputError(f"{frame.name}: the model has no other table {called!r:.60}. {has}", fix)
        trained = schema.related[name]
        table = roles.of_related(name, frame, layout, trained.links)
        if len(table.frame) and not table.links:
            table.frame.lacks(trained.links[0].column, "The model joins this table by it.")
        if len(table.frame) and trained.timed and "time" not in table.frame:
            table.frame.lacks(layout.time_column or "time", "The model reads this table as a history.")
        found[name] = _with_links(table, trained, notes)
    return [found[name] for name in sorted(found)]


def _with_links(table: Table, trained: RowTableSchema, notes: list[str]) -> Table:
    """With all those of training. JSON may leave out one that is empty."""
    missing = [link.column for link in trained.links if link not in table.links]
    if missing and len(table.frame) and not table.frame.keyed:
        notes.append(f"{table.name or 'the rows'}: the link {listed(missing)} is missing, and is taken as empty.")
    return table._replace(links=trained.links)


def _by_header(layout: Layout, rows: Frame) -> Layout:
    """The other tables have the rows' headers for the id and the time, and not their numbers."""
    found = {_ROLE_OPTIONS[role]: rows.headers[rows.at[role]] for role in ("id", "time") if role in rows}
    return dataclasses.replace(layout, **found)  # type: ignore[arg-type]


def _check_frames(
    rows: Frame, related: Sequence[Table], labelled: Sequence[Frame], layout: Layout, header: Header
) -> None:
    frames = [rows, *labelled]
    everything = [*frames, *(table.frame for table in related)]
    if not any(map(len, everything)) and layout.schema is None:
        raise InputError(f"{rows.name}: it has no rows, so there is no task in it.")
    if len(rows) and layout.time_column and "time" not in rows:
        rows.lacks(layout.time_column, "Give each row its time, or check {time_column}.")
    if len(rows) and "id" not in rows:
        if layout.id_column and not (layout.schema and not header.learn):
            rows.lacks(layout.id_column, "Give each row an id, or check {id_column}.")
        if header.kb and not layout.time_column:
            rows.lacks("id", "With no time, a knowledge base knows a row by it. Name the column with {id_column}.")
        if labelled or (header.kb and header.learn):
            why = "Labels find their rows by it." if labelled else "A row that is remembered needs one, to count once."
            rows.lacks("id", f"{why} Name the column with {{id_column}}.")
    if layout.schema:
        return
    for role in ("label", "known from"):
        if (name := getattr(layout, _ROLE_OPTIONS[role])) and not any(frame.called([name]) for frame in frames):
            frames[-1].lacks(name)
    if header.kb is None and not any("label" in frame for frame in frames):
        rows.lacks("label", f"{NAME_THE_LABEL} Or give labels by id in {{nodes}}.")
    for name in (*layout.ignore, *layout.use):
        if not rows.keyed and not any(frame.called([name]) for frame in everything):
            rows.lacks(name, "Check {ignore} and {use}.")


def _ids(frame: Frame, layout: Layout, remarks: list[Message]) -> Keys:
    """Rows that have no id are "row 1" and so on, since a bare number could be the id of a stored row."""
    if "id" not in frame:
        numbers = dataclasses.replace(frame, headers=["id"], columns=[pl.Series(np.arange(1, len(frame) + 1))])
        found = read_keys(numbers, 0, layout, remarks, needed=True)
        return found._replace(distinct=("row " + found.distinct).alias("id"))
    found = read_keys(frame, frame.at["id"], layout, remarks, needed=True)
    if len(frame) > 1:
        matching.check_sums(frame, found.distinct[int(found.codes[-1])], layout)
    return found


def _check_matched(labelled: Sequence[Frame], stated: DatedLabels, node: Array, ids: pl.Series, header: Header) -> None:
    """With a knowledge base, the labels may all be for earlier rows."""
    if header.kb is None and labelled and len(ids) and len(stated) and (node == NONE).all():
        raise InputError(
            f"{labelled[0].name}: none of its ids, such as {stated.ids[0]!r}, is that of a row, such as {ids[0]!r}.",
            "Spell them alike, or name the right column with {id_column}.",
        )


def _inferred(
    table: Table, layout: Layout, options: InputOptions, notes: list[str], of_row: Array, known: Array
) -> Screened:
    """A column that the knowledge base has is read as before, since a day's few rows may suggest otherwise."""
    frame, before = table.frame, Screened([], {}, [], [], [], [])
    if isinstance(layout.earlier, RowSchema) and (earlier := layout.earlier.table(table.name)):
        stored, frame = columns.split(earlier.columns, frame)
        before = columns.read_as(earlier.columns, table._replace(frame=stored), layout, options, notes)
    found = screen(frame, layout, False) if table.name else _screened(frame, layout, of_row, known != NONE)
    return found._replace(columns=before.columns + found.columns, left_out=before.left_out | found.left_out)


def _screened(frame: Frame, layout: Layout, of_row: Array, known: Array) -> Screened:
    """Few rows may lack a label, and then a sparse column is empty in all of them by chance."""
    found, labelled = screen(frame, layout, False, of_row, known), np.count_nonzero(known[of_row])
    for column in found.known_only:
        if (1 - np.count_nonzero(column.filled()) / labelled) ** (len(frame) - labelled) > _BY_CHANCE:
            found.columns.append(column)
            del found.left_out[column.name]
    return found


def _by_node(table: RowTable, frame: Frame, of_row: Array, count: int) -> RowTable:
    """A row that is listed twice must be the same both times."""
    first = np.empty(count, np.int32)
    first[of_row[::-1]] = np.arange(len(of_row) - 1, -1, -1, dtype=np.int32)
    if count < len(of_row):
        headers = [*["its time"] * (table.time is not None), *(each.name for each in table.named())]
        for name, values in zip(headers, table.arrays(), strict=True):
            bits = values.view(f"i{values.itemsize}")  # so that a gap equals a gap
            fault = f"as in an earlier row, which differs from it in {name:.60}."
            fix = "Give each row an id of its own, or name another column with {id_column}."
            frame.refuse(bits != bits[first[of_row]], frame.at["id"], fault, fix)
    return tables.reordered(table, first)


def _options(layout: Layout, frames: Sequence[Frame]) -> InputOptions:
    """The first frame that has a role gives its header."""
    found = {
        option: frame.headers[frame.at[role]]
        for frame in reversed(frames)
        for role, option in _ROLE_OPTIONS.items()
        if role in frame
    }
    found |= {"time_column": layout.time_column} if layout.time_column else {}
    return InputOptions(
        *(layout.unknown, layout.decimal, layout.dates, layout.time_zone, found),
        rows_name=re.split(r"[/\\]", frames[0].name)[-1].partition(".")[0],
        order_of_times=periods.order_of_times(frames[0], layout),
        ids=layout.ids,
        time_unit=layout.time_unit,
    )


def _doubtful(stated: DatedLabels, otherwise: str | None, header: Header) -> tuple[str, ...]:
    """Labels that may mean "unknown"."""
    names = stated.labels if header.labels is None else ()
    return tuple(name for name in names if markers.is_doubtful(name) and name != otherwise)
