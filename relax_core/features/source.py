"""A task's inputs for learners. Each is made when a view first asks for it, so that others load no library."""

import dataclasses
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from relax_core.features.block import Block
from relax_core.graph import adjacency
from relax_core.graph.adjacency import Adjacency
from relax_core.graph.propagation import Monitor, Propagator, extremes
from relax_core.graph.sweep import pad
from relax_core.task.arrays import Array
from relax_core.task.task import TaskArrays

if TYPE_CHECKING:
    from relax_core.features.encoding import Encoded

# What is spread over edges has at most this many inputs, and this many cells in all.
_WIDEST, _MOST_CELLS, _NARROWEST = 256, 4e7, 16
_MOST_LEVELS = 64
_SMOOTHING_SWEEPS, _OWN_SHARE = 10, 0.1


class FeatureSource:
    def __init__(self, task: TaskArrays, graph: Adjacency, directed: bool, monitor: Monitor) -> None:
        self._task, self._graph, self._monitor, self._directed = task, graph, monitor, directed
        self._width = int(np.clip(_MOST_CELLS / graph.nodes, _NARROWEST, _WIDEST))

    @cached_property
    def encoded(self) -> "Encoded":
        """The node's own columns and kind, with summaries of its edges among the numbers."""
        from relax_core.features import edge_summaries, encoding

        task, nodes = self._task, self._graph.nodes
        kinds = (task.kinds,) if task.kinds else ()
        found = encoding.encode(dataclasses.replace(task.columns, named=task.columns.named + kinds), nodes)
        series = list(edge_summaries.by_columns(task))
        if self._directed and task.forward is not None:
            series += edge_summaries.by_direction(task, task.forward)
        if not series:
            return found
        numbers = Block.side_by_side([found.numbers, encoding.ranked(series, nodes)])
        return found._replace(numbers=numbers, filled=found.filled | (self._graph.degree > 0))

    @cached_property
    def own(self) -> Block:
        return Block.side_by_side([self.encoded.numbers, *self.encoded.categories, *self.encoded.texts])

    @cached_property
    def dense(self) -> Block:
        """The same in few inputs, the most telling first: numbers, common levels, and the texts' singular vectors."""
        from relax_core.features.encoding import TEXT_LENGTH, reduced

        numbers, categories, texts, _ = self.encoded
        blocks = [numbers if numbers.width <= self._width else reduced(numbers, self._width)]
        if categories:
            levels = Block.side_by_side(categories)
            common = np.argsort(-levels.values.sum(axis=0), kind="stable")[: min(_MOST_LEVELS, self._width)]
            blocks.append(Block(levels.values[:, common].toarray(), [levels.origins[k] for k in common]))
        for text in texts:
            block = reduced(text, max(self._width // len(texts), _NARROWEST))
            length = np.sqrt(np.einsum("nd,nd->", block.values, block.values, dtype=np.float64) / len(block.values))
            blocks.append(Block(block.values * np.float32(TEXT_LENGTH / max(length, 1e-9)), block.origins))
        joined = Block.side_by_side(blocks)
        places = [np.arange(block.width) / (block.width if k == 0 else 4) for k, block in enumerate(blocks)]
        if (order := np.argsort(np.concatenate(places), kind="stable")).tolist() == list(range(joined.width)):
            return joined
        return Block(joined.values[:, order], [joined.origins[k] for k in order])

    @cached_property
    def hops(self) -> list[Block]:
        """The mean of `dense` one and two steps away; and, where direction matters, one step out and in."""
        dense = self.dense.first(max(self._width // 2, min(self.encoded.numbers.width, self._width)))
        near = self.mean(dense.values)
        found = [near, self.mean(near), *(self.mean(dense.values, graph) for graph in self._each_way())]
        return [dense, *map(dense.of_neighbours, found)]

    @cached_property
    def smoothed(self) -> Block:
        """`dense` spread by personalised PageRank over D^-½ (A + I) D^-½, with each row at length 1."""
        from relax_core.features.encoding import unit_rows

        graph = self._graph
        degree = (graph.degree * len(graph.neighbour) / (graph.degree.sum() or 1)).astype(np.float32)[:, None, None]
        now = start = pad(unit_rows(self.dense.values)[:, None]) / np.sqrt(degree + 1)
        for _ in range(self._monitor.allowed(_SMOOTHING_SWEEPS)):
            now = _OWN_SHARE * start + (1 - _OWN_SHARE) / (degree + 1) * (degree * self._mean(now, graph) + now)
        return self.dense.of_neighbours(unit_rows(now[:, 0, : self.dense.width]))

    @cached_property
    def shape(self) -> Block:
        """Each node's degree, and its neighbours'."""
        from relax_core.features.encoding import ranked

        graph = self._graph
        degree = np.log1p(np.diff(graph.start)).astype(np.float32)[:, None]
        near = self.mean(np.hstack([degree, np.exp(-degree)]))
        limits = extremes(graph.start, graph.neighbour, degree, np.arange(graph.nodes))
        series = [graph.degree, *near.T, self.mean(near)[:, 0], *limits.T]
        return ranked([(None, values) for values in series], graph.nodes)

    def extremes(self, block: Block, rows: Array) -> Block:
        """The least and the greatest among each row's neighbours."""
        return block.of_neighbours(extremes(self._graph.start, self._graph.neighbour, block.values, rows))

    def mean(self, values: Array, graph: Adjacency | None = None) -> Array:
        """Over each node's neighbours."""
        if not values.shape[1]:
            return values
        return self._mean(pad(values[:, None]), graph or self._graph)[:, 0, : values.shape[1]]

    def _mean(self, padded: Array, graph: Adjacency) -> Array:
        return Propagator(graph, self._monitor).mean(padded)

    def _each_way(self) -> list[Adjacency]:
        if not self._directed or (forward := self._task.forward) is None:
            return []
        edges = self._task.edges
        weight = np.concatenate([edges.weight * forward, edges.weight * (1 - forward)])
        ends = np.stack([np.append(edges.source, edges.target), np.append(edges.target, edges.source)])[:, weight > 0]
        return [
            adjacency.one_way(self._graph.nodes, one.copy(), other.copy(), weight[weight > 0])
            for one, other in (ends, ends[::-1])
        ]
