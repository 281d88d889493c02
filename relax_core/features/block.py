"""Some inputs of a learner, each with what it comes from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from relax_core.learn.stack.view import Origin
from relax_core.task.arrays import Array


class Block(NamedTuple):
    values: Any  # (rows, inputs) float32, dense or CSR. 0 is a usual or missing value
    origins: Sequence[Origin | None]  # None for an input that comes from no column

    @classmethod
    def plain(cls, values: Array) -> "Block":
        return cls(values, [None] * values.shape[1])

    @classmethod
    def side_by_side(cls, blocks: Sequence["Block"]) -> "Block":
        origins = [origin for block in blocks for origin in block.origins]
        if len(blocks) == 1:
            return blocks[0]
        if all(isinstance(block.values, np.ndarray) for block in blocks):
            return cls(np.concatenate([block.values for block in blocks], axis=1, dtype=np.float32), origins)
        from scipy import sparse

        return cls(sparse.hstack([sparse.csr_array(b.values) for b in blocks], "csr", np.float32), origins)

    @property
    def width(self) -> int:
        return len(self.origins)

    def first(self, count: int) -> "Block":
        return Block(self.values[:, :count], self.origins[:count])

    def rows(self, rows: Array) -> "Block":
        return Block(self.values[rows], self.origins)

    def of_neighbours(self, values: Array) -> "Block":
        """Other values in place of its own, which sum up those of each node's neighbours."""
        origins = [origin and Origin(origin.column, "neighbours") for origin in self.origins]
        return Block(values, origins * (values.shape[1] // max(self.width, 1)))
