"""Graph files as columns of nodes and of edges.

No reader builds a NetworkX graph, which would merge nodes that share an id and edges that share a key.
"""

import re
from collections.abc import Callable

from relax_core.errors import InputError
from relax_core.resources import collector_paused
from relax_core.task import limits
from relax_producer.files.graph_formats import edge_list, gexf, gml, graphml, matrix_market, pajek
from relax_producer.files.graph_formats.graph_data import GraphData

__all__ = ["GraphData", "format_of", "read_graph"]

_XML_ROOT = r"(?s)(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>]*>)*+<(?:\w+:)?"
_STARTS = {
    "GraphML": _XML_ROOT + r"graphml(?:\s*>|\s+[\w:.]+\s*=)",
    "GEXF": _XML_ROOT + r"gexf(?:\s*>|\s+[\w:.]+\s*=)",
    "GML": r'(?:\s|#.*|[A-Za-z]\w*\s+(?:"[^"]*"|[\d.]+))*+graph\s*\[\s*(?:#|[A-Za-z]\w*[\s\[])',
    "Pajek": r"(?i)(?:\s|[%#].*|\*(?:network|partition|vector)\b.*)*+\*vertices[ \t]+\d",
    "Matrix Market": r"(?i)\s*%%?MatrixMarket[ \t]+(?:matrix|vector)\b",
}
# The least memory that each of these signs takes, once it is parsed.
_XML_BYTES, _LINE_BYTES = {b"<": 150, b'="': 250, b"='": 250}, {b"\n": 150, b" ": 20, b"\t": 20}
_EXTENSIONS = {".graphml": "GraphML", ".gexf": "GEXF", ".gml": "GML", ".paj": "Pajek", ".pajek": "Pajek"}


def format_of(extension: str, start: bytes) -> str | None:
    """The format that the first bytes show, or else the one that the extension names. None for any other file."""
    # The signs looked for are ASCII, so dropping byte-order marks and NULs serves for UTF-16 and UTF-32 too.
    text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").decode("latin-1").replace("\r", "\n")
    for name, pattern in _STARTS.items():
        if re.match(pattern, text, re.ASCII):
            return name
    if edge_list.starts(text):
        return "NetworkX edge list"
    # Plain edge lists are published as .net and .mtx too.
    if extension == ".net" and re.match(r"(?:\s|[%#].*)*+(?:\*[A-Za-z]|\Z)", text):
        return "Pajek"
    if extension == ".mtx" and re.match(r"(?i)\s*(?:%+\s*MatrixMarket|\Z)", text):
        return "Matrix Market"
    return _EXTENSIONS.get(extension)


def read_graph(format: str, data: bytes, text: Callable[[], str], id_attribute: str | None = None) -> GraphData:
    """`text` gives `data` decoded. With `id_attribute` "id", GML's and Pajek's numbers are the ids, not their names."""

    def lines() -> str:
        return text().replace("\r\n", "\n").replace("\r", "\n")

    read: Callable[[], GraphData] = {
        "GraphML": lambda: graphml.read(data),
        "GEXF": lambda: gexf.read(data),
        "GML": lambda: gml.read(lines(), numbered=id_attribute == "id"),
        "Pajek": lambda: pajek.read(lines(), numbered=id_attribute == "id"),
        "Matrix Market": lambda: matrix_market.read(lines()),
        "NetworkX edge list": lambda: edge_list.read(lines()),
    }[format]
    if not data or data.isspace():
        raise InputError("it is empty. Export the graph again.")
    _check_memory(format, data)
    try:
        with collector_paused():
            return read()
    except InputError:
        raise
    # The libraries report damage with whichever of these it happens to cause.
    except (SyntaxError, ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else f"{error!s:.200}".rstrip(".")
        raise InputError(f"it cannot be read as {format} ({cause}). Correct it, or export it again.") from error


def _check_memory(format: str, data: bytes) -> None:
    if format in ("GraphML", "GEXF") and len(data) > 8 * limits.NODES:
        limits.check(data.count(b"<node "), limits.NODES, "nodes")
    signs = _XML_BYTES if format in ("GraphML", "GEXF") else {} if format == "Matrix Market" else _LINE_BYTES
    if not limits.fits(max(signs.values(), default=0) * len(data)):
        limits.check_memory(2 * len(data) + sum(size * data.count(sign) for sign, size in signs.items()))
