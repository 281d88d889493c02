"""What each source of evidence did for each node, small enough to be kept with a result.

A lead is what the source adds to the log odds of the node's label over the next likeliest. In a ranking it is
what the source adds to the node's score. With these, a label's reasons can be given with no solving.
"""

from collections.abc import Iterable

import numpy as np

from relax_core.learn.stack.context import Context
from relax_core.learn.stack.view import View
from relax_core.task.arrays import Array

_LARGEST = 1000  # so that it fits in a float16


def are_wanted(context: Context) -> bool:
    return context.evidence.task.kb is not None or context.monitor.explaining


def of_views(weighted: Iterable[tuple[View, float]], p: Array) -> dict[str, Array]:
    rows, best, others = np.arange(len(p)), p.argmax(axis=1), p.copy()
    others[rows, best] = -1
    first, second = (rows * p.shape[1] + label for label in (best, others.argmax(axis=1)))
    return by_source(
        (view.name, np.float32(weight) * (view.scores.take(first) - view.scores.take(second)))
        for view, weight in weighted
        if weight
    )


def by_source(parts: Iterable[tuple[str, Array]]) -> dict[str, Array]:
    total: dict[str, Array] = {}
    for name, part in parts:
        source = name.partition(":")[0]
        total[source] = total[source] + part if source in total else part
    return {source: lead.clip(-_LARGEST, _LARGEST).astype(np.float16) for source, lead in total.items()}
