"""Columns as numbers: ranks for numbers and dates, one-hot for categories, and TF-IDF for text."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse, special

from relax_core.features.block import Block
from relax_core.features.transferable import WORD
from relax_core.graph import threads
from relax_core.learn.stack.view import Origin, Whose
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column, Columns

# The rows from which quantiles and singular vectors are estimated.
_SAMPLE = 20_000
_KNOTS = 256
# A level or a word that fewer rows have teaches nothing.
_RARE_LEVEL, _RARE_WORD = 3, 2
_MOST_WORDS = 50_000
# The length of a text's vector, where one number's is 1.
TEXT_LENGTH = 4.0
_DAY = 86_400


class Encoded(NamedTuple):
    numbers: Block  # dense
    categories: list[Block]  # sparse, one for each column
    texts: list[Block]
    filled: Array  # (rows,) bool: has a value in some column


def encode(columns: Columns, rows: int, of: Whose = "node") -> Encoded:
    named = columns.named
    filled = np.zeros(rows, bool) if columns.matrix is None else np.diff(columns.matrix.indptr) > 0
    for column in named:
        filled |= column.filled()
    series = [(Origin(c.name, of), values) for c in named if c.levels is None for values in _numbers(c)]
    categories = [_one_hot(column, of) for column in named if column.type == "category"]
    texts = [_words(column, of) for column in named if column.type == "text"]
    if columns.matrix is not None:
        names = [Origin("features", of, str(k)) for k in range(columns.matrix.shape[1])]
        texts.append(_weighted(columns.matrix.sign() * abs(columns.matrix).log1p(), names))
    return Encoded(ranked(series, rows), [b for b in categories if b.width], [b for b in texts if b.width], filled)


def _numbers(column: Column) -> Iterator[Array]:
    yield column.values
    if column.type == "date":
        yield column.values % _DAY
        yield column.values // _DAY % 7
    if not (filled := column.filled()).all():
        yield filled.astype(np.float32)


def ranked(series: Sequence[tuple[Origin | None, Array]], rows: int) -> Block:
    """Normal scores of the ranks, so that no scale or outlier matters. A gap is 0. Constant series are left out."""
    scores = threads.each(_normal_scores, [values for _, values in series])
    kept = [(origin, values) for (origin, _), values in zip(series, scores, strict=True) if values is not None]
    values = np.stack([values for _, values in kept], axis=1) if kept else np.zeros((rows, 0), np.float32)
    return Block(values, [origin for origin, _ in kept])


def _normal_scores(values: Array) -> Array | None:
    given = values[~np.isnan(values)]
    if not len(given) or (low := given.min()) == (high := given.max()):
        return None
    sample = np.sort(np.append(given[:: 1 + len(given) // _SAMPLE], [low, high]))
    knots = arrays.distinct(sample[np.linspace(0, len(sample) - 1, _KNOTS).astype(int)])
    ranks = (np.searchsorted(sample, knots, "left") + np.searchsorted(sample, knots, "right")) / (2 * len(sample))
    scores: Array = np.interp(values, knots, special.ndtri(ranks)).astype(np.float32)
    scores[np.isnan(values)] = 0
    return scores


def _one_hot(column: Column, of: Whose) -> Block:
    """The commonest level first. A gap is a level too."""
    rows, sizes = len(column.values), np.bincount(column.values + 1)
    order = np.argsort(-sizes, kind="stable")
    order = order[(sizes[order] >= min(_RARE_LEVEL, rows // 10)) & (sizes[order] < rows) & (sizes[order] > 0)]
    every = sparse.csr_array((np.ones(rows, np.float32), column.values + 1, np.arange(rows + 1)), (rows, len(sizes)))
    return Block(every[:, order], [Origin(column.name, of)] * len(order))


def _words(column: Column, of: Whose) -> Block:
    found = pl.Series(column.levels).str.to_lowercase().str.extract_all(WORD)
    words, codes = arrays.numbered(found.explode(empty_as_null=False))
    starts = np.cumsum([0, *found.list.len().to_numpy().tolist(), 0])  # The last row is for gaps.
    counts = sparse.csr_array((np.ones(len(codes), np.float32), codes, starts), (len(found) + 1, len(words)))
    counts.sum_duplicates()
    counts.data = 1 + np.log(counts.data)
    rows = np.where(column.values == NONE, len(found), column.values)
    return _weighted(counts[rows], [Origin(column.name, of, word) for word in words])


def _weighted(counts: Any, origins: Sequence[Origin]) -> Block:
    """TF-IDF."""
    rows = np.bincount(counts.indices, minlength=counts.shape[1])
    kept = np.sort(np.argsort(-rows, kind="stable")[: min(np.count_nonzero(rows >= _RARE_WORD), _MOST_WORDS)])
    values = counts[:, kept]
    values.data *= (1 + np.log((1 + np.count_nonzero(np.diff(counts.indptr))) / (1 + rows[kept])))[values.indices]
    return Block(unit_rows(values) * np.float32(TEXT_LENGTH), [origins[k] for k in kept])


def unit_rows(values: Any) -> Any:
    """Each row at length 1, dense or sparse."""
    scale = (1 / np.maximum(np.sqrt((values * values).sum(axis=1)), 1e-12)).astype(np.float32)
    return values * scale[:, None] if isinstance(values, np.ndarray) else (sparse.diags_array(scale) @ values).tocsr()


def reduced(block: Block, width: int) -> Block:
    """Its leading singular vectors, centred, the largest first."""
    from sklearn.utils.extmath import randomized_svd

    sample = block.values[:: 1 + block.values.shape[0] // _SAMPLE]
    with threads.alone():
        axes = randomized_svd(sample, min(width, *sample.shape), n_iter=2, random_state=0)[2]
        values = np.asarray(block.values @ axes.T, np.float32)
    values -= values.mean(axis=0, dtype=np.float64).astype(np.float32)
    names = {origin.column for origin in block.origins if origin}
    return Block(values, [Origin(names.pop()) if len(names) == 1 else Origin("all numbers")] * values.shape[1])
