"""A definition as the kernels take it: where each tally lies in its state, and each feature among the values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from relax_core.features.histories import partners, tallies
from relax_core.features.histories.definition import FeatureInfo, Partners, Source, Tally
from relax_core.task.arrays import NONE, Array
from relax_core.task.times import DAY

ROWS = 0  # The rows themselves are the first source.
Place = tuple[int, tuple[str, ...]]  # a source, and one of its links or a pair


class PlacedTally(NamedTuple):
    tally: Tally
    start: int
    rates: Array
    slots: int
    floor: float
    lookups: Array
    readings: Array
    constants: Array


class PlacedPartners(NamedTuple):
    partners: Partners
    start: int
    first: int
    followed: bool  # whether a lookup reads their sums


class StateLayout:
    def __init__(self, sources: Sequence[Source], sums: Sequence[Tally], lists: Sequence[Partners]) -> None:
        self.sources = sources
        self.widths: dict[str, int] = {}
        self.features: list[FeatureInfo] = []
        self.places: dict[Place, str] = {}  # with the part of each
        self.tallies = [self._tally(tally) for tally in sums]
        followed = {lookup.via for tally in sums for lookup in tally.lookups}
        self.partners = [self._partners(listed, k in followed) for k, listed in enumerate(lists)]

    def _reserve(self, part: str, width: int) -> int:
        start = self.widths.get(part, 0)
        self.widths[part] = start + width
        return start

    def _tally(self, tally: Tally) -> PlacedTally:
        source = self.sources[tally.source]
        self.places[tally.source, tally.links] = tally.part
        lookups, readings, constants, sought = [], list[tuple[int, ...]](), [], 0
        for lookup in tally.lookups:
            if lookup.via == NONE:
                self.places[ROWS, lookup.links] = tally.part
            first, sought = sought, sought + (1 if lookup.via == NONE else partners.MOST)
            lookups.append((first, sought, len(readings), len(readings) + len(lookup.readings)))
            for reading in lookup.readings:
                statistic = tallies.STATISTICS.index(reading.info.statistic)
                readings.append((statistic, reading.half_life, reading.slot, reading.base, len(self.features)))
                constants.append(reading.constant)
                self.features.append(reading.info)
        start = self._reserve(tally.part, tallies.width(len(tally.half_lives), source))
        rates, floor = 1 / (DAY * np.array(tally.half_lives, float)), tallies.RESIDUE if source.labels else 0.0
        program = np.array(lookups), np.array(readings), np.array(constants)
        return PlacedTally(tally, start, rates, source.slots, floor, *program)

    def _partners(self, listed: Partners, followed: bool) -> PlacedPartners:
        self.places[listed.source, (listed.link,)] = listed.part
        self.places[listed.source, (listed.other,)] = listed.other_part
        self.places |= {(ROWS, (link,)): listed.part for link in listed.seen_from}
        self.places |= {(ROWS, (link,)): listed.other_part for link in listed.own if link is not None}
        self._reserve(listed.other_part, 0)
        first = len(self.features) if listed.features else NONE
        self.features += listed.features
        return PlacedPartners(listed, self._reserve(listed.part, partners.WIDTH), first, followed)
