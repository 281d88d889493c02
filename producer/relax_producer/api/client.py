"""The blocking client of the queue."""

import logging
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from relax_core.errors import (
    BacklogFull,
    InputError,
    JobCancelled,
    JobFailed,
    JobRefused,
    NotFound,
    StoreUnavailable,
    WaitTimeout,
)
from relax_core.jobs.job import Event, Events, Job, JobList, Overview, Stage
from relax_core.jobs.ledger import Ledger
from relax_core.jobs.redis import RedisLedger
from relax_core.jobs.training import queue_if_due
from relax_core.knowledge.stored.head import Head
from relax_core.opening import open_server
from relax_core.retrying import pauses, retried
from relax_core.settings import Settings
from relax_core.stores.base import Store
from relax_core.task.result import ResultArrays
from relax_core.task.schema import Result, Task
from relax_core.task.task import TaskArrays, check_labels
from relax_producer.api.scoring import OwnScorers, scored

if TYPE_CHECKING:
    from relax_core.scorers import Scorers
    from relax_producer.common.tasks import TaskLike

T = TypeVar("T")
_log = logging.getLogger("relax")
_OUTAGE_SECONDS = 60


class Ticket(NamedTuple):
    """Names a job. Ids are scoped to their knowledge base."""

    id: str
    kb: str | None = None


def through_outage(call: Callable[[], T], seconds: float | None = None) -> T:
    """Retries through a restart or a failover of Redis. One that is full, or set to evict, is an error at once."""
    limit = _OUTAGE_SECONDS if seconds is None else min(seconds, _OUTAGE_SECONDS)
    said: list[Exception] = []

    def waiting(error: Exception) -> None:
        if not said and isinstance(error, StoreUnavailable):
            said.append(error)
            _log.warning("waiting up to %g s: %s", limit, error.message.cause)

    return retried(call, lambda error: type(error) is StoreUnavailable, limit, waiting)


def not_ended(ticket: Ticket) -> WaitTimeout:
    return WaitTimeout(f"the job {ticket.id!r} has not ended yet.", "Wait longer, or see {status}.")


class BaseClient(ABC):
    """What a client does on either store."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self._scorers = settings, OwnScorers()

    @property
    @abstractmethod
    def ledger(self) -> Ledger: ...

    @property
    def store(self) -> Store:
        return self.ledger.store

    @property
    def scorers(self) -> "Scorers":
        return self._scorers.get(lambda: self.settings, lambda store, kb: self.train_if_due(kb))

    def _queued(self) -> None:  # noqa: B027
        """Called when a job has been queued, for a ledger that wakes no worker itself."""

    def outage_seconds(self, timeout: float | None) -> float | None:
        """How long to wait for a store that is away."""
        return timeout

    def submit(
        self,
        task: "TaskLike",
        *,
        ordered: bool = False,
        replace: bool = False,
        timeout: float | None = 0,
        outage: float | None = 0,
    ) -> Ticket:
        """Enqueue a task; doing so again is safe.

        Waits up to `timeout` seconds for room in the backlog, and `outage` seconds (a minute at most) for the store.
        """
        from relax_producer.common.tasks import as_arrays

        ready = as_arrays(task, self.store)
        if (ready.kb is None and not ready.is_period) or ready.header.labels is not None:
            check_labels(ready.choices(), ready.header.options.rank)
        submit = partial(self.ledger.submit, ready, replace=replace, ordered=ordered, request=uuid.uuid4().hex)
        when_room = partial(retried, submit, lambda error: isinstance(error, BacklogFull), timeout)
        job_id = through_outage(when_room, outage)
        self._queued()
        return Ticket(job_id, ready.kb)

    def score(self, kb: str, task: Task | Mapping[str, Any], *, learn: bool = True, reasons: bool = False) -> Result:
        """The stored model's answer, in this process and with no job. The model stays in memory until `close`.

        With `reasons`, each node has `why`. That goes the way of a task, so it is slower and one bad row refuses all.
        """
        if not reasons:
            return scored(self.scorers, kb, task, learn)
        from relax_producer.api.knowledge import KnowledgeBase  # Most clients only submit.

        if not isinstance(task, Task | Mapping):  # A text would be taken for a file's name.
            raise InputError("the body must be a JSON object.")
        keywords: dict[str, Any] = {} if learn else {"learn": False}
        result = KnowledgeBase(kb, self.store).score(task, reasons=True, **keywords)
        if learn:
            self.train_if_due(kb)
        return result

    def label_again(self, kb: str) -> Ticket:
        """Have a knowledge base's newest task labelled again, with the pins so far."""
        task = TaskArrays.labelling_again(kb)
        if (head := Head.from_bytes(self.store.head(kb).head)).rows:
            raise InputError(f"{kb!r} holds rows, which keep their first scores. `relax kb train` fits a new model.")
        if not head.latest:
            raise NotFound(f"there is no knowledge base {kb!r}, or it has no result of its newest task. Label a task.")
        return self.submit(task, ordered=True, replace=True)

    def train(self, kb: str) -> Ticket:
        """Have a model fitted, unless one is being. The result names it, and has a note if it does not take over."""
        task = TaskArrays.training(kb)
        if Head.from_bytes(self.store.head(kb).head).is_empty:
            raise NotFound(f"there is no knowledge base {kb!r}. Label a task.")
        return self.submit(task, replace=True)

    def train_if_due(self, kb: str) -> bool:
        """The same, if enough labels have come. Workers and servers see to that by themselves."""
        if is_due := queue_if_due(self.ledger, kb):
            self._queued()
        return is_due

    def result(self, ticket: Ticket, *, timeout: float | None = None) -> Result:
        """Wait for a job. Raises JobFailed if it ends with no result, and WaitTimeout if it does not end."""
        return self.arrays(ticket, timeout=timeout).model()

    def arrays(self, ticket: Ticket, *, timeout: float | None = None) -> ResultArrays:
        """As `result`, with no object for each node. Its `frame()` is a polars frame."""
        for pause in pauses(timeout):
            time.sleep(pause)
            if found := through_outage(partial(self.poll, ticket), self.outage_seconds(timeout)):
                return found
        raise not_ended(ticket)

    def poll(self, ticket: Ticket) -> ResultArrays | None:
        """The job's result, or None while it is queued or running."""
        job, found = self.ledger.result(*ticket)
        if job.state == "cancelled" and job.error:
            raise JobCancelled(f"the job {job.id!r} was cancelled, since {job.error.rstrip('.')}.")
        if job.state == "cancelled":
            raise JobCancelled(f"the job {job.id!r} was cancelled.", "{retry} sends it again.")
        if job.refused:
            cause, fix, values = job.fault()
            raise JobRefused(f"the job {job.id!r} was refused: {cause}", fix, **values)
        if job.state == "failed":
            raise JobFailed(f"the job {job.id!r} failed {job.attempts} times: {job.error}.", "{retry} sends it again.")
        return found

    def status(self, ticket: Ticket) -> Job:
        return self.ledger.job(*ticket)

    def overview(self) -> Overview:
        return self.ledger.overview()

    def jobs(self, stage: Stage, *, offset: int = 0, most: int = 20) -> JobList:
        """Those that are "waiting", "running", "failed", or "ended", which is done or cancelled."""
        return self.ledger.listed(stage, offset, most)

    def find(self, job_id: str) -> Ticket:
        """The ticket of the one job that has this id, in whichever knowledge base."""
        return Ticket(job_id, self.ledger.find(job_id))

    def failed(self) -> list[Ticket]:
        """The jobs that have failed, oldest first."""
        return [Ticket(job_id, kb) for kb, job_id in self.ledger.failed()]

    def cancel(self, ticket: Ticket) -> Job:
        return self.ledger.cancel(*ticket)

    def retry(self, ticket: Ticket) -> Job:
        job = self.ledger.retry(*ticket)
        self._queued()
        return job

    def retry_failed(self) -> list[Job]:
        """Send every failed job again, oldest first. One that cannot be is passed over."""
        jobs = []
        for ticket in self.failed():
            with suppress(InputError):
                jobs.append(self.retry(ticket))
        return jobs

    def follower(self, after: str | None, group: str | None = None, consumer: str | None = None) -> Events:
        return self.ledger.events(after, group, consumer)

    def watch(
        self,
        after: str | None = None,
        *,
        group: str | None = None,
        consumer: str | None = None,
        timeout: float | None = None,
    ) -> Iterator[Event]:
        """Job endings, until none comes for `timeout` seconds.

        In a group, an event is acknowledged when the next is asked for, so none is lost in a crash.
        """
        follower = self.follower(after, group, consumer)

        def events() -> Iterator[Event]:
            last = time.monotonic()
            read = partial(follower.read, min(1, 1 if timeout is None else timeout))
            while (found := through_outage(read)) or (timeout is None or time.monotonic() - last < timeout):
                for event in found:
                    yield event
                    follower.acknowledge(event)
                    last = time.monotonic()

        return events()

    def close(self) -> None:
        self._scorers.close()
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Client(BaseClient):
    """Submits tasks to workers, and fetches their results. Threads may share one.

    Arguments left out come from RELAX_STORE, RELAX_QUEUE, RELAX_PREFIX and RELAX_BACKLOG.
    """

    def __init__(
        self, url: str | None = None, *, queue: str | None = None, prefix: str | None = None, backlog: int | None = None
    ) -> None:
        super().__init__(Settings.load(store=url, queue=queue, prefix=prefix, backlog=backlog))
        self.server = open_server(self.settings)

    @cached_property
    def ledger(self) -> RedisLedger:
        return RedisLedger(self.server)

    def outage_seconds(self, timeout: float | None) -> float | None:
        """It does not wait for one that has never answered, whose address is likelier to be wrong."""
        return timeout if self.server.was_reached else 0
