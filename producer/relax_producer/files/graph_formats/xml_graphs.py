"""What GraphML and GEXF share."""

from xml.etree.ElementTree import Element, fromstring

from relax_core.errors import InputError


def parse(data: bytes, root_name: str, namespace: str) -> tuple[Element, Element]:
    """The root and its one graph, moved into the namespace that networkx looks in, whichever the file used."""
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
