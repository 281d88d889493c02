"""Entity histories as an encoder. One piece of code makes them for training, for a batch and for one row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from relax_core.features.histories import tallies
from relax_core.features.histories.definition import FeatureInfo as FeatureInfo
from relax_core.features.histories.definition import Partners, Source, Tally
from relax_core.features.histories.events import Events
from relax_core.features.histories.layout import StateLayout
from relax_core.features.histories.recipe import Recipe
from relax_core.features.histories.states import LONG_AGO, ReadStates
from relax_core.features.histories.sweep import Advanced as Advanced
from relax_core.features.histories.sweep import Sweep
from relax_core.task.arrays import Array
from relax_core.task.storable import storable

VERSION = 1  # of the way in which states are laid out and read


@storable("histories")
@dataclass(frozen=True)
class Histories:
    version: int
    labels: tuple[str, ...]
    sources: tuple[Source, ...]
    tallies: tuple[Tally, ...]
    partners: tuple[Partners, ...]

    @classmethod
    def fit(cls, events: Events, labels: tuple[str, ...]) -> Self:
        recipe = Recipe(events, labels)
        return cls(VERSION, labels, recipe.sources, recipe.tallies, recipe.partners)

    @cached_property
    def layout(self) -> StateLayout:
        return StateLayout(self.sources, self.tallies, self.partners)

    @property
    def widths(self) -> dict[str, int]:
        return self.layout.widths

    @property
    def features(self) -> Sequence[FeatureInfo]:
        return self.layout.features

    def comparable(self, part: str, states: Array, time: int) -> Array:
        """With the counts of labels as of a later time. A label that was taken back leaves its time in a state."""
        found = states.copy()
        for placed in self.layout.tallies:
            if placed.tally.part == part and (source := self.sources[placed.tally.source]).labels:
                own = found[:, placed.start : placed.start + tallies.width(len(placed.rates), source)]
                kept = np.exp2((own[:, :1] - LONG_AGO - time) * placed.rates.repeat(source.slots))
                counts = own[:, 1 : 1 + kept.shape[1]] * kept
                own[:] = np.pad(counts, ((0, 0), (0, own.shape[1] - counts.shape[1])))
        return found

    def advance(self, events: Events, read: ReadStates, asked: Array) -> Advanced:
        """Counts the events, and gives the features of the asked ones among `events.rows`."""
        return Sweep(self.layout, events, read, np.asarray(asked, np.int64)).run()
