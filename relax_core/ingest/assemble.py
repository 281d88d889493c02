"""Sorts rows of nodes and edges into a task's one form, so that no result depends on the input's order."""

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.ingest.frames.parsed import EdgeRows, NodeRows
from relax_core.ingest.ids.identity import identified
from relax_core.ingest.ids.repeated_edges import merge_edges
from relax_core.task import arrays, limits
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column, Columns
from relax_core.task.dated import UNDATED, DatedLabels
from relax_core.task.raw import Doubt, InputOptions
from relax_core.task.schema import Header
from relax_core.task.task import TaskArrays

_LARGEST_PRIOR = float(np.finfo(np.float32).max)


def assemble(
    header: Header,
    ids: pl.Series,
    nodes: NodeRows,
    edges: EdgeRows,
    kinds: Column | None = None,
    *,
    aliases: tuple[str, ...] = (),
    doubtful: tuple[str, ...] = (),
    absent: DatedLabels | None = None,
    history: DatedLabels | None = None,
    options: InputOptions | None = None,
    doubts: tuple[Doubt, ...] = (),
) -> TaskArrays:
    """`ids` are distinct, and in the order that results should have. `kinds` has a row for each.

    Only a period has `absent` labels.
    """
    header.check()
    if header.options.only and not kinds:
        raise InputError("the nodes have no kinds to choose among.", "Give them some with {link} or {kind_column}.")
    if not len(ids):
        raise InputError("the task has no nodes. Give it nodes or edges.")
    labels = _labels(header, nodes)
    for names, limit, what in (
        ([arrays.longest(ids)], limits.ID_LENGTH, "a node's id"),
        (labels, limits.LABEL_LENGTH, "a label"),
        (edges.relation.names if edges.relation else (), limits.LABEL_LENGTH, "a relation"),
    ):
        limits.check_length(max(names, key=len, default=""), limit, what)
    limits.check(len(edges.source), limits.EDGES, "edges")
    limits.check_shape(len(ids), len(labels), len(header.relations))
    limits.check(len(ids) * len(nodes.columns.named), limits.COLUMN_CELLS, "nodes × columns")
    by_name = arrays.sorting(ids)
    rank = arrays.inverse(by_name)
    ordered, node = arrays.take(ids, by_name), rank[nodes.node]
    known, prior = _evidence(labels, ordered, node, nodes)
    merged = merge_edges(header, ordered, rank[edges.source], rank[edges.target], edges)
    has_row = np.zeros(len(ids), bool)
    has_row[node] = True
    task = TaskArrays(
        *("", header, "", ordered, rank, labels, known, prior, merged.relations, merged.edges),
        forward=merged.forward,
        columns=by_node(nodes.columns, ordered, node),
        edge_columns=merged.columns,
        kinds=kinds and kinds.take(by_name),
        aliases=aliases,
        doubtful=doubtful,
        since=_since(nodes, node, len(ids)),
        absent=absent,
        history=history,
        has_row=has_row,
        input_options=options or InputOptions(),
        raw=(*(table.moved(node) for table in nodes.raw), *merged.raw),
        doubts=doubts,
    )
    return identified(task)


def _labels(header: Header, nodes: NodeRows) -> tuple[str, ...]:
    in_tables = {
        label: name
        for name, relation in header.relations.items()
        for table in (relation.source_given_target, relation.target_given_source)
        for given, row in table.items()
        for label in (given, *row)
    }
    if header.labels is None:
        return tuple(sorted({*(nodes.label.names if nodes.label else ()), *nodes.prior, *in_tables}))
    for label in sorted(in_tables.keys() - set(header.labels)):
        raise InputError(
            f"relation {in_tables[label]!r} has the label {label!r}, which is not one of "
            f"{', '.join(header.labels):.200}. Correct it, or add it to the labels."
        )
    if len(set(header.labels)) < len(header.labels):
        twice = next(label for label in header.labels if header.labels.count(label) > 1)
        raise InputError(f"the label {twice!r} is listed twice. List it once.")
    return tuple(sorted(header.labels))


def _evidence(labels: tuple[str, ...], ids: pl.Series, node: Array, rows: NodeRows) -> tuple[Array, Array | None]:
    def refuse(bad: Array, fault: str) -> None:
        if bad.any():
            raise InputError(f"node {ids[int(node[bad.argmax()])]!r} {fault}")

    known = np.full(len(ids), NONE, np.int16)
    if rows.label:
        codes = arrays.translate(rows.label.codes, arrays.positions(rows.label.names, labels))
        given = codes != NONE
        known[node[given]] = codes[given]
        refuse(given & (known[node] != codes), "is listed twice with different labels. Keep one.")
    if not rows.prior:
        return known, None
    prior = np.full((len(ids), len(labels)), np.nan, np.float32)
    for label, values in rows.prior.items():
        refuse(values > _LARGEST_PRIOR, f"has a prior for {label!r} that is not a probability.")
        column, given = prior[:, labels.index(label)], ~np.isnan(values)
        column[node[given]] = values[given]
        differs = column[node] != values.astype(np.float32)
        refuse(given & differs, "is listed twice with different priors. Keep one.")
    return known, None if np.isnan(prior).all() else prior


def _since(rows: NodeRows, node: Array, count: int) -> Array | None:
    if rows.since is None or (rows.since == UNDATED).all():
        return None
    since = np.full(count, UNDATED)
    np.maximum.at(since, node, rows.since)
    return since


def by_node(columns: Columns, ids: pl.Series, node: Array) -> Columns:
    """With one row for each node, from rows that may list a node several times or not at all."""
    if not columns:
        return columns

    def last_row(filled: Array) -> Array:
        row = np.full(len(ids), NONE, np.int32)
        row[node[filled]] = np.flatnonzero(filled)
        return row

    if np.count_nonzero((only := last_row(np.ones(len(node), bool))) != NONE) == len(node):
        return columns.take(only)
    named = []
    for column in columns.named:
        row = last_row(filled := column.filled())
        if (differs := filled & (column.values != column.values[row[node]])).any():
            raise InputError(
                f"node {ids[int(node[differs.argmax()])]!r} is listed twice with different values of {column.name!r}.",
                "Keep one, or leave the column out with {ignore}.",
                ignore=column.name,
            )
        named.append(column.take(row))
    if (matrix := columns.matrix) is not None:
        matrix = Columns(matrix=matrix).take(last_row(np.diff(matrix.indptr) > 0)).matrix
    return Columns(tuple(named), matrix)
