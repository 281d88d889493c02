"""Known labels with the times at which they arrived."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from relax_core.task import arrays
from relax_core.task.arrays import Array

# The time of a label that has none. It is before every task, since such a label has always been known.
UNDATED = -(2**62)


@dataclass(frozen=True)
class DatedLabels:
    ids: pl.Series  # (k,) text
    labels: tuple[str, ...]
    label: Array  # (k,) int16: a position in labels
    since: Array  # (k,) int64: milliseconds since 1970, or UNDATED
    kinds: tuple[str, ...] = ()  # of these nodes

    def __len__(self) -> int:
        return len(self.label)

    def among(self, labels: tuple[str, ...]) -> Array:
        """The labels as positions in these, or NONE."""
        return arrays.translate(self.label, arrays.positions(self.labels, labels))

    def take(self, rows: Array) -> Self:
        return type(self)(arrays.take(self.ids, rows), self.labels, self.label[rows], self.since[rows], self.kinds)

    def without(self, node: str) -> Self:
        return self.take(np.flatnonzero((self.ids != node).to_numpy()))

    def parts(self) -> dict[str, Array | bytes]:
        return {"absent ids": arrays.join(self.ids), "absent label": self.label, "absent since": self.since}

    @classmethod
    def restored(cls, described: Any, parts: dict[str, Array]) -> Self:
        """From `parts`, and its labels and kinds."""
        labels, kinds = map(tuple, described)
        ids = arrays.split(parts["absent ids"].tobytes())
        return cls(ids, labels, parts["absent label"], parts["absent since"], kinds)
