"""The blend: P = softmax(bias + Σ_v a_v · scores_v), a ≥ 0, fitted by log loss on hidden known labels."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from relax_core.compiled import kernel
from relax_core.model.arrays import Array
from relax_core.solver.auto.learned import MOST_LABELS
from relax_core.solver.auto.views import View, sums
from relax_core.solver.memory import Trials

# With fewer distinct known nodes the defaults stand.
FEWEST_TO_FIT = 8
# With this many, a measured accuracy is good to about 7 points.
FEWEST_TO_CALIBRATE = 50

# How far the fit may stray from the defaults, as variances: each weight, the views of one source
# together (so that a source that fails is turned down as a whole), and each label's bias.
_WEIGHT_VARIANCE, _SOURCE_VARIANCE, _BIAS_VARIANCE = 0.1, 0.3, 0.3
# Old trials lag behind a stream that changes, so they fade, and are used only while trials are few.
_FADING, _ENOUGH = 0.85, 300


class Blend(NamedTuple):
    weights: Array  # (views,)
    bias: Array  # (labels,)
    # If there were trials enough: their logits as if each had been left out of the fit, truth and importance.
    left_out: tuple[Array, Array, Array] | None = None

    def logits(self, views: Mapping[str, View]) -> Array:
        first = next(iter(views.values())).scores
        total = np.tile(self.bias.astype(np.float32), (len(first), 1))
        for view, weight in zip(views.values(), self.weights, strict=True):
            if weight:
                total += np.float32(weight) * view.scores
        return total


def softmax(logits: Array) -> Array:
    """In place."""
    logits -= np.take_along_axis(logits, logits.argmax(axis=1)[:, None], axis=1)
    np.exp(logits, out=logits)
    logits /= sums(logits)
    return logits


def trials_of(views: Mapping[str, View], labels: tuple[str, ...], nodes: Array, truth: Array) -> Trials:
    scores = np.stack([view.scores[nodes] for view in views.values()], axis=1)
    return Trials(labels, tuple(views), nodes, truth, scores - scores.mean(axis=2, keepdims=True))


def pooled(own: Trials, earlier: Sequence[Trials]) -> list[Trials]:
    """A task's trials, and earlier ones of the same views and labels until there are enough."""
    pool = [own]
    for trials in earlier:
        if trials[:2] == own[:2] and sum(len(t.node) for t in pool) < _ENOUGH:
            pool.append(trials)
    return pool


def fit(views: Mapping[str, View], trials: Sequence[Trials]) -> Blend:
    """`trials` are the task's own, then those of earlier tasks, newest first."""
    default = np.array([view.weight for view in views.values()])
    labels = len(trials[0].labels)
    node, truth = np.concatenate([t.node for t in trials]), np.concatenate([t.truth for t in trials])
    _, which, repeats = np.unique(node, return_inverse=True, return_counts=True)
    if len(repeats) < FEWEST_TO_FIT or (truth == truth[0]).all():
        return Blend(default, np.zeros(labels))

    sources = np.array([view.source for view in views.values()])
    together = (sources[:, None] == sources) & (sources != "no graph")
    variance = _WEIGHT_VARIANCE * np.eye(len(default)) + _SOURCE_VARIANCE * np.outer(default, default) * together
    biases = labels if labels <= MOST_LABELS else 0
    precision = np.eye(len(default) + biases) / _BIAS_VARIANCE
    precision[: len(default), : len(default)] = np.linalg.inv(variance)
    # A view is never quite switched off, so that it still decides where nothing else does.
    lowest = np.concatenate([0.01 * default, np.full(biases, -np.inf)])
    scores = np.concatenate([t.scores for t in trials], dtype=np.float32)
    # A node that recurs is not new evidence each time.
    importance = repeats[which] ** -0.75
    importance *= np.repeat(_FADING ** np.arange(len(trials)), [len(t.node) for t in trials])
    best, curvature = minimise(scores, truth, importance, np.append(default, np.zeros(biases)), precision, lowest)
    fitted = Blend(best[: len(default)], best[len(default) :] if biases else np.zeros(labels))
    if len(repeats) < FEWEST_TO_CALIBRATE:
        return fitted

    # Leaving a trial out moves the fit by about one Newton step on that trial's gradient.
    logits = np.einsum("kvl,v->kl", scores, fitted.weights) + fitted.bias
    error = softmax(logits.copy())
    error[np.arange(len(truth)), truth] -= 1
    slope = np.concatenate([np.einsum("kvl,kl->kv", scores, error), error[:, :biases]], axis=1)
    free, inverse = np.flatnonzero(best > lowest + 1e-9), np.zeros_like(curvature)
    inverse[np.ix_(free, free)] = np.linalg.inv(curvature[np.ix_(free, free)])
    moved = np.einsum("ka,ab->kb", slope * (importance * repeats[which] ** 0.5)[:, None], inverse)
    logits += np.einsum("kvl,kv->kl", scores, moved[:, : len(default)])
    logits[:, :biases] += moved[:, len(default) :]
    # A node that nothing reached gets no label, so it says nothing about those that do.
    heard = (np.abs(scores[:, sources != "no graph"]) > 1e-3).any(axis=(1, 2))
    return fitted._replace(left_out=(logits[heard], truth[heard], importance[heard]))


def minimise(
    scores: Array, truth: Array, importance: Array, default: Array, precision: Array, lowest: Array
) -> tuple[Array, Array]:
    """Projected Newton steps on the log loss plus a Gaussian penalty. Returns the parameters and the Hessian.

    Parameters past the views are biases.
    """
    truth = truth.astype(np.int64)

    def measure(at: Array) -> tuple[float, Array, Array]:
        loss, slope, curvature = _log_loss(scores, truth, importance, at)
        pull = precision @ (at - default)
        return loss + pull @ (at - default) / 2, slope + pull, curvature + precision

    at = default
    loss, slope, curvature = measure(at)
    for _ in range(30):
        free = (at > lowest + 1e-9) | (slope < 0)
        step = np.zeros(len(at))
        step[free] = np.linalg.solve(curvature[np.ix_(free, free)], slope[free])
        for halvings in range(12):
            tried = np.maximum(at - step / 2**halvings, lowest)
            if (found := measure(tried))[0] <= loss:
                break
        else:
            break
        gain, at = loss - found[0], tried
        loss, slope, curvature = found
        if gain < 0.01:
            break
    return at, curvature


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
