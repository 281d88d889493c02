"""A queue in a SQLite store, whose jobs a thread of this process runs. Training gets a process of its own."""

import logging
import threading
from contextlib import closing

from relax_core.errors import StoreError
from relax_core.jobs.job import Overview
from relax_core.jobs.lease import process_name
from relax_core.jobs.ledger import Claimed
from relax_core.jobs.runner import Runner
from relax_core.jobs.sqlite import SqliteLedger
from relax_core.opening import open_file
from relax_core.settings import Settings
from relax_core.stores.keys import job_parts
from relax_core.task.task import TRAINING
from relax_core.working.queued import QueuedWork
from relax_core.working.upkeep import Upkeep
from relax_producer.api.client import BaseClient
from relax_producer.api.job_process import run_apart

_log = logging.getLogger("relax")
# How often it polls for a job that nobody here submitted, such as one whose lease has run out.
_POLL_SECONDS = 0.5
_STOP_SECONDS = 5


class LocalClient(BaseClient):
    """As `Client`, with no server. Jobs outlive the process, and go on when the store is next served."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._per_thread = threading.local()
        self.store.names()  # A file that cannot be used is refused now.
        self._woken, self._problem = threading.Event(), ""
        # Leases need a connection of their own, since a job may hold its own for longer than a lease.
        self._runner = Runner(ledger := self._connect(), renewing=self._connect())
        self._thread = threading.Thread(target=self._work, args=(ledger,), name="jobs", daemon=True)
        self._thread.start()

    @property
    def ledger(self) -> SqliteLedger:
        """A connection for each thread, so that no reader waits for a writer."""
        ledger: SqliteLedger = getattr(self._per_thread, "ledger", None) or self._connect()
        self._per_thread.ledger = ledger
        return ledger

    def overview(self) -> Overview:
        worker, problem = f"{process_name()} ({self.settings.queue})", self._runner.waiting_for or self._problem
        own = {"workers": [worker], "unfit": {worker: problem} if problem else {}}
        return super().overview().model_copy(update=own)

    def close(self) -> None:
        self._runner.stop_now()
        self._woken.set()
        self._thread.join(_STOP_SECONDS)
        super().close()

    def _queued(self) -> None:
        self._woken.set()

    def _connect(self) -> SqliteLedger:
        return SqliteLedger(open_file(self.settings), self.settings)

    def _run(self, ledger: SqliteLedger, work: QueuedWork, claimed: Claimed) -> None:
        if job_parts(claimed.claim.name)[1] == TRAINING:
            run_apart(ledger, claimed, lambda: self._runner.is_stopping)
        else:
            self._runner.run(claimed, work)

    def _work(self, ledger: SqliteLedger) -> None:
        work, upkeep = QueuedWork(ledger.store), Upkeep(ledger)
        with closing(ledger.store):
            while not self._runner.is_stopping:
                try:
                    upkeep.step()
                    while claimed := self._runner.claim(self.settings.queue):
                        self._run(ledger, work, claimed)
                        upkeep.step()
                    self._problem = ""
                except Exception as error:  # Nothing else would start this thread again.
                    if self._problem != str(error):
                        _log.warning("jobs are waiting: %s", error, exc_info=not isinstance(error, StoreError))
                    self._problem = str(error)
                self._woken.wait(_POLL_SECONDS)
                self._woken.clear()
