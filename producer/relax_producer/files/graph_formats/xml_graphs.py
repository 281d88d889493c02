"""What GraphML and GEXF share."""

from contextlib import suppress
from xml.etree.ElementTree import Element, fromstring
from xml.parsers import expat

from relax_core.errors import InputError
from relax_core.task import limits
from relax_producer.files.graph_formats.graph_data import Row


def parse(data: bytes, root_name: str, namespace: str) -> tuple[Element, Element]:
    """The root and its one graph, moved into the namespace that networkx looks in, whichever the file used."""
    _refuse_declarations(data)
    root = fromstring(data)
    own, _, name = root.tag.rpartition("}")
    if name != root_name:
        raise ValueError(f"its root element is <{name}>, not <{root_name}>")
    for element in root.iter():
        space, _, name = element.tag.rpartition("}")
        if space in (own, ""):
            element.tag = f"{{{namespace}}}{name}"
        elif space.rstrip("/").endswith("/viz"):
            element.tag = f"{{{namespace}/viz}}{name}"
    graphs = root.findall(f"{{{namespace}}}graph")
    if len(graphs) != 1:
        raise InputError(f"it holds {len(graphs)} graphs. Save one graph in each file.")
    return root, graphs[0]


def elements(graph: Element, tag: str, defaults: Row) -> list[Element]:
    """The nodes or the edges, each of which will get a copy of the defaults."""
    found = list(graph.iter(tag))
    limits.check_table(len(found), len(defaults), lambda: sum(1 for _ in graph.iter()))
    return found


def _refuse_declarations(data: bytes) -> None:
    """Entities and default attributes can make a small file huge. They are declared before the root."""

    def refuse(name: str, *_: object) -> None:
        cause = f"its DOCTYPE declares {name!r:.60}. XML entities and attribute lists can expand past any limit,"
        raise InputError(cause, "so none is read. Write out their values, and remove the DOCTYPE.")

    def stop(*_: object) -> None:
        raise StopIteration

    parser = expat.ParserCreate()
    parser.EntityDeclHandler = parser.AttlistDeclHandler = refuse
    parser.StartElementHandler = stop
    with suppress(StopIteration, expat.ExpatError):  # The full parse reports damage.
        parser.Parse(data, True)
