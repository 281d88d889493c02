"""The newest task's input, options and result, from which it can be explained, reviewed or solved again."""

import dataclasses

import numpy as np

from relax_core.knowledge import rows
from relax_core.knowledge.contribution import Contribution
from relax_core.knowledge.rows import OLDEST
from relax_core.knowledge.snapshot import Snapshot
from relax_core.knowledge.table.reading import ranges
from relax_core.model import codec
from relax_core.model.result import ResultArrays
from relax_core.model.task import Edges, TaskArrays

_VERSION = 2
NO_EDGES = Edges(*(np.empty(0, kind) for kind in (np.int32, np.int32, np.float64, np.int16)))


def to_bytes(task: TaskArrays, result: ResultArrays) -> bytes:
    """Without the edges, which the contribution has."""
    bare = dataclasses.replace(task, edges=NO_EDGES)
    return codec.pack({}, {"task": bare.to_bytes(), "result": result.to_bytes()}, _VERSION)


def from_bytes(data: bytes, edges: Edges, kb: str) -> tuple[TaskArrays, ResultArrays]:
    """Under the knowledge base's name of today, which an import may have changed."""
    parts = codec.unpack(data, _VERSION)[1]
    task, result = TaskArrays.from_bytes(parts["task"].tobytes()), ResultArrays.from_bytes(parts["result"].tobytes())
    task = dataclasses.replace(task, edges=edges).changed(kb=kb)
    return task, result.again(task.header)


def is_of(snapshot: Snapshot, found: Contribution | None) -> bool:
    """Whether this is the newest task."""
    return found is not None and snapshot.newest(1)[0].stamp == found.stamp


def read(snapshot: Snapshot) -> tuple[TaskArrays, ResultArrays] | None:
    """None if that task has been forgotten, or was stored by format 1."""
    if not (kept := snapshot.head.latest):
        return None
    [entry] = rows.entries(snapshot.table.rows(ranges(OLDEST, [kept.time], np.array([kept.stamp]))))
    [data] = snapshot.records.whole([kept.record], lambda _, data: data)
    return from_bytes(data, snapshot.contribution(entry.record).edges, snapshot.kb)
