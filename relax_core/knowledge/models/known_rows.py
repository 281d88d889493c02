"""Holds rows with no time against the current graph, before a model answers them.

A row that the graph has counts once, and an entity keeps what the graph says of it until a table says otherwise.
"""

import dataclasses
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.errors import TaskConflict
from relax_core.knowledge.stored import inputs
from relax_core.knowledge.stored.rows import LABELLED, ONLY_NAMED, UNLABELLED
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import KIND, A, B, C
from relax_core.knowledge.table.reading import ranges
from relax_core.learn.inputs.kinds import of_kinds
from relax_core.learn.inputs.model import Start, described
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Columns, stacked
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays


class _Earlier(NamedTuple):
    """A task of the current graph."""

    task: TaskArrays
    answer: ResultArrays
    at: Array  # for each node that was asked for, its place in that task if it has content there; or NONE


class Repeated(NamedTuple):
    """What a task brings again."""

    idle: Array  # (n,) bool: the nodes of which it says nothing new, and that keep what the knowledge base has
    rows: Array  # (n,) bool: those of them that are rows
    earlier: Sequence[_Earlier]

    def with_first_answers(self, result: ResultArrays, unless: Array) -> ResultArrays:
        """But for the nodes of a mask."""
        label, known, p = result.label.copy(), result.known.copy(), result.probabilities.copy()
        for _, first, at in self.earlier:
            nodes = np.flatnonzero(self.rows & ~unless & (at != NONE))
            at, of_label = at[nodes], arrays.positions(result.labels, first.labels)
            label[nodes] = arrays.translate(first.label[at], arrays.positions(first.labels, result.labels))
            known[nodes], p[nodes] = first.known[at], first.probabilities[at][:, of_label] * (of_label != NONE)
        order = result.order
        if (rank := result.summary.rank) is not None:
            order = order[np.lexsort((order, -p[order, result.labels.index(rank)]))]
        return dataclasses.replace(result, order=order, label=label, known=known, probabilities=p)


def old_entities(task: TaskArrays, start: Start) -> Array:
    """Those that have a state. A graph has none."""
    found = np.zeros(len(task.ids), bool)
    if task.is_untimed_rows:
        found[start.states.node] = True
        found &= ~of_kinds(task, task.header.options.only)
    return found


def only_naming(task: TaskArrays, nodes: Array) -> TaskArrays:
    """Without the columns of the nodes of a mask."""
    if task.has_row is None or not nodes.any():
        return task
    return dataclasses.replace(task, columns=_only(task.columns, ~nodes), has_row=task.has_row & ~nodes)


def what_is_new(
    snapshot: Snapshot, task: TaskArrays, keys: Array, start: Start, descriptions: Collection[str], once: bool
) -> tuple[TaskArrays, Repeated | None]:
    """An old entity has columns only if its description has changed, and then all of them.

    With `once`, a row that comes again loses its columns and edges, or is refused if they differ.
    """
    is_row, old = of_kinds(task, task.header.options.only), old_entities(task, start)
    given = _only(Columns(tuple(each for each in task.columns.named if each.name in descriptions)), old)
    asked = np.any([is_row & _has_content(task) & once, *(column.filled() for column in given.named)], axis=0)
    if not (earlier := _earlier(snapshot, task.ids, keys, asked)):
        return only_naming(task, old), None
    is_stored = np.any([each.at != NONE for each in earlier], axis=0)
    before = _joined([each.task.columns.take(each.at) for each in earlier], len(keys))
    repeated, after = is_row & is_stored, _joined([before, given], len(keys))
    _check_same(task, before, earlier, repeated)

    changed = old & is_stored & _differ(before, after, descriptions, len(keys))
    new = only_naming(task, repeated | (old & ~changed))
    columns = _joined([_only(new.columns, ~changed), _only(after, changed)], len(keys))
    if not repeated.any():
        return dataclasses.replace(new, columns=columns), None
    kept, rows = ~repeated[task.edges.source], repeated & (task.known == NONE)
    edges, only_of_those = task.edges.where(kept), np.zeros(len(keys), bool)
    only_of_those[task.edges.target[~kept]] = True
    only_of_those[edges.source] = only_of_those[edges.target] = False
    new = dataclasses.replace(
        new, columns=columns, edges=edges, forward=None if new.forward is None else new.forward[kept]
    )
    return new, Repeated(rows | (only_of_those & ~changed), rows, earlier)


def _earlier(snapshot: Snapshot, ids: pl.Series, keys: Array, asked: Array) -> list[_Earlier]:
    """The tasks that did more than name one of the nodes of a mask, oldest first."""
    if not (asked.any() and (large := snapshot.head.latest)):
        return []
    ordered = np.sort(keys[asked])
    seen = snapshot.table.rows(np.concatenate([ranges(kind, ordered) for kind in (LABELLED, UNLABELLED)]))
    seen = seen[(seen[:, KIND] == LABELLED) | (seen[:, C] & ONLY_NAMED == 0)]
    positions = [(time, stamp) for time, stamp in np.unique(-seen[:, A : B + 1], axis=0).tolist()]
    kept = [inputs.at(snapshot, position) for position in positions if position >= large.position]
    found = []
    for task, result, contribution in inputs.read(snapshot, [each for each in kept if each]):
        at = arrays.search(ids, task.ids)
        # An entity is there even if no table has described it. A row may have had only a label.
        is_there = _has_content(task) | ~of_kinds(task, task.header.options.only)
        at[~(asked & np.append(is_there, False)[at])] = NONE
        found.append(_Earlier(task, contribution.answer.result if contribution.answer else result, at))
    return found


def _has_content(task: TaskArrays) -> Array:
    found = described(task)
    found[task.edges.source] = True
    return found


def _check_same(task: TaskArrays, before: Columns, earlier: Sequence[_Earlier], repeated: Array) -> None:
    """A reader may leave out a column that says nothing, so only those are compared that both versions have."""
    if not repeated.any():
        return
    names = {column.name for each in earlier for column in each.task.columns.named}
    differ = _differ(before, task.columns, names & {column.name for column in task.columns.named}, len(repeated))
    links = [_links(each.task, each.at[repeated & (each.at != NONE)]) for each in earlier]
    both = pl.concat([pl.concat(links).unique(), _links(task, np.flatnonzero(repeated))])
    for row in pl.concat([task.ids.filter(repeated & differ), both["row"].filter(both.is_unique())]):
        raise TaskConflict.about_row(row)


def _links(task: TaskArrays, rows: Array) -> pl.DataFrame:
    edges = task.edges.where(np.isin(task.edges.source, rows))
    link = arrays.text_column([None, *task.relations]).gather(edges.relation)
    return pl.DataFrame({"row": task.ids.gather(edges.source), "link": link, "entity": task.ids.gather(edges.target)})


def _differ(one: Columns, other: Columns, names: Collection[str], count: int) -> Array:
    """For each node, whether it differs in a column of these names."""
    found = np.zeros(count, bool)
    for column in stacked([one, other], np.split(np.arange(2 * count), 2), 2 * count).named:
        if column.name in names:
            bits = column.values.view(f"i{column.values.itemsize}")  # so that a gap equals a gap
            found |= bits[:count] != bits[count:]
    return found


def _only(columns: Columns, nodes: Array) -> Columns:
    """With gaps outside a mask."""
    return columns.take(np.where(nodes, np.arange(len(nodes)), NONE))


def _joined(tables: Sequence[Columns], count: int) -> Columns:
    """Of the same nodes. A later value replaces an earlier one."""
    return stacked(tables, [np.arange(count)] * len(tables), count)
