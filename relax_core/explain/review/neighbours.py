"""A node's neighbours with their labels of today: those in one task, and those that only other tasks had."""

from itertools import repeat
from typing import NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel

from relax_core.explain.links import Stance, stance
from relax_core.explain.review.solved import Solved
from relax_core.knowledge.reading import browsing, current
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import NAME
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.task import arrays
from relax_core.task.arrays import NONE

_MOST_IN_TASK, _MOST_PAST = 20_000, 300


class Linked(BaseModel):
    id: str
    label: str | None
    known: bool  # whether that was given or pinned
    past: bool  # whether only other tasks have the edge
    stance: Stance | None  # towards the node's own label; in a ranking, towards the one that it is ranked by
    edge: str | None  # its relation or direction, and its columns


class Near(NamedTuple):
    """The same, cheap enough to make for each neighbour of a hub."""

    id: str
    label: str | None
    known: bool
    stance: Stance | None
    weight: float
    edge: int | None  # None for one of other tasks


def neighbours(snapshot: Snapshot, solved: Solved | None, node: str, label: str | None) -> list[Near]:
    """Each once, the most telling first. Of a hub's, the heaviest."""
    at = solved.index(node) if solved else None
    found = _in_task(snapshot, solved, at, label) if solved and at is not None else []
    keys, tasks = browsing.linked(snapshot, node)
    rows = np.flatnonzero(~np.isin(keys, Keys.of(arrays.text_column([each.id for each in found])).key))
    if len(rows := rows[np.argsort(-tasks[rows], kind="stable")[:_MOST_PAST]]):
        ids = snapshot.names(NAME, keys[rows])
        labels, known = labels_today(snapshot, solved, keys[rows], ids)
        stances = _stances(solved, np.zeros(len(ids), int), labels, label)
        found += map(Near, ids, labels, known, stances, tasks[rows].tolist(), repeat(None))
    ranked = bool(solved and solved.result.ordered_only)
    return sorted(found, key=lambda n: (ranked and n.stance != "for", n.edge is None, not n.known, -n.weight, n.id))


def described(near: Near, solved: Solved | None, at: int | None) -> Linked:
    edge = solved.links.described(near.edge, at) if solved and at is not None and near.edge is not None else None
    return Linked(id=near.id, label=near.label, known=near.known, past=near.edge is None, stance=near.stance, edge=edge)


def _in_task(snapshot: Snapshot, solved: Solved, node: int, label: str | None) -> list[Near]:
    others, edges, tables = solved.links.of(node)
    weights = solved.task.edges.weight[edges]
    heaviest = np.argsort(-weights, kind="stable")[:_MOST_IN_TASK]
    rows = heaviest[np.unique(others[heaviest], return_index=True)[1]]
    rows = rows[others[rows] != node]
    ids = solved.task.ids.gather(others[rows])
    labels, known = _today_in_task(snapshot, solved, others[rows])
    stances = _stances(solved, tables[rows], labels, label)
    return list(map(Near, ids, labels, known, stances, weights[rows].tolist(), edges[rows].tolist()))


def _today_in_task(snapshot: Snapshot, solved: Solved, nodes: arrays.Array) -> tuple[list[str | None], list[bool]]:
    """Each one's label, and whether that is known."""
    today = solved.today(snapshot, nodes)
    return today.label.to_list(), np.where(today.changed, today.known, solved.known[nodes] != NONE).tolist()


def labels_today(
    snapshot: Snapshot, solved: Solved | None, keys: arrays.Array, ids: pl.Series
) -> tuple[list[str | None], list[bool]]:
    """The same for nodes that the task may not have. Where it labels one, that is the label to show."""
    facts = current.facts(snapshot, keys, ids)
    labels, known = facts.label.to_list(), facts.is_stated().tolist()
    if solved:
        here = np.flatnonzero((at := arrays.search(ids, solved.task.ids)) != NONE)
        for k, label, is_known in zip(here.tolist(), *_today_in_task(snapshot, solved, at[here]), strict=True):
            if label not in (None, labels[k]):
                labels[k], known[k] = label, is_known
    return labels, known


def _stances(
    solved: Solved | None, tables: arrays.Array, theirs: list[str | None], label: str | None
) -> list[Stance | None]:
    if not solved or label not in solved.labels:
        return [None if None in (other, label) else "for" if other == label else "against" for other in theirs]
    chances = solved.links.chance(tables, arrays.positions(theirs, solved.labels), solved.labels.index(label))
    return [stance(chance, len(solved.labels)) for chance in chances.tolist()]
