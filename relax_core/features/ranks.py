"""Replaces numbers by the scores of their ranks, so that no scale or outlier matters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from relax_core.compiled import inlined, kernel
from relax_core.features.feature import Block, Feature
from relax_core.graph import threads
from relax_core.task import arrays
from relax_core.task.arrays import Array
from relax_core.task.storable import storable

_SAMPLE = 20_000
# Knots lie evenly among the ranks; and closer at each end, where the scores are steep.
_KNOTS, _KNOTS_AT_AN_END = 256, 16
_CELLS_AT_ONCE = 2**18


def normal(ranks: Array) -> Array:
    from scipy import special

    return np.asarray(special.ndtri(ranks))


def logit(ranks: Array) -> Array:
    """On about the scale of normal scores, with longer tails."""
    return np.asarray(np.log(ranks / (1 - ranks)) / 1.8)


@storable("ranks")
@dataclass(frozen=True)
class Ranks:
    """A piecewise linear map for each feature. Those that were constant are left out."""

    ids: tuple[str, ...]
    start: Array  # (features + 1,): where each one's knots begin
    knots: Array
    scores: Array

    def __post_init__(self) -> None:
        """The kernel checks no index, and a model may come from an import."""
        sound = len(self.start) == len(self.ids) + 1 and self.start[0] == 0 and (self.start[1:] > self.start[:-1]).all()
        if not (sound and self.start[-1] == len(self.knots) == len(self.scores)):
            raise ValueError("the knots do not fit the features")

    @classmethod
    def fit(cls, features: Sequence[Feature], score: Callable[[Array], Array] = normal) -> Self:
        found = threads.each(_knots, [feature.values for feature in features])
        kept = {feature.id: each for feature, each in zip(features, found, strict=True) if each is not None}
        knots, ranks = np.concatenate([np.empty((2, 0)), *kept.values()], axis=1)
        return cls(tuple(kept), np.cumsum([0, *(each.shape[1] for each in kept.values())]), knots, score(ranks))

    def transform(self, features: Sequence[Feature], count: int, rows: Array | None = None) -> Block:
        """For all `count` rows, or for so many `rows`. A gap is 0, as is a feature that is not there."""
        if not self.ids:
            return Block.plain(np.empty((count, 0), np.float32))
        by_id, scores = {feature.id: feature for feature in features}, np.empty((count, len(self.ids)), np.float32)
        found, step = [by_id.get(id) for id in self.ids], 1 + _CELLS_AT_ONCE // max(len(self.ids), 1)

        def fill(first: int) -> None:
            into = scores[some := slice(first, first + step)]
            values = np.empty(into.shape[::-1])
            for k, feature in enumerate(found):
                values[k] = feature.values[some if rows is None else rows[some]] if feature else np.nan
            _interpolate(values, self.start, self.knots, self.scores, into)

        # Some rows are asked for from within the pool.
        list((threads.each if rows is None and count > step else map)(fill, range(0, count, step)))
        origins = [feature.origin if feature else None for feature in found]
        return Block(scores, lambda: origins)


def _knots(values: Array) -> Array | None:
    """(2, knots): values and their ranks."""
    given = values[~np.isnan(values)]
    if not (finite := np.isfinite(given)).all() and finite.any():
        given = given.clip(*np.nextafter([given[finite].min(), given[finite].max()], [-np.inf, np.inf]))
    if not finite.any() or (low := given.min()) == (high := given.max()):
        return None
    sample = np.sort(np.append(given[:: 1 + len(given) // _SAMPLE], [low, high]))
    end = np.geomspace(1, 1 + len(sample) // _KNOTS * 4, _KNOTS_AT_AN_END).astype(int)
    knots = arrays.distinct(sample[np.concatenate([np.linspace(0, len(sample) - 1, _KNOTS).astype(int), end, -end])])
    ranks = arrays.doubled_ranks(sample, knots) / (2 * len(sample))
    return np.stack([knots, ranks], dtype=np.float64)


@inlined
def rank_score(value: float, k: int, start: Array, knots: Array, scores: Array) -> Any:
    """Of feature k's value, which is no gap."""
    low, high = start[k], start[k + 1] - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if knots[middle] <= value else (low, middle)
    share = min(max((value - knots[low]) / (knots[high] - knots[low]), 0.0), 1.0)
    return scores[low] + share * (scores[high] - scores[low])


@kernel
def _interpolate(values: Array, start: Array, knots: Array, scores: Array, into: Array) -> None:
    for k in range(len(values)):
        for row in range(len(into)):
            into[row, k] = 0 if np.isnan(values[k, row]) else rank_score(values[k, row], k, start, knots, scores)
