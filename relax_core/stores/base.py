"""The narrow interface that SQLite and Redis stand behind. They differ in storage only."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol, TypeVar

import polars as pl

from relax_core.knowledge.contribution import Contribution
from relax_core.model.arrays import Array

T = TypeVar("T")


class Moved(Exception):
    """The knowledge base changed since it was read. Read it again."""


class Entry(NamedTuple):
    """A contribution's line in the index."""

    task_id: str
    digest: str
    time: int
    size: int
    record: str  # names this very copy, so it changes when the contribution is swapped


class Found(NamedTuple):
    tasks: int
    labels: dict[str, int]  # how many contributions and pins mention each
    entry: Entry | None
    fields: list[str]
    cells: Array  # (k, 3): the row asked about, a position in fields, and the count


class Change(NamedTuple):
    """Put `new` in the place of `old`; either may be None. A swap keeps the task's place in the order."""

    kb: str
    task_id: str
    expected: Entry | None
    old: Contribution | None
    new: Contribution | None


class Snapshot(Protocol):
    """One state of one knowledge base."""

    def look(self, task_id: str, names: pl.Series, rows: Array) -> Found:
        """The counts of each row (i, j) of positions in names: a node's if i = j, else a pair's."""

    def neighbours(self, names: pl.Series, most: Array) -> tuple[Array, pl.Series, Array]:
        """(position in names, neighbour, links): the most linked, ties going to the later name."""

    def entries(self, last: int | None = None) -> list[Entry]:
        """The index, or its last few lines, oldest first."""

    def contribution(self, entry: Entry) -> Contribution: ...

    def pins(self) -> dict[str, str]: ...


class Store(Protocol):
    def names(self) -> list[str]:
        """The knowledge bases that hold anything, sorted."""

    def read(self, kb: str, reader: Callable[[Snapshot], T]) -> T:
        """Atomic: the reader sees one state. It may be stopped and called again."""

    def apply(self, change: Change) -> None:
        """Atomic. Raises Moved, and changes nothing, unless the task's entry is the expected one."""

    def pin(self, kb: str, pins: Mapping[str, str | None]) -> None:
        """Set pins, or remove those that are None."""

    def drop(self, kb: str) -> None:
        """Atomic: remove the knowledge base."""

    def scrub(self, kb: str, node: str) -> bool:
        """Remove a node from the knowledge base's jobs. Returns whether it has any."""

    def compact(self) -> None:
        """Write the store's files anew, so that they no longer hold what was deleted."""

    def close(self) -> None: ...
