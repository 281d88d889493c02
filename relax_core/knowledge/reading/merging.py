"""Merges solved tasks into one task and one result, in linear time. A merged one can be merged with later ones."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.labels import last_stated, stated_at
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Columns, EdgeColumns, stacked
from relax_core.task.dated import UNDATED, DatedLabels
from relax_core.task.result import ResultArrays
from relax_core.task.schema import Header
from relax_core.task.task import Edges, TaskArrays
from relax_core.task.times import moment


class SolvedTask(NamedTuple):
    task: TaskArrays
    result: ResultArrays
    time: int
    stated: int | Array  # when its labels with no date were stated: one time, or one for each of `task.given()`
    source: int | Array  # the number of the task that each node's result is from
    only_named: Array | None = None  # (n,) bool: the nodes that keep the result of an earlier task, if there is one


def merged(parts: Sequence[SolvedTask]) -> SolvedTask:
    """From the oldest to the newest. The first gives the id, the options and the types of its columns.

    A later value or prior replaces an earlier one. Edges add up, as repeated ones do in one input.
    """
    if len(parts) == 1:
        return parts[0]
    tasks = [part.task for part in parts]
    ids, node = arrays.union([task.ids for task in tasks])
    starts = np.cumsum([0, *(len(task.ids) for task in tasks)])
    places, count = np.split(node, starts[1:-1]), len(ids)
    labels = tuple(sorted({label for task in tasks for label in task.labels}))
    known, since, absent, stated = _known_labels(parts, ids, labels)
    relations = tuple(sorted({name for task in tasks for name in task.relations}))
    edges, forward, edge_columns = _edges(tasks, places, relations)
    first_row = _last_rows(node[::-1], count, len(node) - 1 - np.arange(len(node)))
    listed = np.concatenate([task.order + start for task, start in zip(tasks, starts, strict=False)])
    kinds = stacked([Columns((task.kinds,) if task.kinds else ()) for task in tasks], places, count).named
    task = TaskArrays(
        id=tasks[0].id,
        header=_header(tasks, labels, parts[-1].time),
        digest=f"{sum(int(task.digest, 16) for task in tasks) % 2**128:032x}",
        ids=ids,
        order=node[listed[first_row[node[listed]] == listed]],
        labels=labels,
        known=known,
        prior=_priors(tasks, places, count, labels),
        relations=relations,
        edges=edges,
        forward=forward,
        columns=stacked([task.columns for task in tasks], places, count),
        edge_columns=edge_columns,
        kinds=kinds[0] if kinds else None,
        since=since,
        absent=absent,
        start=tasks[0].start,
        input_options=tasks[0].input_options,
    )
    described = np.flatnonzero(~_each_node(parts, [False if p.only_named is None else p.only_named for p in parts]))
    row = np.maximum(first_row, _last_rows(node[described], count, described))
    source = _each_node(parts, [part.source for part in parts])[row]
    return SolvedTask(task, _result(task, [part.result for part in parts], starts, row), parts[-1].time, stated, source)


def share_of(whole: ResultArrays, task: TaskArrays, old: ResultArrays, listed: Array) -> ResultArrays:
    """The part of a merged task's result that is about one of its tasks. `listed` is a mask of `whole.order`."""
    at = arrays.search(task.ids, whole.ids)
    found = at != NONE  # The others are being erased.
    label = np.where(found, whole.label[at], np.int16(NONE))
    options, p = task.header.options, whole.probabilities[at]
    order = task.order[(found & listed[at])[task.order]]
    if whole.summary.rank is not None:
        order = _ranked(order, p[:, whole.labels.index(whole.summary.rank)])[: options.top]
    return dataclasses.replace(
        whole,
        summary=whole.summary.model_copy(update={"id": old.summary.id, "meta": old.summary.meta}),
        ids=task.ids,
        order=order,
        label=label,
        known=found & whole.known[at],
        probabilities=p,
        margins={source: margin[at] for source, margin in whole.margins.items()},
    )


def _each_node(parts: Sequence[SolvedTask], values: Sequence[int | Array]) -> Array:
    return np.concatenate([np.full(len(part.task.ids), each) for part, each in zip(parts, values, strict=True)])


def _last_rows(node: Array, count: int, rows: Array) -> Array:
    last = np.full(count, NONE)
    last[node] = rows
    return last


def _header(tasks: Sequence[TaskArrays], labels: tuple[str, ...], time: int) -> Header:
    first = tasks[0].header
    tables = {name: table for task in reversed(tasks) for name, table in task.header.relations.items()}
    listed = first.labels and list(dict.fromkeys([*first.labels, *labels]))
    return first.model_copy(update={"labels": listed, "relations": tables, "time": first.time and moment(time)})


def _known_labels(
    parts: Sequence[SolvedTask], ids: pl.Series, labels: tuple[str, ...]
) -> tuple[Array, Array | None, DatedLabels | None, Array]:
    """Each node's label and its date, the labels of absent nodes, and when each of all these was stated."""
    stating = [parts[0], *(part for part in parts[1:] if part.task.absent or (part.task.known != NONE).any())]
    given = [part.task.given() for part in stating]
    names, label = pl.concat([each.ids for each in given]), np.concatenate([each.among(labels) for each in given])
    since = np.concatenate([each.since for each in given])
    stated = stated_at(
        since, len(since), np.concatenate([np.full(len(g), p.stated) for g, p in zip(given, stating, strict=True)])
    )
    node = arrays.search(names, ids)
    node[node == NONE] = len(ids) + arrays.numbered(names.filter(node == NONE))[1]
    last = last_stated(node, stated, np.arange(len(node)))
    own, others = last[node[last] < len(ids)], last[node[last] >= len(ids)]
    known, dates = np.full(len(ids), NONE, np.int16), np.full(len(ids), UNDATED)
    known[node[own]], dates[node[own]] = label[own], since[own]
    periods = [part.task.absent for part in parts if part.task.absent is not None]
    kinds = tuple(sorted({kind for each in periods for kind in each.kinds}))
    absent = DatedLabels(names, labels, label, since, kinds).take(others) if periods else None
    return known, dates if (dates > UNDATED).any() else None, absent, stated[last]


def _priors(tasks: Sequence[TaskArrays], places: Sequence[Array], count: int, labels: tuple[str, ...]) -> Array | None:
    if all(task.prior is None for task in tasks):
        return None
    prior = np.full((count, len(labels)), np.nan, np.float32)
    for task, at in zip(tasks, places, strict=True):
        if task.prior is not None:
            given = ~np.isnan(task.prior).all(axis=1)
            prior[at[given]] = _widened(task.prior[given], task.labels, labels, np.nan)
    return prior


def _widened(values: Array, own: tuple[str, ...], labels: tuple[str, ...], missing: float) -> Array:
    if own == labels:
        return values
    wide = np.full((len(values), len(labels)), missing, np.float32)
    wide[:, arrays.positions(own, labels)] = values
    return wide


def _edges(
    tasks: Sequence[TaskArrays], places: Sequence[Array], relations: tuple[str, ...]
) -> tuple[Edges, Array | None, EdgeColumns | None]:
    """The edges, their directions and their columns. The first task with an edge says whether they are directed."""
    linked = [(task, at) for task, at in zip(tasks, places, strict=True) if len(task.edges)]
    if not linked:
        return tasks[0].edges, None, None
    tasks, code = [task for task, _ in linked], {name: k for k, name in enumerate(relations, 1)}
    source = np.concatenate([at[task.edges.source] for task, at in linked])
    target = np.concatenate([at[task.edges.target] for task, at in linked])
    relation = np.concatenate([np.array([0, *map(code.get, t.relations)], np.int16)[t.edges.relation] for t in tasks])
    keys = (source.astype(np.int64) << 24 | target) << 15 | relation
    order = np.argsort(keys, kind="stable")  # Each task's edges are sorted, and a stable sort merges such runs.
    starts = arrays.run_starts(keys[order])
    weights, first = np.concatenate([task.edges.weight for task in tasks])[order], order[starts]
    total = np.add.reduceat(weights, starts)
    # A row, or a row of a related table, counts once however often it comes.
    weight = np.maximum.reduceat(weights, starts) if tasks[0].is_untimed_rows else total
    edges = Edges(source[first], target[first], weight, relation[first])

    forward = None
    if tasks[0].forward is not None:
        shares = np.concatenate([np.full(len(t.edges), 0.5) if t.forward is None else t.forward for t in tasks])
        forward = (np.add.reduceat(weights * shares[order], starts) / total).astype(np.float32)

    offsets = np.cumsum([0, *(len(task.edges) for task in tasks)])
    tables = [(task.edge_columns, at) for task, at in zip(tasks, offsets, strict=False) if task.edge_columns]
    if not tables:
        return edges, forward, None
    edge = keys[first].searchsorted(keys[np.concatenate([table.edge + at for table, at in tables])]).astype(np.int32)
    rows = np.argsort(edge, kind="stable")
    row_places = np.split(arrays.inverse(rows), np.cumsum([len(table.edge) for table, _ in tables])[:-1])
    columns = stacked([table.columns for table, _ in tables], row_places, len(edge))
    backward = np.concatenate([table.backward for table, _ in tables])
    return edges, forward, EdgeColumns(edge[rows], backward[rows], columns)


def _result(task: TaskArrays, results: Sequence[ResultArrays], starts: Array, row: Array) -> ResultArrays:
    """`row` says which of all the results' rows each node takes."""
    first, found = results[0], dict.fromkeys(label for result in results for label in result.labels)
    labels = tuple(dict.fromkeys([*task.header.labels, *found]) if task.header.labels else sorted(found))
    codes = {own: arrays.positions(own, labels) for own in {result.labels for result in results}}

    def label_of(result: ResultArrays) -> Array:
        label = result.label if result.labels == labels else arrays.translate(result.label, codes[result.labels])
        # A ranking from a list of cases labels only the nodes that are known.
        return np.where(result.known, label, np.int16(NONE)) if first.ordered_only > result.ordered_only else label

    known = np.concatenate([result.known for result in results])[row]
    p = np.concatenate([_widened(result.probabilities, result.labels, labels, 0) for result in results])[row]
    listed, margins = np.zeros(starts[-1], bool), dict[str, Array]()
    for result, start in zip(results, starts, strict=False):
        listed[result.order + start] = True
        for source, margin in result.margins.items():
            if source not in margins:
                margins[source] = np.zeros(starts[-1], np.float16)
            margins[source][start : start + len(margin)] = margin
    order = task.order[listed[row][task.order]]
    if (rank := first.summary.rank) is not None:
        order = _ranked(order[~known[order] & (task.known[order] == NONE)], p[:, labels.index(rank)])
    return dataclasses.replace(
        first,
        ids=task.ids,
        order=order,
        labels=labels,
        label=np.concatenate(list(map(label_of, results)))[row],
        known=known,
        probabilities=p,
        margins={source: margin[row] for source, margin in margins.items()},
    )


def _ranked(nodes: Array, score: Array) -> Array:
    """A tie goes by the ids."""
    return nodes[np.lexsort((nodes, -score[nodes]))]
