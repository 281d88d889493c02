"""Closes connections that stall where no route can see it, which uvicorn would keep for ever."""

import asyncio
import time

from uvicorn.protocols.http.h11_impl import H11Protocol

_CHECKS = 4  # in each time limit


def protocol(idle_seconds: float) -> type[asyncio.Protocol]:
    # Unlike httptools, h11 limits the size of headers.
    class Watched(H11Protocol):
        """The client has that long to finish a request's headers, and to take some of an answer."""

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._state: object = None
            self._since = time.monotonic()
            self._check_idle()

        def connection_lost(self, exc: Exception | None) -> None:
            self._timer.cancel()
            super().connection_lost(exc)

        def resume_writing(self) -> None:
            self._since = time.monotonic()
            super().resume_writing()

        def _check_idle(self) -> None:
            unsent = self.transport.get_write_buffer_size()
            is_being_handled = self.cycle and not self.cycle.response_complete and not unsent
            if is_being_handled or self._state != (self.cycle, unsent):
                self._state, self._since = None if is_being_handled else (self.cycle, unsent), time.monotonic()
            self._timer = self.loop.call_later(idle_seconds / _CHECKS, self._check_idle)
            if time.monotonic() - self._since >= idle_seconds:
                self.transport.abort()

    return Watched
