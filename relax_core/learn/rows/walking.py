"""Makes rows' histories a stretch of time after another, so that those of all rows are never held at once."""

from collections.abc import Iterator

import numpy as np

from relax_core.features.histories.encoder import Advanced, Histories
from relax_core.features.histories.events import Events
from relax_core.features.histories.states import Changed, MemoryStates, ReadStates
from relax_core.task.arrays import Array

CELLS_AT_ONCE = 2**25


def rows_at_once(histories: Histories) -> int:
    return 1 + CELLS_AT_ONCE // max(len(histories.features), 1)


class Walk:
    """From some stored states, which it does not change; or from none."""

    def __init__(self, histories: Histories, read: ReadStates | None = None) -> None:
        self._histories, self._states = histories, MemoryStates(histories.widths, read)

    @property
    def changed(self) -> Changed:
        return self._states.everything()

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
            advanced = self._histories.advance(events, self._states.read, asked[start : start + most])
            yield places[start : start + most], advanced
        self._states.write(advanced.changed)
