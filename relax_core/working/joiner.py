"""Joins in a process of its own, where a long one cannot keep the interpreter from requests."""

import json
import signal
import subprocess
import sys
from contextlib import closing, suppress

from relax_core.errors import RelaxError
from relax_core.joining import join_if_due
from relax_core.opening import open_store
from relax_core.settings import Settings


class Joiner:
    """The process ends when its input does, so it does not outlive this one."""

    def __init__(self, settings: Settings) -> None:
        command = [sys.executable, "-P", "-m", __name__]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self._ask(settings.model_dump())

    def join_if_due(self, kb: str) -> bool | None:
        """None if that failed, or the process has gone."""
        return self._ask(kb)

    def close(self) -> None:
        """A join is one swap, so it may be cut off anywhere."""
        with self._process:
            self._process.kill()

    def _ask(self, question: object) -> bool | None:
        assert self._process.stdin and self._process.stdout
        with suppress(OSError, ValueError):
            self._process.stdin.write(f"{json.dumps(question)}\n".encode())
            answer: bool | None = json.loads(self._process.stdout.readline())
            return answer
        return None


def _main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    questions = map(json.loads, sys.stdin)
    with closing(open_store(Settings.load(**next(questions)))) as store, suppress(BrokenPipeError):
        print("true", flush=True)
        for kb in questions:
            joined = None
            with suppress(RelaxError):
                joined = join_if_due(store, kb)
            print(json.dumps(joined), flush=True)


if __name__ == "__main__":
    _main()
