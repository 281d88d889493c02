"""A model: all that was fitted on a task, and that a node which comes later is labelled by."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from relax_core.features.terms import Vocabulary
from relax_core.graph.states import PackedStates, StateLayout
from relax_core.task import storable
from relax_core.task.arrays import Array
from relax_core.task.task import TaskArrays
from relax_core.task.threshold import Threshold

# The parts of a node's state that are no view's: its probabilities; and whether it had a label, and whether those
# probabilities were made without knowing it.
ANSWER, FLAGS = "answer", "flags"
IS_LABELLED, IS_HELD_OUT = 0, 1
# With fewer known labels, a model could be neither judged nor calibrated.
FEWEST_FOR_A_MODEL = 50


@storable.storable("model")
@dataclass(frozen=True)
class Model:
    """Only arrays, and the names of labels, columns and relations. It has no node's id, and no text of any."""

    labels: tuple[str, ...]
    rank: str | None  # the label that its task was ranked by
    objective: str
    relations: str  # its task's given tables, as JSON
    encoders: dict[str, Any]
    predictors: dict[str, Any]  # by the id of their view, in the order of the weights
    weights: Array
    bias: Array
    decision: Any  # what its objective needs to turn the blend into probabilities and labels
    layout: StateLayout
    threshold: Threshold | None = None

    @property
    def sought(self) -> str | None:
        """The label that it ranks by or flags, if any."""
        return self.rank or (self.threshold.label if self.threshold else None)

    def without(self, texts: Sequence[str]) -> Self:
        """With no hash of these levels or words."""
        found: Self = storable.mapped(self, lambda part: part.without(texts) if isinstance(part, Vocabulary) else part)
        return found


class HeldOut(NamedTuple):
    """Nodes whose outcome is known, and the probabilities that they got without it."""

    node: Array
    truth: Array  # positions in the labels
    probabilities: Array

    def take(self, rows: Array | slice) -> "HeldOut":
        return HeldOut(*(values[rows] for values in self))


class Trained(NamedTuple):
    """A new model, with what is needed to judge it."""

    model: Model
    states: PackedStates  # of all the task's nodes
    held_out: HeldOut
    known: int  # how many of the task's nodes were


class Start(NamedTuple):
    """A stored model, and the states that it has for a task's nodes."""

    name: str
    model: Model
    states: PackedStates
    stateless: Array | None = None  # (n,) bool: nodes that only edges name, and that were seen but have no state

    def seen(self, nodes: int) -> Array:
        found = np.zeros(nodes, bool) if self.stateless is None else self.stateless.copy()
        found[self.states.node] = True
        return found

    def only_named(self, task: TaskArrays) -> Array:
        """For each node, whether it is an old one that the task only links to."""
        found: Array = self.seen(len(task.known)) & task.only_in_edges()
        return found


def described(task: TaskArrays) -> Array:
    """For each node, whether the task says anything of it but its label and its edges."""
    found: Array = np.zeros(len(task.ids), bool)
    if task.prior is not None:
        found |= ~np.isnan(task.prior).all(axis=1)
    for column in task.columns.named:
        found |= column.filled()
    return found if task.columns.matrix is None else found | (np.diff(task.columns.matrix.indptr) > 0)
