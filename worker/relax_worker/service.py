"""Starts a Celery worker, with the sweep beside it."""

import gc
import logging
import os
from typing import Any

from celery import signals

from relax_core.settings import Settings
from relax_core.solver import threads as solver_threads
from relax_core.stores.server import Server
from relax_worker.app import make_app
from relax_worker.recovery import Sweeper, check_durability
from relax_worker.runner import Runner

log = logging.getLogger("relax")


def serve(settings: Settings, queues: list[str], concurrency: int, threads: int) -> int:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    server = Server(settings)
    server.check()
    check_durability(server)
    solver_threads.use(threads)

    # Celery reads these, and they would be meant for some other program.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    runner, sweeper = Runner(settings), Sweeper(server)
    app = make_app(settings, queues, runner)

    def ready(**_: Any) -> None:
        if not sweeper.is_alive():
            sweeper.start()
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
        sweeper.stop()
    return int(worker.exitcode or 0)
