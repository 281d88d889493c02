"""Makes the best label's probability the chance that it is right.

The blend is fitted on all labels' probabilities, and on the very nodes that would judge it. So the
best one is mapped once more (Platt scaling), on what each node would get from a fit without it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from relax_core.compiled import kernel
from relax_core.graph import threads
from relax_core.learn.inputs.probabilities import softmax
from relax_core.learn.stack.blend import Blend
from relax_core.learn.stack.fitting import minimise
from relax_core.task.arrays import Array
from relax_core.task.storable import storable

# How far the map may stray from changing nothing, and the least slope that it may have.
_VARIANCE, _FLATTEST = 0.15, 0.2
# The map takes full effect once the best label leads by this share, so that a tie stays a tie.
_CLEAR_LEAD = 0.05
# The best label keeps this share of its lead, so that the second never overtakes it.
_KEPT_LEAD = 0.1


@storable("calibration")
@dataclass(frozen=True)
class Calibration:
    slope: float
    shift: float

    @classmethod
    def fit(cls, blend: Blend) -> Self | None:
        """None if too few nodes are known."""
        if not blend.left_out:
            return None
        logits, truth, importance = blend.left_out
        tried = softmax(logits.copy())
        scores = np.zeros((len(truth), 2, 2), np.float32)
        scores[:, 0, 0], scores[:, 1, 0] = _log_odds(tried.max(axis=1)), 1
        wrong, unchanged, lowest = tried.argmax(axis=1) != truth, np.array([1.0, 0.0]), np.array([_FLATTEST, -np.inf])
        return cls(*minimise(scores, wrong, importance, unchanged, np.eye(2) / _VARIANCE, lowest).parameters.tolist())

    def apply(self, p: Array) -> None:
        """In place. The order of each node's labels stays."""
        threads.over_rows(_mapped, len(p), p.size, p, float(self.slope), float(self.shift))


@kernel
def _mapped(first: int, end: int, p: Array, slope: float, shift: float) -> None:
    for i in range(first, end):
        top, rest, second = np.argmax(p[i]), 0.0, 0.0
        for y in range(p.shape[1]):
            if y != top:
                p[i, y] = max(p[i, y], 1e-30)
                rest, second = rest + p[i, y], max(second, p[i, y])
        best = np.float64(p[i, top])
        chance = 1 / (1 + np.exp(-min(max(slope * np.log(best / rest) + shift, -30), 30)))
        level = second / (second + rest)
        chance = best + (chance - best) * min((best - second) / best / _CLEAR_LEAD, 1)
        chance = max(chance, level + _KEPT_LEAD * (best - level))
        for y in range(p.shape[1]):
            p[i, y] = chance if y == top else p[i, y] / rest * (1 - chance)


def _log_odds(p: Array) -> Array:
    odds: Array = np.log(p / np.maximum(1 - p, 1e-9))
    return odds
