"""Celery's tasks and hooks, which it imports in each pool process, whether that was forked or spawned."""

import logging
import signal
from functools import cache
from typing import Any

from celery import current_app, shared_task, signals

from relax_core.graph import threads
from relax_core.stores import messages
from relax_worker.liveness import start_heartbeat
from relax_worker.process import PoolProcess

log = logging.getLogger("relax")
# The worker sends this to its pool when it is shutting down.
STOP_SIGNAL = signal.SIGUSR2
# How long a job may go on after SIGTERM. Docker waits 10 seconds before it kills.
GRACE_SECONDS = 5.0


def _is_shown(record: logging.LogRecord) -> bool:
    """Celery logs a traceback for each lost connection and killed process, which the ledger expects."""
    if record.name.startswith(("celery.worker", "kombu")):
        record.exc_info = None
    return record.name != "celery.worker.request"


@signals.setup_logging.connect  # type: ignore[untyped-decorator]
def set_up_logging(**_: Any) -> None:
    if not logging.root.handlers:
        logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
        logging.root.handlers[0].addFilter(_is_shown)
        log.setLevel(logging.INFO)


@cache
def _process() -> PoolProcess:
    threads.use(current_app.conf.relax.threads)
    process = PoolProcess(current_app.conf.relax)
    start_heartbeat(process.ledger, lambda: process.runner.steps)
    return process


@signals.worker_process_init.connect  # type: ignore[untyped-decorator]
def _begin(**_: Any) -> None:
    signal.signal(STOP_SIGNAL, lambda *_: _process().runner.stop_after(GRACE_SECONDS))


@shared_task(name=messages.RUN)  # type: ignore[untyped-decorator]
def run(queue: str) -> None:
    _process().run(queue)


@shared_task(name=messages.PROBE)  # type: ignore[untyped-decorator]
def probe(name: str) -> None:
    _process().probe(name)
