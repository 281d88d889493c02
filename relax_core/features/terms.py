"""Levels and words, known only by their hashes, so that a model holds none of a user's text."""

import dataclasses
import itertools
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from relax_core.task import arrays
from relax_core.task.arrays import FEW_ROWS, NONE, Array
from relax_core.task.columns import Column
from relax_core.task.storable import storable

WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\p{L}\p{N}\p{M}&&[^\p{Han}\p{Hiragana}\p{Katakana}]]+"
# In Latin, Greek and Cyrillic text, Python finds the same words as polars does, and far sooner for one text.
_OTHER_SCRIPT = re.compile("[^\x00-\u02ff\u0370-\u0482\u2000-\u20bf\U0001f300-\U0001f64f]")
_ALPHABETIC_WORD, _ASCII_WORD = re.compile(r"[^\W_]+"), re.compile("[a-z0-9]+")
# A key is a 32-bit hash, or this for a gap. The bits above them may say which column it is of.
_GAP, COLUMN_BIT = 2**32, 33
_SPELT = re.compile(r"(?:[^\W\d_]|[ -]){3,}\.*")


def word_keys(words: Iterable[str]) -> Iterator[int]:
    return map(zlib.crc32, map(str.encode, words))


def hashes(texts: Iterable[str]) -> Array:
    return np.fromiter(word_keys(texts), np.int64)


def level_key(level: str | None) -> int:
    """Case and a full stop matter in a code, but not in a word."""
    return _GAP if level is None else zlib.crc32(_one_spelling(level).encode())


def level_keys(column: Column) -> Array:
    """One for each level, then one for a gap."""
    levels = () if column.levels is None else column.levels.to_list()
    return np.array([*map(level_key, levels), _GAP], np.int64)


def keys_as_level_or_word(texts: Iterable[str]) -> Array:
    return hashes(form for text in texts for form in (_one_spelling(text), text.lower()))


def _one_spelling(level: str) -> str:
    return level.lower().rstrip(".") if _SPELT.fullmatch(level) else level


def words_in(text: str) -> list[str]:
    if (lower := text.lower()).isascii():
        return _ASCII_WORD.findall(lower)
    if _OTHER_SCRIPT.search(lower):
        return list(_words(arrays.text_column([text]))[0])
    return _ALPHABETIC_WORD.findall(lower)


def _words(texts: pl.Series) -> pl.Series:
    return texts.str.to_lowercase().str.extract_all(WORD)


class WordCounts(NamedTuple):
    words: Sequence[str]
    keys: Array  # of those words
    counts: Any  # (texts, words) CSR. The last text is empty
    text: Array  # (rows,): which of them each row has

    @classmethod
    def of(cls, column: Column) -> Self:
        from scipy import sparse

        texts = pl.Series(column.levels, dtype=pl.String)
        if len(texts) <= FEW_ROWS:
            lists = list(map(words_in, texts.to_list()))
            every, lengths = arrays.text_column([word for each in lists for word in each]), list(map(len, lists))
        else:
            every, lengths = (found := _words(texts)).explode(empty_as_null=False), found.list.len().to_list()
        distinct, codes = arrays.numbered(every)
        words, starts = distinct.to_list(), np.cumsum([0, *lengths, 0])
        counts = sparse.csr_array((np.ones(len(codes), np.float32), codes, starts), (len(texts) + 1, len(words)))
        counts.sum_duplicates()
        return cls(words, hashes(words), counts, np.where(column.values == NONE, len(texts), column.values))

    @classmethod
    def of_few(cls, column: Column) -> Self:
        """The same without polars or SciPy, for an encoder that has been fitted."""
        levels = [] if column.levels is None else column.levels.to_list()
        texts = [Counter(words_in(level)) for level in levels]
        words = [word for text in texts for word in text]
        counts = np.array([count for text in texts for count in text.values()], np.float32)
        starts = np.array([0, *itertools.accumulate(map(len, texts)), len(words)])
        entries = SimpleNamespace(data=counts, indices=np.arange(len(words)), indptr=starts)
        return cls(words, hashes(words), entries, column.values % (len(texts) + 1))

    @classmethod
    def of_matrix(cls, matrix: Any, rows: int) -> Self:
        """Each of its columns that is used is taken for a word. A row may use a few of a million."""
        from scipy import sparse

        matrix = sparse.csr_array((rows, 0), dtype=np.float32) if matrix is None else matrix
        used = arrays.distinct(matrix.indices).astype(np.int64)
        entries = matrix.data, used.searchsorted(matrix.indices), matrix.indptr
        counts = sparse.csr_array(entries, (rows, len(used)), copy=True)
        counts.sum_duplicates()
        return cls(list(map(str, used.tolist())), used, counts, np.arange(rows))


@storable("vocabulary")
@dataclass(frozen=True)
class Vocabulary:
    keys: Array  # the commonest first. An erased one is NONE
    rows: Array  # how many had each

    def __post_init__(self) -> None:
        if self.keys.shape != (len(self.keys),) or self.rows.shape != self.keys.shape:
            raise ValueError("the counts do not fit the keys")

    @classmethod
    def fit(cls, keys: Array, rows: Array, fewest: int, most: int | None = None) -> Self:
        keys, rows = arrays.sum_by_key(keys, rows)
        kept = np.argsort(-rows, kind="stable")[: np.count_nonzero(rows >= max(fewest, 1))][:most]
        return cls(keys[kept], rows[kept].astype(np.float32))

    def find(self, keys: Array) -> Array:
        """The position of each, or NONE."""
        ordered, positions = self._index
        found: Array = positions[arrays.find(keys, ordered)]
        return found

    def by_key(self) -> dict[int, int]:
        """The same for one key at a time."""
        return dict(zip(self.keys.tolist(), range(len(self.keys)), strict=True))

    def without(self, texts: Sequence[str]) -> Self:
        """These then count as unseen, as a level or as a word."""
        unwanted = keys_as_level_or_word(texts)
        return dataclasses.replace(self, keys=np.where(np.isin(self.keys % 2**COLUMN_BIT, unwanted), NONE, self.keys))

    @cached_property
    def _index(self) -> tuple[Array, Array]:
        order = np.argsort(self.keys)
        return self.keys[order], np.append(order, NONE).astype(np.int32)
