"""Node-link JSON and GraphML, whose nodes and edges have attributes in place of columns."""

import io
from collections.abc import Mapping
from typing import Any

from relax_core.errors import InputError
from relax_producer.files.layout import Layout
from relax_producer.files.sources import read_whole, shown


def read_graphml(name: str) -> dict[str, Any]:
    """The file as a task."""
    import networkx as nx

    data = read_whole(name)
    try:
        graph = nx.read_graphml(io.BytesIO(data), force_multigraph=True)
    except (SyntaxError, nx.NetworkXError, ValueError, KeyError) as error:
        raise InputError(f"{shown(name)}: it cannot be read as GraphML ({error}).") from error
    node, edge = (graph.graph.get(f"{kind}_default", {}) for kind in ("node", "edge"))
    return {
        "graph": {},
        "nodes": [{**node, **attributes, "id": name} for name, attributes in graph.nodes(data=True)],
        "edges": [{**edge, **attributes, "source": a, "target": b} for a, b, attributes in graph.edges(data=True)],
    }


def with_attributes(task: object, layout: Layout) -> object:
    """The task with the attributes that flags name, or that differ only in case, under their usual keys."""
    if not isinstance(task, dict):
        return task
    edges = "links" if "links" in task else "edges"
    wanted = [
        ("nodes", "label", layout.label_column),
        ("nodes", "prior", None),
        (edges, "weight", layout.weight_column),
        (edges, "relation", layout.relation_column),
    ]
    keys = {
        kind: list({key for item in task[kind] if isinstance(item, dict) for key in item})
        for kind in ("nodes", edges)
        if isinstance(task.get(kind), list)
    }
    for kind, role, given in wanted:
        has = sorted(keys.get(kind, []))
        if given and given.casefold() not in {key.strip().casefold() for key in has}:
            raise InputError(f"its {kind} have no attribute {given!r}. They have: {', '.join(has):.300}.")
        spellings = [key for key in has if key == given] or [
            key for key in has if key.strip().casefold() == (given or role).casefold()
        ]
        if spellings not in ([], [role]):
            task = task | {kind: [_renamed(item, spellings, role) for item in task[kind]]}
    return task


def _renamed(item: object, spellings: list[str], role: str) -> object:
    if not isinstance(item, Mapping):
        return item
    value = next((item[key] for key in sorted(spellings, key=role.__ne__) if key in item), None)
    return {**item, role: str(value).lower() if isinstance(value, bool) and role == "label" else value}
