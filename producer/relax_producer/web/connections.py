"""One connection's HTTP: uvicorn's quicker protocol, with the limits that it lacks."""

import asyncio
import time
from typing import cast
from urllib.parse import unquote

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_CHECKS = 4  # in each time limit
_HEAD_BYTES = 2**19  # of a request's line and headers: room for the longest ids, percent-encoded
_PARSED_URL_BYTES = 2**16 - 1  # the most that httptools can split


class _Joining:
    """Stands for an answer's transport, and sends the headers with the body if that follows at once."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop, self.is_closing = transport, loop, transport.is_closing
        self._held: bytes | None = None  # None before the first write

    def write(self, data: bytes) -> None:
        if self._held is None:
            self._held = data
            self._loop.call_soon(self._flush)
        else:
            data, self._held = self._held + data, b""
            self._transport.write(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._held:
            self.write(b"")


class _Connection(HttpToolsProtocol):
    """The client has `idle_seconds` to finish a request's headers, and to take some of an answer."""

    idle_seconds: float

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._state: object = None
        self._since, self._head_bytes = time.monotonic(), 0
        self._check_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def resume_writing(self) -> None:
        self._since = time.monotonic()
        super().resume_writing()

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._head_bytes += len(data)
        while data:
            try:
                self.parser.feed_data(data)
                data = b""
            except httptools.HttpParserUpgrade as offer:
                data = self._head_without_upgrade() + data[offer.args[0] :] if self._should_upgrade() else b""
                self.parser = httptools.HttpRequestParser(self)
            except httptools.HttpParserError:
                return self.send_400_response("This is not valid HTTP.")
        if self._head_bytes > _HEAD_BYTES:
            self.send_400_response("The headers are too long.")
        return None

    def on_headers_complete(self) -> None:
        self._head_bytes, url = 0, self.url
        self.url = b"/" if (is_long := len(url) > _PARSED_URL_BYTES) else url
        super().on_headers_complete()  # The request's task starts only later.
        if is_long:
            self.url, (path, _, query) = url, url.partition(b"?")
            self.scope.update({"path": unquote(path.decode("ascii")), "raw_path": path, "query_string": query})
        if self.cycle and self.cycle.transport is self.transport:
            self.cycle.transport = cast(asyncio.Transport, _Joining(self.transport, self.loop))

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0  # Trailers are counted like headers.
        super().on_body(body)

    def _should_upgrade(self) -> bool:
        """uvicorn then leaves the request alone. It would drop the body of one that offers HTTP/2, as Java's do."""
        return self._get_upgrade() is not None

    def _head_without_upgrade(self) -> bytes:
        line = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        return b"\r\n".join([line, *(b": ".join(pair) for pair in self.headers if pair[0] != b"upgrade"), b"", b""])

    def _check_idle(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        is_being_handled = self.cycle and not self.cycle.response_complete and not unsent
        if is_being_handled or self._state != (self.cycle, unsent):
            self._state, self._since = None if is_being_handled else (self.cycle, unsent), time.monotonic()
        self._timer = self.loop.call_later(self.idle_seconds / _CHECKS, self._check_idle)
        if time.monotonic() - self._since >= self.idle_seconds:
            self.transport.abort()


def protocol(idle_seconds: float) -> type[asyncio.Protocol]:
    return type("Connection", (_Connection,), {"idle_seconds": idle_seconds})
