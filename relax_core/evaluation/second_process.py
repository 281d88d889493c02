"""Runs one function in a second process while the caller works on. Small solves hold the GIL, so a thread would not do.

The process is a new interpreter, and no fork: polars has threads. Unlike `multiprocessing`, it does not import the
caller's script, which so needs no main guard.
"""

import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

from relax_core import resources
from relax_core.graph import threads
from relax_core.graph.sweep import Progress

T = TypeVar("T")
Work = Callable[[Progress], T]

# It takes its work before it imports anything slow, so that the caller is not kept waiting. Its life is short, and
# collecting garbage as often as usual would take a good part of it.
_START = f"""
import gc, pickle, sys
sys.path[:], count, work = pickle.load(sys.stdin.buffer)
gc.set_threshold(100_000)
from {__name__} import serve
serve(count, work)
"""
_STEPS = 100  # of progress. They wait in the pipe until the caller asks for the result
# The memory that the two processes are taken to need: for themselves, and for each byte of the work's input.
_BASE_BYTES, _BYTES_A_BYTE = 2**30, 20


@contextmanager
def in_second_process(work: Work[T]) -> Iterator[Work[T]]:
    """Gives a function that waits for the result. `work` must change nothing, and be fit for `pickle`.

    With one core or little memory, or if the process fails, that function does the work, and so raises its errors.
    """
    if not (packed := _packed(work)):
        yield work
        return
    with ExitStack() as stack:
        answers = None
        with suppress(OSError):
            command, pipe = [sys.executable, "-P", "-c", _START], subprocess.PIPE
            child = stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL))
            stack.callback(child.kill)
            assert child.stdin
            with child.stdin:
                pickle.dump((sys.path, threads.available(), packed), child.stdin)
            answers = child.stdout
        del packed

        def result(progress: Progress) -> T:
            while answers:
                try:
                    step, found = pickle.load(answers)
                except Exception:  # It has ended early, or something else has written to its output.
                    break
                if step is None:
                    return found  # type: ignore[no-any-return]
                progress(*step)
            return work(progress)

        yield result


def _packed(work: Work[T]) -> bytes | None:
    """None if there can be no second process."""
    if threads.available() < 2 or not sys.executable or getattr(sys, "frozen", False):
        return None
    packed = pickle.dumps(work)
    return packed if _BASE_BYTES + _BYTES_A_BYTE * len(packed) <= resources.memory() else None


def serve(count: int, work: bytes) -> None:
    """If the caller has gone, the next step of progress fails, which ends this process."""
    threads.use(count)
    answers, sys.stdout, shown = sys.stdout.buffer, sys.stderr, -1

    def send(step: tuple[int, int] | None, found: object) -> None:
        answers.write(pickle.dumps((step, found)))
        answers.flush()

    def progress(done: int, total: int) -> None:
        nonlocal shown
        if shown != (shown := _STEPS * done // max(total, 1)):
            send((done, total), None)

    send(None, pickle.loads(work)(progress))
