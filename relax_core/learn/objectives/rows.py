"""Timed rows: a label for each, by log loss on the latest labelled rows, which no learner before them has seen."""

from dataclasses import dataclass

import numpy as np

from relax_core.learn.inputs.evidence import best_label
from relax_core.learn.inputs.model import HeldOut
from relax_core.learn.inputs.probabilities import softmax, with_runner_up
from relax_core.learn.inputs.solution import Solution
from relax_core.learn.objectives.classes import Classes
from relax_core.learn.stack.row_context import RowContext
from relax_core.learn.stack.scores import NO_GRAPH
from relax_core.learn.stack.view import ROWS
from relax_core.task.arrays import Array
from relax_core.task.storable import storable

_LEAST_WEIGHT = 0.03


@storable("rows")
@dataclass(frozen=True)
class Decision:
    calibrated: bool


class Rows:
    id = ROWS
    losses = staticmethod(Classes.losses)

    @staticmethod
    def fit(context: RowContext) -> tuple[RowContext, Decision, HeldOut]:
        """The context keeps only the views that are worth their time and room."""
        sample, weights = context.fitted_on, zip(context.earlier.items(), context.blend.weights, strict=True)
        context = context.only(
            id for (id, each), weight in weights if weight > _LEAST_WEIGHT or each.source == NO_GRAPH
        )
        rows = np.flatnonzero(sample.unthinned)
        held_out = HeldOut(sample.node[rows], sample.truth[rows], _probabilities(context)[rows])
        return context, Decision(context.blend.left_out is not None), held_out

    @staticmethod
    def predict(context: RowContext, decision: Decision) -> Solution:
        label = best_label(p := _probabilities(context))
        return Solution(p, label, label, calibrated=decision.calibrated)

    @staticmethod
    def compared(solution: Solution, rank: int | None) -> tuple[Array, Array]:
        """For each row, the ranked label, or else its likeliest; and the likeliest of the others."""
        p = solution.probabilities
        return with_runner_up(p, p.argmax(axis=1) if rank is None else np.full(len(p), rank))


def _probabilities(context: RowContext) -> Array:
    return softmax(context.blend.logits(context.earlier.values(), context.count))
