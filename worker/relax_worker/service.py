"""Starts a Celery worker, with the sweep beside it."""

import gc
import logging
import os
import warnings
from typing import Any

from celery import signals

from relax_core.solver.kernels import threads as solver_threads
from relax_core.stores.server import Server
from relax_worker.app import make_app
from relax_worker.metrics import serve_metrics
from relax_worker.recovery import Recovery, check_durability
from relax_worker.runner import Runner

log = logging.getLogger("relax")


def _one_line(record: logging.LogRecord) -> bool:
    """Celery logs a traceback for each lost connection and killed process, which the ledger expects."""
    record.exc_info = None
    return record.name != "celery.worker.request"


def serve(server: Server, queues: list[str], concurrency: int, threads: int, metrics: tuple[str, int] | None) -> int:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.root.handlers[0].addFilter(_one_line)
    log.setLevel(logging.INFO)
    # Its advice names a flag of Celery's own command, and its risk is pickle, which is not accepted here.
    warnings.filterwarnings("ignore", "You're running the worker with superuser")
    settings = server.settings
    server.check()
    if metrics:
        serve_metrics(server, *metrics)
    check_durability(server)
    solver_threads.use(threads)

    # Celery reads these, and they would be meant for some other program.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    runner, recovery = Runner(settings), Recovery(server, queues)
    app = make_app(settings, queues, runner)

    def ready(**_: Any) -> None:
        if not recovery.is_alive():
            recovery.start()
        log.info("ready: %s, queue %s, %d × %d threads", server.address, ", ".join(queues), concurrency, threads)

    signals.setup_logging.connect(lambda **_: None, weak=False)
    signals.worker_ready.connect(ready, weak=False)
    signals.worker_shutting_down.connect(lambda **_: runner.stop_soon(), weak=False)
    worker = app.Worker(
        concurrency=concurrency,
        pool="prefork",
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    gc.freeze()  # The collector then skips the libraries, in every pool process.
    try:
        worker.start()
    finally:
        recovery.stop()
    return int(worker.exitcode or 0)
