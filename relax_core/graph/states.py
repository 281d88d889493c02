"""Nodes' states: what a node that comes later needs to know of its neighbours.

A state has parts, each with an id: some of the node's own values, and for each propagation the mean over its
neighbours. They are kept as bfloat16, which has float32's range in half the room.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from relax_core.compiled import kernel
from relax_core.task.arrays import Array
from relax_core.task.storable import storable


@storable("state_layout")
@dataclass(frozen=True)
class StateLayout:
    widths: dict[str, int]  # of the parts, which lie side by side
    stored: Array  # the columns that are kept. The others were 0 for every node

    @cached_property
    def columns(self) -> dict[str, slice]:
        ends = np.cumsum([0, *self.widths.values()]).tolist()
        return {id: slice(ends[k], ends[k + 1]) for k, id in enumerate(self.widths)}

    @cached_property
    def width(self) -> int:
        return sum(self.widths.values())

    def unpack(self, packed: Array) -> dict[str, Array]:
        values = self.unpacked(PackedStates(np.arange(len(packed)), packed), len(packed))
        return {id: values[:, columns] for id, columns in self.columns.items()}

    def unpacked(self, states: "PackedStates", nodes: int) -> Array:
        """(nodes, width) float32, with 0 for a node that has no state."""
        whole = np.zeros((nodes, self.width), np.uint32)
        _unpack(np.array(states.values), states.node.astype(np.intp), self.stored.astype(np.intp), whole)
        return whole.view(np.float32)


class PackedStates(NamedTuple):
    node: Array  # (k,) the task's nodes that have one
    values: Array  # (k, stored columns) uint16

    def take(self, rows: Array) -> "PackedStates":
        return PackedStates(self.node[rows], self.values[rows])


class States:
    """Those of one task's nodes, as its views leave them. None is stored yet."""

    def __init__(self, nodes: int, recording: bool) -> None:
        self.nodes, self.recording = nodes, recording
        self.has = np.zeros(nodes, bool)  # whether each node has a stored state
        self.kept = np.empty(0, np.intp)  # those that the task does not describe, and that keep what they had
        self._written: dict[str, Array] = {}

    @cached_property
    def asked(self) -> Array:
        """All but the kept nodes."""
        return np.arange(self.nodes)

    def read(self, id: str) -> Array | None:
        """(nodes, width), with 0 for a node that has no state."""
        return None

    def add(self, id: str, to: Array, factors: Array) -> None:
        """Adds a stored part, if there is one, to (nodes, folds, width) values; times each node's float32 factor."""

    def complete(self, id: str, means: Array, factors: Array | None) -> None:
        """The same, if there are factors; and then writes the first fold."""
        self.write(id, means[:, 0])

    def write(self, id: str, values: Array) -> None:
        """Rows past the task's own nodes are left out."""
        if self.recording:
            self._written[id] = _rounded(np.array(values[: self.nodes], np.float32, order="C"))

    def own(self, id: str, values: Array) -> Array:
        """Values of the nodes themselves, in which the kept nodes get their stored ones. In place."""
        if (stored := self.read(id)) is not None:
            values[self.kept] = stored[self.kept]
        self.write(id, values)
        return values

    def layout(self) -> StateLayout:
        """Of all that was written."""
        used = np.concatenate([_used(part) for part in self._written.values()])
        return StateLayout({id: part.shape[1] for id, part in self._written.items()}, np.flatnonzero(used))

    def pack(self, layout: StateLayout) -> PackedStates:
        """Those of the asked nodes."""
        parts = []
        for id, columns in layout.columns.items():
            first, end = layout.stored.searchsorted([columns.start, columns.stop])
            part, stored = self._written[id], layout.stored[first:end]
            parts.append(part if len(stored) == part.shape[1] else part.take(stored - columns.start, 1))
        return PackedStates(self.asked, np.concatenate(parts, axis=1))


class StatesOfAModel(States):
    """As they were stored, too. A part that the model's layout lacks is neither read nor kept."""

    def __init__(self, layout: StateLayout, stored: PackedStates, described: Array) -> None:
        super().__init__(len(described), True)
        self._columns, self._stored = layout.columns, layout.unpacked(stored, self.nodes)
        self.has[stored.node] = True
        is_kept = self.has & ~described
        self.kept, self.asked = is_kept.nonzero()[0], (~is_kept).nonzero()[0]
        # One node is the usual case, and only its row need be written.
        first, last = (int(self.asked[0]), int(self.asked[-1])) if len(self.asked) else (0, -1)
        self._span, self._new = slice(first, last + 1), np.zeros((last + 1 - first, layout.width), np.float32)

    def read(self, id: str) -> Array | None:
        return self._stored[:, columns] if (columns := self._columns.get(id)) else None

    def add(self, id: str, to: Array, factors: Array) -> None:
        if columns := self._columns.get(id):
            _add(to, factors, self._stored, columns.start, columns.stop)

    def complete(self, id: str, means: Array, factors: Array | None) -> None:
        if factors is None:
            self.write(id, means[:, 0])
        elif columns := self._columns.get(id):
            _complete(means, factors, self._stored, columns.start, columns.stop, self._new, self._span.start)

    def write(self, id: str, values: Array) -> None:
        if columns := self._columns.get(id):
            self._new[:, columns] = values[self._span]

    def pack(self, layout: StateLayout) -> PackedStates:
        return PackedStates(
            self.asked, _rounded(self._new.take(self.asked - self._span.start, 0).take(layout.stored, 1))
        )


def _rounded(values: Array) -> Array:
    """It overwrites the values."""
    bits = values.view(np.uint32)
    bits += np.uint32(0x8000)
    bits >>= 16
    return bits.astype(np.uint16)


@kernel
def _unpack(packed: Array, rows: Array, columns: Array, whole: Array) -> None:
    if packed.shape != (len(rows), len(columns)):
        raise ValueError("the states do not fit their layout")
    for k in range(len(rows)):
        for c in range(len(columns)):
            whole[np.uintp(rows[k]), np.uintp(columns[c])] = np.uint32(packed[k, c]) << 16


@kernel
def _add(to: Array, factors: Array, stored: Array, first: int, end: int) -> None:
    if to.shape[2] != end - first or not len(to) == len(factors) == len(stored):
        raise ValueError("a part of the states has another width than its view")
    for i in range(len(to)):
        part = stored[i, first:end]
        for fold in range(to.shape[1]):
            for c in range(len(part)):
                to[i, fold, c] += factors[i] * part[c]


@kernel
def _complete(means: Array, factors: Array, stored: Array, first: int, end: int, new: Array, top: int) -> None:
    _add(means, factors, stored, first, end)
    for i in range(len(new)):
        for c in range(end - first):
            new[i, first + c] = means[top + i, 0, c]


@kernel
def _used(part: Array) -> Array:
    """As any(axis=0), which is slow on short rows."""
    used = np.zeros(part.shape[1], np.bool_)
    for row in range(len(part)):
        for column in range(len(used)):
            used[column] |= part[row, column] != 0
    return used
