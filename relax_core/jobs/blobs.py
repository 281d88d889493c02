"""A job's one blob: its payload until it is done, and then its result."""

import dataclasses
from collections.abc import Callable

import numpy as np
import polars as pl

from relax_core.jobs.job import DISMISSED, Fields
from relax_core.task import arrays, mentions
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays

# Gives a job's new blob and error, or None to leave it.
Rewrite = Callable[[Fields, bytes | None], tuple[bytes, str] | None]
_NAMED_A_ROW = "its reason may have named a row that has been erased. Retry the job to see it again."


def name(record: Fields) -> str:
    return record.get("result") or record["payload"]


def without(record: Fields, blob: bytes | None, node: str) -> tuple[bytes, str] | None:
    found: ResultArrays | TaskArrays
    left: ResultArrays | TaskArrays
    error = record.get("error", "").replace(repr(node), "(erased)")
    if blob and "result" not in record:
        left = mentions.erased(found := TaskArrays.from_bytes(blob), node)
        if found.raw and ("refused" in record or error.startswith(DISMISSED)):
            error = "its reason may have quoted a cell of a node that has been erased. Retry the job to see it again."
    elif blob and node.encode() in blob:
        left = (found := ResultArrays.from_bytes(blob)).without(arrays.text_column([node]))
    else:
        return None
    return None if left is found else (left.to_bytes(), error)


def without_rows(record: Fields, blob: bytes | None, ids: pl.Series) -> tuple[bytes, str] | None:
    """The rows of an entity that is erased. A result or a list of labels has only their ids."""
    if not blob:
        return None
    if "result" in record:
        left = (result := ResultArrays.from_bytes(blob)).without(ids)
        return None if left is result else (left.to_bytes(), record.get("error", ""))
    task = TaskArrays.from_bytes(blob)
    gone, error = task.ids.is_in(ids.implode()).to_numpy(), _NAMED_A_ROW * bool(record.get("error"))
    if not (data := task.row_data):
        return (mentions.without_rows(task, gone).to_bytes(), error) if task.is_untimed_rows and gone.any() else None
    unlabelled = data.labels.ids.is_in(ids.implode()).to_numpy()
    children = [table.children_of(ids, task.input_options.own_kinds) for table in data.related]
    if not any(each.any() for each in (gone, unlabelled, *children)):
        return None
    related = tuple(table.take(np.flatnonzero(~own)) for table, own in zip(data.related, children, strict=True))
    data = dataclasses.replace(data, related=related, labels=data.labels.take(np.flatnonzero(~unlabelled)))
    return dataclasses.replace(task, row_data=data).keeping(~gone).to_bytes(), error
