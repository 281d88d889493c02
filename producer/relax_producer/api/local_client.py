"""A queue in a SQLite store, whose jobs a thread of this process runs."""

import logging
import threading
from contextlib import closing, suppress

from relax_core.errors import InputError, LeaseLost, StoreError, StoreFull
from relax_core.jobs.failures import Failure
from relax_core.jobs.job import Claimed
from relax_core.jobs.lease import Keeper, Lease, process_name
from relax_core.jobs.local import LocalLedger
from relax_core.jobs.local_events import LocalFollower
from relax_core.jobs.overview import Overview, local_overview
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.upkeep import compaction
from relax_core.knowledge.writing import learning
from relax_core.knowledge.writing.learning import Change
from relax_core.opening import open_file
from relax_core.run import run
from relax_core.settings import Settings
from relax_core.stores.sqlite import SqliteStore
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays
from relax_producer.api.client import BaseClient

_log = logging.getLogger("relax")
# How often it looks for a job that nobody here submitted, such as one whose lease has run out.
_IDLE_SECONDS = 0.5
_STOP_SECONDS = 5


class LocalClient(BaseClient):
    """As `Client`, with no server. Jobs outlive the process, and go on when the store is next served."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self._own = settings, threading.local()
        self.store.names()  # A file that cannot be used is refused now.
        self._runner = _Runner(settings)
        self._runner.start()

    @property
    def store(self) -> SqliteStore:
        """A connection for each thread, so that no reader waits for a writer."""
        store: SqliteStore = getattr(self._own, "store", None) or open_file(self.settings)
        self._own.store = store
        return store

    @property
    def _ledger(self) -> LocalLedger:
        return LocalLedger(self.store, self.settings)

    def _queued(self) -> None:
        self._runner.woken.set()

    def overview(self) -> Overview:
        return local_overview(self._ledger, f"{process_name()} ({self.settings.queue})", self._runner.problem)

    def follower(self, after: str | None, group: str | None = None, consumer: str | None = None) -> LocalFollower:
        if group:
            raise InputError("consumer groups need Redis.")
        return LocalFollower(self.store.database, after)

    def close(self) -> None:
        self._runner.stop()
        self.store.close()


class _Runner(threading.Thread):
    def __init__(self, settings: Settings) -> None:
        super().__init__(name="jobs", daemon=True)
        self.woken, self.problem = threading.Event(), ""
        self._store, self._stopped = open_file(settings), False
        self._ledger = LocalLedger(self._store, settings)
        # With a connection of its own, since a job may keep this one for longer than a lease.
        self._beside = LocalLedger(open_file(settings), settings)
        self._keeper = Keeper(self._beside, settings)

    def run(self) -> None:
        with closing(self._store):
            while not self._stopped:
                self.woken.clear()
                try:
                    while not self._stopped and (claimed := self._ledger.claim_next(process_name())):
                        self._run(claimed)
                    self.problem = ""
                except Exception as error:  # Nothing else would start this thread again.
                    if self.problem != str(error):
                        _log.warning("jobs are waiting: %s", error, exc_info=not isinstance(error, StoreError))
                    self.problem = str(error)
                self.woken.wait(_IDLE_SECONDS)

    def stop(self) -> None:
        """Gives the job in hand back, which costs it no attempt."""
        self._stopped = True
        if lease := self._keeper.lease:
            lease.lost = True
            self._beside.hold(lease.claim, "give back")
        self.woken.set()
        self.join(_STOP_SECONDS)

    def _run(self, claimed: Claimed) -> None:
        self._keeper.lease = lease = Lease(claimed.claim)
        committed: list[Snapshot] = []

        def progress(done: int, most: int) -> None:
            lease.sweeping(done, most)
            if lease.lost:
                raise LeaseLost

        def commit(result: ResultArrays, change: Change | None) -> None:
            lease.progress = "committing"
            with self._ledger.completing(lease.claim, result.to_bytes()) as publish:
                committed.append(learning.commit(change, publish)) if change else publish(None)

        try:
            with suppress(LeaseLost):
                task = TaskArrays.from_bytes(claimed.payload or b"")
                run(task, self._store, replace=claimed.replace, progress=progress, commit=commit)
        except StoreFull:
            self._ledger.hold(lease.claim, "give back")
            raise
        except Exception as error:
            self._ledger.hold(lease.claim, *Failure.of(lease.claim, error))
        finally:
            self._keeper.lease = None
        for snapshot in committed:
            compaction.after_commit(snapshot)
