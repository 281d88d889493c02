"""What a task keeps of its input, so that a model can read later tasks as it read the one that trained it."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np

from relax_core.errors import InputError, Message
from relax_core.task.arrays import NONE, Array

Owner = Literal["node", "edge"]
# None, a truth value, a number, text, a list of those; or {} for anything else.
Cell = Any


@dataclass(frozen=True)
class InputOptions:
    """The options that the input was read with, and what became of its columns. No cell's value is among them."""

    unknown: tuple[str, ...] = ()
    decimal: str | None = None
    dates: str | None = None
    time_zone: str | None = None
    roles: Mapping[str, str] = field(default_factory=dict)  # the header for each option such as `weight`
    linked_kinds: tuple[str, ...] = ()  # those that links put in front of the ids
    left_out_of_nodes: tuple[str, ...] = ()
    left_out_of_edges: tuple[str, ...] = ()
    with_gaps: tuple[str, ...] = ()  # the nodes' columns that were empty in some row of their table
    links: tuple[str, ...] = ()
    row_schema: str = ""  # as JSON, if it is a graph that was made of rows with no time
    descriptions: tuple[str, ...] = ()  # of such a graph's columns, those from tables with one row for each entity
    # These only for rows.
    rows_name: str = ""  # their file's, without its folder and extensions
    order_of_times: str | None = None  # such as day-first, if the time column showed it
    ids: str | None = None
    time_unit: str | None = None
    own_kinds: tuple[str, ...] = ()  # those of links in the id column, by which related tables hold a row's children
    left_out_of_tables: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def described(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}

    @classmethod
    def restored(cls, described: Mapping[str, Any]) -> Self:
        fields: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in described.items()}
        return cls(**fields)


@dataclass(frozen=True)
class RawTable:
    """A small table's cells before their types were inferred. Lists cost one row far less than arrays do."""

    of: Owner
    headers: Sequence[str]
    columns: Sequence[Sequence[Cell]]
    owner: Sequence[int]  # each row's node or edge
    backward: Sequence[bool] = ()  # for edges: whether the row runs from its edge's target to its source
    numeric: Sequence[str] = ()  # the headers under which "1.500" was stored as a number, so has no other reading
    may_group: bool = False  # whether the file's separator or an option suggests that a point groups thousands
    tabular: bool = False  # A table lists all its columns, where JSON may omit an empty one
    guessed_label: str | None = None  # the header that was taken for the known labels, for want of any other
    guessed_priors: Mapping[str, str] = field(default_factory=dict)  # the label of each header such as p_value

    def take(self, rows: Sequence[int]) -> Self:
        columns = [[column[row] for row in rows] for column in self.columns]
        backward = [self.backward[row] for row in rows] if self.backward else ()
        return dataclasses.replace(self, columns=columns, owner=[self.owner[row] for row in rows], backward=backward)

    def moved(self, position: Array) -> Self:
        """With each owner at its new position. One at NONE loses its rows."""
        table = dataclasses.replace(self, owner=position[self.owner].tolist())
        return table.take([row for row, at in enumerate(table.owner) if at != NONE]) if NONE in table.owner else table

    def keeping(self, owners: Array) -> Self:
        """With only the nodes or edges of a mask."""
        return self.moved(np.where(owners, np.cumsum(owners) - 1, NONE))


@dataclass(frozen=True)
class Doubt:
    """A refusal that is deferred, since a model may know how to read the column."""

    of: Owner
    header: str
    message: Message
    about_role: bool = False  # whether it may hold known labels or priors; if not, its cells have several readings

    def error(self) -> InputError:
        return InputError(self.message.cause, self.message.fix, **self.message.values)

    def anonymous(self) -> Self:
        """Without the cell and its node, which may have been erased."""
        if self.about_role:
            return self
        cause = f"it is not clear how to read the {self.of}s' column {self.header}."
        return dataclasses.replace(self, message=Message(cause, self.message.fix))

    @classmethod
    def restored(cls, described: Mapping[str, Any]) -> Self:
        return cls(described["of"], described["header"], Message(*described["message"]), described["about_role"])
