"""Ends the command at once on Ctrl-C or SIGTERM."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from relax_producer.files.output.drafts import OPEN_DRAFTS


def _stop(*_: object) -> None:
    # Not by an exception, which an import or a compiler's callback may swallow. Both stores survive a
    # kill at any moment, so only the drafts and the terminal need tidying.
    for draft in OPEN_DRAFTS:
        draft.unlink(missing_ok=True)
    clear_the_bar = b"\r\x1b[2K" if os.isatty(2) else b""
    os.write(2, clear_the_bar + b"relax: stopped.\n")
    os._exit(1)


@contextmanager
def interruptible() -> Iterator[None]:
    earlier = {number: signal.signal(number, _stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
