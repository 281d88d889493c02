"""Columns as numbers: ranks for numbers and dates, one-hot for categories, and TF-IDF for text."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from relax_core.features.feature import Block, Feature, Origin, Whose, once, row_of_each, unit_rows
from relax_core.features.few_rows import FewRows
from relax_core.features.ranks import Ranks
from relax_core.features.terms import COLUMN_BIT, Vocabulary, WordCounts, level_keys
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column, Columns, ColumnType
from relax_core.task.storable import storable

# A level or a word that fewer rows have teaches nothing.
_RARE_LEVEL, _RARE_WORD = 3, 2
_MOST_WORDS = 50_000
# The length of a text's vector, where one number's is 1.
TEXT_LENGTH = 4.0
_DAY = 86_400
CYCLES = {"time_of_day": (1, _DAY), "weekday": (_DAY, 7)}  # the seconds in a step, and the steps


class Encoded(NamedTuple):
    numbers: Block  # dense
    levels: Block  # sparse, of all categories, the commonest first
    texts: list[Block]  # sparse, one for each column, the commonest word first
    filled: Array  # (rows,) bool: has a value in some column


class Parsed(NamedTuple):
    """Columns, with what takes long to work out and is needed both to fit and to transform."""

    of: Whose
    filled: Array
    numbers: list[Feature]
    categories: list[tuple[Column, Array]]  # each with the keys of its levels
    texts: dict[str, WordCounts]
    few: bool = False  # whether they are a few rows for a fitted encoder, which then gives FewRows in place of CSR


@storable("tf_idf")
@dataclass(frozen=True)
class TfIdf:
    vocabulary: Vocabulary
    documents: int

    @classmethod
    def fit(cls, found: WordCounts) -> Self:
        lengths = np.diff(found.counts.indptr)
        uses = np.bincount(found.text, minlength=len(lengths))
        rows = np.bincount(found.counts.indices, np.repeat(uses, lengths), len(found.keys))
        return cls(Vocabulary.fit(found.keys, rows, _RARE_WORD, _MOST_WORDS), int(uses[lengths > 0].sum()))

    def transform(self, found: WordCounts, origin: Origin, few: bool = False) -> Block:
        at, counts, width = self.vocabulary.find(found.keys), found.counts, len(self.vocabulary.keys)
        column = at[counts.indices]
        values = unit_rows(_sparse(counts.data * self.idf[column], column, counts.indptr, width, few))
        values.data *= np.float32(TEXT_LENGTH)

        def origins() -> list[Origin]:
            words = dict(zip(at.tolist(), found.words, strict=True))
            return [origin._replace(word=words.get(k)) for k in range(width)]

        return Block(values[found.text], once(origins))

    @cached_property
    def idf(self) -> Array:
        return np.append(1 + np.log((1 + self.documents) / (1 + self.vocabulary.rows)), 0).astype(np.float32)


@storable("columns")
@dataclass(frozen=True)
class ColumnEncoder:
    numbers: Ranks
    levels: Vocabulary
    texts: dict[str, TfIdf]

    @classmethod
    def fit(cls, parsed: Parsed) -> Self:
        rows, none = len(parsed.filled), [np.empty(0, np.int64)]
        keys = np.concatenate([*none, *(keys for _, keys in parsed.categories)])
        # A gap is a level too.
        uses = (np.bincount(column.values % len(each), minlength=len(each)) for column, each in parsed.categories)
        sizes = np.concatenate([*none, *uses])
        levels = Vocabulary.fit(keys, sizes * (sizes < rows), min(_RARE_LEVEL, rows // 10))
        texts = {name: TfIdf.fit(found) for name, found in parsed.texts.items()}
        return cls(
            Ranks.fit(parsed.numbers), levels, {name: each for name, each in texts.items() if len(each.vocabulary.keys)}
        )

    def transform(self, parsed: Parsed) -> Encoded:
        texts = [
            each.transform(parsed.texts[name], Origin(name, parsed.of), parsed.few) for name, each in self.texts.items()
        ]
        return Encoded(
            self.numbers.transform(parsed.numbers, len(parsed.filled)), self._one_hot(parsed), texts, parsed.filled
        )

    def _one_hot(self, parsed: Parsed) -> Block:
        rows, width = len(parsed.filled), len(self.levels.keys)
        if not width:
            return Block.plain(np.empty((rows, 0), np.float32))
        found = self.levels.find(np.concatenate([keys for _, keys in parsed.categories]))
        at, first = np.empty((rows, len(parsed.categories)), np.int32), 0
        for k, (column, keys) in enumerate(parsed.categories):
            at[:, k] = found[first : (first := first + len(keys))].take(column.values)
        starts = np.arange(0, at.size + 1, at.shape[1])
        values = _sparse(np.ones(at.size, np.float32), at.ravel(), starts, width, parsed.few)
        names, of = [column.name for column, _ in parsed.categories], parsed.of
        return Block(values, once(lambda: [Origin(names[k], of) for k in self.levels.keys >> COLUMN_BIT]))


@storable("column_types")
@dataclass(frozen=True)
class ColumnTypes:
    """The columns that an encoder was fitted on. One that is absent later is all gaps."""

    types: dict[str, ColumnType]
    has_matrix: bool

    @classmethod
    def fit(cls, columns: Columns) -> Self:
        return cls({column.name: column.type for column in columns.named}, columns.matrix is not None)

    def parse(self, columns: Columns, rows: int, of: Whose = "node", few: bool = False) -> Parsed:
        given = {(column.name, column.type): column for column in columns.named}
        parsed = Parsed(of, np.zeros(rows, bool), [], [], {}, few)
        for name, type in self.types.items():
            column = given.get((name, type)) or _gaps(name, type, rows)
            np.logical_or(parsed.filled, filled := column.filled(), out=parsed.filled)
            if type == "category":
                parsed.categories.append((column, level_keys(column) + (len(parsed.categories) << COLUMN_BIT)))
            elif type == "text":
                found = parsed.texts[name] = (WordCounts.of_few if few else WordCounts.of)(column)
                found.counts.data = 1 + np.log(found.counts.data)
            else:
                parsed.numbers.extend(_numbers(column, filled, of))
        if self.has_matrix:
            parsed.texts["features"] = found = WordCounts.of_matrix(columns.matrix, rows)
            found.counts.data = np.sign(found.counts.data) * np.log1p(np.abs(found.counts.data))
            np.logical_or(parsed.filled, np.diff(found.counts.indptr) > 0, out=parsed.filled)
        return parsed


def phase(seconds: Any, cycle: str) -> Any:
    unit, length = CYCLES[cycle]
    return (seconds if unit == 1 else seconds // unit) % length


def _gaps(name: str, type: ColumnType, rows: int) -> Column:
    if type in ("number", "date"):
        return Column(name, type, np.full(rows, np.nan, np.float32))
    return Column(name, type, np.full(rows, NONE, np.int32), arrays.text_column([]))


def _numbers(column: Column, filled: Array, of: Whose) -> Iterator[Feature]:
    origin = Origin(column.name, of)
    yield Feature(f"value.{column.name}", origin, column.values)
    if column.type == "date":
        for cycle in CYCLES:
            yield Feature(f"{cycle}.{column.name}", origin, phase(column.values, cycle))
    yield Feature(f"filled.{column.name}", origin, filled.view(np.uint8))


def _sparse(values: Array, columns: Array, starts: Array, width: int, few: bool) -> Any:
    """Without the entries whose column is NONE."""
    kept = columns != NONE
    if few:
        return FewRows(row_of_each(starts)[kept], columns[kept], values[kept], (len(starts) - 1, width))
    from scipy import sparse

    starts = np.append(0, np.cumsum(kept))[starts].astype(np.int32)
    return sparse.csr_array((values[kept], columns[kept], starts), (len(starts) - 1, width))
