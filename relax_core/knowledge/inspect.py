"""What a knowledge base holds, as users see it."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

import numpy as np
from pydantic import BaseModel

from relax_core.errors import InputError, NotFound
from relax_core.jobs.records import moment
from relax_core.knowledge.contribution import FINAL, KNOWN, OWN, PIN, slices
from relax_core.model import arrays, limits
from relax_core.model.schema import checked_name
from relax_core.stores.base import Found, Snapshot, Store

_LATEST = 20


class KnowledgeSummary(BaseModel):
    name: str
    tasks: int
    labels: list[str]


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
    nodes: dict[str, NodeKnowledge]
    latest: list[PastTask]


def head(snapshot: Snapshot, task_id: str = "") -> Found:
    """The number of tasks, the labels, and one task's entry."""
    return snapshot.look(task_id, arrays.text_column([]), np.empty((0, 2), np.int32))


def existing(snapshot: Snapshot, name: str, task_id: str = "") -> Found:
    if not (found := head(snapshot, task_id)).labels:
        raise NotFound(f"there is no knowledge base {name!r}.", "Check {store}; `relax kb list` shows them.")
    return found


def check_label_count(name: str, stored: Collection[str], more: Iterable[str]) -> None:
    """Refuse labels that would take a knowledge base past the limit. Every later task has to choose among them."""
    if (new := set(more) - set(stored)) and len(stored) + len(new) > limits.LABELS:
        raise InputError(
            f"{name!r} has {len(stored):,} labels, and {len(new):,} more ({min(new)!r:.60}, ...) would pass the "
            f"limit of {limits.LABELS:,}. Check that they are labels and not ids, or use another knowledge base."
        )


def summarise(store: Store) -> list[KnowledgeSummary]:
    heads = {name: store.read(name, head) for name in store.names()}
    return [
        KnowledgeSummary(name=name, tasks=found.tasks, labels=sorted(found.labels)) for name, found in heads.items()
    ]


def describe(store: Store, name: str, nodes: Sequence[str] = ()) -> KnowledgeDetails:
    ids = [checked_name(node, "a node's id") for node in dict.fromkeys(nodes)]

    def read(snapshot: Snapshot) -> KnowledgeDetails:
        whole, about = existing(snapshot, name), {node: NodeKnowledge() for node in ids}
        for at, names, rows in slices(arrays.text_column(ids), np.arange(len(ids)).repeat(2).reshape(-1, 2)):
            found = snapshot.look("", names, rows)
            for field, row, count in sorted((found.fields[f], row, count) for row, f, count in found.cells.tolist()):
                node = about[ids[at + row]]
                if field[0] == PIN:
                    node.pin = field[1:]
                else:
                    {FINAL: node.counts, KNOWN: node.known, OWN: node.own}[field[0]][field[1:]] = count
        latest = [PastTask(id=e.task_id, time=moment(e.time), size=e.size) for e in snapshot.entries(_LATEST)]
        return KnowledgeDetails(name=name, tasks=whole.tasks, labels=sorted(whole.labels), nodes=about, latest=latest)

    return store.read(name, read)
