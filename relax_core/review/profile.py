"""All that there is to say of one node. Its cost follows the node's edges, and not the knowledge base's size."""

from pydantic import BaseModel

from relax_core.knowledge import browsing, current, latest
from relax_core.knowledge.browsing import Spell
from relax_core.knowledge.current import CurrentLabel
from relax_core.knowledge.snapshot import Snapshot
from relax_core.model.arrays import NONE
from relax_core.review import reasons
from relax_core.review.neighbours import Linked, described, neighbours
from relax_core.review.reasons import Reason
from relax_core.review.solved import Solved

_NEIGHBOURS = 12


class InTask(BaseModel):
    """The node in a task's result."""

    task: str
    label: str | None
    known: bool
    confidence: float | None
    labels: list[str]  # those that it chose among
    probabilities: dict[str, float]  # empty where only the order has a meaning
    rank: str | None  # the label that the task is ranked by
    place: int | None  # from 1, if the ranking lists it
    listed: int  # nodes in the result


class NodeProfile(CurrentLabel):
    newest: InTask | None  # None if the newest task does not have it
    reasons: list[Reason]
    columns: dict[str, str | None]  # as of the newest task
    neighbours: list[Linked]  # the most telling
    neighbour_count: int
    history: list[Spell]


def look_up(snapshot: Snapshot, node: str) -> NodeProfile:
    solved = latest.remembered(snapshot, Solved) if snapshot.existing().head.latest else None
    if not (found := profile(snapshot, solved, node)).seen:
        raise current.no_node(snapshot.kb, node)
    return found


def profile(snapshot: Snapshot, solved: Solved | None, node: str) -> NodeProfile:
    [held], history = current.of(snapshot, [node]), browsing.history(snapshot, node)
    at = solved.index(node) if solved else None
    newest = _in_task(solved, at) if solved and at is not None else None
    ranked = bool(solved and solved.result.ordered_only)
    label = (solved and solved.rank) or (newest.label if newest else held.label)
    near = neighbours(snapshot, solved, node, label)

    said = list(reasons.of_verdicts(held, solved, at))
    is_guess = bool(solved and at is not None and solved.known[at] == NONE)
    if solved and at is not None and is_guess:
        said += reasons.of_task(solved, at, label)
    elif history and not newest:
        said.append(Reason(text=f"It is not in the newest task. The last to have it was {history[0].last_task}."))
    said += reasons.of_neighbours(near, label, ranked)
    if solved and at is not None and is_guess and label is not None:
        said += [*reasons.of_values(solved, at, label), *reasons.of_history(history, solved.task.id, label)]
    return NodeProfile(
        **dict(held),
        newest=newest,
        reasons=said,
        columns={each.name: each.shown(at) for each in solved.columns.shown} if solved and at is not None else {},
        neighbours=[described(each, solved, at) for each in near[:_NEIGHBOURS]],
        neighbour_count=len(near),
        history=history,
    )


def _in_task(solved: Solved, at: int) -> InTask:
    result, label = solved.result, int(solved.result.label[at])
    p = [float(str(value)) for value in result.probabilities[at]]  # By text, so that a float32 keeps its short form.
    return InTask(
        task=solved.task.id,
        label=solved.name(label),
        known=bool(solved.known[at] != NONE),
        confidence=p[label] if result.calibrated and label != NONE else None,
        labels=list(solved.labels),
        probabilities={} if result.ordered_only else dict(zip(solved.labels, p, strict=True)),
        rank=solved.rank,
        place=int(solved.places[at]) or None if solved.rank is not None else None,
        listed=len(result.order),
    )
