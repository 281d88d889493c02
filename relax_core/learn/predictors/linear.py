"""Linear classifiers, on the inputs themselves or on a kernel of them; and the mean of several classifiers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from relax_core.graph import threads
from relax_core.learn.inputs.probabilities import softmax
from relax_core.task.arrays import Array
from relax_core.task.storable import storable

# The bias of a label that no example had.
UNSEEN = -60.0


class Predictor(Protocol):
    def predict(self, values: Any) -> Array:
        """(rows, labels) float32 probabilities, from (rows, inputs) float32 values."""


@storable("linear")
@dataclass(frozen=True)
class Linear:
    weights: Array  # (inputs, labels)
    bias: Array

    def predict(self, values: Any) -> Array:
        return softmax(threads.product(values, self.weights) + self.bias)

    @classmethod
    def uniform(cls, inputs: int, labels: int) -> Self:
        return cls(np.zeros((inputs, labels), np.float32), np.zeros(labels, np.float32))

    @classmethod
    def each_of(cls, rows: Array, seen: Array) -> list[Self]:
        """From float32 (classifiers, labels, weights and a bias), centred among the labels that each has seen."""
        rows = rows * seen[..., None]
        rows -= rows.sum(axis=1, keepdims=True) * (seen / seen.sum(axis=1, keepdims=True, dtype=np.float32))[..., None]
        rows[~seen, -1] = UNSEEN
        return [cls(each[:-1], each[-1]) for each in map(np.ascontiguousarray, rows.mT)]

    @classmethod
    def mean(cls, members: Sequence[Self]) -> Self:
        """Of their log odds, which is one more linear classifier. A label counts only in those that have seen it."""
        seen = np.array([member.bias > UNSEEN for member in members])
        shares = (seen / np.maximum(seen.sum(axis=0), 1)).astype(np.float32)
        weights = np.sum([member.weights * share for member, share in zip(members, shares, strict=True)], axis=0)
        bias = (np.array([member.bias for member in members]) * shares).sum(axis=0)
        return cls(weights, np.where(seen.any(axis=0), bias, np.float32(UNSEEN)))


@storable("gaussian_kernel")
@dataclass(frozen=True)
class GaussianKernel:
    """A linear classifier on a row's likeness to some landmarks (the Nyström method)."""

    landmarks: Array  # (inputs, landmarks)
    gamma: float
    linear: Linear

    def predict(self, values: Any) -> Array:
        return self.linear.predict(likeness(values, self.landmarks, self._squares, self.gamma))

    @cached_property
    def _squares(self) -> Array:
        return np.asarray(np.square(self.landmarks).sum(axis=0))


def likeness(values: Array, landmarks: Array, squares: Array, gamma: float) -> Array:
    """The Gaussian kernel. `squares` are the landmarks' squared lengths."""
    distance = threads.product(values, landmarks) * np.float32(-2)
    distance += squares
    distance += np.einsum("nd,nd->n", values, values)[:, None]
    distance *= np.float32(-gamma)
    return np.exp(distance, out=distance)


@storable("mean")
@dataclass(frozen=True)
class Mean:
    members: tuple[Predictor, ...]

    def predict(self, values: Any) -> Array:
        total = self.members[0].predict(values)
        for member in self.members[1:]:
            total += member.predict(values)
        total /= len(self.members)
        return total


def averaged(members: Sequence[Predictor]) -> Predictor:
    if len(linear := [member for member in members if isinstance(member, Linear)]) == len(members):
        return Linear.mean(linear)
    kernels = [member for member in members if isinstance(member, GaussianKernel)]
    if len(kernels) == len(members) and all(each.landmarks is kernels[0].landmarks for each in kernels):
        return replace(kernels[0], linear=Linear.mean([each.linear for each in kernels]))
    return members[0] if len(members) == 1 else Mean(tuple(members))
