"""The features of a task's nodes. Each is made when a view first asks for it, so that others load no library."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from relax_core.features import edges
from relax_core.features.columns import ColumnEncoder, ColumnTypes, Encoded
from relax_core.features.encoders import Encoders
from relax_core.features.feature import Block, Feature, Origin, Whose, unit_rows
from relax_core.features.ranks import Ranks
from relax_core.features.reduction import NARROWEST, Reduction, Svd
from relax_core.graph import adjacency
from relax_core.graph.adjacency import Adjacency
from relax_core.graph.propagation import Propagator
from relax_core.graph.states import States
from relax_core.task.columns import Columns
from relax_core.task.task import TaskArrays

# What is spread over edges has at most this many inputs, and this many cells in all.
_WIDEST, _MOST_CELLS = 256, 4e7
_MOST_AS_FEW = 128  # rows. Picking some of them takes the square of that
_SMOOTHING_SWEEPS, _OWN_SHARE = 10, 0.1
# Of the edges' columns: so many numbers, levels for each category, and singular vectors for each text.
_EDGE_NUMBERS, _EDGE_LEVELS, _EDGE_TEXT = 16, 6, 8
_SHAPE = [f"shape_{k}" for k in range(6)]


@dataclasses.dataclass(frozen=True)
class NodeFeatures:
    task: TaskArrays
    graph: Propagator
    on: Callable[[str, Adjacency], Propagator]  # for other graphs of the same nodes
    directed: bool
    encoders: Encoders
    states: States
    only_predicting: bool = False  # with a stored model, and with no effects to explain

    @cached_property
    def encoded(self) -> Encoded:
        """The node's own columns and kind, with summaries of its edges among the numbers."""
        task = self.task
        columns = Columns((*task.columns.named, task.kinds), task.columns.matrix) if task.kinds else task.columns
        found = self._encoded(columns, len(task.ids), "node")
        of_edges = self._ranked("edges.ranks", [*self._of_edge_columns(), *self._of_direction()])
        if not of_edges.width:
            return found
        if (stored := self.states.read("edges")) is not None and self.graph.stored_share is not None:
            # A node that comes again may not bring the edges that it had.
            of_edges.values[:] += self.graph.stored_share[:, None] * (stored - of_edges.values)
        self.states.write("edges", of_edges.values)
        numbers = Block.side_by_side([found.numbers, of_edges])
        return found._replace(numbers=numbers, filled=found.filled | (self.graph.count > 0))

    @cached_property
    def own(self) -> Block:
        return Block.side_by_side([self.encoded.numbers, self.encoded.levels, *self.encoded.texts])

    @cached_property
    def dense(self) -> Block:
        """The same in few inputs, the most telling first."""
        block = self.encoders.get("dense", lambda: Reduction.fit(self.encoded, self._width)).transform(self.encoded)
        return block._replace(values=self.states.own("dense", block.values))

    @cached_property
    def hops(self) -> list[Block]:
        """The mean of `dense` one and two steps away; and, where direction matters, one step out and in."""
        dense = self.dense.first(max(self._width // 2, min(self.encoded.numbers.width, self._width)))
        near = self.graph.mean_of(dense.values, "dense")
        found = [near, self.graph.mean_of(near, "dense_twice")]
        if self.directed:
            senders, receivers, weight = edges.directed_edges(self.task)
            for way, ends in (("out", (senders, receivers)), ("in", (receivers, senders))):
                graph = self.on(way, adjacency.one_way(len(self.task.ids), *ends, weight))
                found.append(graph.mean_of(dense.values, "dense"))
        return [dense, *map(dense.of_neighbours, found)]

    @cached_property
    def smoothed(self) -> Block:
        """`dense` spread by personalised PageRank over D^-½ (A + I) D^-½, with each row at length 1."""
        graph = self.graph.graph
        edge_weight = self.encoders.get("edge_weight", lambda: graph.degree.sum() / max(len(graph.neighbour), 1) or 1.0)
        degree = self.graph.degree_in(edge_weight).astype(np.float32)
        start = unit_rows(self.dense.values.copy()) / np.sqrt(degree + 1)[:, None]
        smooth = self.graph.smooth(start, degree / (degree + 1), _OWN_SHARE, _SMOOTHING_SWEEPS, "smoothed")
        return self.dense.of_neighbours(unit_rows(smooth))

    @cached_property
    def shape(self) -> Block:
        """Each node's degree, and its neighbours'."""
        graph = self.graph
        degree = np.log1p(graph.count).astype(np.float32)[:, None]
        near = graph.mean_of(np.concatenate([degree, np.exp(-degree)], axis=1), "degrees")
        limits = graph.extremes(degree, np.arange(len(degree)), near[:, :1])
        series = [graph.graph.degree, *near.T, graph.mean_of(near[:, :1], "degrees_twice")[:, 0], *limits.T]
        return self._ranked("shape", [Feature(id, None, values) for id, values in zip(_SHAPE, series, strict=True)])

    @property
    def _width(self) -> int:
        return self.encoders.get("width", lambda: int(np.clip(_MOST_CELLS / len(self.task.ids), NARROWEST, _WIDEST)))

    def _encoded(self, columns: Columns, rows: int, of: Whose) -> Encoded:
        types = self.encoders.get(f"{of}.types", lambda: ColumnTypes.fit(columns))
        parsed = types.parse(columns, rows, of, self.only_predicting and rows <= _MOST_AS_FEW)
        return self.encoders.get(f"{of}.columns", lambda: ColumnEncoder.fit(parsed)).transform(parsed)

    def _ranked(self, id: str, features: list[Feature]) -> Block:
        return self.encoders.get(id, lambda: Ranks.fit(features)).transform(features, len(self.task.ids))

    def _of_direction(self) -> Iterator[Feature]:
        if self.directed:
            out, into = edges.weight_each_way(self.task).values()
            for name, values in (("out", out), ("in", into), ("share", (out + 1e-9) / (out + into + 2e-9))):
                yield Feature(f"direction_{name}", Origin("direction", "edges"), values)

    def _of_edge_columns(self) -> Iterator[Feature]:
        task, nodes = self.task, len(self.task.ids)
        if not self.encoders.get("edges.have_columns", lambda: bool(task.edge_columns)):
            return
        rows = edges.rows_of(task)
        encoded = self._encoded(rows.columns, len(rows.edge), "edges")
        texts = self.encoders.get("edges.texts", lambda: [Svd.fit(text, _EDGE_TEXT) for text in encoded.texts])
        categories = sum(type == "category" for type in self.encoders.fitted["edges.types"].types.values())
        shares = [encoded.levels.first(_EDGE_LEVELS * categories).dense(), *map(Svd.transform, texts, encoded.texts)]
        ends = edges.ends(task, rows, self.encoders.get("edges.directed", lambda: task.forward is not None))
        yield from (Feature(f"rows{way}", None, np.bincount(node, minlength=nodes)) for way, node in ends.items())
        yield from edges.summaries(encoded.numbers.first(_EDGE_NUMBERS).features("number"), ends, nodes)
        yield from edges.summaries(Block.side_by_side(shares).features("share"), ends, nodes, extremes=False)
