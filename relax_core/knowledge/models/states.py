"""Where nodes' states are kept.

Those that a model was fitted with are one record of pages. Keys are hashes, so a key alone says which page it is on.
Those of later nodes are in their tasks' contributions, and so in the table.
"""

import itertools
from collections.abc import Iterator
from functools import cache

import numpy as np

from relax_core.errors import Damaged
from relax_core.graph.states import PackedStates
from relax_core.knowledge.stored import rows
from relax_core.knowledge.stored.head import ListedModel
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table import records
from relax_core.knowledge.table.reading import ranges
from relax_core.stores.base import Part
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array

_PAGE_BYTES = 4096
_MOST_CACHED_PAGES = 4096
_AT_ONCE = 2**14


@cache
def entry_type(width: int) -> np.dtype[np.void]:
    return np.dtype([("key", "<i8"), ("state", "<u2", (width,))])


def as_entries(keys: Array, states: PackedStates) -> Array:
    """Sorted by key."""
    order = np.argsort(keys := keys[states.node])
    entries = np.empty(len(order), entry_type(states.values.shape[1]))
    entries["key"] = keys[order]
    for at in range(0, len(order), _AT_ONCE):  # A copy of them all would be the peak of a commit's memory.
        entries["state"][at : at + _AT_ONCE] = states.values.take(order[at : at + _AT_ONCE], axis=0)
    return entries


def page_count(entries: Array) -> int:
    return 1 + min(entries.nbytes // _PAGE_BYTES, len(entries))


def as_pages(name: str, entries: Array) -> Iterator[Part]:
    count = page_count(entries)
    starts = page_of(entries["key"], count).searchsorted(np.arange(count + 1)).tolist()
    return (Part(name, number, entries[a:b].tobytes()) for number, (a, b) in enumerate(itertools.pairwise(starts)))


def all_entries(snapshot: Snapshot, listed: ListedModel) -> Array:
    return checked(b"".join(snapshot.records.parts(listed.states, range(listed.pages))), listed)


def checked(data: bytes, listed: ListedModel) -> Array:
    """Entries, in the order of their keys."""
    if len(data) % entry_type(listed.width).itemsize == 0:
        entries = np.frombuffer(data, entry_type(listed.width))
        if (entries["key"][1:] > entries["key"][:-1]).all():
            return entries
    raise Damaged.record(listed.states)


def read(snapshot: Snapshot, listed: ListedModel, keys: Array) -> PackedStates:
    """For distinct keys. A later state takes the place of the one that a node was fitted with."""
    values, has = np.zeros((len(keys), listed.width), np.uint16), np.zeros(len(keys), bool)
    for node, found in (fitted(snapshot, listed, keys), _later(snapshot, listed, keys)):
        values[node], has[node] = found, True
    return PackedStates(np.flatnonzero(has), values[has])


def fitted(snapshot: Snapshot, listed: ListedModel, keys: Array) -> PackedStates:
    entries = checked(_pages(snapshot, listed, keys) if listed.states else b"", listed)
    at = arrays.find(keys, np.ascontiguousarray(entries["key"]))
    return PackedStates(np.flatnonzero(at != NONE), entries["state"][at[at != NONE]])


def _pages(snapshot: Snapshot, listed: ListedModel, keys: Array) -> bytes:
    numbers, held = arrays.distinct(page_of(keys, listed.pages)).tolist(), records.cached(listed.states) or {}
    if missing := [number for number in numbers if number not in held]:
        fetched = dict(zip(missing, snapshot.records.parts(listed.states, missing), strict=True))
        if len(held) + len(fetched) > _MOST_CACHED_PAGES:
            held = {number: held[number] for number in numbers if number in held}
        held.update(fetched)
        records.keep(listed.states, held, len(held) * _PAGE_BYTES)
    return b"".join(map(held.__getitem__, numbers))


def _later(snapshot: Snapshot, listed: ListedModel, keys: Array) -> PackedStates:
    order = np.argsort(keys := rows.state_keys(keys, listed.name))
    found = snapshot.table.rows(ranges(rows.STATE, keys[order]), rows.state_pieces(listed.width))
    if not len(found):
        return PackedStates(order[:0], np.empty((0, listed.width), np.uint16))
    found_keys, values = rows.states(found, listed.width)
    return PackedStates(order[keys[order].searchsorted(found_keys)], values)


def page_of(keys: Array, pages: int) -> Array:
    found: Array = ((keys >> 32) + 2**31) * pages >> 32
    return found
