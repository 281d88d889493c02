"""Numbers the distinct values of a long column. A join in polars takes several times as long."""

import itertools
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from relax_core.compiled import kernel, prefetch

Array = NDArray[Any]
_AHEAD = 16


def numbered(values: pl.Series) -> tuple[pl.Series, Array]:
    """The distinct values as they first appear, and each row's position in them."""
    if values.dtype == pl.Int32 and not values.has_nulls():
        whole = values.to_numpy()
        if whole.min() >= 0 and whole.max() < len(whole):
            seen, codes = _first_seen_small(whole)
            return pl.Series(values.name, seen), codes
    for seed in itertools.count():
        codes, firsts = first_seen(values.hash(seed).to_numpy())
        distinct = values.gather(firsts)
        # Two values with one hash must never become one node.
        rows = pl.LazyFrame({"value": values, "code": codes})
        if rows.select(pl.lit(distinct).gather(pl.col("code")).eq_missing(pl.col("value")).all()).collect().item():
            break
    return distinct, codes.view(np.int32)


@kernel
def first_seen(hashes: Array) -> tuple[Array, Array]:
    """Each hash's code, and the row where each code first appears.

    Open addressing. A slot is two words: the hash, and 1 + its code.
    """
    codes, firsts, count = np.empty(len(hashes), np.uint32), np.empty(len(hashes), np.uint32), 0
    slots, row = np.zeros(2**13, np.uint64), 0
    while row < len(hashes):
        mask = len(slots) - 2
        while row < len(hashes) and 3 * count < len(slots):
            prefetch(slots, np.intp(hashes[min(row + _AHEAD, len(hashes) - 1)]) & mask)
            at = np.intp(hashes[row]) & mask
            while slots[at + 1] and slots[at] != hashes[row]:
                at = (at + 2) & mask
            if not slots[at + 1]:
                firsts[count] = row
                count += 1
                slots[at], slots[at + 1] = hashes[row], count
            codes[row] = np.intp(slots[at + 1]) - 1
            row += 1
        if row < len(hashes):
            old, slots = slots, np.zeros(2 * len(slots), np.uint64)
            for was in range(0, len(old), 2):
                if old[was + 1]:
                    at = np.intp(old[was]) & (len(slots) - 2)
                    while slots[at + 1]:
                        at = (at + 2) & (len(slots) - 2)
                    slots[at], slots[at + 1] = old[was], old[was + 1]
    return codes, firsts[:count]


@kernel
def _first_seen_small(values: Array) -> tuple[Array, Array]:
    """Numbers under the column's length need no hash."""
    code_of, count = np.zeros(len(values), np.int32), 0
    seen, codes = np.empty(len(values), np.int32), np.empty(len(values), np.int32)
    for row in range(len(values)):
        if not code_of[values[row]]:
            seen[count] = values[row]
            count += 1
            code_of[values[row]] = count
        codes[row] = code_of[values[row]] - 1
    return seen[:count], codes
