"""What a job does: `run`; but a few rows to be scored go to the journal, so that no scorer has to wait for them."""

from functools import partial

from relax_core import joining
from relax_core.graph.sweep import Progress
from relax_core.knowledge.stored.head import Head
from relax_core.knowledge.writing.learning import Commit
from relax_core.run import run
from relax_core.stores.base import Store
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays
from relax_core.working.scorer_cache import ScorerCache

_FEW_ROWS, _MOST_BASES = 100, 8


class QueuedWork:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._cache = ScorerCache(store, _MOST_BASES, partial(joining.settle, store, wait=False))

    def __call__(self, task: TaskArrays, *, replace: bool, progress: Progress, commit: Commit) -> ResultArrays:
        # A task with an id of its own stays a task, so that it can be forgotten by that id.
        is_event = task.is_of_timed_rows and task.header.options.score and task.header.id is None and not replace
        if task.kb and is_event and task.size <= _FEW_ROWS and self._is_ready(task.kb):
            scorer, result = self._cache.scored(task.kb, lambda scorer: scorer.score_task(task))
            if result:
                commit(result, None)  # If the worker dies first, the job finds its rows and their first answers.
                if scorer.should_join:
                    joining.join_if_due(self._store, task.kb)
                return result
        return run(task, self._store, replace=replace, progress=progress, commit=commit)

    def _is_ready(self, kb: str) -> bool:
        """Whether it has a model of timed rows. No thread renews the scorer here, so this does."""
        stored, scorer = self._store.head(kb), self._cache.scorers.get(kb)
        if scorer and scorer.snapshot.stored.version == stored.version:
            return True
        if is_ready := bool((head := Head.from_bytes(stored.head)).rows and head.answering()):
            self._cache.loaded(kb, scorer)
        return is_ready
