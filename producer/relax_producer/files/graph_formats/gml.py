"""GML, through networkx's parser."""

import re
from typing import Any

from relax_core.errors import InputError
from relax_producer.files.graph_formats.graph_data import GraphData, Row, from_rows, plain

_TOKENS = r'"[^"]*"|#.*|(?<![\w.])\d+[eE][+-]?\d+\b|\b(?:NaN|Inf)(?=[ \t]*[\n\]])'


def read(text: str, numbered: bool) -> GraphData:
    import networkx as nx

    try:
        # Wrapped as an attribute of an empty graph, the file comes back as parsed, with its order and repeated edges.
        file = nx.parse_gml(f"graph [ file [ {re.sub(_TOKENS, _respelled, text)}\n] ]".split("\n")).graph["file"]
    except nx.NetworkXError as error:
        raise ValueError(error) from error
    graphs = _blocks(file, "graph")
    if len(graphs) != 1:
        raise InputError(f"it holds {len(graphs)} graphs. Save one graph in each file.")
    graph = graphs[0]
    nodes, edges = _blocks(graph, "node"), _blocks(graph, "edge")
    if not all(isinstance(node.get("id"), str | int | float) for node in nodes):
        raise InputError("a node has no id, or several. Give it one.")
    ids = {str(node["id"]): node["id"] for node in nodes}
    if len(ids) < len(nodes):
        twice = next(node["id"] for node in nodes if ids.pop(str(node["id"]), None) is None)
        raise InputError(f"several nodes have the id {twice!r:.80}. Give each its own.")
    for node in nodes:
        if node.get("label") in ([], ()):  # networkx takes the texts "[]" and "()" for empty sequences.
            node["label"] = str(node["label"])
    names = {str(node["label"]) for node in nodes if isinstance(node.get("label"), str | int | float)}
    if not numbered and len(names - {""}) == len(nodes):
        for node in nodes:
            ids[str(node["id"])] = node["label"]
            node["id"] = node.pop("label")
    for number, edge in enumerate(edges, 1):
        for end in ("source", "target"):
            if end not in edge or str(edge[end]) not in ids:
                raise InputError(f"the {end} of edge {number} is missing, or is no node's id. Correct it.")
            edge[end] = ids[str(edge[end])]
        edge.pop("id", None)
        if graph.get("multigraph"):
            edge.pop("key", None)
    return from_rows(plain(nodes), plain(edges), [graph.get("directed", 0) not in (0, "0", "false")])


def _respelled(match: re.Match[str]) -> str:
    """networkx loses its place at a line break in a string or a quote in a comment, and reads 1e-5 as 1, e = -5."""
    token = match[0]
    if token[0] == '"':
        return token.replace("\n", "&#10;") + "\n" * token.count("\n")
    return "" if token[0] == "#" else token.upper().replace("E", ".E")


def _blocks(parent: Row, name: str) -> list[Row]:
    found: Any = parent.get(name, [])
    blocks = found if isinstance(found, list) else [found]
    if not all(isinstance(block, dict) for block in blocks):
        raise ValueError(f"{name!r} is not followed by a list in brackets")
    return blocks
