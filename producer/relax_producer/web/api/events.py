"""The endings of jobs, as server-sent events."""

import json
import math
import time
from collections.abc import AsyncIterator
from typing import Annotated

import anyio
from fastapi import APIRouter, Header, Query
from fastapi.responses import StreamingResponse

from relax_core.errors import RelaxError, StoreError
from relax_core.jobs.job import Events, parse_event_id
from relax_core.retrying import pauses
from relax_producer.web.common import errors
from relax_producer.web.common.service import Service, Serving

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
    feed = _Feed(service, last_event_id or after, kb, math.inf if timeout is None else timeout)
    return _EventStream(feed.stream(feed.read()), headers={"X-Accel-Buffering": "no"})


class _Feed:
    """It waits out an outage of the store, since a browser's EventSource gives up for good on any status but 200."""

    def __init__(self, service: Service, after: str | None, kb: str | None, timeout: float) -> None:
        if after is not None:
            parse_event_id(after)
        self._service, self._after, self._kb, self._timeout = service, after, kb, timeout
        self._follower: Events | None = None
        self._deadline, self._is_away = time.monotonic() + timeout, False
        self._is_behind = False  # whether the last read found events, so that there may be more

    def read(self) -> str:
        """What there is to send now."""
        text, self._is_behind = "", False
        try:
            if not self._follower:
                self._follower = self._service.client.follower(self._after)
                text = _place(self._follower.after)
            found = self._follower.read(0)
        except StoreError as error:
            if not (self._follower or self._is_away):
                # An id starts with a time, so "from now on" can be fixed without the store.
                self._after = self._after or f"{time.time_ns() // 10**6}-0"
                text = _place(self._after)
            text, self._is_away = text + ("" if self._is_away else _error(error)), True
            return text
        self._is_away, self._is_behind = False, bool(found)
        if wanted := [event for event in found if self._kb in (None, event.kb)]:
            self._deadline = time.monotonic() + self._timeout
        return text + "".join(f"id: {event.event}\ndata: {event.model_dump_json()}\n\n" for event in wanted)

    async def stream(self, text: str) -> AsyncIterator[str]:
        while True:
            yield text or ": still here\n\n"
            if time.monotonic() >= self._deadline and not self._is_behind:
                return
            try:
                for pause in pauses(min(self._deadline - time.monotonic(), _QUIET_SECONDS)):
                    await anyio.sleep(pause)
                    if self._service.stopping.is_set():
                        return
                    if (text := await self._service.poll(self.read)) or self._is_behind:
                        break
            except RelaxError as error:
                yield _error(error)
                return


def _place(event: str) -> str:
    """An id with no data, so that a client that loses the connection before any event still misses none."""
    return f"id: {event}\n\n"


def _error(error: RelaxError) -> str:
    return f"event: error\ndata: {json.dumps({'detail': errors.worded(error.message)})}\n\n"
