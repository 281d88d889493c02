"""Features, one by one and side by side, each with the column that it comes from."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from relax_core.features.few_rows import FewRows
from relax_core.task.arrays import FEW_ROWS, Array

Whose = Literal["node", "neighbours", "edges", "graph"]  # the last is for what no column says, such as activity


class Origin(NamedTuple):
    """What a feature comes from, in the words of a reason."""

    column: str
    of: Whose = "node"
    word: str | None = None


class Feature(NamedTuple):
    id: str  # Models and stored examples match features by it, so it must never change
    origin: Origin | None
    values: Array  # (rows,), with NaN for a gap


class Block(NamedTuple):
    """A learner's inputs."""

    values: Any  # (rows, inputs) float32, dense, CSR or FewRows. 0 is a usual or missing value
    origins: Callable[[], Sequence[Origin | None]]  # Made only for an explanation, since a text has thousands

    @classmethod
    def plain(cls, values: Any, origin: Origin | None = None) -> "Block":
        return cls(values, lambda: [origin] * values.shape[1])

    @classmethod
    def side_by_side(cls, blocks: Sequence["Block"]) -> "Block":
        if len(blocks := [block for block in blocks if block.values.shape[1]] or blocks[:1]) == 1:
            return blocks[0]
        parts, origins = zip(*blocks, strict=True)
        values: Any
        if (kinds := set(map(type, parts))) == {np.ndarray}:
            values = np.concatenate(parts, axis=1, dtype=np.float32)
        elif FewRows in kinds:
            values = FewRows.side_by_side(parts)
        else:
            from scipy import sparse

            values = sparse.hstack(list(map(sparse.csr_array, parts)), "csr", np.float32)
        return cls(values, lambda: [origin for part in origins for origin in part()])

    @classmethod
    def rows_of(cls, blocks: Sequence["Block"]) -> Callable[[Array], "Block"]:
        """Gives some rows of these, side by side. Only a few are worth joining beforehand."""
        if blocks[0].values.shape[0] <= FEW_ROWS:
            return cls.side_by_side(blocks).rows
        return lambda rows: cls.side_by_side([block.rows(rows) for block in blocks])

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    def first(self, count: int) -> "Block":
        return self if count >= self.width else Block(self.values[:, :count], lambda: self.origins()[:count])

    def columns(self, order: Array) -> "Block":
        origins = self.origins
        return Block(self.values.take(order, axis=1), lambda: list(map(origins().__getitem__, order)))

    def rows(self, rows: Array) -> "Block":
        return Block(self.values[rows], self.origins)

    def dense(self) -> "Block":
        return self if isinstance(self.values, np.ndarray) else Block(self.values.toarray(), self.origins)

    def of_neighbours(self, values: Array) -> "Block":
        """Other values in place of its own, which sum up those of each node's neighbours."""
        times, origins = values.shape[1] // max(self.width, 1), self.origins
        return Block(values, once(lambda: [each and Origin(each.column, "neighbours") for each in origins()] * times))

    def features(self, id: str) -> list[Feature]:
        """Numbered under one id, and so only as stable as the encoder that made them."""
        columns = zip(self.origins(), self.dense().values.T, strict=True)
        return [Feature(f"{id}_{k}", origin, values) for k, (origin, values) in enumerate(columns)]


def once(origins: Callable[[], Sequence[Origin | None]]) -> Callable[[], Sequence[Origin | None]]:
    """As `functools.cache`, which takes longer to set up than most steps for a late node."""
    made: list[Sequence[Origin | None]] = []

    def cached() -> Sequence[Origin | None]:
        made[:] = made or [origins()]
        return made[0]

    return cached


def matrix(features: Sequence[Feature], rows: Array | slice = slice(None)) -> Array:
    return np.stack([feature.values[rows] for feature in features], axis=1, dtype=np.float32)


def row_of_each(starts: Array) -> Array:
    """For the entries of a CSR matrix."""
    return np.arange(len(starts) - 1).repeat(starts[1:] - starts[:-1])


def unit_rows(values: Any) -> Any:
    """Each row at length 1, dense or sparse. In place."""
    if isinstance(values, np.ndarray):
        values /= np.maximum(np.sqrt(np.einsum("nd,nd->n", values, values)), np.float32(1e-12))[:, None]
    else:
        row = values.row if isinstance(values, FewRows) else row_of_each(values.indptr)
        values.data /= np.maximum(np.sqrt(np.bincount(row, values.data**2)), 1e-12)[row]
    return values
