"""Entities' states as pages of 32-bit words. Most of a state is zeros, and a whole number has one half that is not.

A page has its number of entities. Each then has its key, its number of words, a bit for each half of a number, and
the halves that are not 0.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from relax_core.compiled import inlined, kernel
from relax_core.errors import Damaged
from relax_core.task.arrays import Array

_PAGES_AT_ONCE = 256
_LENGTH, _BEFORE_BITS = 2, 3  # places among an entity's words
_WHAT = "a page of entities' states"


def pack(keys: Array, states: Array, starts: Array) -> Iterator[bytes]:
    """`starts` has the first entity of each page, and then their number."""
    key_halves, halves = _halves(keys[:, None]), _halves(states)
    for first in range(0, len(starts) - 1, _PAGES_AT_ONCE):
        words, ends = _pack(key_halves, halves, starts[first : first + _PAGES_AT_ONCE + 1])
        yield from (words[a:b].tobytes() for a, b in itertools.pairwise(ends.tolist()))


def unpack(pages: Sequence[bytes], page: Array, keys: Array, into: Array, rows: Array) -> Array:
    """Seeks each key on its page, and writes its state to its row, which has zeros. Returns which were found."""
    (words, ends), found = _joined(pages), np.zeros(len(keys), bool)
    if not _unpack(words, ends, page, keys, into.view(np.uint32), rows, found):
        raise Damaged.record(_WHAT)
    return found


def most_bytes(width: int) -> int:
    """That one entity takes, from its key on."""
    return 4 * (_BEFORE_BITS + (2 * width + 31) // 32 + 2 * width)


def unpack_one(piece: bytes, key: int, into: Array) -> None:
    """From a piece of a page that starts with its key."""
    given = np.array([0, 1 + len(piece) // 4, key])
    words = np.frombuffer(bytearray(b"\1\0\0\0" + piece), np.uint32, 1 + len(piece) // 4)
    if not _unpack(words, given[:2], given[:1], given[2:], into.view(np.uint32)[None], given[:1], np.empty(1, bool)):
        raise Damaged.record(_WHAT)


def everything(pages: Sequence[bytes], width: int) -> tuple[Array, Array]:
    """The keys and their states."""
    words, ends = _joined(pages)
    keys, page = _keys(words, ends)
    states = np.zeros((len(keys), width))
    unpack(pages, page, keys, states, np.arange(len(keys)))
    if len(keys) != sum(int.from_bytes(each[:4], "little") for each in pages) or min(map(len, pages), default=4) < 4:
        raise Damaged.record(_WHAT)
    return keys, states


def _joined(pages: Sequence[bytes]) -> tuple[Array, Array]:
    ends = np.array([0, *itertools.accumulate(map(len, pages))]) // 4
    return np.frombuffer(bytearray().join(pages), np.uint32, ends[-1]), ends


def _halves(values: Array) -> Array:
    return np.ascontiguousarray(values).view(np.uint32)


@kernel
def _pack(keys: Array, halves: Array, starts: Array) -> tuple[Array, Array]:
    width = halves.shape[1]
    masks, ends = (width + 31) // 32, np.zeros(len(starts), np.int64)
    words, at = np.zeros(len(starts) + (starts[-1] - starts[0]) * (_BEFORE_BITS + masks + width), np.uint32), 0
    for page in range(len(starts) - 1):
        words[at], at = starts[page + 1] - starts[page], at + 1
        for row in range(starts[page], starts[page + 1]):
            first, at = at, at + _BEFORE_BITS + masks
            for column in range(width):
                words[at] = half = halves[row, column]
                words[first + _BEFORE_BITS + (column >> 5)] |= (half != 0) << (column & 31)
                at += half != 0
            words[first], words[first + 1], words[first + _LENGTH] = keys[row, 0], keys[row, 1], at - first
        ends[page + 1] = at
    return words, ends


@inlined
def _key(words: Array, at: int) -> int:
    return int(np.int64(words[at + 1]) << 32 | np.int64(words[at]))


@kernel
def _keys(words: Array, ends: Array) -> tuple[Array, Array]:
    """And the page of each."""
    keys, pages, count = (
        np.empty(len(words) // _BEFORE_BITS, np.int64),
        np.empty(len(words) // _BEFORE_BITS, np.int64),
        0,
    )
    for page in range(len(ends) - 1):
        at = ends[page] + 1
        while at + _BEFORE_BITS <= ends[page + 1] and words[at + _LENGTH] >= _BEFORE_BITS:
            keys[count], pages[count] = _key(words, at), page
            at, count = at + np.int64(words[at + _LENGTH]), count + 1
    return keys[:count].copy(), pages[:count].copy()


@kernel
def _unpack(words: Array, ends: Array, page: Array, keys: Array, into: Array, rows: Array, found: Array) -> bool:
    """False if a page is damaged."""
    width = into.shape[1]
    masks = (width + 31) // 32
    for i in range(len(keys)):
        following, end = ends[page[i]] + 1, ends[page[i] + 1]
        if following > end:
            return False
        for _ in range(words[following - 1]):
            first = following
            at = first + _BEFORE_BITS + masks
            following = first + np.int64(words[first + _LENGTH]) if at <= end else 0
            if not at <= following <= end:
                return False
            if _key(words, first) == keys[i]:
                for column in range(width):
                    if words[first + _BEFORE_BITS + (column >> 5)] >> (column & 31) & 1:
                        if at == following:
                            return False
                        into[rows[i], column], at = words[at], at + 1
                found[i] = True
                break
    return True
