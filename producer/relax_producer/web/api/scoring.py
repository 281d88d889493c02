"""POST /kbs/{kb}/score, which answers directly and with no job."""

import re
import time
from collections.abc import Mapping
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from relax_core.errors import InputError, StoreUnavailable
from relax_core.ingest.online import bodies
from relax_core.online.scorer import WouldWait
from relax_core.task.schema import Result
from relax_producer.web.api.answers import JSON
from relax_producer.web.common import errors, guard
from relax_producer.web.common.metrics import observe_score
from relax_producer.web.common.service import KbName, Service, Serving

router = APIRouter(tags=["scoring"])
_PLAIN_PATH = re.compile(r"/api/kbs/([\w.-]{1,64})/score", re.ASCII)  # Other names need decoding, or checking.
_PLAIN_QUERIES: Mapping[bytes, bool] = {b"": True, b"learn=true": True, b"learn=false": False}
_TASK = {
    "type": "object",
    "description": "A task: rows, tables and labels (as nodes), or a graph's nodes and edges; perhaps id and meta.",
}
_EXAMPLES = {
    "row": {"value": {"rows": [{"id": 9, "time": "2026-05-31T12:00Z", "card": 7, "terminal": 41, "amount": 80}]}},
    "label": {"value": {"nodes": [{"id": 9, "label": "yes", "known_from": "2026-06-02T09:00Z"}]}},
    "node": {"value": {"id": "audit", "edges": [{"source": "audit", "target": "ledger"}]}},
}


@router.post(
    "/kbs/{kb}/score",
    response_model=Result,
    openapi_extra={"requestBody": {"required": True, "content": {JSON: {"schema": _TASK, "examples": _EXAMPLES}}}},
)
async def score(
    request: Request,
    service: Serving,
    name: KbName,
    learn: Annotated[bool, Query(description="If false, nothing is remembered, and a read token will do.")] = True,
    reasons: Annotated[bool, Query(description="If true, each node has `why`. It is much slower.")] = False,
) -> Response:
    """The stored model's answer. Bad rows are listed under `refused`; if all are bad, the status is 422."""
    # A mistyped `learn` would have the rows remembered.
    for unknown in request.query_params.keys() - {"kb", "learn", "reasons"}:
        raise InputError(f"unknown option {unknown!r:.60}. There are only learn and reasons; the rest go in the body.")
    return await _answer(service, request.scope, request.receive, name, learn, reasons)


class Shortcut:
    """Takes the usual request to score past FastAPI, whose routing would cost as much as the model does."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        learn = _PLAIN_QUERIES.get(scope["query_string"])
        if learn is not None and scope["method"] == "POST" and (path := _PLAIN_PATH.fullmatch(scope["path"])):
            return await (await _answer(self._service, scope, receive, path[1], learn))(scope, receive, send)
        return await self._app(scope, receive, send)


async def _answer(
    service: Service, scope: Scope, receive: Receive, kb: str, learn: bool, reasons: bool = False
) -> Response:
    began, status = time.perf_counter(), 500
    try:
        if learn and not scope["may_write"]:
            raise HTTPException(403, "this token may only read. With learn=false it may score.")
        answer = _with_reasons if reasons else _scored
        response = Response(await answer(service, kb, await _body(receive), learn), media_type=JSON)
        status = 200
    except errors.HANDLED as error:
        response = errors.refusal(Request(scope), error, errors.worded_for_score)
        status = response.status_code
    finally:
        observe_score(kb, time.perf_counter() - began, status)
    return response


async def _body(receive: Receive) -> bytes:
    pieces = []
    while (message := await receive())["type"] == "http.request":
        pieces.append(message.get("body", b""))
        if not message.get("more_body"):
            return b"".join(pieces)
    raise ClientDisconnect


async def _with_reasons(service: Service, kb: str, body: bytes, learn: bool) -> bytes:
    def answer() -> bytes:
        result = service.client.score(kb, bodies.parsed(body), learn=learn, reasons=True)
        return result.model_dump_json(exclude_unset=True).encode() + b"\n"

    return await service.score(answer)


async def _scored(service: Service, kb: str, body: bytes, learn: bool) -> bytes:
    """In the event loop, since a thread would add half as much again; but not if that would hold other requests up."""

    def answer(at_once: bool) -> bytes:
        result = service.client.scorers.score(kb, body, at_once, learn, errors.worded_for_score)
        return to_json(result) + b"\n"

    try:
        try:
            if not service.is_store_away and len(body) <= guard.SMALL_BODY:
                return answer(True)
        except WouldWait:
            pass
        found = await service.score(partial(answer, False))
    except StoreUnavailable:
        service.is_store_away = True
        raise
    service.is_store_away = False
    return found
