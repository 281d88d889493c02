"""Brings the store up to date in a process of its own.

A migration may start the thread pools of polars, BLAS or the kernels. A pool process that is forked after that
inherits them without their threads, and hangs when it first needs one.
"""

import json
import subprocess
import sys

from relax_core.errors import RelaxError, StoreError
from relax_core.opening import open_server
from relax_core.settings import Settings


def migrate_in_subprocess(settings: Settings) -> None:
    # The settings hold a password, so they are not arguments. If this call is interrupted, `run` kills the process.
    command = [sys.executable, "-P", "-m", __name__]
    done = subprocess.run(command, input=settings.model_dump_json(), stdout=subprocess.PIPE, encoding="utf-8")
    if done.returncode:
        ended = f"the process that brings the store up to date ended with {done.returncode}. Start again to finish."
        raise StoreError(json.loads(done.stdout) if done.stdout else ended)


if __name__ == "__main__":
    try:
        open_server(Settings.load(**json.load(sys.stdin.buffer))).check()
    except RelaxError as error:
        json.dump(str(error), sys.stdout)
        sys.exit(1)
