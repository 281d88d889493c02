"""Requests come before a join in the same process.

Each kernel lets go of the interpreter. A join would take it at any of the hundred in a request, and then keep it.
"""

import threading
import time

_LONGEST_WAIT = 0.005  # seconds
_answering = threading.Lock()


class Answering:
    """Around a request's computing. It waits for nothing."""

    def __enter__(self) -> None:
        self._is_first = _answering.acquire(blocking=False)

    def __exit__(self, *_: object) -> None:
        if self._is_first:
            _answering.release()


def give_way() -> None:
    """Between a join's steps."""
    time.sleep(0)
    if _answering.acquire(timeout=_LONGEST_WAIT):
        _answering.release()
