"""What scorers write beside a knowledge base's head, so that none has to swap it.

The journal is a list of entries, numbered from 1, no two of them alike. Each entry also adds an item to the logs of
some keys. The head says how many entries it has taken in. Those, and their items, no longer count, and are trimmed.

A log is the number of its last entry, and its items. An item is its entry's number, its length, and its data.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from relax_core.errors import Damaged

DIGITS, _LENGTH_DIGITS = 12, 8  # in hexadecimal, which any Lua can write

Item = tuple[int, bytes]  # its entry's number, and its data
# Some bytes; the parts of records that may hold them, each as a name and a number; and a length. That much is wanted,
# from where the bytes are in the first part that has them; or with a length of 0, all of that part.
Sought = tuple[bytes, Sequence[tuple[str, int]], int]


class Unjoinable(Damaged):
    """One of the entries that were to be joined is missing, or cannot be made into a task."""

    @classmethod
    def entry(cls) -> Self:
        return cls.record("an entry of the journal")


class Logs(NamedTuple):
    last: int  # the number of the last entry
    epoch: str  # of that entry
    clock: int  # the highest of those of the entries that the head lacked at the last append
    logs: list[bytes]  # for each key; empty if it has none
    pages: list[bytes]  # for each of the sought; empty if no part holds it


class Write(NamedTuple):
    key: bytes
    data: bytes  # of its new item
    read: bytes | None = None  # The log must still be this one. With None, the item is added to whatever counts there
    kept: bytes = b""  # the items of that log which stay, from `packed`


class Append(NamedTuple):
    kb: str
    version: str  # The head must still be this one
    joined: int  # how many entries that head has
    epoch: str
    entry: bytes
    writes: Sequence[Write]  # of distinct keys
    clock: int = 0
    before: int | None = None  # The journal's clock must still be under this
    after: int | None = None  # The last entry must still be this one


def items_of(log: bytes, joined: int) -> list[Item]:
    """Those that the head lacks."""
    found, at = [], DIGITS
    while at < len(log):
        start = at + DIGITS + _LENGTH_DIGITS
        number, at = int(log[at : at + DIGITS], 16), start + int(log[at + DIGITS : start], 16)
        if number > joined:
            found.append((number, log[start:at]))
    return found


def packed(items: Iterable[Item]) -> bytes:
    return b"".join([b"%012x%08x%b" % (number, len(data), data) for number, data in items])


def extended(kept: bytes, number: int, data: bytes) -> bytes:
    """A log, as append.lua makes it too."""
    return b"%012x%b%b" % (number, kept, packed([(number, data)]))
