"""Keeps models in memory for a client or a knowledge base, from its first score until it is closed."""

import os
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from relax_core.settings import Settings
from relax_core.stores.base import Store
from relax_core.task.schema import Result, Task, checked_name

if TYPE_CHECKING:
    from relax_core.scorers import Scorers

Joined = Callable[[Store, str], Any]


class OwnScorers:
    """A forked process gets scorers of its own, and leaves its parent's connections alone."""

    def __init__(self) -> None:
        self._by_process: dict[int, Scorers] = {}
        self._locks: dict[int, threading.Lock] = {}
        weakref.finalize(self, _close, self._by_process)

    def __reduce__(self) -> tuple[type["OwnScorers"], tuple[()]]:
        return OwnScorers, ()

    def get(self, settings: Callable[[], Settings], joined: Joined) -> "Scorers":
        if found := self._by_process.get(process := os.getpid()):
            return found
        from relax_core.scorers import Scorers  # The solver is slow to load, and most clients only submit.

        with self._locks.setdefault(process, threading.Lock()):
            if process not in self._by_process:
                self._by_process[process] = Scorers(settings(), joined)
            return self._by_process[process]

    def close(self) -> None:
        _close(self._by_process)


def _close(by_process: "dict[int, Scorers]") -> None:
    if found := by_process.pop(os.getpid(), None):
        found.close()


def scored(scorers: "Scorers", kb: str, task: Task | Mapping[str, Any], learn: bool) -> Result:
    body = task.model_dump(exclude_unset=True) if isinstance(task, Task) else task
    return Result.model_validate(scorers.score(checked_name(kb, "a knowledge base's name"), body, learn=learn))
