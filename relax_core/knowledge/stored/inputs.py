"""The kept inputs and results: those of the latest large task, and of each small task since.

The head names the large task's record. Each small task's is named by a row, so that the head does not grow.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from relax_core.knowledge.stored import rows
from relax_core.knowledge.stored.contribution import Contribution
from relax_core.knowledge.stored.head import KeptInput, Position
from relax_core.knowledge.stored.rows import INPUT, OLDEST
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import HIGHEST, LOWEST, C
from relax_core.knowledge.table.reading import ranges
from relax_core.knowledge.table.segments import NO_ROWS
from relax_core.task import codec
from relax_core.task.arrays import Array
from relax_core.task.result import ResultArrays
from relax_core.task.storable import replaced
from relax_core.task.task import NO_EDGES, Edges, TaskArrays

Role = Literal["large", "small", "past"]

_VERSION = 2
_TIMES_SMALLER = 10
_AT_ONCE = 256
_FIRST, _LAST = (LOWEST, LOWEST), (HIGHEST, LOWEST)


def is_small(size: int, beside: int) -> bool:
    return _TIMES_SMALLER * size < beside


def role_of(snapshot: Snapshot, position: Position, size: int, previous: int | None) -> Role:
    """What a task is to the current graph. `previous` is the stamp of the contribution that has its id."""
    large = snapshot.head.latest
    if large and large.stamp != previous:
        if position > large.position:
            return "small" if is_small(size, _size(snapshot, large)) else "large"
        if large.record or snapshot.head.small:
            return "past"
    # It can start the graph only if every later task's input is kept.
    end = large.position if large else _LAST
    later = rows.entries(snapshot.table.rows(_between(OLDEST, position, end), 2)) if position < end else []
    return "past" if any(entry.stamp != previous for entry in later) else "large"


def _size(snapshot: Snapshot, large: KeptInput) -> int:
    """Format 2 did not have it in the head."""
    return large.size or sum(entry.size for entry in entries(snapshot, [large]))


def small_rows(snapshot: Snapshot, start: Position = _FIRST, end: Position = _LAST) -> Array:
    """Those from before the large task are no longer current, and wait for upkeep to remove them."""
    return snapshot.table.rows(_between(INPUT, start, end)) if snapshot.head.small else NO_ROWS


def current(snapshot: Snapshot) -> list[KeptInput]:
    """Those of the current graph, oldest first. The large task may have gone."""
    if not (large := snapshot.head.latest):
        return []
    return [large] * bool(large.record) + rows.inputs(small_rows(snapshot, large.position))


def are_kept(snapshot: Snapshot) -> bool:
    """Whether there is a current graph."""
    if snapshot.head.rows:
        return snapshot.head.tasks > 0
    large = snapshot.head.latest
    return bool(large and (large.record or len(small_rows(snapshot, large.position))))


def any_revised(snapshot: Snapshot) -> bool:
    if not (large := snapshot.head.latest):
        return False
    return bool(large.record and large.revised) or bool((small_rows(snapshot, large.position)[:, C] & 1).any())


def at(snapshot: Snapshot, position: Position) -> KeptInput | None:
    if (large := snapshot.head.latest) and large.position == position:
        return large if large.record else None
    time, stamp = position
    return next(iter(rows.inputs(small_rows(snapshot, position, (time, stamp + 1)))), None)


def read(snapshot: Snapshot, kept: Sequence[KeptInput]) -> Iterator[tuple[TaskArrays, ResultArrays, Contribution]]:
    """For inputs in order of time."""
    for start in range(0, len(kept), _AT_ONCE):
        some = kept[start : start + _AT_ONCE]
        for data, (_, found) in zip(raw(snapshot, some), snapshot.each(entries(snapshot, some)), strict=True):
            yield *from_bytes(data, found.edges, snapshot.kb), found


def raw(snapshot: Snapshot, kept: Sequence[KeptInput]) -> list[bytes]:
    return snapshot.records.whole([each.record for each in kept], lambda _, data: data)


def to_bytes(task: TaskArrays, result: ResultArrays) -> bytes:
    """Without the edges and the nodes that it only names, which the contribution has."""
    bare = replaced(task, edges=NO_EDGES, has_row=None)
    return codec.pack({}, {"task": bare.to_bytes(), "result": result.to_bytes()}, _VERSION)


def from_bytes(data: bytes, edges: Edges, kb: str) -> tuple[TaskArrays, ResultArrays]:
    """Under the knowledge base's name of today, which an import may have changed."""
    parts = codec.unpack(data, _VERSION)[1]
    task, result = TaskArrays.from_bytes(parts["task"].tobytes()), ResultArrays.from_bytes(parts["result"].tobytes())
    task = replaced(task, edges=edges)
    if task.kb == kb and result.summary.meta == task.header.meta:
        return task, result
    task = task.changed(kb=kb)
    return task, result.again(task.header)


def entries(snapshot: Snapshot, kept: Sequence[KeptInput]) -> list[rows.Entry]:
    times, stamps = np.array([each.position for each in kept]).T
    return rows.entries(snapshot.table.rows(ranges(OLDEST, times, stamps)))


def _between(kind: int, start: Position, end: Position) -> Array:
    return np.array([(kind, *start), (kind, *end)], np.int64)
