"""What nx.write_edgelist writes: a b {'weight': 1}. Its reader would cut lines at any # and fail on NumPy's values."""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from relax_core.errors import InputError
from relax_producer.files.graph_formats.graph_data import GraphData, Row, from_rows, joined, plain

_LINE = re.compile(r"(.*?[ ,\t])(\{(?:\}|'.*))")
_CONSTANTS = {"nan": float("nan"), "inf": float("inf"), "np.True_": True, "np.False_": False}


class _Line(NamedTuple):
    number: int
    ends: list[str]
    delimiter: str
    attributes: str


def starts(text: str) -> bool:
    """Names with spaces count, so that they are refused here and not taken for columns of a table."""
    first = next(_lines(text), None)
    if first is None or text.lstrip().startswith(('{"', "[{")):  # JSON's lines may end in {} too.
        return False
    return len(first.ends) == 2 or (len(first.ends) > 2 and first.delimiter == " ")


def read(text: str) -> GraphData:
    edges = []
    with warnings.catch_warnings(action="ignore"):  # Python's parser warns of unknown escapes.
        for number, ends, _, attributes in _lines(text):
            if len(ends) != 2 or not all(ends):
                raise InputError(
                    f"line {number} is not two nodes and a dictionary. "
                    "If names hold spaces or commas, write the file with tabs as the delimiter."
                )
            edges.append(joined({"source": ends[0], "target": ends[1]}, _attributes(attributes, number)))
    # The file does not say whether its graph was directed, and networkx reads it as undirected.
    return from_rows([], edges, directed=[False])


def _lines(text: str) -> Iterator[_Line]:
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        match = _LINE.fullmatch(line)
        # "#tag b {}" is an edge: the writer quotes nothing, and writes no comments.
        if not line or (line[0] == "#" and (not match or line.startswith("# "))):
            continue
        if not match:
            yield _Line(number, [], "", "")
            continue
        head = match[1].rstrip(" ")
        delimiter = head[-1] if head[-1] in ",\t" else " "
        ends = re.split(" +", head) if delimiter == " " else [end.strip(" ") for end in head[:-1].split(delimiter)]
        yield _Line(number, ends, delimiter, match[2])


def _attributes(text: str, number: int) -> Row:
    if text == "{}":
        return {}
    try:
        values = ast.literal_eval(_Literals().visit(ast.parse(text, mode="eval")))
        return {str(name): plain(value) for name, value in values.items()}
    except (SyntaxError, ValueError, TypeError, AttributeError, MemoryError) as error:
        raise InputError(f"line {number} does not end in a dictionary of plain values. Correct it.") from error


class _Literals(ast.NodeTransformer):
    """Turns np.float64(0.5), nan and the like into the plain values that they stand for."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        scalar = re.fullmatch(r"np\.(?:(?:float|u?int)\d+|str_)", ast.unparse(node.func)) and len(node.args) == 1
        return self.visit(node.args[0]) if scalar else node

    def visit_Name(self, node: ast.expr) -> ast.AST:
        name = ast.unparse(node)
        return ast.Constant(_CONSTANTS[name]) if name in _CONSTANTS else node

    visit_Attribute = visit_Name
