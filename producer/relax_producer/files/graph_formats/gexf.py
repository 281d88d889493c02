"""GEXF 1.1 to 1.3. networkx decodes each element; its own walk would overwrite labels and double mutual edges."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any
from xml.etree.ElementTree import Element

from relax_core.errors import InputError
from relax_producer.files.graph_formats.graph_data import GraphData, Row, fill_weights, from_rows, joined, plain
from relax_producer.files.graph_formats.xml_graphs import elements, parse

_NAMESPACE = "http://www.gexf.net/1.2draft"
_NS = f"{{{_NAMESPACE}}}"
_NUMBERS = {
    **dict.fromkeys(("integer", "int", "long", "short", "byte", "biginteger"), "integer"),
    **dict.fromkeys(("float", "double", "bigdecimal"), "double"),
}


def read(data: bytes) -> GraphData:
    _, graph = parse(data, "gexf", _NAMESPACE)
    _respell(graph)
    nodes = [joined({"id": node.get("id")}, attributes) for node, attributes in _with_attributes(graph, "node")]
    edges, directed = [], []
    for edge, attributes in _with_attributes(graph, "edge"):
        direction = _direction(edge) or graph.get("defaultedgetype", "")
        directed.append(direction.lower() == "directed")
        edges.append(joined({"source": edge.get("source"), "target": edge.get("target")}, attributes))
    fill_weights(edges)
    return from_rows(nodes, edges, directed)


def _direction(edge: Element) -> str | None:
    """networkx writes any attribute named "type" in the same place."""
    return said if (said := edge.get("type", "").lower()) in ("directed", "undirected", "mutual") else None


def _respell(graph: Element) -> None:
    """Rewrites what the versions spell differently in the way that networkx reads."""
    for element in graph.iter():
        element.tag = element.tag.replace("}slice", "}spell")
        for other, name in (("startopen", "start"), ("endopen", "end"), ("timestamp", "start"), ("timestamp", "end")):
            if other in element.attrib:
                element.attrib.setdefault(name, element.attrib[other])
        if element.tag.endswith("/viz}color") and (code := element.get("hex")):
            element.attrib.update(zip("rgb", map(str, bytes.fromhex(code.lstrip("#"))), strict=False))
        elif element.tag.endswith("/viz}shape"):
            element.attrib.setdefault("shape", element.get("value", ""))
        elif element.tag == f"{_NS}node":
            for child in element.findall(f"{_NS}nodes/{_NS}node"):
                child.attrib.setdefault("pid", element.get("id", ""))


def _with_attributes(graph: Element, kind: str) -> Iterator[tuple[Element, Row]]:
    """The nodes, or the edges."""
    from networkx import NetworkXError
    from networkx.readwrite.gexf import GEXFReader

    reader = GEXFReader(version="1.2draft")
    reader.timeformat, reader.python_type = "time", {"time": _time}
    keys: dict[str | None, Row] = {}
    defaults = {}
    for key in graph.findall(f"{_NS}attributes[@class='{kind}']/{_NS}attribute"):
        title, declared = key.get("title") or key.get("id", ""), key.get("type", "").lower()
        # As dynamic, every value of an attribute is kept, not only the last.
        entry = {"title": title, "type": (title, declared), "mode": "dynamic"}
        if keys.setdefault(key.get("id"), entry) != entry:
            raise InputError(f"several attributes have the id {key.get('id')!r:.80}. Give each its own.")
        convert = reader.python_type[title, declared] = _converter(title, declared)
        if (default := key.findtext(f"{_NS}default", "")).strip():
            defaults[title] = convert(default)
    weight = reader.python_type["weight"] = _converter("weight", "double")
    keys.setdefault("weight", {"title": "weight", "type": "weight", "mode": "dynamic"})  # Gephi does not declare it.
    titles = {key["title"].lower() for key in keys.values()}
    caption = next((name for name in ("label", "name") if name not in titles), None)

    def attributes(element: Element) -> Row:
        own: Row = {name: element.get(name) for name in ("pid", "kind", "type") if name in element.attrib}
        if kind == "edge" and _direction(element):
            del own["type"]
        if element.get("weight"):
            own["weight"] = weight(element.get("weight"))
        label = element.get("label")
        if caption and label and (kind == "edge" or label != element.get("id")):
            own[caption] = label
        for add in (reader.add_viz, reader.add_parents, reader.add_spells, reader.add_start_end):
            add(own, element)
        try:
            timed = reader.decode_attr_elements(keys, element)
        except NetworkXError as error:
            raise ValueError(error) from error
        timed.pop("networkx_key", None)
        values = {title: spans[0][0] if _constant(spans) else spans for title, spans in timed.items()}
        return defaults | joined(plain(own), plain(values))

    return ((element, attributes(element)) for element in elements(graph, f"{_NS}{kind}", defaults))


def _constant(spans: list[tuple[Any, Any, Any]]) -> bool:
    return len(spans) == 1 and spans[0][1:] == (None, None)


def _converter(title: str, declared: str) -> Callable[[str | None], Any]:
    def convert(text: str | None) -> Any:
        if text is None or (declared != "boolean" and declared not in _NUMBERS):
            return text
        if not text.strip():
            return None
        with suppress(KeyError, ValueError):
            if declared == "boolean":
                return {"true": True, "1": True, "false": False, "0": False}[text.strip().lower()]
            # networkx declares the type of the first value, so a "long" may hold 0.5.
            return int(text) if _NUMBERS[declared] == "integer" and text.strip(" +-").isdigit() else float(text)
        raise ValueError(f"{title!r} is declared {declared}, but holds {text!r}")

    return convert


def _time(text: str | None) -> Any:
    """A number if it is one. Dates stay text, and an open end is None."""
    for number in (int, float):
        with suppress(TypeError, ValueError):
            return number(text or "")
    return text
