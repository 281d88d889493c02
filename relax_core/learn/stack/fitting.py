"""Fits a weighted sum of scores by log loss, with a Gaussian penalty and lower bounds."""

from typing import NamedTuple

import numpy as np

from relax_core.compiled import kernel
from relax_core.task.arrays import Array

_MOST_STEPS, _MOST_HALVINGS = 30, 12
_SETTLED = 0.01  # the fall in loss under which a step is the last


class Fit(NamedTuple):
    parameters: Array
    hessian: Array
    loss: float


def minimise(scores: Array, truth: Array, importance: Array, default: Array, precision: Array, lowest: Array) -> Fit:
    """Projected Newton steps on the log loss plus a Gaussian penalty.

    `scores` is (rows, views, labels). Parameters past the views are biases.
    """
    truth = truth.astype(np.int64)

    def measure(at: Array) -> tuple[float, Array, Array]:
        loss, slope, curvature = _log_loss(scores, truth, importance, at)
        pull = precision @ (at - default)
        return loss + pull @ (at - default) / 2, slope + pull, curvature + precision

    at = default
    loss, slope, curvature = measure(at)
    for _ in range(_MOST_STEPS):
        free = (at > lowest + 1e-9) | (slope < 0)
        step = np.zeros(len(at))
        step[free] = np.linalg.solve(curvature[np.ix_(free, free)], slope[free])
        for halvings in range(_MOST_HALVINGS):
            tried = np.maximum(at - step / 2**halvings, lowest)
            if (found := measure(tried))[0] <= loss:
                break
        else:
            break
        gain, at = loss - found[0], tried
        loss, slope, curvature = found
        if gain < _SETTLED:
            break
    return Fit(at, curvature, loss)


@kernel
def _log_loss(scores: Array, truth: Array, importance: Array, at: Array) -> tuple[float, Array, Array]:
    """The loss, its gradient and its Hessian."""
    _, views, labels = scores.shape
    size = len(at)
    loss, slope, curvature = 0.0, np.zeros(size), np.zeros((size, size))
    p, mean, row = np.empty(labels), np.empty(size), np.empty(views)
    for k in range(len(scores)):
        top, total, weight = -np.inf, 0.0, importance[k]
        for y in range(labels):
            p[y] = at[views + y] if size > views else 0.0
            for v in range(views):
                p[y] += at[v] * scores[k, v, y]
            top = max(top, p[y])
        loss -= weight * (p[truth[k]] - top)
        for y in range(labels):
            p[y] = np.exp(p[y] - top)
            total += p[y]
        loss += weight * np.log(total)

        for a in range(size):
            mean[a] = 0
        for y in range(labels):
            share = p[y] / total
            error = weight * (share - (y == truth[k]))
            for v in range(views):
                row[v] = scores[k, v, y]
                mean[v] += share * row[v]
                slope[v] += error * row[v]
            for v in range(views):
                for u in range(views):
                    curvature[v, u] += weight * share * row[v] * row[u]
            if size > views:
                mean[views + y] = share
                slope[views + y] += error
                curvature[views + y, views + y] += weight * share
                for v in range(views):
                    curvature[v, views + y] += weight * share * row[v]
                    curvature[views + y, v] += weight * share * row[v]
        for a in range(size):
            for b in range(size):
                curvature[a, b] -= weight * mean[a] * mean[b]
    return loss, slope, curvature
