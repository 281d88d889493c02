"""A node's neighbours with their labels of today: those in one task, and those that only other tasks had."""

from typing import NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel

from relax_core.knowledge import browsing, current, pins
from relax_core.knowledge.keys import Keys
from relax_core.knowledge.rows import NAME
from relax_core.knowledge.snapshot import Snapshot
from relax_core.links import Stance, stance
from relax_core.model import arrays
from relax_core.model.arrays import NONE
from relax_core.review.solved import Solved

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
        facts = pl.DataFrame(current.facts(snapshot, keys[rows], ids)).select("label", "known", "pin").rows()
        labels = [last for last, _, _ in facts]
        if solved:  # Where the task has the node, its label is the one to show, unless a pin has set it.
            here = arrays.translate(arrays.search(ids, solved.task.ids), solved.result.label).tolist()
            labels = [
                last if pin and pin == last else solved.name(k) or last
                for k, (last, _, pin) in zip(here, facts, strict=True)
            ]
        stances = _stances(solved, np.zeros(len(ids), int), labels, label)
        found += [
            Near(name, theirs, theirs is not None and theirs in fact[1:], side, weight, None)
            for name, theirs, fact, side, weight in zip(ids, labels, facts, stances, tasks[rows].tolist(), strict=True)
        ]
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
    pinned, times = pins.of(snapshot, ids)
    counting = solved.pins_count(others[rows], pinned, times)
    pinned = [pin if counts else None for pin, counts in zip(pinned, counting, strict=True)]
    labels = [pin or solved.name(k) for pin, k in zip(pinned, solved.result.label[others[rows]].tolist(), strict=True)]
    known = [bool(pin or given) for pin, given in zip(pinned, solved.known[others[rows]] != NONE, strict=True)]
    stances = _stances(solved, tables[rows], labels, label)
    return list(map(Near, ids, labels, known, stances, weights[rows].tolist(), edges[rows].tolist()))


def _stances(
    solved: Solved | None, tables: arrays.Array, theirs: list[str | None], label: str | None
) -> list[Stance | None]:
    if not solved or label not in solved.labels:
        return [None if None in (other, label) else "for" if other == label else "against" for other in theirs]
    chances = solved.links.chance(tables, arrays.positions(theirs, solved.labels), solved.labels.index(label))
    return [stance(chance, len(solved.labels)) for chance in chances.tolist()]
