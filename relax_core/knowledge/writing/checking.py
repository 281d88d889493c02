"""Holds a knowledge base's table against its contributions, and mends what differs."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from pydantic import BaseModel, computed_field

from relax_core.errors import Damaged
from relax_core.knowledge.models import changing, states, storage
from relax_core.knowledge.stored import inputs, rows, stated
from relax_core.knowledge.stored.contribution import record_name
from relax_core.knowledge.stored.draft import Draft, drafting
from relax_core.knowledge.stored.head import KeptInput, Position
from relax_core.knowledge.stored.rows import DATED, INPUT, KEPT, PIN, STATED
from relax_core.knowledge.stored.snapshot import Snapshot, no_such
from relax_core.knowledge.table import records
from relax_core.knowledge.table.pages import COUNT, KEY, C
from relax_core.knowledge.table.reading import LsmTree, gathered
from relax_core.knowledge.table.segments import Segment, read_segments
from relax_core.knowledge.upkeep import compaction
from relax_core.progress.stages import counted
from relax_core.stores.base import LOCK, Moved, Store
from relax_core.stores.leases import leased
from relax_core.task import arrays
from relax_core.task.arrays import Array
from relax_core.task.task import NO_EDGES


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
        compaction.after_edit(store, kb)
    return findings


def _readable(snapshot: Snapshot) -> Iterator[Segment]:
    for listed in snapshot.head.segments:
        with suppress(Damaged):
            [segment] = read_segments(snapshot.records, [listed])
            if sum(map(len, LsmTree((segment,), snapshot.records).scan())) == listed.rows:
                yield segment


class _Audit:
    """Works out what the table should hold. With `repair`, it also drafts the difference."""

    def __init__(self, draft: Draft, whole: Snapshot, published: set[str], repair: bool) -> None:
        self._draft, self._snapshot, self._whole, self._repair = draft, draft.snapshot, whole, repair
        self._damaged = {listed.name for listed in set(whole.head.segments) - set(self._snapshot.head.segments)}
        self._strays = published - {listed.name for listed in whole.head.segments}
        self._mentions: Counter[str] = Counter()
        self._totals: Counter[str] = Counter()
        self._stamps: dict[str, int] = {}  # by task id
        self._positions: set[Position] = set()

    def findings(self) -> Findings:
        head, draft = self._snapshot.head, self._draft
        truth, wrong = self._of_contributions(), 0
        if head.rows:
            from relax_core.knowledge.writing.checking_rows import RowAudit

            audit = RowAudit(draft, self._damaged, self._strays)
            truth, wrong = map(iter, audit.negated_index(self._mentions)), audit.wrong_states(self._repair)
            self._totals["tasks"] = audit.tasks
        # Negated, so that a sound table cancels them.
        expected = gathered(itertools.chain(truth, ([each] for each in self._stated())))
        self._check_large()
        self._check_models()
        tasks = self._totals["tasks"]

        def corrections() -> Iterator[Array]:
            nonlocal wrong
            for chunk in LsmTree((*self._snapshot.table.segments, *expected), self._snapshot.records).scan():
                wrong += len(chunk)
                yield rows.negated(chunk)

        draft.add_rows(corrections()) if self._repair else sum(1 for _ in corrections())
        self._mentions.subtract(
            {label: count for label, count in zip(head.labels, head.mentions, strict=True) if label}
        )
        self._totals.subtract({"tasks": head.tasks, "pins": head.pins, "kept": head.kept, "small": head.small})
        draft.codes(self._mentions)
        draft.mentions.update(self._mentions)
        draft.totals.update(self._totals, edits=1)
        draft.dead += self._damaged | self._strays
        draft.exact |= bool(self._damaged)
        return Findings(
            name=self._snapshot.kb,
            tasks=tasks,
            wrong_counts=wrong + sum(map(bool, [*self._mentions.values(), *self._totals.values()])),
            damaged_records=len(self._damaged),
            stray_records=len(self._strays),
            lost_tasks=max(-self._totals["tasks"], 0),
            lost_labels=max(-self._totals["pins"] - self._totals["kept"], 0),
            abandoned=self._whole.stored.collectable,
        )

    def _of_contributions(self) -> Iterator[Iterator[Array]]:
        records = dict.fromkeys(entry.record for entry in self._snapshot.entries())
        for record in counted(records, "checking tasks", len(records)):
            yield from self._of_contribution(record)
        # Where the table has lost a task's rows, its contribution is still the truth.
        for name in sorted(self._strays) if len(self._stamps) < self._snapshot.head.tasks else ():
            if re.fullmatch("task-[0-9a-f]{1,16}", name):
                yield from self._of_contribution(int(name.removeprefix("task-"), 16))

    def _of_contribution(self, record: int) -> Iterator[Iterator[Array]]:
        try:
            found = self._snapshot.contribution(record)
        except Damaged:
            self._damaged.add(record_name(record))
            self._strays.discard(record_name(record))
            return
        if found.task_id not in self._stamps:
            self._strays.discard(record_name(record))
            self._stamps[found.task_id] = found.stamp
            self._positions.add((found.time, found.stamp))
            self._mentions.update(found.labels)
            self._totals["tasks"] += 1
            yield rows.of_contribution(found, record, self._draft.codes(found.labels), -1)

    def _stated(self) -> Iterator[Array]:
        """These rows are their own truth, if they are sound."""
        snapshot = self._snapshot
        for kind in STATED:
            found = snapshot.table.everything(kind)
            found = found[found[:, COUNT] > 0]
            if kind in (PIN, KEPT):
                found = found[np.isin(found[:, C] & ~DATED, np.arange(len(snapshot.head.labels)) + 1)]
                found = found[arrays.run_starts(found[:, KEY])]
                named = [names.is_not_null().to_numpy() for names in stated.named(snapshot, found) if names is not None]
                found = found[np.all(named, axis=0)]
                found[:, COUNT] = 1
                nodes, tasks, labels = stated.named(snapshot, found)
                yield from stated.name_rows(found, nodes, tasks, -1) if len(found) else ()
                self._mentions.update(labels)
                self._totals["pins" if kind == PIN else "kept"] += len(found)
            elif kind == INPUT:
                found = rows.of_inputs(list(filter(self._is_sound, rows.inputs(found))), 1)
                self._totals["small"] += len(found)
            yield rows.negated(found)

    def _check_large(self) -> None:
        if (kept := self._snapshot.head.latest) and kept.record and not self._is_sound(kept):
            gone = kept._replace(record="")
            self._draft.update(lambda head: head._replace(latest=gone) if head.latest == kept else head)
            self._strays.discard(kept.record)  # It goes with the head's name for it.

    def _check_models(self) -> None:
        """A damaged one is withdrawn. Another can be trained."""
        unsound = []
        for listed in self._snapshot.head.models:
            self._strays -= {listed.record, listed.states}
            try:
                storage.ModelRecord.from_bytes(storage.raw(self._snapshot, listed))
                states.all_entries(self._snapshot, listed)
            except Damaged:
                self._damaged.add(listed.record)
                unsound.append(listed)
        changing.withdraw(self._draft, unsound.__contains__)

    def _is_sound(self, kept: KeptInput) -> bool:
        """Whether an input can be read, and has its contribution."""
        try:
            inputs.from_bytes(inputs.raw(self._snapshot, [kept])[0], NO_EDGES, self._snapshot.kb)
        except Damaged:
            self._damaged.add(kept.record)
        if kept.record in self._damaged or kept.position in self._positions:
            self._strays.discard(kept.record)
        return kept.record not in self._damaged and kept.position in self._positions
