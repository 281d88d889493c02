"""A view: one way to score every node for every label, from one source of evidence."""

from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Literal, NamedTuple

from relax_core.task.arrays import Array

Whose = Literal["node", "neighbours", "edges", "graph"]  # the last is for what no column says, such as activity


class Stage(IntEnum):
    """When a family of views is made. It sees the views of earlier stages, and none of its own stage."""

    LABELS = 1  # the graph and the known labels alone
    NODES = 2  # each node's own prior and columns
    NEIGHBOURS = 3  # what those say of its neighbours
    LINKS = 4  # slow to learn, so tried once it is known what the columns leave to find
    STACKED = 5  # learners on all the views so far
    MEMORY = 6  # past tasks


class Origin(NamedTuple):
    """What a learner's input comes from."""

    column: str
    of: Whose = "node"
    word: str | None = None


class View(NamedTuple):
    # "source: name". It is stored with the view's out-of-fold scores, and names its default weight.
    name: str
    # (n, labels) float32, as log probabilities: only differences within a row matter.
    # The row of a node in `folds.hidden` must not depend on that node's label.
    scores: Array
    reached: Array | None = None  # (n,) bool: the nodes that it has evidence about
    reliability: float = 1.0  # from 0 to 1; scales its default weight
    effects: Callable[[int], Mapping[Origin, Array]] | None = None  # what each column adds to a node's scores

    @property
    def source(self) -> str:
        return self.name.partition(":")[0]
