"""Takes one job from its claim to its ending, in a pool process."""

import logging
import math
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from relax_core.errors import LeaseLost, StoreError, StoreFull, StoreUnavailable
from relax_core.ingest.attributes import from_json
from relax_core.jobs.failures import Failure
from relax_core.jobs.job import Action, Claim, Claimed
from relax_core.jobs.lease import Keeper, Lease, process_name
from relax_core.jobs.ledger import Ledger
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.upkeep import compaction
from relax_core.knowledge.writing import learning
from relax_core.knowledge.writing.learning import Change
from relax_core.opening import open_server
from relax_core.retrying import retried
from relax_core.run import run
from relax_core.settings import Settings
from relax_core.stores.base import Part, Stored
from relax_core.stores.redis import RedisStore
from relax_core.stores.server import Server
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays
from relax_worker.pulse import start_pulse
from relax_worker.recovery import FIT

T = TypeVar("T")
log = logging.getLogger("relax")

# How long a job may go on after SIGTERM. Docker waits 10 seconds before it kills.
GRACE_SECONDS = 5.0
# Going back to Celery for each message is much of a small job's time. After this long, other queues get a turn.
_FOLLOW_SECONDS = 0.1
_PROBE = {"nodes": [{"id": "a", "label": "A"}, {"id": "b", "label": "B"}], "edges": [{"source": "a", "target": "x"}]}


class _Stopping(Exception):
    """The worker is shutting down, and the job in hand has had its time."""


class _PatientStore(RedisStore):
    """Waits out a Redis that is away or full, so that this costs the job no attempt."""

    def __init__(self, server: Server, check: Callable[[], None], waiting: Callable[[Exception | None], None]) -> None:
        super().__init__(server)
        self._check, self._waiting = check, waiting
        self.claimed_head: Stored | None = None  # answers the job's first read

    def patiently(self, call: Callable[[], T]) -> T:
        try:
            return retried(call, lambda error: isinstance(error, StoreUnavailable), None, self._waiting)
        finally:
            self._waiting(None)

    def acknowledge(self) -> None:
        """The job's own ending does that."""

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
    """Made in the pool process that uses it, since neither its connection nor its thread could cross a fork."""

    def __init__(self, settings: Settings) -> None:
        self._store = _PatientStore(open_server(settings), self._check, self._waiting)
        self._ledger = Ledger(self._store.server)
        self._keeper, self._stop_at, self._said = Keeper(self._ledger, settings), math.inf, False
        self._steps = 0

    def start_pulse(self) -> None:
        start_pulse(self._ledger, lambda: self._steps)

    def stop_soon(self) -> None:
        self._stop_at = min(self._stop_at, time.time() + GRACE_SECONDS)

    def run(self, queue: str) -> None:
        """The queue's next job, and for a moment those after it."""
        until, unasked = time.monotonic() + _FOLLOW_SECONDS, False
        # If it stops before a claim, the sweep sends a message again.
        with suppress(_Stopping):
            while self._stop_at == math.inf and time.monotonic() < until:
                claim = partial(self._ledger.claim, uuid.uuid4().hex, process_name(), queue, unasked)
                if not (claimed := self._store.patiently(claim)):
                    return
                self._run(claimed)
                unasked = True

    def probe(self, queue: str) -> None:
        """Solve a task of three nodes, and tell the worker how that went."""
        try:
            run(from_json(_PROBE), self._store)
            answer = FIT
        except Exception as error:
            log.exception("the solver does not work")
            answer = f"the solver does not work ({type(error).__name__}: {error})"
        with suppress(StoreError):  # The worker then finds that no answer comes.
            self._ledger.probe(queue, answer=answer)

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
            compaction.after_commit(snapshot)

    def _attempt(self, lease: Lease, claimed: Claimed, committed: list[Snapshot]) -> str:
        claim, store = lease.claim, self._store

        def progress(done: int, most: int) -> None:
            lease.sweeping(done, most)
            self._check()

        def commit(result: ResultArrays, change: Change | None) -> None:
            lease.progress, record = "committing", result.to_bytes()

            def complete() -> None:
                try:
                    with self._ledger.completing(claim, record) as publish:
                        committed.append(learning.commit(change, publish)) if change else publish(None)
                except StoreFull:
                    self._ledger.check_room(task, len(claimed.payload or b""))  # The limit may have been lowered.
                    raise

            store.patiently(complete)

        try:
            if claimed.payload is None:
                raise StoreError("its payload is missing from Redis. Submit it again.")
            task = TaskArrays.from_bytes(claimed.payload)
            store.claimed_head = claimed.head if task.kb else None
            run(task, store, replace=claimed.replace, progress=progress, commit=commit)
        except LeaseLost:
            return "state=lost (cancelled, given to another worker, or done with Redis's answer lost)"
        except _Stopping:
            return f"state={self._end(claim, 'give back')} (given back)"
        except (SystemExit, KeyboardInterrupt):
            self._end(claim, "give back")
            raise
        except Exception as error:
            failure = Failure.of(claim, error)
            # A refusal may quote a user's data, which the log must not hold.
            why = "(refused; see `relax status`)" if failure.action == "refuse" else f"reason={failure.reason!r}"
            return f"state={self._end(claim, *failure)} {why}"
        return f"state=done nodes={len(task.ids)} edges={len(task.edges)}"

    def _end(self, claim: Claim, action: Action, reason: str = "", fix: str = "") -> str:
        with suppress(_Stopping, LeaseLost):
            return self._store.patiently(lambda: self._ledger.hold(claim, action, reason, fix))
        return "lost"

    def _waiting(self, error: Exception | None) -> None:
        """Called before each wait for the store, and with None when that is over."""
        if error and not self._said:
            log.warning("waiting: %s", error)
        self._said = error is not None
        if lease := self._keeper.lease:
            lease.waiting = self._said
        if error:
            self._check()

    def _check(self) -> None:
        """Called at each step of a job, and before each wait for the store."""
        self._steps += 1
        if (lease := self._keeper.lease) and lease.lost:
            raise LeaseLost
        if time.time() > self._stop_at:
            raise _Stopping
