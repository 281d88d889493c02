"""A task from a graph in Python's own types, and its result as a frame."""

import dataclasses
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import polars as pl
from numpy.typing import ArrayLike

from relax_core.errors import InputError
from relax_core.ingest.frames.cells import text_of, tidy
from relax_core.ingest.normalise import normalise
from relax_core.ingest.values.reading import Reading
from relax_core.task.result import ResultArrays
from relax_core.task.schema import Header
from relax_core.task.task import TaskArrays
from relax_producer.common.frames import DataFrame, is_pandas, own_columns
from relax_producer.common.keywords import GraphKeywords, split
from relax_producer.common.tasks import logged
from relax_producer.objects.edges import Edges, SparseMatrix, distinct_values, listed, read_edges
from relax_producer.objects.nodes import Argument, Matcher

if TYPE_CHECKING:
    import pandas as pd

Known = Mapping[Any, Any] | DataFrame | Sequence[Any] | ArrayLike | str


class Graph:
    """A graph in your own types. Its `task` can be labelled or submitted, and `frame` reads the result.

    edges:    a NetworkX graph, a SciPy sparse matrix, or a pandas or polars frame with a row for each edge.
    known:    a mapping or pandas Series from node to label; a frame of id and label; a sequence in the
              order of the nodes, with None, NaN or -1 for unknown; or the name of a node attribute.
    features: the nodes' columns: a frame, or a dense or sparse matrix in the order of the nodes.
    priors:   a frame with a column for each label, or an array of (nodes, classes), as from `predict_proba`.
    classes:  the label of each column of such an array, as from `classes_`.
    nodes:    the ids, in order. Needed to match a sequence or a matrix with a frame of edges.
    """

    task: TaskArrays
    reading: Reading  # how the arguments were read

    def __init__(
        self,
        edges: Edges,
        known: Known | None = None,
        *,
        features: DataFrame | SparseMatrix | ArrayLike | None = None,
        priors: DataFrame | ArrayLike | None = None,
        classes: Iterable[Hashable] | None = None,
        nodes: Iterable[Hashable] | None = None,
        **keywords: Unpack[GraphKeywords],
    ) -> None:
        if (chosen := keywords.get("labels")) is not None:
            keywords["labels"] = listed(chosen)
        layout, keys = split(keywords, GraphKeywords.__annotations__)
        graph, order = read_edges(edges, None if nodes is None else listed(nodes))
        if isinstance(known, str):
            layout, known = dataclasses.replace(layout, label_column=known), None
        if known is not None and graph.nodes is not None:
            graph.nodes.labelled = False

        matcher, classes = Matcher(order, layout), None if classes is None else listed(classes)
        labels = [*(keywords.get("labels") or ()), *(classes or ())]
        tables = [
            *([] if known is None else [matcher.known(known, list(map(text_of, labels)))]),
            *([] if features is None else [matcher.features(features)]),
            *([] if priors is None else [matcher.priors(priors, classes)]),
        ]
        found = normalise(
            graph._replace(nodes_first=True), [table.frame for table in tables], layout, Header.parse(keys)
        )
        self.task, self.reading = found.only(), found.reading
        logged().read("the graph", self.reading)
        self._edges, self._order, self._tables = edges, order or [], tables
        self._labels = _by_text([*labels, keywords.get("rank")], *self._label_columns())

    def frame(self, result: ResultArrays) -> "pl.DataFrame | pd.DataFrame":
        """The result with your own ids and labels: a pandas frame if the edges were one, else a polars frame."""
        table = result.frame()
        ids = _by_text(self._order, *self._end_columns(), *(given.ids for given in self._tables), distinct=False)
        nodes = [ids.get(name, name) for name in table["node"]]
        labels = [self._labels.get(name, name) for name in table["label"]]
        if not is_pandas(self._edges):
            return table.with_columns(_series("node", nodes), _series("label", labels))
        import pandas as pd

        columns = {column.name: column.to_numpy() for column in table.get_columns()[2:]}
        return pd.DataFrame(
            {"node": pd.Series(nodes), "label": pd.Series(labels, dtype=object).convert_dtypes(), **columns}
        )

    def _end_columns(self) -> list[Any]:
        edges: Any = self._edges
        if hasattr(edges, "is_multigraph"):
            return [list(edges)]
        roles, headers = self.reading.frames[0].roles, list(map(str, getattr(edges, "columns", ())))
        ends = [roles[role] for role in ("source", "target") if headers and role in roles]
        return [own_columns(edges)[headers.index(header)] for header in ends]

    def _label_columns(self) -> Iterable[Any]:
        edges: Any = self._edges
        readings = {reading.name: reading for reading in self.reading.frames}
        if hasattr(edges, "is_multigraph") and (attribute := readings["nodes"].roles.get("label")):
            yield [label for _, label in edges.nodes(data=attribute) if isinstance(label, Hashable)]
        for given in self._tables:
            yield _own_labels(given, readings[given.frame.name].roles.get("label"))


def _own_labels(given: Argument, header: str | None) -> Any:
    if given.frame.priors:
        return given.labels
    return () if header is None else given.labels[given.frame.headers.index(header)]


def _by_text(*columns: Any, distinct: bool = True) -> dict[str | None, Hashable]:
    """The user's own value for each name. `distinct`: two values that are spelt alike are a fault."""
    found: dict[str | None, Hashable] = {}
    for column in columns:
        for name, value in distinct_values(column):
            if (first := found.setdefault(tidy(name), value)) != value and distinct and type(first) is not type(value):
                raise InputError(f"the labels {first!r} and {value!r} are the same as text. Use one type.")
    return found


def _series(name: str, values: list[Any]) -> pl.Series:
    kinds = {type(value) for value in values if value is not None}
    plain = len(kinds) <= 1 and not kinds & {tuple, frozenset}
    return pl.Series(name, values, dtype=None if plain else pl.Object)
