"""Timed rows as learners' inputs: their own columns, their time of day and weekday, and their entities' histories."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from relax_core.compiled import kernel
from relax_core.features.columns import CYCLES, TEXT_LENGTH, ColumnEncoder, ColumnTypes, Parsed, phase
from relax_core.features.feature import Block, Feature, Origin
from relax_core.features.ranks import Ranks, rank_score
from relax_core.features.reduction import Svd
from relax_core.task.arrays import Array, doubled_ranks
from relax_core.task.columns import Columns
from relax_core.task.storable import storable

_TIME = Origin("time")
DENSE_LEVELS, _TEXT_WIDTH = 64, 24
# A number whose ranks follow those of the time so closely is a clock or a counter.
_LIKE_TIME = 0.98
_BELOW = 0.5  # how far a gap is under the lowest score
_SAMPLE = 4000
_ROWS_AT_ONCE = 64
_NO_ROWS = np.empty(0, np.intp)


class RawRows(NamedTuple):
    columns: Columns
    time: Array  # (rows,) milliseconds
    histories: Block  # with NaN for a gap


class RowInputs(NamedTuple):
    """Some rows, in the form that suits each kind of learner."""

    ordered: Block  # dense, for trees: a gap is below every value
    centred: Block  # dense, for a regression: a gap is 0, and has an input of its own
    terms: Block  # sparse: words, and all levels if some are too rare for the dense forms


@storable("row_encoder")
@dataclass(frozen=True)
class RowEncoder:
    types: ColumnTypes
    terms: ColumnEncoder  # of the categories and texts
    texts: tuple[Svd, ...]
    cycles: tuple[str, ...]
    kept: Array  # positions among the own numbers and the histories
    ranks: Ranks  # of those
    gaps: Array  # positions among the kept: one for each set of numbers that are missing together

    def __post_init__(self) -> None:
        """The kernel checks no index, and a model may come from an import."""
        fits = self.kept.shape == (len(self.ranks.ids),) and (self.kept >= 0).all()
        if not (fits and ((self.gaps >= 0) & (self.gaps < len(self.kept))).all()):
            raise ValueError("the positions do not fit the ranks")

    @classmethod
    def fit(cls, rows: RawRows) -> Self:
        types, span = ColumnTypes.fit(rows.columns), np.ptp(rows.time) / 1000
        parsed = types.parse(rows.columns, len(rows.time))
        terms = ColumnEncoder.fit(words := parsed._replace(numbers=[]))
        texts = tuple(Svd.fit(text, _TEXT_WIDTH, TEXT_LENGTH) for text in terms.transform(words).texts)
        # A cycle is learned once it has been seen twice. Before that, it would only tell the date.
        cycles = tuple(name for name, (unit, length) in CYCLES.items() if span >= 2 * unit * length)
        values = _numbers(rows, types, parsed, cycles).values.T
        some = np.argsort(rows.time, kind="stable")[:: 1 + len(rows.time) // _SAMPLE]
        ranks = Ranks.fit([Feature(str(k), None, each) for k, each in enumerate(values) if not _is_clock(each[some])])
        kept = np.array(ranks.ids, np.intp)
        patterns = {each.tobytes(): k for k, each in enumerate(np.isnan(values[:, some][kept])) if each.any()}
        return cls(types, terms, texts, cycles, kept, ranks, np.array(list(patterns.values()), np.intp))

    def transform(self, rows: RawRows) -> RowInputs:
        parsed = self.types.parse(rows.columns, count := len(rows.time))
        numbers = _numbers(rows, self.types, parsed, self.cycles)
        dense, sparse = ([Block.plain(np.empty((count, 0), np.float32))] for _ in range(2))
        if len(self.terms.levels.keys) or self.texts:
            _, levels, texts, _ = self.terms.transform(parsed._replace(numbers=[]))
            dense += [levels.first(DENSE_LEVELS).dense(), *map(Svd.transform, self.texts, texts)]
            sparse += [levels, *texts] if levels.width > DENSE_LEVELS else texts
        rest = Block.side_by_side(dense)
        ordered, centred = self.dense(*(np.require(each.values, np.float32, ("C", "W")) for each in (numbers, rest)))
        # Without their rows, which the origins would keep alive.
        kept, rest = numbers.rows(_NO_ROWS).columns(self.kept), rest.rows(_NO_ROWS)
        return RowInputs(
            Block(ordered, Block.side_by_side([kept, rest]).origins),
            Block(centred, Block.side_by_side([kept, kept.columns(self.gaps), rest]).origins),
            Block.side_by_side(sparse),
        )

    def dense(self, numbers: Array, rest: Array) -> tuple[Array, Array]:
        """The ordered and the centred form, from the own numbers and histories, and the dense levels and texts."""
        if numbers.shape[1] < self._fewest_numbers or len(numbers) != len(rest):
            raise ValueError(f"the encoder takes {self._fewest_numbers} numbers or more, not {numbers.shape[1]}")
        ranks = self.ranks
        return _dense(numbers, rest, self.kept, self.gaps, ranks.start, ranks.knots, ranks.scores)

    @cached_property
    def _fewest_numbers(self) -> int:
        return int(self.kept.max(initial=-1)) + 1


@kernel
def _dense(
    numbers: Array, rest: Array, kept: Array, gaps: Array, start: Array, knots: Array, scores: Array
) -> tuple[Array, Array]:
    ordered = np.empty((len(numbers), len(kept) + rest.shape[1]), np.float32)
    centred = np.empty((len(numbers), len(kept) + len(gaps) + rest.shape[1]), np.float32)
    # One feature at a time over a block of rows, so that both stay in the cache.
    for first in range(0, len(numbers), _ROWS_AT_ONCE):
        rows = range(first, min(first + _ROWS_AT_ONCE, len(numbers)))
        for k in range(len(kept)):
            for row in rows:
                value = numbers[row, kept[k]]
                if np.isnan(value):
                    ordered[row, k] = scores[start[k]] - _BELOW
                    centred[row, k] = 0
                else:
                    ordered[row, k] = centred[row, k] = rank_score(value, k, start, knots, scores)
        for row in rows:
            for k in range(len(gaps)):
                centred[row, len(kept) + k] = np.isnan(numbers[row, kept[gaps[k]]])
            for k in range(rest.shape[1]):
                ordered[row, len(kept) + k] = centred[row, len(kept) + len(gaps) + k] = rest[row, k]
    return ordered, centred


def _numbers(rows: RawRows, types: ColumnTypes, parsed: Parsed, cycles: Sequence[str]) -> Block:
    """A date counts by how long before its row it is, since later rows will have dates that no example had."""
    seconds, own = rows.time / 1000, []
    for id, origin, values in parsed.numbers:
        is_date = origin and types.types[origin.column] == "date" and id.startswith("value.")
        own.append(Feature(id, origin, seconds - values if is_date else values))
    own += [Feature(name, _TIME, phase(np.floor(seconds), name)) for name in cycles]
    values = np.array([each.values for each in own], np.float32).reshape(len(own), len(seconds)).T
    return Block.side_by_side([Block(values, lambda: [each.origin for each in own]), rows.histories])


def _is_clock(in_order: Array) -> bool:
    """Whether values in the order of their rows' times only rise or only fall, or nearly so."""
    values = in_order[~np.isnan(in_order)]
    if 2 * len(values) < len(in_order) or (values == values[0]).all():
        return False
    if (values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all():
        return True
    ordered = np.sort(values)
    ranks = doubled_ranks(ordered, values)
    return bool(abs(np.corrcoef(ranks, np.arange(len(values)))[0, 1]) > _LIKE_TIME)
