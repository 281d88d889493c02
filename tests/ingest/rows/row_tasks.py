"""A tiny table of rows, and what was read from one as plain lists."""

import polars as pl

from relax_core.task.dated import UNDATED
from relax_core.task.times import moment
from relax_producer import read_tasks

PAYMENTS = {
    "id": [3, 10, 2],
    "time": ["2026-03-01 08:00:00", "2026-03-02 09:30:00", "2026-03-13 10:00:00"],
    "card": [7, 8, 7],
    "amount": [1.5, 20.0, 300.25],
    "label": ["ok", "fraud", None],
}
ROLES = {"rows": True, "link": ["card"], "time_column": "time", "delay": "1d"}


def payments(**changes):
    """A column that is given as None is left out."""
    return pl.DataFrame({name: cells for name, cells in (PAYMENTS | changes).items() if cells is not None})


def read(rows=None, **keywords):
    """With a schema, no role is named."""
    [task] = read_tasks(payments() if rows is None else rows, **({} if "schema" in keywords else ROLES) | keywords)
    return task


def cells(column):
    return [column.shown(row) for row in range(len(column.values))]


def columns(table):
    """Of a task's own rows by id, or of a related table."""
    links = table.row_data.links if hasattr(table, "row_data") else table.links
    return {column.name: cells(column) for column in (*(link.values for link in links), *table.columns.named)}


def shown(time):
    return None if time == UNDATED else f"{moment(time):%m-%d %H:%M}"


def stated(task):
    """Each label's row, its name or "blocked", and its time."""
    found = task.row_data.labels
    names = [[*found.labels, "blocked"][code] for code in found.label]
    return list(zip(found.ids, names, map(shown, found.since), strict=True))
