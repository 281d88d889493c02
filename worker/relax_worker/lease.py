"""Keeps the lease of the job in hand, from a thread, while the solver runs."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from relax_core.errors import StoreError
from relax_core.jobs.ledger import Ledger
from relax_core.jobs.records import Claim

_RENEWALS_PER_LEASE = 15


@dataclass
class Lease:
    claim: Claim
    progress: str = "recalling"
    lost: bool = False


class Keeper:
    """One thread for a process's whole life, since a thread for each job would slow small jobs."""

    def __init__(self, ledger: Ledger) -> None:
        self.lease: Lease | None = None
        threading.Thread(target=self._renew, args=(ledger,), name="lease", daemon=True).start()

    def _renew(self, ledger: Ledger) -> None:
        while True:
            time.sleep(ledger.server.settings.lease_seconds / _RENEWALS_PER_LEASE)
            if lease := self.lease:
                with suppress(StoreError):  # The sweep allows for Redis having been away.
                    lease.lost = ledger.hold(lease.claim, "renew", lease.progress) == "lost"
