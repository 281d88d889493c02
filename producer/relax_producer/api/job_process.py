"""Runs a SQLite store's job in a process of its own, at a low priority, so that a server goes on scoring at speed."""

import json
import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from relax_core import resources
from relax_core.errors import StoreError
from relax_core.jobs.ledger import Claim, Claimed
from relax_core.jobs.runner import Runner
from relax_core.jobs.sqlite import SqliteLedger
from relax_core.opening import open_file
from relax_core.settings import Settings
from relax_core.stores.base import NO_HEAD
from relax_core.stores.keys import job_parts

_NICENESS = 10
_LOOK_SECONDS = 0.2
_STARTING = "starting"


def run_apart(ledger: SqliteLedger, claimed: Claimed, is_stopping: Callable[[], bool]) -> None:
    """The process takes the claim over, and ends the job itself."""
    claim, (kb, job_id) = claimed.claim, job_parts(claimed.claim.name)
    settings = ledger.settings.model_dump() | {"store": str(ledger.store.database.path)}
    level = logging.getLogger("relax").getEffectiveLevel()
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        creationflags=getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0),
    ) as child:
        assert child.stdin
        with suppress(OSError):  # It has ended already.
            _lower_priority(child.pid)
            os.write(child.stdin.fileno(), f"{json.dumps([settings, level, claim, claimed.waited])}\n".encode())
        while child.poll() is None and not is_stopping():
            with suppress(StoreError, subprocess.TimeoutExpired):
                # On a busy host, it may take longer than a lease to start.
                if ledger.record(job_id, kb).get("progress", _STARTING) == _STARTING:
                    ledger.update(claim, "renew", _STARTING)
                child.wait(_LOOK_SECONDS)
        child.kill()
    # Neither changes a job that has ended.
    ledger.update(claim, "give back" if is_stopping() else "retry", f"its process ended with {child.returncode}")


def _lower_priority(pid: int) -> None:
    with suppress(AttributeError, OSError):
        os.setpriority(os.PRIO_PROCESS, pid, max(os.getpriority(os.PRIO_PROCESS, 0), _NICENESS))


def _main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    given, level, claim, waited = json.loads(sys.stdin.buffer.readline())
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("relax").setLevel(level)
    settings, (kb, job_id) = Settings.load(**given), job_parts(claim[0])
    ledger, renewing = (SqliteLedger(open_file(settings), settings) for _ in range(2))
    threading.Thread(target=_end_with_parent, daemon=True).start()

    from relax_core.graph import threads
    from relax_core.run import run

    threads.use(settings.threads or max(resources.cores() - 1, 1))
    if record := ledger.record(job_id, kb):
        claimed = Claimed(Claim(*claim), ledger.blob(record), record["replace"] == "1", waited, NO_HEAD)
        Runner(ledger, renewing).run(claimed, partial(run, store=ledger.store))


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    _main()
