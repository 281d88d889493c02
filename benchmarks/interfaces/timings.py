"""Taking turns, and the table of results."""

import statistics
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from checkout import Failed

Trial = Callable[[], float]  # runs a case once, and gives its seconds
_QUICK_SECONDS, _QUICK_ROUNDS = 0.3, 5


class Timing(NamedTuple):
    name: str
    here: list[float]
    other: list[float]
    against: str = ""
    error: str = ""

    @property
    def ratio(self) -> float:
        """0 if there is nothing to compare with."""
        return statistics.median(self.here) / statistics.median(self.other) if self.other else 0

    def __str__(self) -> str:
        if self.error:
            return f"FAILED {self.name}: {self.error}"
        other = f"{statistics.median(self.other):8.3f} {self.ratio:6.2f}" if self.other else ""
        return f"{statistics.median(self.here):8.3f} {self.here[0]:8.3f} {other:15} {self.against:8} {self.name}"


def in_turns(name: str, trials: dict[str, Trial], rounds: int) -> Timing:
    """The trial "here", beside the first of the others that can run the case. A quick case gets more rounds."""
    ours = (others := dict(trials)).pop("here")
    try:
        here, other, against = [ours()], [], ""
        for each, trial in others.items():
            with suppress(Failed):  # An earlier version may lack the feature.
                other, against = [trial()], each
                break
        while len(here) < rounds or (len(here) < _QUICK_ROUNDS and sum(here) < _QUICK_SECONDS):
            here.append(ours())
            if against:
                other.append(others[against]())
        found = Timing(name, here, other, against)
    except Failed as error:
        found = Timing(name, [], [], error=str(error))
    print(found, file=sys.stderr, flush=True)
    return found


def table(timings: Sequence[Timing]) -> str:
    """Failures, then the worst ratio first, then the slowest first of those that have none."""
    order = sorted(timings, key=lambda each: (not each.error, -each.ratio, -statistics.median(each.here or [0])))
    return "\n".join([f"{'seconds':>8} {'first':>8} {'other':>8} {'ratio':>6} {'against':8} case", *map(str, order)])
