"""Numbers the values of columns, with no Python object for any row."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array


class Categories(NamedTuple):
    """A column of few names: each row is a position in `names`, or NONE."""

    names: Sequence[str]
    codes: Array


def joined(parts: Sequence[Categories | None], lengths: Sequence[int]) -> Categories:
    """One part's rows after another's, with the names sorted. None stands for rows that are all empty."""
    names = sorted({name for part in parts if part for name in part.names})
    codes = (
        arrays.translate(part.codes, arrays.positions(part.names, names)) if part else np.full(length, NONE, np.int32)
        for part, length in zip(parts, lengths, strict=True)
    )
    return Categories(names, np.concatenate([np.empty(0, np.int32), *codes]))


def interned(columns: Sequence[pl.Series]) -> tuple[pl.Series, list[Array]]:
    """The distinct values, and each column as positions in them. Null is NONE."""
    ends = list(itertools.accumulate(map(len, columns), initial=0))
    if ends[-1] < arrays.FEW:
        found, codes = _numbered([value for column in columns for value in column.to_list()])
        distinct = pl.Series("id", found, columns[0].dtype)
    else:
        distinct, codes = arrays.numbered(pl.concat([column.alias("id") for column in columns], rechunk=False))
    return distinct, [codes[ends[k] : ends[k + 1]] for k in range(len(columns))]


def _numbered(values: list[Any]) -> tuple[list[Any], Array]:
    """As `arrays.numbered`, for a few values, which polars takes longer to join than Python to number."""
    distinct = dict.fromkeys(values)
    distinct.pop(None, None)
    code = {**dict(zip(distinct, itertools.count())), None: NONE}
    return list(distinct), np.array(list(map(code.__getitem__, values)), np.int32)


def merged(values: pl.Series, columns: Sequence[Array]) -> tuple[pl.Series, list[Array]]:
    """The same, after the distinct values were changed, so that some may be equal or null."""
    distinct, [new] = interned([values])
    return distinct, [arrays.translate(codes, new) for codes in columns]


def in_order_of_use(node: Array, source: Array, target: Array, last: int = 0) -> tuple[Array, Array, Array, Array]:
    """The nodes that these rows use, as a reader meets them; and the rows as positions in that.

    The `last` rows of nodes are met after the edges.
    """
    used, begin = np.empty(len(node) + 2 * len(source), np.int32), len(node) - last
    end = len(used) - last
    used[:begin], used[begin:end:2], used[begin + 1 : end : 2], used[end:] = node[:begin], source, target, node[begin:]
    if len(used) <= arrays.WORTH_A_KERNEL:
        found, new = _numbered(used.tolist())
        order = np.array(found, np.int32)
    else:
        from relax_core.task import hashing

        order, new = hashing.renumber(used, int(used.max()) + 1), used
    return order, np.append(new[:begin], new[end:]), new[begin:end:2], new[begin + 1 : end : 2]
