"""What the columns of a node's neighbours say of it."""

from collections.abc import Iterator

import numpy as np

from relax_core.solver import learning
from relax_core.solver.blend import FEWEST_TO_CALIBRATE
from relax_core.solver.context import OWN_COLUMNS, Context
from relax_core.solver.features.block import Block
from relax_core.solver.rows import FLOOR
from relax_core.solver.spreading import from_guesses
from relax_core.solver.view import Stage, View

STAGE = Stage.NEIGHBOURS
_SOURCE = "neighbours' columns"
# With fewer inputs, the direction of a smoothed row says little.
_FEWEST_TO_SMOOTH = 32


def views(context: Context) -> Iterator[View | None]:
    if not (features := context.features) or not len(context.edges):
        return
    if (own := context.earlier.get(OWN_COLUMNS)) and own.reached is not None:
        guesses = np.maximum(np.exp(own.scores) - np.float32(FLOOR), 0) * own.reached[:, None]
        view = from_guesses(context, f"{_SOURCE}: guesses", context.graph, guesses)
        yield view._replace(reliability=view.reliability * own.reliability)
    if len((given := learning.examples(context)).nodes) < FEWEST_TO_CALIBRATE / 2:
        return

    blocks = [*features.hops, features.shape]
    yield learning.learned_view(
        context,
        f"{_SOURCE}: hops",
        lambda rows: Block.side_by_side([block.rows(rows) for block in blocks]),
        learning.logistic(0.02, 0.15, 1.2),
        given,
    )
    if features.dense.width >= _FEWEST_TO_SMOOTH:
        name = f"{_SOURCE}: smoothed"
        yield learning.learned_view(context, name, features.smoothed.rows, learning.logistic(1, 4, 16), given)
