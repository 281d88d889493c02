"""The current graph: the latest large task with all the small ones since, as one task and one result."""

import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple, TypeVar

import numpy as np

from relax_core.errors import NotFound
from relax_core.knowledge.reading.merging import SolvedTask, merged
from relax_core.knowledge.stored import inputs
from relax_core.knowledge.stored.head import KeptInput
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.task.arrays import NONE, Array
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays

T = TypeVar("T")

_MOST_CACHED = 8


class Member(NamedTuple):
    """One of the graph's tasks."""

    kept: KeptInput
    id: str
    calibrated: bool
    model: str | None = None  # the one that was fitted on it, or that answered it


class CurrentGraph(NamedTuple):
    task: TaskArrays  # with the id and the options of its first task, and the time of its last
    result: ResultArrays
    members: tuple[Member, ...]  # oldest first
    source: Array  # (n,): the member that each node's result is from
    stated: int | Array  # when each of `task.given()` was stated, if it has no date

    @property
    def stamps(self) -> list[int]:
        return [member.kept.stamp for member in self.members]

    @property
    def version(self) -> str:
        return blake2b("".join(member.kept.record for member in self.members).encode(), digest_size=8).hexdigest()

    @property
    def pins_until(self) -> int:
        """All of its results knew the pins that were set by this time."""
        return min(member.kept.pins_until for member in self.members)


class _Cached(NamedTuple):
    rows: tuple[KeptInput | None, bytes]  # what names its records
    graph: CurrentGraph
    whole: SolvedTask
    made: dict[object, Any]
    # With a window, its small tasks: once the oldest leaves, the others are merged again, but need not be read again.
    small: dict[KeptInput, SolvedTask]


_cached: dict[str, _Cached] = {}
_loading = threading.RLock()


def current_graph(snapshot: Snapshot) -> CurrentGraph:
    """Raises NotFound if no input is kept. It is read anew each time; a server asks `cached`."""
    return _load(snapshot, None).graph


def cached(snapshot: Snapshot, make: Callable[[CurrentGraph], T]) -> T:
    """What `make` gives for the current graph. A large one takes seconds to read, so only new small tasks are."""
    found = _cached.get(snapshot.kb)
    if not found or found.rows != _rows(snapshot) or make not in found.made:
        with _loading:
            found = _cached.pop(snapshot.kb, None)
            if found and found.rows[0] != snapshot.head.latest:
                found = None  # Its memory goes before the next one's is taken.
            found = _cached[snapshot.kb] = _load(snapshot, found)
            if make not in found.made:
                found.made[make] = make(found.graph)
            if len(_cached) > _MOST_CACHED:
                del _cached[next(iter(_cached))]
    made: T = found.made[make]
    return made


def newest(snapshot: Snapshot) -> tuple[TaskArrays, ResultArrays]:
    """The newest task alone."""
    if snapshot.head.rows and snapshot.head.tasks:
        from relax_core.knowledge.rows import browsing

        return browsing.solved(snapshot, browsing.newest_blocks(snapshot))[:2]
    entries = snapshot.existing().newest(1)
    if not (kept := inputs.at(snapshot, entries[0][:2]) if entries else None):
        raise _no_result(snapshot.kb)
    [(task, result, _)] = inputs.read(snapshot, [kept])
    return task, result


def _rows(snapshot: Snapshot) -> tuple[KeptInput | None, bytes]:
    if snapshot.head.rows:
        return None, snapshot.stored.version.encode()
    return snapshot.head.latest, inputs.small_rows(snapshot).tobytes()


def _load(snapshot: Snapshot, earlier: _Cached | None) -> _Cached:
    if snapshot.head.rows and snapshot.head.tasks:
        return _of_rows(snapshot)
    if not (kept := inputs.current(snapshot.existing())):
        raise _no_result(snapshot.kb)
    members, parts, read = list[Member](), list[SolvedTask](), dict(earlier.small if earlier else {})
    if earlier and [member.kept for member in earlier.graph.members] == kept[: len(earlier.graph.members)]:
        if len(earlier.graph.members) == len(kept):
            return earlier._replace(rows=_rows(snapshot))
        members, parts = list(earlier.graph.members), [earlier.whole]
    new = kept[len(members) :]
    read.update(_parts(snapshot, [each for each in new if each not in read]))
    for each in new:
        parts.append(read[each]._replace(source=len(members)))
        members.append(Member(each, read[each].task.id, read[each].result.calibrated, read[each].result.summary.model))
    whole = merged(parts)
    result, source = whole.result.top(whole.task.header.options.top), np.broadcast_to(whole.source, len(whole.task.ids))
    graph = CurrentGraph(whole.task, result, tuple(members), source, whole.stated)
    small = {each: read[each] for each in kept if each in read and each != snapshot.head.latest}
    return _Cached(_rows(snapshot), graph, whole, {}, small if snapshot.head.window else {})


def _of_rows(snapshot: Snapshot) -> _Cached:
    """All the stored rows, with their first scores."""
    from relax_core.knowledge.rows import blocks, browsing

    task, result, source = browsing.solved(snapshot, stored := blocks.everything(snapshot))
    members = {
        s.stamp: Member(
            KeptInput(s.time, s.stamp, snapshot.head.pinned_at, False, str(s.stamp)),
            summary.id,
            s.calibrated,
            summary.model,
        )
        for s, summary, _, _ in stored
    }
    source = np.searchsorted(list(members), [block.source.stamp for block in stored])[source]
    graph = CurrentGraph(task, result, tuple(members.values()), source, 0)
    return _Cached(_rows(snapshot), graph, SolvedTask(task, result, 0, 0, source), {}, {})


def _parts(snapshot: Snapshot, kept: Sequence[KeptInput]) -> Iterator[tuple[KeptInput, SolvedTask]]:
    for each, (task, result, found) in zip(kept, inputs.read(snapshot, kept), strict=True):
        only_named = None if found.only_named is None else found.only_named[: len(task.ids)]
        if only_named is not None and not each.revised:
            # Where no other member has such a node, its label is still the one from before the graph.
            label = np.where(only_named & ~result.known, np.int16(NONE), result.label)
            result = dataclasses.replace(result, label=label)
        yield each, SolvedTask(task, result, each.time, each.time, 0, only_named)


def _no_result(kb: str) -> NotFound:
    return NotFound(f"{kb!r} has no result of its newest task. Label a task first, or run the last command again.")
