"""Histories for one row at a time: the kernels of `Sweep`, on events that are kept as bytes.

An event is 64-bit words: the number of its journal entry (or 0), its source, its time, the time from which it decays,
the key of its entity (or 0) for each of the source's places, and its slots.
"""

import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from relax_core.compiled import kernel
from relax_core.features.histories import partners
from relax_core.features.histories.encoder import Histories
from relax_core.features.histories.entities import Keyer, pair_key
from relax_core.features.histories.events import Events
from relax_core.features.histories.layout import ROWS
from relax_core.features.histories.partners import MOST, advance_partners, meet
from relax_core.features.histories.slots import PlainSlots
from relax_core.features.histories.states import ALWAYS, LONG_AGO
from relax_core.features.histories.sweep import Stream
from relax_core.features.histories.tallies import advance_sums, count_event
from relax_core.ingest.online.plain import PlainRow
from relax_core.task.arrays import NONE, Array
from relax_core.task.times import DAY

Entity = tuple[int, int]  # the position of its part, and its key
NEVER = 2**62
_NUMBER, _SOURCE, _TIME, _COUNTED_AT, _KEYS = range(5)


class Event(NamedTuple):
    words: bytes
    entities: list[Entity]  # whose states it changes


class Asked(NamedTuple):
    time: int
    entities: list[Entity | None]  # for each of the rows' places
    slots: Array


class _Source(NamedTuple):
    places: list[tuple[str, ...]]
    counting: list[tuple[int, int]]  # each place that has states of it, and their part
    start: struct.Struct  # of an event


class SingleHistories:
    """Times are milliseconds since 1970, and `keys` are those of a row's entities, by link."""

    def __init__(self, histories: Histories) -> None:
        self._layout = layout = histories.layout
        self.parts, self.width = list(layout.widths), max(layout.widths.values(), default=0)
        counted = {(t.tally.source, t.tally.links) for t in layout.tallies}
        counted |= {(p.partners.source, (p.partners.link,)) for p in layout.partners}
        self._sources, self._slots = list[_Source](), list(map(PlainSlots, layout.sources))
        for source in range(len(layout.sources)):
            places = [links for of, links in layout.places if of == source]
            counting = [(k, self._part(source, links)) for k, links in enumerate(places) if (source, links) in counted]
            self._sources.append(_Source(places, counting, struct.Struct(f"<{_KEYS + len(places)}q")))
        self._asked = [(links, self._part(ROWS, links)) for links in self._sources[ROWS].places]
        self._of_table: dict[str | None, list[int]] = {}  # None stands for the labels
        for source, each in enumerate(layout.sources):
            if self._sources[source].counting:
                self._of_table.setdefault(None if each.labels else each.table, []).append(source)
        self._followed = [
            (self.parts.index(p.partners.part), p.start, self.parts.index(p.partners.other_part))
            for p in layout.partners
            if p.followed
        ]
        self._shapes = np.array(
            [
                (len(own.places), each.slots, each.extremes)
                for own, each in zip(self._sources, layout.sources, strict=True)
            ]
        )
        self._compile()

    def asked(self, row: PlainRow, keys: Mapping[str, int]) -> Asked:
        assert row.time is not None
        entities = [(part, key) if (key := _key(keys, links)) else None for links, part in self._asked]
        return Asked(row.time, entities, self._slots[ROWS].of(row))

    def of_row(self, table: str, row: PlainRow, keys: Mapping[str, int], asked: Asked | None = None) -> Iterator[Event]:
        time = ALWAYS - LONG_AGO if row.time is None else row.time
        for source in self._of_table.get(table, ()):
            slots = asked.slots if asked and source == ROWS else self._slots[source].of(row)
            yield self._event(source, time, time, keys, slots)

    def of_label(self, keys: Mapping[str, int], time: int, counted_at: int, label: int, count: int) -> Iterator[Event]:
        for source in self._of_table.get(None, ()):
            slots = np.zeros(self._layout.sources[source].slots)
            slots[0] = slots[1 + label] = count
            yield self._event(source, time, counted_at, keys, slots)

    def by_entity(self, events: Events) -> Iterator[tuple[Array, Array]]:
        """For each source: sorted keys, and beside each an event of that entity."""
        for source, (places, counting, _) in enumerate(self._sources):
            if counting and (stream := Stream(self._layout.sources[source], events)).count:
                batch, keyer = stream.batch(np.arange(stream.count)), Keyer()
                named = (keyer.named(stream.links, links, stream.count) for links in places)
                keys = np.column_stack([np.append(found, 0)[codes] for found, codes in named])
                start = np.zeros_like(batch.time), np.full_like(batch.time, source), batch.time, batch.counted_at
                words = np.column_stack([*start, keys, batch.slots.view(np.int64)])
                own = np.sort(keys[:, [place for place, _ in counting]], axis=1)
                own[:, 1:][own[:, 1:] == own[:, :-1]] = 0  # An event may have one entity in two links.
                event, place = np.nonzero(own)
                order = own[event, place].argsort()
                yield own[event, place][order], words[event[order]]

    def count(self, state: Array, entity: Entity, words: Array, after: int, until: int, joined: int = 0) -> int:
        """Counts the events after one time and up to another. Returns the time of the next, or NEVER.

        Those of the first `joined` entries are left out.
        """
        span = after + LONG_AGO, until + LONG_AGO
        return min(_count(state, *entity, words, *span, joined, *self._for_counting) - LONG_AGO, NEVER)

    def later(self, words: Array, number: int, until: int, joined: int) -> bytes:
        """The events that `count` has yet to reach. One with no number of an entry gets this one."""
        return _later(words, number, until + LONG_AGO, joined, self._shapes).tobytes()

    def partners_of(self, entity: Entity, state: Array) -> list[Entity]:
        """Those whose histories a row may read through this one."""
        return [
            (other, key)
            for part, start, other in self._followed
            if part == entity[0]
            for key in partners.listed(state[None], start).tolist()
        ]

    def read(self, asked: Asked, states: Mapping[Entity, Array], values: Array) -> bool:
        """Fills `values` (1, features) from the states of its entities and their partners. True if it is late."""
        ordered = sorted(states, key=lambda entity: entity[1])
        keys, sought = [key for _, key in ordered], [ordered.index(e) if e else NONE for e in asked.entities]
        held = np.array([states[entity] for entity in ordered]).reshape(len(ordered), self.width)
        given = np.array([*keys, *sought], np.int64)
        return bool(_read(held, given, asked.time + LONG_AGO, asked.slots, values, *self._for_reading))

    def _part(self, source: int, links: tuple[str, ...]) -> int:
        return self.parts.index(self._layout.places[source, links])

    def _event(self, source: int, time: int, counted_at: int, keys: Mapping[str, int], slots: Array) -> Event:
        places, counting, start = self._sources[source]
        own = [_key(keys, links) for links in places]
        words = start.pack(0, source, time + LONG_AGO, counted_at + LONG_AGO, *own) + slots.tobytes()
        return Event(words, list({(part, own[place]) for place, part in counting if own[place]}))

    def _compile(self) -> None:
        """The layout as a few arrays. A row's entities are followed by NONE, and then by the partners that it finds."""
        layout, asked = self._layout, self._sources[ROWS].places
        sought, lists, sums, found_at = list[int](), [], [], [len(asked) + 1]

        def listed(links: Sequence[str | None]) -> list[int]:
            return [len(asked) if link is None else asked.index((link,)) for link in links]

        for each, start, first, followed in layout.partners:
            places, links = self._sources[each.source].places, len(each.seen_from)
            counting = each.source, self.parts.index(each.part), places.index((each.link,)), places.index((each.other,))
            lists.append((*counting, start, first, len(sought), links, found_at[-1], MOST * followed))
            sought += listed(each.seen_from) + listed(each.own)
            found_at.append(found_at[-1] + links * MOST * followed)
        ends = np.zeros(4, np.int64)  # of the rates, the sought entities, the lookups and the readings
        ends[1] = len(sought)
        for placed in layout.tallies:
            tally = placed.tally
            for lookup in tally.lookups:
                if lookup.via == NONE:
                    sought.append(asked.index(lookup.links))
                else:
                    link = layout.partners[lookup.via].partners.seen_from.index(lookup.links[0])
                    sought += range(found_at[lookup.via] + link * MOST, found_at[lookup.via] + (link + 1) * MOST)
            starts, place = ends.copy(), self._sources[tally.source].places.index(tally.links)
            ends += len(placed.rates), len(sought) - ends[1], len(placed.lookups), len(placed.readings)
            sums.append((tally.source, self.parts.index(tally.part), place, placed.start, *starts, *ends))

        def joined(name: str, *shape: int, kind: type = np.int64) -> Array:
            return np.concatenate([np.empty((0, *shape), kind), *(getattr(each, name) for each in layout.tallies)])

        tables = np.array(sums, np.int64).reshape(-1, 12), np.array(lists, np.int64).reshape(-1, 10)
        self._for_counting = self._shapes, *tables, joined("rates", kind=float)
        self._for_reading: tuple[Any, ...] = (
            *self._for_counting,
            np.array([each.floor for each in layout.tallies], float),
            np.array([1 / (DAY * each.partners.half_life) for each in layout.partners], float),
            np.array(sought, np.int64),
            found_at[-1],
            *(joined("lookups", 4), joined("readings", 5), joined("constants", kind=float)),
        )


def as_words(data: bytes) -> Array:
    return np.frombuffer(bytearray(data), np.int64)


def _key(keys: Mapping[str, int], links: tuple[str, ...]) -> int:
    if len(links) == 1:
        return keys.get(links[0], 0)
    return pair_key(keys[links[0]], keys[links[1]]) if links[0] in keys and links[1] in keys else 0


@kernel
def _count(
    state: Array,
    part: int,
    key: int,
    words: Array,
    after: int,
    until: int,
    joined: int,
    shapes: Array,
    sums: Array,
    lists: Array,
    rates: Array,
) -> int:
    numbers, end, soonest = words.view(np.float64), 0, NEVER + LONG_AGO
    while end < len(words):
        at, source, time = end, words[end + _SOURCE], words[end + _TIME]
        first = at + _KEYS + shapes[source, 0]
        end = first + shapes[source, 1] + shapes[source, 2]
        if time <= after or 0 < words[at + _NUMBER] <= joined:
            continue
        if time > until:
            soonest = min(soonest, time)
            continue
        slots = numbers[first:end].reshape(1, end - first)
        for each in sums:
            if each[0] == source and each[1] == part and words[at + _KEYS + each[2]] == key:
                own = rates[each[4] : each[8]]
                count_event(state, each[3], own, shapes[source, 1], time, words[at + _COUNTED_AT], slots, 0)
        for each in lists:
            partner = words[at + _KEYS + each[3]] if each[0] == source and each[1] == part else 0
            if partner and words[at + _KEYS + each[2]] == key:
                meet(state, each[4], time, partner)
    return soonest


@kernel
def _later(words: Array, number: int, until: int, joined: int, shapes: Array) -> Array:
    kept, used, end = np.empty(len(words), np.int64), 0, 0
    while end < len(words):
        at, source = end, words[end + _SOURCE]
        end = at + _KEYS + shapes[source, 0] + shapes[source, 1] + shapes[source, 2]
        if words[at + _TIME] > until and not 0 < words[at + _NUMBER] <= joined:
            for k in range(end - at):
                kept[used + k] = words[at + k]
            kept[used + _NUMBER] = words[at + _NUMBER] or number
            used += end - at
    return kept[:used]


@kernel
def _read(
    states: Array,
    given: Array,  # the sorted keys of those states, and then the row's positions among them
    now: int,
    slots: Array,
    values: Array,
    shapes: Array,
    sums: Array,
    lists: Array,
    rates: Array,
    floors: Array,
    list_rates: Array,
    sought: Array,
    pool_size: int,
    lookups: Array,
    readings: Array,
    constants: Array,
) -> bool:
    keys, pool = given[: len(states)], np.empty(pool_size, np.int64)
    for k in range(pool_size):
        pool[k] = given[len(keys) + k] if len(keys) + k < len(given) else NONE
    none, at, place = np.empty(0, np.int64), np.empty(1, np.int64), np.empty(1, np.int64)
    late, entities, own = np.empty(1, np.bool_), np.empty(len(sought), np.int64), slots.reshape(1, len(slots))
    at[0], place[0], late[0] = now, 0, False
    for k in range(len(lists)):
        start, first, begin, links, found_at, most = (
            lists[k, 4],
            lists[k, 5],
            lists[k, 6],
            lists[k, 7],
            lists[k, 8],
            lists[k, 9],
        )
        for j in range(begin, begin + 2 * links):
            entities[j] = pool[sought[j]]
        seen, met = (
            entities[begin : begin + links].reshape(1, links),
            entities[begin + links : begin + 2 * links].reshape(1, links),
        )
        found = pool[found_at : found_at + links * most].reshape(1, links, most)
        advance_partners(
            states, late, start, list_rates[k], none, none, none, keys, seen, at, met, place, found, first, values, late
        )
    for k in range(len(sums)):
        each = sums[k]
        for j in range(each[5], each[9]):
            entities[j] = pool[sought[j]]
        count, no_slots = shapes[each[0], 1], np.empty((0, shapes[each[0], 1] + shapes[each[0], 2]))
        advance_sums(
            *(states, late, each[3], rates[each[4] : each[8]], count, floors[k]),
            *(none, none, none, no_slots),
            *(entities[each[5] : each[9]].reshape(1, each[9] - each[5]), at, own, place),
            *(lookups[each[6] : each[10]], readings[each[7] : each[11]], constants[each[7] : each[11]], values, late),
        )
    return bool(late[0])
