"""What all learners share. One fits many predictors at a time, since folds and settings have most work in common.

scikit-learn has the same classifiers, and the tests hold ours to them. But it checks its input for longer than a small
fit takes, and an evaluation makes thousands.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from relax_core.graph import threads
from relax_core.learn.predictors.linear import Linear, Predictor
from relax_core.task.arrays import Array

T = TypeVar("T")


@dataclass
class TrainingData:
    values: Any  # (examples, inputs) float32, dense or sparse
    truth: Array
    labels: int
    weight: Array | None = None
    tick: Callable[[], object] = lambda: None  # called as fits begin
    _shared: dict[object, Any] = field(default_factory=dict)

    def weights(self, rows: Array) -> Array:
        """Zero outside of the rows, which are one mask or several."""
        return np.asarray(rows if self.weight is None else rows * self.weight, np.float32)

    def shared(self, key: object, make: Callable[[], T]) -> T:
        if key not in self._shared:
            self._shared[key] = make()
        found: T = self._shared[key]
        return found


class Fit(NamedTuple):
    predictor: Predictor
    held_out: Array  # its probabilities for the examples that it was not fitted on


class Learner:
    """A kind of classifier with its settings. A subclass has `fit`; or `fit_all`, if that saves work."""

    def fit(self, data: TrainingData, rows: Array) -> Predictor:
        """`rows` is a mask of the examples, among which are two labels or more."""
        raise NotImplementedError

    @classmethod
    def fit_all(cls, data: TrainingData, learners: Sequence[Any], rows: Array) -> list[Fit]:
        """`rows` has a mask for each learner."""

        def fit(k: int) -> Fit:
            data.tick()
            predictor = learners[k].fit(data, rows[k])
            return Fit(predictor, predictor.predict(data.values[np.flatnonzero(~rows[k])]))

        return threads.each(fit, range(len(rows)))


def fitted_all(data: TrainingData, learners: Sequence[Learner], rows: Array) -> list[Fit]:
    """Learners of one kind, each on the examples of its mask. One that sees a single label tells none apart."""
    is_mixed = (rows & (data.truth != data.truth[rows.argmax(axis=1), None])).any(axis=1)
    fits = {}
    if mixed := np.flatnonzero(is_mixed).tolist():
        with threads.alone():
            fits = dict(zip(mixed, learners[0].fit_all(data, [learners[k] for k in mixed], rows[mixed]), strict=True))
    for k in np.flatnonzero(~is_mixed).tolist():
        even = np.full((np.count_nonzero(~rows[k]), data.labels), 1 / data.labels, np.float32)
        fits[k] = Fit(Linear.uniform(data.values.shape[1], data.labels), even)
    return [fits[k] for k in range(len(rows))]


def fitted(learner: Learner, data: TrainingData) -> Predictor:
    return fitted_all(data, [learner], np.ones((1, len(data.truth)), bool))[0].predictor
