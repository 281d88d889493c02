"""The one way to wait for something: pauses that grow, up to a deadline."""

import math
import random
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")
_FIRST, _GROWTH, _LONGEST = 0.001, 1.4, 0.25


def pauses(seconds: float | None) -> Iterator[float]:
    """How long to sleep before each try: nothing at first, then longer, until the time is up. None is for ever."""
    deadline, pause = time.monotonic() + (math.inf if seconds is None else seconds), _FIRST
    yield 0.0
    while (left := deadline - time.monotonic()) > 0:
        yield min(pause * random.uniform(0.5, 1), left)  # Those who failed together should not try together.
        pause = min(_GROWTH * pause, _LONGEST)


def retried(
    call: Callable[[], T],
    passes: Callable[[Exception], bool],
    seconds: float | None = None,
    waiting: Callable[[Exception], None] = lambda error: None,
) -> T:
    """Call again after each error that `passes`, for so long after the first. `waiting` may raise, to give up."""
    waits = None
    while True:
        try:
            return call()
        except Exception as error:
            waits = waits or pauses(seconds)
            if not passes(error) or (pause := next(waits, None)) is None or seconds == 0:
                raise
            waiting(error)
            time.sleep(pause)
