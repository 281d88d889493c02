"""A task from a NetworkX graph, a SciPy sparse matrix, or a pandas or polars frame; and its result as a frame."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.model import arrays
from relax_core.model.arrays import NONE, Array
from relax_core.model.assemble import Categories, EdgeRows, NodeRows, assemble, refuse_display_names
from relax_core.model.result import ResultArrays
from relax_core.model.schema import Header, Options, checked_name
from relax_producer.files.columns import Column
from relax_producer.files.interning import in_order_of_use, interned


class Graph:
    """A graph in your own types. Its `task` can be labelled or submitted, and `frame` reads the result.

    edges:    a NetworkX graph, a SciPy sparse matrix, or a pandas or polars frame with a row for each edge.
    known:    a mapping or pandas Series from node to label; a frame of id and label; a sequence in the
              order of the nodes, with None, NaN or -1 for unknown; or the name of a node attribute.
    priors:   an array of (nodes, classes) in the order of the nodes, as from `predict_proba`.
    classes:  the label of each column of priors, as from `classes_`.
    nodes:    the ids, in order. Needed to match a sequence or priors with a frame of edges.
    source, target, weight, relation: the columns or attributes, if not so named.
    Other keywords are the keys of a task or of its options: kb, id, labels, method, rank and so on.
    """

    def __init__(
        self,
        edges: Any,
        known: Any = None,
        *,
        priors: Any = None,
        classes: Iterable[Hashable] | None = None,
        nodes: Iterable[Hashable] | None = None,
        source: str | None = None,
        target: str | None = None,
        weight: str | None = None,
        relation: str | None = None,
        **keys: Any,
    ) -> None:
        self._pandas = type(edges).__module__.startswith("pandas")
        self._at: dict[Hashable, int] = {}
        self._labels: dict[str, Hashable] = {}
        if nodes is not None and len(self._number(listed := _listed(nodes))) != len(self._at):
            raise InputError(f"nodes lists {next(n for k, n in enumerate(listed) if self._at[n] != k)!r} twice.")
        ordered = None if nodes is None else len(self._at)
        if hasattr(edges, "is_multigraph"):
            rows = self._networkx(edges, weight, relation)
        elif hasattr(edges, "tocoo"):
            rows = self._matrix(edges)
        elif hasattr(edges, "columns"):
            rows, ordered = self._table(edges, source, target, weight, relation), ordered or 0
        else:
            raise InputError(f"a {type(edges).__name__} is not a NetworkX graph, a sparse matrix or a frame of edges.")
        ordered = len(self._at) if ordered is None else ordered

        for key in ("labels", "rank"):
            if keys.get(key) is not None:
                keys[key] = (
                    [self._label(each) for each in _listed(keys[key])] if key == "labels" else self._label(keys[key])
                )
        names = [] if classes is None else [self._label(each) for each in _listed(classes)]
        given = self._known(edges, known, ordered, closed=nodes is not None)
        label = Categories.of([given.get(node) for node in range(len(self._at))])
        if known is None and keys.get("labels") is None:
            refuse_display_names(label, len(self._at), "known=")
        for key in keys.keys() - (valid := {*Header.model_fields, *Options.model_fields}):
            raise InputError(f"unknown keyword {key!r}. Besides those of Graph, there are: {', '.join(sorted(valid))}.")
        options = {key: keys.pop(key) for key in list(keys) if key in Options.model_fields}
        header = Header.parse(keys, {"options": options} if options else None)
        node_rows = NodeRows(np.arange(len(self._at)), label, self._priors(priors, names, ordered))
        self.task = assemble(header, self._ids(), node_rows, rows)

    def frame(self, result: ResultArrays) -> Any:
        """The result with your own ids and labels: a pandas frame if the edges were one, else a polars frame."""
        table, values = result.frame(), list(self._at)
        nodes = [values[k] for k in arrays.locate(table["node"], self.task.ids.gather(self.task.order)).tolist()]
        labels = [self._labels.get(name, name) for name in table["label"]]
        if not self._pandas:
            return table.with_columns(_series("node", nodes), _series("label", labels))
        import pandas as pd

        columns = {column.name: column.to_numpy() for column in table.get_columns()[2:]}
        return pd.DataFrame(
            {"node": pd.Series(nodes), "label": pd.Series(labels, dtype=object).convert_dtypes(), **columns}
        )

    def _number(self, nodes: Iterable[Hashable]) -> Array:
        return np.array([self._at.setdefault(node, len(self._at)) for node in nodes], np.int32)

    def _label(self, value: Hashable) -> str:
        name = _text(value, "a label")
        if self._labels.setdefault(name, value) != value:
            raise InputError(f"the labels {self._labels[name]!r} and {value!r} are the same as text. Use one type.")
        return name

    def _ids(self) -> pl.Series:
        ids = arrays.text_column([_text(node, "a node's id") for node in self._at])
        if ids.n_unique() < len(ids):
            twins = [repr(node) for node, twice in zip(self._at, ids.is_duplicated(), strict=True) if twice]
            raise InputError(f"the ids {', '.join(twins[:4])} are the same as text. Use one type for ids.")
        return ids

    def _networkx(self, graph: Any, weight: str | None, relation: str | None) -> EdgeRows:
        self._number(graph)
        edges = list(graph.edges(data=True))
        for name in (weight, relation):
            if name and edges and not any(name in data for _, _, data in edges):
                raise InputError(f"no edge has the attribute {name!r}.")
        ends = (self._number(edge[end] for edge in edges) for end in (0, 1))
        names = [data.get(relation or "relation") for _, _, data in edges]
        relations = Categories.of([None if _missing(name) else _text(name, "a relation") for name in names])
        return EdgeRows(
            next(ends),
            next(ends),
            _floats([data.get(weight or "weight", 1) for _, _, data in edges], "weights"),
            relations,
        )

    def _matrix(self, matrix: Any) -> EdgeRows:
        size = matrix.shape[0]
        if matrix.shape != (size, size) or len(self._at) not in (0, size):
            raise InputError(f"the matrix has the shape {matrix.shape}. It needs a row and a column for each node.")
        if not self._at:
            self._number(range(size))
        entries = matrix.tocoo()
        # A symmetric matrix lists each edge twice.
        kept = entries.row < entries.col if (matrix != matrix.T).nnz == 0 else slice(None)
        return EdgeRows(entries.row[kept], entries.col[kept], _floats(entries.data[kept], "weights"))

    def _table(
        self, frame: Any, source: str | None, target: str | None, weight: str | None, relation: str | None
    ) -> EdgeRows:
        values, ends = _distinct([_column(frame, "source", source, True), _column(frame, "target", target, True)])
        if any((end == NONE).any() for end in ends):
            raise InputError(
                f"edge {int((np.minimum(*ends) == NONE).argmax()) + 1} lacks its source or target. Drop it."
            )
        order, _, *ends = in_order_of_use(np.empty(0, np.int32), ends[0], ends[1])
        at = self._number(values[k] for k in order.tolist())
        weights, relations = _column(frame, "weight", weight), _column(frame, "relation", relation)
        if relations is not None:
            names, [codes] = _distinct([relations])
            relations = Categories([_text(name, "a relation") for name in names], codes)
        if weights is not None:
            weights = np.nan_to_num(_floats(weights, "weights"), nan=1, posinf=np.inf, neginf=-np.inf)
        return EdgeRows(at[ends[0]], at[ends[1]], weights, relations)

    def _known(self, edges: Any, known: Any, ordered: int, closed: bool) -> dict[int, str]:
        if known is None or isinstance(known, str):
            pairs = list(edges.nodes(data=known or "label")) if hasattr(edges, "is_multigraph") else []
            if known and all(label is None for _, label in pairs):
                raise InputError(f"no node has the attribute {known!r}.")
        elif hasattr(known, "columns"):
            pairs = list(zip(*(_listed(_column(known, role, None, True)) for role in ("id", "label")), strict=True))
        elif hasattr(known, "items"):
            pairs = list(known.items())
        else:
            values = _listed(known)
            _check_length("known", len(values), ordered)
            pairs = [
                (n, v) for n, v in zip(self._at, values, strict=False) if _missing(v) or v != -1 or "-1" in self._labels
            ]
        strangers = [node for node, _ in pairs if node not in self._at]
        if strangers and self._at and (closed or len(strangers) == len(pairs)):
            one, other = strangers[0], next(iter(self._at))
            raise InputError(
                f"known names the {type(one).__name__} {one!r}, which is not a node like the {type(other).__name__} "
                f"{other!r}. A Series is read by its index; to go by position, pass a list."
            )
        given: dict[int, str] = {}
        for at, (node, label) in zip(self._number(node for node, _ in pairs).tolist(), pairs, strict=True):
            if not _missing(label) and given.setdefault(at, name := self._label(label)) != name:
                raise InputError(f"node {node!r} is listed twice with different labels. Keep one.")
        return given

    def _priors(self, priors: Any, classes: list[str], ordered: int) -> Mapping[str, Array]:
        if priors is None:
            return {}
        rows = _floats(priors, "priors")
        if rows.ndim != 2 or rows.shape[1] != len(set(classes)):
            raise InputError(f"priors has the shape {rows.shape}, so classes must name each of its columns once.")
        _check_length("priors", len(rows), ordered)
        return {name: np.append(rows[:, k], np.full(len(self._at) - ordered, np.nan)) for k, name in enumerate(classes)}


def _check_length(what: str, length: int, nodes: int) -> None:
    if length != nodes:
        fix = f"there are {nodes:,} nodes" if nodes else "a frame of edges gives nodes no order. Pass nodes= too"
        raise InputError(f"{what} has {length:,} rows, and {fix}.")


def _listed(values: Any) -> list[Any]:
    """With Python's own numbers in place of NumPy's."""
    return list(values.tolist() if hasattr(values, "tolist") else values)


def _missing(value: object) -> bool:
    return value is None or type(value).__name__ == "NAType" or value != value


def _text(value: object, what: str) -> str:
    if _missing(value):
        raise InputError(f"{what} is missing ({value!r}).")
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # pandas makes floats of whole numbers that have gaps.
    return checked_name(str(value).lower() if isinstance(value, bool | np.bool_) else str(value), what)


def _floats(values: Any, what: str) -> Array:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the {what} must be numbers ({error}).") from error


def _column(frame: Any, role: str, given: str | None, needed: bool = False) -> Any:
    headers = [str(name) for name in frame.columns]
    at = Column(role, None if given is None else str(given)).find(headers)
    if at is None and (needed or given is not None):
        fix = "Rename it" if role in ("id", "label") else f"Name it with {role}="
        raise InputError(f"the frame has no column {given or role!r}; it has {', '.join(headers):.300}. {fix}.")
    return None if at is None else frame[frame.columns[at]]


def _distinct(columns: Sequence[Any]) -> tuple[list[Any], list[Array]]:
    if isinstance(columns[0], pl.Series):
        if len({column.dtype for column in columns}) > 1:
            raise InputError(f"source is {columns[0].dtype} and target is {columns[1].dtype}. Cast them to one type.")
        values, codes = interned(columns)
        return values.to_list(), codes
    import pandas as pd

    numbers, found = pd.factorize(pd.concat(columns, ignore_index=True))
    return _listed(found), np.split(numbers, len(columns))


def _series(name: str, values: list[Any]) -> pl.Series:
    kinds = {type(value) for value in values if value is not None}
    return pl.Series(name, values, dtype=pl.Object if len(kinds) > 1 or kinds & {tuple, frozenset} else None)
