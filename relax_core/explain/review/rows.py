"""What a page says of a timed row, or of an entity, in the place of a node's neighbours."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from relax_core.explain.links import Stance
from relax_core.explain.review.neighbours import Linked
from relax_core.explain.review.reasons import Reason
from relax_core.explain.review.solved import Solved
from relax_core.explain.rows.reasons import RowReasons
from relax_core.explain.rows.solving import stored_reasons
from relax_core.knowledge.models import storage
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.learn.inputs.model import Model
from relax_core.learn.rows.outcomes import times_of
from relax_core.task import arrays
from relax_core.task.arrays import NONE
from relax_core.task.times import moment

_AHEAD = 200  # rows of the queue whose histories are made at once
_OTHER_MODEL = "The model that scored it is no longer kept, so these reasons are those of today's model."
_LATE = "It came after later rows of its entities, and was scored with those. These reasons count only earlier rows."


class Said(NamedTuple):
    """Those fields of a profile."""

    reasons: list[Reason]
    columns: dict[str, str | None]
    neighbours: list[Linked]
    neighbour_count: int


def of_row(snapshot: Snapshot, solved: Solved, at: int, label: str | None) -> Said:
    reasons, (model, is_own) = _reasons(snapshot, solved), _model(snapshot, solved, at)
    node, start = reasons.node(id := solved.task.ids[at]), next(iter(np.flatnonzero(solved.to_review == at)), 0)
    reasons.prepare(solved.task.ids.gather(np.append(at, solved.to_review[start : start + _AHEAD])))
    found, effects = reasons.of_row(id, model, label), Counter[str]()
    for each in found:
        effects.update(dict.fromkeys(each.entities, each.effect))
    said = [Reason(text=each.text, stance=_stance(each.effect)) for each in found]
    if not said:
        said = [Reason(text="No column or history moves its score much." if model else "No model has scored it.")]
    is_late = solved.result.late is not None and solved.result.late[at]
    said += [Reason(text=text) for text, holds in ((_OTHER_MODEL, found and not is_own), (_LATE, is_late)) if holds]

    linked = [
        Linked(id=name, label=None, known=False, past=False, stance=_stance(effects[name]), edge=link)
        for link, name in reasons.entities(node).items()
        if solved.graph  # A report has no page for an entity.
    ]
    return Said(said, reasons.time_and_links(node), linked, len(linked))


def of_entity(snapshot: Snapshot, solved: Solved, name: str, most: int) -> Said:
    """With its latest rows."""
    reasons = _reasons(snapshot, solved)
    facts = reasons.of_entity(name, arrays.translate(solved.known, arrays.positions(solved.labels, reasons.labels)))
    time = times_of(solved.task)
    linked = [
        Linked(
            id=solved.task.ids[row],
            label=solved.name(solved.result.label[row]),
            known=bool(solved.known[row] != NONE),
            past=False,
            stance=None,
            edge=f"{moment(int(time[row])):%Y-%m-%d %H:%M} UTC",
        )
        for row in facts.rows[:most].tolist()
    ]
    return Said([Reason(text=text) for text in facts.sentences], facts.columns, linked, len(facts.rows))


def _reasons(snapshot: Snapshot, solved: Solved) -> RowReasons:
    solved.row_reasons = solved.row_reasons or stored_reasons(snapshot, solved.task)
    return solved.row_reasons


def _model(snapshot: Snapshot, solved: Solved, at: int) -> tuple[Model | None, bool]:
    """The one that scored the row, or else today's; and whether it is the first."""
    if not solved.graph:
        return solved.row_model, True
    name, head = solved.graph.members[int(solved.graph.source[at])].model, snapshot.head
    listed = next((each for each in head.models if each.name == name), next(iter(head.answering()), None))
    return (storage.read(snapshot, listed).model, listed.name == name) if listed else (None, False)


def _stance(effect: float) -> Stance | None:
    return "for" if effect > 0 else "against" if effect < 0 else None
