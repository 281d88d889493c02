"""Commits the journal's entries as contributions. A look-up seldom finds any, so what writes is imported on use."""

import itertools
import logging
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from relax_core.errors import Damaged, InputError, StoreError, StoreFull, StoreUnavailable
from relax_core.knowledge.stored.head import Head
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.retrying import pauses
from relax_core.stores.base import LOCK, Moved, Store, Stored
from relax_core.stores.journal import Unjoinable
from relax_core.stores.leases import Locked, leased
from relax_core.task import codec

if TYPE_CHECKING:
    from relax_core.knowledge.stored.draft import Draft
    from relax_core.knowledge.writing.checking import Findings


_log = logging.getLogger("relax.store")
_MOST_ENTRIES, _MOST_BYTES = 8192, 2**23  # in one commit
_AT_ONCE = 500


def settle(store: Store, kb: str, wait: bool = True, seconds: float | None = None) -> Stored:
    """Joins all that the journal has now, and returns the head.

    It waits for the lock to be free, since joins that kept overtaking a long edit would never let it finish.
    After so many `seconds` it goes on without those entries; as it does if the store is full, or may only be read.
    """
    try:
        return _settle(store, kb, wait, seconds)
    except StoreError as error:
        if not wait or (isinstance(error, Damaged | StoreUnavailable) and not isinstance(error, StoreFull)):
            raise
        stored = store.head(kb)
        _log.warning(
            "this leaves out what %r has scored last, since that cannot be stored: %s", kb, error.message.cause
        )
        return stored


def settle_wholly(store: Store, kb: str) -> None:
    """The same, but it fails rather than leave anything out."""
    _settle(store, kb, wait=True)


def join_if_due(store: Store, kb: str) -> bool:
    """For the background. Returns whether it joined anything."""
    joined = False
    with suppress(Moved):
        snapshot = Snapshot(store, kb)
        last = snapshot.stored.journal
        while snapshot.head.joined < last and not snapshot.stored.locked:
            _join(snapshot)
            joined, snapshot = True, Snapshot(store, kb)
            last = min(last, snapshot.stored.journal)
    if joined:
        tidy(store, kb)
    return joined


def purge(store: Store, kb: str) -> None:
    """After something was erased or forgotten: leaves nothing in the journal that came before that."""
    settle_wholly(store, kb)
    while (snapshot := Snapshot(store, kb)).stored.journal:
        store.trim(kb, snapshot.stored.version, snapshot.head.joined)
        if store.head(kb).version == snapshot.stored.version:
            return


def check(store: Store, kb: str, repair: bool) -> "Findings":
    """Of the head and the journal. Damage in either may keep a join from working, so the head is mended first."""
    from relax_core.knowledge.writing import checking

    with suppress(Damaged):
        settle(store, kb)
    found = checking.check(store, kb, repair)
    try:
        settle(store, kb)
    except Unjoinable:
        lost = _without_unjoinable(store, kb) if repair else 1
        found.damaged_records += lost
        found.lost_tasks += lost
        found.repaired |= repair
    except Damaged:
        if found.ok or repair:
            raise
    return found


def tidy(store: Store, kb: str) -> None:
    """Keeps to the window, and merges segments. A commit stands whatever happens here."""
    from relax_core.knowledge.stored.draft import attempt
    from relax_core.knowledge.upkeep import compaction

    with suppress(Moved, Locked, StoreUnavailable):
        if (snapshot := Snapshot.loaded(store, kb)).head.rows:
            from relax_core.knowledge.rows import editing, window  # A graph has no use for these.

            if window.is_overfull(snapshot):
                with leased(store, kb, LOCK, wait=False) as lock:
                    attempt(store, kb, editing.fit_window, lock, force=False, claim=False)
                snapshot = Snapshot.loaded(store, kb)
        compaction.after_commit(snapshot)


def _settle(store: Store, kb: str, wait: bool, seconds: float | None = None) -> Stored:
    last, pause, joined = (stored := store.head(kb)).journal, pauses(seconds), False
    while last and Head.from_bytes(stored.head).joined < min(last, stored.journal):
        if wait and stored.locked:
            if (length := next(pause, None)) is None:
                break
            time.sleep(length)
        else:
            with suppress(Moved):
                _join(Snapshot(store, kb, stored))
                joined = True
        stored = store.head(kb)
    if wait and joined:
        tidy(store, kb)
        return store.head(kb)
    return stored


def _without_unjoinable(store: Store, kb: str) -> int:
    """Joins all the others, and returns how many it gave up."""
    from relax_core.knowledge.stored.draft import drafting

    last, most, lost = store.head(kb).journal, _MOST_ENTRIES, 0
    while (snapshot := Snapshot(store, kb)).head.joined < min(last, snapshot.stored.journal):
        try:
            with suppress(Moved):
                _join(snapshot, most)
                most = min(2 * most, _MOST_ENTRIES)
        except Unjoinable:
            if most > 1:
                most //= 2
                continue
            with suppress(Moved), drafting(snapshot, force=True) as draft:
                draft.exact = True
                draft.set(joined=snapshot.head.joined + 1)
                if snapshot.head.rows:
                    draft.set_rows()  # A new epoch, since checkpoints have counted it.
                draft.commit()
                lost += 1
    purge(store, kb)
    return lost


def _join(snapshot: Snapshot, most: int = _MOST_ENTRIES) -> None:
    """Takes in the first entries that the head lacks, as many as go together."""
    from relax_core.knowledge.stored.draft import drafting

    store, kb, joined = snapshot.store, snapshot.kb, snapshot.head.joined
    entries, size, last = list[bytes](), 0, min(snapshot.stored.journal, joined + min(most, _MOST_ENTRIES))
    for first in range(joined + 1, last + 1, _AT_ONCE):
        entries += (more := _entries(snapshot, first, min(first + _AT_ONCE - 1, last)))
        if (size := size + sum(map(len, more))) > _MOST_BYTES:
            break
    with drafting(snapshot, force=True) as draft:
        draft.require(lambda later: later.head.joined == joined)
        try:
            draft.set(joined=joined + _plan(draft, entries))
        except (InputError, LookupError, TypeError, ValueError, AttributeError) as error:
            raise Unjoinable.entry() from error
        snapshot = draft.commit()
    store.trim(kb, snapshot.stored.version, snapshot.head.joined)


def _entries(snapshot: Snapshot, first: int, last: int) -> list[bytes]:
    """Raises Moved if another join has taken them, or a failover."""
    store, kb = snapshot.store, snapshot.kb
    for _ in range(2):  # After a failover, others may have come in their place.
        try:
            return store.entries(kb, first, last)
        except Moved:
            if (now := store.head(kb)).version != snapshot.stored.version or now.journal < last:
                raise
    raise Unjoinable.entry()


def _plan(draft: "Draft", entries: list[bytes]) -> int:
    """Returns how many of them it takes in."""
    # Only a race with forgetting every task leaves both kinds in one journal.
    of_graph, alike = next(itertools.groupby(entries, codec.is_record))
    if of_graph:
        from relax_core.online.nodes.joining import plan
    else:
        from relax_core.online.rows.joining import plan

    return plan(draft, list(alike))
