"""Logistic regressions with a Gaussian penalty, on the inputs themselves or on a kernel of them.

Those of all folds and strengths are fitted together, so that one product of matrices serves for all.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from relax_core.graph import threads
from relax_core.learn.predictors.lbfgs import minimised
from relax_core.learn.predictors.learners import Fit, Learner, TrainingData
from relax_core.learn.predictors.linear import GaussianKernel, Linear, likeness
from relax_core.task.arrays import Array

# Fewer examples than this, with more inputs than examples, are fitted in the space that they span.
_MOST_SPANNING, _JITTER = 300, 1e-6
# Regressions are fitted in groups, one to a thread, with so many weights for each input or so many multiplications.
# They do not depend on the number of threads, since BLAS rounds by the shapes.
_GROUP_WIDTH, _GROUP_WORK = 16, 4_000_000
_NEVER = -1e4  # a bias that gives exactly 0
# A landmark is the mean of so many examples that lie together, so that a model holds no node's own row.
_IN_A_LANDMARK = 3


@dataclass(frozen=True)
class Logistic(Learner):
    strength: float  # scikit-learn's C
    flat: float = 3e-4  # the slope of the mean loss at which it stops
    steps: int = 40

    @classmethod
    def fit_all(cls, data: TrainingData, learners: Sequence[Self], rows: Array) -> list[Fit]:
        design = data.shared(_Design, lambda: _Design(data))
        work = design.free * (design.values.size + 40 * sum(design.values.shape))
        size = max(_GROUP_WIDTH // design.free, _GROUP_WORK // work, 1)
        groups = [slice(first, first + size) for first in range(0, len(rows), size)]
        found = threads.each(lambda group: design.fit(data, learners[group], rows[group]), groups)
        return [fit for fits in found for fit in fits]


def logistic(*strengths: float) -> list[Learner]:
    """Logistic regressions to choose among."""
    return [Logistic(strength) for strength in strengths]


class _Design:
    """The inputs in a form that gives the same regression in fewer or cheaper steps."""

    def __init__(self, data: TrainingData) -> None:
        self.classes = np.flatnonzero(np.bincount(data.truth))
        self.free = 1 if len(self.classes) == 2 else len(self.classes)  # Of two labels, the first has no weights.
        self._is_label = (data.truth == self.classes[:, None]).astype(np.float32)
        values, (count, width), self._back = data.values, data.values.shape, None
        if count < min(width, _MOST_SPANNING):
            products = (exact := values.astype(np.float64)) @ exact.T
            products = products if isinstance(products, np.ndarray) else products.toarray()
            values = np.linalg.cholesky(products + np.eye(count) * (_JITTER * products.trace() / count + 1e-30))
            self._back = np.linalg.inv(values)
        self._mean = np.zeros(values.shape[1], np.float32)
        if isinstance(values, np.ndarray):
            self._mean = values.mean(axis=0, dtype=np.float64).astype(np.float32)
            values = np.subtract(values, self._mean, dtype=np.float32)
        self.values: Any = values.astype(np.float32, copy=False)
        self._transposed = self.values.T

    def fit(self, data: TrainingData, learners: Sequence[Logistic], rows: Array) -> list[Fit]:
        data.tick()
        weight, width = data.weights(rows), self.values.shape[1]
        total = weight.sum(axis=1, keepdims=True)
        weight /= total
        penalty = 1 / (np.array([[each.strength] for each in learners], np.float32) * total)[:, None]
        shares = weight @ self._is_label.T
        bias = np.where(shares > 0, np.log(shares / shares.max(axis=1, keepdims=True) + 1e-30), _NEVER)
        start = np.zeros((len(rows), self.free, width + 1), np.float32)
        start[..., -1] = bias if self.free > 1 else bias[:, 1:] - bias[:, :1]

        def measure(which: Array, points: Array) -> tuple[Array, Array]:
            points, counted = points.reshape(len(which), self.free, -1), weight[which]
            logits = self._logits(points)
            sums = (error := np.exp(logits)).sum(axis=1)
            losses = np.log(sums) - np.einsum("kln,ln->kn", logits, self._is_label)
            error /= sums[:, None]
            error -= self._is_label
            error = error[:, -self.free :] * counted[:, None]
            slopes = points * penalty[which]
            slopes[..., -1] = 0
            loss = (losses * counted).sum(axis=1, dtype=float) + (slopes * points).sum(axis=(1, 2), dtype=float) / 2
            products = self._transposed @ error.reshape(-1, len(data.truth)).T
            slopes[..., :-1] += products.T.reshape(len(which), self.free, -1)
            slopes[..., -1] = error.sum(axis=2)
            return loss, slopes.reshape(len(which), -1)

        found = minimised(measure, start.reshape(len(rows), -1), learners[0].flat, learners[0].steps)
        found = found.reshape(start.shape)
        p = np.zeros((len(rows), len(data.truth), data.labels), np.float32)
        p[..., self.classes] = ((odds := np.exp(self._logits(found))) / odds.sum(axis=1, keepdims=True)).mT
        return [Fit(each, p[k, ~rows[k]]) for k, each in enumerate(self._predictors(data, found, shares > 0))]

    def _logits(self, points: Array) -> Array:
        """(regressions, classes, examples), less the greatest of each example."""
        products = (self.values @ points.reshape(-1, points.shape[2])[:, :-1].T).T
        logits = np.zeros((len(points), *self._is_label.shape), np.float32)
        np.add(products.reshape(len(points), self.free, -1), points[..., -1:], out=logits[:, -self.free :])
        logits -= logits.max(axis=1, keepdims=True)
        return logits

    def _predictors(self, data: TrainingData, found: Array, seen: Array) -> list[Linear]:
        weights = found[..., :-1].reshape(-1, len(self._mean))
        bias = found[..., -1].ravel() - weights @ self._mean
        weights = weights if self._back is None else (data.values.T @ (weights @ self._back).T).T
        rows = np.zeros((len(seen), data.labels, weights.shape[1] + 1), np.float32)
        rows[:, self.classes[-self.free :]] = np.column_stack([weights, bias]).reshape(len(seen), self.free, -1)
        is_seen = np.zeros(rows.shape[:2], bool)
        is_seen[:, self.classes] = seen
        return Linear.each_of(rows, is_seen)


@dataclass(frozen=True)
class KernelLogistic(Learner):
    """On a row's likeness to landmarks among the examples, which can draw curved borders (the Nyström method)."""

    regression: Learner
    gamma: float
    landmarks: int

    @classmethod
    def fit_all(cls, data: TrainingData, learners: Sequence[Self], rows: Array) -> list[Fit]:
        gamma, count = learners[0].gamma, learners[0].landmarks
        landmarks, whitening, inputs = data.shared((cls, gamma, count), lambda: _nystroem(data, gamma, count))
        fits: list[Any] = Logistic.fit_all(inputs, [each.regression for each in learners], rows)  # type: ignore[misc]
        return [
            Fit(GaussianKernel(landmarks, gamma, Linear(whitening @ linear.weights, linear.bias)), held_out)
            for linear, held_out in fits
        ]


def _nystroem(data: TrainingData, gamma: float, count: int) -> tuple[Array, Array, TrainingData]:
    """The landmarks read no label, so all folds have the same."""
    values = data.values
    drawn = values[np.random.default_rng(0).permutation(len(values))[:count]]
    distance = np.einsum("nd,nd->n", values, values) - 2 * drawn @ values.T
    nearest = np.argpartition(distance, _IN_A_LANDMARK)[:, :_IN_A_LANDMARK]
    points = values[np.unique(np.sort(nearest), axis=0)].mean(axis=1)
    landmarks = np.ascontiguousarray(points.T)
    squares = np.square(landmarks).sum(axis=0)
    sizes, axes = np.linalg.eigh(likeness(points, landmarks, squares, gamma).astype(np.float64))
    kept = sizes > _JITTER * sizes[-1]  # The others are lost in rounding.
    whitening = (axes[:, kept] / np.sqrt(sizes[kept])).astype(np.float32)
    inputs = likeness(values, landmarks, squares, gamma) @ whitening
    return landmarks, whitening, dataclasses.replace(data, values=inputs, _shared={})
