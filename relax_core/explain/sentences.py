"""The sentences about a node of a graph. Every figure in them can be counted again from the input."""

from functools import cached_property

import numpy as np

from relax_core.explain.links import NodeEdges
from relax_core.explain.variants import rows_of_edges
from relax_core.features.feature import Origin
from relax_core.ingest.values.reading import counted
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column
from relax_core.task.task import TaskArrays

# A number is compared with this share of the others, the nearest to it in rank; and with no fewer than so many.
_NEAR, _FEWEST_NEAR = 0.1, 6


def quoted(label: str) -> str:
    """So that a label that is a number does not read as a count."""
    return f"“{label}”"


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def scope_of(task: TaskArrays, has_others: bool, later: int = 0) -> str:
    """Which part of the user's input a task is, with so many `later` ones. It is empty if that is all of it."""
    since = f" and the {counted(later, 'task')} since" if later else ""
    return f"the task {task.id}{since}" if has_others or task.is_period else ""


class Writer:
    def __init__(self, task: TaskArrays, label: Array, is_ranking: bool, scope: str) -> None:
        self._label = label
        self._task, self._is_ranking, self._in = task, is_ranking, f" in {scope}" if scope else ""
        self._sorted: dict[tuple[str, str | None], Array] = {}

    @cached_property
    def own(self) -> dict[str, Column]:
        return {column.name: column for column in (*self._task.columns.named, self._task.kinds) if column}

    def of_neighbour(self, id: str, label: str | None, state: str, edge: str | None, theirs: Array, about: str) -> str:
        """`edge` is None for a link of past tasks alone. `theirs` are the neighbour's other neighbours."""
        link = f"A past task linked it to {id}" if edge is None else f"It is linked to {id}{edge and f' ({edge})'}"
        said = f"{link}, which is {state} {quoted(label)}." if label else f"{link}."
        if hits := self._given(theirs, about):
            others = f"that node's {counted(len(theirs), 'other neighbour')}{self._in}"
            return f"{said} The input gives {quoted(about)} to {hits:,} of {others}."
        return said

    def of_group(self, members: Array, total: int, label: str, has_changed: bool) -> str:
        """The neighbours that have one label in the task. `has_changed`: whether a pin has since altered any label."""
        count, given = len(members), self._given(members, label)
        some = f"{count:,} of its {total:,} neighbours" if total > 1 else "its one neighbour"
        some, have = (
            (f"When it was labelled, {some}", "had")
            if has_changed
            else (some.capitalize(), "have" if count > 1 else "has")
        )
        said = f"{some}{self._in} {have} the label {quoted(label)}"
        return f"{said}{'' if not given else ', from the input' if total == 1 else f', {given:,} from the input'}."

    def of_column(self, origin: Origin, words: list[str], node: int, edges: NodeEdges, label: str) -> str | None:
        """None for what has no value that the input shows."""
        column, others = self.own.get(origin.column), arrays.distinct(edges.other)
        is_no_noun = origin.column.isdecimal() or (column and column.type == "text")  # as "about"
        name = f"column {origin.column}" if is_no_noun else origin.column
        if origin.of == "graph":
            return f"It has {counted(len(others), 'neighbour')}{self._in}." if name == "activity" else None
        if origin.of == "edges":
            return self._of_edges(origin.column, name, node, edges)
        if origin.of == "neighbours":
            others = others[np.argsort(self._label[others] != self._label[node], kind="stable")]
            return _summary(column, others, name, "neighbour", self._in) if column else None
        if words:
            return f"Its {name} has {listed(list(map(quoted, words)))}."
        if column is None:
            return f"Its {name}, taken together." if name != "all numbers" else "Its numbers, taken together."
        if (value := column.shown(node)) is None:
            return f"Its {name} is empty."
        said = f"Its {name} is {value if column.levels is None else quoted(f'{value:.60}')}."
        return said if column.type == "text" else f"{said} {self._alike(column, node, label)}".strip()

    def _given(self, nodes: Array, label: str) -> int:
        task = self._task
        return int(np.count_nonzero(task.known[nodes] == task.labels.index(label))) if label in task.labels else 0

    def _alike(self, column: Column, node: int, label: str) -> str:
        """Among the nodes that the input labels; or among all, for a ranking, whose input lists only cases."""
        values, low = self._values(column, None), column.values[node]
        high, near = low, max(int(_NEAR * len(values)), _FEWEST_NEAR)
        first, end = (int(values.searchsorted(low, side)) for side in ("left", "right"))
        which = "that value"
        if column.levels is None and end - first < near <= len(values) / 2:
            first = int(np.clip((first + end - near) // 2, 0, len(values) - near))
            low, high = min(low, values[first]), max(high, values[first + near - 1])
            which = "a value from {} to {}".format(*_shown(column, low, high))
        alike, hits = (
            int(each.searchsorted(high, "right") - each.searchsorted(low))
            for each in (values, self._values(column, label))
        )
        nodes = counted(alike, "node" if self._is_ranking else "labelled node")
        said = f"Of the {nodes}{self._in} with {which}, the input gives {quoted(label)} to {hits:,}."
        return said if alike and (hits or not self._is_ranking) else ""

    def _values(self, column: Column, label: str | None) -> Array:
        """Sorted once, so that a count costs the same in a graph of any size."""
        if (found := self._sorted.get((column.name, label))) is None:
            task, among = self._task, column.filled()
            if label is not None:
                among &= task.known == task.labels.index(label) if label in task.labels else False
            elif not self._is_ranking:
                among &= task.known != NONE
            found = self._sorted[column.name, label] = np.sort(column.values[among])
        return found

    def _of_edges(self, column: str, name: str, node: int, edges: NodeEdges) -> str | None:
        task = self._task
        for found in task.edge_columns.columns.named if task.edge_columns else ():
            if found.name == column and task.edge_columns:
                rows = rows_of_edges(task.edge_columns, edges.edge)[1]
                return _summary(found, rows, name, "edge", self._in)
        if column != "direction" or task.forward is None:
            return None
        out = np.where(task.edges.source[edges.edge] == node, task.forward[edges.edge], 1 - task.forward[edges.edge])
        to, of = (len(arrays.distinct(edges.other[way])) for way in (out > 0, out < 1))
        return f"It has edges to {counted(to, 'node')} and from {of:,}{self._in}."


def _summary(column: Column, rows: Array, name: str, noun: str, where: str) -> str:
    whose = f"its {counted(len(rows), noun) if len(rows) != 1 else f'one {noun}'}{where}"
    some = Column(column.name, column.type, column.values[rows], column.levels)
    if not len(values := some.values[some.filled()]):
        return f"The {name} is empty for {whose}."
    if column.levels is None:
        low, middle, high = _shown(column, *np.sort(values)[[0, (len(values) - 1) // 2, -1]])
        spread = low if low == high else f"from {low} to {high}" + f", with {middle} in the middle" * (len(values) > 2)
        return f"For {f'{len(values):,} of ' * (len(values) < len(rows))}{whose}, the {name} is {spread}."
    levels, counts = np.unique(values, return_counts=True)
    value = quoted(f"{_shown(column, levels[counts.argmax()] if counts.max() > 1 else values[0])[0]:.60}")
    return f"The {name} is {value} for {f'{counts.max():,} of ' * (len(rows) > 1)}{whose}."


def _shown(column: Column, *values: float) -> list[str]:
    some = Column(column.name, column.type, np.array(values, column.values.dtype), column.levels)
    return [some.shown(row) or "" for row in range(len(values))]
