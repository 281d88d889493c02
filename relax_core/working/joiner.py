"""Joins in a process of its own, where a long one cannot keep the interpreter from requests."""

import json
import sys
from contextlib import closing, suppress

from relax_core.errors import RelaxError
from relax_core.helper_process import HelperProcess, answer, begin
from relax_core.joining import join_if_due
from relax_core.opening import open_store
from relax_core.settings import Settings


class Joiner:
    def __init__(self, settings: Settings) -> None:
        self._process = HelperProcess(__name__, settings)
        self._process.receive()  # It has started.

    def join_if_due(self, kb: str) -> bool | None:
        """None if that failed, or the process has gone."""
        self._process.send(kb)
        joined: bool | None = self._process.receive()
        return joined

    def close(self) -> None:
        """A join is one swap, so it may be cut off anywhere."""
        self._process.close()


def _main() -> None:
    settings, _ = begin(listening=True)
    with closing(open_store(settings)) as store, suppress(BrokenPipeError):
        answer(True)
        for kb in map(json.loads, sys.stdin):
            joined = None
            with suppress(RelaxError):
                joined = join_if_due(store, kb)
            answer(joined)


if __name__ == "__main__":
    _main()
