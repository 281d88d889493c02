"""A view: one way to score every node for every label, from one source of evidence."""

from enum import IntEnum
from typing import Any, Generic, TypeVar

from relax_core.learn.stack.base_context import BaseContext
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.scores import Default, Scores, Source

C = TypeVar("C", bound=BaseContext)

CLASSES, RANKING, ROWS = "classes", "ranking", "rows"  # the ids of the objectives


class Stage(IntEnum):
    """When a view is made. It sees the views of earlier stages, and none of its own stage."""

    LABELS = 1  # the graph and the known labels alone
    NODES = 2  # each node's own prior and columns
    NEIGHBOURS = 3  # what those say of its neighbours
    LINKS = 4  # slow to learn, so tried once it is known what the columns leave to find
    STACKED = 5  # learners on all the views so far
    MEMORY = 6  # past tasks


class ViewOf(Generic[C]):
    """Either method gives None if the task lacks the view's evidence."""

    # "group.name". Models and out-of-fold scores are matched by it, so it must never change.
    # The blend turns the views of one group up or down together.
    id: str
    source: Source
    stage: Stage
    default = Default()
    objective = CLASSES
    in_models = True  # False if it cannot score a node that comes later
    needs_fit = True  # False if it also serves, at its default weight, beside a model that was fitted without it

    def begin(self, context: C) -> None:
        """Before any view is fitted, it may start work on another thread that needs none of their scores."""

    def fit(self, context: C) -> Scores | None:
        """Scores for all nodes, which are out of fold for the hidden ones; with a predictor, if anything was fitted."""
        return self.predict(context, None)

    def predict(self, context: C, predictor: Any) -> Scores | None:
        """Scores for the nodes in `context.asked`. The other rows may hold anything finite."""
        raise NotImplementedError


class View(ViewOf[Context]):
    """Of the nodes of a graph."""
