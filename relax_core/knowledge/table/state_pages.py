"""Entities' states as pages of 32-bit words. Most of a state is zeros, and a whole number has one half that is not.

A page has its number of entities, their keys, and where each one's state begins. A state is a bit for each half of a
number, and then the halves that are not 0.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from relax_core.compiled import kernel
from relax_core.errors import Damaged
from relax_core.task.arrays import Array

_PAGES_AT_ONCE = 256
_WHAT = "a page of entities' states"


def pack(keys: Array, states: Array, starts: Array) -> Iterator[bytes]:
    """`starts` has the first entity of each page, and then their number."""
    key_halves, halves = _halves(keys[:, None]), _halves(states)
    for first in range(0, len(starts) - 1, _PAGES_AT_ONCE):
        words, ends = _pack(key_halves, halves, starts[first : first + _PAGES_AT_ONCE + 1])
        yield from (words[a:b].tobytes() for a, b in itertools.pairwise(ends.tolist()))


def unpack(pages: Sequence[bytes], page: Array, keys: Array, into: Array, rows: Array) -> Array:
    """Seeks each key on its page, and writes its state to its row, which has zeros. Returns which were found."""
    ends, found = np.array([0, *itertools.accumulate(map(len, pages))]) // 4, np.zeros(len(keys), bool)
    words = np.frombuffer(bytearray().join(pages), np.uint32, ends[-1])
    if not _unpack(words, ends, page, keys, into.view(np.uint32), rows, found):
        raise Damaged.record(_WHAT)
    return found


def unpack_one(page: bytes, key: int, into: Array) -> None:
    given, words = np.array([0, len(page) // 4, key]), np.frombuffer(bytearray(page), np.uint32, len(page) // 4)
    if not _unpack(words, given[:2], given[:1], given[2:], into.view(np.uint32)[None], given[:1], np.empty(1, bool)):
        raise Damaged.record(_WHAT)


def everything(pages: Sequence[bytes], width: int) -> tuple[Array, Array]:
    """The keys and their states."""
    try:
        listed = [np.frombuffer(page, np.int64, int.from_bytes(page[:4], "little"), 4) for page in pages]
    except ValueError as error:
        raise Damaged.record(_WHAT) from error
    states = np.zeros((len(keys := np.concatenate(listed)), width))
    unpack(pages, np.repeat(np.arange(len(pages)), list(map(len, listed))), keys, states, np.arange(len(keys)))
    return keys, states


def _halves(values: Array) -> Array:
    return np.ascontiguousarray(values).view(np.uint32)


@kernel
def _pack(keys: Array, halves: Array, starts: Array) -> tuple[Array, Array]:
    width = halves.shape[1]
    masks, ends = (width + 31) // 32, np.zeros(len(starts), np.int64)
    words, at = np.zeros(len(starts) + (starts[-1] - starts[0]) * (3 + masks + width), np.uint32), 0
    for page in range(len(starts) - 1):
        first, count = at, starts[page + 1] - starts[page]
        words[first], at = count, at + 1 + 3 * count
        for k in range(count):
            row, mask = starts[page] + k, at
            words[first + 1 + 2 * k], words[first + 2 + 2 * k] = keys[row, 0], keys[row, 1]
            words[first + 1 + 2 * count + k], at = at - first, at + masks
            for column in range(width):
                words[at] = half = halves[row, column]
                words[mask + (column >> 5)] |= (half != 0) << (column & 31)
                at += half != 0
        ends[page + 1] = at
    return words, ends


@kernel
def _unpack(words: Array, ends: Array, page: Array, keys: Array, into: Array, rows: Array, found: Array) -> bool:
    """False if a page is damaged."""
    width = into.shape[1]
    for i in range(len(keys)):
        first, end = ends[page[i]], ends[page[i] + 1]
        count = np.int64(words[first]) if first < end else 0
        if first + 1 + 3 * count > end:
            return False
        for k in range(count):
            if (np.int64(words[first + 2 + 2 * k]) << 32 | np.int64(words[first + 1 + 2 * k])) == keys[i]:
                mask = first + np.int64(words[first + 1 + 2 * count + k])
                at = mask + (width + 31) // 32
                if at > end:
                    return False
                for column in range(width):
                    if words[mask + (column >> 5)] >> (column & 31) & 1:
                        if at == end:
                            return False
                        into[rows[i], column], at = words[at], at + 1
                found[i] = True
    return True
