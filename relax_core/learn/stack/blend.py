"""The blend: P = softmax(bias + Σ_v a_v · scores_v), a ≥ 0. It sees only out-of-fold scores."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from relax_core.compiled import kernel
from relax_core.learn.inputs.memory import OutOfFold
from relax_core.learn.inputs.probabilities import softmax
from relax_core.learn.stack.fitting import Fit, minimise
from relax_core.learn.stack.scores import Scores
from relax_core.task import arrays
from relax_core.task.arrays import FEW_ROWS, NONE, Array

# With fewer distinct known nodes the defaults stand.
FEWEST_TO_FIT = 8
# With this many, a measured accuracy is good to about 7 points.
FEWEST_TO_CALIBRATE = 50
# Past this many labels, no task has the known nodes to fit a bias for each, or a table of their pairs.
MOST_LABELS = 64
_NO_GRAPH = "no_graph"  # the group of views that say nothing of a node in particular

# How far the fit may stray from the defaults, as variances: each weight, the views of one group
# together (so that evidence that fails is turned down as a whole), and each label's bias.
WEIGHT_VARIANCE, _GROUP_VARIANCE, _BIAS_VARIANCE = 0.1, 0.3, 0.3
# A view keeps this share of its default, so that it still decides where nothing else does.
LEAST_SHARE = 0.01
# Earlier tasks' scores lag behind a stream that changes, so they fade, and are used only while scores are few.
_FADING, _ENOUGH = 0.85, 300
# A node that recurs r times counts r to this power in all: less than new nodes, but more than once.
_RECURRING = 0.25


class LeftOut(NamedTuple):
    """The pooled nodes, the task's own first, as if each had been left out of the fit."""

    logits: Array
    truth: Array
    importance: Array  # 0 for a node that nothing reached. It gets no label, so it says nothing about those that do


class Blend(NamedTuple):
    weights: Array  # (views,)
    bias: Array  # (labels,)
    left_out: LeftOut | None = None  # if there were nodes enough

    def plus(self, weight: float) -> "Blend":
        """With one more view, which was fitted apart."""
        return self._replace(weights=np.append(self.weights, weight))

    def logits(self, views: Iterable[Scores], count: int, rows: Array | slice = slice(None)) -> Array:
        total, weighted = arrays.repeated(self.bias, count), self._weighted(views)
        for values, weights in _stacked(((view.values[rows], weight) for view, weight in weighted), count):
            _add_weighted(total, values, weights)
        return total

    def margins(self, views: Iterable[Scores], count: int, first: Array, second: Array) -> tuple[list[str], Array]:
        """The sources that count; and (sources, count), what each adds to one cell of a node's row over another."""
        weighted, sources, done = self._weighted(views), dict[str, int](), 0
        source = np.array([sources.setdefault(view.source.name, len(sources)) for view, _ in weighted], np.intp)
        margins = np.zeros((len(sources), count), np.float32)
        for values, weights in _stacked(((view.values, weight) for view, weight in weighted), count):
            _add_margins(margins, source[done : (done := done + len(values))], values, weights, first, second)
        return list(sources), margins

    def _weighted(self, views: Iterable[Scores]) -> list[tuple[Scores, float]]:
        return [pair for pair in zip(views, self.weights.tolist(), strict=True) if pair[1]]


def _stacked(weighted: Iterable[tuple[Array, float]], count: int) -> Iterator[tuple[Array, Array]]:
    """(views, count, labels) scores with their weights: of all the views at once if the nodes are few."""
    if count > FEW_ROWS:
        yield from ((np.ascontiguousarray(v, np.float32)[None], np.array([w], np.float32)) for v, w in weighted)
    elif pairs := list(weighted):
        values, weights = zip(*pairs, strict=True)
        yield np.array(values, np.float32, order="C"), np.array(weights, np.float32)


@kernel
def _add_weighted(total: Array, values: Array, weights: Array) -> None:
    if total.shape != values.shape[1:]:
        raise ValueError("a view's scores do not have a row for each node and a column for each label")
    flat = total.reshape(-1)
    for view in range(len(values)):
        scores, weight = values[view].reshape(-1), weights[view]
        for cell in range(len(flat)):
            flat[cell] += weight * scores[cell]


@kernel
def _add_margins(margins: Array, source: Array, values: Array, weights: Array, first: Array, second: Array) -> None:
    for view in range(len(values)):
        flat, into = values[view].reshape(-1), margins[source[view]]
        for i in range(len(into)):
            into[i] += weights[view] * (flat[first[i]] - flat[second[i]])


def out_of_fold(views: Mapping[str, Scores], labels: tuple[str, ...], nodes: Array, truth: Array) -> OutOfFold:
    scores = np.empty((len(nodes), len(views), len(labels)), np.float32)
    for k, view in enumerate(views.values()):
        scores[:, k] = view.values[nodes]
    return OutOfFold(labels, tuple(views), nodes, truth, scores - scores.mean(axis=2, keepdims=True))


def pooled(own: OutOfFold, earlier: Sequence[OutOfFold], default: Array) -> list[OutOfFold]:
    """A task's scores, and earlier tasks' until there are enough. They are matched view by view.

    A view that an earlier task lacked scores 0 there. A task that lacked most of the weight is passed
    over, since it would credit the remaining views with all of it.
    """
    pool = [own]
    for found in earlier:
        if found.labels == own.labels and sum(len(each.node) for each in pool) < _ENOUGH:
            at = arrays.positions(own.views, found.views)
            if default[at != NONE].sum() > default.sum() / 2:
                pool.append(found._replace(views=own.views, scores=found.scores[:, at] * (at != NONE)[:, None]))
    return pool


def has_every_label(pool: Sequence[OutOfFold]) -> bool:
    counts = np.bincount(np.concatenate([each.truth for each in pool]), minlength=len(pool[0].labels))
    return bool(counts.min() >= FEWEST_TO_FIT)


def fit(default: Array, pool: Sequence[OutOfFold]) -> Blend:
    """`pool` is the task's own scores, then those of earlier tasks, newest first."""
    labels, views = len(pool[0].labels), len(default)
    node, truth = np.concatenate([each.node for each in pool]), np.concatenate([each.truth for each in pool])
    _, which, repeats = np.unique(node, return_inverse=True, return_counts=True)
    if not views or len(repeats) < FEWEST_TO_FIT or (truth == truth[0]).all():
        return Blend(default, np.zeros(labels))

    groups = np.array([id.partition(".")[0] for id in pool[0].views])
    together = (groups[:, None] == groups) & (groups != _NO_GRAPH)
    variance = WEIGHT_VARIANCE * np.eye(views) + _GROUP_VARIANCE * np.outer(default, default) * together
    biases = labels if labels <= MOST_LABELS else 0
    precision = np.eye(views + biases) / _BIAS_VARIANCE
    precision[:views, :views] = np.linalg.inv(variance)
    lowest = np.concatenate([LEAST_SHARE * default, np.full(biases, -np.inf)])
    scores = np.concatenate([each.scores for each in pool], dtype=np.float32)
    importance = repeats[which] ** (_RECURRING - 1)
    importance *= np.repeat(_FADING ** np.arange(len(pool)), [len(each.node) for each in pool])
    found = minimise(scores, truth, importance, np.append(default, np.zeros(biases)), precision, lowest)
    fitted = Blend(found.parameters[:views], found.parameters[views:] if biases else np.zeros(labels))
    if len(repeats) < FEWEST_TO_CALIBRATE:
        return fitted

    logits = _left_out(scores, truth, importance * np.sqrt(repeats[which]), fitted, found, lowest)
    reached = (np.abs(scores[:, groups != _NO_GRAPH]) > 1e-3).any(axis=(1, 2))
    return fitted._replace(left_out=LeftOut(logits, truth, importance * reached))


def _left_out(scores: Array, truth: Array, importance: Array, fitted: Blend, found: Fit, lowest: Array) -> Array:
    """Leaving a node out moves the fit by about one Newton step on that node's gradient."""
    views, biases = len(fitted.weights), len(lowest) - len(fitted.weights)
    logits: Array = np.einsum("kvl,v->kl", scores, fitted.weights) + fitted.bias
    error = softmax(logits.copy())
    error[np.arange(len(truth)), truth] -= 1
    slope = np.concatenate([np.einsum("kvl,kl->kv", scores, error), error[:, :biases]], axis=1)
    free, inverse = np.flatnonzero(found.parameters > lowest + 1e-9), np.zeros_like(found.hessian)
    inverse[np.ix_(free, free)] = np.linalg.inv(found.hessian[np.ix_(free, free)])
    moved = np.einsum("ka,ab->kb", slope * importance[:, None], inverse)
    logits += np.einsum("kvl,kv->kl", scores, moved[:, :views])
    logits[:, :biases] += moved[:, views:]
    return logits


def gain(logits: Array, scores: Array, truth: Array) -> tuple[float, float]:
    """The log loss of `logits` on some nodes, and by how much adding a view's `scores` lowers it."""

    def loss(*inputs: Array) -> float:
        size, labels = len(inputs), logits.shape[1] * (logits.shape[1] <= MOST_LABELS)
        start, lowest = np.eye(1, size + labels)[0], np.append(np.zeros(size), np.full(labels, -np.inf))
        stacked, precision = np.stack(inputs, axis=1).astype(np.float32), np.eye(size + labels)
        return minimise(stacked, truth, np.ones(len(truth)), start, precision, lowest).loss

    alone = loss(logits)
    return alone, alone - loss(logits, scores)
