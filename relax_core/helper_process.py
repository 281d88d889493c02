"""Runs one of our modules in a process of its own, which talks in lines of JSON and does not outlive its parent."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

from relax_core.settings import Settings

_NICENESS = 10


class HelperProcess(subprocess.Popen[bytes]):
    """The module gets the settings and `given` from `begin`. They are not arguments, since they may hold a password."""

    def __init__(self, module: str, settings: Settings, given: object = None, *, low_priority: bool = False) -> None:
        super().__init__(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            process_group=0,  # Ctrl-C is for the parent to handle, also while the module is being imported.
            creationflags=getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0) * low_priority,
        )
        if low_priority:
            with suppress(AttributeError, OSError):
                os.setpriority(os.PRIO_PROCESS, self.pid, max(os.getpriority(os.PRIO_PROCESS, 0), _NICENESS))
        self.send([settings.model_dump(mode="json"), given])

    def send(self, value: object) -> None:
        assert self.stdin
        with suppress(OSError, ValueError):  # It has ended or been closed, which `receive` and `poll` show.
            self.stdin.write(f"{json.dumps(value)}\n".encode())

    def receive(self) -> Any:
        """Its next `answer`, or None if it has ended."""
        assert self.stdout
        with suppress(OSError, ValueError):
            return json.loads(self.stdout.readline())
        return None

    def close(self) -> None:
        with self:
            self.kill()


def begin(listening: bool = False) -> tuple[Settings, Any]:
    """For the helper. It ends when its input does: at once, unless it is `listening` to the further lines itself."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows has left it in its parent's group.
    if not (line := sys.stdin.readline()):
        sys.exit(1)
    if not listening:
        threading.Thread(target=_end_with_input, daemon=True).start()
    settings, given = json.loads(line)
    return Settings.load(**settings), given


def answer(value: object) -> None:
    print(json.dumps(value), flush=True)


def _end_with_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
