"""What every route shares, and how a request names a knowledge base, a node or a job."""

import threading
from collections.abc import Callable
from typing import Annotated, TypeVar
from urllib.parse import quote, unquote, urlencode

import anyio
from fastapi import Depends, HTTPException, Path, Query, Request

from relax_core.jobs.job import Job
from relax_core.quality.metrics import KnowledgeMetrics
from relax_core.retrying import pauses
from relax_core.settings import Settings
from relax_core.task.schema import checked_name
from relax_producer.api.client import BaseClient, Ticket
from relax_producer.api.knowledge import KnowledgeBase
from relax_producer.web.common.caller import Caller
from relax_producer.web.common.metrics import shared_folder

T = TypeVar("T")

# In a path, this stands for the query parameter of the same name.
_ELSEWHERE = "-"
_DOTS = (".", "..")  # Clients resolve these in a path, even when they are percent-encoded.
_LONG_REQUESTS, _POLLS, _SLOW_SCORES = 256, 16, 32
LONGEST_WAIT = 3600
Wait = Annotated[float, Query(ge=0, le=LONGEST_WAIT, description="Seconds to wait for the job to end.")]
Offset = Annotated[int, Query(ge=0, le=10**9, description="How many to pass over: the last answer's `next`.")]


class Service:
    def __init__(self, client: BaseClient, settings: Settings) -> None:
        self.client, self.settings, self.stopping = client, settings, threading.Event()
        self.metrics = KnowledgeMetrics(settings, shared_folder())
        # Each kind of work has threads of its own, so that none holds up another, or a page.
        self._arriving, self._whole = (anyio.CapacityLimiter(_LONG_REQUESTS) for _ in range(2))
        self._polls, self._scores = anyio.CapacityLimiter(_POLLS), anyio.CapacityLimiter(_SLOW_SCORES)
        self.is_store_away = False  # as the last score found it

    def knowledge(self, name: str) -> KnowledgeBase:
        """For the calling thread."""
        return KnowledgeBase(name, self.client.store)

    async def slowly(self, caller: Caller, call: Callable[[], T], reads_body: bool = False) -> T:
        """For work that may take long: reading tasks, and writing results."""
        threads = self._arriving if reads_body and not caller.has_sent_all else self._whole
        caller.blocks_others = lambda: threads.statistics().tasks_waiting > 0
        return await anyio.to_thread.run_sync(call, limiter=threads)

    async def poll(self, call: Callable[[], T]) -> T:
        """For one quick look at the store."""
        return await anyio.to_thread.run_sync(call, limiter=self._polls)

    async def score(self, call: Callable[[], T]) -> T:
        """For a score that cannot be had at once."""
        return await anyio.to_thread.run_sync(call, limiter=self._scores)

    async def wait(self, caller: Caller, look: Callable[[], T], is_over: Callable[[T], bool], seconds: float) -> T:
        """What `look` gives once that is over, or when the time is up. Between looks it holds no thread."""
        for pause in pauses(seconds):
            if pause:
                await caller.pause(pause)
            if is_over(found := await self.poll(look)) or self.stopping.is_set():
                break
        return found

    async def ended(self, caller: Caller, ticket: Ticket, seconds: float) -> Job:
        """The job once it has ended, or as it is when the time is up."""
        return await self.wait(caller, lambda: self.client.status(ticket), lambda job: not job.active, seconds)


def address(*parts: str, kb: str | None = None, node: str | None = None, **query: object) -> str:
    """A path of these parts, with {kb} and {id} filled in.

    >>> address("kbs", "{kb}", "nodes", "{id}", kb="a/b", node="..")
    '/kbs/a%2Fb/nodes/-?id=..'
    """
    filled = {}
    for name, value in (("kb", kb), ("id", node)):
        if value is not None and f"{{{name}}}" in parts and value not in _DOTS:
            filled[f"{{{name}}}"] = quote(value, safe="")
        elif value is not None:
            filled[f"{{{name}}}"], query[name] = _ELSEWHERE, value
    path = "/" + "/".join([filled.get(part, part) for part in parts])
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given)}" if given else path


def _named(segment: str, given: str | None, what: str) -> str:
    """Routes are matched before decoding, so that %2F is part of a name."""
    try:
        name = unquote(segment, errors="strict")
    except UnicodeDecodeError:
        raise HTTPException(400, f"{what} is not percent-encoded UTF-8.") from None
    if given is not None and name not in (_ELSEWHERE, "", given):
        raise HTTPException(400, f"{what} is in both the path and the query. Write {_ELSEWHERE} in the path.")
    return checked_name(name if given is None else given, what)


_KB, _ID = "the knowledge base's name", "the id"
_INSTEAD = f"Percent-encoded. Or {_ELSEWHERE}, with the query parameter of this name."


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


async def _kb(
    segment: Annotated[str, Path(alias="kb", description=_INSTEAD)],
    given: Annotated[str | None, Query(alias="kb")] = None,
) -> str:
    return _named(segment, given, _KB)


async def _id(
    segment: Annotated[str, Path(alias="id", description=_INSTEAD)],
    given: Annotated[str | None, Query(alias="id")] = None,
) -> str:
    return _named(segment, given, _ID)


def kb_and_id(request: Request) -> tuple[str, str]:
    """As `KbName` and `Id`, for a route that has no dependencies."""
    path, query = request.path_params, request.query_params
    return _named(path["kb"], query.get("kb"), _KB), _named(path["id"], query.get("id"), _ID)


Serving = Annotated[Service, Depends(_service)]
Calling = Annotated[Caller, Depends(_caller)]
KbName = Annotated[str, Depends(_kb)]
Id = Annotated[str, Depends(_id)]
