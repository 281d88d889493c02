"""Tells a file's format, and reads the graphs in it as frames."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from relax_core.errors import InputError
from relax_core.ingest import attributes
from relax_core.ingest.frames.frame import Frame, GraphFrames, RowFrames
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.roles import edge_roles, trained_roles
from relax_core.ingest.roles.other_shapes import SIF_FIX
from relax_core.task.schema import Header
from relax_producer.files.access.decoding import decoded
from relax_producer.files.access.sources import JSON, TABLES, is_file, is_folder, kind, opened, shown
from relax_producer.files.json_tasks import JsonStream, read_json
from relax_producer.files.tables.formats import read_bytes, read_frame

_AS_EDGES = "Export it as GraphML, or as a table with a row for each edge."
_AS_TABLE = "Save it as CSV, xlsx or Parquet."
_NOT_READ = {
    ".sif": ("SIF", SIF_FIX),
    ".adjlist": ("an adjacency list", _AS_EDGES),
    **dict.fromkeys((".dot", ".gv"), ("Graphviz DOT", _AS_EDGES)),
    **dict.fromkeys((".graph", ".metis"), ("a METIS adjacency list", _AS_EDGES)),
    **dict.fromkeys((".g6", ".s6"), ("graph6", _AS_EDGES)),
    **dict.fromkeys((".gr", ".col", ".dimacs"), ("DIMACS", _AS_EDGES)),
    **dict.fromkeys((".ttl", ".nt", ".rdf", ".owl"), ("RDF", _AS_EDGES)),
    **dict.fromkeys((".npz", ".npy", ".mat", ".pkl", ".pickle", ".gpickle"), ("a program's saved object", _AS_EDGES)),
    **{f".{end}": (end.upper(), _AS_EDGES) for end in ("gdf", "tgf", "dl", "vna", "lgl", "xgmml", "tlp", "cx")},
    **{f".{end}": (f"a .{end} file", _AS_TABLE) for end in ("xls", "xlsb", "ods", "feather", "arrow", "rds", "dta")},
    **{f".{end}": (f"a .{end} archive", "Unpack it; only gzip is read.") for end in ("zip", "bz2", "xz", "zst", "tar")},
}
# Plain edge lists are published under these too.
_ALSO_EDGE_LISTS = (".graph", ".col", ".gr")


def read_graphs(
    name: str | JsonStream, layout: Layout, overrides: Mapping[str, Any], tabular: bool
) -> Iterator[tuple[str, tuple[GraphFrames | RowFrames, Header] | InputError]]:
    """Each graph with its place. `tabular`: whether the user's options imply a table, which a pipe cannot show."""
    if isinstance(name, str) and (is_folder(name) or not _is_json(name, tabular)):
        layout = trained_roles.with_links(layout)
        # No variable holds the frames, so that the caller can free them.
        yield (
            shown(name),
            (
                RowFrames(read_rows(name, layout)) if layout.of_rows else _read_one(name, layout),
                Header.parse(overrides),
            ),
        )
        return
    place = None
    for place, value in read_json(name, layout.encoding):
        try:
            yield (
                place,
                value if isinstance(value, InputError) else attributes.read_task(value, overrides, layout.of_rows),
            )
        except InputError as error:
            yield place, error.at(place)
    if place is None and isinstance(name, str) and name != "-":
        raise InputError(f"{name}: there is no task in it.")


def read_rows(name: str, layout: Layout) -> Frame:
    """A table of a task of rows: the rows themselves, their labels, or a related table."""
    from relax_core.ingest.rows.roles import wanted

    refuse_format(name)
    return read_frame(name, layout, wanted(layout.schema.completed(layout) if layout.schema else layout))


def refuse_format(name: str) -> None:
    """Refuse a file that is known not to be a table."""
    if kind(name) in JSON:
        raise InputError(f"{name}: it is JSON, which holds tasks, and not a table.", _AS_TABLE)
    if kind(name) in _NOT_READ:
        what, fix = _NOT_READ[kind(name)]
        raise InputError(f"{name}: it is {what}, which cannot be read.", fix)


def _is_json(name: str, tabular: bool) -> bool:
    if kind(name) in (*TABLES, *JSON):
        return kind(name) in JSON
    if not is_file(name):  # A pipe can be read only once.
        return not tabular
    with opened(name) as stream:
        return stream.read(100).lstrip(b"\xef\xbb\xbf\xff\xfe\x00 \t\r\n").startswith((b"{", b"["))


def _read_one(name: str, layout: Layout) -> GraphFrames:
    from relax_producer.files import graph_formats

    if is_folder(name):
        return GraphFrames(read_frame(name, layout, edge_roles.wanted(layout)))
    data = read_bytes(name)
    if not (format := graph_formats.format_of(kind(name), data[:4096])):
        if not (layout.source or layout.link):
            _refuse_other(name, data)
        return GraphFrames(read_frame(name, layout, edge_roles.wanted(layout), data))
    try:
        graph = graph_formats.read_graph(format, data, lambda: decoded(data, layout.encoding), layout.id_column)
        source = attributes.graph_of(graph.nodes, graph.edges, graph.directed)
        if graph.directions:
            edge_roles.add_directions(source.edges, graph.directions)
        return source
    except InputError as error:
        raise error.at(shown(name)) from None


def _refuse_other(name: str, data: bytes) -> None:
    rows = [line.split() for line in data[:4096].splitlines()[:-1] if not line.startswith((b"%", b"#"))]
    if kind(name) not in _ALSO_EDGE_LISTS or len(set(map(len, rows))) > 1:
        refuse_format(name)
    if kind(name) == ".mtx":
        raise InputError(
            f"{name}: it lacks the first line of Matrix Market, so its next may be a size or an edge.",
            "If it is a plain list of edges, pass {source:1} {target:2}.",
        )
    if re.match(rb"(?i)\s*(strict\s+)?(di)?graph\b[^\n,;]*\{", data[:200]):
        raise InputError(f"{shown(name)}: it is Graphviz DOT, which cannot be read. {_AS_EDGES}")
    if re.match(rb"(#.*\n)?# GMT ", data[:4096]):  # as NetworkX heads them
        raise InputError(f"{shown(name)}: it is an adjacency list, which cannot be read. {_AS_EDGES}")
