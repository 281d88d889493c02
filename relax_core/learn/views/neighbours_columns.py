"""What the columns of a node's neighbours say of it."""

from collections.abc import Sequence

import numpy as np

from relax_core.features.feature import Block
from relax_core.learn.inputs.probabilities import FLOOR
from relax_core.learn.predictors.learners import Learner
from relax_core.learn.predictors.logistic import KernelLogistic, logistic
from relax_core.learn.stack.blend import FEWEST_TO_CALIBRATE
from relax_core.learn.stack.context import OWN_COLUMNS, Context
from relax_core.learn.stack.cross_fitting import Inputs, LearnedView, training_nodes
from relax_core.learn.stack.scores import COLUMNS_AROUND, Default, Scores, Source
from relax_core.learn.stack.spreading import of_guesses
from relax_core.learn.stack.view import Stage, View

_SOURCE = Source("neighbours' columns", COLUMNS_AROUND)
# With fewer inputs, the direction of a smoothed row says little.
_FEWEST_TO_SMOOTH = 32
_FEWEST_FOR_A_KERNEL, _MOST_FOR_A_KERNEL = 400, 200_000
# How many landmarks every node is compared with; and how fast likeness falls, for inputs whose variances add up to 1.
_LANDMARKS, _FALL = 300, 0.7
# With less variance, against a row's squared length, distances are rounding errors, on which the kernel overflows.
_LEAST_VARIANCE = 1e-5


class Guesses(View):
    """The regression on each node's own columns, spread like priors."""

    id, source, stage = "neighbours_columns.guesses", _SOURCE, Stage.NEIGHBOURS
    default = Default(0.3)

    def fit(self, context: Context) -> Scores | None:
        return self.predict(context, None) if len(context.edges) else None

    def predict(self, context: Context, predictor: None) -> Scores | None:
        if not (own := context.earlier.get(OWN_COLUMNS)):
            return None
        guesses = np.maximum(np.exp(own.values) - np.float32(FLOOR), 0) * context.node_features.encoded.filled[:, None]
        scores = of_guesses(context, context.graph, guesses, "guesses")
        return scores._replace(reliability=scores.reliability * own.reliability)


class Hops(LearnedView):
    """A regression on its columns, their means one and two steps away, and the degrees around it."""

    id, source, stage = "neighbours_columns.hops", _SOURCE, Stage.NEIGHBOURS
    default = Default(0.1)  # It has many inputs, so it needs many known labels.
    fewest = FEWEST_TO_CALIBRATE // 2

    def inputs(self, context: Context) -> Inputs:
        return context.shared("hops", lambda: Block.rows_of([*context.node_features.hops, context.node_features.shape]))

    def learners(self, context: Context) -> Sequence[Learner]:
        return logistic(0.02, 0.15, 1.2) if context.features and len(context.edges) else ()


class Kernel(Hops):
    """The same with a Gaussian kernel: the only curved classifier for many labels and columns."""

    id = "neighbours_columns.kernel"

    def learners(self, context: Context) -> Sequence[Learner]:
        if not super().learners(context) or context.evidence.nodes > _MOST_FOR_A_KERNEL:
            return ()
        if len(nodes := training_nodes(context).nodes) < _FEWEST_FOR_A_KERNEL:
            return ()
        values = self.inputs(context)(nodes).values
        if (variance := float(values.var(axis=0).sum())) <= _LEAST_VARIANCE * np.square(values[0]).sum():
            return ()
        return [KernelLogistic(regression, _FALL / variance, _LANDMARKS) for regression in logistic(3, 30)]


class Smoothed(Hops):
    id = "neighbours_columns.smoothed"
    default = Default(0.2)  # It learns from few labels where neighbours are alike.

    def inputs(self, context: Context) -> Inputs:
        return context.node_features.smoothed.rows

    def learners(self, context: Context) -> Sequence[Learner]:
        if not super().learners(context) or len(training_nodes(context).nodes) < self.fewest:
            return ()
        return logistic(1, 4, 16) if context.node_features.dense.width >= _FEWEST_TO_SMOOTH else ()


VIEWS = [Guesses(), Hops(), Kernel(), Smoothed()]
