"""What every reader returns, and how rows become it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from relax_core.errors import InputError
from relax_core.task import limits

Row = dict[str, Any]
Columns = dict[str, Sequence[Any] | NDArray[Any]]


class GraphData(NamedTuple):
    """Columns of equal length, with None for a gap. Nodes have "id", and edges "source" and "target"."""

    nodes: Columns
    edges: Columns
    directed: bool  # whether any edge is
    directions: Sequence[bool] | None = None  # that of each edge, if only some are directed


def joined(structure: Row, attributes: Row) -> Row:
    """Both in one row. An attribute whose name is taken, such as "id", becomes "id attribute"."""
    row = structure | attributes | structure
    for name in filter(attributes.__contains__, structure):
        free = name
        while free in row:
            free += " attribute"
        row[free] = attributes[name]
    return row


def from_rows(nodes: list[Row], edges: list[Row], directed: Sequence[bool]) -> GraphData:
    """`directed` has an entry for each edge, or one for all. Nodes that only edges name come after the others."""
    ids = Counter(node["id"] for node in nodes)
    ends = dict.fromkeys(edge[end] for edge in edges for end in ("source", "target"))
    if None in ids or None in ends:
        what = "a node has no id" if None in ids else "an edge has no source or no target"
        raise InputError(f"{what}. Give it one.")
    if len(ids) < len(nodes):
        raise InputError(f"several nodes have the id {ids.most_common(1)[0][0]!r:.80}. Give each its own.")
    nodes = nodes + [{"id": end} for end in ends if end not in ids]
    check_size(len(nodes), len(edges))
    of_nodes, of_edges = _columns(nodes, "id"), _columns(edges, "source", "target")
    # A default, or the name of a numbered node, is written once.
    limits.check_text(sum(map(_text_size, [*of_nodes.values(), *of_edges.values()])))
    mixed = directed if len(set(directed)) > 1 else None
    return GraphData(of_nodes, of_edges, any(directed), mixed)


def check_size(nodes: int, edges: int = 0, node_bytes: int = 130) -> None:
    if not nodes:
        raise InputError("it has no nodes. Export the graph again.")
    limits.check(nodes, limits.NODES, "nodes")
    limits.check(edges, limits.EDGES, "edges")
    limits.check_memory(node_bytes * nodes + limits.ROW_BYTES * edges)


def fill_weights(edges: list[Row]) -> None:
    """For formats whose default weight is 1, so that writers leave it out."""
    if any("weight" in edge for edge in edges):
        for edge in edges:
            edge.setdefault("weight", 1.0)


def plain(value: Any) -> Any:
    """The value with lists for its tuples and sets."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple | set) else value


def _columns(rows: list[Row], *first: str) -> Columns:
    names = dict.fromkeys(first) | dict.fromkeys(name for row in rows for name in row)
    limits.check_table(len(rows), len(names), lambda: sum(map(len, rows)))
    return {name: [row.get(name) for row in rows] for name in names}


def _text_size(column: Iterable[Any]) -> int:
    return sum([len(value) for value in column if type(value) is str])
