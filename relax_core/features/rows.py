"""Timed rows as learners' inputs: their own columns, their time of day and weekday, and their entities' histories."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from relax_core.features.columns import TEXT_LENGTH, ColumnEncoder, ColumnTypes, Parsed
from relax_core.features.feature import Block, Feature, Origin
from relax_core.features.ranks import Ranks
from relax_core.features.reduction import Svd
from relax_core.task.arrays import Array, doubled_ranks
from relax_core.task.columns import Columns
from relax_core.task.storable import storable

_DAY = 86_400
_TIME = Origin("time")
# A cycle is learned once it has been seen twice. Before that, it would only tell the date.
_CYCLES = {"time_of_day": (1, _DAY), "weekday": (_DAY, 7)}
_DENSE_LEVELS, _TEXT_WIDTH = 64, 24
# A number whose ranks follow those of the time so closely is a clock or a counter.
_LIKE_TIME = 0.98
_BELOW = 0.5  # how far a gap is under the lowest score
_SAMPLE = 4000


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

    @classmethod
    def fit(cls, rows: RawRows) -> Self:
        types, span = ColumnTypes.fit(rows.columns), np.ptp(rows.time) / 1000
        parsed = types.parse(rows.columns, len(rows.time))
        terms = ColumnEncoder.fit(words := parsed._replace(numbers=[]))
        texts = tuple(Svd.fit(text, _TEXT_WIDTH, TEXT_LENGTH) for text in terms.transform(words).texts)
        cycles = tuple(name for name, (unit, length) in _CYCLES.items() if span >= 2 * unit * length)
        values = _numbers(rows, types, parsed, cycles).values.T
        some = np.argsort(rows.time, kind="stable")[:: 1 + len(rows.time) // _SAMPLE]
        ranks = Ranks.fit([Feature(str(k), None, each) for k, each in enumerate(values) if not _is_clock(each[some])])
        kept = np.array(ranks.ids, np.intp)
        patterns = {each.tobytes(): k for k, each in enumerate(np.isnan(values[:, some][kept])) if each.any()}
        return cls(types, terms, texts, cycles, kept, ranks, np.array(list(patterns.values()), np.intp))

    def transform(self, rows: RawRows) -> RowInputs:
        parsed = self.types.parse(rows.columns, len(rows.time))
        numbers = _numbers(rows, self.types, parsed, self.cycles).columns(self.kept)
        scores, missing = self.ranks.scores_of(numbers.values.T), np.isnan(numbers.values)
        below = (self.ranks.scores[self.ranks.start[:-1]] - _BELOW).astype(np.float32)
        dense, sparse = [], [Block.plain(scores[:, :0])]
        if len(self.terms.levels.keys) or self.texts:
            _, levels, texts, _ = self.terms.transform(parsed._replace(numbers=[]))
            dense = [levels.dense() if levels.width <= _DENSE_LEVELS else levels.first(_DENSE_LEVELS).dense()]
            dense += map(Svd.transform, self.texts, texts)
            sparse += [levels, *texts] if levels.width > _DENSE_LEVELS else texts
        gaps = numbers._replace(values=missing).columns(self.gaps)
        return RowInputs(
            Block.side_by_side([numbers._replace(values=np.where(missing, below, scores)), *dense]),
            Block.side_by_side([numbers._replace(values=scores), gaps, *dense]),
            Block.side_by_side(sparse),
        )


def _numbers(rows: RawRows, types: ColumnTypes, parsed: Parsed, cycles: Sequence[str]) -> Block:
    """A date counts by how long before its row it is, since later rows will have dates that no example had."""
    seconds, own = rows.time / 1000, []
    for id, origin, values in parsed.numbers:
        is_date = origin and types.types[origin.column] == "date" and id.startswith("value.")
        own.append(Feature(id, origin, seconds - values if is_date else values))
    own += [Feature(name, _TIME, seconds // _CYCLES[name][0] % _CYCLES[name][1]) for name in cycles]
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
