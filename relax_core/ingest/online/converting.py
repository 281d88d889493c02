"""Between the plain form of rows and their arrays."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from relax_core.ingest.frames.headers import plain
from relax_core.ingest.online.plain import PlainLabel, PlainRow, PlainTask
from relax_core.ingest.rows.schema import RowTableSchema
from relax_core.task.arrays import NONE
from relax_core.task.columns import Column, Columns, ColumnType, Notation
from relax_core.task.row_tables import Link, RowTable
from relax_core.task.task import TaskArrays


def plain_of(task: TaskArrays) -> PlainTask:
    """Of a task of timed rows. A related table that has no rows is left out."""
    data = task.row_data
    assert data
    rows = rows_of(RowTable("", len(task.ids), data.time, data.links, task.columns), task.ids.to_list())
    related = {table.name: by_content(rows_of(table, [""] * table.count)) for table in data.related if table.count}
    stated, names = data.labels, [*data.labels.labels, None]
    labels = map(PlainLabel, stated.ids.to_list(), stated.since.tolist(), (names[k] for k in stated.label.tolist()))
    return PlainTask(task.header, [rows[k] for k in task.order.tolist()], related, list(labels), list(task.notes), [])


def rows_of(table: RowTable, ids: Sequence[str]) -> list[PlainRow]:
    times = [None] * table.count if table.time is None else table.time.tolist()
    links = _by_row([link.values for link in table.links], table.count)
    return list(map(PlainRow, ids, times, links, _by_row(table.columns.named, table.count)))


def by_content(rows: list[PlainRow]) -> list[PlainRow]:
    """A related table's rows by time and then by content, so that nothing depends on the input's order."""
    return sorted(rows, key=lambda row: (row.time or 0, sorted(row.links.items()), sorted(row.cells.items())))


def table_of(name: str, rows: Sequence[PlainRow], schema: RowTableSchema) -> RowTable:
    """In the order of `rows`."""
    time = np.array([row.time for row in rows], np.int64) if schema.timed else None
    links = tuple(
        Link(kind, Column.of_texts(column, "category", [row.links.get(column) for row in rows]))
        for column, kind in schema.links
    )
    columns = columns_of(rows, ((each.name, each.type, each.notation) for each in schema.columns.columns))
    return RowTable(name, len(rows), time, links, columns)


def columns_of(rows: Sequence[PlainRow], wanted: Iterable[tuple[str, ColumnType, Notation]]) -> Columns:
    """Those that some row fills, in order of name."""
    found, filled = [], set[str]().union(*(row.cells for row in rows))
    for name, type, notation in wanted:
        if name in filled:
            cells: list[Any] = [row.cells.get(name) for row in rows]
            if type in ("category", "text"):
                found.append(Column.of_texts(name, type, cells, notation))
            else:
                values = np.array(cells, np.float64 if type == "date" else np.float32)
                found.append(Column(name, type, values, None, notation))
    return Columns(tuple(sorted(found, key=lambda column: (plain(column.name), column.name))))


def _by_row(columns: Sequence[Column], count: int) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = [{} for _ in range(count)]
    for column in columns:
        levels = None if column.levels is None else column.levels.to_list()
        for cells, value in zip(found, column.values.tolist(), strict=True):
            if value == value if levels is None else value != NONE:
                cells[column.name] = value if levels is None else levels[value]
    return found
