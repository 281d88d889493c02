"""The newest task's input, options and result, from which it can be explained, reviewed or solved again."""

import dataclasses
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from relax_core.errors import NotFound
from relax_core.knowledge.stored import rows
from relax_core.knowledge.stored.rows import OLDEST
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.reading import ranges
from relax_core.task import codec
from relax_core.task.result import ResultArrays
from relax_core.task.task import NO_EDGES, Edges, TaskArrays

T = TypeVar("T")

_VERSION = 2
_MOST_REMEMBERED = 8
_remembered: dict[tuple[str, object], tuple[str, Any]] = {}
_loading = threading.RLock()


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


def read(snapshot: Snapshot) -> tuple[TaskArrays, ResultArrays] | None:
    """None if that task has been forgotten, or was stored by format 1."""
    if not (kept := snapshot.head.latest):
        return None
    [entry] = rows.entries(snapshot.table.rows(ranges(OLDEST, [kept.time], np.array([kept.stamp]))))
    [data] = snapshot.records.whole([kept.record], lambda _, data: data)
    return from_bytes(data, snapshot.contribution(entry.record).edges, snapshot.kb)


def required(snapshot: Snapshot) -> tuple[TaskArrays, ResultArrays]:
    if not (found := read(snapshot.existing())):
        raise NotFound(
            f"{snapshot.kb!r} has no result of its newest task. Label a task first, or run the last command again."
        )
    return found


def remembered(snapshot: Snapshot, make: Callable[[TaskArrays, ResultArrays], T]) -> T:
    """What `make` gives for the newest task. It is kept until the next, since a large one takes seconds."""
    key, record = (snapshot.kb, make), snapshot.head.latest and snapshot.head.latest.record
    found = _remembered.get(key)
    if not found or found[0] != record:
        with _loading:
            if not (found := _remembered.pop(key, None)) or found[0] != record:
                found = None  # Its memory goes before the next one's is taken.
                found = record or "", make(*required(snapshot))
            _remembered[key] = found
            if len(_remembered) > _MOST_REMEMBERED:
                del _remembered[next(iter(_remembered))]
    made: T = found[1]
    return made
