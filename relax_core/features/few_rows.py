"""Sparse values of a few rows. Each step on one of SciPy's matrices takes as long as a late node's whole view."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from relax_core.compiled import kernel
from relax_core.task.arrays import Array


@dataclass(slots=True)
class FewRows:
    """In coordinate form. It can only do what a fitted predictor or encoder asks of a CSR matrix."""

    row: Array
    column: Array
    data: Array  # float32
    shape: tuple[int, int]

    @classmethod
    def side_by_side(cls, parts: Sequence["Array | FewRows"]) -> Self:
        entries, width = [], 0
        for part in parts:
            row, column = (part.row, part.column) if isinstance(part, FewRows) else part.nonzero()
            entries.append((row, column + width, part.data if isinstance(part, FewRows) else part[row, column]))
            width += part.shape[1]
        row, column, data = map(np.concatenate, zip(*entries, strict=True))
        return cls(row, column, data, (parts[0].shape[0], width))

    def __getitem__(self, wanted: Array | tuple[slice, slice]) -> Self:
        """Some rows, or `[:, :count]`."""
        if isinstance(wanted, tuple):
            kept = self.column < (count := wanted[1].stop)
            return type(self)(self.row[kept], self.column[kept], self.data[kept], (self.shape[0], count))
        row, entry = (wanted[:, None] == self.row).nonzero()
        return type(self)(row, self.column[entry], self.data[entry], (len(wanted), self.shape[1]))

    def __matmul__(self, weights: Array) -> Array:
        if len(weights) != self.shape[1]:
            raise ValueError("the weights do not fit the inputs")
        found = np.zeros((self.shape[0], weights.shape[1]), np.float32)
        row, column = self.row.astype(np.intp), self.column.astype(np.intp)
        _add_products(row, column, self.data, np.ascontiguousarray(weights, np.float32), found)
        return found

    def toarray(self) -> Array:
        found = np.zeros(self.shape, np.float32)
        np.add.at(found, (self.row, self.column), self.data)
        return found


@kernel
def _add_products(row: Array, column: Array, data: Array, weights: Array, to: Array) -> None:
    for entry in range(len(data)):
        into, value, source = to[row[entry]], data[entry], weights[column[entry]]
        for k in range(len(into)):
            into[k] += value * source[k]
