"""The pins of timed rows.

A pin counts in the histories from the knowledge base's clock as it was when the pin was set, so every later row sees
it, however old the data are. That time is never after the clock. Whether a pin or a given label holds still goes by
when the pin was set.
"""

from typing import NamedTuple, Self

import numpy as np

from relax_core.knowledge.rows.batch import Batch, joined_labels
from relax_core.knowledge.stored import stated
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import A, B
from relax_core.labels import yields_to_pin
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.dated import UNDATED, DatedLabels


class Pins(NamedTuple):
    labels: dict[str, str]  # by the id of the row
    pinned_at: Array
    counts_from: Array

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        labels, found = stated.pins_and_rows(snapshot)
        return cls(labels, -found[:, A], found[:, B])

    def until(self, clock: int) -> Self:
        return self._replace(counts_from=np.minimum(self.counts_from, clock))

    def store(self, draft: Draft) -> None:
        stated.put_pins(draft, self.labels, self.pinned_at, self.counts_from)

    def dated(self) -> DatedLabels:
        labels = tuple(sorted(set(self.labels.values())))
        label = arrays.positions(list(self.labels.values()), labels).astype(np.int16)
        return DatedLabels(arrays.text_column(list(self.labels)), labels, label, self.counts_from)

    def added_to(self, batch: Batch, delay: int | None) -> Batch:
        """As labels, in the place of those that yield to them."""
        if not self.labels:
            return batch
        own, given = self.dated(), batch.stated
        pin = arrays.locate(given.ids, own.ids)
        at = np.flatnonzero(pin != NONE)
        due = np.append(batch.time + (delay or 0), UNDATED)[arrays.locate(arrays.take(given.ids, at), batch.ids)]
        given_at = np.where(given.since[at] == UNDATED, due, given.since[at])
        gone = at[yields_to_pin(given_at, self.counts_from[pin[at]], self.pinned_at[pin[at]])]
        given = given.take(np.delete(np.arange(len(given)), gone))
        return batch._replace(stated=joined_labels([given, own]), label_keys=None)
