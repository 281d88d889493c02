"""POST /jobs: one task, JSON Lines that are read as they arrive, or uploaded tables."""

import io
import logging
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import zip_longest
from typing import IO, Any

import anyio
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ValidationError
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from relax_core.errors import BacklogFull, InputError, Message, RelaxError, TooLarge
from relax_core.jobs.job import State
from relax_core.retrying import retried
from relax_core.task.schema import Result
from relax_core.task.task import TaskArrays
from relax_producer.api.client import Ticket
from relax_producer.common.reporting import InputReporter
from relax_producer.files.access.sources import FileName
from relax_producer.files.json_tasks import JsonStream
from relax_producer.files.reading import Input, Placed, Related, read_placed
from relax_producer.web.api.answers import JSON, spooled
from relax_producer.web.api.bodies import Body, uploads_of
from relax_producer.web.api.options import JobOptions
from relax_producer.web.common import errors, guard
from relax_producer.web.common.caller import Caller
from relax_producer.web.common.service import Calling, Service, Serving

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
_TASK = {
    "type": "object",
    "description": "A task: nodes, edges or rows, and perhaps id, kb, labels, time, options and meta.",
}
_EXAMPLE = {
    "kb": "teams",
    "nodes": [{"id": "a", "label": "A"}, {"id": "b", "label": "B"}],
    "edges": [{"source": "a", "target": "x"}],
}
_BODIES = {
    JSON: {"schema": _TASK, "example": _EXAMPLE},
    "application/x-ndjson": {"schema": {"type": "string", "description": "A task on each line."}},
    _FORM: {"schema": {"type": "object", "properties": dict.fromkeys(("edges", "rows", "table", "nodes"), _FILES)}},
}


@router.post(
    "/jobs",
    status_code=202,
    response_model=Receipt,
    responses={200: {"model": Receipt, "description": "With `wait`: every job has ended"}},
    openapi_extra={"parameters": JobOptions.described(), "requestBody": {"required": True, "content": _BODIES}},
)
async def submit(request: Request, service: Serving, caller: Calling) -> Response:
    """Enqueue each task as it is read. While the backlog is full a stream is held back, and one task gets 429."""
    kind, most = request.headers.get("content-type", "").partition(";")[0].strip().lower(), service.settings.max_body
    if kind in ("text/csv", "text/tab-separated-values") or request.headers.get("content-encoding"):
        raise HTTPException(415, "a table or a gzip file is uploaded as a form, as with curl -F edges=@log.csv.")
    if kind in (JSON, _FORM) and int(request.headers.get("content-length", 0)) > most:
        raise guard.too_large(most)
    intake, pairs = _Intake(service, caller, holds_back=kind != JSON), request.query_params.multi_items()
    if kind != _FORM:
        await (body := Body(caller)).fetch()
        await service.slowly(caller, partial(intake.take_json, pairs, body), reads_body=True)
    else:
        async with Request(request.scope, guard.limited(request.receive, most)).form(
            max_files=_MOST_FILES, max_part_size=guard.SMALL_BODY
        ) as form:
            await service.slowly(caller, partial(intake.take_form, pairs, form))
    return await intake.receipt()


class _Intake:
    """One request's tasks, from their bytes to the receipt."""

    def __init__(self, service: Service, caller: Caller, holds_back: bool) -> None:
        self._service, self._caller, self._holds_back = service, caller, holds_back
        self._wait = 0.0
        self._tickets: list[Ticket] = []
        self._endings: list[State | None] = []  # of the first so many; None where the store could not say
        self._refused: list[Refused] = []
        self._notes: list[str] = []
        self._problem: tuple[int, str] | None = None  # the status and its cause, unless all is well
        self._first_refusal: tuple[int, str] | None = None
        self._as_sent: Callable[[str], str] = str

    def take_json(self, pairs: list[tuple[str, str]], body: Body) -> None:
        options = _options(pairs)
        stream = JsonStream(io.BufferedReader(body), "the body", self._service.settings.max_body)
        self._take(self._read([stream], [], options), options)

    def take_form(self, pairs: list[tuple[str, str]], form: FormData) -> None:
        files = uploads_of(form)
        # A file called rows stands for that option too.
        fields = [
            (name, value if isinstance(value, str) else "true")
            for name, value in form.multi_items()
            if isinstance(value, str) or name == "rows"
        ]
        options = _options(pairs + fields)
        self._as_sent = files.as_sent

        self._take(self._read(files.graphs, files.nodes, options, files.tables), options)

    def _read(
        self, inputs: Sequence[Input], nodes: Sequence[FileName], options: JobOptions, related: Related = ()
    ) -> Iterable[Placed]:
        reporter, store = InputReporter(self._note), self._service.client.store
        yield from read_placed(inputs, nodes, *options.for_reading(), reporter, related, store=store)

    async def receipt(self) -> Response:
        if self._wait:
            await self._service.wait(self._caller, self._have_ended, bool, self._wait)
        elif len(self._tickets) + len(self._refused) == 1:  # Too little to be worth a thread.
            return spooled(self._write_receipt, JSON)
        return await self._service.slowly(self._caller, partial(spooled, self._write_receipt, JSON))

    def _take(self, tasks: Iterable[Placed], options: JobOptions) -> None:
        try:
            for count, (place, task) in enumerate(tasks):
                if count == MOST_TASKS:
                    raise TooLarge(f"a request may hold {MOST_TASKS:,} tasks. Send the rest in another, from {place}.")
                try:
                    self._tickets.append(self._submit(task, options))
                except InputError as error:
                    self._refuse(place, error if error is task else error.at(place))
        except (RelaxError, HTTPException) as error:
            self._problem = self._cause(error)
        except ClientDisconnect:
            raise
        except Exception:  # The sender must still learn which jobs were stored.
            logging.getLogger("relax").exception("a request raised an error")
            self._problem = 500, "the server met an error of its own. Its log has the details."
        if not self._tickets:  # Refused lines are no fault of the request, if others were accepted.
            self._problem = self._problem or self._first_refusal or (422, "there is no task in the body.")
        self._wait = 0 if self._problem else options.wait

    def _submit(self, task: TaskArrays | InputError, options: JobOptions) -> Ticket:
        if isinstance(task, InputError):
            raise task
        client, holds_back = self._service.client, self._holds_back or bool(self._tickets)
        return retried(
            partial(client.submit, task, ordered=options.ordered, replace=options.replace, outage=_OUTAGE_SECONDS),
            lambda error: holds_back and isinstance(error, BacklogFull),
            waiting=lambda error: anyio.from_thread.run(self._hold_back, error),
        )

    async def _hold_back(self, full: Exception) -> None:
        """Raises if the sender has gone, the server is stopping, or another request needs this one's thread."""
        self._caller.check_server()
        await self._caller.pause(0.001)
        if self._caller.blocks_others():
            raise full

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

    def _cause(self, error: Exception) -> tuple[int, str]:
        status, cause = errors.status_and_cause(error)
        return status, self._text(cause)

    def _text(self, text: str) -> str:
        return self._as_sent(text).encode(errors="backslashreplace").decode()

    def _have_ended(self) -> bool:
        while len(self._endings) < len(self._tickets):
            try:
                job = self._service.client.status(self._tickets[len(self._endings)])
            except RelaxError:  # The receipt asks again, and gives the cause.
                job = None
            if job and job.active:
                return False
            self._endings.append(job.state if job else None)
        return True

    def _write_receipt(self, stream: IO[bytes]) -> int:
        """Returns the status."""
        outcomes = set[int]()
        stream.write(b'{"accepted":[')
        for k, (ticket, ending) in enumerate(zip_longest(self._tickets, self._endings)):
            stream.write(b"," * bool(k))
            if self._wait:
                outcomes.add(self._write_outcome(stream, ticket, ending))
            else:
                stream.write(_json(Accepted(id=ticket.id, kb=ticket.kb)))
        if outcomes == {422}:
            self._problem = self._first_refusal
        rest: dict[str, Any] = {"detail": self._problem[1]} if self._problem else {}
        stream.write(b"]," + _json(Receipt.model_construct(refused=self._refused, notes=self._notes, **rest))[1:])
        stream.write(b"\n")
        return self._problem[0] if self._problem else 200 if self._wait and 202 not in outcomes else 202

    def _write_outcome(self, stream: IO[bytes], ticket: Ticket, ending: State | None) -> int:
        """Returns the status that this job alone would have."""
        entry = Accepted(id=ticket.id, kb=ticket.kb)
        try:
            entry.state = ending or self._service.client.status(ticket).state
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
