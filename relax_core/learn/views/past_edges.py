"""Known labels, today's and past ones, spread over today's edges with borrowed ones."""

from collections.abc import Iterator

import numpy as np

from relax_core.learn.inputs.probabilities import sums
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.remembered import joined, past_seeds
from relax_core.learn.stack.spreading import from_known
from relax_core.learn.stack.view import Stage, View

STAGE = Stage.MEMORY


def views(context: Context) -> Iterator[View]:
    if (past := context.memory.past) is None or np.count_nonzero(context.all_counts) < 2:
        return
    seeds = past_seeds(context, past.known)
    yield from from_known(context, "past edges", joined(context, past, past.links), *seeds)
    seeds = past_seeds(context, past.recent_known / np.maximum(sums(past.recent_known), 1))
    yield from from_known(context, "recent edges", joined(context, past, past.recent_links, weighted=True), *seeds)
