"""The narrow interface that SQLite and Redis stand behind.

For each knowledge base a store keeps one head, which changes by compare-and-swap, and immutable records. A record is
numbered parts of bytes. One too large for a swap is staged first, under a lease, and is garbage if that lease expires.
It also keeps a journal: see journal.py.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from relax_core.stores.journal import Append, Logs, Sought

FORMAT = 3
LEASE_SECONDS = 5.0
# What a lease's token starts with. Only one lease of a knowledge base at a time may be a LOCK.
LOCK, WRITE, READ = "lock", "write", "read"


class Moved(Exception):
    """A conflict: what was read or staged has changed or gone. Start again from the head."""


class Part(NamedTuple):
    record: str
    number: int
    data: bytes


class Stored(NamedTuple):
    version: str  # empty if there is no head
    head: bytes
    locked: bool = False
    collectable: bool = False  # whether `collect` would remove anything
    journal: int = 0  # the number of the journal's last entry. A swap does not give it


NO_HEAD = Stored("", b"")


class Swap(NamedTuple):
    kb: str
    expected: str  # the version that it replaces
    version: str
    head: bytes
    parts: Sequence[Part]
    lease: str | None  # whose staged records it publishes
    dead: Sequence[str]  # the records that it no longer needs
    force: bool  # write even to a full store, since this leads to more room


class Store(Protocol):
    def names(self) -> list[str]:
        """The knowledge bases that have a head, sorted."""

    def head(self, kb: str) -> Stored: ...

    def fetch(self, kb: str, wanted: Mapping[str, Sequence[int]]) -> list[bytes | None]:
        """These parts of each record, in order. One that has gone is None."""

    def holding(self, kb: str) -> AbstractContextManager[object]:
        """For a reader: inside, what a head names stays readable. Writers go on."""

    def lease(self, kb: str, token: str) -> bool:
        """Atomic: take a lease. False if it is a lock, and another holds one."""

    def renew(self, kb: str, token: str) -> None: ...

    def release(self, kb: str, token: str) -> None: ...

    def reserve(self, kb: str, holder: str, items: Sequence[str], seconds: float) -> set[str]:
        """Atomic: the holder gives up its item, and takes the first of these that no other has. Returns the others'."""

    def stage(self, kb: str, token: str, parts: Sequence[Part], force: bool) -> None:
        """Raises Moved if the lease was revoked."""

    def swap(self, swap: Swap) -> Stored:
        """Atomic compare-and-swap. Returns the head, which is another's if the version was not the expected one.

        Raises Moved if the lease was revoked.
        """

    def read_logs(self, kb: str, version: str, keys: Sequence[bytes], sought: Sequence[Sought] = ()) -> Logs:
        """Atomic. Raises Moved unless the head has this version."""

    def append(self, append: Append) -> int:
        """Atomic and durable. Returns the entry's number, or 0 if the journal is not as expected.

        Raises Moved unless the head has the expected version.
        """

    def entries(self, kb: str, first: int, last: int) -> list[bytes]:
        """They are durable by then. Raises Moved if one of them has been trimmed, or was lost in a failover."""

    def trim(self, kb: str, version: str, joined: int) -> None:
        """Remove the entries up to this number, and the logs that have no later item, unless the head has moved on."""

    def acknowledge(self) -> None:
        """Return once what is stored now is as durable as a swap would have made it."""

    def collect(self, kb: str, revoke: bool = False) -> bool:
        """Garbage-collect dead records, and those staged under leases that have ended. `revoke` ends all leases first.

        Returns whether there were any.
        """

    def drop(self, kb: str) -> None:
        """Atomic: remove the head, journal, leases and reservations, and leave every record for `collect`."""

    def records(self, kb: str) -> set[str]:
        """The names of those that are published and not dead. Not atomic."""

    def size(self, kb: str) -> int:
        """The bytes in its records."""

    def compact(self) -> None:
        """Write the store's files anew, so that they no longer hold what was deleted."""

    def close(self) -> None: ...
