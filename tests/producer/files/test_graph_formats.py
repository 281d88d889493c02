"""Graph files are read as they were written, or refused with the cause."""

import io
import random
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
import scipy.io
import scipy.sparse

from relax_core.errors import InputError
from relax_producer.files.graph_formats import format_of, read_graph

pytestmark = pytest.mark.filterwarnings("error")

EDGE_LIST, MATRIX = "NetworkX edge list", "Matrix Market"
WRITERS = {
    "GraphML": nx.write_graphml,
    "GEXF": nx.write_gexf,
    "GML": nx.write_gml,
    "Pajek": nx.write_pajek,
    EDGE_LIST: nx.write_edgelist,
}


def read(format, content, id_attribute=None):
    data = content.encode() if isinstance(content, str) else content
    graph = read_graph(format, data, lambda: data.decode(errors="replace"), id_attribute)
    nodes, edges = ({name: list(values) for name, values in part.items()} for part in (graph.nodes, graph.edges))
    return graph._replace(nodes=nodes, edges=edges)


def written(write, graph, **options):
    file = io.BytesIO()
    write(graph, file, **options)
    return file.getvalue()


def rows(columns):
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def graphml(body, keys=""):
    return f'<graphml>{keys}<graph edgedefault="undirected">{body}</graph></graphml>'


def gexf(body, namespace="http://gexf.net/1.3"):
    return f'<gexf xmlns="{namespace}" xmlns:viz="{namespace}/viz"><graph>{body}</graph></gexf>'


def matrix(rest):
    return f"%%MatrixMarket matrix {rest}"


def random_graph(kind, typed, size=30):
    chance, graph = random.Random(7), kind()
    names = [f"né'{n}" for n in chance.sample(range(100), size)]
    for name in names:
        graph.add_node(name, club=chance.choice(["a b", "ç\\d", "#1"]))
        if typed:
            graph.nodes[name].update(age=chance.randrange(90), score=chance.random() / 1e9, paid=chance.random() < 0.5)
    for _ in range(4 * size):
        graph.add_edge(*chance.choices(names, k=2), weight=chance.random(), how=chance.choice(["met", "# wrote"]))
    return graph


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize("format", WRITERS)
def test_what_networkx_writes_comes_back(format, kind):
    graph = random_graph(kind, typed=format != "Pajek")
    data = written(WRITERS[format], graph)
    assert format_of(".txt", data[:4096]) == format
    found = read(format, data)
    assert rows(found.edges) == [{"source": a, "target": b, **more} for a, b, more in graph.edges(data=True)]
    if format != EDGE_LIST:
        drawn = {"x": 0.0, "y": 0.0, "shape": "ellipse"} if format == "Pajek" else {}
        assert rows(found.nodes) == [{"id": name, **drawn, **more} for name, more in graph.nodes(data=True)]
        assert found.directed == graph.is_directed()


@pytest.mark.parametrize("format", [*WRITERS, MATRIX])
def test_damage_raises_nothing_but_input_errors(format):
    graph, chance = random_graph(nx.MultiGraph, typed=format != "Pajek", size=3), random.Random(1)
    if format == MATRIX:
        data = matrix("coordinate real general\n3 3 3\n1 2 1e-3\n2 3 2.5\n3 1 4\n").encode()
    else:
        data = written(WRITERS[format], graph)
    for _ in range(400):
        at = chance.randrange(len(data))
        for damaged in (data[:at], data[:at] + bytes([chance.choice(b'\0 \n"[]0-e\xff')]) + data[at + 1 :]):
            format_of(".txt", damaged)
            try:
                found = read(format, damaged)
            except InputError:
                continue
            assert {*found.edges["source"], *found.edges["target"]} <= set(found.nodes["id"])


@pytest.mark.parametrize("format", [*WRITERS, MATRIX])
@pytest.mark.parametrize("content", [b"", b" \n", b"\xef\xbb\xbf", b"\0\1\2", b"# nothing\n"])
def test_files_without_a_graph_are_refused(format, content):
    with pytest.raises(InputError):
        read(format, content)


@pytest.mark.parametrize(
    ("extension", "start", "format"),
    [
        (".xml", b'\xef\xbb\xbf<?xml version="1.0"?>\n<!-- <gexf> -->\n<graphml>', "GraphML"),
        (".xml", '<gexf version="1.3">'.encode("utf-16"), "GEXF"),
        (".gml", b"<graphml>", "GraphML"),
        (".gexf", b"damaged", "GEXF"),
        (".txt", b'Creator "Mark"\nVersion 1\ngraph\n[\n  node\n', "GML"),
        (".csv", b"% note\r\n*Network x\r\n*Vertices 3\r\n", "Pajek"),
        (".net", b"*Arcs\n1 2\n", "Pajek"),
        (".txt", b"%MatrixMarket matrix coordinate pattern symmetric\n", MATRIX),
        (".csv", b"a,b,{'weight': 1, 'c': 2}\n", EDGE_LIST),
        (".net", b"# note\na b\tc\t{}\n", EDGE_LIST),
        (".txt", b"New York Boston {}\n", EDGE_LIST),
        (".net", b"% sym\n1 2\n", None),
        (".mtx", b"% bip\n1 2\n", None),
        (".xml", b"<html><graphml>", None),
        (".txt", b"graph tree\ngraph [1]\n", None),
        (".csv", b"*vertices,b\n", None),
        (".csv", b"source,target,more\na,b,{}\n", None),
        (".csv", b"a,b,3,{}\n", None),
        (".csv", b'a,b,{"x": 1}\n', None),
        (".json", b'{"graph": {}, "meta": {}', None),
        (".json", b'{"id": "x", "graph": {}\n', None),
        (".csv", b"", None),
    ],
)
def test_formats_are_recognised(extension, start, format):
    assert format_of(extension, start) == format


def test_importing_loads_neither_library():
    code = "import sys, relax_producer.files.graph_formats; print({'networkx', 'scipy.io'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("folder", ["", 'yfiles.foldertype="group"', 'yfiles.foldertype="folder"'])
def test_graphml_nested_graphs(folder):
    inner = '<graph><node id="c"><data key="label">y</data></node><edge source="c" target="a"/></graph>'
    found = read("GraphML", graphml(f'<node id="a"/><node id="b"/><node id="g" {folder}>{inner}</node>'))
    assert found.nodes == {"id": ["a", "b", "g", "c"], "label": [None, None, None, "y"]}
    assert found.edges == {"source": ["c"], "target": ["a"]}


def test_graphml_defaults_gaps_and_clashes():
    keys = """<key id="n" for="all" attr.name="n" attr.type="int"><default>3</default></key>
        <key id="s" for="node" attr.name="id"><default/></key>
        <key id="s" for="edge" attr.name="source" attr.type="boolean"><default/></key>"""
    body = """<node id="01"><data key="n"/><data key="s">7</data><port name="p"/></node><node id="1"/>
        <edge id="e" source="1" target="01" weight="2"><data key="s"> True </data></edge>
        <edge id="e" source="1" target="01" directed="true"/><edge source="1" target="z"/>"""
    found = read("GraphML", graphml(body, keys))
    assert found.nodes == {"id": ["01", "1", "z"], "n": [None, 3, None], "id attribute": ["7", None, None]}
    assert found.edges == {
        "source": ["1", "1", "1"],
        "target": ["01", "01", "z"],
        "n": [3, 3, 3],
        "weight": ["2", None, None],
        "source attribute": [True, None, None],
    }
    assert found.directed


def test_a_yed_caption_does_not_replace_a_declared_label():
    shape = '<ShapeNode xmlns="http://www.yworks.com/xml/graphml"><NodeLabel>Ann</NodeLabel></ShapeNode>'
    key, drawn = '<key id="g" for="node" yfiles.type="nodegraphics"/>', f'<data key="g">{shape}</data>'
    assert read("GraphML", graphml(f'<node id="a">{drawn}</node>', key)).nodes == {"id": ["a"], "label": ["Ann"]}
    both = graphml(f'<node id="a"><data key="l">x</data>{drawn}</node>', key + '<key id="l" attr.name="label"/>')
    assert read("GraphML", both).nodes == {"id": ["a"], "name": ["Ann"], "label": ["x"]}


@pytest.mark.parametrize("version", ["1.1draft", "1.2draft", "1.2", "1.3"])
@pytest.mark.parametrize("host", ["gexf.net", "www.gexf.net"])
def test_gexf_versions(host, version):
    body = """<nodes><node id="1" label="1"/><node id="2" label="Bo"><viz:color hex="#ff0001"/>
        <nodes><node id="3"/></nodes></node></nodes><edges><edge id="0" source="1" target="2" type="mutual"/>
        <edge id="0" source="1" target="2" weight="2" kind="met"/></edges>"""
    found = read("GEXF", gexf(body, f"http://{host}/{version}"))
    assert found.nodes == {
        "id": ["1", "2", "3"],
        "label": [None, "Bo", None],
        "viz": [None, {"color": {"r": 255, "g": 0, "b": 1, "a": 1.0}}, None],
        "pid": [None, None, "2"],
    }
    assert found.edges == {"source": ["1", "1"], "target": ["2", "2"], "weight": [1.0, 2.0], "kind": [None, "met"]}
    assert not found.directed


@pytest.mark.parametrize(("title", "more"), [("age", {"name": ["Ann", None]}), ("name", {})])
def test_gexf_declared_attributes(title, more):
    body = f"""<attributes class="node"><attribute id="0" title="label" type="string"><default>x</default></attribute>
        </attributes><attributes class="node" mode="dynamic"><attribute id="1" title="{title}" type="short"/>
        </attributes><nodes><node id="a" label="Ann"/><node id="b"><attvalues><attvalue for="0" value="y"/>
        <attvalue for="1" value="4" end="2"/><attvalue for="1" value="5" start="2020-01-01"/></attvalues></node></nodes>
        """
    timed = [None, [[4, None, 2], [5, "2020-01-01", None]]]
    assert read("GEXF", gexf(body)).nodes == {"id": ["a", "b"], "label": ["x", "y"], title: timed, **more}


def test_gml_labels_are_ids_when_distinct():
    text = """graph [ # a 5" disk
        node [ id 1 label "Zoë" note "two\nlines # here" ] node [ id 2 label "[]" graphics [ x 1 ] ]
        edge [ source 2 target 1 value 1e-5 id 9 ] edge [ source 2 target 1 value 2 key "k" ] ]"""
    found = read("GML", text)
    assert found.nodes == {"id": ["Zoë", "[]"], "note": ["two\nlines # here", None], "graphics": [None, {"x": 1}]}
    assert found.edges == {"source": ["[]", "[]"], "target": ["Zoë", "Zoë"], "value": [1e-5, 2], "key": [None, "k"]}
    for found in (read("GML", text, "id"), read("GML", text.replace("[]", "Zoë"))):
        assert (found.nodes["id"], found.nodes["label"][0], found.edges["source"]) == ([1, 2], "Zoë", [2, 2])


@pytest.mark.parametrize(
    ("text", "edges", "directed"),
    [
        ("3\n*Arcs\n% note\n\n*Edges\n3 1\n3 1 2", [(3, 1, 1.0), (3, 1, 2.0)], False),
        ("3\n*Arcs\n1 2\n*Edges\n2 3", [(1, 2), (2, 3)], True),
        ("3\n*Arcslist\n1 2 3\n2\n*Edgeslist\n3 2", [(1, 2), (1, 3), (3, 2)], True),
        ('3\n*Arcs :1 "likes a lot"\n1 2\n*Arcs :2\n2 3', [(1, 2, "likes a lot"), (2, 3, "2")], True),
        ("3\n*Matrix\n0 .5 0\n0 0 0\n2 0 0", [(1, 2, 0.5), (3, 1, 2.0)], True),
        ("3\n*Matrix\n0 1 0\n1 0 0\n0 0 0", [(1, 2, 1.0)], False),
        ("3 1\n*Matrix\n0 4", [(1, 3, 4.0)], False),
        ("3\n*Edges\n1 2 3 [1-4]\n2 3 4 [5]", [(1, 2, "[1-4]", 3.0), (2, 3, "[5]", 4.0)], False),
    ],
)
def test_pajek_sections(text, edges, directed):
    found = read("Pajek", f"*Vertices {text}")
    assert found.nodes["id"] == [1, 2, 3]
    assert ([tuple(edge.values()) for edge in rows(found.edges)], found.directed) == (edges, directed)


def test_pajek_vertices():
    text = '*Vertices 3 2\r\n1 "a b" 0.1 0.2 0.5 ic Red\r\n3 c box tags [1]\r\n*Edges\r\n1 2'
    found = read("Pajek", text)
    assert [{name: value for name, value in node.items() if value} for node in rows(found.nodes)] == [
        {"id": "a b", "mode": 1, "x": 0.1, "y": 0.2, "z": 0.5, "ic": "Red"},
        {"id": "2", "mode": 1},
        {"id": "c", "mode": 2, "shape": "box", "tags": "[1]"},
    ]
    assert read("Pajek", "*Vertices 2\n1 a\n2 a\n*Edges", "id").nodes == {"id": [1, 2], "name": ["a", "a"]}


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize(("mirrored", "symmetry"), [(False, "general"), (True, "general"), (True, "symmetric")])
def test_what_scipy_writes_comes_back(dense, mirrored, symmetry):
    values = np.random.default_rng(3).integers(-9, 4, (12, 12)).clip(0) / 4
    values = values + values.T if mirrored else values
    file = io.BytesIO()
    scipy.io.mmwrite(file, values if dense else scipy.sparse.coo_array(values), symmetry=symmetry)
    found = read(MATRIX, file.getvalue())
    edges = [(*(sorted([a, b]) if mirrored else [a, b]), w) for a, b, w in zip(*found.edges.values(), strict=True)]
    expected = np.argwhere(np.triu(values) if mirrored else values)
    assert sorted(edges) == [(i + 1, j + 1, values[i, j]) for i, j in expected]
    assert (found.nodes, found.directed) == ({"id": list(range(1, 13))}, not mirrored)


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        (matrix("coordinate pattern symmetric\n% c\n3 3 2\n2 1\n2 1 ")[1:], {"source": [2, 2], "target": [1, 1]}),
        (matrix("coordinate pattern symmetric\n3 3 2\n2 1\n1 2\n"), {"source": [1], "target": [2]}),
        (matrix("coordinate integer general\n3 3 1\n1 2 2.7"), {"source": [1], "target": [2], "weight": [2.7]}),
        (matrix("coordinate pattern general\n3 3 0"), {"source": [], "target": []}),
    ],
)
def test_loosely_written_matrices(text, edges):
    assert read(MATRIX, text).edges == edges


@pytest.mark.parametrize("delimiter", [" ", ",", "\t", ", "])
def test_edge_lists_keep_hashes_and_numpy_values(delimiter):
    graph = nx.Graph([("#a", "b", {"weight": np.float64(0.5), "source": (1, np.True_, -np.inf)}), ("b", "01", {})])
    found = read(EDGE_LIST, b"# x y {}\n" + written(nx.write_edgelist, graph, delimiter=delimiter))
    assert found.nodes == {"id": ["#a", "b", "01"]}
    assert found.edges == {
        "source": ["#a", "b"],
        "target": ["b", "01"],
        "weight": [0.5, None],
        "source attribute": [[1, True, -np.inf], None],
    }


@pytest.mark.parametrize(
    ("format", "text", "cause"),
    [
        ("GraphML", "<graphml><graph/><graph/></graphml>", "2 graphs"),
        ("GraphML", graphml('<node id="g"><graph><hyperedge/></graph></node>'), "hyperedges"),
        ("GraphML", graphml('<node id="g"><locator/></node>'), "locator"),
        ("GraphML", graphml('<node id="a"/><node id="a"/>'), "several nodes have the id 'a'"),
        ("GraphML", graphml("<node/>"), "no id"),
        ("GraphML", graphml('<edge source="a"/>'), "no target"),
        ("GraphML", graphml('<node id="a"><data key="k">1</data><data key="k">2</data></node>'), "two values of 'k'"),
        ("GraphML", graphml('<node id="a"><data key="k">x</data></node>', '<key id="k" attr.type="int"/>'), "'k' is"),
        ("GraphML", gexf(""), "root element is <gexf>"),
        ("GEXF", gexf('<nodes><node id="a"><attvalues><attvalue for="9"/></attvalues></node></nodes>'), "for=9"),
        ("GEXF", gexf('<edges><edge source="a" target="b" weight="1,5"/></edges>'), "holds '1,5'"),
        ("GML", "graph [ node [ id 1 ] ] graph [ ]", "2 graphs"),
        ("GML", 'graph [ node [ id 1 label "a" ] node [ id 1 label "b" ] ]', "several nodes have the id 1"),
        ("GML", "graph [ node [ id 1 ] edge [ source 1 target 2 ] ]", "target of edge 1"),
        ("GML", "graph [ node [ id 1 ]", "EOF"),
        ("GML", "graph [ " + "a [ " * 5000, "nested too deeply"),
        ("Pajek", "*Vertices 2\n1 a\n2 a\n*Edges", "2 vertices are named 'a'"),
        ("Pajek", "*Vertices 2\n1 a", "cut short"),
        ("Pajek", '*Vertices 2\n1 "a b\n*Edges', "line 2 has a quote"),
        ("Pajek", "*Vertices 2\n*Edges\n1 3", "line 3 names vertex 3"),
        ("Pajek", "*Vertices 2\n*Edges\n1 2 1,5", "'1,5' in place of a weight"),
        ("Pajek", "*Vertices 2\n*Edges\n1 2 1 2", "not pairs"),
        ("Pajek", "*Vertices 2\n*Matrix\n0 1 1", "3 values, not 2 × 2"),
        ("Pajek", "*Vertices 2\n*Edges\n*Network b", "second network"),
        ("Pajek", "*Vertices 2\n*Edges\n*Partition p", r"\*Partition section"),
        ("Pajek", "*Vertices 99999999999\n*Edges", "limit"),
        (MATRIX, matrix("coordinate real general\n2 3 0"), "not square"),
        (MATRIX, matrix("coordinate complex general\n2 2 0"), "complex"),
        (MATRIX, matrix("coordinate real skew-symmetric\n2 2 0"), "skew-symmetric"),
        (MATRIX, matrix("coordinate real general\n99999999999 99999999999 0"), "limit"),
        (MATRIX, matrix("coordinate real general\n2 2 1\n1 2 2,7"), "line 3, '1 2 2,7'"),
        (MATRIX, matrix("coordinate real general\n2 2 1\n1 2 3e"), "line 3"),
        (MATRIX, matrix("coordinate pattern general\n2 2 1\n1 2 5"), "pattern matrix"),
        (MATRIX, matrix("coordinate pattern general\n% c\n2 2 1\n0 1"), "Line 4: Row index"),
        (MATRIX, matrix("coordinate real symmetric\n2 2 2\n1 2 5\n2 1 6"), "triangles differ"),
        (MATRIX, matrix("array real symmetric\n2 2\n1\n2\n"), "cut short"),
        (MATRIX, matrix("array real general\n0 0\n"), "no nodes"),
        (EDGE_LIST, "a b {}\nNew York b {}", "line 2 is not two nodes"),
        (EDGE_LIST, "a b {'weight': 1", "line 1 does not end in a dictionary"),
        (EDGE_LIST, "a b {'on': datetime.date(2020, 1, 1)}", "plain values"),
    ],
    ids=lambda value: value[-40:],
)
def test_refusals_name_the_cause(format, text, cause):
    with pytest.raises(InputError, match=cause):
        read(format, text)
