"""Starts and stops the server."""

import asyncio
import gc
import logging
import math
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

from relax_core import resources
from relax_core.errors import StoreError
from relax_core.graph import threads
from relax_core.progress.stages import counted
from relax_core.settings import Settings
from relax_producer.api.client import BaseClient, Client
from relax_producer.api.local_client import LocalClient
from relax_producer.web import connections
from relax_producer.web.app import make_app
from relax_producer.web.common.service import Service
from relax_producer.web.listener import address_of, bound
from relax_producer.web.processes import STOP_SECONDS

_GRACE_SECONDS, _WARM_UP_SECONDS = 5, 10
_MODELS_AT_START = 32


def configured(app: ASGIApp, idle_seconds: float) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=connections.protocol(idle_seconds),
        loop="asyncio",  # uvloop would save only a few microseconds a request.
        ws="none",
        lifespan="off",
        log_config=None,
        log_level=logging.WARNING,
        access_log=False,  # An address holds a node's id, which erasing could not reach in a log.
        server_header=False,
        timeout_keep_alive=math.ceil(idle_seconds),
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )


class _Serving(uvicorn.Server):
    def __init__(self, service: Service) -> None:
        super().__init__(configured(make_app(service), service.settings.idle_seconds))
        self.service = service

    def warm_up(self) -> None:
        """Loads the models that there are, so that no first score waits. If that takes long, it goes on behind."""

        def load() -> None:
            client = self.service.client
            with suppress(StoreError):
                names = client.store.names()[:_MODELS_AT_START]
                for kb in counted(names, "loading models", len(names)):
                    client.scorers.prepare(kb)
            gc.freeze()  # A full collection would otherwise walk all the libraries, while scores wait.

        (thread := threading.Thread(target=load, name="warm-up", daemon=True)).start()
        thread.join(_WARM_UP_SECONDS)

    def stop(self) -> None:
        """The second time, it does not wait for requests."""
        self.service.stopping.set()  # Streams would otherwise keep it waiting.
        self.force_exit, self.should_exit = self.should_exit, True

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.stop()


class Server(_Serving):
    """With a port of its own."""

    def __init__(self, service: Service, listener: socket.socket) -> None:
        super().__init__(service)
        self._listener, self.address = listener, address_of(listener)

    def serve_until_stopped(self) -> None:
        self.run([self._listener])


class ChildServer(_Serving):
    """One of several, whose connections come from their parent."""

    def __init__(self, service: Service, channel: socket.socket) -> None:
        super().__init__(service)
        self._channel = channel

    def serve_until_stopped(self) -> None:
        self.run([])

    def stop(self) -> None:
        """Ctrl-C reaches it twice, by itself and through the parent. So only the parent may cut it short."""
        if not self.should_exit:
            signal.alarm(STOP_SECONDS)
            super().stop()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        with suppress(OSError):  # The parent has gone, as reading will show.
            self._channel.send(b".")
        asyncio.get_running_loop().add_reader(self._channel, self._receive)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().remove_reader(self._channel)
        self._channel.close()
        await super().shutdown(sockets)

    def _receive(self) -> None:
        loop, sent, numbers = asyncio.get_running_loop(), b"", list[int]()
        with suppress(ConnectionError):
            sent, numbers, *_ = socket.recv_fds(self._channel, 1, 1)
        for number in numbers:
            task = loop.create_task(self._take(socket.socket(fileno=number)))
            self.server_state.tasks.add(task)
            task.add_done_callback(self.server_state.tasks.discard)
        if not sent:
            loop.remove_reader(self._channel)
            self.stop()

    async def _take(self, connection: socket.socket) -> None:
        def protocol() -> asyncio.Protocol:
            return self.config.http_protocol_class(self.config, self.server_state, {})  # type: ignore[call-arg]

        await asyncio.get_running_loop().connect_accepted_socket(protocol, connection)


@contextmanager
def listening(settings: Settings, host: str, port: int) -> Iterator[Server]:
    with closing(bound(settings, host, port)) as listener, _service(settings) as service:
        yield Server(service, listener)


@contextmanager
def as_child(settings: Settings, channel: int) -> Iterator[ChildServer]:
    with _service(settings) as service:
        yield ChildServer(service, socket.socket(fileno=channel))


@contextmanager
def _service(settings: Settings) -> Iterator[Service]:
    threads.use(settings.threads)
    resources.allow_more_files()
    with _client(settings) as client, closing((service := Service(client, settings)).metrics):
        yield service


def _client(settings: Settings) -> BaseClient:
    if not settings.on_redis:
        return LocalClient(settings)
    client = Client(settings.store, queue=settings.queue, prefix=settings.prefix, backlog=settings.backlog)
    client.server.check()
    return client
