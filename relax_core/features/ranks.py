"""Replaces numbers by the scores of their ranks, so that no scale or outlier matters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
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
# A thread maps so many cells at a time, but no fewer rows than this.
_CELLS_MAPPED, _FEWEST_MAPPED = 2**16, 900


def normal(ranks: Array) -> Array:
    """SciPy's `ndtri` takes longer to import than these few knots take."""
    return np.fromiter(map(NormalDist().inv_cdf, ranks.tolist()), np.float64, len(ranks))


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
        if not (sound and (np.diff(self.start) > 1).all() and self.start[-1] == len(self.knots) == len(self.scores)):
            raise ValueError("the knots do not fit the features")

    @classmethod
    def fit(cls, features: Sequence[Feature], score: Callable[[Array], Array] = normal) -> Self:
        by_id = {feature.id: feature.values for feature in features}
        columns, none = list(by_id.values()), (np.empty(0, int), np.empty(0), np.empty(0))
        step = 1 + _CELLS_AT_ONCE // max([1, *map(len, columns)])
        found = threads.each(_knots, [columns[first : first + step] for first in range(0, len(columns), step)])
        counts, knots, ranks = map(np.concatenate, zip(none, *found, strict=True))
        ids = tuple(id for id, count in zip(by_id, counts.tolist(), strict=True) if count)
        return cls(ids, np.append(0, counts[counts > 0].cumsum()), knots, score(ranks))

    def transform(self, features: Sequence[Feature], count: int, rows: Array | None = None) -> Block:
        """For all `count` rows, or for so many `rows`. A gap is 0, as is a feature that is not there."""
        if not self.ids:
            return Block.plain(np.empty((count, 0), np.float32))
        by_id, scores = {feature.id: feature for feature in features}, np.empty((count, len(self.ids)), np.float32)
        found, step = [by_id.get(id) for id in self.ids], max(_CELLS_MAPPED // len(self.ids), _FEWEST_MAPPED)

        def fill(first: int) -> None:
            into = scores[some := slice(first, first + step)]
            values = np.empty(into.shape[::-1])
            for k, feature in enumerate(found):
                values[k] = feature.values[some if rows is None else rows[some]] if feature else np.nan
            _interpolate(values, self.start, self.knots, self.scores, into)

        threads.each(fill, range(0, count, step))
        origins = [feature.origin if feature else None for feature in found]
        return Block(scores, lambda: origins)


def _knots(columns: Sequence[Array]) -> tuple[Array, Array, Array]:
    """How many knots each feature has, which is 0 for a constant one; and all their values and ranks."""
    dtype = np.result_type(np.float32, *{values.dtype for values in columns})
    samples = np.full((len(columns), min(max(map(len, columns)), _SAMPLE) + 2), np.nan, dtype)
    for sample, values in zip(samples, columns, strict=True):
        _draw(values, sample)
    varies = samples[:, 0] < samples[:, 1]
    (samples := samples[varies]).sort()
    sizes, firsts = np.count_nonzero(~np.isnan(samples), axis=1), np.arange(len(samples)) * samples.shape[1]
    # All samples in one row. A run of equal values is one knot, and its rank is that of the run's middle.
    is_new = np.ones(samples.shape, bool)
    is_new[:, 1:] = samples[:, 1:] != samples[:, :-1]
    starts = np.append(np.flatnonzero(is_new), is_new.size)
    places = np.array(list(map(_places, sizes.tolist())), int).reshape(-1, _KNOTS + 2 * _KNOTS_AT_AN_END)
    runs = starts.searchsorted((places + firsts[:, None]).ravel(), "right") - 1
    at = arrays.run_starts(runs)
    feature, runs = at // places.shape[1], runs[at]
    ranks = (starts[runs] + starts[runs + 1] - 2 * firsts[feature]) / (2 * sizes[feature])
    counts = np.zeros(len(columns), int)
    counts[varies] = np.bincount(feature, minlength=len(samples))
    return counts, samples.ravel()[starts[runs]], ranks


def _draw(values: Array, sample: Array) -> None:
    """The least and the greatest value, and then a sample of all. Infinity is just beyond the finite ones."""
    low, high = (np.fmin.reduce(values), np.fmax.reduce(values)) if len(values) else (np.nan, np.nan)
    if low == -np.inf or high == np.inf:
        if len(finite := values[np.isfinite(values)].astype(sample.dtype)):
            with np.errstate(over="ignore"):
                limits = np.nextafter([finite.min(), finite.max()], np.array([-np.inf, np.inf], sample.dtype))
            _draw(values.clip(*np.nan_to_num(limits)), sample)
        return
    if len(values) >= _SAMPLE:
        values = (given := values[~np.isnan(values)])[:: 1 + len(given) // _SAMPLE]
    sample[0], sample[1], sample[2 : 2 + len(values)] = low, high, values


@lru_cache(1024)
def _places(size: int) -> Array:
    """Of the knots in a sorted sample."""
    end = np.geomspace(1, 1 + size // _KNOTS * 4, _KNOTS_AT_AN_END).astype(int)
    return np.sort(np.concatenate([np.linspace(0, size - 1, _KNOTS).astype(int), end, size - end]))


@inlined
def rank_score(value: float, k: int, start: Array, knots: Array, scores: Array) -> Any:
    """Of feature k's value, which is no gap."""
    low, count = np.uintp(start[k]), np.uintp(start[k + 1] - start[k] - 1)
    while count > 1:  # A binary search with no branch to mispredict.
        half = count >> np.uintp(1)
        low += half * np.uintp(knots[low + half] <= value)
        count -= half
    high = low + np.uintp(1)
    share = min(max((value - knots[low]) / (knots[high] - knots[low]), 0.0), 1.0)
    return scores[low] + share * (scores[high] - scores[low])


@kernel
def _interpolate(values: Array, start: Array, knots: Array, scores: Array, into: Array) -> None:
    for k in range(len(values)):
        for row in range(len(into)):
            into[row, k] = 0 if np.isnan(values[k, row]) else rank_score(values[k, row], k, start, knots, scores)
