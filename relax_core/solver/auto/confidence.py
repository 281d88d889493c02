"""Makes the best label's probability the chance that it is right.

The blend is fitted on all labels' probabilities, and on the very trials that would judge it. So the
best one is mapped once more (Platt scaling), on what each trial would get from a fit without it.
"""

import numpy as np

from relax_core.model.arrays import Array
from relax_core.solver.auto import blend

_VARIANCE = 0.15


def calibrate(p: Array, fitted: blend.Blend) -> None:
    """In place. The order of each node's labels stays."""
    if not fitted.left_out:
        return
    logits, truth, importance = fitted.left_out
    tried = blend.softmax(logits.copy())
    scores = np.zeros((len(truth), 2, 2), np.float32)
    scores[:, 0, 0], scores[:, 1, 0] = _log_odds(tried.max(axis=1)), 1
    wrong, default = tried.argmax(axis=1) != truth, np.array([1.0, 0.0])
    slope, shift = blend.minimise(scores, wrong, importance, default, np.eye(2) / _VARIANCE, np.array([0.2, -np.inf]))[
        0
    ]

    at = np.arange(len(p)), p.argmax(axis=1)
    best = p[at]
    p[at] = 0
    np.maximum(p, np.float32(1e-30), out=p)
    p[at] = 0
    rest, second = np.einsum("nl->n", p), np.take_along_axis(p, p.argmax(axis=1)[:, None], axis=1)[:, 0]
    chance = 1 / (1 + np.exp(-(slope * np.log(best / rest) + shift).clip(-30, 30)))
    # Never so low that the second label would overtake it; and a tie stays a tie.
    lead = (best - second) / best
    level = second / (second + rest)
    chance = np.maximum(best + (chance - best) * np.minimum(20 * lead, 1), level + 0.1 * (best - level))
    p /= rest[:, None]
    p *= (1 - chance).astype(np.float32)[:, None]
    p[at] = chance


def _log_odds(p: Array) -> Array:
    odds: Array = np.log(p / np.maximum(1 - p, 1e-9))
    return odds
