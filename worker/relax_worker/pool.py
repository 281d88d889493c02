"""What a pool process does, whether it was forked or spawned. Celery imports this in each."""

import logging
import signal
from functools import cache
from typing import Any

from celery import current_app, shared_task, signals

from relax_core.graph import threads
from relax_core.stores import messages
from relax_worker.runner import Runner

log = logging.getLogger("relax")
# The worker sends this to its pool when it is shutting down.
STOP_SIGNAL = signal.SIGUSR2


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
def _runner() -> Runner:
    threads.use(current_app.conf.relax.threads)
    runner = Runner(current_app.conf.relax)
    runner.start_pulse()
    return runner


@signals.worker_process_init.connect  # type: ignore[untyped-decorator]
def _begin(**_: Any) -> None:
    signal.signal(STOP_SIGNAL, lambda *_: _runner().stop_soon())


@shared_task(name=messages.RUN)  # type: ignore[untyped-decorator]
def run(queue: str) -> None:
    _runner().run(queue)


@shared_task(name=messages.PROBE)  # type: ignore[untyped-decorator]
def probe(name: str) -> None:
    _runner().probe(name)
