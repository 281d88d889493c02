"""A few plain rows as learners' inputs: what their encoder gives for the same rows as columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from relax_core.compiled import kernel
from relax_core.features.columns import CYCLES, TEXT_LENGTH, phase
from relax_core.features.rows import DENSE_LEVELS, RowEncoder
from relax_core.features.terms import COLUMN_BIT, level_key, word_keys, words_in
from relax_core.ingest.online.plain import PlainRow
from relax_core.task.arrays import Array

_NO_NUMBER, _NO_DATE = (np.nan, 0.0), (np.nan, *[np.nan] * len(CYCLES), 0.0)

Terms = tuple[Array, Array]  # of one row: positions among the sparse inputs, and their values


class PlainInputs(NamedTuple):
    """As `RowInputs`."""

    ordered: Array
    centred: Array
    terms: list[Terms]  # empty if the encoder has none


class _Text(NamedTuple):
    name: str
    words: dict[int, int]  # each key's position in the vocabulary
    first_term: int
    first_dense: int
    idf: Array
    axes: Array
    mean: Array


class PlainEncoder:
    def __init__(self, encoder: RowEncoder) -> None:
        types, levels = encoder.types.types, len(encoder.terms.levels.keys)
        self._encoder, self._levels = encoder, encoder.terms.levels.by_key()
        self._numbers = [(name, type == "date") for name, type in types.items() if type in ("number", "date")]
        categories = [name for name, type in types.items() if type == "category" and levels]
        self._categories = [(name, k << COLUMN_BIT) for k, name in enumerate(categories)]
        self._has_sparse_levels = levels > DENSE_LEVELS
        self._texts, terms, dense = list[_Text](), levels * self._has_sparse_levels, min(levels, DENSE_LEVELS)
        for (name, tf_idf), svd in zip(encoder.terms.texts.items(), encoder.texts, strict=True):
            if svd.mean.shape != svd.axes.shape[1:]:  # The kernel checks no index.
                raise ValueError("the mean does not fit the axes")
            parts = (np.require(each, np.float32, ("C", "W")) for each in (tf_idf.idf, svd.axes, svd.mean))
            self._texts.append(_Text(name, tf_idf.vocabulary.by_key(), terms, dense, *parts))
            terms, dense = terms + len(tf_idf.vocabulary.keys), dense + len(svd.mean)
        self._dense_width = dense

    def transform(self, rows: Sequence[PlainRow], histories: Array) -> PlainInputs:
        own = np.array(list(map(self._numbers_of, rows)), np.float32)
        rest = np.zeros((len(rows), self._dense_width), np.float32)
        terms = list(map(self._terms_of, rows, rest)) if self._dense_width else []
        numbers = np.concatenate((own, histories), axis=1, dtype=np.float32)
        return PlainInputs(*self._encoder.dense(numbers, rest), terms)

    def _numbers_of(self, row: PlainRow) -> list[float]:
        cells: dict[str, Any] = row.cells
        found, seconds = list[float](), (row.time or 0) / 1000
        for name, is_date in self._numbers:
            if (value := cells.get(name)) is None:
                found += _NO_DATE if is_date else _NO_NUMBER
            elif is_date:
                found += seconds - value, *[phase(value, cycle) for cycle in CYCLES], 1.0
            else:
                found += value, 1.0
        for cycle in self._encoder.cycles:
            found.append(phase(seconds // 1, cycle))
        return found

    def _terms_of(self, row: PlainRow, dense: Array) -> Terms:
        """It fills in the row's dense levels and texts too."""
        cells: dict[str, Any] = row.cells
        found = list[int]()
        for name, column in self._categories:
            if (at := self._levels.get(column + level_key(cells.get(name)))) is not None:
                if at < DENSE_LEVELS:
                    dense[at] = 1
                if self._has_sparse_levels:
                    found.append(at)
        ends = [len(found)]
        for text in self._texts:
            known = map(text.words.get, word_keys(words_in(cells.get(text.name, ""))))
            found += sorted([at for at in known if at is not None])
            ends.append(len(found))
        positions, values = np.array(found, np.int64), np.ones(len(found), np.float32)
        for k, text in enumerate(self._texts):
            _weigh_words(positions, values, ends[k], ends[k + 1], dense, *text[2:])
        return positions, values


@kernel
def _weigh_words(
    at: Array,
    value: Array,
    first: int,
    end: int,
    dense: Array,
    first_term: int,
    first_dense: int,
    idf: Array,
    axes: Array,
    mean: Array,
) -> None:
    """Turns one text's sorted words into terms with their TF-IDF, which the last of a repeated word has."""
    count, squares = 0, 0.0
    for k in range(first, end):
        count, value[k] = count + 1, 0
        if k + 1 == end or at[k + 1] != at[k]:
            count, value[k] = 0, (1 + np.log(count)) * idf[at[k]]
            squares += value[k] * value[k]
    for k in range(first, end):
        value[k] *= TEXT_LENGTH / max(np.sqrt(squares), 1e-12)
        for axis in range(len(mean) if at[k] < len(axes) else 0):
            dense[first_dense + axis] += value[k] * axes[at[k], axis]
        at[k] += first_term
    for axis in range(len(mean)):
        dense[first_dense + axis] -= mean[axis]
