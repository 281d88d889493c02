"""What knowledge bases need while nobody asks: joining what a dead server left in a journal, and training."""

import logging
import math
import time

from relax_core.errors import StoreUnavailable
from relax_core.jobs.ledger import Ledger
from relax_core.jobs.training import queue_if_due
from relax_core.joining import join_if_due
from relax_core.knowledge.stored.head import Head

_log = logging.getLogger("relax")
_ROUNDS_PER_LEASE = 4
_STEP_SECONDS = 0.05


class Upkeep:
    """Goes round all the knowledge bases of a store, a few at each step, so that it never keeps a job waiting long."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._lease = ledger, ledger.settings.lease_seconds
        self._left, self._began = list[str](), -math.inf
        self._unjoined: dict[str, tuple[int, float]] = {}  # the first such entry, and when it was first seen
        self._problems: dict[str, str] = {}

    def step(self) -> None:
        if not self._left and time.monotonic() - self._began > self._lease / _ROUNDS_PER_LEASE:
            self._left, self._began = self._ledger.store.names(), time.monotonic()
        until = time.monotonic() + _STEP_SECONDS
        while self._left and time.monotonic() < until:
            try:
                self._join(kb := self._left.pop())
                queue_if_due(self._ledger, kb)
            except StoreUnavailable:
                break
            except Exception as error:  # One that is damaged must not hold up the others.
                if self._problems.get(kb) != str(error):
                    _log.warning("the upkeep of %r failed: %s", kb, error)
                self._problems[kb] = str(error)

    def _join(self, kb: str) -> None:
        """A server that lives joins its entries within a lease."""
        stored, seen = self._ledger.store.head(kb), self._unjoined.pop(kb, None)
        if stored.journal < (first := Head.from_bytes(stored.head).joined + 1):
            return
        seen = seen if seen and seen[0] == first else (first, time.monotonic())
        if time.monotonic() - seen[1] < self._lease or not join_if_due(self._ledger.store, kb):
            self._unjoined[kb] = seen
