"""Finds the model to ask about a node of a knowledge base's current graph."""

from typing import NamedTuple

from relax_core.explain.review.solved import Solved
from relax_core.explain.weighing import ClassicWeigher, ModelWeigher, Weigher
from relax_core.knowledge.models import states, storage
from relax_core.knowledge.models.choosing import suits
from relax_core.knowledge.reading.recall import recall_graph
from relax_core.knowledge.stored.head import ListedModel
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.learn.solving import solve

_MOST_REFITTED = 100_000  # nodes and edges
_OTHER_MODEL = "The model that labelled it is not kept, so these reasons are those of today's model."
_NO_MODEL = "No model is kept for a graph with so few known labels. `relax explain` fits one, and gives its reasons."


class Fitted(NamedTuple):
    weigher: Weigher | None
    note: str | None = None


def for_node(snapshot: Snapshot, solved: Solved, node: int) -> Fitted:
    """The one that labelled it. With none, a small graph is fitted again, once for all its pages."""
    if solved.task.header.options.method == "classic":
        return Fitted(ClassicWeigher(solved.result.probabilities))
    if not solved.graph:
        return Fitted(solved.weigher)
    name, head = solved.graph.members[int(solved.graph.source[node])].model, snapshot.head
    for listed in head.models:
        if listed.name == name and (weigher := _stored(snapshot, solved, listed)):
            return Fitted(weigher)
    if solved.task.size <= _MOST_REFITTED:
        if not solved.is_fitted:
            recalled = recall_graph(snapshot, graph=solved.graph)[0]
            assert recalled.memory
            solved.weigher = ModelWeigher.of(*solve(recalled.status.task, recalled.memory, explaining=True))
            solved.is_fitted = True
        return Fitted(solved.weigher)
    for listed in head.answering():
        if weigher := _stored(snapshot, solved, listed):
            return Fitted(weigher, _OTHER_MODEL)
    return Fitted(None, _NO_MODEL)


def _stored(snapshot: Snapshot, solved: Solved, listed: ListedModel) -> Weigher | None:
    model = storage.read(snapshot, listed).model
    if not suits(model, solved.rank, solved.labels):
        return None
    return ModelWeigher(model, lambda ids: states.read(snapshot, listed, Keys.of(ids).key))
