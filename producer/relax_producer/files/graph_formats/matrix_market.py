"""Matrix Market, through SciPy. Every line is checked first: mmread reads 2,7 as 2, and crashes on some damage."""

import io
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relax_core.errors import InputError
from relax_producer.files.graph_formats.graph_data import Columns, GraphData, check_size

_HEADER = (
    r"(?i)\s*%+ *MatrixMarket[ \t]+matrix[ \t]+(coordinate|array)[ \t]+(real|double|integer|unsigned-integer|pattern"
    r"|complex)[ \t]+(general|symmetric|skew-symmetric|hermitian)[ \t]*\n(?:\s|%.*)*+"
    r"(\d+)[ \t]+(\d+)(?:[ \t]+(\d+))?[ \t]*\n"
)
_ENDS = r"\d++[ \t]++\d++"
_VALUE = r"-?+(?:(?:\d++\.?+\d*+|\.\d++)(?:[eE][+-]?+\d++)?+|(?i:nan|inf(?:inity)?))"


def read(text: str) -> GraphData:
    from scipy.io import mmread

    text += "\n"
    header = re.match(_HEADER, text, re.ASCII)
    if not header or (header[1].lower() == "array") != (header[6] is None):
        raise ValueError("it does not start with a %%MatrixMarket matrix line and a line of sizes")
    layout, field, symmetry = (word.lower() for word in header.group(1, 2, 3))
    count, dense, weighted = int(header[4]), layout == "array", field != "pattern"
    if field == "complex" or symmetry == "skew-symmetric":
        what = field if field == "complex" else symmetry
        raise InputError(f"the matrix is {what}, so its values are not edge weights. Save their absolute values.")
    if count != int(header[5]):
        raise InputError(
            f"the matrix is not square ({count:,} × {int(header[5]):,}), so its rows and columns are not the same "
            "nodes. Give it as an edge list."
        )
    general = symmetry == "general"
    entries = (count * count if general else count * (count + 1) // 2) if dense else int(header[6])
    check_size(count, entries)
    entry = _VALUE if dense else rf"{_ENDS}[ \t]++{_VALUE}" if weighted else _ENDS
    body = text[header.end() :]
    if fault := re.search(rf"\n(?![ \t]*+(?:{entry})?+[ \t]*+(?:\n|\Z))(.*)", text[header.end() - 1 :], re.ASCII):
        line = text.count("\n", 0, header.end() + fault.start()) + 1
        raise ValueError(f"line {line}, {fault[1]!r:.60}, is no entry of a {layout} {field} matrix")
    # mmread allocates what the header promises, and fills a short symmetric array with zeros.
    if entries > (len(body.split()) if dense else body.count("\n")):
        raise ValueError(f"it is cut short: its header promises {entries:,} entries")
    # As real, no fraction is cut off. As general, no entry is mirrored.
    kind = f"{layout} {'real' if weighted else field} {'symmetric' if dense and not general else 'general'}"
    padding = "%\n" * (header[0].count("\n") - 2)  # Keeps the line numbers in mmread's messages.
    sizes = f"{count} {count}" if dense else f"{count} {count} {entries}"
    matrix = mmread(io.BytesIO(f"%%MatrixMarket matrix {kind}\n{padding}{sizes}\n{body}".encode()))
    rows, columns = np.nonzero(matrix) if dense else (matrix.row, matrix.col)
    rows, columns, values = (
        rows.astype(np.int64),
        columns.astype(np.int64),
        matrix[rows, columns] if dense else matrix.data,
    )
    forward, back = rows * count + columns, columns * count + rows
    mirrored = _mirrored(forward, back, values)
    if mirrored:
        rows, columns, values = (array[rows <= columns] for array in (rows, columns, values))
    elif not general and np.isin(forward[rows < columns], back[rows > columns]).any():
        raise InputError("the matrix is declared symmetric, but its two triangles differ. Declare it general.")
    edges: Columns = {"source": rows + 1, "target": columns + 1} | ({"weight": values} if weighted else {})
    return GraphData({"id": np.arange(1, count + 1)}, edges, general and not mirrored)


def _mirrored(forward: NDArray[Any], back: NDArray[Any], values: NDArray[Any]) -> bool:
    """Whether the entries, by their positions in the matrix and in its transpose, are the same in both."""
    if not np.array_equal(np.sort(forward), np.sort(back)):
        return False
    return np.array_equal(values[np.lexsort((values, forward))], values[np.lexsort((values, back))], equal_nan=True)
