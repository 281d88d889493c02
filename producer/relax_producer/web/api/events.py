"""The endings of jobs, as server-sent events."""

import json
import math
import time
from collections.abc import AsyncIterator
from typing import Annotated

import anyio
from fastapi import APIRouter, Header, Query
from fastapi.responses import StreamingResponse

from relax_core.errors import RelaxError
from relax_core.jobs.records import Event, Events
from relax_core.retrying import pauses
from relax_producer.web import errors
from relax_producer.web.service import Service, Serving

router = APIRouter(tags=["jobs"])
_QUIET_SECONDS = 15  # Proxies close a connection that says nothing for long.


class _EventStream(StreamingResponse):
    media_type = "text/event-stream"


@router.get("/events", response_class=_EventStream)
def events(
    service: Serving,
    after: Annotated[str | None, Query(description="Resume after this event; 0 is all that are kept.")] = None,
    last_event_id: Annotated[str | None, Header(description="The same, and it outranks `after`.")] = None,
    kb: Annotated[str | None, Query(description="Only this knowledge base's jobs.")] = None,
    timeout: Annotated[float | None, Query(ge=0, description="End when none comes for this many seconds.")] = None,
) -> _EventStream:
    """An event each time a job ends, by default from now on. 410 if some have expired unseen."""
    follower = service.client.follower(last_event_id or after)
    start = follower.after
    stream = _stream(service, follower, start, follower.read(0), kb, math.inf if timeout is None else timeout)
    return _EventStream(stream, headers={"X-Accel-Buffering": "no"})


async def _stream(
    service: Service, follower: Events, start: str, found: list[Event], kb: str | None, timeout: float
) -> AsyncIterator[str]:
    # An id with no data, so that a client that loses the connection before any event still misses none.
    text, deadline = f"id: {start}\n\n", time.monotonic() + timeout
    while True:
        if wanted := [event for event in found if kb in (None, event.kb)]:
            deadline = time.monotonic() + timeout
        yield text + "".join(f"id: {event.event}\ndata: {event.model_dump_json()}\n\n" for event in wanted)
        try:
            for pause in pauses(min(deadline - time.monotonic(), _QUIET_SECONDS)):
                await anyio.sleep(pause)
                if service.stopping.is_set():
                    return
                if found := await anyio.to_thread.run_sync(follower.read, 0):
                    break
        except RelaxError as error:
            yield f"event: error\ndata: {json.dumps({'detail': errors.worded(error.message)})}\n\n"
            return
        if time.monotonic() >= deadline and not any(kb in (None, event.kb) for event in found):
            return
        text = "" if found else ": still here\n\n"
