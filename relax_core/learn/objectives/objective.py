"""An objective: what the views start from, how they are blended, what is decided, and how that is judged."""

from typing import Any, Generic, NamedTuple, Protocol

from relax_core.learn.inputs.model import HeldOut
from relax_core.learn.inputs.solution import Solution
from relax_core.learn.stack.view import C, Stage
from relax_core.task.arrays import Array


class Fitted(NamedTuple, Generic[C]):
    context: C  # with the final scores and their blend
    solution: Solution  # in which the known nodes' labels and probabilities are not yet fixed
    held_out: HeldOut | None = None  # None if there is too little to judge a model by, or none may be kept


class Objective(Protocol[C]):
    """An instance serves one fit, and may remember what it has seen in earlier stages."""

    id: str

    def before(self, stage: Stage, context: C) -> C:
        """What the views of this stage start from."""

    def fit(self, context: C) -> Fitted[C]:
        """Blends all views, and decides."""

    def for_model(self, context: C) -> tuple[C, Any]:
        """After `fit`, for the views that a model keeps: their blend, and a storable decision."""

    @staticmethod
    def predict(context: C, decision: Any) -> Solution:
        """From the stored blend."""

    @staticmethod
    def compared(context: C, solution: Solution) -> tuple[Array, Array]:
        """For each node, the two labels between which a source's margin is taken."""

    @staticmethod
    def losses(held_out: HeldOut) -> Array:
        """For each node, or each that counts. Lower is better."""
