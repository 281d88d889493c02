"""Takes a job from its claim to its ending, on either ledger."""

import json
import logging
import math
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

from relax_core import resources
from relax_core.errors import InputError, LeaseLost, RelaxError, StoreError, StoreFull, StoreUnavailable
from relax_core.jobs.lease import Lease, Renewer, process_name
from relax_core.jobs.ledger import Action, Claim, Claimed, Following, Ledger
from relax_core.knowledge.stored.draft import Planned
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.upkeep import compaction
from relax_core.knowledge.writing import learning
from relax_core.knowledge.writing.learning import Change, Commit
from relax_core.retrying import retried
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays

T = TypeVar("T")
log = logging.getLogger("relax")


class Work(Protocol):
    """What a job does. It may be interrupted wherever it reports progress, and `commit` ends its job as done."""

    def __call__(
        self, task: TaskArrays, *, replace: bool, progress: Callable[[int, int], None], commit: Commit
    ) -> object: ...


class _Stopping(Exception):
    """The process is shutting down, and its grace period is over."""


@dataclass
class _Next:
    """Where and until when a job's commit may claim the next one."""

    queue: str
    until: float
    token: str = ""  # once a commit has asked for it


class Runner:
    """Runs one job at a time. Leases are renewed through `renewing`, if the work could block the ledger's own calls."""

    def __init__(self, ledger: Ledger, renewing: Ledger | None = None) -> None:
        self._ledger, self._renewer, self._stop_at = ledger, Renewer(renewing or ledger), math.inf
        self.steps = 0  # grows while a job makes progress
        self.waiting_for = ""  # what is wrong with the store, while it is being waited for

    @property
    def is_stopping(self) -> bool:
        return self._stop_at < math.inf

    def claim(self, queue: str, take_message: bool = False, token: str = "") -> Claimed | None:
        claim = partial(self._ledger.claim, token or uuid.uuid4().hex, process_name(), queue, take_message)
        with suppress(_Stopping):
            return None if self.is_stopping else self.retrying(claim)
        return None

    def run_batch(self, queue: str, seconds: float, work_for: Callable[[Claimed], Work]) -> None:
        """The job for which a message came, and for so long those after it, whose messages it takes."""
        until, claimed = time.monotonic() + seconds, self.claim(queue)
        try:
            while claimed:
                self.run(claimed, work_for(claimed), after := _Next(queue, until))
                if self.is_stopping:
                    return
                # A commit whose answer was lost may have claimed a job, which the same token finds.
                if not (claimed := self._renewer.take_held()) and (after.token or time.monotonic() < until):
                    claimed = self.claim(queue, take_message=True, token=after.token)
        finally:
            self._renewer.give_back_held()

    def run(self, claimed: Claimed, work: Work, after: _Next | None = None) -> None:
        began, committed = time.perf_counter(), list[Snapshot]()
        self._renewer.lease = lease = Lease(claimed.claim)
        try:
            outcome = self._attempt(claimed, work, lease, committed, after)
        finally:
            self._renewer.lease = None
        took = time.perf_counter() - began
        log.info("job=%s waited=%.3fs took=%.3fs %s", claimed.claim.name, claimed.waited, took, outcome)
        with suppress(_Stopping):
            for snapshot in committed:
                compaction.after_commit(snapshot)

    def stop_after(self, seconds: float) -> None:
        """Claim no more jobs. One that is still running then is given back at its next step."""
        self._stop_at = min(self._stop_at, time.time() + seconds)

    def stop_now(self) -> None:
        """For another thread: give the running job back without waiting for its next step."""
        self.stop_after(0)
        if lease := self._renewer.lease:
            self._renewer.ledger.update(lease.claim, "give back")

    def check(self) -> None:
        """Counts a step, and raises if the job must not go on."""
        self.steps += 1
        if (lease := self._renewer.lease) and lease.lost:
            raise LeaseLost
        if time.time() > self._stop_at:
            raise _Stopping

    def retrying(self, call: Callable[[], T]) -> T:
        """Waits for a store that is away or full. That costs the job no attempt, and none of its time limit."""
        try:
            return retried(call, lambda error: isinstance(error, StoreUnavailable), None, self._waiting)
        finally:
            self._waiting(None)

    def _waiting(self, error: Exception | None) -> None:
        if error and not self.waiting_for:
            log.warning("waiting: %s", error)
        self.waiting_for = str(error or "")
        if lease := self._renewer.lease:
            lease.waiting = error is not None
        if error:
            self.check()

    def _following(self, after: _Next | None) -> Following | None:
        if not after or self.is_stopping or time.monotonic() >= after.until:
            return None
        after.token = after.token or uuid.uuid4().hex
        return Following(after.token, process_name(), after.queue, self._renewer.hold)

    def _attempt(
        self, claimed: Claimed, work: Work, lease: Lease, committed: list[Snapshot], after: _Next | None
    ) -> str:
        """Returns the outcome, for the log."""
        claim, payload = claimed.claim, claimed.payload or b""

        def progress(done: int, most: int) -> None:
            lease.progress = f"sweep {done} of at most {most}"
            self.check()

        def complete(result: bytes, change: Change | Planned | None) -> None:
            try:
                with self._ledger.completing(claim, result, self._following(after)) as publish:
                    committed.append(learning.commit(change, publish)) if change else publish(None)
            except StoreFull:
                self._ledger.check_room(task, len(payload))  # The limit may have been lowered.
                raise

        def commit(result: ResultArrays, change: Change | Planned | None) -> None:
            lease.progress = "committing"
            self.retrying(partial(complete, result.to_bytes(), change))
            self._renewer.lease = None  # The job is done. Its lease would count as lost, and stop what work follows.

        try:
            if not payload:
                raise StoreError("its payload is missing from the store. Submit it again.")
            work(task := TaskArrays.from_bytes(payload), replace=claimed.replace, progress=progress, commit=commit)
        except LeaseLost:
            return "state=lost (cancelled, given to another worker, or done with the store's answer lost)"
        except _Stopping:
            return f"state={self._end(claim, 'give back')} (given back)"
        except (SystemExit, KeyboardInterrupt):
            self._end(claim, "give back")
            raise
        except InputError as error:  # Its text may quote a user's data, which the log must not hold.
            cause, fix, values = error.message
            return f"state={self._end(claim, 'refuse', cause, json.dumps([fix, values]))} (refused; see `relax status`)"
        except Exception as error:
            action, reason = _failure(claim, error)
            return f"state={self._end(claim, action, reason)} reason={reason!r}"
        return f"state=done nodes={len(task.ids)} edges={len(task.edges)}"

    def _end(self, claim: Claim, action: Action, reason: str = "", fix: str = "") -> str:
        with suppress(_Stopping, LeaseLost):
            return self.retrying(partial(self._ledger.update, claim, action, reason[:2000], fix))
        return "lost"


def _failure(claim: Claim, error: Exception) -> tuple[Action, str]:
    if isinstance(error, MemoryError):
        size = f", of which its worker has {resources.memory() / 1e9:.1f} GB"
        return "fail", "it ran out of memory" + size * (resources.memory() != resources.UNKNOWN)
    if isinstance(error, RelaxError):
        return "retry", str(error)
    log.error("job=%s raised an error", claim.name, exc_info=error)
    return "retry", f"{type(error).__name__}: {error}"
