"""Forests and boosted trees, run by one kernel."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from relax_core.compiled import kernel
from relax_core.learn.inputs.probabilities import softmax
from relax_core.task.arrays import Array
from relax_core.task.storable import storable

LEAF = -1
_ROWS_AT_ONCE = 256


@storable("trees")
@dataclass(frozen=True)
class Trees:
    """The nodes of all trees, each tree depth first, so that a left child follows its parent."""

    inputs: int
    roots: Array  # (trees,) int32
    feature: Array  # (nodes,) int32, or LEAF
    threshold: Array  # (nodes,) float32: a row goes left unless its value is greater
    link: Array  # (nodes,) int32: the right child; or for a leaf, its number
    start: Array  # (leaves + 1,) int32: where each leaf's entries begin. Most leaves have only one or two labels
    label: Array  # (entries,) int16
    value: Array  # (entries,) float32: what the leaf adds to that label
    bias: Array  # (labels,) float32
    boosted: bool  # whether the sums are log odds, and not probabilities

    def __post_init__(self) -> None:
        """The kernel checks no index, and a model may come from an import."""
        nodes, inner = len(self.feature), np.flatnonzero(self.feature != LEAF)
        bounds = [
            (self.roots, 0, nodes),
            (self.feature, LEAF, self.inputs),
            (self.link[inner], inner + 1, nodes),
            (self.link[self.feature == LEAF], 0, len(self.start) - 1),
            (self.start, 0, min(len(self.label), len(self.value)) + 1),
            (self.label, 0, len(self.bias)),
        ]
        if len(self.threshold) != nodes or not all(((low <= each) & (each < end)).all() for each, low, end in bounds):
            raise ValueError("a tree points outside its arrays")

    @classmethod
    def of(
        cls,
        inputs: int,
        nodes: list[tuple[Array, Array, Array]],
        leaf: Array,
        label: Array,
        value: Array,
        bias: Array,
        boosted: bool,
    ) -> Self:
        """From each tree's features, thresholds and right children, and the entries of all leaves in order."""
        sizes = [len(feature) for feature, _, _ in nodes]
        roots, (feature, exact, right) = np.cumsum([0, *sizes[:-1]]), map(np.concatenate, zip(*nodes, strict=True))
        is_leaf = feature < 0
        # Rounded down, so that every float32 goes the way that it would at the exact threshold.
        threshold = exact.astype(np.float32)
        threshold = np.where(threshold > exact, np.nextafter(threshold, np.float32(-np.inf)), threshold)
        return cls(
            inputs=int(inputs),
            roots=roots.astype(np.int32),
            feature=np.where(is_leaf, LEAF, feature).astype(np.int32),
            threshold=threshold,
            link=np.where(is_leaf, np.cumsum(is_leaf) - 1, right + np.repeat(roots, sizes)).astype(np.int32),
            start=leaf.searchsorted(np.arange(is_leaf.sum() + 1)).astype(np.int32),
            label=label.astype(np.int16),
            value=value.astype(np.float32),
            bias=bias.astype(np.float32),
            boosted=boosted,
        )

    def predict(self, values: Any) -> Array:
        total = self.sums(
            np.ascontiguousarray(values if isinstance(values, np.ndarray) else values.toarray(), np.float32)
        )
        return softmax(total) if self.boosted else total

    def sums(self, values: Array) -> Array:
        if values.shape[1] != self.inputs:
            raise ValueError(f"the trees take {self.inputs} inputs, not {values.shape[1]}")
        return _sums(
            values, self.roots, self.feature, self.threshold, self.link, self.start, self.label, self.value, self.bias
        )


@kernel
def _sums(
    values: Array,
    roots: Array,
    feature: Array,
    threshold: Array,
    link: Array,
    start: Array,
    label: Array,
    value: Array,
    bias: Array,
) -> Array:
    total = np.empty((len(values), len(bias)), np.float32)
    # One tree at a time over a block of rows, so that both stay in the cache.
    for first in range(0, len(values), _ROWS_AT_ONCE):
        rows = range(first, min(first + _ROWS_AT_ONCE, len(values)))
        for row in rows:
            for y in range(len(bias)):
                total[row, y] = bias[y]
        for root in roots:
            for row in rows:
                at = np.uintp(root)
                while feature[at] != LEAF:
                    goes_right = values[row, np.uintp(feature[at])] > threshold[at]
                    at = np.uintp(link[at]) if goes_right else at + np.uintp(1)
                for entry in range(start[link[at]], start[link[at] + 1]):
                    total[row, label[entry]] += value[entry]
    return total
