"""An entity's state is a row of numbers under its key. Each kind of entity is a part, with a width of its own."""

from collections.abc import Callable, Mapping

import numpy as np

from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array

# From a part and sorted, distinct keys to their states (keys, width) float64, with zeros for an unseen key.
ReadStates = Callable[[str, Array], Array]
Changed = dict[str, tuple[Array, Array]]  # by part: sorted keys and their whole new states

# States hold times as milliseconds since long ago, which a float64 has exactly. So 0 is before every event.
LONG_AGO = 2**50
ALWAYS = 1  # the time of an undated row


class MemoryStates:
    """`under` has the states of the keys that were never written here. Without it, those are unseen."""

    def __init__(self, widths: Mapping[str, int], under: ReadStates | None = None) -> None:
        self._widths, self._under = widths, under
        self._parts: dict[str, _Part] = {}

    def read(self, part: str, keys: Array) -> Array:
        if (held := self._parts.get(part)) is None:
            return self._under(part, keys) if self._under else np.zeros((len(keys), self._widths[part]))
        found, is_held = np.zeros((len(keys), self._widths[part])), (at := arrays.find(keys, held.keys)) != NONE
        found[is_held] = held.states[held.rows[at[is_held]]]
        if self._under and not is_held.all():
            found[~is_held] = self._under(part, keys[~is_held])
        return found

    def write(self, changed: Changed) -> None:
        for part, (keys, states) in changed.items():
            if part in self._parts:
                self._parts[part].write(keys, states)
            elif len(keys):
                self._parts[part] = _Part(keys, states)

    def everything(self) -> Changed:
        """All that was written. Later writes do not change it."""
        return {
            part: (held.keys, held.states[held.rows] if held.is_own else held.states)
            for part, held in self._parts.items()
        }


class _Part:
    """A state stays in its row, so a write copies only what it changes."""

    def __init__(self, keys: Array, states: Array) -> None:
        self.keys, self.rows, self.states = keys, np.arange(len(keys)), states
        self.is_own = False  # The first states are the caller's, and are copied only if more come.

    def write(self, keys: Array, states: Array) -> None:
        count, new = len(self.keys), keys[arrays.find(keys, self.keys) == NONE]
        if not self.is_own or count + len(new) > len(self.states):
            larger = np.empty((2 * (count + len(new)), states.shape[1]))
            larger[:count] = self.states[:count]
            self.states, self.is_own = larger, True
        before = self.keys.searchsorted(new)
        self.keys = np.insert(self.keys, before, new)
        self.rows = np.insert(self.rows, before, count + np.arange(len(new)))
        self.states[self.rows[self.keys.searchsorted(keys)]] = states
