"""Neighbours are alike: known labels, spread over today's graph."""

from collections.abc import Iterator

import numpy as np

from relax_core.solver.context import Context
from relax_core.solver.spreading import from_known
from relax_core.solver.view import Stage, View

STAGE = Stage.LABELS


def views(context: Context) -> Iterator[View]:
    if np.count_nonzero(context.counts) > 1:
        yield from from_known(context, "graph", context.graph, context.seeds, context.fixed, nearby=True)
