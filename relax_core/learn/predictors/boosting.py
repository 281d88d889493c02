"""Gradient boosting on histograms, grown leaf by leaf.

Each tree may see only a sample of the inputs. With hundreds of histories that say much the same, that is as accurate as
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
_FEWEST_TRIED = 8
_MOST_GROWN = 64  # labels with trees, which bounds the time. The rarer ones keep their shares

Limits = tuple[int, int, int, float]  # a tree's leaves, the inputs for a split, the fewest in a leaf, and the penalty


@dataclass(frozen=True)
class Boosting(Learner):
    rounds: int
    rate: float
    leaves: int
    share_tried: float  # of the inputs, by each tree
    share_searched: float = 1.0  # of those, at each split
    fewest: int = 20  # examples in a leaf
    penalty: float = 5.0  # on the square of a leaf's value

    def fit(self, data: TrainingData, rows: Array) -> Trees:
        """With over two labels, each of the commonest gets a tree in every round."""
        assert data.weight is None
        truth, labels = data.truth[rows], data.labels
        classes, counts = np.unique(truth, return_counts=True)
        grown = np.array([1]) if len(classes) == 2 else np.sort(np.argsort(-counts, kind="stable")[:_MOST_GROWN])
        inputs, rng = data.values.shape[1], np.random.default_rng(0)
        edges, bins = data.shared(Boosting, lambda: _binned(data.values))
        bins = bins if rows.all() else np.compress(rows, bins, axis=1)
        bias = np.full(labels, UNSEEN, np.float32)
        bias[classes] = np.log(counts / counts[0])
        logits, wanted = np.repeat(bias[classes, None], len(truth), axis=1), truth == classes[grown, None]
        tried, nodes, outputs = min(max(round(self.share_tried * inputs), _FEWEST_TRIED), inputs), [], []
        limits = self.leaves, max(round(self.share_searched * tried), 1), self.fewest, float(self.penalty)
        for _ in range(self.rounds):
            p = np.exp(logits - logits.max(axis=0))
            p = p[grown] / p.sum(axis=0)
            for slope, chance, k in zip(p - wanted, p, grown, strict=True):
                some, curvature = rng.permutation(inputs)[:tried], chance * (1 - chance)
                feature, last, right, value = _grown(bins, some, slope, curvature, logits[k], self.rate, limits)
                nodes.append((feature, edges[feature, last], right))
                outputs.append(value[feature == LEAF])
        label = np.repeat(np.resize(classes[grown], len(nodes)), list(map(len, outputs)))
        return Trees.of(inputs, nodes, np.arange(len(label)), label, np.concatenate(outputs), bias, boosted=True)


def _binned(values: Array) -> tuple[Array, Array]:
    """Each input's upper edges, and its bins. They read no label, so all folds have the same."""
    edges = np.linspace(values.min(axis=0), values.max(axis=0), _BINS + 1, axis=1, dtype=np.float32)[:, 1:].copy()
    return edges, _bins(np.ascontiguousarray(values, np.float32), edges)


@kernel
def _bins(values: Array, edges: Array) -> Array:
    """(inputs, rows): the first bin whose upper edge is not under the value."""
    bins = np.empty(values.shape[::-1], np.uint8)
    for row in range(len(values)):
        for k in range(len(edges)):
            value, own, under = values[row, k], edges[k], np.int32(0)
            for at in range(_BINS):
                under = np.int32(under + (own[at] < value))
            bins[k, row] = min(int(under), _BINS - 1)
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
def _best_split(sums: Array, first: int, searched: int, share: float, penalty: float) -> tuple[float, int, int]:
    """The gain, the input and the last bin on the left. Each side must have a `share` of the curvature."""
    whole, best, found = sums[0].sum(), 0.0, (0, 0)
    least, unsplit = max(share * whole.imag, 1e-3), whole.real**2 / (whole.imag + penalty)
    for turn in range(first, first + searched):  # The inputs are in a random order.
        k, left = turn % len(sums), 0j
        for at in range(_BINS - 1):
            left += sums[k, at]
            right = whole - left
            if right.imag < least:
                break
            if left.imag >= least:
                gain = left.real**2 / (left.imag + penalty) + right.real**2 / (right.imag + penalty) - unsplit
                if gain > best + 1e-9:
                    best, found = gain, (k, at)
    return best, found[0], found[1]


@kernel
def _grown(
    bins: Array, tried: Array, slope: Array, curvature: Array, logits: Array, rate: float, limits: Limits
) -> tuple[Array, Array, Array, Array]:
    """One tree, which is added to `logits`. Depth first, each node's input, last left bin, right child and value."""
    leaves, searched, fewest, penalty = limits
    most, rows = 2 * leaves - 1, np.arange(len(slope)).astype(np.uint32)
    sums, gain, spare = np.empty((most, len(tried), _BINS), np.complex128), np.zeros(most), np.empty_like(rows)
    first, end, best, last = np.zeros((4, most), np.int64)
    child = np.zeros(most, np.int64)  # the left one, which the right one follows; 0 for a leaf
    both = np.empty(len(rows), np.complex128)  # a slope and a curvature, so that one addition serves for the two
    end[0], count = len(rows), 1
    _summed(bins, tried, rows, slope, curvature, both, sums[0])
    while count < most:
        for node in range(max(count - 2, 0), count):
            least = fewest / (end[node] - first[node])
            gain[node], best[node], last[node] = _best_split(sums[node], node * searched, searched, least, penalty)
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
            value[place] = -rate * whole.real / (whole.imag + penalty)
            for row in rows[first[node] : end[node]]:
                logits[row] += value[place]
    return feature, edge, right, value
