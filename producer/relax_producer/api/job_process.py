"""Runs a SQLite store's job in a process of its own, at a low priority, so that a server goes on scoring at speed."""

import logging
import subprocess
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from relax_core import resources
from relax_core.errors import StoreError
from relax_core.helper_process import HelperProcess, begin
from relax_core.jobs.ledger import Claim, Claimed
from relax_core.jobs.runner import Runner
from relax_core.jobs.sqlite import SqliteLedger
from relax_core.opening import open_file
from relax_core.stores.base import NO_HEAD
from relax_core.stores.keys import job_parts

_LOOK_SECONDS = 0.2
_STARTING = "starting"


def run_apart(ledger: SqliteLedger, claimed: Claimed, is_stopping: Callable[[], bool]) -> None:
    """The process takes the claim over, and ends the job itself."""
    claim, (kb, job_id) = claimed.claim, job_parts(claimed.claim.name)
    settings = ledger.settings.model_copy(update={"store": str(ledger.store.database.path)})
    given = logging.getLogger("relax").getEffectiveLevel(), claim, claimed.waited
    with closing(HelperProcess(__name__, settings, given, low_priority=True)) as child:
        while child.poll() is None and not is_stopping():
            with suppress(StoreError, subprocess.TimeoutExpired):
                # On a busy host, it may take longer than a lease to start.
                if ledger.record(job_id, kb).get("progress", _STARTING) == _STARTING:
                    ledger.update(claim, "renew", _STARTING)
                child.wait(_LOOK_SECONDS)
    # Neither changes a job that has ended.
    ledger.update(claim, "give back" if is_stopping() else "retry", f"its process ended with {child.returncode}")


def _main() -> None:
    settings, (level, claim, waited) = begin()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("relax").setLevel(level)
    kb, job_id = job_parts(claim[0])
    ledger, renewing = (SqliteLedger(open_file(settings), settings) for _ in range(2))

    from relax_core.graph import threads
    from relax_core.run import run

    threads.use(settings.threads or max(resources.cores() - 1, 1))
    if record := ledger.record(job_id, kb):
        claimed = Claimed(Claim(*claim), ledger.blob(record), record["replace"] == "1", waited, NO_HEAD)
        Runner(ledger, renewing).run(claimed, partial(run, store=ledger.store))


if __name__ == "__main__":
    _main()
