"""Jobs and events as users see them."""

import json
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from relax_core.errors import Message

State = Literal["queued", "running", "done", "failed", "cancelled"]


def moment(milliseconds: float | str) -> datetime:
    return datetime.fromtimestamp(float(milliseconds) / 1000, UTC)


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
