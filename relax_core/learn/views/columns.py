"""A logistic regression on each node's own columns."""

from collections.abc import Iterator

import numpy as np

from relax_core.learn.stack import training
from relax_core.learn.stack.context import OWN_COLUMNS, Context
from relax_core.learn.stack.view import Stage, View

STAGE = Stage.NODES


def views(context: Context) -> Iterator[View]:
    if not (features := context.features) or np.count_nonzero(context.all_counts) < 2:
        return
    given, filled = training.examples(context), features.encoded.filled
    if view := training.learned_view(context, OWN_COLUMNS, features.own.rows, training.logistic(0.04, 0.3, 2.5), given):
        # Having no value at all is evidence only if some example has none either.
        yield view._replace(reached=filled | ~filled[given.nodes].all())
