"""Tells a busy pool process from a hung one. Each sends heartbeats through Redis while it makes progress."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from relax_core.errors import StoreError
from relax_core.jobs.lease import process_name
from relax_core.jobs.redis import RedisLedger

_HEARTBEATS_PER_LEASE = 4
# More processor time than the threads that renew leases use between two heartbeats: in seconds, and as a share.
_IDLE_SECONDS, _IDLE_SHARE = 0.02, 0.005


def start_heartbeat(ledger: RedisLedger, steps: Callable[[], int]) -> None:
    """Progress is a step of its job, or use of the processor, as in one long step."""
    pause = ledger.settings.lease_seconds / _HEARTBEATS_PER_LEASE

    def beat() -> None:
        while True:
            taken, used = steps(), time.process_time()
            time.sleep(pause)
            if steps() != taken or time.process_time() - used > max(_IDLE_SECONDS, _IDLE_SHARE * pause):
                with suppress(StoreError):
                    ledger.probe(process_name(), answer="moving")

    threading.Thread(target=beat, name="heartbeat", daemon=True).start()


class Watchdog:
    def __init__(self, ledger: RedisLedger) -> None:
        self._ledger, self._lease = ledger, ledger.settings.lease_seconds
        self._heard: dict[tuple[int, str], float] = {}
        self.hung: list[int] = []  # the processes that have been busy, and sent no heartbeat, for a whole lease

    def listen(self, busy: dict[int, str]) -> None:
        """`busy` has the id of each busy process's message."""
        now = time.monotonic()
        self._heard = {held: self._heard.get(held, now) for held in busy.items()}
        for (pid, message), heard in self._heard.items():
            if heard < now and self._ledger.probe(process_name(pid)):
                self._heard[pid, message] = now
        self.hung = [pid for (pid, _), heard in self._heard.items() if now - heard > self._lease]

    def reset(self) -> None:
        """For when Redis has been away, so that no heartbeat could come."""
        self._heard = {}
