"""Starts a Celery worker, with its recovery thread."""

import gc
import logging
import os
import signal
import sys
import threading
import warnings
from contextlib import suppress
from typing import Any

from celery import signals
from celery.worker import state

from relax_core.stores import conditions
from relax_core.stores.server import Server
from relax_worker import pool
from relax_worker.app import configured, consumer
from relax_worker.metrics import serve_metrics
from relax_worker.recovery import Recovery

log = logging.getLogger("relax")
# A job that has not given itself back by then is hung, or in one long step. Celery would wait for it for ever.
_KILL_SECONDS = pool.GRACE_SECONDS + 2


def serve(server: Server, queues: list[str], concurrency: int, threads: int, metrics: tuple[str, int] | None) -> int:
    pool.set_up_logging()
    # Its advice names a flag of Celery's own command, and its risk is pickle, which is not accepted here.
    warnings.filterwarnings("ignore", "You're running the worker with superuser")
    warnings.filterwarnings("ignore", r"(?s).*worker_cancel_long_running_tasks")  # Leases decide that here.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # Until Celery takes it over. It also ends a migration.
    server.check()
    server.check_safe()
    with server.errors():
        for warning in conditions.durability_warnings(server.redis, server.address):
            log.warning(warning)
    if metrics:
        serve_metrics(server, *metrics)

    # Celery reads these, and they would be meant for some other program.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]

    def ready() -> None:
        log.info("ready: %s, queue %s, %d × %d threads", server.address, ", ".join(queues), concurrency, threads)

    def processes() -> list[int]:
        with suppress(AttributeError):  # The pool has not started.
            return list(worker.pool.info["processes"])
        return []

    def busy() -> dict[int, str]:
        """Celery keeps the request of a killed process for some seconds."""
        live = processes()
        return {
            request.worker_pid: name for name, request in state.requests.copy().items() if request.worker_pid in live
        }

    recovery = Recovery(server, queues, concurrency, busy, ready)
    own = {"threads": threads, "queue": queues[0]}  # The training that it queues goes there.
    app = configured(server.settings.model_copy(update=own), [*queues, recovery.probe_queue])
    worker = app.Worker(
        concurrency=concurrency,
        pool="prefork",
        consumer_cls=consumer(server.address, recovery.is_stalled),
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )

    def stop_soon(**_: Any) -> None:
        _send(pool.STOP_SIGNAL, processes())
        timer = threading.Timer(_KILL_SECONDS, kill)
        timer.daemon = True
        timer.start()

    def kill() -> None:
        recovery.take_back(pids := processes())
        _send(signal.SIGKILL, pids)

    signals.worker_ready.connect(lambda **_: None if recovery.is_alive() else recovery.start(), weak=False)
    signals.worker_shutting_down.connect(stop_soon, weak=False)
    gc.freeze()  # The collector then skips the libraries, in every pool process.
    try:
        worker.start()
    finally:
        recovery.stop()
    return int(worker.exitcode or 0)


def _send(number: int, pids: list[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
