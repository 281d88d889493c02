"""Holds a task against what is stored, so that a row, a related row and a label each count once."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from relax_core.errors import TaskConflict
from relax_core.knowledge.models import schedule
from relax_core.knowledge.rows import blocks, index, tables, window
from relax_core.knowledge.rows.batch import Batch, is_in, last_for_each_date
from relax_core.knowledge.rows.blocks import Block
from relax_core.knowledge.rows.definition import Form
from relax_core.knowledge.rows.index import Found, Statements
from relax_core.knowledge.rows.reading import labels_of
from relax_core.knowledge.stored.head import Mark, RowsHead
from relax_core.knowledge.stored.keys import Keys, distinct_keys, shared_key
from relax_core.knowledge.stored.rows import BLOCK, RELATED, ROW_AT
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import A
from relax_core.task import arrays
from relax_core.task.arrays import Array
from relax_core.task.dated import UNDATED
from relax_core.task.row_tables import RowTable
from relax_core.task.task import TaskArrays


class Arrival(NamedTuple):
    snapshot: Snapshot
    task: TaskArrays
    head: RowsHead  # with the clock, delay and `otherwise` that hold once it is stored
    form: Form
    labels: tuple[str, ...]  # the knowledge base's and its own
    keys: Array  # of the task's rows
    found: list[Found]  # those that are stored
    unseen: Array  # the positions of the others
    answered: Batch  # those others, with the related rows and labels that are not stored
    counted: Array  # for each of those rows: False if it is from before the window
    new: Batch  # what is to be stored. It is `answered` itself, unless some of that is from before the window
    rewritten: dict[int, Block]  # by record: stored blocks, without the descriptions that it replaces
    corrected: int  # its labels that it has brought before, and that a later task has changed

    @classmethod
    def of(cls, snapshot: Snapshot, task: TaskArrays, replace: bool) -> Self:
        batch, keys = Batch.of(task), distinct_keys(task.ids).key
        head = _head_after(snapshot, task, batch)
        batch = batch._replace(row_keys=keys, label_keys=Keys.of(batch.stated.ids).key)
        form = Form.of(snapshot).extended(batch)
        batch, labels = form.conformed(batch), task.changed(labels=None).choices(labels_of(snapshot))
        is_unseen = np.ones(len(keys), bool)
        is_unseen[index.positions(found := index.find(snapshot, keys))] = False
        for each in found:
            _check_same(batch, each)
        rewritten: dict[int, Block] = {}
        related = [unseen_related(snapshot, form, table, rewritten) for table in batch.related]
        is_stated, corrected = _unseen_labels(snapshot, batch, labels, None if replace else task)
        answered = batch.keeping(is_unseen, related, is_stated)
        start = max(window.start(snapshot), UNDATED if replace else snapshot.head.forgotten_before)
        counted = answered.time >= start
        of_others = ~is_in(answered.stated.ids, answered.ids.filter(~counted))
        new = answered.keeping(counted, answered.related_from(start), of_others)
        return cls(
            snapshot,
            task,
            head,
            form,
            labels,
            keys,
            found,
            np.flatnonzero(is_unseen),
            answered,
            counted,
            new,
            rewritten,
            corrected,
        )

    def stored(self) -> list[Block]:
        """All the blocks, as it leaves them."""
        records = blocks.records_of(self.snapshot)
        return [self.rewritten.get(*each) for each in zip(records, blocks.read(self.snapshot, records), strict=True)]

    @property
    def new_labels(self) -> int:
        """Those that it states; and with `otherwise`, one for each row whose delay it ends."""
        if self.head.otherwise is None:
            return len(self.new.stated)
        after, until = (
            (head.clock - (self.head.delay or 0)) for head in (self.snapshot.head.rows or self.head, self.head)
        )
        stored = index.blocks_between(self.snapshot, ROW_AT, after, until) if after < until else []
        ended = sum(np.count_nonzero((each.batch.time > after) & (each.batch.time <= until)) for each in stored)
        return len(self.new.stated) + int(ended + np.count_nonzero(self.new.time <= until))

    def mark(self) -> Mark:
        """Once it is stored."""
        head = self.snapshot.head
        return schedule.mark_of(head._replace(labelled=head.labelled + self.new_labels, rows=self.head))

    @property
    def changes_rule(self) -> bool:
        """Whether the labels of stored rows arrive at other times than they did, or are others."""
        before = self.snapshot.head.rows or self.head
        return (before.delay, before.otherwise) != (self.head.delay, self.head.otherwise)


def _head_after(snapshot: Snapshot, task: TaskArrays, batch: Batch) -> RowsHead:
    data = task.row_data
    assert data
    head, latest = snapshot.head.rows or RowsHead(), int(batch.time.max(initial=task.time or UNDATED))
    head = head._replace(clock=max(head.clock, latest))
    if task.header.options.score:
        return head
    return head._replace(
        delay=head.delay if data.delay is None else data.delay, otherwise=data.otherwise or head.otherwise
    )


def _check_same(batch: Batch, found: Found) -> None:
    new, old = batch.with_rows(found.asked), found.block.batch.with_rows(found.at)
    for node in new.ids.filter(new.ids != old.ids):
        raise shared_key(node)
    for node in new.ids.filter(np.not_equal(*tables.contents(new.rows, old.rows))):
        raise TaskConflict.about_row(node)


def unseen_related(snapshot: Snapshot, form: Form, table: RowTable, rewritten: dict[int, Block]) -> Array:
    """A related row has no id, so it is known by its content. Equal rows in one input are as many rows.

    A new description of an entity takes the place of the stored one, whose block is then `rewritten`.
    """
    described = form.described(table.name)
    places = tables.place_keys(table, described)
    records = arrays.distinct(index.rows_of(snapshot, RELATED, arrays.distinct(places))[:, A]).tolist()
    stored = blocks.read(snapshot, records)
    if not (own := [each for block in stored for each in block.batch.related if each.name == table.name]):
        return np.ones(table.count, bool)
    is_unseen = tables.not_among(*tables.contents(table, old := tables.joined(own)))
    had = {column.name for column in old.named()}
    for column in table.named() if described else ():
        is_unseen |= column.name not in had and column.filled()
    if described and is_unseen.any():
        has_entity = next(values for _, values in table.links if values.name == described).filled()
        outdated = places[is_unseen & has_entity]
        for record, block in zip(records, stored, strict=True):
            block = rewritten.get(record, block)
            kept = [~np.isin(tables.place_keys(each, described), outdated) for each in block.batch.related]
            if (left := block.keeping(related=kept)) is not block:
                rewritten[record] = left
    return is_unseen


def _unseen_labels(
    snapshot: Snapshot, batch: Batch, labels: tuple[str, ...], task: TaskArrays | None
) -> tuple[Array, int]:
    """One for each row and date, and only where that is not the stored one.

    If this very task has stated one before, a later task's correction stands. Such labels are counted.
    """
    new = Statements.arriving(batch, labels)
    order = np.argsort(new.label, kind="stable")  # So that a tie does not go by the order of the input.
    at = order[last_for_each_date(new.key[order], new.since[order])]
    old, corrected = Statements.joined(Statements.stored(snapshot, arrays.distinct(new.key), labels)), 0
    if len(old.key):
        at = at[~_are_among(new.take(at), old.take(last_for_each_date(old.key, old.since)))]
    if task and len(old.key) and len(at):
        old = old.take(_are_among(old, new.take(at)))
        own = [stamp for stamp in arrays.distinct(old.stamp).tolist() if _is_of(snapshot, stamp, task)]
        is_repeated = _are_among(new.take(at), old.take(np.isin(old.stamp, own)))
        at, corrected = at[~is_repeated], int(is_repeated.sum())
    return np.bincount(at, minlength=len(new.key)) > 0, corrected


def _are_among(some: Statements, others: Statements) -> Array:
    """By row, date and label."""
    own, theirs = (
        pl.DataFrame({"key": each.key, "since": each.since, "label": each.label.astype(np.int64)})
        for each in (some, others)
    )
    found = own.with_row_index("at").join(theirs, on=own.columns, how="semi")["at"].to_numpy()
    return np.bincount(found, minlength=len(own)) > 0


def _is_of(snapshot: Snapshot, stamp: int, task: TaskArrays) -> bool:
    [block] = blocks.read(snapshot, index.rows_of(snapshot, BLOCK, np.array([-stamp]))[:1, A].tolist())
    return (block.summary.id, block.source.digest) == (task.id, task.digest)
