"""What a task of rows has beside its nodes: their times and links, the related tables, and labels as they arrived."""

from dataclasses import dataclass
from typing import NamedTuple

from relax_core.task.arrays import Array
from relax_core.task.columns import Column, Columns
from relax_core.task.dated import DatedLabels


class Link(NamedTuple):
    """Rows that have the same value in links of one kind share an entity, which is known as KIND:VALUE."""

    kind: str
    values: Column  # a category, named by its header


@dataclass(frozen=True)
class RowTable:
    name: str  # a related table's, or "" for the rows themselves
    count: int
    time: Array | None  # (count,) int64: milliseconds since 1970
    links: tuple[Link, ...]
    columns: Columns


@dataclass(frozen=True)
class RowData:
    time: Array | None  # (n,) int64, by node
    links: tuple[Link, ...]  # by node. A kind may also occur only in related tables
    related: tuple[RowTable, ...]  # sorted by name
    # Every label that was stated, perhaps several for a row, and for rows of other tasks too. NONE says that the row
    # was blocked. One with no date of its own is UNDATED, and arrives when its row's delay is over.
    labels: DatedLabels
    delay: int | None = None  # milliseconds
    otherwise: str | None = None  # the label of a row that has none once the delay is over
