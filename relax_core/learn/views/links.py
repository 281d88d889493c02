"""Who a node's neighbours are, whatever their labels: a logistic regression on its row of the adjacency matrix.

It finds labels that share friends without being friends (Zheleva and Getoor 2009).
"""

from collections.abc import Iterator

import numpy as np

from relax_core.features.block import Block
from relax_core.learn.stack import training
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.view import Stage, View
from relax_core.task.arrays import Array

STAGE = Stage.LINKS
_FEWEST = 100
# How many known nodes a known node must meet through its neighbours, on average. With fewer, rows hardly overlap,
# and spreading has said it all. The bar is higher in a large graph, or if the learner is not loaded yet.
_MEETINGS, _MEETINGS_IF_COSTLY = 2, 30


def views(context: Context) -> Iterator[View | None]:
    if context.evidence.nodes < _FEWEST or len((given := training.examples(context)).nodes) < _FEWEST:
        return
    graph = context.graph
    degree = np.diff(graph.start)
    shared = np.bincount(graph.neighbour[_slots(graph.start, given.nodes)], minlength=graph.nodes)
    cheap = context.features and graph.nodes <= training.LARGE
    if (shared * (shared - 1)).sum() < (_MEETINGS if cheap else _MEETINGS_IF_COSTLY) * len(given.nodes):
        return
    from scipy import sparse

    from relax_core.features.encoding import unit_rows

    # Its own link counts as much as a usual one of its edges.
    own = sparse.diags_array((1 / np.maximum(degree, 1)).astype(np.float32))
    rows = unit_rows(sparse.csr_array((graph.share, graph.neighbour, graph.start), (graph.nodes,) * 2) + own)
    shared[given.nodes] += 1
    inputs = Block.plain(rows[:, np.flatnonzero(shared > 1)]).rows
    yield training.learned_view(context, "links: rows", inputs, training.logistic(1, 8, 64), given)


def _slots(start: Array, nodes: Array) -> Array:
    lengths = start[nodes + 1] - start[nodes]
    slots: Array = np.repeat(start[nodes] - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
    return slots
