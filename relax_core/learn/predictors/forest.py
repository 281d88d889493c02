"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006), split by Gini impurity."""

from dataclasses import dataclass

import numpy as np

from relax_core.compiled import inlined, kernel
from relax_core.learn.predictors.learners import Learner, TrainingData
from relax_core.learn.predictors.trees import LEAF, Trees
from relax_core.task.arrays import Array

# A node's sums for each tried input. Its least value is later the weight left of its cut, of which the last are parts.
_CUT, _LOW, _COUNT, _LEFT, _RIGHT, _BY_LABEL = range(6)


@dataclass(frozen=True)
class ExtraTrees(Learner):
    trees: int
    fewest: int  # examples in a leaf
    tried: int  # inputs at each split
    share: float = 1.0  # of the examples, for each tree

    def fit(self, data: TrainingData, rows: Array) -> Trees:
        values, weight = np.ascontiguousarray(data.values, np.float32), data.weights(rows)
        examples, width = np.flatnonzero(weight).astype(np.uint32), values.shape[1]
        drawn, tried = max(round(self.share * len(examples)), 1), min(self.tried, width)
        most, entries = self.trees * (2 * (drawn // self.fewest) + 1), self.trees * drawn
        roots, (feature, link, start) = np.empty(self.trees, np.int32), np.empty((3, most + 1), np.int32)
        threshold, label, value = np.empty(most, np.float32), np.empty(entries, np.int16), np.empty(entries, np.float32)
        # Made here, since a kernel that makes arrays is slow to compile.
        cells, sums = np.empty((drawn, tried), np.float32), np.empty((_BY_LABEL + data.labels, tried), np.float32)
        waiting, whole, state = np.empty((drawn + 1, 3), np.int64), np.zeros(data.labels), np.zeros(1, np.uint64)
        nodes, leaves = _grow(
            (values, data.truth.astype(np.uint32), weight, examples, self.fewest),
            (np.arange(width, dtype=np.uint32), cells, sums, waiting, whole, state),
            (roots, feature, threshold, link, start, label, value),
        )
        splits = feature[:nodes].copy(), threshold[:nodes].copy(), link[:nodes].copy()
        ends = start[: leaves + 1].copy(), label[: start[leaves]].copy(), value[: start[leaves]].copy()
        return Trees(width, roots, *splits, *ends, np.zeros(data.labels, np.float32), boosted=False)


@inlined
def _random(state: Array) -> float:
    """From 0 to under 1, by Knuth's MMIX generator."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return float(state[0] >> np.uint64(32)) / 2.0**32


@inlined
def _draw(items: Array, count: int, state: Array) -> None:
    """Moves a random choice of them to the front."""
    for at in range(count):
        other = at + int(_random(state) * (len(items) - at))
        items[at], items[other] = items[other], items[at]


@inlined
def _cut(values: Array, rows: Array, chosen: Array, cells: Array, sums: Array, state: Array) -> bool:
    """Copies the rows' chosen inputs side by side, and draws a cut for each. False if all are constant."""
    cut, low, varies = sums[_CUT], sums[_LOW], False
    for k in range(len(cut)):
        low[k], cut[k] = np.inf, -np.inf
    for at in range(len(rows)):
        row, into = values[rows[at]], cells[at]
        for k in range(len(cut)):
            into[k] = row[chosen[k]]
        for k in range(len(cut)):
            low[k] = into[k] if into[k] < low[k] else low[k]
            cut[k] = into[k] if into[k] > cut[k] else cut[k]
    for k in range(len(cut)):
        varies |= cut[k] > low[k]
        cut[k] = low[k] + _random(state) * (cut[k] - low[k])
    return varies


@inlined
def _purest(truth: Array, weight: Array, rows: Array, cells: Array, sums: Array, whole: Array, fewest: int) -> int:
    """The best of the cuts, or -1 if none leaves enough rows on both sides. `whole` is each label's weight."""
    cut, mass, count, left, right = sums[_CUT], sums[_LOW], sums[_COUNT], sums[_LEFT], sums[_RIGHT]
    total, purest, best = 0.0, 0.0, -1
    for y in range(_LOW, _BY_LABEL + len(whole)):
        for k in range(len(cut) if y < _BY_LABEL or whole[y - _BY_LABEL] else 0):
            sums[y, k] = 0
    for at in range(len(rows)):
        row, into, own = cells[at], sums[_BY_LABEL + truth[rows[at]]], weight[rows[at]]
        for k in range(len(cut)):
            goes_left = np.float32(row[k] <= cut[k])
            into[k] += own * goes_left
            count[k] += goes_left
    for y in range(len(whole)):
        row, own = sums[_BY_LABEL + y], np.float32(whole[y])
        total += whole[y]
        for k in range(len(cut) if own else 0):
            mass[k] += row[k]
            left[k] += row[k] * row[k]
            right[k] += (own - row[k]) * (own - row[k])
    for k in range(len(cut)):
        purity = left[k] / mass[k] + right[k] / max(total - mass[k], 1e-6 * total)
        if fewest <= count[k] <= len(rows) - fewest and purity > purest:
            purest, best = purity, k
    return best


@kernel
def _grow(
    given: tuple[Array, Array, Array, Array, int], room: tuple[Array, ...], found: tuple[Array, ...]
) -> tuple[int, int]:
    """Fills the arrays of `Trees`, and returns how many nodes and leaves they have."""
    (values, truth, weight, examples, fewest), (inputs, cells, sums, waiting, whole, state) = given, room
    roots, feature, threshold, link, start, label, value = found
    (drawn, tried), nodes, leaves, entries = cells.shape, 0, 0, 0
    for tree in range(len(roots)):
        _draw(examples, drawn * (drawn < len(examples)), state)
        roots[tree], depth = nodes, 1
        waiting[0, 0], waiting[0, 1], waiting[0, 2] = 0, drawn, -1  # its rows, and its parent if it is a right child
        while depth:
            depth -= 1
            first, rows = waiting[depth, 0], examples[waiting[depth, 0] : waiting[depth, 1]]
            if waiting[depth, 2] >= 0:
                link[waiting[depth, 2]] = nodes
            total, present, best, chosen = 0.0, 0, -1, inputs[:tried]
            for at in range(len(rows)):
                present += whole[truth[rows[at]]] == 0
                whole[truth[rows[at]]] += weight[rows[at]]
                total += weight[rows[at]]
            # Further inputs are tried only while all have been constant.
            for seen in range(0, len(inputs) if present > 1 and len(rows) >= 2 * fewest else 0, tried):
                chosen = inputs[min(seen, len(inputs) - tried) :]
                _draw(chosen, tried, state)
                if _cut(values, rows, chosen, cells, sums, state):
                    best = _purest(truth, weight, rows, cells, sums, whole, fewest)
                    break
            if best < 0:
                feature[nodes], threshold[nodes], link[nodes], start[leaves] = LEAF, 0, leaves, entries
                leaves += 1
            else:
                feature[nodes], threshold[nodes], middle = chosen[best], sums[_CUT, best], 0
                for at in range(len(rows)):
                    rows[at], rows[middle] = rows[middle], rows[at]
                    middle += cells[at, best] <= sums[_CUT, best]
                waiting[depth, 0], waiting[depth, 2] = first + middle, nodes
                waiting[depth + 1, 0], waiting[depth + 1, 1], waiting[depth + 1, 2] = first, first + middle, -1
                depth += 2
            for y in range(len(whole)):
                if best < 0 and whole[y]:
                    label[entries], value[entries] = y, whole[y] / total / len(roots)
                    entries += 1
                whole[y] = 0
            nodes += 1
    start[leaves] = entries
    return nodes, leaves
