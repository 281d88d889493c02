"""Tells a busy pool process from a hung one. Each says through Redis that it is moving, and the worker listens."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from relax_core.errors import StoreError
from relax_core.jobs.lease import process_name
from relax_core.jobs.ledger import Ledger

_PULSES_PER_LEASE = 4
# More processor time than the threads that renew leases use between two pulses: in seconds, and as a share.
_IDLE_SECONDS, _IDLE_SHARE = 0.02, 0.005


def start_pulse(ledger: Ledger, steps: Callable[[], int]) -> None:
    """A process moves if its job has taken a step, or if it has used the processor, as one long step does."""
    pause = ledger.server.settings.lease_seconds / _PULSES_PER_LEASE

    def beat() -> None:
        while True:
            taken, used = steps(), time.process_time()
            time.sleep(pause)
            if steps() != taken or time.process_time() - used > max(_IDLE_SECONDS, _IDLE_SHARE * pause):
                with suppress(StoreError):
                    ledger.probe(process_name(), answer="moving")

    threading.Thread(target=beat, name="pulse", daemon=True).start()


class Pulses:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._lease = ledger, ledger.server.settings.lease_seconds
        self._heard: dict[tuple[int, str], float] = {}
        self.hung: list[int] = []  # the processes that have had a message in hand, and no pulse, for a whole lease

    def listen(self, busy: dict[int, str]) -> None:
        """`busy` has the id of each busy process's message."""
        now = time.monotonic()
        self._heard = {held: self._heard.get(held, now) for held in busy.items()}
        for (pid, message), heard in self._heard.items():
            if heard < now and self._ledger.probe(process_name(pid)):
                self._heard[pid, message] = now
        self.hung = [pid for (pid, _), heard in self._heard.items() if now - heard > self._lease]

    def start_over(self) -> None:
        """For when Redis has been away, so that no pulse could come."""
        self._heard = {}
