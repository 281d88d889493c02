"""One whole state of a knowledge base. Reading it takes no lock."""

import copy
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Self, TypeVar

import numpy as np
import polars as pl

from relax_core.errors import NotFound
from relax_core.knowledge.stored import rows
from relax_core.knowledge.stored.contribution import Contribution, record_name
from relax_core.knowledge.stored.head import Head, RowsHead
from relax_core.knowledge.stored.keys import key_of
from relax_core.knowledge.stored.rows import NEWEST, OLDEST, TASK, Entry
from relax_core.knowledge.table.pages import KEY, A
from relax_core.knowledge.table.reading import LsmTree, gathered, ranges, whole
from relax_core.knowledge.table.records import Records
from relax_core.knowledge.table.segments import Segment, read_segments
from relax_core.progress.stages import counted
from relax_core.stores.base import Moved, Store, Stored
from relax_core.task import arrays
from relax_core.task.arrays import Array

T = TypeVar("T")


class Snapshot:
    """Any read may raise Moved, once the head has been swapped and what it named is gone."""

    def __init__(self, store: Store, kb: str, stored: Stored | None = None, head: Head | None = None) -> None:
        self.store, self.kb, self.stored = store, kb, stored or store.head(kb)
        self.head, self.records = head or Head.from_bytes(self.stored.head), Records(store, kb, self.stored.version)
        self._table: LsmTree | None = None

    @classmethod
    def loaded(cls, store: Store, kb: str, stored: Stored | None = None) -> Self:
        """With the small segments in hand, which are the ones that commits replace."""
        while True:
            with suppress(Moved):
                snapshot, stored = cls(store, kb, stored), None
                _ = snapshot.table
                return snapshot

    @property
    def table(self) -> LsmTree:
        if self._table is None:
            self._table = LsmTree(read_segments(self.records, self.head.segments), self.records)
        return self._table

    @property
    def of_rows(self) -> RowsHead:
        assert self.head.rows
        return self.head.rows

    def existing(self) -> Self:
        if self.head.is_empty:
            raise no_such(self.kb)
        return self

    def codes(self, labels: Iterable[str]) -> Array:
        """The code of each of a contribution's labels, then 0 for NONE."""
        code = {label: k for k, label in enumerate(self.head.labels, 1)}
        return np.array([*(code[label] for label in labels), 0])

    def positions(self, labels: Sequence[str]) -> Array:
        """For each code, its label's position among these, or NONE."""
        return arrays.positions([None, *self.head.labels], labels)

    def label_names(self, codes: Array) -> pl.Series:
        return arrays.named([None, *self.head.labels], codes)

    def names(self, kind: int, keys: Array) -> pl.Series:
        """The id that each key stands for. `kind` is NAME or TASK_NAME."""
        distinct = arrays.distinct(keys)
        found = self.table.rows(ranges(kind, distinct))
        at = arrays.find(keys, found[found[:, A] == 0, KEY])
        if len(keys) < arrays.FEW:
            return arrays.named([None, *rows.names(found).to_list()], at + 1)
        return arrays.take(arrays.text_column([None]).append(rows.names(found)), at + 1)

    def newest(self, count: int, until: int | None = None) -> list[Entry]:
        return rows.entries(self.table.rows(whole(NEWEST) if until is None else whole(NEWEST, -until), count))

    def entries(self) -> list[Entry]:
        """All of them, oldest first."""
        return rows.entries(self.table.everything(OLDEST))

    def record_of(self, task_id: str) -> int | None:
        found = self.table.rows(ranges(TASK, [key_of(task_id)]))
        return int(found[0, A]) if len(found) else None

    def contributions(self, records: Sequence[int]) -> list[Contribution]:
        return self.records.whole(list(map(record_name, records)), lambda _, data: Contribution.from_bytes(data))

    def contribution(self, record: int) -> Contribution:
        return self.contributions([record])[0]

    def each(self, entries: Sequence[Entry]) -> Iterator[tuple[int, Contribution]]:
        """Each entry's record and contribution. Small ones are fetched together."""
        batches = (np.cumsum([entry.size + 200 for entry in entries]) // 20_000).tolist()
        pairs = counted(zip(batches, entries, strict=True), "reading stored tasks", len(entries))
        for _, batch in itertools.groupby(pairs, lambda pair: pair[0]):
            records = [entry.record for _, entry in batch]
            yield from zip(records, self.contributions(records), strict=True)

    def keeping(self, segments: Sequence[Segment]) -> Self:
        """With only these of its segments, when the others are damaged."""
        other, names = copy.copy(self), {segment.name for segment in segments}
        other._table = LsmTree(tuple(segments), self.records)
        other.head = self.head._replace(segments=tuple(each for each in self.head.segments if each.name in names))
        return other

    def without(self, contributions: Iterable[tuple[int, Contribution]]) -> Self:
        """As it would be if these, each with its record, had never been made. Only for reading."""
        other, segments, fewer = (
            copy.copy(self),
            {each.name: each for each in self.table.segments},
            Counter[str | None](),
        )

        def negated() -> Iterator[Iterator[Array]]:
            for record, found in contributions:
                fewer.update([None, *found.labels])
                if not segments.pop(segment_name(record), None):
                    yield rows.of_contribution(found, record, self.codes(found.labels), -1)

        taken_out = gathered(negated())
        other._table = LsmTree((*taken_out, *segments.values()), self.records)
        mentions = zip(self.head.labels, self.head.mentions, strict=True)
        left = [(label, count - fewer[label] if label else 0) for label, count in mentions]
        labels, counts = tuple(label if count else None for label, count in left), tuple(count for _, count in left)
        other.head = self.head._replace(labels=labels, mentions=counts, tasks=self.head.tasks - fewer[None])
        return other


def segment_name(record: int) -> str:
    """A large contribution's rows are a segment of this name, until that is merged."""
    return f"rows-{record:x}"


def no_such(kb: str) -> NotFound:
    return NotFound(f"there is no knowledge base {kb!r}.", "Check {store}; `relax kb list` shows them.")


def read(store: Store, kb: str, reader: Callable[[Snapshot], T], stored: Stored | None = None) -> T:
    """The reader sees one state, and may be stopped and called again. `stored` is the head, if it is in hand."""
    with suppress(Moved):
        return reader(Snapshot.loaded(store, kb, stored))
    # A slow reader would be overtaken each time, so now the store keeps what it needs.
    while True:
        with suppress(Moved), store.holding(kb):
            return reader(Snapshot.loaded(store, kb))
