"""Lays out the charts of the quality page. Places are percentages, so text keeps its size at any width."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from relax_core.quality.report import Period, Quality

_MOST_NAMED = 3


class Point(NamedTuple):
    x: float
    y: float
    period: Period


class Line(NamedTuple):
    points: list[Point]
    steps: list[tuple[Point, Point]]  # None crosses a period that has no value


class Span(NamedTuple):
    x: float
    width: float


class Charts:
    def __init__(self, report: Quality) -> None:
        self._report, self._periods = report, report.periods
        self.slot = 100 / max(len(self._periods), 1)

    def line(self, field: str, top: float = 1) -> Line:
        values = [getattr(period, field) for period in self._periods]
        points = [
            None if value is None else Point(round((k + 0.5) * self.slot, 2), self.y(value / top), period)
            for k, (value, period) in enumerate(zip(values, self._periods, strict=True))
        ]
        return Line([each for each in points if each], [(a, b) for a, b in itertools.pairwise(points) if a and b])

    @staticmethod
    def y(share: float) -> float:
        return round(100 - 100 * share, 2)

    def top(self, field: str) -> int:
        return round_top(max(getattr(period, field) or 0 for period in self._periods))

    def waiting(self) -> list[Span]:
        return self._spans([period.status == "waiting" for period in self._periods])

    def fallen(self) -> list[Span]:
        fall = self._report.fall
        return self._spans(
            [
                bool(fall and fall.since <= each.start and not (fall.until and fall.until <= each.start))
                and each.status != "waiting"
                for each in self._periods
            ]
        )

    def takeovers(self) -> list[tuple[float, str]]:
        """Where each model but the first began to answer."""
        first, length = self._periods[0].start, self._report.period_seconds
        began = sorted((each.first, each.name) for each in self._report.models if each.first)
        return [(round((time - first).total_seconds() / length * self.slot, 2), name) for time, name in began[1:]]

    def ticks(self) -> list[tuple[float, str, str]]:
        """The place, anchor and text of each date on the axis."""
        count, form = len(self._periods), self._report.time_format
        ticks = [(0.0, "start", 0), (100.0, "end", count - 1), ((count // 2 + 0.5) * self.slot, "middle", count // 2)]
        shown = ticks[: 1 if count == 1 else 2 if count < 9 or "%H" in form else _MOST_NAMED]
        return [(round(x, 2), anchor, f"{self._periods[k].start:{form}}") for x, anchor, k in shown]

    def _spans(self, marked: Sequence[bool]) -> list[Span]:
        runs = (list(run) for is_in, run in itertools.groupby(range(len(marked)), marked.__getitem__) if is_in)
        return [Span(round(run[0] * self.slot, 2), round(len(run) * self.slot, 2)) for run in runs]


def round_top(most: int) -> int:
    """For an axis, whose half is a round number too.

    >>> round_top(0), round_top(7), round_top(130), round_top(2000)
    (2, 8, 200, 2000)
    """
    unit = 10 ** int(math.log10(max(most, 1)))
    return int(next(step * unit for step in (1, 2, 3, 4, 6, 8, 10) if step * unit >= most and step * unit % 2 == 0))
