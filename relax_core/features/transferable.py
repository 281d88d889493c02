"""Features that mean the same in every task, so that one task's nodes can be examples for another's.

Nothing here is fitted. A number keeps its own scale, and a level or a word is a fixed pattern of signs from its hash
(feature hashing), which also keeps users' text out of the stored examples.
"""

import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import polars as pl

from relax_core.features import edges
from relax_core.features.feature import Feature, Origin, Whose, matrix
from relax_core.features.terms import WordCounts, hashes
from relax_core.graph.propagation import Propagator
from relax_core.ingest.frames.headers import plain
from relax_core.task.arrays import Array
from relax_core.task.columns import Column, Columns
from relax_core.task.task import TaskArrays
from relax_core.task.times import DAY

_SIGNS_OF_A_LEVEL, _SIGNS_OF_A_TEXT = 6, 32
# The most features of a node's columns, and cells in all; and the most of its edges' columns.
_WIDEST, _MOST_CELLS, _WIDEST_OF_EDGES = 100, 2.5e7, 8


def transferable(task: TaskArrays, graph: Propagator) -> list[Feature]:
    own = list(islice(_of_columns(task.columns, task, "node"), min(_WIDEST, int(_MOST_CELLS / len(task.ids)))))
    return [*own, *_of_neighbours(own, graph), *_of_edges(task), *shape(task, graph), *_of_kinds(task)]


def shape(task: TaskArrays, graph: Propagator) -> Iterator[Feature]:
    activity, degree = Origin("activity", "graph"), np.log1p(graph.count).astype(np.float32)
    yield Feature("neighbours", activity, degree)
    yield Feature("weight", activity, np.log1p(graph.graph.degree))
    theirs = graph.mean_of(degree[:, None], "log_degree")[:, 0]
    yield Feature("neighbours_neighbours", Origin("neighbours' activity", "graph"), theirs)
    for way, weight in edges.weight_each_way(task).items() if task.forward is not None else ():
        yield Feature(f"weight_{way}", Origin(f"edges {way}", "graph"), np.log1p(weight))


def kind_id(kind: str) -> str:
    return f"kind_{zlib.crc32(kind.encode()):x}"


def as_id(name: str) -> str:
    """Also the id of a feature or a view that formats 1 and 2 stored under this name."""
    return re.sub("[',]", "", name).replace(": ", ".").replace(" ", "_")


def _signs(texts: Sequence[str], count: int) -> Array:
    """(texts + 1, count), where the last row is for a gap."""
    keys = np.append(hashes(map(str.casefold, texts)), 0).astype(np.uint64)
    mixed = keys * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
    signs = (mixed[:, None] >> np.arange(count, dtype=np.uint64) & np.uint64(1)).astype(np.float32) * 2 - 1
    signs[-1] = 0
    return signs


def _of_columns(columns: Columns, task: TaskArrays, of: Whose) -> Iterator[Feature]:
    """Those that take the fewest features first."""
    for column in sorted(columns.named, key=lambda column: (column.levels is not None, column.type == "text")):
        id, origin = f"{of}_{column.type}_{plain(column.name) or as_id(column.name)}", Origin(column.name, of)
        if column.type == "number":
            yield Feature(id, origin, np.arcsinh(column.values))
        elif column.type == "date":  # It matters by how long before the task it was.
            yield Feature(id, origin, np.arcsinh((column.values * 1000 - (task.time or 0)) / DAY))
        else:
            yield from (Feature(f"{id}_{k}", origin, values) for k, values in enumerate(_hashed(column).T))
    if columns.matrix is not None:
        words, _, counts, _ = WordCounts.of_matrix(columns.matrix, columns.matrix.shape[0])
        summed = counts @ _signs(words, _SIGNS_OF_A_TEXT)[:-1] / np.sqrt((counts * counts).sum(axis=1) + 1e-12)[:, None]
        yield from (Feature(f"{of}_matrix_{k}", Origin("features", of), values) for k, values in enumerate(summed.T))


def _hashed(column: Column) -> Array:
    if column.type == "category":
        signs: Array = _signs(pl.Series(column.levels).to_list(), _SIGNS_OF_A_LEVEL)[column.values]
        return signs
    words, _, counts, text = WordCounts.of(column)
    return np.asarray(
        counts @ _signs(words, _SIGNS_OF_A_TEXT)[:-1] / np.sqrt(np.maximum(counts.sum(axis=1), 1))[:, None]
    )[text]


def _of_neighbours(features: Sequence[Feature], graph: Propagator) -> Iterator[Feature]:
    if not features:
        return
    values = matrix(features)
    gaps = np.isnan(values)
    means = graph.mean_of(np.where(gaps, 0, values))
    with np.errstate(invalid="ignore", divide="ignore"):
        means /= graph.mean_of(~gaps) if gaps.any() else (graph.graph.degree > 0)[:, None]
    for feature, near in zip(features, means.T, strict=True):
        yield Feature(f"neighbours_{feature.id}", feature.origin and feature.origin._replace(of="neighbours"), near)


def _of_edges(task: TaskArrays) -> Iterator[Feature]:
    if rows := task.edge_columns:
        features = islice(_of_columns(rows.columns, task, "edges"), _WIDEST_OF_EDGES)
        yield from edges.summaries(features, edges.ends(task, rows, task.forward is not None), len(task.ids))


def _of_kinds(task: TaskArrays) -> Iterator[Feature]:
    if kinds := task.kinds:
        for code, kind in enumerate(pl.Series(kinds.levels)[:_WIDEST]):
            yield Feature(kind_id(kind), Origin("kind"), kinds.values == code)
