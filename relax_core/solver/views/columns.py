"""A logistic regression on each node's own columns."""

from collections.abc import Iterator

from relax_core.solver import learning
from relax_core.solver.context import OWN_COLUMNS, Context
from relax_core.solver.view import Stage, View

STAGE = Stage.NODES
_FEWEST = 4


def views(context: Context) -> Iterator[View]:
    if not (features := context.features) or len((given := learning.examples(context)).nodes) < _FEWEST:
        return
    if view := learning.learned_view(context, OWN_COLUMNS, features.own.rows, learning.logistic(0.04, 0.3, 2.5), given):
        yield view._replace(reached=features.encoded.filled)
