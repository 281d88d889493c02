"""Makes rows' histories a stretch of time after another, so that those of all rows are never held at once."""

from collections.abc import Iterator

import numpy as np

from relax_core.features.histories.encoder import Advanced, Histories
from relax_core.features.histories.events import Events
from relax_core.features.histories.states import Changed, MemoryStates, ReadStates
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array

CELLS_AT_ONCE = 2**25


def rows_at_once(histories: Histories) -> int:
    return 1 + CELLS_AT_ONCE // max(len(histories.features), 1)


class Walk:
    """From some stored states, which it does not change."""

    def __init__(self, histories: Histories, read: ReadStates) -> None:
        self._histories, self._stored = histories, read
        self.changed: Changed = {}

    def through(self, events: Events, asked: Array) -> Iterator[tuple[Array, Advanced]]:
        """Some of the asked rows at a time, as places in `asked`."""
        return self._through(events, asked, np.arange(len(asked)))

    def _through(self, events: Events, asked: Array, places: Array) -> Iterator[tuple[Array, Advanced]]:
        time, most = events.rows.time, rows_at_once(self._histories)
        assert time is not None
        if len(asked) > most and (first := time[asked].min()) < (last := time[asked].max()):
            middle = int(np.clip(np.quantile(time[asked], 0.5, method="lower"), first, last - 1))
            halves, is_early = list(events.split(middle)), time <= middle
            for within in (is_early, ~is_early):
                some = within[asked]
                yield from self._through(halves.pop(0), np.cumsum(within)[asked[some]] - 1, places[some])
            return
        for start in range(0, max(len(asked), 1), most):  # Rows of one moment may be too many as well.
            advanced = self._histories.advance(events, self._read, asked[start : start + most])
            yield places[start : start + most], advanced
        if not self.changed:
            self.changed = advanced.changed
            return
        merged = MemoryStates(self._histories.widths)
        merged.write(self.changed)
        merged.write(advanced.changed)
        self.changed = merged.everything()

    def _read(self, part: str, keys: Array) -> Array:
        if part not in self.changed:
            return self._stored(part, keys)
        changed, states = self.changed[part]
        found, is_new = np.empty((len(keys), states.shape[1])), (at := arrays.find(keys, changed)) == NONE
        found[~is_new], found[is_new] = states[at[~is_new]], self._stored(part, keys[is_new])
        return found
