"""The client of one request: what it sends, and whether it has gone or fallen silent."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

_CHECK_SECONDS = 0.5
_IDLE_SECONDS_IF_BLOCKING = 2
_READ_AHEAD = 2**18  # bytes


class Caller:
    """Every request's body comes through one of these, so that none is awaited for ever."""

    def __init__(self, receive: Receive, idle_seconds: float, stopping: threading.Event) -> None:
        self._receive, self._idle_seconds, self._stopping = receive, idle_seconds, stopping
        self._ahead: deque[Message] = deque()
        self.has_sent_all = self.is_answered = False
        # Whether the request has a thread that another is waiting for.
        self.blocks_others: Callable[[], bool] = lambda: False

    async def receive(self) -> Message:
        """As ASGI's. Raises 408 if the body stalls."""
        since = time.monotonic()
        while not self._ahead:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS):  # It costs a fraction of what anyio's does.
                    return await self._next()
            if not (self.has_sent_all or self.is_answered):
                self.check_server()
                self._check_silence(time.monotonic() - since)
        return self._ahead.popleft()

    async def pause(self, seconds: float) -> None:
        """Sleeps, but raises if the client goes. That shows only behind what it has sent, so this reads ahead."""
        with anyio.move_on_after(seconds):
            while sum(len(message.get("body", b"")) for message in self._ahead) < _READ_AHEAD:
                if (message := await self._next())["type"] == "http.disconnect":
                    raise ClientDisconnect
                self._ahead.append(message)
            await anyio.sleep_forever()

    def check_server(self) -> None:
        if self._stopping.is_set():
            raise HTTPException(
                503, "the server is stopping. Send the rest again; sending all of it again is safe too."
            )

    async def _next(self) -> Message:
        message = await self._receive()
        self.has_sent_all = not message.get("more_body")
        return message

    def _check_silence(self, seconds: float) -> None:
        if seconds > self._idle_seconds or (seconds > _IDLE_SECONDS_IF_BLOCKING and self.blocks_others()):
            fix = "Send the request again. A stream of tasks stays open if it sends blank lines."
            raise HTTPException(408, f"no more of the body came for {seconds:.0f} s. {fix}")
