"""Takes rows out: by task, by time, or by id or entity. The histories are then built anew from what is left."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np
import polars as pl

from relax_core.knowledge.models import changing
from relax_core.knowledge.rows import blocks, events, index, window
from relax_core.knowledge.rows.batch import NO_IDS, Batch, is_in
from relax_core.knowledge.rows.blocks import Block
from relax_core.knowledge.rows.definition import Definition
from relax_core.knowledge.rows.index import Statements
from relax_core.knowledge.rows.pins import Pins
from relax_core.knowledge.rows.reading import advanced, own_kinds, rebuilt
from relax_core.knowledge.rows.states import StoredStates
from relax_core.knowledge.stored import rows, stated, verdicts
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.head import ListedModel
from relax_core.knowledge.stored.keys import Keys, key_of
from relax_core.knowledge.stored.rows import FORGOTTEN, LEFT, PIN, RETIRED
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import HIGHEST, KEY, B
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
        self._left, self._definition = list(self.stored), Definition.of(draft.snapshot)
        self._marks = draft.snapshot.table.everything(LEFT)

    def has_task(self, task_id: str) -> bool:
        """Whether anything of it is left, if only in a model."""
        key, models = key_of(task_id), self._draft.snapshot.head.models
        return (
            any(block.summary.id == task_id for block in self.stored)
            or key in self._marks[:, KEY]
            or any(model.task == key for model in models)
        )

    def forget(self, task_ids: Collection[str]) -> None:
        """The labels that other tasks gave their rows stay, and wait."""
        self._change(lambda block: _emptied(block) if block.summary.id in task_ids else block)
        digests = {(each.summary.id, each.source.digest) for each in self.changed()}
        marks = arrays.distinct(np.array([rows.retired_key(*each) for each in digests], np.int64))
        had = index.rows_of(self._draft.snapshot, RETIRED, marks)[:, KEY]
        self._draft.add_rows([rows.made(RETIRED, np.setdiff1d(marks, had), FORGOTTEN)])
        latest = _latest(block.batch for block in self._left) if digests else self._head.clock
        self._head = self._head._replace(clock=latest)
        if (self._pins.counts_from > latest).any():
            self._pins = self._pins.until(latest)
            self._pins.store(self._draft)
        keys = list(map(key_of, task_ids))
        self._withdraw_models(np.isin(self._marks[:, KEY], keys), keys)

    def forget_before(self, time: int) -> None:
        self._cut(time)
        self._withdraw_models(self._marks[:, B] < time)

    def fit_window(self) -> None:
        snapshot = self._draft.snapshot
        if snapshot.head.window and snapshot.head.window.tasks is not None:
            self._keep_tasks(snapshot.head.window.tasks)
        else:
            self._cut(window.start(snapshot))
        self._marks = np.concatenate([self._marks, window.marks(snapshot, self.changed())])

    def erase(self, name: str) -> pl.Series:
        """A row, or an entity with all its rows and related rows. Returns the ids of the rows."""
        ids, spelt, own = rows_named(self.stored, name), mentions.spellings(name), own_kinds(self._draft.snapshot)
        self._without_rows(ids)
        self._change(
            lambda b: b.keeping(related=[~(t.linked_to(name) | t.children_of(ids, own)) for t in b.batch.related])
        )
        # The same cells as `keep_out` takes from later tasks, or a row that came again would have other content.
        self._change(lambda b: _without_mentions(b, lambda s: is_in(s.str.to_lowercase(), spelt) | is_in(s, ids)))
        stated.take_out(self._draft, index.rows_of(self._draft.snapshot, PIN, np.sort(Keys.of(ids).key)))
        verdicts.erase(self._draft, ids)

        # A model that is being fitted may have read the rows since the erasure began.
        self._draft.totals["forgets"] = 1
        lost = _levels(self.changed())
        texts = [*lost.filter(~is_in(lost, _levels(self._left))), *mentions.distinctive(ids)]
        changing.erase(self._draft, name, texts)
        # Training again does not change the histories, so a short id must not take another column's level with it.
        self._without_levels([*texts, *mentions.distinctive(arrays.text_column(changing.texts_of(name)))])
        return ids

    def changed(self) -> list[Block]:
        """As they were."""
        return [old for old, new in zip(self.stored, self._left, strict=True) if new is not old]

    def finish(self) -> None:
        draft, snapshot, left = self._draft, self._draft.snapshot, [block for block in self._left if block.batch.size]
        changed = [each for each in zip(self._records, self.stored, self._left, strict=True) if each[1] is not each[2]]
        for record, old, _ in changed:
            blocks.remove(draft, record, old)
        if changed:
            blocks.add(draft, [new for _, _, new in changed if new.batch.size])
            draft.totals.update(tasks=blocks.task_count(left) - snapshot.head.tasks, edits=1)
        draft.set_rows(clock=self._head.clock, floor=self._head.floor)
        models = draft.updated(snapshot.head).models
        needed = [self._marks[:0], *(self._marks[window.taught(self._marks, model)] for model in models)]
        draft.add_rows([rows.negated(snapshot.table.everything(LEFT))])
        draft.add_rows([np.unique(np.concatenate(needed), axis=0)])
        if not (models or left or snapshot.head.pins or snapshot.stored.journal > snapshot.head.joined):
            draft.set(rows=None)
        elif not models:
            draft.set_rows(definition="", layers=())
        elif self._definition and (changed or self._definition != Definition.of(snapshot)):
            states = rebuilt(self._definition, [block.batch for block in left], self._pins, self._head)
            StoredStates(snapshot, self._definition.histories.widths).write(draft, states, anew=True)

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

    def _keep_tasks(self, most: int) -> None:
        leaving = set(sorted({block.source.position for block in self._left if not block.source.left})[:-most])
        gone = [block.batch for block in self._left if block.source.position in leaving]
        self._head = self._head._replace(floor=max(self._head.floor, _latest(gone)))
        self._without_rows(pl.concat([NO_IDS, *(batch.ids for batch in gone)]))
        self._change(lambda block: _only_undated(block) if block.source.position in leaving else block)

    def _without_levels(self, texts: Sequence[str]) -> None:
        """The definition gets a new version, which its models must name."""
        if self._definition and (new := self._definition.without(texts)) != self._definition:
            self._definition, version = new, new.version
            new.store(self._draft)
            self._draft.update(lambda h: h._replace(models=tuple(m._replace(histories=version) for m in h.models)))

    def _withdraw_models(self, is_marked: Array, tasks: Collection[int] = ()) -> None:
        """Those that learned from a changed block, from the tasks of some marks, or as one of these tasks came."""
        first, marks = min((block.source.stamp for block in self.changed()), default=HIGHEST), self._marks[is_marked]

        def has_learned(model: ListedModel) -> bool:
            return model.has_seen(first) or model.task in tasks or bool(window.taught(marks, model).any())

        changing.withdraw(self._draft, has_learned)
        self._draft.totals["forgets"] = first < HIGHEST or any(map(has_learned, self._draft.snapshot.head.models))


def rows_named(stored: Sequence[Block], name: str) -> pl.Series:
    """The name itself, which may be a row's id, and the ids of that entity's rows."""
    linked = (block.batch.ids.filter(block.batch.rows.linked_to(name)) for block in stored)
    return pl.concat([arrays.text_column([name]), *linked]).unique()


def restate(draft: Draft, keys: Array, pins: Pins) -> None:
    """Counts a change of pins: the rows of these sorted keys lose theirs, and some get these."""
    snapshot = draft.snapshot
    assert snapshot.head.rows
    draft.set_rows()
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


def _latest(batches: Iterable[Batch]) -> int:
    return max((int(batch.time.max(initial=UNDATED)) for batch in batches), default=UNDATED)


def _levels(stored: Sequence[Block]) -> pl.Series:
    """Of all their categories."""
    columns = (c for block in stored for t in block.batch.all_tables for c in t.columns.named)
    return pl.concat([NO_IDS, *(c.levels for c in columns if c.type == "category" and c.levels is not None)]).unique()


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
    old = block.batch.all_tables
    columns = [mentions.without_distinctive(table.columns, matches) for table in old]
    if all(table.columns is each for table, each in zip(old, columns, strict=True)):
        return block
    own, *related = (dataclasses.replace(table, columns=each) for table, each in zip(old, columns, strict=True))
    return block._replace(batch=block.batch._replace(rows=own, related=tuple(related)))
