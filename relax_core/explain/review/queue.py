"""What to review next in a knowledge base's current graph."""

import numpy as np
from pydantic import BaseModel

from relax_core.explain.review.solved import Solved
from relax_core.knowledge.reading import graph
from relax_core.knowledge.stored import stated, verdicts
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.stored.verdicts import Verdict
from relax_core.task import arrays
from relax_core.task.arrays import NONE

_LISTED = 10


class Candidate(BaseModel):
    id: str
    label: str | None  # the one to confirm. In a ranking, the one that it is ranked by
    confidence: float | None
    place: int | None  # in a ranking, from 1


class Clash(BaseModel):
    """A pin that the task cannot use, since it gave the node another label afterwards, or does not list this one."""

    id: str
    pin: str
    label: str | None  # the one given


class ReviewQueue(BaseModel):
    task: str  # the first of the current graph
    later_tasks: int  # the small ones that extend it
    version: str  # changes whenever the order does
    rank: str | None
    labels: list[str]
    left: int  # nodes that are neither known nor pinned
    nodes: list[Candidate]
    stale: bool  # whether a pin was set or removed since a part of the graph was labelled
    new_verdicts: int  # those since then whose pins still stand
    verdicts: list[Verdict]  # the latest, newest first
    clashes: int
    first_clashes: list[Clash]
    notes: list[str]
    timed_rows: bool  # They keep their first scores, and are not labelled again


def review_queue(snapshot: Snapshot, most: int, after: str | None = None) -> ReviewQueue:
    """Nodes with a pin are left out. With `after`, so is all up to that node, if it is in the order."""
    solved = graph.cached(snapshot, Solved.of)
    assert solved.graph
    pins_until = solved.graph.pins_until
    pinned, times = stated.pins(snapshot)
    ids, labels = list(pinned), list(pinned.values())
    at = arrays.search(arrays.text_column(ids), solved.task.ids)
    here, is_open = np.flatnonzero(at != NONE), np.ones(len(solved.task.ids), bool)
    today = solved.today(snapshot, at[here])
    is_open[at[here]] = ~today.known

    order, start = solved.to_review, None if after is None else solved.index(after)
    left = np.flatnonzero(is_open[order])
    first = next(iter(np.flatnonzero(order == start) + 1), 0) if start is not None else 0
    is_listed = np.array([solved.lists(labels[k]) for k in here], bool)
    clashes = here[np.where(today.pinned, ~is_listed, today.known)]
    return ReviewQueue(
        task=solved.task.id,
        later_tasks=len(solved.graph.members) - 1,
        version=solved.graph.version,
        rank=solved.rank,
        labels=list(solved.labels),
        left=len(left),
        nodes=[candidate(solved, node) for node in order[left[left.searchsorted(first) :][:most]].tolist()],
        stale=snapshot.head.pinned_at > pins_until,
        new_verdicts=int(np.count_nonzero(times > pins_until)),
        verdicts=verdicts.listed(snapshot, most=_LISTED),
        clashes=len(clashes),
        first_clashes=[Clash(id=ids[k], pin=labels[k], label=solved.given(at[k])) for k in clashes[:_LISTED]],
        notes=solved.result.summary.notes,
        timed_rows=solved.task.is_of_timed_rows,
    )


def candidate(solved: Solved, node: int) -> Candidate:
    result, ranked = solved.result, solved.rank is not None
    label = solved.labels.index(solved.rank) if solved.rank is not None else int(result.label[node])
    return Candidate(
        id=solved.task.ids[node],
        label=solved.name(label),
        confidence=float(result.probabilities[node, label]) if solved.is_calibrated(node) and label != NONE else None,
        place=int(solved.places[node]) or None if ranked else None,
    )
