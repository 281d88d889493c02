"""POST /jobs: one task, JSON Lines that are read as they arrive, or uploaded tables."""

import io
import logging
import re
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import IO, Any

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, ValidationError
from starlette.datastructures import FormData
from starlette.requests import ClientDisconnect

from relax_core.errors import BacklogFull, InputError, Message, RelaxError, TooLarge
from relax_core.jobs.records import State
from relax_core.model.schema import Result
from relax_core.model.task import TaskArrays
from relax_core.retrying import retried
from relax_producer.client import Ticket
from relax_producer.files.json_tasks import JsonStream
from relax_producer.files.reading import Placed, read_placed
from relax_producer.files.telling import Teller
from relax_producer.web import errors, guard
from relax_producer.web.api.answers import JSON, spooled
from relax_producer.web.api.bodies import Body, uploads_of
from relax_producer.web.api.options import JobOptions
from relax_producer.web.service import Service

router = APIRouter(tags=["jobs"])
MOST_TASKS, _MOST_FILES, _MOST_NOTES = 100_000, 100, 50
_OUTAGE_SECONDS = 15
_FORM = "multipart/form-data"


class Accepted(BaseModel):
    id: str
    kb: str | None
    state: State | None = None  # these three only with `wait`
    detail: str | None = None  # why it has no result
    result: Result | None = None


class Refused(BaseModel):
    line: int | None  # of JSON
    detail: str


class Receipt(BaseModel):
    """Every accepted job is stored, whatever the status."""

    accepted: list[Accepted]
    refused: list[Refused]
    notes: list[str]  # how tables were read, and what may be a slip
    detail: str | None = None  # with a status of 400 or more, the cause


_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}
_TASK = {"type": "object", "description": "A task: nodes, edges, and perhaps id, kb, labels, time, options and meta."}
_EXAMPLE = {
    "kb": "teams",
    "nodes": [{"id": "a", "label": "A"}, {"id": "b", "label": "B"}],
    "edges": [{"source": "a", "target": "x"}],
}
_BODIES = {
    JSON: {"schema": _TASK, "example": _EXAMPLE},
    "application/x-ndjson": {"schema": {"type": "string", "description": "A task on each line."}},
    _FORM: {"schema": {"type": "object", "properties": {"edges": _FILES, "nodes": _FILES}, "required": ["edges"]}},
}


@router.post(
    "/jobs",
    status_code=202,
    response_model=Receipt,
    responses={200: {"model": Receipt, "description": "With `wait`: every job has ended"}},
    openapi_extra={"parameters": JobOptions.described(), "requestBody": {"required": True, "content": _BODIES}},
)
async def submit(request: Request) -> Response:
    """Enqueue each task as it is read. While the backlog is full a stream is held back, and one task gets 429."""
    service: Service = request.app.state.service
    kind, most = request.headers.get("content-type", "").partition(";")[0].strip().lower(), service.settings.max_body
    if kind in ("text/csv", "text/tab-separated-values") or request.headers.get("content-encoding"):
        raise HTTPException(415, "a table or a gzip file is uploaded as a form, as with curl -F edges=@log.csv.")
    if kind in (JSON, _FORM) and int(request.headers.get("content-length", 0)) > most:
        raise guard.too_large(most)
    intake = _Intake(service, Body(request.receive, service.stopping), holds_back=kind != JSON)
    if kind != _FORM:
        await intake.body.fetch()
        return await service.slowly(partial(intake.of_json, request.query_params.multi_items()))
    async with Request(request.scope, guard.limited(request.receive, most)).form(
        max_files=_MOST_FILES, max_part_size=guard.SMALL_BODY
    ) as form:
        intake.body.arrived = True
        return await service.slowly(partial(intake.of_form, request.query_params.multi_items(), form))


class _Intake:
    """One request's tasks, from their bytes to the receipt."""

    def __init__(self, service: Service, body: Body, holds_back: bool) -> None:
        self._service, self.body, self._holds_back = service, body, holds_back
        self._tickets: list[Ticket] = []
        self._refused: list[Refused] = []
        self._notes: list[str] = []
        self._problem: tuple[int, str] | None = None  # the status and its cause, unless all is well
        self._first_refusal: tuple[int, str] | None = None
        self._as_sent: Callable[[str], str] = str

    def of_json(self, pairs: list[tuple[str, str]]) -> Response:
        options = _options(pairs)
        stream = JsonStream(io.BufferedReader(self.body), "the body", self._service.settings.max_body)
        return self._take(read_placed([stream], [], *options.for_reading(), Teller(self._note)), options)

    def of_form(self, pairs: list[tuple[str, str]], form: FormData) -> Response:
        files = uploads_of(form)
        options = _options(pairs + [(name, value) for name, value in form.multi_items() if isinstance(value, str)])
        self._as_sent = files.as_sent

        def tasks() -> Iterable[Placed]:
            yield from read_placed(files.graphs, files.nodes, *options.for_reading(), Teller(self._note))

        return self._take(tasks(), options)

    def _take(self, tasks: Iterable[Placed], options: JobOptions) -> Response:
        try:
            for count, (place, task) in enumerate(tasks):
                if count == MOST_TASKS:
                    raise TooLarge(f"a request may hold {MOST_TASKS:,} tasks. Send the rest in another, from {place}.")
                try:
                    self._tickets.append(self._submit(task, options))
                except InputError as error:
                    self._refuse(place, error if error is task else error.at(place))
        except RelaxError as error:
            self._problem = self._cause(error)
        except ClientDisconnect:
            raise
        except Exception:  # The sender must still learn which jobs were stored.
            logging.getLogger("relax").exception("a request raised an error")
            self._problem = 500, "the server met an error of its own. Its log has the details."
        if not self._tickets:  # Refused lines are no fault of the request, if others were accepted.
            self._problem = self._problem or self._first_refusal or (422, "there is no task in the body.")
        return self._receipt(0 if self._problem else options.wait)

    def _submit(self, task: TaskArrays | InputError, options: JobOptions) -> Ticket:
        if isinstance(task, InputError):
            raise task
        client, holds_back = self._service.client, self._holds_back or bool(self._tickets)
        return retried(
            partial(client.submit, task, ordered=options.ordered, replace=options.replace, outage=_OUTAGE_SECONDS),
            lambda error: holds_back and isinstance(error, BacklogFull),
            waiting=lambda error: self.body.check(),
        )

    def _refuse(self, place: str, error: InputError) -> None:
        status, cause = self._cause(error)
        line = re.search(r"^the body, line (\d+)", cause) or re.search(r", line (\d+)(, task \d+)?$", place)
        self._refused.append(Refused(line=int(line[1]) if line else None, detail=cause))
        self._first_refusal = self._first_refusal or (status, cause)
        if status == 413:
            self._problem = status, cause

    def _note(self, message: Message) -> None:
        if len(self._notes) < _MOST_NOTES:
            self._notes.append(self._text(errors.worded(message)))

    def _cause(self, error: RelaxError) -> tuple[int, str]:
        status, cause = errors.status_and_cause(error)
        return status, self._text(cause)

    def _text(self, text: str) -> str:
        return self._as_sent(text).encode(errors="backslashreplace").decode()

    def _receipt(self, wait: float) -> Response:
        def write(stream: IO[bytes]) -> int:
            deadline, outcomes = time.monotonic() + wait, set[int]()
            stream.write(b'{"accepted":[')
            for k, ticket in enumerate(self._tickets):
                stream.write(b"," * bool(k))
                if wait:
                    outcomes.add(self._write_outcome(stream, ticket, deadline - time.monotonic()))
                else:
                    stream.write(_json(Accepted(id=ticket.id, kb=ticket.kb)))
            if outcomes == {422}:
                self._problem = self._first_refusal
            rest: dict[str, Any] = {"detail": self._problem[1]} if self._problem else {}
            stream.write(b"]," + _json(Receipt.model_construct(refused=self._refused, notes=self._notes, **rest))[1:])
            stream.write(b"\n")
            return self._problem[0] if self._problem else 200 if wait and 202 not in outcomes else 202

        return spooled(write, JSON)

    def _write_outcome(self, stream: IO[bytes], ticket: Ticket, seconds: float) -> int:
        """Returns the status that this job alone would have."""
        entry = Accepted(id=ticket.id, kb=ticket.kb)
        try:
            entry.state = self._service.ended(ticket, max(seconds, 0)).state
            result = self._service.client.poll(ticket) if entry.state not in ("queued", "running") else None
        except RelaxError as error:  # The job was accepted all the same, and the receipt must say so.
            status, entry.detail = self._cause(error)
            self._first_refusal = self._first_refusal or (status, entry.detail)
            stream.write(_json(entry))
            return 422 if status == 422 else 200 if entry.state else 202
        if not result:
            stream.write(_json(entry))
            return 202
        stream.write(_json(entry)[:-1] + b',"result":')
        stream.writelines(piece.rstrip("\n").encode() for piece in result.json())
        stream.write(b"}")
        return 200


def _options(pairs: list[tuple[str, str]]) -> JobOptions:
    try:
        return JobOptions.of(pairs)
    except ValidationError as error:
        raise InputError(errors.status_and_cause(error)[1]) from None


def _json(model: BaseModel) -> bytes:
    return model.model_dump_json(exclude_unset=True).encode()
