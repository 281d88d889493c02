"""All that there is to say of one node. Its cost follows the node's edges, and not the knowledge base's size."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from relax_core.explain.review import fitted, reasons
from relax_core.explain.review.neighbours import Linked, described, past_neighbours, up_to_date
from relax_core.explain.review.reasons import Reason
from relax_core.explain.review.solved import Solved
from relax_core.explain.variants import rows_of_edges
from relax_core.explain.weighing import Batch
from relax_core.graph.sweep import Progress, unwatched
from relax_core.knowledge.reading import browsing, current, graph
from relax_core.knowledge.reading.browsing import Spell
from relax_core.knowledge.reading.current import CurrentLabel
from relax_core.knowledge.stored import inputs, verdicts
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.stored.verdicts import Verdict
from relax_core.task.arrays import NONE

_NEIGHBOURS, _COLUMNS, _EDGE_COLUMNS = 12, 200, 10
_AT_ONCE = 100


class InTask(BaseModel):
    """The node in a task's result. Its label is that of today's pins."""

    task: str
    label: str | None
    known: bool
    confidence: float | None
    labels: list[str]  # those that it chose among
    probabilities: dict[str, float]  # empty where only the order has a meaning
    rank: str | None  # the label that the task is ranked by
    place: int | None  # from 1, if the ranking lists it
    listed: int  # nodes in the result
    outdated: bool = False  # whether it had its label from a pin that has been removed since


class NodeProfile(CurrentLabel):
    pinned: bool  # whether it has a pin that holds
    newest: InTask | None  # None if the current graph does not have it
    reasons: list[Reason]
    columns: dict[str, str | None]  # as of the current graph
    neighbours: list[Linked]  # the most telling
    neighbour_count: int
    history: list[Spell]
    is_row: bool = False  # a timed one. Its neighbours are its entities
    is_entity: bool = False  # of timed rows. It has no label, and its neighbours are its latest rows


_Begun = NodeProfile | Callable[[], NodeProfile]  # The second waits for the model's answer to a batch


class ToJudge(NamedTuple):
    """All from one state, so that a verdict on what was shown notices any that came after."""

    node: NodeProfile
    log: list[Verdict]  # its latest, if it has one
    labels: list[str]  # the knowledge base's


def to_judge(snapshot: Snapshot, node: str) -> ToJudge:
    return ToJudge(look_up(snapshot, node), verdicts.listed(snapshot, node, most=1), snapshot.head.named_labels())


def look_up(snapshot: Snapshot, node: str) -> NodeProfile:
    solved = graph.cached(snapshot, Solved.of) if inputs.are_kept(snapshot.existing()) else None
    if not (found := profile(snapshot, solved, node)).seen:
        raise current.no_node(snapshot.kb, node)
    return found


def profile(snapshot: Snapshot, solved: Solved | None, node: str) -> NodeProfile:
    return profiles(snapshot, solved, [node])[0]


def profiles(
    snapshot: Snapshot, solved: Solved | None, nodes: Sequence[str], progress: Progress = unwatched
) -> list[NodeProfile]:
    """Those of many nodes are quicker to make together."""
    found: list[NodeProfile] = []
    for first in range(0, len(nodes), _AT_ONCE):
        progress(first, len(nodes))
        batch, some = Batch(), current.of(snapshot, nodes[first : first + _AT_ONCE])
        begun = [_begun(snapshot, solved, held, batch) for held in some]
        found += [each if isinstance(each, NodeProfile) else each() for each in begun]
    return found


def _begun(snapshot: Snapshot, solved: Solved | None, held: CurrentLabel, batch: Batch) -> _Begun:
    node, history = held.id, browsing.history(snapshot, held.id)
    at = solved.index(node) if solved else None
    if solved and at is not None:
        return _in_newest(snapshot, solved, at, held, history, batch)
    if solved and solved.task.is_of_timed_rows and held.seen and not held.pin:
        return _of_entity(snapshot, solved, held)
    pinned, near = held.pin is not None and held.task is None, past_neighbours(snapshot, solved, node, None)
    near.sort(key=lambda each: (not each.known, -each.weight, each.id))
    said = list(reasons.of_verdicts(held, pinned, None))
    if history:
        said.append(Reason(text=f"It is not in the current graph. The last to have it was {history[0].last_task}."))
    return NodeProfile(
        **dict(held),
        pinned=pinned,
        newest=None,
        reasons=said,
        columns={},
        neighbours=[described(each, None, None) for each in near[:_NEIGHBOURS]],
        neighbour_count=len(near),
        history=history,
    )


def _of_entity(snapshot: Snapshot, solved: Solved, held: CurrentLabel) -> NodeProfile:
    from relax_core.explain.review import rows  # A graph has no use for it.

    found = rows.of_entity(snapshot, solved, held.id, _NEIGHBOURS)
    return NodeProfile(**dict(held), pinned=False, newest=None, history=[], is_entity=True, **found._asdict())


def _in_newest(
    snapshot: Snapshot, solved: Solved, at: int, held: CurrentLabel, history: list[Spell], batch: Batch
) -> _Begun:
    # Among stored rows, a pin is a known label too.
    newest, given = _in_task(solved, at), held.known if solved.graph and snapshot.head.rows else solved.given(at)
    today, is_guess = solved.today(snapshot, np.array([at])), not newest.known
    pinned, label = bool(today.pinned[0]), solved.rank or (newest.label if is_guess else today.label[0])
    said = list(reasons.of_verdicts(held, pinned, given))
    if pinned and not solved.lists(held.pin):
        said.append(Reason(text="The task's list of labels lacks it, so its other nodes learn nothing from the pin."))
    if today.changed[0]:
        now = {"label": today.label[0], "known": bool(today.known[0]), "outdated": not today.known[0]}
        newest = newest.model_copy(
            update=now | {"confidence": None, "probabilities": newest.probabilities if is_guess else {}}
        )
    if newest.outdated:
        said.append(Reason(text="It was pinned when the task was labelled, and is not now. Label again to update it."))
    if pinned and label not in (None, held.pin):
        said.append(Reason(text=f"What follows is for and against {label}, and takes no account of the pin."))
    elif solved.task.is_of_timed_rows and label not in (None, held.label or newest.label):
        said.append(Reason(text=f"What follows is for and against {label}."))
    columns = _columns(solved, at)
    if solved.task.is_of_timed_rows:
        from relax_core.explain.review import rows  # A graph has no use for it.

        found = rows.of_row(snapshot, solved, at, label)
        found = found._replace(reasons=[*said, *found.reasons], columns=found.columns | columns)
        return NodeProfile(**dict(held), pinned=pinned, newest=newest, history=history, is_row=True, **found._asdict())
    weigher, note = fitted.for_node(snapshot, solved, at) if is_guess and label is not None else (None, None)
    past = past_neighbours(snapshot, solved, held.id, at)
    later = solved.reasons.later(batch, at, label, weigher, past, partial(up_to_date, snapshot, solved))

    def finished() -> NodeProfile:
        why = later()
        said.extend(reasons.of_model(why))
        said.extend(reasons.of_task(solved, at, label) if is_guess else ())
        said.extend(reasons.of_history(history, newest.task, label) if is_guess and label is not None else ())
        return NodeProfile(
            **dict(held),
            pinned=pinned,
            newest=newest,
            reasons=[*said, Reason(text=note)] if note else said,
            columns=columns,
            neighbours=[described(each, solved, at) for each in why.neighbours[:_NEIGHBOURS]],
            neighbour_count=why.degree,
            history=history,
        )

    return finished


def _columns(solved: Solved, at: int) -> dict[str, str | None]:
    """The node's own, and then the means of its edges' numbers."""
    task = solved.task
    found = {each.name: each.shown(at) for each in (task.kinds, *task.columns.named[:_COLUMNS]) if each}
    if given := task.edge_columns:
        rows = rows_of_edges(given, solved.links.of(at).edge)[1]
        for column in [each for each in given.columns.named if each.type == "number"][:_EDGE_COLUMNS]:
            values = (values := column.values[rows])[~np.isnan(values)]
            mean = float(f"{values.mean(dtype=np.float64):.4g}") if len(values) else None
            found[f"mean {column.name}"] = None if mean is None else str(mean).removesuffix(".0")
    return found


def _in_task(solved: Solved, at: int) -> InTask:
    result, label = solved.result, int(solved.result.label[at])
    p = [float(str(value)) for value in result.probabilities[at]]  # By text, so that a float32 keeps its short form.
    return InTask(
        task=solved.task_of(at),
        label=solved.name(label),
        known=bool(solved.known[at] != NONE),
        confidence=p[label] if solved.is_calibrated(at) and label != NONE else None,
        labels=list(solved.labels),
        probabilities={} if result.ordered_only else dict(zip(solved.labels, p, strict=True)),
        rank=solved.rank,
        place=int(solved.places[at]) or None if solved.rank is not None else None,
        listed=len(result.order),
    )
