"""A change of a knowledge base in the making. Every change is one: it writes new records, and swaps the head."""

import itertools
import random
import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from relax_core.knowledge.stored import rows
from relax_core.knowledge.stored.contribution import Contribution, record_name
from relax_core.knowledge.stored.head import Head, KeptInput, Position, RowsHead
from relax_core.knowledge.stored.rows import INPUT, OLDEST
from relax_core.knowledge.stored.snapshot import Snapshot, segment_name
from relax_core.knowledge.table import records, segments
from relax_core.knowledge.table.listed import Listed
from relax_core.knowledge.table.pages import KEY, A
from relax_core.knowledge.table.reading import LsmTree, ranges, total
from relax_core.knowledge.table.records import Staging, as_parts, new_number
from relax_core.knowledge.table.segments import NO_ROWS, WHOLE_ROWS, Segment
from relax_core.stores.base import LOCK, Moved, Part, Store, Stored, Swap
from relax_core.stores.leases import leased
from relax_core.task.arrays import Array

T = TypeVar("T")
# Makes a swap, perhaps together with something else.
Publish = Callable[[Swap], Stored]

# A commit merges its rows with segments of up to this many. Larger ones are left to upkeep.py.
SMALL_ROWS = WHOLE_ROWS // 2
_ROWS_IN_MEMORY = 2**18
_QUICK_TO_READ = 200  # bounds


class Draft:
    """Most changes commute, so a draft is applied to a head that has moved on, if what it read still stands."""

    def __init__(self, snapshot: Snapshot, staging: Staging) -> None:
        self.snapshot, self._staging = snapshot, staging
        self.exact = False  # True if it holds only for this very version
        self.mentions: Counter[str] = Counter()
        self.totals: Counter[str] = Counter()  # what to add to the head's fields of these names
        self.dead: list[str] = []
        self._codes: dict[str, int] = {}
        self._rows: list[Array] = []
        self._row_count = 0
        self._added: list[Listed] = []
        self._replaced: set[str] = set()
        self._removed: list[tuple[int, ...]] = []
        self._reads: list[tuple[Array, Array]] = []
        self._conditions: list[Callable[[Snapshot], bool]] = []
        self._offered: KeptInput | None = None
        self._for_head = set[str]()
        self._gone: set[Position] = set()  # the tasks that it removes, whose inputs go too
        self._updates: list[Callable[[Head], Head]] = []

    def read(self, bounds: Array) -> Array:
        """Rows that must still be the same when the draft is committed."""
        self.expect(bounds, found := self.snapshot.table.rows(bounds))
        return found

    def expect(self, bounds: Array, found: Array) -> None:
        self._reads.append((bounds, found))

    def require(self, condition: Callable[[Snapshot], bool]) -> None:
        """Of any later state that the draft is applied to."""
        self._conditions.append(condition)

    def codes(self, labels: Iterable[str]) -> Array:
        """The code of each label, then 0 for NONE. A new label takes a free place."""
        taken = {label: code for code, label in enumerate(self.snapshot.head.labels, 1) if label} | self._codes
        free = itertools.filterfalse(set(taken.values()).__contains__, itertools.count(1))
        for label in (labels := list(labels)):
            self._codes[label] = taken[label] = taken.get(label) or next(free)
        return np.array([*map(taken.get, labels), 0])

    def writing_in_background(self) -> AbstractContextManager[None]:
        return self._staging.in_background()

    def put(self, name: str, data: bytes) -> None:
        self._staging.put(as_parts(name, data))

    def put_for_head(self, name: str, parts: Iterable[Part]) -> None:
        """A record that goes again at once, unless the new head names it."""
        self._staging.put(parts)
        self._for_head.add(name)

    def update(self, change: Callable[[Head], Head]) -> None:
        self._updates.append(change)

    def updated(self, head: Head) -> Head:
        for update in self._updates:
            head = update(head)
        return head

    def set(self, **fields: Any) -> None:
        self.update(lambda head: head._replace(**fields))

    def set_rows(self, **fields: Any) -> None:
        """Every change of timed rows reads the states that it replaces, so it holds only for this version."""
        self.exact, fields = True, {"epoch": f"{new_number():x}"} | fields
        self.update(lambda head: head._replace(rows=(head.rows or RowsHead())._replace(**fields)))

    def add_rows(self, chunks: Iterable[Array], name: str | None = None) -> None:
        """The chunks follow each other in order. Many rows become a segment of their own at once, with this name."""
        held, count, chunks = [], 0, iter(chunks)
        for chunk in chunks:
            held.append(chunk)
            if (count := count + len(chunk)) > _ROWS_IN_MEMORY:
                return self._write(name, itertools.chain(held, chunks))
        if count:
            self._rows.append(np.concatenate(held))
            self._row_count += count
        if self._row_count > 2 * _ROWS_IN_MEMORY:
            self._write(None, [self._take_rows()])
        return None

    def keep(self, found: Contribution) -> int:
        """Writes a contribution's record, and returns its number."""
        record, data = new_number(), found.to_bytes()
        self.put(record_name(record), data)
        records.keep(record_name(record), found, len(data))
        return record

    def add(self, found: Contribution, record: int | None = None) -> int:
        record = self.keep(found) if record is None else record
        self.add_rows(rows.of_contribution(found, record, self.codes(found.labels), 1), segment_name(record))
        self.mentions.update(found.labels)
        self.totals["tasks"] += 1
        if found.of_rows != self.snapshot.head.untimed_rows:
            self.set(untimed_rows=found.of_rows)
        self.update(lambda head: head._replace(clock=max(head.clock, found.stamp)))
        return record

    def remove(self, record: int, found: Contribution) -> None:
        codes = self.codes(found.labels)
        if any(listed.name == segment_name(record) for listed in self.snapshot.head.segments):
            self.drop_segments([segment_name(record)])
        else:
            self.add_rows(rows.of_contribution(found, record, codes, -1))
        self.release(record, found)
        self.mentions.subtract(found.labels)
        self.totals["tasks"] -= 1
        self._gone.add((found.time, found.stamp))

    def rewrite(self, record: int, old: Contribution, new: Contribution) -> None:
        """For a contribution with the same place and labels. Nearly all their rows cancel, and the rest are written."""
        codes = self.codes(old.labels)
        self.release(record, old)
        both = rows.of_contribution(old, record, codes, -1), rows.of_contribution(new, self.keep(new), codes, 1)
        self.add_rows(LsmTree(tuple(map(Segment.of, both)), self.snapshot.records).scan())

    def release(self, record: int, found: Contribution) -> None:
        """Lets go of a contribution's record, which must still be in use at the commit."""
        self._removed.append((OLDEST, found.time, found.stamp, found.size, record, 1))
        self.dead.append(record_name(record))
        self.totals["edits"] = 1

    def keep_large(self, kept: KeptInput, data: bytes) -> None:
        """Keeps a task's input and result, unless a later large task has come by the time of the commit."""
        self._offered = self._with_record(kept, data)
        self._for_head.add(self._offered.record)

    def keep_small(self, kept: KeptInput, data: bytes) -> None:
        self.add_rows([rows.of_inputs([self._with_record(kept, data)], 1)])
        self.totals["small"] += 1

    def drop_small(self, kept: Sequence[KeptInput]) -> None:
        """They must still be kept at the commit."""
        if kept:
            found = rows.of_inputs(kept, 1)
            self.expect(ranges(INPUT, found[:, KEY], found[:, A]), found)
            self.add_rows([rows.negated(found)])
            self.dead += [each.record for each in kept]
            self.totals["small"] -= len(kept)
            self.totals["edits"] = 1

    def rewrite_inputs(self, changes: Iterable[tuple[KeptInput, KeptInput, bytes]]) -> None:
        """Each change is a kept input, what it becomes, and its new record."""
        small = []
        for old, new, data in changes:
            if old == self.snapshot.head.latest:
                self.keep_large(new, data)
            else:
                small.append(old)
                self.keep_small(new, data)
        self.drop_small(small)

    def _with_record(self, kept: KeptInput, data: bytes) -> KeptInput:
        kept = kept._replace(record=rows.input_name(new_number()))
        self.put(kept.record, data)
        return kept

    def drop_segments(self, names: Iterable[str]) -> None:
        self._replaced.update(names)

    def commit(self, publish: Publish | None = None) -> Snapshot:
        """Raises Moved, and changes nothing, if the draft no longer holds. Returns the state that it made."""
        store, kb, snapshot, staging = self.snapshot.store, self.snapshot.kb, self.snapshot, self._staging
        if self._gone:
            bounds = ranges(INPUT, *np.array(sorted(self._gone)).T)
            self.expect(bounds, found := snapshot.table.rows(bounds) if snapshot.head.small else NO_ROWS)
            self.drop_small(rows.inputs(found))
        if len(new := self._take_rows()) > WHOLE_ROWS:
            self._write(None, [new])
            new = new[:0]
        if self._removed:
            removed = np.array(sorted(self._removed))
            self.expect(ranges(OLDEST, removed[:, KEY], removed[:, A]), removed)
        staging.flush_if_slow(again=False)
        for tries in itertools.count():
            head, parts, dead = self._applied(snapshot, new)
            swap = Swap(
                kb=kb,
                expected=snapshot.stored.version,
                version=f"{new_number():x}",
                head=head.to_bytes(),
                parts=[*staging.unsent, *parts],
                lease=staging.lease,
                dead=[*self.dead, *dead],
                force=staging.force,
            )
            if (stored := (publish or store.swap)(swap)).version == swap.version:
                break
            if self.exact:
                raise Moved
            staging.flush_if_slow(again=True)
            if tries > 1:
                time.sleep(random.uniform(0, 0.0005 * min(tries, 10)))
            earlier, snapshot = snapshot.head, Snapshot.loaded(store, kb, stored if tries <= 1 else None)
            self._check(earlier, snapshot)
        return Snapshot(store, kb, stored, head)

    def _take_rows(self) -> Array:
        lists, self._rows, self._row_count = self._rows, [], 0
        return total(lists)

    def _write(self, name: str | None, chunks: Iterable[Array]) -> None:
        listed = segments.write_paged(name or segment_name(new_number()), chunks, self._staging.put)
        self._added.append(listed) if listed.rows else self.dead.append(listed.name)

    def _check(self, earlier: Head, snapshot: Snapshot) -> None:
        head = snapshot.head
        if earlier.salt not in ("", head.salt):
            raise Moved
        if not self._replaced <= {listed.name for listed in head.segments}:
            raise Moved
        if not all(condition(snapshot) for condition in self._conditions):
            raise Moved
        places = dict(enumerate(head.labels, 1))
        for label, code in self._codes.items():
            if places.get(code) != label and (places.get(code) or label in head.labels):
                raise Moved
        for bounds, expected in self._reads:
            # A long read is of rows that only an edit can change. Repeating it each time, we would never catch up.
            is_due = len(bounds) <= _QUICK_TO_READ or head.edits != earlier.edits
            if is_due and not np.array_equal(snapshot.table.rows(bounds), expected):
                raise Moved

    def _applied(self, snapshot: Snapshot, new: Array) -> tuple[Head, list[Part], list[str]]:
        """The next head, the parts of its newest segment, and the records that it lets go."""
        head, gone, merged, count = snapshot.head, set(self._replaced), [new], len(new)
        for at, listed in enumerate(head.segments):
            if listed.rows > min(2 * count, SMALL_ROWS, WHOLE_ROWS - count):
                break
            if listed.name not in gone and not (listed.claimed and snapshot.stored.locked):
                merged.append(snapshot.table.segments[at].everything(snapshot.records))
                gone.add(listed.name)
                count += listed.rows
        kept, parts = [*(listed for listed in head.segments if listed.name not in gone), *self._added], list[Part]()
        if len(new := total(merged)):
            listed, parts = segments.write_whole(segment_name(new_number()), new)
            kept.append(listed)

        labels, mentions = self._labels(head)
        head = head._replace(
            salt=head.salt or secrets.token_hex(16),
            segments=tuple(sorted(kept, key=lambda listed: listed.rows)),
            labels=labels,
            mentions=mentions,
            **{name: getattr(head, name) + more for name, more in self.totals.items()},
        )
        named = head.records() | self._for_head
        head = self.updated(self._with_large(head))
        gone -= {listed.name for listed in snapshot.head.segments if listed.data}
        return head, parts, [*gone, *named - head.records()]

    def _with_large(self, head: Head) -> Head:
        old, new = head.latest, self._offered
        is_same = bool(old and new and old.record and old.stamp == new.stamp)
        if new and (not old or is_same or old == self.snapshot.head.latest or new.position > old.position):
            return head._replace(latest=new, superseded=head.small > 0 and (head.superseded or not is_same))
        return head._replace(latest=old._replace(record="")) if old and old.position in self._gone else head

    def _labels(self, head: Head) -> tuple[tuple[str | None, ...], tuple[int, ...]]:
        places = dict(enumerate(zip(head.labels, head.mentions, strict=True), 1))
        for label, more in self.mentions.items():
            code = self._codes[label]
            places[code] = label, places.get(code, (None, 0))[1] + more
        used = {code: place for code, place in places.items() if place[1]}
        listed = [used.get(code, (None, 0)) for code in range(1, max(used, default=0) + 1)]
        return tuple(label for label, _ in listed), tuple(count for _, count in listed)


class Planned(NamedTuple):
    """A change that is worked out, and not written yet."""

    snapshot: Snapshot
    plan: Callable[[Draft], None]

    def commit(self, publish: Publish | None) -> Snapshot:
        with drafting(self.snapshot) as draft:
            self.plan(draft)
            return draft.commit(publish)


@contextmanager
def drafting(snapshot: Snapshot, lock: str | None = None, force: bool = False) -> Iterator[Draft]:
    """What the draft staged is removed at the end, or with the lock, unless it was committed."""
    with ExitStack() as stack:
        yield Draft(snapshot, Staging(snapshot.store, snapshot.kb, stack, lock, force))


def edit(
    store: Store, kb: str, plan: Callable[[Draft], T], *, locked: bool = True, force: bool = False, claim: bool = False
) -> T:
    """Plan a change and commit it, again until it holds.

    The lock stops no reader and no commit. It keeps out other edits, large merges and the window, which would
    make a slow plan start again for ever. With `claim`, commits also leave the present segments alone.
    """
    while True:
        with suppress(Moved), leased(store, kb, LOCK) if locked else nullcontext() as lock:
            return attempt(store, kb, plan, lock, force, claim)


def attempt(store: Store, kb: str, plan: Callable[[Draft], T], lock: str | None, force: bool, claim: bool) -> T:
    if lock:
        store.collect(kb)  # An earlier try may have been killed, and its records may be in the way.
    snapshot = Snapshot.loaded(store, kb)
    if claim:
        with drafting(snapshot, force=True) as draft:
            draft.update(partial(_claimed, True))
            snapshot = draft.commit()
    with drafting(snapshot, lock, force) as draft:
        outcome = plan(draft)
        if claim:
            draft.update(partial(_claimed, False))
        draft.commit()
        return outcome


def _claimed(claimed: bool, head: Head) -> Head:
    return head._replace(segments=tuple(listed._replace(claimed=claimed) for listed in head.segments))
