"""The entities that some events name, with their states in memory while those events are counted."""

from collections.abc import Mapping, Sequence

import numpy as np

from relax_core.features.histories.states import ReadStates
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.hashing import first_seen
from relax_core.task.keys import key_of
from relax_core.task.row_tables import Link

Named = tuple[Array, Array]  # keys, and each row's position in them or NONE
_MIX = -0x61C8864680B583EB  # odd, so that the keys of (a, b) and (b, a) differ


def pair_key(first: int, second: int) -> int:
    """As Keyer gives it, whose arithmetic wraps."""
    return (first * _MIX + second + 2**63) % 2**64 - 2**63


class Keyer:
    """It hashes a column's levels once, though rows and their labels both have them."""

    def __init__(self) -> None:
        self._keys: dict[tuple[str, int], Array] = {}

    def named(self, links: Mapping[str, Link], names: Sequence[str], rows: int) -> Named:
        """The entities of one link, or the pairs of two. A link that is missing is all gaps."""
        if not rows or not all(name in links for name in names):
            return np.empty(0, np.int64), np.full(rows, NONE, np.int32)
        if len(names) == 1:
            return self._of(links[names[0]])
        (first, a), (second, b) = (self._of(links[name]) for name in names)
        both, codes = (a != NONE) & (b != NONE), np.full(rows, NONE, np.int32)
        keys = first[a[both]] * _MIX + second[b[both]]
        codes[both], firsts = first_seen(keys.view(np.uint64))
        return keys[firsts], codes

    def _of(self, link: Link) -> Named:
        kind, column = link
        assert column.levels is not None
        if (keys := self._keys.get((kind, id(column.levels)))) is None:
            keys = np.array([key_of(f"{kind}:{value}") for value in column.levels.to_list()], np.int64)
            self._keys[kind, id(column.levels)] = keys
        return keys, column.values


class Entities:
    """Those of one part."""

    def __init__(self, part: str, keys: Sequence[Array], width: int, read: ReadStates) -> None:
        self._part, self._read = part, read
        self.keys = np.concatenate(keys)
        if len(self.keys) > 1:
            self.keys = arrays.distinct(self.keys)
        self.states = np.array(read(part, self.keys), np.float64, order="C") if len(self.keys) else np.empty((0, width))
        self.touched = np.zeros(len(self.keys), bool)

    def include(self, keys: Array) -> None:
        """Before anything is counted."""
        keys = arrays.distinct(keys)
        if len(new := keys[arrays.find(keys, self.keys) == NONE] if len(self.keys) else keys):
            keys = np.concatenate([self.keys, new])
            order = keys.argsort()
            self.keys, self.states = keys[order], np.concatenate([self.states, self._read(self._part, new)])[order]
            self.touched = np.zeros(len(keys), bool)

    def positions(self, keys: Array) -> Array:
        """With NONE after them, which a gap then finds."""
        found = np.empty(len(keys) + 1, np.int64)
        found[:NONE], found[NONE] = self.keys.searchsorted(keys), NONE
        return found

    def changed(self) -> tuple[Array, Array]:
        whole = np.count_nonzero(self.touched) == len(self.keys)
        return (self.keys, self.states) if whole else (self.keys[self.touched], self.states[self.touched])
