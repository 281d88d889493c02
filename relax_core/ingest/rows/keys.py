"""Rows' ids and the values of links, under the rules for a graph's ids."""

import dataclasses
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.errors import Message
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.ids.numbering import IdColumn, read_ids
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column


class Keys(NamedTuple):
    distinct: pl.Series  # sorted text
    codes: Array  # each row's position in them, or NONE


def read_keys(frame: Frame, at: int, layout: Layout, remarks: list[Message], needed: bool) -> Keys:
    """7, 7.0 and "7" are one, since each table and each later task may write it in its own way."""
    column = IdColumn(frame, at, needed=needed)
    layout = layout if layout.ids == "exact" else dataclasses.replace(layout, ids="numbers")
    # A marker such as NA is no entity, but may be a row's id.
    found = read_ids([column] * needed, [column] * (not needed), layout, remarks)
    [codes] = (*found.nodes, *found.ends)
    order = arrays.sorting(found.distinct)
    return Keys(arrays.take(found.distinct, order), arrays.translate(codes, arrays.inverse(order)))


def link_values(frame: Frame, at: int | None, name: str, layout: Layout, remarks: list[Message]) -> Column:
    if at is None:
        return Column(name, "category", np.full(len(frame), NONE, np.int32), arrays.text_column([]))
    found = read_keys(frame, at, layout, remarks, needed=False)
    return Column(name, "category", found.codes, found.distinct)
