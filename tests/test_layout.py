"""Each folder uses only those above it, no two folders import each other, and none is a heap."""

import ast
from collections import Counter

import networkx as nx

from builders import ROOT

TOPS = [ROOT / "relax_core", ROOT / "producer/relax_producer", ROOT / "worker/relax_worker"]
CORE = """progress retrying resources errors compiled task ingest labels graph features learn settings helper_process
stores knowledge jobs migration opening online joining run_rows train run working score scorers explain evaluation
quality warm_up"""
ORDER = [*(f"relax_core.{name}" for name in CORE.split()), "relax_producer", "relax_worker"]
MOST_FILES = 16
FILES = {
    ".".join(path.relative_to(top.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for top in TOPS
    for path in top.rglob("*.py")
}


def imports():
    """Those inside functions too, and those only for types."""
    graph = nx.DiGraph()
    for module, path in FILES.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert not node.level, module
                names = [
                    name if name in FILES else node.module for name in (f"{node.module}.{a.name}" for a in node.names)
                ]
            else:
                names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            graph.add_edges_from((module, name) for name in names if name in FILES)
    return graph


def circles(graph):
    return [sorted(circle) for circle in nx.strongly_connected_components(graph) if len(circle) > 1]


def place(module):
    """A new part of the core has none until it is listed."""
    return next(k for k, name in enumerate(ORDER) if f"{module}.".startswith(f"{name}."))


def folder(module):
    """The files at the top of a package each stand for themselves."""
    return module if FILES[module].parent in TOPS else str(FILES[module].parent.relative_to(ROOT))


def test_each_part_uses_only_those_above_it():
    assert [(user, used) for user, used in imports().edges if place(used) > place(user)] == []


def test_the_worker_does_without_the_producer():
    assert [edge for edge in imports().edges if [name.split(".")[0] for name in edge] == ORDER[:-3:-1]] == []


def test_no_modules_import_each_other():
    assert circles(imports()) == []


def test_no_folders_import_each_other():
    assert circles(nx.DiGraph([tuple(map(folder, edge)) for edge in imports().edges])) == []


def test_the_solver_does_no_input_or_output():
    solver = [path for module, path in FILES.items() if module.split(".")[1:2] in (["graph"], ["features"], ["learn"])]
    nodes = [node for path in solver for node in ast.walk(ast.parse(path.read_text()))]
    used = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    used |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert used & {"pathlib", "io", "sqlite3", "redis", "socket", "logging", "pickle"} == set()


def test_no_folder_is_a_heap():
    paths = [*FILES.values(), *(ROOT / "tests").rglob("*.py")]
    sizes = Counter(str(path.parent.relative_to(ROOT)) for path in paths if path.name != "__init__.py")
    assert {name: size for name, size in sizes.items() if size > MOST_FILES} == {}


def test_the_tests_mirror_the_packages():
    for path in {path.parent for path in (ROOT / "tests").rglob("test_*.py")} - {ROOT / "tests"}:
        first, *rest = path.relative_to(ROOT / "tests").parts
        package = {"producer": TOPS[1], "worker": TOPS[2]}.get(first, TOPS[0] / first)
        assert package.joinpath(*rest).is_dir(), path
