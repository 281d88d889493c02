"""Commits the journal's entries as contributions."""

import itertools
import time
from contextlib import suppress

from relax_core.errors import StoreUnavailable
from relax_core.knowledge.stored.draft import Draft, attempt, drafting
from relax_core.knowledge.stored.head import Head
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.upkeep import compaction
from relax_core.retrying import pauses
from relax_core.stores.base import LOCK, Moved, Store, Stored
from relax_core.stores.leases import Locked, leased
from relax_core.task import codec

_MOST_ENTRIES, _MOST_BYTES = 8192, 2**23  # in one commit


def settle(store: Store, kb: str, wait: bool = True) -> Stored:
    """Joins all that the journal has now, and returns the head.

    It waits for the lock to be free, since joins that kept overtaking a long edit would never let it finish.
    """
    last, pause = (stored := store.head(kb)).journal, pauses(None)
    while last and Head.from_bytes(stored.head).joined < min(last, stored.journal):
        if wait and stored.locked:
            time.sleep(next(pause))
        else:
            with suppress(Moved):
                _join(snapshot := Snapshot(store, kb, stored))
                if wait and not snapshot.head.rows:  # A graph's window holds from each commit on.
                    tidy(store, kb)
        stored = store.head(kb)
    return stored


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
    """After an erasure: leaves nothing in the journal that came before it."""
    settle(store, kb)
    while (snapshot := Snapshot(store, kb)).stored.journal:
        store.trim(kb, snapshot.stored.version, snapshot.head.joined)
        if store.head(kb).version == snapshot.stored.version:
            return


def tidy(store: Store, kb: str) -> None:
    """Keeps to the window, and merges segments. A commit stands whatever happens here."""
    with suppress(Moved, Locked, StoreUnavailable):
        if (snapshot := Snapshot.loaded(store, kb)).head.rows:
            from relax_core.knowledge.rows import editing, window  # A graph has no use for these.

            if window.is_overfull(snapshot):
                with leased(store, kb, LOCK, wait=False) as lock:
                    attempt(store, kb, editing.fit_window, lock, force=False, claim=False)
                snapshot = Snapshot.loaded(store, kb)
        compaction.after_commit(snapshot)


def _join(snapshot: Snapshot) -> None:
    """Takes in the first entries that the head lacks, as many as go together."""
    store, kb, joined = snapshot.store, snapshot.kb, snapshot.head.joined
    entries, size = list[bytes](), 0
    for first in range(joined + 1, (last := min(snapshot.stored.journal, joined + _MOST_ENTRIES)) + 1, step := 500):
        entries += (more := store.entries(kb, first, min(first + step - 1, last)))
        if (size := size + sum(map(len, more))) > _MOST_BYTES:
            break
    with drafting(snapshot, force=True) as draft:
        draft.require(lambda later: later.head.joined == joined)
        draft.set(joined=joined + _plan(draft, entries))
        snapshot = draft.commit()
    store.trim(kb, snapshot.stored.version, snapshot.head.joined)


def _plan(draft: Draft, entries: list[bytes]) -> int:
    """Returns how many of them it takes in."""
    # Only a race with forgetting every task leaves both kinds in one journal.
    of_graph, alike = next(itertools.groupby(entries, codec.is_record))
    if of_graph:
        from relax_core.online.nodes.joining import plan
    else:
        from relax_core.online.rows.joining import plan

    return plan(draft, list(alike))
