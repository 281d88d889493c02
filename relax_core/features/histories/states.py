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
    def __init__(self, widths: Mapping[str, int]) -> None:
        self._parts: Changed = {part: (np.empty(0, np.int64), np.empty((0, width))) for part, width in widths.items()}

    def read(self, part: str, keys: Array) -> Array:
        held, states = self._parts[part]
        found = np.zeros((len(keys), states.shape[1]))
        if len(held):
            at = arrays.find(keys, held)
            found[at != NONE] = states[at[at != NONE]]
        return found

    def write(self, changed: Changed) -> None:
        for part, (keys, states) in changed.items():
            merged = np.union1d(self._parts[part][0], keys)
            whole = self.read(part, merged)
            whole[merged.searchsorted(keys)] = states
            self._parts[part] = merged, whole

    def everything(self) -> Changed:
        return {part: held for part, held in self._parts.items() if len(held[0])}
