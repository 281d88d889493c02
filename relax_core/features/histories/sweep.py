"""One pass over events in order of time, in which each asked row reads its features before its own moment counts."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from relax_core.features.histories import partners, tallies
from relax_core.features.histories.definition import Source
from relax_core.features.histories.entities import Entities, Keyer
from relax_core.features.histories.events import Events, LabelEvents
from relax_core.features.histories.layout import ROWS, Place, PlacedPartners, PlacedTally, StateLayout
from relax_core.features.histories.slots import Slots
from relax_core.features.histories.states import ALWAYS, LONG_AGO, Changed, ReadStates
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Columns
from relax_core.task.row_tables import RowTable
from relax_core.task.times import DAY

BATCH = 2**16  # events of one table at a time, which bounds the memory for their slots
_NO_ROWS = np.empty(0, np.int64)
_NO_TABLE = RowTable("", 0, None, (), Columns())


class Advanced(NamedTuple):
    values: Array  # (asked, features) float32, with NaN for a gap
    late: Array  # (asked,) bool: one of its entities already had a later event
    changed: Changed


class _Batch(NamedTuple):
    rows: Array
    time: Array
    counted_at: Array
    slots: Array


class Stream:
    """A source's events."""

    def __init__(self, source: Source, events: Events) -> None:
        self._source = source
        self._labels: LabelEvents | None = events.labels if source.labels else None
        if source.labels:
            table = RowTable("", len(events.labels.time), events.labels.time, events.labels.links, _NO_TABLE.columns)
        else:
            table = next((table for table in (events.rows, *events.related) if table.name == source.table), _NO_TABLE)
        if source.dated and table.time is None:
            table = _NO_TABLE
        self.count, self.links = table.count, {link.values.name: link for link in table.links}
        self.time = table.time if source.dated and table.time is not None else np.full(self.count, ALWAYS - LONG_AGO)
        self._slots = Slots(source, table)

    def batch(self, rows: Array) -> _Batch:
        if not len(rows):
            return _Batch(_NO_ROWS, _NO_ROWS, _NO_ROWS, np.empty((0, self._source.slots + self._source.extremes)))
        time = self.time[rows] + LONG_AGO
        if self._labels is None:
            return _Batch(rows, time, time, self._slots.at(rows, time))
        slots = np.zeros((len(rows), self._source.slots))
        slots[:, 0] = slots[np.arange(len(rows)), 1 + self._labels.label[rows]] = self._labels.count[rows]
        return _Batch(rows, time, self._labels.counted_at[rows] + LONG_AGO, slots)


class Sweep:
    def __init__(self, layout: StateLayout, events: Events, read: ReadStates, asked: Array) -> None:
        self._layout, self._asked = layout, asked
        used = dict.fromkeys([ROWS, *(source for source, _ in layout.places)])
        self._streams = {source: Stream(layout.sources[source], events) for source in used}
        keyer, keys = Keyer(), {part: [_NO_ROWS] for part in layout.widths}
        named = {}
        for (source, links), part in layout.places.items():
            if (stream := self._streams[source]).count:
                named[source, links] = keyer.named(stream.links, links, stream.count)
                keys[part].append(named[source, links][0])
        self._parts = {part: Entities(part, keys[part], width, read) for part, width in layout.widths.items()}
        followed = [(p, partners.listed(self._parts[p.part].states, start)) for p, start, _, n in layout.partners if n]
        for listed, found in followed:
            self._parts[listed.other_part].include(found)
        self._entities = {
            place: (self._parts[layout.places[place]].positions(found), codes)
            for place, (found, codes) in named.items()
        }
        self._values = np.empty((len(asked), len(layout.features)), np.float32)
        self._late = np.zeros(len(asked), bool)

    def run(self) -> Advanced:
        times = [self._streams[ROWS].time[self._asked], *(stream.time for stream in self._streams.values())]
        for place, *rows in _in_batches(times):
            asked = self._streams[ROWS].batch(self._asked[place])
            batches = {k: stream.batch(at) for (k, stream), at in zip(self._streams.items(), rows, strict=True)}
            found = [self._partners(p, batches[p.partners.source], asked, place) for p in self._layout.partners]
            for placed in self._layout.tallies:
                self._sums(placed, batches[placed.tally.source], asked, place, found)
        changed = {part: entities.changed() for part, entities in self._parts.items()}
        return Advanced(self._values, self._late, {part: held for part, held in changed.items() if len(held[0])})

    def _at(self, place: Place, batch: _Batch) -> Array:
        if not len(batch.rows):
            return _NO_ROWS
        positions, codes = self._entities[place]
        found: Array = positions[codes[batch.rows]]
        return found

    def _sought(self, links: Sequence[str | None], asked: _Batch) -> Array:
        sought = np.empty((len(asked.rows), len(links)), np.int64)
        for k, link in enumerate(links):
            sought[:, k] = NONE if link is None else self._at((ROWS, (link,)), asked)
        return sought

    def _partners(self, placed: PlacedPartners, batch: _Batch, asked: _Batch, place: Array) -> Array:
        listed = placed.partners
        entities, rate = self._parts[listed.part], 1 / (DAY * listed.half_life)
        entity, partner = (self._at((listed.source, (link,)), batch) for link in (listed.link, listed.other))
        sought, own = self._sought(listed.seen_from, asked), self._sought(listed.own, asked)
        found = np.full((*sought.shape, partners.MOST if placed.followed else 0), NONE)
        held = entities.states, entities.touched, placed.start, rate
        events = entity, batch.time, partner, self._parts[listed.other_part].keys
        partners.advance_partners(
            *held, *events, sought, asked.time, own, place, found, placed.first, self._values, self._late
        )
        return found

    def _sums(self, placed: PlacedTally, batch: _Batch, asked: _Batch, place: Array, found: list[Array]) -> None:
        tally, sought = placed.tally, []
        for lookup in tally.lookups:
            if lookup.via == NONE:
                sought.append(self._at((ROWS, lookup.links), asked)[:, None])
            else:
                link = self._layout.partners[lookup.via].partners.seen_from.index(lookup.links[0])
                sought.append(found[lookup.via][:, link])
        entities = self._parts[tally.part]
        tallies.advance_sums(
            *(entities.states, entities.touched, placed.start, placed.rates, placed.slots, placed.floor),
            *(self._at((tally.source, tally.links), batch), batch.time, batch.counted_at, batch.slots),
            *(np.concatenate(sought, axis=1), asked.time, asked.slots, place),
            *(placed.lookups, placed.readings, placed.constants, self._values, self._late),
        )


def _in_batches(times: Sequence[Array]) -> Iterator[Sequence[Array]]:
    """Positions in each list of times. No batch has a time before one of an earlier batch, though it may tie.

    The first list is of the asked rows. Those of a moment all read before any of its events is counted, since a late
    row could not tell such an event from the rest of its history.
    """
    if max(map(len, times)) <= BATCH:
        yield [time.argsort() for time in times]
        return
    orders = list(map(_sorting, times))
    cuts = sorted(
        (time[order[at]], k, at)
        for k, (time, order) in enumerate(zip(times, orders, strict=True))
        for at in range(BATCH, len(time), BATCH)
    )
    moments = np.array([moment for moment, _, _ in cuts])
    ends = []
    for k, (time, order) in enumerate(zip(times, orders, strict=True)):
        at = np.maximum(time.searchsorted(moments, sorter=order), [at if of == k else 0 for _, of, at in cuts])
        if k == 0:
            at = np.where([of > 0 for _, of, _ in cuts], time.searchsorted(moments, "right", order), at)
        ends.append([0, *np.maximum.accumulate(at).tolist(), len(time)])
    for starts, stops in pairwise(zip(*ends, strict=True)):
        yield [order[start:stop] for order, start, stop in zip(orders, starts, stops, strict=True)]


def _sorting(time: Array) -> Array:
    """Sorting numbers that end in their positions is several times quicker than argsort."""
    bits = len(time).bit_length()
    if not len(time) or int(np.ptp(time)).bit_length() + bits > 63:
        return time.argsort()
    order: Array = (time - time.min()) << bits | np.arange(len(time))
    order.sort()
    order &= (1 << bits) - 1
    return order
