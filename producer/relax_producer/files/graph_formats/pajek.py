"""Pajek. It is parsed here: networkx reads every section after the first list of edges as more edges."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from relax_core.errors import InputError
from relax_producer.files.graph_formats.graph_data import GraphData, Row, check_size, fill_weights, from_rows, joined

_WORD = re.compile(r'"(.*?)"(?![^ \t])|([^ \t]+)')
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
_SHAPES = {"ellipse", "box", "diamond", "triangle", "cross", "empty", "house", "man", "woman"}
_EDGE_SECTIONS = {"*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix"}


class _Line(NamedTuple):
    number: int
    words: list[str]

    def error(self, cause: str) -> InputError:
        return InputError(f"line {self.number} {cause}. Correct it.")

    def integers(self, words: list[str]) -> list[int]:
        if wrong := [word for word in words if not word.isdecimal()]:
            raise self.error(f"has {wrong[0]!r:.80} in place of a vertex number")
        return [int(word) for word in words]

    def pairs(self, words: list[str]) -> Row:
        pairs = dict(zip(words[::2], words[1::2], strict=False))
        if 2 * len(pairs) != len(words):
            raise self.error("has attributes that are not pairs of a distinct name and a value")
        return pairs


def read(text: str, numbered: bool) -> GraphData:
    (head, lines), *sections = _sections(text)
    if len(head.words) not in (2, 3):
        raise head.error("does not give the number of vertices")
    count, first_mode = (*head.integers(head.words[1:]), 0)[:2]
    check_size(count, node_bytes=500)
    if first_mode > count:
        raise head.error("has more vertices in the first mode than in all")
    vertices = _vertices(lines, count)
    numbered = numbered or not any(name for name, _ in vertices.values())
    ids = {number: number if numbered else name or str(number) for number, (name, _) in vertices.items()}
    name, times = Counter(ids.values()).most_common(1)[0]
    if times > 1:
        raise InputError(f"{times} vertices are named {name!r:.80}. Rename them, or take the ids from 'id'.")
    nodes = []
    for number, (name, attributes) in vertices.items():
        own: Row = {"id": ids[number]} | ({"name": name} if numbered and name else {})
        nodes.append(joined(own | ({"mode": 1 + (number > first_mode)} if first_mode else {}), attributes))
    edges, directed = [], []
    for head, lines in sections:
        kind, title = head.words[0].lower(), " ".join(head.words[1:])
        relation = re.fullmatch(r": ?(\d+) ?(.*)", title)
        if title and not relation and not title.isdecimal():
            raise head.error(f'has {title!r:.80} in place of a relation such as :1 "name"')
        if kind == "*matrix":
            found, one_way = _matrix(head, lines, sorted(ids), first_mode)
        else:
            found, one_way = list(_edges(lines, kind.endswith("list"))), kind.startswith("*arcs")
        directed += [one_way] * len(found)
        for line, source, target, attributes in found:
            if source not in ids or target not in ids:
                raise line.error(f"names vertex {target if source in ids else source}, which is not among the {count}")
            own = {"source": ids[source], "target": ids[target]}
            edges.append(joined(own | ({"relation": relation[2] or relation[1]} if relation else {}), attributes))
    fill_weights(edges)
    return from_rows(nodes, edges, directed)


def _sections(text: str) -> list[tuple[_Line, list[_Line]]]:
    """Each heading with its lines: the vertices, then at least one section of edges."""
    sections: list[tuple[_Line, list[_Line]]] = []
    for number, content in enumerate(map(str.strip, text.split("\n")), 1):
        if not content or content[0] in "%#" or (not sections and content.lower().startswith("*network")):
            continue
        words = _WORD.findall(content)
        line = _Line(number, [quoted or bare for quoted, bare in words])
        kind = line.words[0].lower()
        if any(bare.startswith('"') for _, bare in words):
            raise line.error("has a quote that is not closed")
        if sections and kind in ("*network", "*vertices"):
            raise InputError(f"a second network starts at line {number}. Save one network in each file.")
        if kind.startswith("*") and kind not in {"*vertices", *_EDGE_SECTIONS}:
            raise InputError(f"its {line.words[0]:.80} section is not read. Save the network alone, as a .net file.")
        if not sections and kind != "*vertices":
            raise line.error("comes before *Vertices")
        if kind.startswith("*"):
            sections.append((line, []))
        else:
            sections[-1][1].append(line)
    if len(sections) < 2:
        raise InputError("it has no *Edges, *Arcs or *Matrix section, so it may be cut short. Export it again.")
    return sections


def _vertices(lines: list[_Line], count: int) -> dict[int, tuple[str, Row]]:
    """Names and attributes by number. A line is: number [name [x y [z]] [shape] [key value]... [times]]."""
    vertices: dict[int, tuple[str, Row]] = {}
    for line in lines:
        [number], rest = line.integers(line.words[:1]), line.words[2:]
        # networkx writes a node's own id as its number, so a full list may be numbered in any way.
        if number in vertices or (len(lines) != count and not 1 <= number <= count):
            raise line.error(f"has vertex {number}, which is listed twice or is not among the {count}")
        own: Row = {}
        for axis in "xyz":
            if rest and _NUMBER.fullmatch(rest[0]):
                own[axis] = float(rest.pop(0))
        own |= _times(rest)
        if rest and (len(rest) % 2 or rest[0] in _SHAPES):
            own["shape"] = rest.pop(0)
        vertices[number] = "".join(line.words[1:2]), joined(own, line.pairs(rest))
    return vertices if len(lines) == count else {n: vertices.get(n, ("", {})) for n in range(1, count + 1)}


def _edges(lines: list[_Line], lists: bool) -> Iterator[tuple[_Line, int, int, Row]]:
    """A line is: source target [weight] [key value]... [times]. In a list it is a source and all its targets."""
    for line in lines:
        source, *targets = line.integers(line.words if lists else line.words[:2])
        rest = [] if lists else line.words[2:]
        if not lists and not targets:
            raise line.error("has an edge with one end")
        own = _times(rest)
        if rest and _NUMBER.fullmatch(rest[0]):
            own["weight"] = float(rest.pop(0))
        elif len(rest) % 2:
            raise line.error(f"has {rest[0]!r:.80} in place of a weight")
        yield from ((line, source, target, joined(own, line.pairs(rest))) for target in targets)


def _times(words: list[str]) -> Row:
    """Takes a closing time interval, such as [1-5,7], off the words. One after a key is that key's value."""
    closing = words and re.fullmatch(r"\[[\d,*-]+\]", words[-1])
    if closing and (len(words) % 2 != (words[0] in _SHAPES or bool(_NUMBER.fullmatch(words[0])))):
        return {"time": words.pop()}
    return {}


def _matrix(
    head: _Line, lines: list[_Line], numbers: list[int], first_mode: int
) -> tuple[list[tuple[_Line, int, int, Row]], bool]:
    """The edges, and whether they are directed. A two-mode matrix has a row for each vertex of the first mode."""
    rows, columns = numbers[: first_mode or None], numbers[first_mode:]
    cells = [float(word) for line in lines for word in line.words]
    if len(cells) != len(rows) * len(columns):
        raise head.error(f"starts a *Matrix of {len(cells):,} values, not {len(rows)} × {len(columns)}")
    matrix = np.reshape(cells, (len(rows), len(columns)))
    symmetric = not first_mode and np.array_equal(matrix, matrix.T)
    found = np.argwhere(np.triu(matrix) if symmetric else matrix)
    edges = [(head, rows[i], columns[j], {"weight": float(matrix[i, j])}) for i, j in found]
    return edges, not (symmetric or first_mode)
