"""Gradient boosting on histograms, grown leaf by leaf, for inputs that are scores of ranks.

Each tree sees only a sample of the inputs. With hundreds of histories that say much the same, that is as accurate as
scikit-learn's boosting, which sums every input for every tree, and several times as quick.
"""

from dataclasses import dataclass

import numpy as np

from relax_core.compiled import inlined, kernel
from relax_core.learn.predictors.learners import Learner, TrainingData
from relax_core.learn.predictors.linear import UNSEEN
from relax_core.learn.predictors.trees import LEAF, Trees
from relax_core.task.arrays import Array

# Bins are equally wide, so among normal scores they are finest in the tails, where rare labels are.
_BINS = 96
_FEWEST_TRIED, _FEWEST_IN_A_LEAF = 8, 20
_MOST_GROWN = 64  # labels with trees, which bounds the time. The rarer ones keep their shares
_PENALTY = 5.0  # on the square of a leaf's value


@dataclass(frozen=True)
class Boosting(Learner):
    rounds: int
    rate: float
    leaves: int
    share_tried: float  # of the inputs, by each tree

    def fit(self, data: TrainingData, rows: Array) -> Trees:
        """With over two labels, each of the commonest gets a tree in every round."""
        assert data.weight is None
        values, truth, labels = data.values if rows.all() else data.values[rows], data.truth[rows], data.labels
        classes, counts = np.unique(truth, return_counts=True)
        grown = np.array([1]) if len(classes) == 2 else np.sort(np.argsort(-counts, kind="stable")[:_MOST_GROWN])
        inputs, rng = values.shape[1], np.random.default_rng(0)
        edges = np.linspace(values.min(axis=0), values.max(axis=0), _BINS + 1, axis=1, dtype=np.float32)[:, 1:].copy()
        bins = _binned(np.ascontiguousarray(values, np.float32), edges)
        bias = np.full(labels, UNSEEN, np.float32)
        bias[classes] = np.log(counts / counts[0])
        logits, wanted = np.repeat(bias[classes, None], len(truth), axis=1), truth == classes[grown, None]
        tried, nodes, outputs = min(max(round(self.share_tried * inputs), _FEWEST_TRIED), inputs), [], []
        for _ in range(self.rounds):
            p = np.exp(logits - logits.max(axis=0))
            p = p[grown] / p.sum(axis=0)
            for slope, chance, k in zip(p - wanted, p, grown, strict=True):
                some, curvature = np.sort(rng.permutation(inputs)[:tried]), chance * (1 - chance)
                feature, last, right, value = _grown(bins, some, slope, curvature, logits[k], self.rate, self.leaves)
                nodes.append((feature, edges[feature, last], right))
                outputs.append(value[feature == LEAF])
        label = np.repeat(np.resize(classes[grown], len(nodes)), list(map(len, outputs)))
        return Trees.of(inputs, nodes, np.arange(len(label)), label, np.concatenate(outputs), bias, boosted=True)


@kernel
def _binned(values: Array, edges: Array) -> Array:
    """(inputs, rows): the first bin whose upper edge is not under the value."""
    bins = np.empty(values.shape[::-1], np.uint8)
    for row in range(len(values)):
        for k in range(len(edges)):
            value, span = values[row, k], edges[k, -1] - edges[k, 0]
            at = int(min(max((value - edges[k, 0]) / span * (_BINS - 1), 0), _BINS - 1)) if span > 0 else 0
            while at < _BINS - 1 and value > edges[k, at]:
                at += 1
            while at > 0 and value <= edges[k, at - 1]:
                at -= 1
            bins[k, row] = at
    return bins


@inlined
def _summed(bins: Array, tried: Array, rows: Array, slope: Array, curvature: Array, both: Array, into: Array) -> None:
    """The histograms of some rows: for each input and bin, the sums of their slopes and of their curvatures."""
    for at in range(len(rows)):
        both[at] = complex(slope[rows[at]], curvature[rows[at]])
    for k in range(len(tried)):
        column, sums = bins[tried[k]], into[k]
        for at in range(_BINS):
            sums[at] = 0
        for at in range(len(rows)):
            sums[column[rows[at]]] += both[at]


@inlined
def _best_split(sums: Array, share: float) -> tuple[float, int, int]:
    """The gain, the input and the last bin on the left. Each side must have a `share` of the curvature."""
    whole, best, found = sums[0].sum(), 0.0, (0, 0)
    least, unsplit = max(share * whole.imag, 1e-3), whole.real**2 / (whole.imag + _PENALTY)
    for k in range(len(sums)):
        left = 0j
        for at in range(_BINS - 1):
            left += sums[k, at]
            right = whole - left
            if right.imag < least:
                break
            if left.imag >= least:
                gain = left.real**2 / (left.imag + _PENALTY) + right.real**2 / (right.imag + _PENALTY) - unsplit
                if gain > best + 1e-9:
                    best, found = gain, (k, at)
    return best, found[0], found[1]


@kernel
def _grown(
    bins: Array, tried: Array, slope: Array, curvature: Array, logits: Array, rate: float, leaves: int
) -> tuple[Array, Array, Array, Array]:
    """One tree, which is added to `logits`. Depth first, each node's input, last left bin, right child and value."""
    most, rows = 2 * leaves - 1, np.arange(len(slope)).astype(np.uint32)
    sums, gain, spare = np.empty((most, len(tried), _BINS), np.complex128), np.zeros(most), np.empty_like(rows)
    first, end, best, last = np.zeros((4, most), np.int64)
    child = np.zeros(most, np.int64)  # the left one, which the right one follows; 0 for a leaf
    both = np.empty(len(rows), np.complex128)  # a slope and a curvature, so that one addition serves for the two
    end[0], count = len(rows), 1
    _summed(bins, tried, rows, slope, curvature, both, sums[0])
    while count < most:
        for node in range(max(count - 2, 0), count):
            gain[node], best[node], last[node] = _best_split(sums[node], _FEWEST_IN_A_LEAF / (end[node] - first[node]))
        node = int(gain.argmax())
        if gain[node] <= 0:
            break
        column, middle, moved = bins[tried[best[node]]], first[node], 0
        for row in rows[first[node] : end[node]]:
            rows[middle], spare[moved], goes_left = row, row, column[row] <= last[node]
            middle, moved = middle + goes_left, moved + 1 - goes_left
        for at in range(moved):
            rows[middle + at] = spare[at]
        first[count], end[count], first[count + 1], end[count + 1] = first[node], middle, middle, end[node]
        small, large = (count, count + 1) if middle - first[node] < moved else (count + 1, count)
        _summed(bins, tried, rows[first[small] : end[small]], slope, curvature, both, sums[small])
        for k in range(len(tried)):
            for at in range(_BINS):
                sums[large, k, at] = sums[node, k, at] - sums[small, k, at]
        child[node], gain[node], count = count, 0, count + 2

    feature, value = np.full(count, LEAF), np.zeros(count)
    edge, right = np.zeros((2, count), np.int64)
    waiting = [(0, -1)]  # nodes, each with the place of its parent if it is a right child
    for place in range(count):
        node, parent = waiting.pop()
        if parent >= 0:
            right[parent] = place
        if child[node]:
            feature[place], edge[place] = tried[best[node]], last[node]
            waiting.append((child[node] + 1, place))
            waiting.append((child[node], -1))
        else:
            whole = sums[node, 0].sum()
            value[place] = -rate * whole.real / (whole.imag + _PENALTY)
            for row in rows[first[node] : end[node]]:
                logits[row] += value[place]
    return feature, edge, right, value
