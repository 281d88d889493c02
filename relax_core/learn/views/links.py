"""Who a node's neighbours are, whatever their labels: a logistic regression on its row of the adjacency matrix.

It finds labels that share friends without being friends (Zheleva and Getoor 2009). The regression has weights for
each node, which are kept in that node's state, so that the model names no node.
"""

import numpy as np

from relax_core.features.feature import Block, unit_rows
from relax_core.learn.inputs.probabilities import logs, softmax
from relax_core.learn.predictors.logistic import logistic
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.cross_fitting import LARGE, cross_fit, training_nodes
from relax_core.learn.stack.scores import NEIGHBOURS, Default, Scores, Source
from relax_core.learn.stack.view import Stage, View
from relax_core.task.arrays import Array

_FEWEST = 100
# How many known nodes a known node must meet through its neighbours, on average. With fewer, rows hardly overlap,
# and spreading has said it all. The bar is higher in a large graph, or in one without columns.
_MEETINGS, _MEETINGS_IF_COSTLY = 2, 30


class AdjacencyRows(View):
    id, source, stage = "links.rows", Source("links", NEIGHBOURS), Stage.LINKS
    default = Default(0.1)  # It adds to spreading on dense graphs only.

    def fit(self, context: Context) -> Scores | None:
        if context.evidence.nodes < _FEWEST or len((given := training_nodes(context)).nodes) < _FEWEST:
            return None
        graph = context.graph.graph
        shared = np.bincount(graph.neighbour[_slots(graph.start, given.nodes)], minlength=graph.nodes)
        cheap = context.features and graph.nodes <= LARGE
        if (shared * (shared - 1)).sum() < (_MEETINGS if cheap else _MEETINGS_IF_COSTLY) * len(given.nodes):
            return None
        from scipy import sparse

        # With starts of 64 bits, SciPy would copy the neighbours to that size.
        rows = sparse.csr_array((graph.share, graph.neighbour, graph.start.astype(np.int32)), (graph.nodes,) * 2)
        shared[given.nodes] += 1
        inputs = unit_rows(rows + sparse.diags_array(_own_share(context)))[:, used := np.flatnonzero(shared > 1)]
        if not (scores := cross_fit(context, Block.plain(inputs).rows, logistic(1, 8, 64), given)):
            return None
        if context.states.recording:
            weights = np.zeros_like(scores.values)
            weights[used] = scores.predictor.weights
            context.graph.mean_of(context.states.own("links", weights), "links")
        return scores._replace(predictor=scores.predictor.bias)

    def predict(self, context: Context, bias: Array) -> Scores | None:
        if (weights := context.states.read("links")) is None:
            return None
        context.states.write("links", weights)
        graph, own = context.graph.graph, _own_share(context)
        here = graph.start[1:] - graph.start[:-1]
        squares = own**2 + np.bincount(np.arange(graph.nodes).repeat(here), graph.share**2, graph.nodes)
        if context.graph.stored_share is not None:  # Stored neighbours are taken to weigh the same.
            squares += context.graph.stored_share**2 / np.maximum(context.graph.count - here, 1)
        summed = context.graph.mean_of(weights, "links") + own[:, None] * weights
        return Scores(logs(softmax((summed / np.sqrt(squares)[:, None] + bias).astype(np.float32))))


def _own_share(context: Context) -> Array:
    """A node's link to itself counts as much as a usual one of its edges."""
    return (1 / np.maximum(context.graph.count, 1)).astype(np.float32)


def _slots(start: Array, nodes: Array) -> Array:
    lengths = start[nodes + 1] - start[nodes]
    slots: Array = np.repeat(start[nodes] - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
    return slots


VIEWS = [AdjacencyRows()]
