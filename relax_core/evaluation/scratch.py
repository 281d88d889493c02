"""Knowledge bases in memory, for a stream that is solved only to be measured or shown."""

import itertools
from collections.abc import Sequence

from relax_core.errors import InputError
from relax_core.knowledge.models.choosing import may_use_a_model
from relax_core.knowledge.writing.learning import commit_here
from relax_core.run import run
from relax_core.stores.sqlite import SqliteStore
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays


class Scratch:
    """They start empty, and keep only what a later task of the stream may read."""

    def __init__(self, tasks: Sequence[TaskArrays]) -> None:
        self.store = SqliteStore(None)
        self._last = {task.kb: at for at, task in enumerate(tasks)}
        largest = itertools.accumulate((task.size for task in tasks), max)
        self._keeps_models = any(map(may_use_a_model, tasks[1:], largest))

    def run(self, at: int, task: TaskArrays) -> ResultArrays:
        """The task at that place of the stream; or the same with no knowledge base."""
        commit = commit_here if at < self._last.get(task.kb, 0) else lambda result, change: None
        try:
            return run(task, self.store, commit=commit, keeps_model=self._keeps_models)
        except InputError as error:
            raise error.at(f"the task {task.id!r}") from None

    def close(self) -> None:
        self.store.close()
