"""What a job does: `run`; but a few rows to be scored go to the journal, so that no scorer has to wait for them."""

from typing import TYPE_CHECKING

from relax_core import joining
from relax_core.graph.sweep import Progress
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.writing.learning import Commit
from relax_core.online.scorer import OtherEpoch
from relax_core.run import run
from relax_core.stores.base import Moved, Store
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays

if TYPE_CHECKING:
    from relax_core.online.rows.scorer import RowScorer

_FEW_ROWS, _MOST_BASES = 100, 8


class QueuedWork:
    def __init__(self, store: Store) -> None:
        self._store, self._scorers = store, dict[str, "RowScorer"]()

    def __call__(self, task: TaskArrays, *, replace: bool, progress: Progress, commit: Commit) -> ResultArrays:
        # A task with an id of its own stays a task, so that it can be forgotten by that id.
        is_event = task.is_of_timed_rows and task.header.options.score and task.header.id is None and not replace
        if not (task.kb and is_event and task.size <= _FEW_ROWS and (result := self._scored(task.kb, task))):
            return run(task, self._store, replace=replace, progress=progress, commit=commit)
        commit(result, None)  # If the worker dies first, the job finds its rows and their first answers.
        if self._scorers[task.kb].should_join:
            joining.join_if_due(self._store, task.kb)
        return result

    def _scored(self, kb: str, task: TaskArrays) -> ResultArrays | None:
        from relax_core.online.rows.scorer import RowScorer  # A graph has no use for it.

        scorer = self._scorers.pop(kb, None)
        for name in list(self._scorers)[:-_MOST_BASES]:
            del self._scorers[name]
        while True:
            try:
                stored = self._store.head(kb)
                if not (scorer and scorer.snapshot.stored.version == stored.version):
                    snapshot = Snapshot.loaded(self._store, kb, stored)
                    if not (snapshot.head.rows and snapshot.head.answering()):
                        return None
                    scorer = RowScorer(snapshot, scorer)
                self._scorers[kb] = scorer
                return scorer.score_task(task)
            except OtherEpoch:
                joining.settle(self._store, kb, wait=False)
            except Moved:
                continue
