"""Known labels, today's and past ones, spread over today's edges with borrowed ones."""

from collections.abc import Iterator

import numpy as np

from relax_core.solver.context import Context
from relax_core.solver.remembered import joined, once_known, past_seeds
from relax_core.solver.rows import sums
from relax_core.solver.spreading import from_known
from relax_core.solver.view import Stage, View

STAGE = Stage.MEMORY
# The latest known label counts twice as much as all of a node's known labels together.
_LATEST = 2 / 3


def views(context: Context) -> Iterator[View]:
    if (past := context.memory.past) is None or np.count_nonzero(context.all_counts) < 2:
        return
    share, latest = once_known(past)
    seeds = past_seeds(context, (1 - _LATEST) * share + _LATEST * latest)
    yield from from_known(context, "past edges", joined(context, past, past.links), *seeds)
    seeds = past_seeds(context, past.recent_known / np.maximum(sums(past.recent_known), 1))
    yield from from_known(context, "recent edges", joined(context, past, past.recent_links, weighted=True), *seeds)
