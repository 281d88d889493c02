"""A NetworkX graph, a sparse matrix or a frame of edges, as the normaliser's frames."""

from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.ingest import attributes
from relax_core.ingest.frames.cells import as_text, is_gap, is_plain, text_of, tidy
from relax_core.ingest.frames.frame import GraphFrames
from relax_producer.common.frames import DataFrame, frame_of


class NetworkX(Protocol):
    def is_multigraph(self) -> bool: ...


class SparseMatrix(Protocol):
    """A SciPy sparse matrix or array."""

    def tocoo(self) -> Any: ...


Edges = NetworkX | SparseMatrix | DataFrame


def read_edges(edges: Any, nodes: list[Hashable] | None) -> tuple[GraphFrames, list[Hashable] | None]:
    """The graph; and its nodes in order, unless it is a frame, which gives them none."""
    if hasattr(edges, "is_multigraph"):
        return _networkx(edges, nodes or [])
    if hasattr(edges, "tocoo"):
        return _matrix(edges, nodes)
    if not hasattr(edges, "columns"):
        raise InputError(f"a {type(edges).__name__} is not a NetworkX graph, a sparse matrix or a frame of edges.")
    listed = (
        None if nodes is None else attributes.graph_of({"id": _ids(nodes)}, {"source": [], "target": []}, True).nodes
    )
    return GraphFrames(frame_of(edges, "edges"), listed), nodes


def _networkx(graph: Any, first: list[Hashable]) -> tuple[GraphFrames, list[Hashable]]:
    listed = set(first)
    order = [*first, *(node for node in graph if node not in listed)]
    ids = dict(zip(order, _ids(order), strict=True))
    # Keeping a tuple for each edge would have the garbage collector walk the whole graph again and again.
    sources, targets, data = [], [], []
    for source, target, each in graph.edges(data=True):
        sources.append(ids[source])
        targets.append(ids[target])
        data.append(each)
    nodes = _attributes([graph.nodes.get(node, {}) for node in order], {"id": list(ids.values())})
    edges = _attributes(data, {"source": sources, "target": targets})
    return attributes.graph_of(nodes, edges, graph.is_directed()), first or order


def _attributes(items: Sequence[dict[Any, Any]], own: dict[str, list[str]]) -> dict[str, list[Any]]:
    found = attributes.transposed(items, ())
    return {**own, **{f"{name} attribute" if name in own else name: values for name, values in found.items()}}


def _matrix(matrix: Any, nodes: list[Hashable] | None) -> tuple[GraphFrames, list[Hashable]]:
    size = matrix.shape[0]
    if matrix.shape != (size, size) or (nodes is not None and len(nodes) != size):
        raise InputError(f"the matrix has the shape {matrix.shape}. It needs a row and a column for each node.")
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"the matrix holds {matrix.dtype}, and weights must be real numbers.")
    entries, directed = matrix.tocoo(), bool((matrix != matrix.T).nnz)
    # A symmetric matrix lists each edge twice.
    kept = slice(None) if directed else entries.row < entries.col
    ids = pl.Series(np.arange(size) if nodes is None else _ids(nodes))
    ends = {"source": ids.gather(entries.row[kept]), "target": ids.gather(entries.col[kept])}
    graph = attributes.graph_of({"id": ids}, {**ends, "weight": entries.data[kept].astype(np.float64)}, directed)
    return graph, list(range(size)) if nodes is None else nodes


def _ids(nodes: Sequence[Hashable]) -> list[str]:
    ids, first = list(map(text_of, nodes)), dict[str, Hashable]()
    for node, name in zip(nodes, ids, strict=True):
        if is_gap(node):
            raise InputError(f"a node's id is missing ({node!r}).")
        if (name := tidy(name)) in first:
            if first[name] == node:
                raise InputError(f"the node {node!r} is listed twice. List it once.")
            raise InputError(f"the ids {first[name]!r} and {node!r} are the same as text. Give each its own.")
        first[name] = node
    return ids


def distinct_values(column: Any) -> list[tuple[str, Hashable]]:
    """Each of a column's values as text, beside the user's own value."""
    if isinstance(column, pl.Series) and is_plain(column):
        values = column.drop_nulls().unique()
        return list(zip(as_text(values), values, strict=True))
    values = column.unique() if hasattr(column, "iloc") else column
    return [(text_of(v), v) for v in dict.fromkeys(listed(values)) if not is_gap(v)]


def listed(values: Any) -> list[Any]:
    """With Python's own numbers in place of NumPy's."""
    return list(values.tolist() if hasattr(values, "tolist") else values)
