"""Starts and stops the server."""

import ipaddress
import logging
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from types import FrameType

import uvicorn

from relax_core import resources
from relax_core.errors import InputError, RelaxError
from relax_core.graph import threads
from relax_core.settings import Settings
from relax_producer.api.client import BaseClient, Client
from relax_producer.api.local_client import LocalClient
from relax_producer.web import connections
from relax_producer.web.app import make_app
from relax_producer.web.common.service import Service

_GRACE_SECONDS = 5
_HEAD_BYTES = 2**19  # of a request's line and headers: room for the longest ids, percent-encoded


class Server(uvicorn.Server):
    def __init__(self, service: Service, listener: socket.socket) -> None:
        config = uvicorn.Config(
            make_app(service),
            http=connections.protocol(service.settings.idle_seconds),
            h11_max_incomplete_event_size=_HEAD_BYTES,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level=logging.WARNING,
            access_log=False,  # An address holds a node's id, which erasing could not reach in a log.
            server_header=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        super().__init__(config)
        self._service, self._listener = service, listener
        host, port = listener.getsockname()[:2]
        self.address = f"http://{f'[{host}]' if ':' in host else host}:{port}"

    def serve_until_stopped(self) -> None:
        self.run([self._listener])

    def stop(self) -> None:
        """The second time, it does not wait for requests."""
        self._service.stopping.set()  # Streams would otherwise keep it waiting.
        self.force_exit, self.should_exit = self.should_exit, True

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.stop()


@contextmanager
def listening(settings: Settings, host: str, port: int) -> Iterator[Server]:
    if settings.read_token and settings.token in (None, settings.read_token):
        raise InputError("RELAX_READ_TOKEN is for readers only. Set RELAX_TOKEN too, to another value.")
    threads.use(settings.threads)
    resources.allow_more_files()
    with closing(_bound(host, port, has_token=settings.token is not None)) as listener, _client(settings) as client:
        yield Server(Service(client, settings), listener)


def _bound(host: str, port: int, has_token: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, *_, address = found[0]
        if not (has_token or ipaddress.ip_address(address[0]).is_loopback):
            raise InputError(
                f"other machines could reach {address[0]}, and there is no token. Set RELAX_TOKEN to a long secret,",
                "or leave out {host}.",
            )
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        raise RelaxError(
            f"cannot listen on {host}, port {port}: {error}.", "Check {host}, or try another {port}."
        ) from None
    # Connections inherit this. Without it, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _client(settings: Settings) -> BaseClient:
    if not settings.on_redis:
        return LocalClient(settings)
    client = Client(settings.store, queue=settings.queue, prefix=settings.prefix, backlog=settings.backlog)
    client.server.check()
    return client
