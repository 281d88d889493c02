"""Words an error for HTTP, where an option is a query parameter, and gives it its status."""

import json
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

from relax_core import errors
from relax_core.errors import Message, RelaxError
from relax_producer.web.common.templating import render

_STATUSES: dict[type[Exception], int] = {
    errors.NotFound: 404,
    errors.TaskConflict: 409,
    errors.VerdictConflict: 409,
    errors.JobActive: 409,
    errors.WrongState: 409,
    errors.JobFailed: 409,
    errors.WaitTimeout: 409,
    errors.EventGap: 410,
    errors.TooLarge: 413,
    errors.InputError: 422,
    errors.JobRefused: 422,
    errors.BacklogFull: 429,
    RelaxError: 503,
}
_SPELT = {
    "cancel": "POST /api/jobs/ID/cancel",
    "retry": "POST /api/jobs/ID/retry",
    "status": "GET /api/jobs",
    "label": "`relax label`",
    "nodes": "`nodes`",
    "store": "the server's --store",
    "url": "the server's --store",
    "new_label": '"new_label": true',
    **{name: f"{name}=true" for name in ("replace", "no_header", "undirected")},
}
_KEYS_OF_A_SCORE = ("nodes", "link", "labels", "method", "rank", "only", "top", "precision")
HANDLED = (RelaxError, HTTPException, RequestValidationError, ClientDisconnect)


class Problem(BaseModel):
    detail: str  # the cause, and what to do


def worded(message: Message) -> str:
    def parameter(name: str, value: Any) -> str:
        return _SPELT.get(name) or (
            f"the parameter {name}" if value is None else f"{name}={quote(str(value), safe=':,/')}"
        )

    return message.worded(parameter)


def worded_for_score(message: Message) -> str:
    """A request to score has no parameters for reading, and the options that it does have are keys of its body."""
    message = message.offering([*_KEYS_OF_A_SCORE, "label", "store", "url"])
    return message.worded(lambda name, _: f"`{name}`" if name in _KEYS_OF_A_SCORE else _SPELT[name])


def status_and_cause(error: Exception, worded: Callable[[Message], str] = worded) -> tuple[int, str]:
    if isinstance(error, RelaxError):
        return next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES), worded(error.message)
    if isinstance(error, RequestValidationError | ValidationError):
        fault = error.errors()[0]
        if fault["loc"] == ("body",) or fault["type"] == "json_invalid":
            return 422, "the body must be a JSON object, sent with Content-Type: application/json."
        where = ".".join(str(part) for part in fault["loc"] if part not in ("query", "path"))
        return 422, f"{where:.100}: {fault['msg']}."
    return (error.status_code, error.detail) if isinstance(error, HTTPException) else (400, "the body was cut short.")


def headers_of(status: int) -> dict[str, str]:
    if status == 408:
        return {"Connection": "close"}
    return {"Retry-After": "1"} if status in (429, 503) else {}


def refusal(request: Request, error: Exception, worded: Callable[[Message], str] = worded) -> Response:
    status, cause = status_and_cause(error, worded)
    headers = {**headers_of(status), **(getattr(error, "headers", None) or {})}
    is_api = request.scope["path"].startswith("/api/")
    # Only a browser that opens an address, as for a download, sends this. Some programs also ask for HTML by default.
    if is_api and "upgrade-insecure-requests" not in request.headers:
        return Response(json.dumps({"detail": cause}) + "\n", status, headers, "application/json")
    if status in (401, 403):  # The page's style sheet would be refused too.
        return PlainTextResponse(f"relax: {cause}\n", status, headers)
    return HTMLResponse(render("error.html", status=status, cause=cause, is_api=is_api), status, headers)
