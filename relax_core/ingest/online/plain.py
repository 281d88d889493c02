"""A few timed rows as plain Python values, since for so few, arrays would cost more than they save.

Each value is what the normaliser would have made of its cell.
"""

from typing import NamedTuple

from relax_core.errors import InputError
from relax_core.task.schema import Header


class PlainRow(NamedTuple):
    id: str  # empty in a related table
    time: int | None  # milliseconds since 1970
    links: dict[str, str]  # by the link's column. A gap is left out, here and among the cells
    cells: dict[str, float | str]  # by the column's name. Numbers are rounded to float32, and dates are seconds


class PlainLabel(NamedTuple):
    id: str
    since: int  # or UNDATED
    label: str | None  # None says that the row was blocked


class Refusal(NamedTuple):
    where: str  # such as "row 2"
    error: InputError


class PlainTask(NamedTuple):
    header: Header
    rows: list[PlainRow]  # in the order of the input, each id once
    related: dict[str, list[PlainRow]]
    labels: list[PlainLabel]
    notes: list[str]
    refused: list[Refusal]  # Nothing of these is in the other fields

    @property
    def size(self) -> int:
        return len(self.rows) + len(self.labels) + sum(map(len, self.related.values()))
