"""What a node's edges say of it: how many run each way, and the mean, least and greatest of their columns."""

from collections.abc import Iterator

import numpy as np

from relax_core.features.block import Block
from relax_core.features.encoding import encode, reduced
from relax_core.learn.stack.view import Origin
from relax_core.task.arrays import Array
from relax_core.task.task import TaskArrays

_MOST_NUMBERS, _LEVELS, _TEXT_WIDTH = 16, 6, 8
Series = tuple[Origin | None, Array]


def by_direction(task: TaskArrays, forward: Array) -> Iterator[Series]:
    edges, nodes = task.edges, len(task.ids)
    there, back = edges.weight * forward, edges.weight * (1 - forward)
    out = np.bincount(edges.source, there, nodes) + np.bincount(edges.target, back, nodes)
    into = np.bincount(edges.source, back, nodes) + np.bincount(edges.target, there, nodes)
    for values in (out, into, (out + 1e-9) / (out + into + 2e-9)):
        yield Origin("direction", "edges"), values


def by_columns(task: TaskArrays) -> Iterator[Series]:
    if (rows := task.edge_columns) is None:
        return
    nodes, encoded = len(task.ids), encode(rows.columns, len(rows.edge), "edges")
    numbers = encoded.numbers.first(_MOST_NUMBERS)
    shares = [block.first(_LEVELS) for block in encoded.categories]
    shares = [Block(block.values.toarray(), block.origins) for block in shares]
    shares += [
        Block(reduced(b, _TEXT_WIDTH).values, [Origin(b.origins[0].column, "edges")] * _TEXT_WIDTH)
        for b in encoded.texts
        if b.origins[0]
    ]
    ends = np.stack([task.edges.source[rows.edge], task.edges.target[rows.edge]])
    senders, receivers = np.where(rows.backward, ends[::-1], ends)
    sides = [(senders, 1), (receivers, 1)] if task.forward is not None else [(ends.ravel(), 2)]
    for node, times in sides:
        count = np.bincount(node, minlength=nodes).astype(np.float64)
        yield None, count.copy()
        count[count == 0] = np.nan
        for block in (numbers, *shares):
            for origin, column in zip(block.origins, block.values.T, strict=False):
                values = np.tile(column, times)
                yield origin, np.bincount(node, values, nodes) / count
                for extreme in (np.fmin, np.fmax) if block is numbers else ():
                    extreme.at(found := np.full(nodes, np.nan, np.float32), node, values)
                    yield origin, found
