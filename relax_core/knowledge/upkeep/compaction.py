"""Work that follows a change and that nobody waits for: merging segments, the window, and removing what is dead."""

from collections.abc import Sequence
from contextlib import suppress

from relax_core.errors import StoreUnavailable
from relax_core.knowledge.stored import inputs, rows
from relax_core.knowledge.stored.draft import SMALL_ROWS, Draft, attempt, drafting, edit
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.listed import Listed
from relax_core.knowledge.table.reading import LsmTree
from relax_core.knowledge.upkeep import window
from relax_core.stores.base import LOCK, Moved, Store
from relax_core.stores.leases import Locked, leased

# A segment is merged with the smaller ones once they have as many rows; from this size, twice as many.
_LARGE_ROWS = 2**20
# All are merged once this share of the rows only takes others out.
_NEGATIVE_SHARE = 0.1
# Up to here a merge is quick, so it takes no lock: at worst, two workers do the same one.
_QUICK_ROWS = 50_000


def after_commit(snapshot: Snapshot) -> None:
    """Does what is due, unless another process is at it. The commit stands whatever happens here."""
    with suppress(Moved, Locked, StoreUnavailable):
        _tidy(snapshot, urgent=False)


def after_edit(store: Store, kb: str) -> None:
    """The user is waiting for the room, so this waits its turn, and works on a full store."""
    while True:
        with suppress(Moved):
            return _tidy(Snapshot.loaded(store, kb), urgent=True)


def merge_all(store: Store, kb: str) -> None:
    """After this, no segment holds a row that had been taken out."""
    edit(store, kb, lambda draft: _merge(draft, draft.snapshot.head.segments), force=True, claim=True)


def _tidy(snapshot: Snapshot, urgent: bool) -> None:
    store, kb = snapshot.store, snapshot.kb
    if snapshot.stored.collectable:
        store.collect(kb)
    while True:
        chosen, free = _to_merge(snapshot), urgent or not snapshot.stored.locked
        count = sum(listed.rows for listed in chosen)
        if free and snapshot.head.superseded:
            with drafting(snapshot, force=True) as draft:
                _drop_superseded(draft)
                snapshot = draft.commit()
            if snapshot.stored.collectable:
                store.collect(kb)
        elif free and ((leaving := bool(window.due(snapshot))) or count > _QUICK_ROWS):
            with leased(store, kb, LOCK, wait=urgent) as lock:
                attempt(store, kb, _retire if leaving else _merge_due, lock, urgent, claim=not leaving)
            snapshot = Snapshot.loaded(store, kb)
        elif 0 < count <= _QUICK_ROWS:
            with drafting(snapshot, force=urgent) as draft:
                _merge(draft, chosen)
                snapshot = draft.commit()
        else:
            return


def _drop_superseded(draft: Draft) -> None:
    """The inputs of the small tasks from before the large one. Its own commit would race with a stream of them."""
    large = draft.snapshot.head.latest
    draft.drop_small(rows.inputs(inputs.small_rows(draft.snapshot, end=large.position)) if large else [])
    draft.update(lambda head: head._replace(superseded=head.superseded and head.latest != large))


def _retire(draft: Draft) -> None:
    window.retire(draft, window.due(draft.snapshot))


def _merge_due(draft: Draft) -> None:
    _merge(draft, _due(draft.snapshot.head.segments))


def _to_merge(snapshot: Snapshot) -> Sequence[Listed]:
    if not snapshot.stored.locked:
        return _due(snapshot.head.segments)
    # Some segments are out of reach, and perhaps the rows that the negative ones take out.
    return _by_size([listed for listed in snapshot.head.segments if not listed.claimed])


def _due(segments: Sequence[Listed]) -> Sequence[Listed]:
    is_stale = sum(listed.negative for listed in segments) > _NEGATIVE_SHARE * sum(listed.rows for listed in segments)
    return segments if is_stale and len(segments) > 1 else _by_size(segments)


def _by_size(segments: Sequence[Listed]) -> Sequence[Listed]:
    segments, smaller, count = [listed for listed in segments if listed.rows > SMALL_ROWS], 0, 0
    for at, listed in enumerate(segments, 1):
        count = at if smaller >= listed.rows * (1 + (listed.rows >= _LARGE_ROWS)) else count
        smaller += listed.rows
    return segments[:count]


def _merge(draft: Draft, chosen: Sequence[Listed]) -> None:
    names, table = {listed.name for listed in chosen}, draft.snapshot.table
    draft.add_rows(LsmTree(tuple(each for each in table.segments if each.name in names), table.source).scan())
    draft.drop_segments(names)
