"""The real worker, with faults that a task's meta asks for.

    {"fault": "raise" or "kill", "until": PATH}   on every attempt, until that file exists
    {"fault": "freeze", "until": PATH}            stops the whole worker just before it commits, once
    {"fault": "hold", "until": PATH}              sweeps on until that file exists
    {"fault": "spin", "until": PATH}              computes in one long step until that file exists
    {"seconds": 0.01}                             takes that much longer, deaf to any call to stop

While a file called `broken` exists, the worker's health probe fails.
GRACE sets how long a job may go on after SIGTERM.
With UNGUARDED set, a commit checks neither its lease nor that the task is new.
"""

import os
import signal
import time
from contextlib import closing
from pathlib import Path

from builders import learn, overlapping
from relax_core.jobs.runner import Runner
from relax_core.knowledge.stored.draft import Draft
from relax_core.run import run
from relax_core.stores import server
from relax_core.stores.sqlite import SqliteStore
from relax_core.working import queued
from relax_worker import pool, process
from relax_worker.main import main


def faulty(task, store, *, progress=None, commit=None, **how):
    if not commit:  # The worker's health probe.
        if Path("broken").exists():
            raise ImportError("a library is missing")
        return None  # Loading the solver for it would take each test a second or two.
    meta = task.header.meta or {}
    flag = Path(meta.get("until", "/"))

    def due(fault):
        return meta.get("fault") == fault and not flag.exists()

    def late_commit(result, change):
        time.sleep(meta.get("seconds", 0))
        while due("hold"):
            progress(1, 2)
            time.sleep(0.02)
        while due("spin"):
            pass
        if due("freeze"):
            flag.write_text(str(os.getpgid(0)))
            os.killpg(0, signal.SIGSTOP)
        commit(result, change)

    if due("raise"):
        raise ZeroDivisionError("asked to fail")
    if due("kill"):
        os.kill(os.getpid(), signal.SIGKILL)
    return run(task, store, progress=progress, commit=late_commit, **how)


def unguarded(script, source=server._source):
    guards = ("token ~= job.token", "if state == 'done' then return {'ok'}")
    return "\n".join(line for line in source(script).splitlines() if not any(guard in line for guard in guards))


process.run = queued.run = faulty  # On import, since that is all that a spawned pool process does.
pool.GRACE_SECONDS = float(os.environ.get("GRACE", pool.GRACE_SECONDS))
if "RELAX_TIME_LIMIT_SECONDS" in os.environ:  # A short limit must not be spent on loading the kernels.
    with closing(SqliteStore(None)) as scratch:
        for number in range(2):
            learn(scratch, overlapping(number))
if os.environ.get("UNGUARDED"):
    server._source = unguarded
    Draft.expect = Runner.check = lambda *_: None

if __name__ == "__main__":
    main()
