"""What the columns of a node's neighbours say of it."""

from collections.abc import Iterator

import numpy as np

from relax_core.features.block import Block
from relax_core.learn.inputs.probabilities import FLOOR
from relax_core.learn.stack import training
from relax_core.learn.stack.blend import FEWEST_TO_CALIBRATE
from relax_core.learn.stack.context import OWN_COLUMNS, Context
from relax_core.learn.stack.spreading import from_guesses
from relax_core.learn.stack.view import Stage, View
from relax_core.task.arrays import Array

STAGE = Stage.NEIGHBOURS
_SOURCE = "neighbours' columns"
# With fewer inputs, the direction of a smoothed row says little.
_FEWEST_TO_SMOOTH = 32
_FEWEST_FOR_A_KERNEL, _MOST_FOR_A_KERNEL = 400, 200_000
# The examples that every node is compared with; and how fast likeness falls, for inputs whose variances add up to 1.
_LANDMARKS, _FALL = 300, 0.7


def views(context: Context) -> Iterator[View | None]:
    if not (features := context.features) or not len(context.edges):
        return
    if own := context.earlier.get(OWN_COLUMNS):
        guesses = np.maximum(np.exp(own.scores) - np.float32(FLOOR), 0) * features.encoded.filled[:, None]
        view = from_guesses(context, f"{_SOURCE}: guesses", context.graph, guesses)
        yield view._replace(reliability=view.reliability * own.reliability)
    if len((given := training.examples(context)).nodes) < FEWEST_TO_CALIBRATE / 2:
        return

    def inputs(rows: Array) -> Block:
        return Block.side_by_side([block.rows(rows) for block in (*features.hops, features.shape)])

    yield training.learned_view(context, f"{_SOURCE}: hops", inputs, training.logistic(0.02, 0.15, 1.2), given)
    if len(given.nodes) >= _FEWEST_FOR_A_KERNEL and context.evidence.nodes <= _MOST_FOR_A_KERNEL:
        spread = float(inputs(given.nodes).values.var(axis=0).sum())
        yield training.learned_view(context, f"{_SOURCE}: kernel", inputs, _kernels(spread), given)
    if features.dense.width >= _FEWEST_TO_SMOOTH:
        name = f"{_SOURCE}: smoothed"
        yield training.learned_view(context, name, features.smoothed.rows, training.logistic(1, 4, 16), given)


def _kernels(spread: float) -> list[training.Learner]:
    """Logistic regressions on a node's likeness to some of the examples, which can draw curved borders."""
    from sklearn.kernel_approximation import Nystroem
    from sklearn.pipeline import make_pipeline

    def learner(regression: training.Learner) -> training.Learner:
        gamma = _FALL / (spread or 1)
        return lambda: make_pipeline(Nystroem(gamma=gamma, n_components=_LANDMARKS, random_state=0), regression())

    return list(map(learner, training.logistic(3, 30)))
