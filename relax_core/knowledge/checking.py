"""Holds a knowledge base's table against its contributions, and mends what differs."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from pydantic import BaseModel, computed_field

from relax_core.errors import Damaged
from relax_core.knowledge import latest, records, rows, stated, upkeep
from relax_core.knowledge.contribution import Contribution, record_name
from relax_core.knowledge.draft import Draft, drafting
from relax_core.knowledge.rows import KEPT, PIN, STATED
from relax_core.knowledge.snapshot import Snapshot, no_such
from relax_core.knowledge.table.pages import COUNT, KEY, C
from relax_core.knowledge.table.reading import Table, total
from relax_core.knowledge.table.segments import Segment, read_segments
from relax_core.model import arrays
from relax_core.model.arrays import Array
from relax_core.stores.base import LOCK, Moved, Store
from relax_core.stores.leases import leased

_ROWS_IN_MEMORY = 2**19


class Findings(BaseModel):
    name: str
    tasks: int  # whose contributions could be read
    wrong_counts: int  # that are not the sum of those
    damaged_records: int  # missing or unreadable
    stray_records: int  # that nothing names
    lost_tasks: int  # Repairing cannot bring these back: run the tasks again, or restore a backup.
    lost_labels: int  # pins, and known labels of tasks that have left the window
    abandoned: bool  # whether a killed process left something staged. The next commit removes it
    repaired: bool = False

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return not (self.wrong_counts or self.damaged_records or self.stray_records)


def check(store: Store, kb: str, repair: bool = False) -> Findings:
    if not store.head(kb).version:
        raise no_such(kb)
    while True:
        records.forget_cached()  # It is the store that is being checked.
        with suppress(Moved), leased(store, kb, LOCK) if repair else store.holding(kb) as lease:
            listed, whole = store.records(kb), Snapshot(store, kb)
            snapshot = whole.keeping(list(_readable(whole)))
            with drafting(snapshot, str(lease) if repair else None, force=True) as draft:
                # A record that was there both before and after the head was read belongs to that head, or is a stray.
                findings = _Audit(draft, whole, listed & store.records(kb), repair).findings()
                if repair and not findings.ok:
                    draft.commit()
                    findings.repaired = True
            break
    if repair:
        upkeep.after_edit(store, kb)
    return findings


def _readable(snapshot: Snapshot) -> Iterator[Segment]:
    for listed in snapshot.head.segments:
        with suppress(Damaged):
            [segment] = read_segments(snapshot.records, [listed])
            if sum(map(len, Table((segment,), snapshot.records).scan())) == listed.rows:
                yield segment


class _Audit:
    """Works out what the table should hold. With `repair`, it also drafts the difference."""

    def __init__(self, draft: Draft, whole: Snapshot, published: set[str], repair: bool) -> None:
        self._draft, self._snapshot, self._whole, self._repair = draft, draft.snapshot, whole, repair
        self._damaged = {listed.name for listed in set(whole.head.segments) - set(self._snapshot.head.segments)}
        self._strays = published - {listed.name for listed in whole.head.segments}
        self._expected: list[Segment] = []  # negated, so that a sound table cancels them
        self._held: list[Array] = []
        self._mentions: Counter[str] = Counter()
        self._totals: Counter[str] = Counter()
        self._stamps: set[int] = set()

    def findings(self) -> Findings:
        head, draft = self._snapshot.head, self._draft
        self._expect_contributions()
        self._expect_stated()
        self._check_latest()
        wrong = 0

        def corrections() -> Iterator[Array]:
            nonlocal wrong
            expected = (*self._expected, Segment.of([total(self._held)]))
            for chunk in Table((*self._snapshot.table.segments, *expected), self._snapshot.records).scan():
                wrong += len(chunk)
                yield rows.negated(chunk)

        draft.add_rows(corrections()) if self._repair else sum(1 for _ in corrections())
        self._mentions.subtract(
            {label: count for label, count in zip(head.labels, head.mentions, strict=True) if label}
        )
        self._totals.subtract({"tasks": head.tasks, "pins": head.pins, "kept": head.kept})
        draft.codes(self._mentions)
        draft.mentions.update(self._mentions)
        draft.totals.update(self._totals, edits=1)
        draft.dead += self._damaged | self._strays
        draft.exact = bool(self._damaged)
        return Findings(
            name=self._snapshot.kb,
            tasks=len(self._stamps),
            wrong_counts=wrong + sum(map(bool, [*self._mentions.values(), *self._totals.values()])),
            damaged_records=len(self._damaged),
            stray_records=len(self._strays),
            lost_tasks=max(-self._totals["tasks"], 0),
            lost_labels=max(-self._totals["pins"] - self._totals["kept"], 0),
            abandoned=self._whole.stored.collectable,
        )

    def _expect_contributions(self) -> None:
        named = dict.fromkeys(entry.record for entry in self._snapshot.entries())
        task_ids = {found.task_id for record in named if (found := self._expect(record, set()))}
        # Where the table has lost a task's rows, its contribution is still the truth.
        for name in sorted(self._strays) if len(task_ids) < self._snapshot.head.tasks else ():
            with suppress(ValueError):
                if name == record_name(record := int(name.partition("-")[2], 16)):
                    task_ids |= {found.task_id} if (found := self._expect(record, task_ids)) else set()

    def _expect(self, record: int, unless: set[str]) -> Contribution | None:
        try:
            found = self._snapshot.contribution(record)
        except Damaged:
            self._damaged.add(record_name(record))
            self._strays.discard(record_name(record))
            return None
        if found.task_id in unless:
            return None
        self._strays.discard(record_name(record))
        self._stamps.add(found.stamp)
        self._mentions.update(found.labels)
        self._totals["tasks"] += 1
        chunks = rows.of_contribution(found, record, self._draft.codes(found.labels), -1)
        if found.size > _ROWS_IN_MEMORY // 16:
            self._expected.append(Segment.of(chunks))
        else:
            self._held.append(np.concatenate(list(chunks)))
            if len(self._held) % 64 == 0 and sum(map(len, self._held)) > _ROWS_IN_MEMORY:
                self._expected.append(Segment.of([total(self._held)]))
                self._held = []
        return found

    def _expect_stated(self) -> None:
        """These rows are their own truth, if they are sound."""
        snapshot = self._snapshot
        for kind in STATED:
            found = snapshot.table.everything(kind)
            found = found[found[:, COUNT] > 0]
            if kind in (PIN, KEPT):
                found = found[(found[:, C] > 0) & (found[:, C] <= len(snapshot.head.labels))]
                found = found[arrays.run_starts(found[:, KEY])]
                named = [names.is_not_null().to_numpy() for names in stated.named(snapshot, found) if names is not None]
                found = found[np.all(named, axis=0)]
                found[:, COUNT] = 1
                self._expect_names(found)
                self._totals["pins" if kind == PIN else "kept"] += len(found)
            self._held.append(rows.negated(found))

    def _expect_names(self, found: Array) -> None:
        if len(found):
            nodes, tasks, labels = stated.named(self._snapshot, found)
            self._held += stated.name_rows(found, nodes, tasks, -1)
            self._mentions.update(labels)

    def _check_latest(self) -> None:
        if not (kept := self._snapshot.head.latest):
            return
        self._strays.discard(kept.record)
        try:
            [data] = self._snapshot.records.whole([kept.record], lambda _, data: data)
            latest.from_bytes(data, latest.NO_EDGES, self._snapshot.kb)
        except Damaged:
            self._damaged.add(kept.record)
        if kept.record in self._damaged or kept.stamp not in self._stamps:
            self._draft.update(lambda head: head._replace(latest=None) if head.latest == kept else head)
