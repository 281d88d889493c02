"""Numbers the names in columns, with no Python object for any row."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from relax_core.model import arrays
from relax_core.model.arrays import Array
from relax_core.model.assemble import Categories


def interned(columns: Sequence[pl.Series]) -> tuple[pl.Series, list[Array]]:
    """The distinct values, and each column as positions in them. Null is NONE."""
    distinct, codes = arrays.numbered(pl.concat([column.alias("id") for column in columns], rechunk=False))
    if distinct.has_nulls():
        given = distinct.is_not_null().to_numpy()
        distinct, codes = (
            distinct.drop_nulls(),
            np.where(given, np.cumsum(given) - 1, arrays.NONE).astype(np.int32)[codes],
        )
    return distinct, np.split(codes, np.cumsum([len(column) for column in columns])[:-1])


def categories(column: pl.Series) -> Categories:
    names, [codes] = interned([column])
    return Categories(names.to_list(), codes)


def in_order_of_use(node: Array, source: Array, target: Array) -> tuple[Array, Array, Array, Array]:
    """The nodes that these rows use, as a reader meets them; and the rows as positions in that."""
    used = np.empty(len(node) + 2 * len(source), np.int32)
    used[: len(node)], used[len(node) :: 2], used[len(node) + 1 :: 2] = node, source, target
    order, new = arrays.numbered(pl.Series(used))
    return order.to_numpy(), new[: len(node)], new[len(node) :: 2], new[len(node) + 1 :: 2]
