"""Encoded columns in few numbers, which can be averaged over neighbours."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from relax_core.features.columns import TEXT_LENGTH, Encoded
from relax_core.features.feature import Block, Origin, once
from relax_core.features.reuse import reused
from relax_core.graph import threads
from relax_core.task.arrays import Array
from relax_core.task.storable import storable

_SAMPLE = 20_000
# Rarer words hardly show in the leading singular vectors, and each would take a row of the model.
_MOST_INPUTS = 20_000
_MOST_LEVELS, NARROWEST = 64, 16
_SPARE_AXES, _PASSES, _ROUNDING = 10, 4, 1e-12
_MOST_REUSED = 4  # texts whose axes an evaluation keeps


@storable("svd")
@dataclass(frozen=True)
class Svd:
    """Projects on the leading singular vectors, centred, the largest first."""

    axes: Array  # (inputs, width)
    mean: Array

    @classmethod
    def fit(cls, block: Block, width: int, length: float | None = None) -> Self:
        """`length` is that of a usual row afterwards."""
        sample = block.first(_MOST_INPUTS).values[:: 1 + block.values.shape[0] // _SAMPLE]
        with threads.alone():
            count = min(width, *sample.shape)
            axes = reused("axes", 1 / _MOST_REUSED, lambda: _leading_axes(sample, count), sample, count)
            values = np.asarray(sample @ axes, np.float64)
        scale = length / max(np.sqrt(values.var(axis=0).sum()), 1e-9) if length else 1
        return cls(np.ascontiguousarray(axes * scale, np.float32), (values.mean(axis=0) * scale).astype(np.float32))

    def transform(self, block: Block) -> Block:
        def origins() -> list[Origin]:
            names = {origin[:2] for origin in block.origins() if origin}
            return [Origin(*names.pop()) if len(names) == 1 else Origin("all numbers")] * len(self.mean)

        values = threads.product(block.first(len(self.axes)).values, self.axes)
        values -= self.mean
        return Block(values, once(origins))


def _leading_axes(values: Any, count: int) -> Array:
    """The right singular vectors, by randomised subspace iteration (Halko, Martinsson and Tropp 2011)."""
    sketch = np.random.default_rng(0).standard_normal((values.shape[1], count + _SPARE_AXES), np.float32)
    for _ in range(_PASSES):
        sketch = values.T @ _orthonormal(values @ sketch)
    axes = _orthonormal(sketch)[:, :count]
    return np.pad(axes, ((0, 0), (0, count - axes.shape[1])))


def _orthonormal(columns: Array) -> Array:
    """Their left singular vectors, the largest first. Products of matrices are several times as quick as a QR."""
    exact = columns.astype(np.float64)
    squares, axes = np.linalg.eigh(exact.T @ exact)
    kept = np.flatnonzero(squares > _ROUNDING * squares[-1:])[::-1]
    return np.asarray(exact @ (axes[:, kept] / np.sqrt(squares[kept])), np.float32)


@storable("reduction")
@dataclass(frozen=True)
class Reduction:
    """Numbers, common levels, and the texts' singular vectors, with the most telling of each first."""

    numbers: Svd | None  # if they are too many
    levels: int
    texts: tuple[Svd, ...]
    order: Array

    @classmethod
    def fit(cls, encoded: Encoded, width: int) -> Self:
        numbers = Svd.fit(encoded.numbers, width) if encoded.numbers.width > width else None
        levels, each = (
            min(_MOST_LEVELS, width, encoded.levels.width),
            max(width // max(len(encoded.texts), 1), NARROWEST),
        )
        texts = tuple(Svd.fit(text, each, TEXT_LENGTH) for text in encoded.texts)
        count = len(numbers.mean) if numbers else encoded.numbers.width
        places = [
            np.arange(count) / max(count, 1),
            *(np.arange(k) / 4 for k in (levels, *(len(t.mean) for t in texts))),
        ]
        return cls(numbers, levels, texts, np.argsort(np.concatenate(places), kind="stable"))

    def transform(self, encoded: Encoded) -> Block:
        blocks = [self.numbers.transform(encoded.numbers) if self.numbers else encoded.numbers]
        blocks.append(encoded.levels.first(self.levels).dense())
        blocks += [svd.transform(text) for svd, text in zip(self.texts, encoded.texts, strict=True)]
        joined = Block.side_by_side(blocks)
        return joined if self._is_in_order else joined.columns(self.order)

    @cached_property
    def _is_in_order(self) -> bool:
        return bool((np.diff(self.order) > 0).all())
