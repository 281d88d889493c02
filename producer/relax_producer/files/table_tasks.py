"""Tasks from an edge table and a node table: one, or one for each value of --task-column."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.model import arrays
from relax_core.model.arrays import NONE, Array
from relax_core.model.assemble import Categories, EdgeRows, NodeRows, assemble, refuse_display_names
from relax_core.model.schema import Header, checked_name
from relax_core.model.task import TaskArrays
from relax_producer.files.edge_tables import EdgeTable, link_ends, read_edges
from relax_producer.files.interning import in_order_of_use, interned
from relax_producer.files.layout import Layout
from relax_producer.files.node_tables import NodeTable, read_nodes
from relax_producer.files.ordering import natural_order
from relax_producer.files.tables import Table


def read_tables(
    name: str, layout: Layout, header: Header, say: Callable[[str], None]
) -> Iterator[tuple[str, TaskArrays | InputError]]:
    edges = read_edges(name, layout, say)
    kinds = dict(end for link in link_ends(layout) for end in link)
    nodes = read_nodes(layout.nodes, layout, header.labels, kinds, say) if layout.nodes else None
    ids, node, source, target = _numbered(edges, nodes)
    _check_fit(edges, nodes, layout, header, ids, node, source, target, say)

    place, weight, relation = edges.table.name, edges.weight, edges.relation
    parts: list[tuple[str | None, Array | slice, Array | slice]] = [(None, slice(None), slice(None))]
    if edges.task is not None:
        parts = list(_split(edges.table, edges.task, nodes, node, source, target))
        if header.kb is None:
            say("with no --kb, each task is labelled by itself.")
    del edges  # Its text is most of the memory in use.

    for task_id, rows, listed in parts:
        used, *new = in_order_of_use(node[listed], source[rows], target[rows])
        node_rows = nodes.rows(new[0], listed) if nodes else NodeRows(node)
        edge_rows = EdgeRows(new[1], new[2], None if weight is None else weight[rows], _used(relation, rows))
        at = place if task_id is None else f"{place}, task {task_id}"
        try:
            named = header if task_id is None else header.model_copy(update={"id": checked_name(task_id, "its id")})
            yield at, assemble(named, ids.gather(used), node_rows, edge_rows)
        except InputError as error:
            yield at, InputError(f"{at}{f' with {nodes.table.name}' if nodes else ''}: {error}")


def _numbered(edges: EdgeTable, nodes: NodeTable | None) -> tuple[pl.Series, Array, Array, Array]:
    ids, ends = interned([edges.source, edges.target])
    # Cleaned once for each id, and not for each edge.
    clean = edges.table.cleaned(ids, ["source", "target"]) if "source" in edges.table else ids
    if clean is not ids:
        ids, [merged] = interned([clean])
        ends = [merged[end] for end in ends]
    if not nodes:
        return ids, np.empty(0, np.int32), ends[0], ends[1]
    ids, node = arrays.extended(ids, nodes.ids)
    return ids, node, ends[0], ends[1]


def _check_fit(
    edges: EdgeTable,
    nodes: NodeTable | None,
    layout: Layout,
    header: Header,
    ids: pl.Series,
    node: Array,
    source: Array,
    target: Array,
    say: Callable[[str], None],
) -> None:
    """Refuse what would give a wrong result with no error: a header read as data, or ids that do not match."""
    linked = np.zeros(len(ids), bool)
    linked[source] = linked[target] = True
    if not edges.table.named and not layout.no_header and "weight" not in edges.table:
        first = [int(source[0]), int(target[0])]
        if not any(
            np.count_nonzero((source == end) | (target == end)) > 1 or end in node or ids[end].isdecimal()
            for end in first
        ):
            raise _doubt(edges.table, "--source-column and --target-column")
    if not nodes or not len(node):
        return
    recurs = nodes.label and np.count_nonzero(nodes.label.codes == nodes.label.codes[0]) > 1
    if not (nodes.table.named or layout.no_header or linked[node[0]] or recurs):
        raise _doubt(nodes.table, "--id-column and --label-column")
    if len(source) and not linked[node].any():
        fault = (
            f"{nodes.table.name}: none of its ids, such as {nodes.ids[0]!r}, is in {edges.table.name}, which has "
            f"ids such as {ids[0]!r}. Spell them alike, or name the right column with --id-column."
        )
        # With memory they may have met before, unless they lack the kind that --link puts in front.
        if header.kb is None or (layout.link and ":" not in nodes.ids[0]):
            raise InputError(fault)
        say(fault)
    if nodes.label and header.labels is None and not layout.label_column:
        try:
            refuse_display_names(nodes.label, len(ids))
        except InputError as error:
            raise InputError(f"{nodes.table.name}: {error}") from error


def _doubt(table: Table, flags: str) -> InputError:
    return InputError(
        f"{table.place(0)}: is '{', '.join(table.first_row()):.200}' a header? "
        f"If so, name the columns with {flags}. If it is data, pass --no-header."
    )


def _split(
    table: Table, column: pl.Series, nodes: NodeTable | None, node: Array, source: Array, target: Array
) -> Iterator[tuple[str, Array, Array]]:
    """Each task's id, its rows of edges, and its rows of nodes."""
    values, [task] = interned([column])
    try:
        order = arrays.positions(natural_order(values.to_list()), values.to_list())
    except InputError as error:
        raise InputError(f"{table.name}, --task-column: {error}") from error
    of_node = None
    if nodes and "task" in nodes.table:
        of_node = arrays.locate(nodes.table.names("task", needed=True).str.strip_suffix(" 00:00:00"), values)
        nodes.table.refuse(
            pl.Series(of_node == NONE), nodes.table.at["task"], "is {value}, which no edge has. Correct it."
        )
    by_task = np.argsort(task, kind="stable")
    starts = np.searchsorted(task[by_task], np.arange(len(values) + 1))
    for k in order.tolist():
        rows = by_task[starts[k] : starts[k + 1]]
        listed = np.isin(node, np.append(source[rows], target[rows])) if of_node is None else of_node == k
        yield values[k], rows, np.flatnonzero(listed)


def _used(relation: Categories | None, rows: Array | slice) -> Categories | None:
    if relation is None or isinstance(rows, slice):
        return relation
    codes = relation.codes[rows]
    names = [relation.names[code] for code in np.unique(codes[codes != NONE])]
    return Categories(names, arrays.translate(codes, arrays.positions(relation.names, names)))
