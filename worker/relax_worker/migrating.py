"""Brings the store up to date in a process of its own.

A migration may start the thread pools of polars, BLAS or the kernels. A pool process that is forked after that
inherits them without their threads, and hangs when it first needs one.
"""

import sys
from contextlib import closing

from relax_core.errors import RelaxError, StoreError
from relax_core.helper_process import HelperProcess, answer, begin
from relax_core.opening import open_server
from relax_core.settings import Settings


def migrate_in_subprocess(settings: Settings) -> None:
    with closing(HelperProcess(__name__, settings)) as child:
        error, status = child.receive(), child.wait()
    if status:
        ended = f"the process that brings the store up to date ended with {status}. Start again to finish."
        raise StoreError(error or ended)


if __name__ == "__main__":
    try:
        open_server(begin()[0]).check()
    except RelaxError as error:
        answer(str(error))
        sys.exit(1)
