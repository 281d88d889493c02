"""Takes one job from its claim to its ending, in a pool process."""

import json
import logging
import math
import multiprocessing
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TypeVar

from relax_core.errors import InputError, LeaseLost, RelaxError, StoreError, StoreUnavailable
from relax_core.jobs.ledger import Ledger
from relax_core.jobs.records import Action, Claim, Claimed
from relax_core.knowledge import learning, upkeep
from relax_core.knowledge.learning import Change
from relax_core.knowledge.snapshot import Snapshot
from relax_core.model.result import ResultArrays
from relax_core.model.task import TaskArrays
from relax_core.opening import open_server
from relax_core.run import run
from relax_core.settings import Settings
from relax_core.stores.base import Part, Stored
from relax_core.stores.redis import RedisStore
from relax_core.stores.server import Server
from relax_worker.lease import Keeper, Lease
from relax_worker.recovery import process_name

T = TypeVar("T")
log = logging.getLogger("relax")

# How long a job may go on after SIGTERM. Docker waits 10 seconds before it kills.
GRACE_SECONDS = 5.0
# Going back to Celery for each message is much of a small job's time. After this long, other queues get a turn.
_FOLLOW_SECONDS = 0.1


class _Stopping(Exception):
    """The worker is shutting down, and the job in hand has had its time."""


class _PatientStore(RedisStore):
    """Waits out a Redis that is away or full, so that this costs the job no attempt."""

    def __init__(self, server: Server, check: Callable[[], None]) -> None:
        super().__init__(server)
        self._check = check
        self.claimed_head: Stored | None = None  # answers the job's first read

    def patiently(self, call: Callable[[], T]) -> T:
        pause = 0.0
        while True:
            try:
                return call()
            except StoreUnavailable as error:
                if not pause:
                    log.warning("waiting: %s", error)
                self._check()
                time.sleep(pause := min(2 * pause + 0.05, 1.0))

    def head(self, kb: str) -> Stored:
        stored, self.claimed_head = self.claimed_head, None
        return stored or self.patiently(partial(super().head, kb))

    def fetch(self, kb: str, wanted: Mapping[str, Sequence[int]]) -> list[bytes | None]:
        self._check()
        return self.patiently(partial(super().fetch, kb, wanted))

    def lease(self, kb: str, token: str) -> bool:
        return self.patiently(partial(super().lease, kb, token))

    def stage(self, kb: str, token: str, parts: Sequence[Part], force: bool) -> None:
        """With no waiting here: while it waits for room, a commit should hold none."""
        self._check()
        super().stage(kb, token, parts, force)


class Runner:
    """Made before the pool forks. Its connection and thread are made in the process that uses them."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._stop_at = multiprocessing.RawValue("d", math.inf)

    def stop_soon(self) -> None:
        self._stop_at.value = min(self._stop_at.value, time.time() + GRACE_SECONDS)

    @cached_property
    def _store(self) -> _PatientStore:
        return _PatientStore(open_server(self._settings), self._check)

    @cached_property
    def _ledger(self) -> Ledger:
        return Ledger(self._store.server)

    @cached_property
    def _keeper(self) -> Keeper:
        return Keeper(self._ledger)

    def run(self, name: str) -> None:
        """The job that a message names, then for a moment the next ones of its queue."""
        until, queue = time.monotonic() + _FOLLOW_SECONDS, None
        # If it stops before a claim, the sweep sends the message again.
        with suppress(_Stopping):
            while claimed := self._store.patiently(partial(self._ledger.claim, Claim.on(name), process_name(), queue)):
                self._run(claimed)
                if time.monotonic() > until or self._stop_at.value < math.inf:
                    return
                name, queue = "", claimed.queue

    def _run(self, claimed: Claimed) -> None:
        began, committed = time.perf_counter(), list[Snapshot]()
        self._keeper.lease = lease = Lease(claimed.claim)
        try:
            outcome = self._attempt(lease, claimed, committed)
        finally:
            self._keeper.lease = None
        took = time.perf_counter() - began
        log.info("job=%s waited=%.3fs took=%.3fs %s", claimed.claim.name, claimed.waited, took, outcome)
        for snapshot in committed:
            upkeep.after_commit(snapshot)

    def _attempt(self, lease: Lease, claimed: Claimed, committed: list[Snapshot]) -> str:
        claim, store = lease.claim, self._store

        def progress(done: int, most: int) -> None:
            lease.progress = f"sweep {done} of at most {most}"
            self._check()

        def commit(result: ResultArrays, change: Change | None) -> None:
            lease.progress, record = "committing", result.to_bytes()

            def complete() -> None:
                with self._ledger.completing(claim, record) as publish:
                    committed.append(learning.commit(change, publish)) if change else publish(None)

            store.patiently(complete)

        try:
            if claimed.payload is None:
                raise StoreError("its payload is missing from Redis. Submit it again.")
            task = TaskArrays.from_bytes(claimed.payload)
            store.claimed_head = claimed.head if task.kb else None
            run(task, store, replace=claimed.replace, progress=progress, commit=commit)
        except LeaseLost:
            return "state=lost (cancelled, or given to another worker)"
        except _Stopping:
            return f"state={self._end(claim, 'give back')} (given back)"
        except (SystemExit, KeyboardInterrupt):
            self._end(claim, "give back")
            raise
        except InputError as error:
            cause, fix, values = error.message
            state = self._end(claim, "refuse", cause, json.dumps([fix, values]))
            return f"state={state} (refused; see `relax status`)"
        except Exception as error:
            reason = str(error) if isinstance(error, RelaxError) else f"{type(error).__name__}: {error}"
            return f"state={self._end(claim, 'fail', reason)} reason={reason!r}"
        return f"state=done nodes={len(task.ids)} edges={len(task.edges)}"

    def _end(self, claim: Claim, action: Action, reason: str = "", fix: str = "") -> str:
        with suppress(_Stopping, LeaseLost):
            return self._store.patiently(lambda: self._ledger.hold(claim, action, reason, fix))
        return "lost"

    def _check(self) -> None:
        if (lease := self._keeper.lease) and lease.lost:
            raise LeaseLost
        if time.time() > self._stop_at.value:
            raise _Stopping
