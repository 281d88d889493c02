"""An entity's history during one request: its stored state, and the events that its log and the request add.

An item of a log is some events. Every so often a scorer replaces the items with a checkpoint, so that a busy entity
costs no more than another: a mark, a time, the state up to that time, and the events that are later.
"""

import struct

import numpy as np

from relax_core.features.histories.single import NEVER, Entity, as_words
from relax_core.knowledge.table import state_pages
from relax_core.online.rows.basis import Basis, Waiting
from relax_core.stores.journal import Write, items_of, packed
from relax_core.task.arrays import Array
from relax_core.task.dated import UNDATED

_CHECKPOINT = -1  # An event starts with a number that is not negative.
_MOST_ITEMS = 6
_KEY = struct.Struct("<Hq")


def log_key(entity: Entity) -> bytes:
    return _KEY.pack(*entity)


class History:
    def __init__(self, basis: Basis, entity: Entity, log: bytes, piece: bytes) -> None:
        self._histories, self._entity, self._log = basis.histories, entity, log
        self._joined = basis.snapshot.head.joined
        self._items = items_of(log, self._joined) if log else []
        self._events = [(number, as_words(data)) for number, data in self._items]
        self.state = np.zeros(basis.histories.width)
        self._width = basis.definition.histories.widths[basis.histories.parts[entity[0]]]
        self._stored_until, self._logged_until, self._own_until, self.next = basis.head.clock, UNDATED, UNDATED, NEVER
        if self._events and (first := self._events[0][1])[0] == _CHECKPOINT:
            self._stored_until, self.state[: self._width] = int(first[1]), first[2 : 2 + self._width].view(np.float64)
            self._events[0] = self._events[0][0], first[2 + self._width :]
        elif piece:
            state_pages.unpack_one(piece, entity[1], self.state[: self._width])

    @property
    def is_long(self) -> bool:
        return len(self._items) >= _MOST_ITEMS

    def advance(self, waiting: Waiting, until: int, own: Array | None, own_until: int) -> None:
        """Counts what is stored or logged up to one time, and the request's own events up to another."""
        count, state, entity = self._histories.count, self.state, self._entity
        self.next = waiting.until + 1
        for words in waiting.of(entity):
            self.next = min(self.next, count(state, entity, words, self._stored_until, until))
        for _, words in self._events:
            self.next = min(self.next, count(state, entity, words, self._logged_until, until, self._joined))
        if own is not None:
            count(state, entity, own, self._own_until, own_until)
        self._stored_until, self._logged_until, self._own_until = max(self._stored_until, until), until, own_until

    def extended(self, own: bytes) -> Write:
        return Write(log_key(self._entity), own, self._log, packed(self._items))

    def checkpoint(self, waiting: Waiting, clock: int, own: bytes) -> Write:
        """It holds only while the journal's clock is under `next`, the time of the first event that it lacks.

        Otherwise a join of the earlier entries could count that event in the stored state, where nobody would see it.
        """
        self.advance(waiting, clock, words := as_words(own), clock)
        later = (self._histories.later(w, number, clock, self._joined) for number, w in (*self._events, (0, words)))
        data = b"".join(
            [struct.pack("<2q", _CHECKPOINT, self._stored_until), self.state[: self._width].tobytes(), *later]
        )
        return Write(log_key(self._entity), data, self._log)
