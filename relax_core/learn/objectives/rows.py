"""Timed rows: a label for each, by log loss on the latest labelled rows, which no learner before them has seen."""

from dataclasses import dataclass

import numpy as np

from relax_core.learn.inputs.evidence import best_label
from relax_core.learn.inputs.model import HeldOut
from relax_core.learn.inputs.probabilities import softmax, with_runner_up
from relax_core.learn.inputs.solution import Solution
from relax_core.learn.objectives.classes import Classes
from relax_core.learn.objectives.objective import Fitted
from relax_core.learn.stack.row_context import RowContext
from relax_core.learn.stack.scores import NO_GRAPH
from relax_core.learn.stack.view import ROWS, Stage
from relax_core.task.arrays import Array
from relax_core.task.storable import storable

_LEAST_WEIGHT = 0.03


@storable("rows")
@dataclass(frozen=True)
class Decision:
    calibrated: bool


class Rows:
    id = ROWS

    def before(self, stage: Stage, context: RowContext) -> RowContext:
        return context

    def fit(self, context: RowContext) -> Fitted[RowContext]:
        """It keeps only the views that are worth their time and room. Only the held-out rows have scores."""
        sample, weights = context.fitted_on, zip(context.earlier.items(), context.blend.weights, strict=True)
        context = context.only(
            id for (id, each), weight in weights if weight > _LEAST_WEIGHT or each.source == NO_GRAPH
        )
        solution, rows = self.predict(*self.for_model(context)), np.flatnonzero(sample.unthinned)
        return Fitted(context, solution, HeldOut(sample.node[rows], sample.truth[rows], solution.probabilities[rows]))

    def for_model(self, context: RowContext) -> tuple[RowContext, Decision]:
        return context, Decision(context.blend.left_out is not None)

    @staticmethod
    def predict(context: RowContext, decision: Decision) -> Solution:
        p = softmax(context.blend.logits(context.earlier.values(), context.count))
        label = best_label(p)
        return Solution(p, label, label, calibrated=decision.calibrated)

    @staticmethod
    def compared(context: RowContext, solution: Solution) -> tuple[Array, Array]:
        """For each row, the ranked label, or else its likeliest; and the likeliest of the others."""
        p, rank = solution.probabilities, context.rank
        return with_runner_up(p, p.argmax(axis=1) if rank is None else np.full(len(p), rank))

    @staticmethod
    def losses(held_out: HeldOut) -> Array:
        return Classes.losses(held_out)
