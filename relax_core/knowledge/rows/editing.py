"""Takes rows out: by task, by time, or by id or entity. The histories are then built anew from what is left."""

import dataclasses
from collections.abc import Callable, Collection, Sequence

import numpy as np
import polars as pl

from relax_core.knowledge.models import changing
from relax_core.knowledge.rows import blocks, events, index, window
from relax_core.knowledge.rows.batch import NO_IDS, is_in
from relax_core.knowledge.rows.blocks import Block
from relax_core.knowledge.rows.definition import Definition
from relax_core.knowledge.rows.index import Statements
from relax_core.knowledge.rows.pins import Pins
from relax_core.knowledge.rows.reading import advanced, rebuilt, schema_of
from relax_core.knowledge.rows.states import StoredStates
from relax_core.knowledge.stored import rows, stated
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import FORGOTTEN, PIN, RETIRED
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import HIGHEST, KEY
from relax_core.task import arrays, mentions
from relax_core.task.arrays import Array
from relax_core.task.dated import UNDATED


class Rewrite:
    """All the blocks, as an edit leaves them. `finish` drafts the difference."""

    def __init__(self, draft: Draft) -> None:
        assert draft.snapshot.head.rows
        self._draft, self._records = draft, blocks.records_of(draft.snapshot)
        self._head, self._pins = draft.snapshot.head.rows, Pins.of(draft.snapshot)
        self.stored = blocks.read(draft.snapshot, self._records)
        self._left = list(self.stored)

    def forget(self, task_ids: Collection[str]) -> None:
        """The labels that other tasks gave their rows stay, and wait."""
        self._change(lambda block: _emptied(block) if block.summary.id in task_ids else block)
        digests = {(each.summary.id, each.source.digest) for each in self.changed()}
        marks = arrays.distinct(np.array([rows.retired_key(*each) for each in digests], np.int64))
        had = index.rows_of(self._draft.snapshot, RETIRED, marks)[:, KEY]
        self._draft.add_rows([rows.made(RETIRED, np.setdiff1d(marks, had), FORGOTTEN)])
        latest = max((int(block.batch.time.max(initial=UNDATED)) for block in self._left), default=UNDATED)
        self._head = self._head._replace(clock=latest)
        if (self._pins.counts_from > latest).any():
            self._pins = self._pins.until(latest)
            self._pins.store(self._draft)
        self._withdraw_models()

    def forget_before(self, time: int) -> None:
        self._cut(time)
        self._withdraw_models()

    def fit_window(self) -> None:
        snapshot = self._draft.snapshot
        if not snapshot.head.window or (most := snapshot.head.window.tasks) is None:
            return self._cut(window.start(snapshot))
        leaving = set(sorted({block.source[1:3] for block in self._left if not block.source.left})[:-most])
        gone = [block.batch for block in self._left if block.source[1:3] in leaving]
        latest = max((int(batch.time.max(initial=UNDATED)) for batch in gone), default=UNDATED)
        self._head = self._head._replace(floor=max(self._head.floor, latest))
        self._without_rows(pl.concat([NO_IDS, *(batch.ids for batch in gone)]))
        return self._change(lambda block: _only_undated(block) if block.source[1:3] in leaving else block)

    def erase(self, name: str) -> pl.Series:
        """A row, or an entity with all its rows and related rows. Returns the ids of the rows."""
        ids = rows_named(self.stored, name)
        self._without_rows(ids)
        own = schema.options.own_kinds if (schema := schema_of(self._draft.snapshot)) else ()
        self._change(
            lambda b: b.keeping(related=[~(t.linked_to(name) | t.children_of(ids, own)) for t in b.batch.related])
        )
        spelt = mentions.spellings(name)
        self._change(lambda block: _without_mentions(block, lambda texts: is_in(texts.str.to_lowercase(), spelt)))
        stated.take_out(self._draft, index.rows_of(self._draft.snapshot, PIN, np.sort(Keys.of(ids).key)))
        return ids

    def changed(self) -> list[Block]:
        """As they were."""
        return [old for old, new in zip(self.stored, self._left, strict=True) if new is not old]

    def finish(self) -> None:
        draft, snapshot, left = self._draft, self._draft.snapshot, [block for block in self._left if block.batch.size]
        if not self.changed():
            return draft.set_rows()
        for record, old, new in zip(self._records, self.stored, self._left, strict=True):
            if new is not old:
                blocks.remove(draft, record, old)
        blocks.add(
            draft, [new for old, new in zip(self.stored, self._left, strict=True) if new is not old and new.batch.size]
        )
        draft.totals.update(tasks=blocks.task_count(left) - snapshot.head.tasks, edits=1)
        draft.set_rows(clock=self._head.clock, floor=self._head.floor)
        if not draft.updated(snapshot.head).models:
            draft.set_rows(definition="", layers=()) if left or snapshot.head.pins else draft.set(rows=None)
        elif definition := Definition.of(snapshot):
            states = rebuilt(definition, [block.batch for block in left], self._pins, self._head)
            StoredStates(snapshot, definition.histories.widths).write(draft, states, anew=True)
        return None

    def _change(self, change: Callable[[Block], Block]) -> None:
        self._left = list(map(change, self._left))

    def _without_rows(self, ids: pl.Series) -> None:
        """With their labels, whichever task brought those."""
        keys = arrays.distinct(Keys.of(ids).key)

        def are_others(found: pl.Series) -> Array:
            # A set of many ids would be hashed again for each block.
            others: Array = ~is_in(found, ids) if len(ids) < arrays.FEW else arrays.find(Keys.of(found).key, keys) < 0
            return others

        self._change(lambda block: block.keeping(are_others(block.batch.ids), None, are_others(block.batch.stated.ids)))

    def _cut(self, time: int) -> None:
        self._without_rows(pl.concat([NO_IDS, *(b.batch.ids.filter(b.batch.time < time) for b in self._left)]))
        ids = pl.concat([NO_IDS, *(block.batch.ids for block in self._left)])

        def cut(block: Block) -> Block:
            stated = block.batch.stated
            waited = np.where(stated.since == UNDATED, block.source.time, stated.since) < time
            waited[waited] = ~is_in(stated.ids.filter(waited), ids)  # Their rows never came.
            block = block.keeping(None, block.batch.related_from(time), ~waited)
            is_over = block.source.time < time and _only_undated(block).batch.size == block.batch.size
            return _only_undated(block) if is_over else block

        self._change(cut)

    def _withdraw_models(self) -> None:
        first = min((block.source.stamp for block in self.changed()), default=HIGHEST)
        changing.withdraw(self._draft, lambda model: model.has_seen(first))
        self._draft.totals["forgets"] = first < HIGHEST


def rows_named(stored: Sequence[Block], name: str) -> pl.Series:
    """The name itself, which may be a row's id, and the ids of that entity's rows."""
    linked = (block.batch.ids.filter(block.batch.rows.linked_to(name)) for block in stored)
    return pl.concat([arrays.text_column([name]), *linked]).unique()


def restate(draft: Draft, keys: Array, pins: Pins) -> None:
    """Counts a change of pins: the rows of these sorted keys lose theirs, and some get these."""
    snapshot = draft.snapshot
    assert snapshot.head.rows
    draft.set_rows(unlearned=snapshot.head.rows.unlearned + len(pins.labels))
    if definition := Definition.of(snapshot):
        own = pins.dated()
        new = Statements.of_pins(Keys.of(own.ids).key, own.since, own.among(definition.labels), pins.pinned_at)
        states = StoredStates(snapshot, definition.histories.widths)
        states.write(draft, advanced(definition, events.of_pins(snapshot, definition, keys, new), states.read))


def fit_window(draft: Draft) -> None:
    if draft.snapshot.head.rows:
        (rewrite := Rewrite(draft)).fit_window()
        rewrite.finish()


def has_rows(snapshot: Snapshot, keys: Array) -> Array:
    return np.isin(keys, index.rows_of(snapshot, rows.ROW, arrays.distinct(keys))[:, KEY])


def _emptied(block: Block) -> Block:
    batch = block.batch
    related = [np.zeros(table.count, bool) for table in batch.related]
    return block.keeping(np.zeros(len(batch.ids), bool), related, np.zeros(len(batch.stated), bool))


def _only_undated(block: Block) -> Block:
    """Tables with no time describe entities as they are today, so they outlast their task."""
    if block.source.left:
        return block
    undated, block = tuple(table for table in block.batch.related if table.time is None), _emptied(block)
    return block._replace(source=block.source._replace(left=True), batch=block.batch._replace(related=undated))


def _without_mentions(block: Block, matches: mentions.Matcher) -> Block:
    old = block.batch.rows, *block.batch.related
    columns = [mentions.without_distinctive(table.columns, matches) for table in old]
    if all(table.columns is each for table, each in zip(old, columns, strict=True)):
        return block
    own, *related = (dataclasses.replace(table, columns=each) for table, each in zip(old, columns, strict=True))
    return block._replace(batch=block.batch._replace(rows=own, related=tuple(related)))
