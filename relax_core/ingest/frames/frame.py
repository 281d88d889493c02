"""What every reader hands to the normaliser: columns under headers, and a way to say where a row is."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self

import numpy as np
import polars as pl

from relax_core.errors import InputError, Message
from relax_core.ingest.frames.headers import Role
from relax_core.ingest.frames.layout import Layout
from relax_core.task.arrays import Array
from relax_core.task.raw import Doubt

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass
class Frame:
    name: str  # its file or argument; or "nodes" or "edges", inside a graph
    headers: list[str]
    columns: list[pl.Series]  # text, or typed where the format has types
    place: Callable[[int], str]  # of a row, as "edges.csv, line 7"
    named: bool = True  # if not, the headers are "column 1" and so on
    maybe_header: bool = False  # whether the first row may be a header of unusual names
    keyed: bool = False  # whether the format fixes the names of the roles, as JSON does
    labelled: bool = True  # whether known labels may be among its columns
    chosen: bool = False  # whether the user gave them as such, so that they are no display names
    label_is_guessed: bool = False  # whether its labels are under a header such as `class`, which may be a column's
    guessed_priors: Collection[str] = ()  # the labels whose priors were found by a header, which may be a column's
    numeric: Collection[str] = ()  # the headers of text columns in which the format's own numbers stand as digits
    separator: str | None = None  # in a text file
    trained_order: str | None = None  # of dates, as a model's rows had it. It settles what the cells leave open
    comments: Sequence[str] = ()  # the lines above the data
    remarks: Sequence[Message] = ()  # on what the reader left out
    withheld: Sequence[int] = ()  # the columns that repeat the known labels or their dates
    doubts: Sequence[Doubt] = ()  # the refusals that were deferred
    priors: dict[str, int] = field(default_factory=dict)  # by label, where the format itself says which they are
    matrix: "csr_array | None" = None  # more numbers for each row
    at: dict[str, int] = field(default_factory=dict)  # the column of each role
    # A cache: for an option such as `decimal`, the conventions that fit each text column.
    fitting: dict[str, list[set[str]]] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def __contains__(self, role: str) -> bool:
        return role in self.at

    def called(self, names: Sequence[str]) -> list[int]:
        """The columns that a user means by these headers or numbers."""
        roles = [Role("", name) for name in names]
        return [at for role in roles for at in role.find_all(self.headers) or self._numbered(role)]

    def with_roles(self, wanted: Sequence[Role], layout: Layout) -> Self:
        """With the roles that it has in `at`. A column that the user gave another use takes no role by its name."""
        at, reserved = dict(self.at), self.called([*layout.ignore, *layout.use])
        for role in sorted(wanted, key=lambda role: not role.given):
            if role.name in at and not (role.given and role.name in ("source", "target")):
                continue
            headers = self.headers
            if not role.given:
                taken = {*reserved, *at.values(), *self.priors.values()}
                headers = ["" if k in taken else header for k, header in enumerate(headers)]
                role = role._replace(usual=role.spellings(1)) if self.keyed else role
            if (found := self._find(role, headers)) is not None:
                at[role.name] = found
        return dataclasses.replace(self, at=at)

    def check_given(self, wanted: Sequence[Role]) -> Self:
        """Refuse it if it lacks a column that the user named."""
        lacking = [role for role in wanted if role.given and role.name not in self]
        # For want of one name, a header is taken for data, and then the others seem to be lacking too.
        for role in sorted(lacking, key=lambda role: not self.named and bool(role.find_all(self.first_row()))):
            self.lacks(role.given or role.name)
        return self

    def _find(self, role: Role, headers: Sequence[str]) -> int | None:
        try:
            found = role.find(headers)
        except InputError as error:
            raise error.at(self.name) from None
        return next(iter(self._numbered(role)), None) if found is None else found

    def _numbered(self, role: Role) -> list[int]:
        return [role.number] if role.number is not None and not self.keyed and role.number < len(self.headers) else []

    def take(self, rows: Array) -> Self:
        """Only these rows, which keep their places."""
        columns = [column.gather(rows) for column in self.columns]
        matrix = None if self.matrix is None else self.matrix[rows]
        return dataclasses.replace(self, columns=columns, matrix=matrix, place=lambda row: self.place(int(rows[row])))

    def release(self, roles: Collection[str], but: Collection[str] = ()) -> None:
        """Frees the cells of columns that have been read. They are most of the memory that a long table takes."""
        for at in {self.at[role] for role in roles if role in self} - {self.at.get(role) for role in but}:
            self.columns[at] = pl.Series(dtype=pl.Null).clear(len(self))

    def spare(self) -> list[int]:
        """The columns that have no role."""
        taken = {*self.at.values(), *self.priors.values()}
        return [at for at in range(len(self.columns)) if at not in taken]

    def first_row(self) -> list[str]:
        return ["" if column[0] is None else str(column[0]) for column in self.columns] if len(self) else []

    def lacks(self, what: str, fix: str = "Check the name.") -> NoReturn:
        has = f"It has: {', '.join(self.headers)}" if self.named else f"Its first row is: {', '.join(self.first_row())}"
        raise InputError(f"{self.name}: it has no {'attribute' if self.keyed else 'column'} {what!r}. {has:.300}.", fix)

    def cell(self, row: int, at: int) -> str:
        [value] = self.columns[at][row : row + 1].to_list()
        return f"{self.place(row)}: {self.headers[at] or f'column {at + 1}'} is {value!r:.80}"

    def refuse(self, bad: pl.Series | Array, at: int, fault: str, fix: str = "", /, **values: Any) -> None:
        """Raise for the first row that is bad, naming its place and value, and then the fault."""
        if bad.any():
            row = int(np.argmax(bad if isinstance(bad, np.ndarray) else bad.fill_null(False).to_numpy()))
            raise InputError(f"{self.cell(row, at)}, {fault}", fix, **values)

    def refuse_empty(self, empty: Array, at: int) -> None:
        if self.keyed and len(empty) and empty.all():
            fix = "If another attribute holds it, name that with {id_column}, or with {source} and {target}."
            raise InputError(
                f"{self.place(0)}: {self.headers[at]} is missing.", "" if at == self.at.get("time") else fix
            )
        if empty.any():
            place = self.place(int(empty.argmax()))
            raise InputError(f"{place}: {self.headers[at]} is empty or missing. Fill it in, or remove the row.")


class GraphFrames(NamedTuple):
    """One graph, as a file or an object holds it."""

    edges: Frame
    nodes: Frame | None = None
    directed: bool = True
    nodes_first: bool = False  # whether its nodes come before those of the node tables, in the result
    maybe_positions: bool = False  # whether the ends could be positions in `nodes`, as D3 has them


class RowFrames(NamedTuple):
    """A table whose rows are the nodes, and the tables that come with it. Reading uses up the frame of rows."""

    rows: Frame
    labels: Sequence[Frame] = ()
    related: Mapping[str, Frame] = {}
    roles: Mapping[str, Any] = {}  # the fields of a layout that a task gives in its own keys
