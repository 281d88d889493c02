"""Which statistics are read from a tally."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from relax_core.features.histories.definition import Source, Statistic, Summed
from relax_core.task.arrays import Array

HALF_LIVES = 4
_FEW_LABELS, _FEW_SLOTS = 5, 40  # With more, each has fewer statistics, so that learning stays quick.


class Wanted(NamedTuple):
    statistic: Statistic
    half_life: int
    slot: int = 0
    base: int = 0
    constant: float = 0.0
    column: str | None = None
    level: int | None = None
    label: str | None = None


def of_labels(labels: Sequence[str], base_rates: Array) -> Iterator[Wanted]:
    yield from (Wanted("count", h) for h in range(HALF_LIVES))
    for k, (label, rate) in enumerate(zip(labels, base_rates.tolist(), strict=True)):
        wanted: list[tuple[Statistic, int]]
        if len(labels) > _FEW_LABELS:
            wanted = [("shrunk", HALF_LIVES - 1), ("mean", 0)]
        else:
            wanted = [("label_age", 0), ("label_age", HALF_LIVES - 2)]
            if len(labels) != 2 or k == base_rates.argmin():  # Of two, one's share gives the other's.
                wanted += [(name, h) for name in ("shrunk", "mean", "count") for h in range(HALF_LIVES)]
        yield from (Wanted(statistic, h, 1 + k, 0, rate, label=label) for statistic, h in wanted)


def of_rows(source: Source, own: bool) -> Iterator[Wanted]:
    """`own` says that these are the rows themselves, whose numbers can be held against their history."""
    last = HALF_LIVES if source.dated else 0
    yield from (Wanted("count", h) for h in range(last or 1))
    if source.dated:
        yield from (Wanted("recency", last), Wanted("tenure", last + 1))
    start, extreme, few = 1, 1, source.slots <= _FEW_SLOTS
    for column in source.columns:
        for statistic, h in _of_dated(column, own, few) if source.dated else _of_undated(column):
            yield Wanted(statistic, h, start + 1, start, column.centre, column.name)
        if column.type == "number":
            yield Wanted("highest", last + 1, extreme, column=column.name)
            yield Wanted("lowest", last + 1, extreme + 1, column=column.name)
            extreme += 2
        for slot, level in enumerate(column.levels, start + column.first_level):
            for h in (1, last - 1, last) if source.dated and few else (max(last - 1, 0),):
                yield Wanted("mean", h, slot, start, column=column.name, level=level)
        start += column.width


def _of_undated(column: Summed) -> list[tuple[Statistic, int]]:
    if column.type == "number":
        return [("mean", 0), ("sum", 0), ("spread", 0)]
    return [] if column.type == "category" else [("age" if column.type == "date" else "mean", 0)]


def _of_dated(column: Summed, own: bool, few: bool) -> list[tuple[Statistic, int]]:
    if column.type == "category":
        return []
    slowest, last = HALF_LIVES - 1, HALF_LIVES
    lives = range(last + 1) if few else (1, slowest, last)
    wanted: list[tuple[Statistic, int]] = [("mean", h) for h in lives]
    if column.type == "number":
        wanted += [("spread", slowest), ("sum", 1)]
        if own:
            wanted += [("ratio", h) for h in (lives if few else (slowest,))]
        if few:
            wanted += [("trend", 0), ("trend", 1)]
        if few and own:
            wanted += [("deviation", slowest), ("spread", 0), ("spread", 1), ("spread", 2)]
    return wanted
