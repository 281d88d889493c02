"""Several servers behind one port. The parent accepts each connection, and hands it to its servers in turn.

Left to the system, a client's few long connections would often meet in one process. Each server has a channel to the
parent, on which it says that it is ready and receives connections. When that closes, for whatever reason, it stops.
"""

import logging
import os
import select
import signal
import socket
import subprocess
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from relax_core.errors import RelaxError
from relax_core.settings import Settings

STOP_SECONDS = 15  # A server that is still there so long after its channel has closed is killed.
_RESTART_SECONDS = 1.0  # the least time between two starts in one place
_TICK_SECONDS = 0.1
_log = logging.getLogger("relax")


class _Child:
    def __init__(self, command: Sequence[str], settings: Settings) -> None:
        self.channel, theirs = socket.socketpair()
        given = {f"RELAX_{name.upper()}": str(value) for name, value in settings if value is not None}
        with theirs:
            number = theirs.fileno()
            self.process = subprocess.Popen([*command, str(number)], env=os.environ | given, pass_fds=[number])
        self.channel.setblocking(False)
        self.started, self.is_ready = time.monotonic(), False

    @property
    def is_open(self) -> bool:
        return self.channel.fileno() >= 0

    def listen(self) -> None:
        """A byte says that it is ready, and the channel's end that it is stopping or dead."""
        self.is_ready = False
        with suppress(OSError):
            self.is_ready = bool(self.channel.recv(1))
        if not self.is_ready:
            self.channel.close()

    def takes(self, connection: socket.socket) -> bool:
        with suppress(OSError):
            return self.is_ready and bool(socket.send_fds(self.channel, [b"."], [connection.fileno()]))
        return False


class Parent:
    """`command` starts a server, once its channel's file descriptor is added."""

    def __init__(self, listener: socket.socket, command: Sequence[str], settings: Settings) -> None:
        self._listener, self._command, self._settings = listener, command, settings
        self._children: deque[_Child] = deque()
        self._signals = 0

    def serve_until_stopped(self, count: int, ready: Callable[[], None]) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._note_signal)
        self._listener.setblocking(False)
        try:
            self._children.extend(_Child(self._command, self._settings) for _ in range(count))
            while not (self._signals or all(child.is_ready for child in self._children)):
                if not all(child.is_open for child in self._children):
                    raise RelaxError("a server could not start.")
                self._attend([])
            if not self._signals:
                ready()
            while not self._signals:
                self._replace_the_dead()
                self._attend([self._listener])
        finally:
            self._stop()

    def _note_signal(self, *_: object) -> None:
        self._signals += 1

    def _attend(self, listeners: list[socket.socket]) -> None:
        channels = {child.channel: child for child in self._children if child.is_open}
        for source in select.select([*channels, *listeners], [], [], _TICK_SECONDS)[0]:
            if source in channels:
                channels[source].listen()
            else:
                self._hand_over()

    def _hand_over(self) -> None:
        """If no server is ready the connection is closed, so that its client does not wait."""
        with suppress(OSError), self._listener.accept()[0] as connection:
            for _ in range(len(self._children)):
                self._children.rotate()
                if self._children[0].takes(connection):
                    return

    def _replace_the_dead(self) -> None:
        for place, child in enumerate(list(self._children)):
            if child.is_open or time.monotonic() < child.started + _RESTART_SECONDS or child.process.poll() is None:
                continue
            _log.warning("the server %d ended with %d, so another starts.", child.process.pid, child.process.returncode)
            try:
                self._children[place] = _Child(self._command, self._settings)
            except OSError as error:  # The others go on serving.
                child.started = time.monotonic()
                _log.warning("it could not start: %s", error)

    def _stop(self) -> None:
        """After a second signal, it does not wait for requests."""
        self._listener.close()
        for child in self._children:
            child.channel.close()
        deadline = time.monotonic() + STOP_SECONDS
        for child in self._children:
            while child.process.poll() is None and self._signals < 2 and time.monotonic() < deadline:
                time.sleep(_TICK_SECONDS / 10)
            child.process.kill()
            child.process.wait()
