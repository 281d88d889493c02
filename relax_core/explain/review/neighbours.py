"""A node's neighbours with their labels of today: those in one task, and those that only other tasks had."""

import numpy as np
import polars as pl
from pydantic import BaseModel

from relax_core.explain.links import Stance
from relax_core.explain.reasons import Near
from relax_core.explain.review.solved import Solved
from relax_core.knowledge.reading import browsing, current
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import NAME
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.task import arrays
from relax_core.task.arrays import NONE

_MOST_HASHED, _MOST_PAST = 20_000, 300


class Linked(BaseModel):
    id: str
    label: str | None
    known: bool  # whether that was given or pinned
    past: bool  # whether only other tasks have the edge
    stance: Stance | None  # towards the node's own label; in a ranking, towards the one that it is ranked by
    edge: str | None  # its relation or direction, and its columns


def past_neighbours(snapshot: Snapshot, solved: Solved | None, node: str, at: int | None) -> list[Near]:
    """Those that the task does not link it to, and that the most tasks did."""
    if solved and solved.graph and at is not None and snapshot.head.tasks == len(solved.graph.members):
        return []
    keys, tasks = browsing.linked(snapshot, node)
    own = solved.links.of(at).other if solved and at is not None else np.empty(0, int)
    rows = np.flatnonzero(
        ~np.isin(keys, Keys.of(arrays.take(solved.task.ids, own[:_MOST_HASHED])).key if solved else [])
    )
    if not len(rows := rows[np.argsort(-tasks[rows], kind="stable")[:_MOST_PAST]]):
        return []
    ids = snapshot.names(NAME, keys[rows])
    places = arrays.search(ids, solved.task.ids) if solved else np.full(len(ids), NONE)
    labels, known = labels_today(snapshot, solved, keys[rows], ids)
    found = zip(ids, places.tolist(), labels, known, tasks[rows].tolist(), np.isin(places, own), strict=True)
    return [Near(id, at, label, known, count, None) for id, at, label, known, count, is_own in found if not is_own]


def up_to_date(snapshot: Snapshot, solved: Solved, near: list[Near]) -> list[Near]:
    """Nodes of the task, with today's pins."""
    today = zip(near, *_today_in_task(snapshot, solved, np.array([each.at for each in near], int)), strict=True)
    return [each._replace(label=label, known=known, pinned=pinned) for each, label, known, pinned in today]


def described(near: Near, solved: Solved | None, at: int | None) -> Linked:
    edge = solved.links.described(near.edge, at) if solved and at is not None and near.edge is not None else None
    return Linked(id=near.id, label=near.label, known=near.known, past=near.edge is None, stance=near.stance, edge=edge)


def _today_in_task(
    snapshot: Snapshot, solved: Solved, nodes: arrays.Array
) -> tuple[list[str | None], list[bool], list[bool]]:
    """Each one's label, whether that is known, and whether by a pin."""
    today = solved.today(snapshot, nodes)
    known = np.where(today.changed, today.known, solved.known[nodes] != NONE)
    return today.label.to_list(), known.tolist(), (known & today.pinned).tolist()


def labels_today(
    snapshot: Snapshot, solved: Solved | None, keys: arrays.Array, ids: pl.Series
) -> tuple[list[str | None], list[bool]]:
    """The same for nodes that the task may not have. Where it labels one, that is the label to show."""
    facts = current.facts(snapshot, keys, ids)
    labels, known = facts.label.to_list(), facts.is_stated().tolist()
    if solved:
        here = np.flatnonzero((at := arrays.search(ids, solved.task.ids)) != NONE)
        for k, label, is_known, _ in zip(here.tolist(), *_today_in_task(snapshot, solved, at[here]), strict=True):
            if label not in (None, labels[k]):
                labels[k], known[k] = label, is_known
    return labels, known
