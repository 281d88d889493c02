"""The interface that the Redis and SQLite job ledgers stand behind, and what is built on it for both.

A job is a record and one blob: its payload until it is done, and then its result. A record changes only in the steps
that are marked atomic. Each ending adds its event in the same step.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Literal, NamedTuple, Protocol

import polars as pl

from relax_core.errors import NotFound, StoreError, WrongState
from relax_core.jobs import blobs
from relax_core.jobs.job import Events, Fields, Job, JobList, Overview, Stage
from relax_core.settings import Settings
from relax_core.stores.base import Store, Stored, Swap
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays

# "give back" queues the job again and uses no attempt. "retry" uses one, and fails the job at the third.
# "fail" ends it at once, as does "refuse", which blames the task.
Action = Literal["renew", "give back", "retry", "fail", "refuse"]
Complete = Callable[[Swap | None], Stored]


class Claim(NamedTuple):
    """A job's name, and the fencing token of one attempt at it."""

    name: str
    token: str


class Claimed(NamedTuple):
    claim: Claim
    payload: bytes | None
    replace: bool
    waited: float  # seconds since it was submitted
    head: Stored  # of its knowledge base, at the claim


class Following(NamedTuple):
    """Asks a job's ending to claim the next job too, which saves a round trip and a sync of the disk."""

    token: str
    worker: str
    queue: str
    receive: Callable[[Claimed], None]


class Ledger(Protocol):
    store: Store
    settings: Settings

    def submit(self, task: TaskArrays, *, replace: bool = False, ordered: bool = False, request: str = "") -> str:
        """Atomic: queue a job, as `submission` decides. Returns its id, which is an alias if it is stored under one.

        `request` is an idempotency key: calls that share it queue one job, even if that has ended between them.
        """

    def claim(self, token: str, worker: str, queue: str, take_message: bool = False) -> Claimed | None:
        """Atomic: lease the next job to this token. A worker that no message has woken takes the job's message too."""

    def update(self, claim: Claim, action: Action, text: str = "", fix: str = "") -> str:
        """Atomic, if the claim still stands. `text` is the progress or the error. Returns the job's state or "lost"."""

    def completing(
        self, claim: Claim, result: bytes, following: Following | None = None
    ) -> AbstractContextManager[Complete]:
        """Stages a result, and yields the atomic step that ends the job as done and makes a swap: both or neither.

        The step answers as `Store.swap` does, and raises LeaseLost if the claim no longer stands.
        It may make the `following` claim too. If no job is received, `claim` with that token gives any that it took.
        """

    def set_cancelled(self, job_id: str, kb: str | None) -> None:
        """Atomic: cancel the job if it is queued, running or failed. A failed one keeps its reason."""

    def requeue(self, job_id: str, kb: str | None) -> bool:
        """Atomic: queue the job anew if it is failed or cancelled. False if its payload has gone."""

    def replace_blob(self, job_id: str, kb: str | None, old: str, data: bytes, error: str) -> bool:
        """Atomic, if the job's blob is still the one named `old`. A running job is given back."""

    def discard(self, kb: str, job_ids: Sequence[str]) -> None:
        """Atomic for each job: remove it if it has ended."""

    def drop(self, kb: str) -> None:
        """Atomic for each job: remove it if it has ended, or else cancel it and remove its payload."""

    def unstage(self, kb: str) -> None:
        """Remove the blobs that are staged and not published, whether their writers live or not."""

    def record(self, job_id: str, kb: str | None) -> Fields:
        """Empty if there is no such job."""

    def blob(self, record: Fields) -> bytes | None:
        """None if it has been replaced or removed."""

    def ids(self, kb: str) -> list[str]: ...

    def find(self, job_id: str) -> str | None:
        """The knowledge base of the one job that has this id."""

    def failed(self) -> list[tuple[str | None, str]]:
        """The knowledge base and id of each failed job, oldest first."""

    def listed(self, stage: Stage, offset: int, most: int) -> JobList:
        """Waiting jobs with the oldest first, and failed or ended ones with the latest first."""

    def overview(self) -> Overview: ...

    def events(self, after: str | None, group: str | None = None, consumer: str | None = None) -> Events:
        """Job endings after an event's id: by default from now on, and with "0" from the oldest that is kept."""

    def check_room(self, task: TaskArrays, payload: int) -> None:
        """Raise TooLarge if even an empty store could not hold the task, since waiting for room would never end."""
        return

    def job(self, job_id: str, kb: str | None) -> Job:
        return Job.of(self._existing(job_id, kb))

    def result(self, job_id: str, kb: str | None) -> tuple[Job, ResultArrays | None]:
        while (record := self._existing(job_id, kb))["state"] == "done":
            if found := self.blob(record):
                self.store.acknowledge()  # A result that has been seen must not be lost in a failover.
                return Job.of(record), ResultArrays.from_bytes(found)
            if self.record(job_id, kb) == record:
                raise StoreError(f"the result of {job_id!r} is missing from the store.", "Submit it with {replace}.")
        return Job.of(record), None

    def cancel(self, job_id: str, kb: str | None) -> Job:
        self.set_cancelled(job_id, kb)
        if (job := self.job(job_id, kb)).state != "cancelled":
            raise WrongState(f"the job {job_id!r} is {job.state}, so it cannot be cancelled.")
        return job

    def retry(self, job_id: str, kb: str | None) -> Job:
        if self.job(job_id, kb).state == "done":
            raise WrongState(f"the job {job_id!r} is done.", "To solve it anew, submit it with {replace}.")
        if not self.requeue(job_id, kb):
            raise WrongState(f"the job {job_id!r} no longer has its task. Submit it again.")
        return self.job(job_id, kb)

    def holding(self, kb: str, node: str) -> list[str]:
        """The ids of the jobs whose task or result has the node."""
        return [job_id for job_id in self.ids(kb) if blobs.without(*self._with_blob(job_id, kb), node)]

    def scrub(self, kb: str, job_ids: Sequence[str], node: str) -> None:
        """Erase the node from those jobs."""
        for job_id in job_ids:
            self.rewrite(job_id, kb, partial(blobs.without, node=node))
        self.unstage(kb)

    def scrub_rows(self, kb: str, ids: pl.Series) -> None:
        """Erase these rows from every job."""
        for job_id in self.ids(kb):
            self.rewrite(job_id, kb, partial(blobs.without_rows, ids=ids))

    def rewrite(self, job_id: str, kb: str | None, change: blobs.Rewrite) -> None:
        while rewritten := change(*(found := self._with_blob(job_id, kb))):
            if self.replace_blob(job_id, kb, blobs.name(found[0]), *rewritten):
                return

    def _with_blob(self, job_id: str, kb: str | None) -> tuple[Fields, bytes | None]:
        while record := self.record(job_id, kb):
            if (found := self.blob(record)) or blobs.name(self.record(job_id, kb) or record) == blobs.name(record):
                return record, found
        return {}, None

    def _existing(self, job_id: str, kb: str | None) -> Fields:
        if record := self.record(job_id, kb):
            return record
        where = f" in the knowledge base {kb!r}" if kb else ""
        raise NotFound(f"there is no job {job_id!r}{where}.", "Check the id and {kb}; a done job may have expired.")
