"""A task's digest and default id. They decide whether it is counted again, so they are part of the stored format."""

import hashlib
import json
from functools import lru_cache
from typing import Any

import numpy as np

from relax_core.ingest.frames.headers import plain
from relax_core.task import arrays
from relax_core.task.columns import Columns
from relax_core.task.row_tables import RowData
from relax_core.task.storable import replaced
from relax_core.task.task import TaskArrays

_DIGEST, _ID = 32, 20
_sorted_json = json.JSONEncoder(sort_keys=True).encode


def identified(task: TaskArrays) -> TaskArrays:
    """With its digests, and an id made from its content if it has none."""
    return replaced(task, **identity(task))


def identity(task: TaskArrays) -> dict[str, Any]:
    """Those fields."""
    graph, meta = _graph(task), json.dumps(task.header.meta, sort_keys=True).encode() if task.header.meta else b""
    whole = graph.copy()
    if task.row_data:
        _add_rows(whole, task.row_data, len(task.ids))
    if task.since is not None:
        whole.update(task.since.data)
    for part in task.absent.parts().values() if task.absent else ():
        whole.update(bytes(part))
    if task.columns or task.edge_columns or task.kinds or task.header.time:
        whole.update(str(task.header.time).encode())
        # A period's nodes have today's values, and a change in them must not change its digest.
        _add(whole, Columns() if task.is_period else task.columns)
        _add(whole, Columns((task.kinds,) if task.kinds and not task.is_period else ()))
        if task.edge_columns:
            whole.update(task.edge_columns.edge.data)
            _add(whole, task.edge_columns.columns)
    default, first_default = (_hex(content, meta)[:_ID] for content in (whole, graph))
    # Format 1 had no times and no rows, so such a task is new.
    first_digest = None if task.header.time or task.row_data else _hex(graph)[:_DIGEST]
    renamed = first_digest and task.header.id is None and first_default != default
    return {
        "id": task.header.id or default,
        "digest": _hex(whole, b"format 2")[:_DIGEST],
        "first_digest": first_digest,
        "aliases": (first_default,) if renamed else task.aliases,
    }


def _graph(task: TaskArrays) -> "hashlib._Hash":
    """The graph, labels, priors and tables: all that format 1 hashed."""
    tables = {name: relation.model_dump() for name, relation in task.header.relations.items()}
    names = [task.labels, task.relations, tables, len(task.ids), len(task.edges)]
    content = hashlib.sha256(_sorted_json(names).encode())
    content.update(arrays.join(task.ids))
    # Sums of repeated edges differ in their last bits with the order of adding.
    fraction, exponent = np.frexp(task.edges.weight)
    edges = (task.edges.source, task.edges.target, task.edges.relation, fraction.astype(np.float32), exponent)
    for array in (task.known, None if task.is_period else task.prior, *edges):
        if array is not None:
            content.update(np.ascontiguousarray(array).data)
    return content


def _add_rows(content: "hashlib._Hash", data: RowData, count: int) -> None:
    content.update(json.dumps([data.delay, data.otherwise, len(data.labels)]).encode())
    for part in data.labels.parts().values():
        content.update(part if isinstance(part, bytes) else np.ascontiguousarray(part).data)
    for table in data.tables(count):
        kinds = [link.kind for link in table.links]
        content.update(json.dumps([table.name, table.count, table.time is None, kinds]).encode())
        content.update(b"" if table.time is None else np.ascontiguousarray(table.time).data)
        _add(content, Columns(table.named()))


def _add(content: "hashlib._Hash", columns: Columns) -> None:
    # Not the types: as a log grows, a category may come to be read as text, and past days must not change.
    content.update(_heading(tuple(column.name for column in columns.named), columns.matrix_shape))
    for name, part in columns.parts(""):
        content.update(f"{name} {len(part)}".encode())
        content.update(part if isinstance(part, bytes) else np.ascontiguousarray(part).data)


@lru_cache(64)
def _heading(names: tuple[str, ...], matrix_shape: tuple[int, ...] | None) -> bytes:
    return json.dumps([list(map(plain, names)), matrix_shape]).encode()


def _hex(content: "hashlib._Hash", more: bytes = b"") -> str:
    content = content.copy()
    content.update(more)
    return content.hexdigest()
