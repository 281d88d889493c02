"""Multinomial naive Bayes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from relax_core.learn.inputs.probabilities import softmax
from relax_core.learn.predictors.learners import Fit, Learner, TrainingData
from relax_core.learn.predictors.linear import Linear
from relax_core.task.arrays import Array

_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True)
class NaiveBayes(Learner):
    smoothing: float  # added to each count

    @classmethod
    def fit_all(cls, data: TrainingData, learners: Sequence[Self], rows: Array) -> list[Fit]:
        size, found = 1 + _CELLS_AT_ONCE // (data.labels * sum(data.values.shape)), []
        for first in range(0, len(rows), size):
            data.tick()
            found += _fit(data, [each.smoothing for each in learners[first : first + size]], rows[first : first + size])
        return found


def _fit(data: TrainingData, smoothing: list[float], rows: Array) -> list[Fit]:
    weight = data.weights(rows)[:, None] * (data.truth == np.arange(data.labels)[:, None])
    counts = (data.values.T @ weight.reshape(-1, len(data.truth)).T).T.reshape(len(rows), data.labels, -1)
    counts = counts + np.array(smoothing, np.float32)[:, None, None]
    examples = weight.sum(axis=2, keepdims=True)
    logs = np.log(np.concatenate([counts / counts.sum(axis=2, keepdims=True), examples + (examples == 0)], axis=2))
    members = Linear.each_of(logs, examples[..., 0] > 0)
    logits = (data.values @ np.hstack([each.weights for each in members])).reshape(-1, len(rows), data.labels)
    return [Fit(each, softmax(logits[~rows[k], k] + each.bias)) for k, each in enumerate(members)]
