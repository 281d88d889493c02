"""A view of a ranking. Its scores may be on any scale, since only their order is used."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from relax_core.learn.stack.teaching import Taught
from relax_core.learn.stack.view import Origin
from relax_core.task.arrays import Array


class Order(NamedTuple):
    name: str  # "source: name"
    scores: Array  # (n,): higher is likelier, and NaN says nothing
    reliability: float = 1.0  # from 0 to 1; scales its default weight
    effects: Callable[[int], Mapping[Origin, Array]] | None = None  # on the log probabilities of (not it, it)

    def standard(self, among: Array) -> Array:
        """The logit of each node's rank among these nodes, scaled to be about a normal score."""
        ordered = np.sort(self.scores[among][~np.isnan(self.scores[among])])
        twice = ordered.searchsorted(self.scores, "left") + ordered.searchsorted(self.scores, "right") + 1
        return np.where(np.isnan(self.scores), 0, np.log(twice / (2 * len(ordered) + 2 - twice)) / 1.8)


def of_learner(name: str, found: Taught, reliability: float = 1.0) -> Order:
    return Order(name, found.p[:, 1], reliability, found.effects)
