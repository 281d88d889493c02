"""The part of a check that only a knowledge base of rows has: its blocks, and its states against a rebuild."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from relax_core.errors import Damaged
from relax_core.features.histories.encoder import Histories
from relax_core.features.histories.states import LONG_AGO, Changed, MemoryStates
from relax_core.knowledge.models import changing
from relax_core.knowledge.rows import blocks
from relax_core.knowledge.rows.blocks import Block
from relax_core.knowledge.rows.definition import Definition, Form
from relax_core.knowledge.rows.pins import Pins
from relax_core.knowledge.rows.reading import rebuilt
from relax_core.knowledge.rows.states import StoredStates
from relax_core.knowledge.stored.draft import Draft
from relax_core.progress.stages import counted
from relax_core.task.arrays import Array


class RowAudit:
    """It adds to `damaged` and takes from `strays`, which are names of records."""

    def __init__(self, draft: Draft, damaged: set[str], strays: set[str]) -> None:
        head = draft.snapshot.of_rows
        self._draft, self._head, self._damaged = draft, head, damaged
        # Where the table has lost a block's rows, the block is still the truth.
        unlisted = [int(name[6:], 16) for name in strays if damaged and name.startswith("block-")]
        self._blocks: dict[int, Block] = {}
        records = dict.fromkeys([*blocks.records_of(draft.snapshot), *unlisted])
        for record in counted(records, "checking rows", len(records)):
            strays.discard(blocks.name_of(record))
            try:
                [self._blocks[record]] = blocks.read(draft.snapshot, [record])
            except Damaged:
                damaged.add(blocks.name_of(record))
        strays -= head.records()
        self.tasks = blocks.task_count(list(self._blocks.values()))

    def negated_index(self, mentions: Counter[str]) -> Iterator[list[Array]]:
        for record, block in self._blocks.items():
            mentions.update(block.source.labels)
            yield [block.indexed(record, self._draft, -1)]

    def wrong_states(self, repair: bool) -> int:
        """How many entities have another state than the stored rows give them."""
        draft, snapshot = self._draft, self._draft.snapshot
        try:
            Form.of(snapshot)
        except Damaged:
            self._damaged.add(self._head.form)
            draft.set_rows(form="")
        try:
            if not (definition := Definition.of(snapshot)):
                return 0
        except Damaged:
            self._damaged.add(self._head.definition)
            changing.withdraw(draft, lambda _: True)
            draft.set_rows(definition="", layers=())
            return 0
        batches = [block.batch for block in sorted(self._blocks.values(), key=lambda block: block.source.stamp)]
        states, widths = rebuilt(definition, batches, Pins.of(snapshot), self._head), definition.histories.widths
        stored, wrong = StoredStates(snapshot, widths), None
        with suppress(Damaged):
            wrong = _differing(states, stored.everything(), definition.histories, self._head.clock)
        if wrong is None:
            self._damaged.update(layer.record for layer in self._head.layers)
        if repair and wrong != 0:
            stored.write(draft, states, anew=True)
        return wrong or 0


def _differing(one: Changed, other: Changed, histories: Histories, clock: int) -> int:
    both, count = (MemoryStates(histories.widths), MemoryStates(histories.widths)), 0
    both[0].write(one)
    both[1].write(other)
    for part in one.keys() | other.keys():
        keys = np.unique(np.concatenate([each[part][0] for each in (one, other) if part in each]))
        first, second = (histories.comparable(part, each.read(part, keys), clock) for each in both)
        # Sums in another order differ by rounding. Times are large numbers, and get less leeway.
        is_close = np.where(
            first > LONG_AGO / 2, np.isclose(first, second, 1e-13), np.isclose(first, second, 1e-7, 1e-6)
        )
        count += int((~is_close.all(axis=1)).sum())
    return count
