"""Some labels have more neighbours than others."""

import numpy as np

from relax_core.learn.stack.blend import FEWEST_TO_CALIBRATE
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.scores import NO_GRAPH, Default, Scores, When
from relax_core.learn.stack.view import Stage, View
from relax_core.task.arrays import Array

# Each label starts as if this many nodes had it, with the usual degree.
_ASSUMED = 3


class Degree(View):
    id, source, stage = "no_graph.degree", NO_GRAPH, Stage.LABELS
    default = Default(0.2, (When.NO_GUESSES,))  # A weak hint on most graphs.

    def fit(self, context: Context) -> Scores | None:
        if not context.learnable:
            return None
        truth = context.seeds[at := np.flatnonzero(context.fixed[:, 0])]
        means = np.einsum("kfl,k->fl", truth, _standardised(context)[at]) / (truth.sum(axis=0) + _ASSUMED)
        return self.predict(context, means)._replace(reliability=min(len(at) / FEWEST_TO_CALIBRATE, 1))

    def predict(self, context: Context, means: Array) -> Scores:
        """The log density of a normal distribution about each label's mean, less what all labels share."""
        mean = context.folds.each(means)
        scores = mean * np.float32(-0.5)
        scores += _standardised(context)[:, None]
        scores *= mean
        return Scores(scores, predictor=means[:1])


def _standardised(context: Context) -> Array:
    degree = np.log1p(context.graph.count, dtype=np.float32)
    mean, spread = context.encoders.get("log_degree", lambda: (float(degree.mean()), float(degree.std()) + 1e-6))
    found: Array = (degree - mean) / spread
    return found


VIEWS = [Degree()]
