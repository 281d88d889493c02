"""The sweep that every worker shares, and checks of the worker's health and of Redis's settings."""

import logging
import os
import socket
import threading
from contextlib import suppress

import redis

from relax_core.errors import RelaxError, StoreError
from relax_core.jobs.ledger import Ledger
from relax_core.jobs.overview import overview
from relax_core.stores.server import Server

log = logging.getLogger("relax")
_SWEEPS_PER_LEASE = 8


def process_name() -> str:
    """How the ledger names this process. `check_alive` reads the host back out of it."""
    return f"{socket.gethostname()}:{os.getpid()}"


class Recovery(threading.Thread):
    def __init__(self, server: Server, queues: list[str]) -> None:
        super().__init__(name="sweep", daemon=True)
        self._server, self._stopped = server, threading.Event()
        self._worker = f"{process_name()} ({' '.join(queues)})"

    def run(self) -> None:
        ledger = Ledger(self._server)
        while not self._stopped.is_set():
            try:
                for name, outcome in ledger.sweep(self._worker):
                    log.warning("job=%s recovered: %s", name, outcome)
            except StoreError as error:
                log.warning("no sweep: %s", error)
            self._stopped.wait(self._server.settings.lease_seconds / _SWEEPS_PER_LEASE)

    def stop(self) -> None:
        self._stopped.set()
        if self.is_alive():
            self.join()
        with suppress(redis.RedisError):  # Then the heartbeat runs out by itself.
            self._server.redis.zrem(self._server.key("workers"), self._worker)


def check_alive(server: Server) -> None:
    if not any(worker.rpartition(":")[0] == socket.gethostname() for worker in overview(server).workers):
        raise RelaxError(f"no worker on this host has a heartbeat at {server.address}. Start one, or see its log.")


def check_durability(server: Server) -> None:
    """Refuse a Redis that may evict, and warn of one that a crash would roll back."""
    info, synced = {}, False
    with server.errors(), suppress(redis.ResponseError):  # Hosted services often disable CONFIG.
        info = server.redis.info()
        synced = server.redis.config_get("appendfsync").get("appendfsync") == "always"
    if info.get("maxmemory") and info.get("maxmemory_policy") != "noeviction":
        raise StoreError(
            f"Redis at {server.address} would delete jobs and knowledge when it is full. "
            "Set its maxmemory-policy to noeviction."
        )
    if not (info.get("aof_enabled") and synced):
        log.warning("unless Redis has appendonly yes and appendfsync always, its crash loses recent jobs.")
