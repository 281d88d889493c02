"""Answers small tasks of a graph under one version of the head, as `run` would."""

import time
from collections.abc import Iterator
from typing import Any

from relax_core.ingest.online.nodes import MOST_EDGES, NodeReader, Read
from relax_core.knowledge.models import storage
from relax_core.knowledge.models.choosing import suits
from relax_core.knowledge.reading import erased
from relax_core.knowledge.stored import inputs
from relax_core.knowledge.stored.head import NANOSECONDS
from relax_core.knowledge.stored.keys import distinct_keys
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.writing.learning import new_labels
from relax_core.labels import NOW
from relax_core.learn.solving import result_of, solve
from relax_core.online.nodes.entries import Entry
from relax_core.online.nodes.neighbours import Neighbours
from relax_core.online.scorer import AsTask, Body, Scorer, WouldWait
from relax_core.task import mentions
from relax_core.task.result import ResultArrays
from relax_core.task.schema import Options
from relax_core.task.task import TaskArrays, with_rest

_MOST_NODES = 1000  # More would keep Redis from others for too long.
_MOST_AT_ONCE, _MOST_BYTES_AT_ONCE = 200, 2**15  # edges; and of the body
_ROWS_A_TASK = 4  # It counts as so many towards the next join, which then takes about as long as one of rows.
_ONLY_SCORE = Options(score=True)


class NodeScorer(Scorer):
    def __init__(self, snapshot: Snapshot, earlier: Scorer | None) -> None:
        head, before = snapshot.head, earlier if isinstance(earlier, NodeScorer) else None
        listed = self._listed = head.answering()[0]
        super().__init__(snapshot, f"{listed.name} {head.erased_at} {head.pinned_at} {head.forgets}")
        record = storage.read(snapshot, listed)
        reader = before._reader if before and before._listed.record == listed.record else None
        self._reader: NodeReader = reader or NodeReader(snapshot.kb, record.schema, record.model.rank)
        labels = with_rest(head.named_labels(), record.model.rank)
        self._labels = set(record.model.labels).intersection(head.labels)  # that a task may bring
        neighbours = before._neighbours if before else None
        self._neighbours: Neighbours = Neighbours(snapshot, listed, record.model, labels, neighbours)
        self._erased: erased.Filter | None = before._erased if before and before._epoch == self._epoch else None
        if head.erased_at and not self._erased:
            self._erased = erased.Filter(snapshot)
        # Else only `run` can say which model answers, and what the task is to the current graph.
        now = time.time_ns() // NANOSECONDS, NOW
        self._is_usual = inputs.role_of(snapshot, now, 0, None) == "small"
        self._is_usual &= suits(record.model, record.model.rank, labels)

    def warm_up(self) -> None:
        self.score({"nodes": [{"id": "new"}], "edges": [{"source": "new", "target": "old"}]}, False, False)

    def score(self, body: Body, learn: bool, at_once: bool) -> dict[str, Any] | AsTask:
        if at_once and isinstance(body, bytes) and len(body) > _MOST_BYTES_AT_ONCE:
            raise WouldWait
        read = self._reader.quickly(body, learn) if self._is_usual else None
        if read and self._erased and self._erased.may_have(_texts_of(read)):
            read = None
        if at_once and not (read and len(read.task.edges) <= _MOST_AT_ONCE):
            raise WouldWait
        if not read:
            if not self._takes(task := self._reader.normalised(body, learn)):
                return AsTask(task)
            read = self._reader.by_schema(body, task)
        if result := self._answer(read):
            return self.shown(result)
        return super().score(body, learn, at_once)

    def shown(self, result: ResultArrays) -> dict[str, Any]:
        return result.plain()

    def _takes(self, task: TaskArrays) -> bool:
        header = task.header
        return (
            self._is_usual
            and not (task.row_data or task.is_untimed_rows or task.doubtful)
            and len(task.ids) <= _MOST_NODES
            and len(task.edges) <= MOST_EDGES
            and header.options in (_ONLY_SCORE, self._reader.options)
            and header.time is None
            and header.labels is None
            and task.since is None
            and set(task.labels) <= self._labels
            and erased.keep_out(self.snapshot, task, (), NOW) is task
        )

    def _answer(self, read: Read) -> ResultArrays | None:
        """None if its id has come before."""
        task = read.task
        if not (found := self._neighbours.read(self, task, distinct_keys(task.ids))):
            return None
        memory = found.memory
        evidence, solution = solve(task, memory)
        result = result_of(task, memory, evidence, solution, read.notes)
        if not task.header.learn:
            return result
        assert memory.start and solution.states
        only_named, count = memory.start.only_named(task), new_labels(task, memory) if task.labels else 0
        entry = Entry.of(self.snapshot.head, task, result, solution, evidence, only_named, count)
        new = (
            solution.states
            if memory.start.stateless is None
            else solution.states.take(~only_named[solution.states.node])
        )
        writes = self._neighbours.writes(found, task, new)
        return result if self.append(entry.to_bytes(), writes, _ROWS_A_TASK * (1 + task.size // 100)) else None


def _texts_of(read: Read) -> Iterator[str]:
    """Its ids, and all in its cells that could be one."""
    yield from read.task.ids.to_list()
    for cell in read.cells:
        yield from mentions.pieces(cell)
