"""The logs that this process has written. While it alone writes to the journal, it need not read them."""

import threading
from collections.abc import Sequence

from relax_core.stores.journal import DIGITS, Logs, Write, extended

_MOST_LOGS = 20_000


class OwnLogs:
    """Of one epoch. They are all that the entries in an unbroken run of its own have written."""

    def __init__(self) -> None:
        self._logs: dict[bytes, bytes] = {}
        self._before = self._last = -1  # the numbers of the entry before the run, and of the run's last
        self._turn = threading.Lock()

    def guess(self, keys: Sequence[bytes], joined: int) -> Logs | None:
        """What a read would give, if no entry has followed. None unless the head has all the entries before the run."""
        with self._turn:
            if not self._before <= joined <= self._last:
                return None
            return Logs(self._last, "", 0, [self._logs.get(key, b"") for key in keys], [])

    def add(self, number: int, writes: Sequence[Write]) -> None:
        """`number` is 0 if the append was refused, which ends the run."""
        with self._turn:
            if number != self._last + 1 or len(self._logs) > _MOST_LOGS:
                self._logs, self._before = {}, number - 1
            self._last = number or -1
            for write in writes if number else ():
                self._logs[write.key] = extended(self._logs.get(write.key, b"")[DIGITS:], number, write.data)

    def trim(self, joined: int) -> None:
        with self._turn:
            self._logs = {key: log for key, log in self._logs.items() if int(log[:DIGITS], 16) > joined}
            self._before = max(self._before, joined)
