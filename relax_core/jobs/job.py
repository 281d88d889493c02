"""Jobs and events as users see them."""

import json
import re
import uuid
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple, Protocol, Self

from pydantic import BaseModel, Field

from relax_core.errors import EventGap, InputError, Message, NotFound, WrongState
from relax_core.stores.base import Stored, Swap
from relax_core.task.times import moment

State = Literal["queued", "running", "done", "failed", "cancelled"]
Action = Literal["renew", "give back", "refuse", "stop", "fail"]
Fields = dict[str, str]  # a job's record as it is stored
# Ends a job as done and makes a swap, both or neither. It answers as Store.swap does.
Complete = Callable[[Swap | None], Stored]

DROPPED = "its knowledge base was dropped"
EVENTS_AT_ONCE = 100


class Claim(NamedTuple):
    """A worker's hold on a job. The token is what a stale holder lacks."""

    name: str
    token: str

    @classmethod
    def on(cls, name: str) -> "Claim":
        return cls(name, uuid.uuid4().hex)


class Claimed(NamedTuple):
    claim: Claim
    payload: bytes | None
    replace: bool
    waited: float  # seconds since it was submitted
    head: Stored | None = None  # of its knowledge base, as it was just then


def no_job(job_id: str, kb: str | None) -> NotFound:
    where = f" in the knowledge base {kb!r}" if kb else ""
    return NotFound(f"there is no job {job_id!r}{where}.", "Check the id and {kb}; a done job may have expired.")


def check_cancelled(job: "Job") -> "Job":
    if job.state != "cancelled":
        raise WrongState(f"the job {job.id!r} is {job.state}, so it cannot be cancelled.")
    return job


def check_retried(job_id: str, state: str) -> None:
    """`state` is the one that it had, or "emptied" if its task has gone."""
    if state == "emptied":
        raise WrongState(f"the job {job_id!r} no longer has its task. Submit it again.")
    if state == "done":
        raise WrongState(f"the job {job_id!r} is done.", "To solve it anew, submit it with {replace}.")


def event_place(event: str) -> tuple[int, int]:
    """An event's time and number, from its id."""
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
    progress: str | None = None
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
        return cls.model_validate(record | times)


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
    """A place in the stream of events."""

    @property
    def after(self) -> str:
        """The id to resume from."""

    def read(self, wait: float) -> list[Event]: ...

    def acknowledge(self, event: Event) -> None: ...
