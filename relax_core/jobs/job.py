"""Jobs, their events and the state of the queue, as users see them."""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, Protocol, Self

from pydantic import BaseModel, Field

from relax_core.errors import EventGap, InputError, Message
from relax_core.task.times import moment

State = Literal["queued", "running", "done", "failed", "cancelled"]
Stage = Literal["waiting", "running", "failed", "ended"]
STAGES: dict[Stage, tuple[State, ...]] = {
    "waiting": ("queued",),
    "running": ("running",),
    "failed": ("failed",),
    "ended": ("done", "cancelled"),
}
Fields = dict[str, str]  # a job's record as it is stored

DROPPED = "its knowledge base was dropped"
DISMISSED = "it was dismissed after it had failed: "
EVENTS_AT_ONCE, FAILURES_SHOWN = 100, 20


def parse_event_id(event: str) -> tuple[int, int]:
    """Its time and sequence number."""
    if not re.fullmatch(r"[0-9]{1,15}(-[0-9]{1,15})?", event):
        raise InputError(f"{event!r:.60} is not an event id. Give one such as 1767139200000-0, or 0 for all.")
    time, _, number = event.partition("-")
    return int(time), int(number or 0)


def events_expired(seen: str, last: str, how: str = "Resume with {after:0}") -> EventGap:
    cause = f"events after {seen} have expired unseen, up to {last}."
    return EventGap(cause, f"{how} to go on from the oldest that is kept.")


def only_kb(job_id: str, kbs: Sequence[str]) -> str | None:
    """Of the knowledge bases that have a job of this id, where "" is none: the one that the id alone means."""
    if "" in kbs or not kbs:
        return None
    if len(kbs) > 1:
        cause = f"the knowledge bases {', '.join(sorted(kbs))} each have a job {job_id!r}."
        raise InputError(cause, "Name one with {kb}.")
    return kbs[0]


def texts(fields: dict[bytes, bytes]) -> dict[str, str]:
    """A Redis hash as text, without its empty fields."""
    return {name.decode(): value.decode() for name, value in fields.items() if value}


class Job(BaseModel):
    id: str
    kb: str | None = None
    state: State
    queue: str
    attempts: int
    submitted: datetime
    started: datetime | None = None
    ended: datetime | None = None
    worker: str | None = None
    progress: str | None = None  # while it runs
    error: str | None = None
    refused: bool = False  # whether the fault is in the task itself
    fix: str = Field("", exclude=True, repr=False)  # of a refusal: its template and values, as JSON

    def fault(self) -> Message:
        """The error with what to do about it, for the reader's own layer to word."""
        return Message(self.error or "", *json.loads(self.fix or "[]"))

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")

    @classmethod
    def of(cls, record: dict[str, str]) -> Self:
        times = {name: moment(record[name]) for name in ("submitted", "started", "ended") if name in record}
        progress = record.get("progress") if record.get("state") == "running" else None
        return cls.model_validate(record | times | {"progress": progress})


class JobList(BaseModel):
    jobs: list[Job]
    next: int | None  # the offset of the next page, if there is one


class Event(BaseModel):
    """The ending of a job."""

    event: str  # its id in the stream, to resume from
    time: datetime
    id: str
    kb: str | None = None
    state: State
    meta: dict[str, Any] | None = None

    @classmethod
    def of(cls, event: bytes, fields: dict[bytes, bytes]) -> Self:
        record, name = texts(fields), event.decode()
        extra = {"event": name, "time": moment(name.split("-")[0]), "meta": json.loads(record["meta"])}
        return cls.model_validate(record | extra)


class Events(Protocol):
    """A cursor in the stream of events."""

    @property
    def after(self) -> str:
        """The id to resume from."""

    def read(self, wait: float) -> list[Event]:
        """The next events, waiting up to that many seconds for one."""

    def acknowledge(self, event: Event) -> None:
        """Only a consumer group keeps track of that."""
        return


class Backlog(BaseModel):
    queue: str
    jobs: int
    oldest_seconds: float | None


class Overview(BaseModel):
    time: datetime
    backlog: list[Backlog]
    workers: list[str]  # "host:pid (queues)"
    unfit: dict[str, str] = {}  # those of them that cannot do a job, with the reason
    running: list[Job]
    failed: int
    latest_failures: list[Job]
    totals: dict[str, int]  # endings of each kind, and attempts that were retried

    def serves(self, queue: str) -> bool:
        return any(queue in worker.rpartition("(")[2].rstrip(")").split() for worker in self.workers)
