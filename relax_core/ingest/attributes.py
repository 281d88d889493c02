"""Frames from nodes and edges that have attributes: the JSON form of a task, and the graph formats."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.ingest.frames.cells import is_gap, series_of, tidy
from relax_core.ingest.frames.frame import Frame, GraphFrames, RowFrames
from relax_core.ingest.frames.headers import plain
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.normalise import normalise
from relax_core.task import limits
from relax_core.task.schema import Digits, Header, Task, checked_name
from relax_core.task.task import TaskArrays

Attributes = Mapping[str, Sequence[Any] | np.ndarray | pl.Series]
_ROLES_OF_ROWS = ("link", "id_column", "time_column", "label_column", "known_from_column", "delay", "otherwise")
NODE_KEYS, EDGE_KEYS = ("id",), ("source", "target")


def from_json(data: object) -> TaskArrays:
    """A task from a `Task`, or from a mapping of the same shape."""
    graph, header = read_task(data)
    return normalise(graph, (), Layout(), header).only()


def read_task(
    data: object, overrides: Mapping[str, Any] | None = None, of_rows: bool = False
) -> tuple[GraphFrames | RowFrames, Header]:
    """`of_rows`: whether a task that has only `nodes` brings the labels of rows."""
    if isinstance(data, Mapping) and data.keys() >= set(EDGE_KEYS):
        raise InputError('it is an edge, and not a task. Put the edges in {"edges": [...]}, or save them as a table.')
    if of_rows and _is_unwrapped(data):
        raise InputError('it is not a task. Put rows in {"rows": [...]}, and labels in {"nodes": [...]}.')
    task = Task.parse(data, overrides)
    header = Header.model_construct(**{name: getattr(task, name) for name in Header.model_fields})
    roles = {name: value for name in _ROLES_OF_ROWS if (value := getattr(task, name))}
    if of_rows or task.rows is not None or task.tables or roles:
        return _rows_of(task, roles), header
    nodes, edges = transposed(task.nodes, NODE_KEYS), transposed(task.edges, EDGE_KEYS)
    ends = itertools.chain(edges["source"], edges["target"])
    numbered = bool(task.edges) and all(type(end) is int and 0 <= end < len(task.nodes) for end in ends)
    if numbered and not any(name is not None for name in nodes["id"]):
        # D3's nodes have no ids, and its links give their positions.
        nodes["id"] = list(range(len(task.nodes)))
    # Under "edges", a number that no node has is a node of its own, unless no node has a number.
    linked = isinstance(data, Mapping) and "links" in data
    numbered = numbered and (linked or not any(str(name).isdecimal() for name in nodes["id"]))
    written = _as_written(nodes), _as_written(edges)
    graph = graph_of(*written, task.directed)._replace(maybe_positions=numbered)
    for frame, given, digits in zip((graph.nodes, graph.edges), (nodes, edges), written, strict=True):
        assert frame is not None
        frame.numeric = [name for name in given if digits[name] is not given[name]]
    return graph, header


def _is_unwrapped(data: object) -> bool:
    """Whether it looks like a row or a label, or a list of them, perhaps under a key that is meant for other things."""
    if not isinstance(data, Mapping):
        return not isinstance(data, Task)
    if isinstance(labels := data.get("labels"), list) and any(isinstance(each, Mapping) for each in labels):
        return True
    return data.keys().isdisjoint(("rows", "nodes", "tables")) and not data.keys() <= Task.model_fields.keys()


def _rows_of(task: Task, roles: dict[str, Any]) -> RowFrames:
    def frame(name: str, what: str, items: Sequence[Mapping[str, Any]]) -> Frame:
        written = _as_written(given := transposed(items, NODE_KEYS if items and not any(items) else ()))
        headers = [header.encode(errors="replace").decode() for header in written]
        found = Frame(
            name, headers, list(map(series_of, written.values())), lambda row: f"{what} {row + 1}", keyed=True
        )
        found.numeric = [header for header in given if written[header] is not given[header]]
        return found

    if task.edges:
        raise InputError("a task of rows has no edges, since its links join the rows. Give it one or the other.")
    return RowFrames(
        frame("rows", "row", task.rows or []),
        [frame("nodes", "node", task.nodes)] if task.nodes else [],
        {name: frame(f"table {name}", f"table {name}, row", items) for name, items in task.tables.items()},
        roles | {"link": tuple(task.link)},
    )


def transposed(items: Sequence[Mapping[Any, Any]], needed: Sequence[str]) -> dict[str, list[Any]]:
    """A list for each key. Keys that differ only in case or spaces are one, as headers are."""
    columns: dict[str, list[Any]] = {}
    spelling = {name: name for name in needed}
    keys = dict.fromkeys(itertools.chain(needed, itertools.chain.from_iterable(items)))
    limits.check_table(len(items), len(keys), lambda: sum(map(len, items)))
    for key in keys:
        name, values = spelling.setdefault(str(key).strip().casefold(), str(key)), [item.get(key) for item in items]
        if name in columns:
            if any(old is not None and new is not None for old, new in zip(columns[name], values, strict=True)):
                name = str(key)
            else:
                values = [new if old is None else old for old, new in zip(columns[name], values, strict=True)]
        columns[name] = values
    return columns


def graph_of(nodes: Attributes, edges: Attributes, directed: bool) -> GraphFrames:
    nodes, priors = _with_priors(nodes)
    node_frame = _frame("node", nodes, NODE_KEYS)
    node_frame.priors = {label: node_frame.headers.index(header) for label, header in priors.items()}
    return GraphFrames(_frame("edge", edges, EDGE_KEYS), node_frame, directed)


def _frame(what: str, attributes: Attributes, keys: Sequence[str]) -> Frame:
    def place(row: int) -> str:
        names = " - ".join(f"{name!r:.60}" for key in keys if (name := columns[at[key]][row]) is not None)
        return f"{what} {row + 1}" + (f" ({names})" if names else "")

    headers = [name.encode(errors="replace").decode() for name in attributes]
    columns = [_series(name, values) for name, values in attributes.items()]
    at = {key: headers.index(key) for key in keys}
    return Frame(f"{what}s", headers, columns, place, keyed=True, at=at)


def _series(name: str, values: Sequence[Any] | np.ndarray | pl.Series) -> pl.Series:
    if isinstance(values, np.ndarray | pl.Series):
        return pl.Series(values)
    if plain(name) == "weight":
        # Graph libraries write NaN for a missing label or attribute. As a weight it is a mistake.
        values = ["nan" if isinstance(value, float) and value != value else value for value in values]
    return series_of(values)


def _with_priors(nodes: Attributes) -> tuple[Attributes, dict[str, str]]:
    """With a column for each label in place of `prior`; and those columns' headers."""
    if (key := next((name for name in nodes if plain(name) == "prior"), None)) is None:
        return nodes, {}
    for row, prior in enumerate(nodes[key]):
        if not (isinstance(prior, Mapping) or is_gap(prior)):
            raise InputError(f"node {row + 1} ({nodes['id'][row]!r:.60}): prior must be an object (got {prior!r:.60}).")
    rows = [prior if isinstance(prior, Mapping) else {} for prior in nodes[key]]
    spelt = {given: tidy(checked_name(given, "a prior's label")) for given in set().union(*rows)}
    limits.check_shape(len(rows), len(spelt))
    if any(given != label for given, label in spelt.items()):
        rows = [{spelt[given]: p for given, p in row.items()} for row in rows]
    headers = {label: f"prior.{label}" for label in sorted(spelt.values())}
    columns = {header: [row.get(label) for row in rows] for label, header in headers.items()}
    return {**{name: values for name, values in nodes.items() if name != key}, **columns}, headers


def _as_written(columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """With each float as its digits, since the id 1.10 is not 1.1."""

    def written(value: object) -> object:
        if not isinstance(value, float) or value != value:
            return value
        return value.text if isinstance(value, Digits) else repr(float(value))

    return {
        name: list(map(written, values)) if any(issubclass(kind, float) for kind in set(map(type, values))) else values
        for name, values in columns.items()
    }
