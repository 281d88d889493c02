"""Chooses from the data which histories are kept, at which half-lives, and what is read from them."""

from collections.abc import Iterator
from itertools import combinations, permutations
from typing import Any, NamedTuple

import numpy as np

from relax_core.features.histories import partners, slots
from relax_core.features.histories.definition import (
    LAST,
    FeatureInfo,
    Lookup,
    Partners,
    Reading,
    Source,
    Statistic,
    Tally,
)
from relax_core.features.histories.events import Events
from relax_core.features.histories.layout import ROWS
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.row_tables import Link, RowTable
from relax_core.task.times import DAY

_GAPS = (1, 4, 16, 64)  # half-lives, in median gaps between one entity's rows
_SAMPLE = 200_000  # rows, of whole entities, from which gaps and pairs are measured
_RECURRING = 5  # A pair of links has states of its own if the average pair has this many rows.
_MOST_PAIRS = 6
_FEW_LABELS = 5
_LABELS = 1  # the source after the rows


class _Wanted(NamedTuple):
    statistic: Statistic
    half_life: int
    slot: int = 0
    base: int = 0
    constant: float = 0.0
    about: dict[str, Any] = {}  # noqa: RUF012


class _Route(NamedTuple):
    """A way from a row to the entities of a part."""

    part: str
    links: tuple[str, ...]
    via: int = NONE
    partners: int = 1


class Recipe:
    def __init__(self, events: Events, labels: tuple[str, ...]) -> None:
        self._labels, self._rows = labels, events.rows
        counts = np.bincount(events.labels.label, events.labels.count, len(labels)) + 1
        self._base_rates = counts / max(counts.sum(), 1)
        related = [table for table in events.related if table.count]
        self._tables = [events.rows, events.rows, *related]
        self.sources = (_source(events.rows), Source("", True, labels=len(labels)), *map(_source, related))
        self._half_lives: dict[tuple[str, tuple[str, ...]], tuple[float, ...]] = {}
        self._routes = [_Route(link.kind, (_name(link),)) for link in events.rows.links]
        self.partners: tuple[Partners, ...] = ()
        for source, table in enumerate(self._tables):
            if source != _LABELS:
                for link, other in permutations(table.links, 2):
                    self._add_partners(source, link, other)
        kept: list[tuple[int, tuple[Link, ...]]]
        kept = [(source, (link,)) for source, table in enumerate(self._tables) for link in table.links]
        for pair in _recurring_pairs(events.rows):
            kept += [(ROWS, pair), (_LABELS, pair)]
            ways = (pair, pair[::-1]) if pair[0].kind == pair[1].kind else (pair,)
            self._routes += [_Route(_part(pair), tuple(map(_name, way))) for way in ways]
        found = (self._tally(source, links) for source, links in kept if labels or source != _LABELS)
        self.tallies = tuple(tally for tally in found if tally.lookups)

    def _lives(self, source: int, links: tuple[Link, ...]) -> tuple[float, ...]:
        table = self._tables[source]
        if table.time is None:
            return ()
        if (key := (table.name, tuple(map(_name, links)))) not in self._half_lives:
            gap = _median_gap(table.time, links)
            self._half_lives[key] = tuple(gap * times for times in _GAPS)
        return self._half_lives[key]

    def _add_partners(self, source: int, link: Link, other: Link) -> None:
        table, own_links = self._tables[source], self._rows.links
        seen_from = tuple(_name(own) for own in own_links if own.kind == link.kind)
        if not seen_from:
            return
        same_kind = [_name(own) for own in own_links if own.kind == other.kind]
        own = tuple(
            min((n for n in same_kind if n != name), key=lambda n: n != _name(other), default=None)
            for name in seen_from
        )
        half_life = (self._lives(source, (link,)) or (1.0,) * 3)[2]
        features = tuple(
            _info(link.kind, name, table.name, _name(link), statistic, life, step, column=_name(other))
            for name in seen_from
            for step, (statistic, life) in enumerate(_OF_PARTNERS(half_life))
        )
        if source != ROWS and (not same_kind or other.kind == link.kind):
            most = 1 if table.time is not None else partners.MOST
            self._routes += [_Route(other.kind, (name,), len(self.partners), most) for name in seen_from]
        listed = Partners(source, _name(link), link.kind, _name(other), other.kind, half_life, seen_from, own, features)
        self.partners += (listed,)

    def _tally(self, source: int, links: tuple[Link, ...]) -> Tally:
        part, half_lives, lookups = _part(links), self._lives(source, links), []
        table, role = self._tables[source].name, "+".join(map(_name, links))
        for route in self._distinct_routes(part):
            through = None if route.via == NONE else self.partners[route.via]
            via = through and self.sources[through.source].table
            path = f"{via}.{through.link}>{through.other}" if through else ""
            readings = []
            for wanted in self._of_labels(len(half_lives)) if source == _LABELS else self._of_table(source, route):
                life, link = (*half_lives, LAST)[wanted.half_life], "+".join(route.links)
                about = wanted.about | {"via": via, "of_labels": source == _LABELS}
                info = _info(part, link, table, role, wanted.statistic, life, wanted.half_life, path, **about)
                readings.append(Reading(info, wanted.half_life, wanted.slot, wanted.base, wanted.constant))
            lookups.append(Lookup(route.links, tuple(readings), route.via, route.partners))
        return Tally(source, tuple(map(_name, links)), part, half_lives, tuple(lookups))

    def _distinct_routes(self, part: str) -> list[_Route]:
        """Of the dated tables that lead from a link to one kind of partner, the longest speaks for all."""
        routes: dict[object, _Route] = {}
        found = [route for route in self._routes if route.part == part]
        for route in sorted(found, key=lambda r: r.via != NONE and -self._tables[self.partners[r.via].source].count):
            listed = None if route.via == NONE else self.partners[route.via]
            dated = listed and self.sources[listed.source].dated
            routes.setdefault((route.links, listed.link, listed.other) if listed and dated else route, route)
        return list(routes.values())

    def _of_labels(self, lives: int) -> Iterator[_Wanted]:
        rates = self._base_rates
        # With two labels, the commoner says nothing more.
        told = [int(rates.argmin())] if len(rates) == 2 else range(len(rates))
        few = len(rates) <= _FEW_LABELS
        yield from (_Wanted("count", h) for h in range(lives))
        for label in told:
            about = {"label": self._labels[label]}
            for h in range(lives) if few else (lives - 1,):
                yield _Wanted("shrunk", h, 1 + label, 0, float(rates[label]), about)
                if few:
                    yield _Wanted("mean", h, 1 + label, about=about)
                    yield _Wanted("count", h, 1 + label, about=about)
            if few:
                yield _Wanted("label_age", 1, 1 + label, about=about)

    def _of_table(self, source: int, route: _Route) -> Iterator[_Wanted]:
        dated = self.sources[source].dated
        last = len(_GAPS) if dated else 0
        if dated:
            yield _Wanted("recency", last)
        yield from (_Wanted("count", h) for h in range(last or 1))
        start = 1
        for column in self.sources[source].columns:
            about = {"column": column.name}
            if column.type == "date" and not dated:
                yield _Wanted("age", last, start + 1, start, about=about)
            elif column.type != "category":
                yield from (_Wanted("mean", h, start + 1, start, about=about) for h in range(last + 1))
            if column.type == "number":
                yield _Wanted("spread", 2 if dated else 0, start + 1, start, column.centre, about)
                if source == ROWS:
                    yield from (_Wanted("ratio", h, start + 1, start, about=about) for h in range(last + 1))
                    yield _Wanted("deviation", last - 1, start + 1, start, column.centre, about)
            for k, level in enumerate(column.levels, start + column.first_level):
                for h in (1, 3, last) if dated else (0,):
                    yield _Wanted("mean", h, k, start, about=about | {"level": level})
            start += column.width


def _OF_PARTNERS(half_life: float) -> tuple[tuple[Statistic, float], ...]:
    return ("distinct", LAST), ("distinct", half_life), ("met", LAST)


def _info(
    kind: str,
    link: str,
    table: str,
    role: str,
    statistic: Statistic,
    life: float,
    step: int,
    path: str = "",
    **about: Any,
) -> FeatureInfo:
    of = "labels" if about.get("of_labels") else "rows"
    words = [link, path, table, role, of, about.get("column"), about.get("level"), about.get("label"), statistic, step]
    id = "history " + "|".join("" if word is None else str(word) for word in words)
    return FeatureInfo(id, kind, link, table, role, statistic, life, **about)


def _name(link: Link) -> str:
    return link.values.name


def _part(links: tuple[Link, ...]) -> str:
    return links[0].kind if len(links) == 1 else "+".join(map(_name, links))


def _source(table: RowTable) -> Source:
    dated = table.time is not None
    return Source(table.name, dated, tuple(slots.summed(column, dated) for column in table.columns.named))


def _sampled(links: tuple[Link, ...]) -> tuple[Array, Array]:
    """All the rows of some of the entities, and a number for the entity or pair of each."""
    first = links[0].values.values
    step = 1 + len(first) // _SAMPLE
    rows = np.flatnonzero(first % step == 0) if step > 1 else np.arange(len(first))
    entity = np.zeros(len(rows), np.int64)
    for link in links:
        codes = link.values.values[rows]
        rows, entity = rows[codes != NONE], (entity << 32 | codes)[codes != NONE]
    return rows, entity


def _median_gap(time: Array, links: tuple[Link, ...]) -> float:
    """In days, between the different times of one entity. If none has two, a share of the table's span."""
    rows, entity = _sampled(links)
    order = np.lexsort((time[rows], entity))
    gaps = np.diff(time[rows[order]])[np.diff(entity[order]) == 0]
    if len(gaps := gaps[gaps > 0]):
        return float(np.median(gaps)) / DAY
    return (float(np.ptp(time)) / DAY / _GAPS[-1] if len(time) else 0.0) or 1.0


def _recurring_pairs(rows: RowTable) -> list[tuple[Link, Link]]:
    """Also those of one kind, since a payment may answer one that went the other way."""
    found = []
    for pair in combinations(rows.links, 2):
        _, entity = _sampled(pair)
        each = len(entity) / max(len(arrays.distinct(entity)), 1)
        if pair[0].kind == pair[1].kind or each >= _RECURRING:
            found.append((pair[0].kind != pair[1].kind, -each, pair))
    return [pair for *_, pair in sorted(found, key=lambda item: item[:2])[:_MOST_PAIRS]]
