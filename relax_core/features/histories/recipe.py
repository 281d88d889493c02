"""Chooses from the data which histories are kept, at which half-lives, and how a row reaches them."""

import dataclasses
from collections.abc import Iterable
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from relax_core.features.histories import measures, partners, readings, slots
from relax_core.features.histories.definition import LAST, FeatureInfo, Lookup, Partners, Reading, Source, Tally
from relax_core.features.histories.events import Events
from relax_core.features.histories.layout import ROWS
from relax_core.features.histories.readings import HALF_LIVES, Wanted
from relax_core.task.arrays import NONE
from relax_core.task.row_tables import Link, RowTable
from relax_core.task.times import DAY

# The longest half-life is so many gaps between an entity's rows, and for a busy entity this share of the table's span.
_GAPS, _OF_SPAN = 64, 1 / 16
_RECURRING, _MOST_PAIRS = 5, 4  # Two links have states for their pairs if the average pair has this many rows.
_CROWDED = 0.9  # Lists of partners are not kept if they would be full for this share of rows.
_NEVER_RECURS = 1000  # A link whose values differ in so many rows is taken for their key.
_MOST_COLUMNS, _OWN_LEVELS, _RELATED_LEVELS = 32, 4, 10
_LABELS, _BARE_ROWS = 1, 2  # the sources after the rows. Pairs are many, so they only count rows and labels


class _Route(NamedTuple):
    """A way from a row to the entities of a part."""

    part: str
    links: tuple[str, ...]
    via: int = NONE


class Recipe:
    def __init__(self, events: Events, labels: tuple[str, ...]) -> None:
        self._links, related = events.rows.links, [table for table in events.related if table.count]
        rows = dataclasses.replace(
            events.rows, links=tuple(link for link in self._links if not _only_joins(link, events))
        )
        counts = np.bincount(events.labels.label, events.labels.count, len(labels)) + 1
        self._of_labels = list(readings.of_labels(labels, counts / max(counts.sum(), 1))) if labels else []
        self._tables = [rows, rows, rows, *related]
        own = _source(rows, _OWN_LEVELS), Source("", True, labels=len(labels)), Source("", True)
        self.sources = (*own, *(_source(table, _RELATED_LEVELS) for table in related))
        self._known_lives: dict[tuple[str, tuple[str, ...]], tuple[float, ...]] = {}
        self._routes = [_Route(link.kind, (_name(link),)) for link in self._links]
        self._followed: set[tuple[str, str, str]] = set()
        self.partners: tuple[Partners, ...] = ()
        joined = range(len(own), len(self.sources))
        for source in (ROWS, *sorted(joined, key=lambda source: -self._tables[source].count)):
            for link, other in permutations(self._tables[source].links, 2):
                self._add_partners(source, link, other)
        kept: list[tuple[int, tuple[Link, ...]]]
        kept = [(source, (link,)) for source in (ROWS, _LABELS, *joined) for link in self._tables[source].links]
        for pair in _recurring_pairs(rows):
            kept += [(_BARE_ROWS, pair), (_LABELS, pair)]
            ways = (pair, pair[::-1]) if pair[0].kind == pair[1].kind else (pair,)
            self._routes += [_Route(_part(pair), _names(way)) for way in ways]
        found = (self._tally(source, links) for source, links in kept if labels or source != _LABELS)
        self.tallies = tuple(tally for tally in found if tally.lookups)

    def _half_lives(self, table: RowTable, links: tuple[Link, ...]) -> tuple[float, ...]:
        if table.time is None:
            return ()
        if (key := (table.name, _names(links))) not in self._known_lives:
            span = (float(np.ptp(table.time)) / DAY if table.count else 0.0) or _GAPS
            gap = measures.median_gap(table.time, links) or span / _GAPS
            self._known_lives[key] = tuple(np.geomspace(gap, max(_GAPS * gap, _OF_SPAN * span), HALF_LIVES).tolist())
        return self._known_lives[key]

    def _add_partners(self, source: int, link: Link, other: Link) -> None:
        table, own_links = self._tables[source], self._links
        if not (seen_from := _names(own for own in own_links if own.kind == link.kind)):
            return
        # The row's own partner is in its link of the same name, or else in another of that kind.
        same_kind = sorted(_names(own for own in own_links if own.kind == other.kind), key=lambda n: n != _name(other))
        own = tuple(next((name for name in same_kind if name != seen), None) for seen in seen_from)
        step = (link.kind, _name(link), _name(other))
        # Of the dated tables that lead to a partner which the row does not name, the longest speaks for all.
        is_new = source != ROWS and (not same_kind or other.kind == link.kind) and step not in self._followed
        if follows := table.time is None or is_new:
            self._routes += [_Route(other.kind, (name,), len(self.partners)) for name in seen_from]
            self._followed |= set() if table.time is None else {step}
        half_life = (self._half_lives(table, (link,)) or (1.0,) * HALF_LIVES)[-2]
        features: list[FeatureInfo] = []
        if measures.share_with_more_partners(link, other, partners.MOST) < _CROWDED:
            for name in seen_from:
                info = FeatureInfo("", link.kind, name, table.name, _name(link), "distinct", LAST, _name(other))
                recent, met = dataclasses.replace(info, half_life=half_life), dataclasses.replace(info, statistic="met")
                features += (_with_id(each, k) for k, each in enumerate((info, recent, met)))
        if follows or features:
            ends = _name(link), link.kind, _name(other), other.kind
            self.partners += (Partners(source, *ends, half_life, seen_from, own, tuple(features)),)

    def _tally(self, source: int, links: tuple[Link, ...]) -> Tally:
        table, part = self._tables[source], _part(links)
        wanted = self._of_labels if source == _LABELS else list(readings.of_rows(self.sources[source], source == ROWS))
        tally = Tally(source, _names(links), part, self._half_lives(table, links), ())
        lookups = (self._lookup(tally, route, wanted) for route in self._routes if route.part == part)
        return dataclasses.replace(tally, lookups=tuple(lookups))

    def _lookup(self, tally: Tally, route: _Route, wanted: list[Wanted]) -> Lookup:
        via, path, found = None, "", []
        if route.via != NONE:
            listed = self.partners[route.via]
            via = self.sources[listed.source].table
            path = f"{via}.{listed.link}>{listed.other}"
        link, table, role = "+".join(route.links), self.sources[tally.source].table, "+".join(tally.links)
        for each in wanted:
            half_life = (*tally.half_lives, LAST, LAST)[each.half_life]
            what = each.column, each.level, tally.source == _LABELS, each.label, via
            info = _with_id(
                FeatureInfo("", tally.part, link, table, role, each.statistic, half_life, *what), each.half_life, path
            )
            found.append(Reading(info, each.half_life, each.slot, each.base, each.constant))
        return Lookup(route.links, tuple(found), route.via)


def _with_id(info: FeatureInfo, step: int, path: str = "") -> FeatureInfo:
    where = info.link, path, info.table, info.role, "labels" if info.of_labels else "rows"
    words = (*where, info.column, info.level, info.label, info.statistic, step)
    return dataclasses.replace(info, id="history " + "|".join("" if word is None else str(word) for word in words))


def _name(link: Link) -> str:
    return link.values.name


def _names(links: Iterable[Link]) -> tuple[str, ...]:
    return tuple(map(_name, links))


def _part(links: tuple[Link, ...]) -> str:
    return links[0].kind if len(links) == 1 else "+".join(_names(links))


def _source(table: RowTable, levels: int) -> Source:
    columns = list(table.columns.named)
    if len(columns) > _MOST_COLUMNS:
        columns = sorted(columns, key=lambda column: -np.count_nonzero(column.filled()))[:_MOST_COLUMNS]
    return Source(table.name, table.time is not None, tuple(slots.summed(column, levels) for column in columns))


def _only_joins(link: Link, events: Events) -> bool:
    """Such as an order's number, by which its items are found. Its entities need no sums of the rows themselves."""
    kinds = [other.kind for other in events.rows.links]
    if kinds.count(link.kind) > 1 or not any(t.count and link.kind == o.kind for t in events.related for o in t.links):
        return False
    rows = np.bincount(link.values.values[link.values.filled()], minlength=1)
    return bool(rows.max() == 1 and rows.sum() >= _NEVER_RECURS)


def _recurring_pairs(rows: RowTable) -> list[tuple[Link, Link]]:
    """First those of one kind, however rare, since a payment may answer one that went the other way."""
    pairs = list(combinations(rows.links, 2))
    each = [np.inf if a.kind == b.kind else measures.rows_of_a_pair(a, b) for a, b in pairs]
    return [pairs[k] for k in np.argsort(np.negative(each), kind="stable")[:_MOST_PAIRS] if each[k] >= _RECURRING]
