"""Renews a running job's lease from a thread, and enforces its time limit."""

import logging
import os
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from relax_core.errors import StoreError
from relax_core.jobs.ledger import Claim, Claimed, Ledger

log = logging.getLogger("relax")
_RENEWALS_PER_LEASE = 15
_HELD_SECONDS = 0.1


def process_name(pid: int | None = None) -> str:
    """How the ledger names this process, or another here. A worker's health check reads the host from it."""
    return f"{socket.gethostname()}:{pid or os.getpid()}"


@dataclass
class Lease:
    claim: Claim
    progress: str = "recalling"
    lost: bool = False
    waiting: bool = False  # for the store, which does not count towards the time limit
    worked: float = 0.0  # seconds


class Renewer:
    """One thread for a process's whole life, since a thread for each job would slow small jobs."""

    def __init__(self, ledger: Ledger) -> None:
        self.lease: Lease | None = None
        self.ledger, self._settings = ledger, ledger.settings
        self._held: Claimed | None = None
        self._held_until, self._turn = 0.0, threading.Lock()
        threading.Thread(target=self._run, name="lease", daemon=True).start()

    def hold(self, claimed: Claimed) -> None:
        """A job that is claimed and not yet begun. It is given back if slow work, such as a merge, keeps it waiting."""
        self._held_until, self._held = time.monotonic() + _HELD_SECONDS, claimed

    def take_held(self) -> Claimed | None:
        with self._turn:
            claimed, self._held = self._held, None
        return claimed

    def give_back_held(self, overdue_only: bool = False) -> None:
        with self._turn, suppress(StoreError):
            if self._held and not (overdue_only and time.monotonic() < self._held_until):
                self.ledger.update(self._held.claim, "give back")
                self._held = None

    def _run(self) -> None:
        pause = self._settings.lease_seconds / _RENEWALS_PER_LEASE
        while True:
            time.sleep(pause)
            self.give_back_held(overdue_only=True)
            if lease := self.lease:
                lease.worked += pause * (not lease.waiting)
                with suppress(StoreError):  # The sweep allows for Redis having been away.
                    self._renew(lease)

    def _renew(self, lease: Lease) -> None:
        limit = self._settings.time_limit_seconds
        if lease.worked > limit + self._settings.lease_seconds and lease.lost and self.lease is lease:
            # A job is interrupted only between steps, and none has come. In a worker, Celery starts another process.
            log.error("job=%s does not stop, so its process ends", lease.claim.name)
            os._exit(1)
        if lease.worked > limit:
            reason = f"it ran for more than the limit of {limit:g} s (RELAX_TIME_LIMIT_SECONDS)"
            self.ledger.update(lease.claim, "fail", reason)
        lease.lost = self.ledger.update(lease.claim, "renew", lease.progress) == "lost"
