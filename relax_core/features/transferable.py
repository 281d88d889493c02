"""How nodes look, in numbers that mean the same in every task, so that one task's nodes can teach another's.

The other encodings are fitted to the task in hand. These are not: a number keeps its own scale, and a level or a
word is a fixed pattern of signs from its hash, which also keeps users' text out of the stored examples.
"""

import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.graph.propagation import Propagator
from relax_core.graph.sweep import pad
from relax_core.ingest.frames.headers import plain
from relax_core.learn.inputs.memory import MOST_EXAMPLE_CELLS, MOST_EXAMPLES, Examples
from relax_core.learn.stack.view import Origin, Whose
from relax_core.task import arrays
from relax_core.task.arrays import Array
from relax_core.task.columns import Column, Columns
from relax_core.task.task import TaskArrays
from relax_core.task.times import DAY

WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\p{L}\p{N}\p{M}&&[^\p{Han}\p{Hiragana}\p{Katakana}]]+"
KNOWN = "known then"  # an input of stored examples only: 1 if the node had a label already
_SIGNS_OF_A_LEVEL, _SIGNS_OF_A_TEXT = 6, 32
# The most inputs from a node's columns, and cells in all; and the most from its edges' columns.
_WIDEST, _MOST_CELLS, _WIDEST_OF_EDGES = 100, 2.5e7, 8


class Input(NamedTuple):
    name: str
    origin: Origin
    values: Array  # (n,), with NaN for a gap


def looks(task: TaskArrays, graph: Propagator) -> list[Input]:
    inputs = list(islice(_of_columns(task.columns, task, "node"), min(_WIDEST, int(_MOST_CELLS / len(task.ids)))))
    return [*inputs, *_of_neighbours(inputs, graph), *_of_edges(task), *shape(task, graph), *_of_kinds(task)]


def shape(task: TaskArrays, graph: Propagator) -> Iterator[Input]:
    count, edges, nodes = np.diff(graph.graph.start), task.edges, len(task.ids)
    activity, degree = Origin("activity", "graph"), np.log1p(count).astype(np.float32)
    yield Input("neighbours", activity, degree)
    yield Input("weight", activity, np.log1p(graph.graph.degree))
    yield Input("neighbours' neighbours", Origin("neighbours' activity", "graph"), mean(graph, degree[:, None])[:, 0])
    if task.forward is not None:
        there, back = edges.weight * task.forward, edges.weight * (1 - task.forward)
        for name, (one, other) in {"out": (there, back), "in": (back, there)}.items():
            weight = np.bincount(edges.source, one, nodes) + np.bincount(edges.target, other, nodes)
            yield Input(f"weight {name}", Origin(f"edges {name}", "graph"), np.log1p(weight))


def mean(graph: Propagator, values: Array) -> Array:
    return graph.mean(pad(values[:, None]))[:, 0, : values.shape[1]]


def kind_input(kind: str) -> str:
    return f"kind {zlib.crc32(kind.encode()):x}"


def matrix(inputs: Sequence[Input], rows: Array | slice = slice(None)) -> Array:
    return np.stack([found.values[rows] for found in inputs], axis=1, dtype=np.float32)


def sampled(inputs: Sequence[Input], known: Array, wanted: Array) -> Examples:
    """Up to half of the sample is of the `wanted` nodes, which would be rare in a sample of all."""
    room, rng = min(MOST_EXAMPLES, MOST_EXAMPLE_CELLS // (len(inputs) + 1)), np.random.default_rng(0)
    first, rest = np.flatnonzero(wanted), np.flatnonzero(~wanted)
    sizes = [min(len(first), max(room // 2, room - len(rest)))]
    sizes.append(min(len(rest), room - sizes[0]))
    node = np.concatenate([rng.permutation(nodes)[:size] for nodes, size in zip((first, rest), sizes, strict=True)])
    share = np.repeat([size / max(len(nodes), 1) for nodes, size in zip((first, rest), sizes, strict=True)], sizes)
    values = np.column_stack([matrix(inputs, node), known[node]]).astype(np.float32)
    return Examples((*(found.name for found in inputs), KNOWN), node.astype(np.int32), values, share.astype(np.float32))


def _signs(texts: Sequence[str], count: int) -> Array:
    """(texts + 1, count), where the last row is for a gap."""
    hashes = np.array([*(zlib.crc32(text.casefold().encode()) for text in texts), 0], np.uint64)
    mixed = hashes * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
    signs = (mixed[:, None] >> np.arange(count, dtype=np.uint64) & np.uint64(1)).astype(np.float32) * 2 - 1
    signs[-1] = 0
    return signs


def _of_columns(columns: Columns, task: TaskArrays, of: Whose) -> Iterator[Input]:
    """Those that take the fewest inputs first."""
    for column in sorted(columns.named, key=lambda column: (column.levels is not None, column.type == "text")):
        name, origin = f"{of} {column.type} {plain(column.name) or column.name}", Origin(column.name, of)
        if column.type == "number":
            yield Input(name, origin, np.arcsinh(column.values))
        elif column.type == "date":  # It matters by how long before the task it was.
            yield Input(name, origin, np.arcsinh((column.values * 1000 - (task.time or 0)) / DAY))
        else:
            yield from (Input(f"{name} {k}", origin, values) for k, values in enumerate(_sketch(column).T))
    if (sparse := columns.matrix) is not None:
        signs = _signs(list(map(str, range(sparse.shape[1]))), _SIGNS_OF_A_TEXT)[:-1]
        summed = sparse @ signs / np.sqrt((sparse * sparse).sum(axis=1) + 1e-12)[:, None]
        yield from (Input(f"{of} matrix {k}", Origin("features", of), values) for k, values in enumerate(summed.T))


def _sketch(column: Column) -> Array:
    levels = pl.Series(column.levels)
    if column.type == "category":
        found: Array = _signs(levels.to_list(), _SIGNS_OF_A_LEVEL)[column.values]
        return found
    from scipy import sparse

    words = levels.str.to_lowercase().str.extract_all(WORD)
    distinct, codes = arrays.numbered(words.explode(empty_as_null=False))
    lengths = np.append(words.list.len().to_numpy(), 0)
    weights = np.repeat(1 / np.sqrt(np.maximum(lengths, 1)), lengths).astype(np.float32)
    counts = sparse.csr_array((weights, codes, np.append(0, np.cumsum(lengths))), (len(lengths), len(distinct) + 1))
    return np.asarray(counts @ _signs(distinct.to_list(), _SIGNS_OF_A_TEXT))[column.values]


def _of_neighbours(inputs: Sequence[Input], graph: Propagator) -> Iterator[Input]:
    if not inputs:
        return
    values = matrix(inputs)
    gaps = np.isnan(values)
    means = mean(graph, np.where(gaps, 0, values))
    with np.errstate(invalid="ignore", divide="ignore"):
        means /= mean(graph, ~gaps) if gaps.any() else (graph.graph.degree > 0)[:, None]
    for found, near in zip(inputs, means.T, strict=True):
        yield Input(f"neighbours' {found.name}", found.origin._replace(of="neighbours"), near)


def _of_edges(task: TaskArrays) -> Iterator[Input]:
    """The mean, least and greatest of each column, in each direction."""
    if (rows := task.edge_columns) is None:
        return
    nodes, ends = len(task.ids), np.stack([task.edges.source[rows.edge], task.edges.target[rows.edge]])
    senders, receivers = np.where(rows.backward, ends[::-1], ends)
    sides = {"": (ends.ravel(), 2)} if task.forward is None else {" out": (senders, 1), " in": (receivers, 1)}
    for found in islice(_of_columns(rows.columns, task, "edges"), _WIDEST_OF_EDGES):
        for side, (node, times) in sides.items():
            values = np.tile(found.values, times)
            filled = ~np.isnan(values)
            with np.errstate(invalid="ignore"):
                means = np.bincount(node[filled], values[filled], nodes) / np.bincount(node[filled], minlength=nodes)
            yield Input(f"mean {found.name}{side}", found.origin, means)
            for name, extreme in (("least", np.fmin), ("greatest", np.fmax)):
                extreme.at(limit := np.full(nodes, np.nan, values.dtype), node, values)
                yield Input(f"{name} {found.name}{side}", found.origin, limit)


def _of_kinds(task: TaskArrays) -> Iterator[Input]:
    if kinds := task.kinds:
        for code, kind in enumerate(pl.Series(kinds.levels)[:_WIDEST]):
            yield Input(kind_input(kind), Origin("kind"), kinds.values == code)
