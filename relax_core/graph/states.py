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

    def unpack(self, packed: Array) -> dict[str, Array]:
        whole = np.zeros((len(packed), sum(self.widths.values())), np.uint32)
        whole[:, self.stored] = packed
        whole <<= 16
        values = whole.view(np.float32)
        return {id: values[:, columns] for id, columns in self.columns.items()}


class PackedStates(NamedTuple):
    node: Array  # (k,) the task's nodes that have one
    values: Array  # (k, stored columns) uint16

    def take(self, rows: Array) -> "PackedStates":
        return PackedStates(self.node[rows], self.values[rows])


class States:
    """Those of one task's nodes: as they were stored, and as its views leave them."""

    def __init__(self, nodes: int, recording: bool) -> None:
        self.nodes, self.recording = nodes, recording
        self.has = np.zeros(nodes, bool)  # whether each node has a stored state
        self.kept = np.empty(0, np.intp)  # those that the task does not describe, and that keep what they had
        self._stored: dict[str, Array] = {}
        self._written: dict[str, Array] = {}

    def load(self, layout: StateLayout, stored: PackedStates, described: Array) -> None:
        packed = np.zeros((self.nodes, len(layout.stored)), np.uint16)
        packed[stored.node], self.has[stored.node] = stored.values, True
        self._stored, self.kept = layout.unpack(packed), np.flatnonzero(self.has & ~described)

    def read(self, id: str) -> Array | None:
        """(nodes, width), with 0 for a node that has no state."""
        return self._stored.get(id)

    def write(self, id: str, values: Array) -> None:
        """Rows past the task's own nodes are left out."""
        if self.recording:
            self._written[id] = _rounded(values[: self.nodes].astype(np.float32, copy=False).view(np.uint32))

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

    def pack(self, layout: StateLayout, nodes: Array | None = None) -> PackedStates:
        rows = slice(None) if nodes is None else nodes
        nodes = np.arange(self.nodes) if nodes is None else nodes
        whole = np.zeros((len(nodes), sum(layout.widths.values())), np.uint16)
        for id, columns in layout.columns.items():
            if id in self._written:
                whole[:, columns] = self._written[id][rows]
        return PackedStates(nodes, whole if len(layout.stored) == whole.shape[1] else whole.take(layout.stored, axis=1))


def _rounded(bits: Array) -> Array:
    rounded: Array = ((bits + np.uint32(0x8000)) >> 16).astype(np.uint16)
    return rounded


@kernel
def _used(part: Array) -> Array:
    """As any(axis=0), which is slow on short rows."""
    used = np.zeros(part.shape[1], np.bool_)
    for row in range(len(part)):
        for column in range(len(used)):
            used[column] |= part[row, column] != 0
    return used
