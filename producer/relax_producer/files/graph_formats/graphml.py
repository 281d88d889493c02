"""GraphML. networkx gives the types and yEd's drawings; its own walk would skip nested graphs."""

from typing import Any
from xml.etree.ElementTree import Element

from relax_core.errors import InputError
from relax_producer.files.graph_formats.graph_data import GraphData, Row, from_rows, joined
from relax_producer.files.graph_formats.xml_graphs import elements, parse

_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"
_NS = f"{{{_NAMESPACE}}}"
_STRUCTURE = {"id", "source", "target", "directed", "sourceport", "targetport"}


def read(data: bytes) -> GraphData:
    root, top = parse(data, "graphml", _NAMESPACE)
    if top.find(f".//{_NS}hyperedge") is not None:
        raise InputError("it has hyperedges, which are not read. Replace each with edges between two nodes.")
    if top.find(f".//{_NS}locator") is not None:
        raise InputError("it has a <locator>, which points to another file. Put the whole graph in one file.")
    of_node, of_edge = _Attributes(root, "node"), _Attributes(root, "edge")
    nodes = [joined({"id": node.get("id")}, of_node(node)) for node in elements(top, f"{_NS}node", of_node.defaults)]
    edges = [
        joined({"source": edge.get("source"), "target": edge.get("target")}, of_edge(edge))
        for edge in elements(top, f"{_NS}edge", of_edge.defaults)
    ]
    default = top.get("edgedefault", "")
    nested = {
        edge: graph.get("edgedefault", default)
        for graph in top.iterfind(f".//{_NS}graph")
        for edge in graph.iterfind(f"{_NS}edge")
    }
    directed = [
        edge.get("directed", nested.get(edge, default)).lower() in ("true", "1", "directed")
        for edge in top.iter(f"{_NS}edge")
    ]
    return from_rows(nodes, edges, directed)


class _Attributes:
    """Reads the attributes of nodes, or of edges: some writers use one key id for both."""

    def __init__(self, root: Element, kind: str) -> None:
        from networkx.readwrite.graphml import GraphMLReader

        self.reader = GraphMLReader()
        self.keys: dict[str | None, dict[str, Any]] = {}
        self.defaults: Row = {}
        declared: dict[str | None, Row] = {}
        for key in root.findall(f"{_NS}key"):
            name = key.get("attr.name") or key.get("yfiles.type") or key.get("id")
            entry = {"name": name, "type": self.reader.python_type.get(key.get("attr.type", "").lower(), str)}
            self.keys.setdefault(key.get("id"), entry)
            if key.get("for", "all") in (kind, "all"):
                if declared.setdefault(key.get("id"), entry) != entry:
                    raise InputError(f"several keys have the id {key.get('id')!r:.80}. Give each its own.")
                self.keys[key.get("id")] = entry
                if (default := key.findtext(f"{_NS}default", "")).strip():
                    self.defaults[str(name)] = self._value(entry, default)
        self.has_label = any(str(key["name"]).lower() == "label" for key in declared.values())

    def __call__(self, element: Element) -> Row:
        values: Row = {}
        drawing: Row = {}
        for data in element.findall(f"{_NS}data"):
            if "key" not in data.attrib:
                raise ValueError("a <data> element has no key")
            key = self.keys.setdefault(data.get("key"), {"name": data.get("key"), "type": str})
            if len(data) and "yworks.com/xml/graphml" in data[0].tag:
                drawing |= self._drawing(data)
                continue
            value = self._value(key, "".join(data.itertext()))
            if repr(values.setdefault(key["name"], value)) != repr(value):
                raise InputError(f"a node or edge has two values of {key['name']!r:.80}. Keep one.")
        if "label" in drawing and self.has_label:
            drawing["name"] = drawing.pop("label")
        # Outside the standard, but Neo4j and people write <edge label="knows" weight="2">.
        inline = {name: value for name, value in element.items() if name.isidentifier() and name not in _STRUCTURE}
        return drawing | self.defaults | inline | values

    def _value(self, key: Row, text: str) -> Any:
        if key["type"] is str:
            return text
        try:
            if not text.strip():
                return None
            return self.reader.convert_bool[text.strip().lower()] if key["type"] is bool else key["type"](text)
        except (KeyError, ValueError):
            raise ValueError(f"{key['name']!r} is declared {key['type'].__name__}, but holds {text!r}") from None

    def _drawing(self, data: Element) -> Row:
        """yEd's position, shape and caption. networkx misses the captions of groups and of some shapes."""
        holder = Element("holder")
        holder.append(data)
        found = self.reader.decode_data_elements(self.keys, holder)
        captions = (item.text or "" for item in data.iter() if item.tag.endswith(("}NodeLabel", "}EdgeLabel")))
        found["label"] = next(filter(str.strip, captions), None)
        return {name: value for name, value in found.items() if value is not None}
