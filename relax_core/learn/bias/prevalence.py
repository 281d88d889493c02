"""Estimates a label's share of the unknown nodes, and shifts probabilities to match it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from relax_core.learn.inputs.probabilities import scaled
from relax_core.task.arrays import Array

# Standard errors: on each side of an estimate, and between the two rates from which it is read.
_ERRORS = 2
_MOST_STEPS, _SETTLED = 50, 0.01


class Prevalence(NamedTuple):
    share: float  # not clipped: over 1, the unknown nodes look more like the label than its known nodes do
    low: float  # its confidence interval
    high: float


def estimate(positive: Array, negative: Array, unknown: Array) -> Prevalence | None:
    """Adjusted classify and count, from the scores of known nodes with and without the label, and of the rest.

    The rates within each label do not depend on how many of each are known. None if the scores do not tell them apart.
    """
    if not (len(positive) and len(negative)):
        return None
    # Halfway between the two groups; or the known share, which is the score of a node with no evidence.
    thresholds = (positive.mean() + negative.mean()) / 2, len(positive) / (len(positive) + len(negative))
    threshold = max(thresholds, key=lambda at: (positive > at).mean() - (negative > at).mean())
    sizes = np.array([len(positive), len(negative), len(unknown)])
    above = np.array([np.count_nonzero(scores > threshold) for scores in (positive, negative, unknown)])
    smoothed = (above + 1) / (sizes + 2)  # so that a few nodes that all agree still leave an error
    (true_rate, false_rate, rate), variance = above / sizes, smoothed * (1 - smoothed) / sizes
    if (separation := true_rate - false_rate) < _ERRORS * np.sqrt(variance[:2].sum()):
        return None
    share = (rate - false_rate) / separation
    within = np.clip(share, 0, 1)
    margin = _ERRORS * np.sqrt(variance @ [within**2, (1 - within) ** 2, 1]) / separation
    return Prevalence(float(share), float(share - margin), float(share + margin))


def matching_factors(p: Array, shares: Mapping[int, float]) -> Array:
    """A factor for each label's probabilities, after which these labels' means over the rows are their shares."""
    factors, labels, wanted = np.ones(p.shape[1], np.float32), list(shares), np.array(list(shares.values()))
    for _ in range(_MOST_STEPS):
        found = np.clip(scaled(p * factors)[:, labels].mean(axis=0), 1e-6, 1 - 1e-6)
        step = wanted / (1 - wanted) * (1 - found) / found
        factors[labels] *= step
        if np.abs(step - 1).max() < _SETTLED:
            break
    return factors
