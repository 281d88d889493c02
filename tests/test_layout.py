"""The packages use only those above them, and no modules import each other in a circle."""

import ast

import networkx as nx

from builders import ROOT

ROOMS = [
    "relax_core.retrying",
    "relax_core.resources",
    "relax_core.errors",
    "relax_core.kernel_cache",
    "relax_core.compiled",
    "relax_core.task",
    "relax_core.ingest",
    "relax_core.labels",
    ("relax_core.graph", "relax_core.features", "relax_core.learn"),
    "relax_core.settings",
    "relax_core.stores",
    "relax_core.knowledge",
    "relax_core.jobs",
    "relax_core.migration",
]


def imports():
    """Those inside functions too, and those only for types."""
    files = {
        ".".join(path.relative_to(top.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for top in (ROOT / "relax_core", ROOT / "producer/relax_producer", ROOT / "worker/relax_worker")
        for path in top.rglob("*.py")
    }
    graph = nx.DiGraph()
    for module, path in files.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module in files:
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                graph.add_edges_from((module, name if name in files else node.module) for name in names)
    return graph


def room(module):
    return next((k for k, name in enumerate(ROOMS) if module.startswith(name)), len(ROOMS))


def test_each_room_uses_only_those_above_it():
    assert [(user, used) for user, used in imports().edges if room(used) > room(user)] == []


def test_there_is_no_circle():
    assert [circle for circle in nx.strongly_connected_components(imports()) if len(circle) > 1] == []
