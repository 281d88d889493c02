"""The probability from which a row is flagged, and how that did on held-out rows."""

from dataclasses import dataclass
from math import sqrt

from relax_core.task.arrays import Array
from relax_core.task.storable import storable

_Z = 1.96
# The user is warned if the precision may well be so far under the one asked for, or is no surer than this either way.
_DOUBTFUL = 0.1


def wilson(p: float, n: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share of so many."""
    middle, half = p + _Z**2 / (2 * n), _Z * sqrt((p * (1 - p) + _Z**2 / (4 * n)) / n)
    return (middle - half) / (1 + _Z**2 / n), (middle + half) / (1 + _Z**2 / n)


@storable("threshold")
@dataclass(frozen=True)
class Threshold:
    label: str
    asked: float  # the precision
    probability: float | None  # None if none reaches it. The figures are then those of the one that comes nearest
    precision: float
    recall: float
    daily: float  # rows flagged in a day
    flagged: int  # of the held-out rows
    cases: int  # held-out rows that have the label

    def flags(self, probabilities: Array, labels: tuple[str, ...]) -> Array | None:
        """For each row, whether it reaches the threshold. None if there is none to reach."""
        return None if self.probability is None else probabilities[:, labels.index(self.label)] >= self.probability

    def interval(self) -> tuple[float, float]:
        """For the precision."""
        return wilson(self.precision, max(self.flagged, 1))

    def notes(self) -> list[str]:
        if self.probability is None:
            return self.warnings()
        daily = f"{self.daily:,.0f}" if self.daily >= 10 else f"{self.daily:.2g}"
        figures = (
            f"the threshold for {self.label!r} is {self.probability:.3g}. On held-out rows it has a precision of "
            f"{self.precision:.0%} and a recall of {self.recall:.0%}, and flags about {daily} a day."
        )
        return [figures, *self.warnings()]

    def warnings(self) -> list[str]:
        if self.probability is None:
            best = f"The best is {self.precision:.0%}, with a recall of {self.recall:.0%}."
            why = best if self.flagged else "Too few held-out rows have it."
            return [f"no threshold for {self.label!r} reaches a precision of {self.asked:.0%}. {why}"]
        least, most = self.interval()
        if least >= self.asked - _DOUBTFUL and most - least <= 2 * _DOUBTFUL:
            return []
        return [
            f"the threshold of {self.probability:.3g} rests on only {self.flagged:,} flagged rows, so its precision "
            f"may be anywhere from {least:.0%} to {most:.0%}."
        ]
