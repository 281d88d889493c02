"""Numbers the distinct values of a long column. A join in polars takes several times as long."""

import itertools
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from relax_core.compiled import kernel, prefetch

Array = NDArray[Any]
_AHEAD = 96
_AT_ONCE = 2**17
_FIRST_WORDS = 2**16


def numbered(values: pl.Series) -> tuple[pl.Series, Array]:
    """The distinct values as they first appear, and each row's position in them."""
    for seed in itertools.count():
        with ThreadPoolExecutor(1) as thread:  # It hashes a piece while the one before is numbered.
            pieces = (values[at : at + _AT_ONCE] for at in range(0, len(values), _AT_ONCE))
            codes, firsts = _first_seen(thread.map(partial(_hashes, seed), pieces), len(values))
        distinct = values.gather(firsts)
        # Two values with one hash must never become one node.
        rows = pl.LazyFrame({"value": values, "code": codes})
        if rows.select(pl.lit(distinct).gather(pl.col("code")).eq_missing(pl.col("value")).all()).collect().item():
            break
    return distinct, codes.view(np.int32)


def _hashes(seed: int, values: pl.Series) -> Array:
    return values.hash(seed).to_numpy(writable=True)


def first_seen(hashes: Array) -> tuple[Array, Array]:
    """Each hash's code, and the row where each code first appears."""
    return _first_seen([hashes], len(hashes))


def _first_seen(pieces: Iterable[Array], rows: int) -> tuple[Array, Array]:
    """NumPy makes the arrays, since it asks for huge pages, in which random reads are quicker."""
    codes, firsts = np.empty(rows, np.uint32), np.empty(rows, np.uint32)
    slots, row, count = np.zeros(min(4 << rows.bit_length(), _FIRST_WORDS), np.uint64), 0, 0
    old = slots[:0]
    for hashes in pieces:
        while len(hashes):
            if 3 * count >= len(slots):
                old, slots = slots, np.zeros(2 * len(slots), np.uint64)
            done, count = _insert(hashes, old, slots, codes, firsts, row, count)
            hashes, row, old = hashes[done:], row + done, slots[:0]
    return codes, firsts[:count]


@kernel
def _insert(
    hashes: Array, old: Array, slots: Array, codes: Array, firsts: Array, row: int, count: int
) -> tuple[int, int]:
    """The `old` slots, then hashes until the slots are too full. Returns how many it took, and the count of codes.

    Open addressing. A slot is two words: the hash, and 1 + its code.
    """
    mask, done = len(slots) - 2, 0
    for was in range(0, len(old), 2):
        if old[was + 1]:
            at = np.intp(old[was]) & mask
            while slots[at + 1]:
                at = (at + 2) & mask
            slots[at], slots[at + 1] = old[was], old[was + 1]
    while done < len(hashes) and 3 * count < len(slots):
        prefetch(slots, np.intp(hashes[min(done + _AHEAD, len(hashes) - 1)]) & mask)
        at = np.intp(hashes[done]) & mask
        while slots[at + 1] and slots[at] != hashes[done]:
            at = (at + 2) & mask
        if not slots[at + 1]:
            firsts[count] = row + done
            count += 1
            slots[at], slots[at + 1] = hashes[done], count
        codes[row + done] = np.intp(slots[at + 1]) - 1
        done += 1
    return done, count


@kernel
def renumber(values: Array, limit: int) -> Array:
    """Puts codes in place of numbers from 0 up to a limit, which need no hash. Returns those as they first appear."""
    code_of, seen, count = np.zeros(limit, np.int32), np.empty(limit, np.int32), 0
    for row in range(len(values)):
        if not code_of[values[row]]:
            seen[count] = values[row]
            count += 1
            code_of[values[row]] = count
        values[row] = code_of[values[row]] - 1
    return seen[:count]
