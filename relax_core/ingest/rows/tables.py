"""One table's times, links and columns."""

import dataclasses

import numpy as np

from relax_core.errors import Message
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.frames.parsed import stacked
from relax_core.ingest.rows.keys import link_values
from relax_core.ingest.rows.roles import Table
from relax_core.ingest.time import periods
from relax_core.ingest.values.inference import in_lower_case
from relax_core.ingest.values.screening import Screened
from relax_core.task import arrays
from relax_core.task.arrays import Array
from relax_core.task.columns import Columns
from relax_core.task.row_tables import Link, RowTable


def read_table(table: Table, screened: Screened, timed: bool, layout: Layout, remarks: list[Message]) -> RowTable:
    """In the input's order."""
    frame, time = table.frame, None
    if timed:
        time = periods.past_times(frame, layout).astype(np.int64) if len(frame) else np.empty(0, np.int64)
    links = tuple(
        Link(link.kind, link_values(frame, table.position(link), link.column, layout, remarks)) for link in table.links
    )
    named = stacked([list(map(in_lower_case, screened.columns))], [len(frame)])
    return RowTable(table.name, len(frame), time, links, Columns(named))


def in_order(table: RowTable) -> RowTable:
    """By time and then by content, so that nothing depends on the input's order."""
    return reordered(table, arrays.sorting_by(*table.arrays())) if table.count > 1 else table


def reordered(table: RowTable, rows: Array) -> RowTable:
    """These rows, among which every value must still occur."""
    return RowTable(
        table.name,
        len(rows),
        None if table.time is None else table.time[rows],
        tuple(Link(kind, dataclasses.replace(each, values=each.values[rows])) for kind, each in table.links),
        Columns(tuple(dataclasses.replace(each, values=each.values[rows]) for each in table.columns.named)),
    )
