"""What a knowledge base holds, as users see it."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
from pydantic import BaseModel

from relax_core.knowledge.reading import current
from relax_core.knowledge.reading.counts import read_counts
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import TASK_NAME
from relax_core.knowledge.stored.snapshot import Snapshot, read
from relax_core.stores.base import Store
from relax_core.task import arrays
from relax_core.task.arrays import Array
from relax_core.task.schema import checked_name
from relax_core.task.times import moment

_LATEST = 20
_NODES_AT_ONCE = 5000


class KnowledgeSummary(BaseModel):
    name: str
    tasks: int
    labels: list[str]
    bytes: int  # in its head and records; the store adds a little of its own


class NodeKnowledge(BaseModel):
    counts: dict[str, int] = {}  # how often each label was the final one
    known: dict[str, int] = {}
    own: dict[str, int] = {}  # how often a task gave it without memory
    pin: str | None = None


class PastTask(BaseModel):
    id: str
    time: datetime
    size: int


class KnowledgeDetails(KnowledgeSummary):
    keep_days: float | None
    keep_tasks: int | None
    nodes: dict[str, NodeKnowledge]
    latest: list[PastTask]
    timed_rows: bool  # whether it holds those, and not graphs


def summarise(store: Store) -> list[KnowledgeSummary]:
    return [_summary(found) for name in store.names() if not (found := Snapshot(store, name)).head.is_empty]


def describe(store: Store, name: str, nodes: Sequence[str] = ()) -> KnowledgeDetails:
    ids = [checked_name(node, "a node's id") for node in dict.fromkeys(nodes)]

    def details(snapshot: Snapshot) -> KnowledgeDetails:
        about, entries = dict[str, NodeKnowledge](), snapshot.existing().newest(_LATEST)[::-1]
        for at in range(0, len(ids), _NODES_AT_ONCE):
            about |= _nodes(snapshot, ids[at : at + _NODES_AT_ONCE])
        task_ids = snapshot.names(TASK_NAME, np.array([entry.stamp for entry in entries], np.int64))
        latest = [PastTask(id=i, time=moment(e.time), size=e.size) for i, e in zip(task_ids, entries, strict=True)]
        days, tasks = snapshot.head.window or (None, None)
        return KnowledgeDetails(
            **dict(_summary(snapshot)),
            keep_days=days,
            keep_tasks=tasks,
            nodes=about,
            latest=latest,
            timed_rows=bool(snapshot.head.rows),
        )

    return read(store, name, details)


def _summary(snapshot: Snapshot) -> KnowledgeSummary:
    head, size = snapshot.head, snapshot.store.size(snapshot.kb) + len(snapshot.stored.head)
    return KnowledgeSummary(name=snapshot.kb, tasks=head.tasks, labels=head.named_labels(), bytes=size)


def _nodes(snapshot: Snapshot, nodes: Sequence[str]) -> dict[str, NodeKnowledge]:
    ids, labels = arrays.text_column(nodes), tuple(snapshot.head.named_labels())
    pins = {node.id: node.pin for node in current.of(snapshot, nodes)} if snapshot.head.pins else {}
    if snapshot.head.rows:
        from relax_core.knowledge.rows import browsing

        return {node: NodeKnowledge(**browsing.counts(snapshot, node), pin=pins.get(node)) for node in nodes}
    counts = read_counts(snapshot, ids, keys := Keys.of(ids), labels, keys.key[:0])

    def named(row: Array) -> dict[str, int]:
        return {labels[k]: int(row[k]) for k in np.flatnonzero(row)}

    return {
        node: NodeKnowledge(
            counts=named(counts.final[i]),
            known=named(counts.known[i]),
            own=named(counts.own[i]),
            pin=pins.get(node),
        )
        for i, node in enumerate(nodes)
    }
