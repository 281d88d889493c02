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
from relax_core.knowledge.stored.keys import distinct_keys, key_of
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.writing.learning import new_labels
from relax_core.labels import NOW
from relax_core.learn.solving import result_of, solve
from relax_core.online.nodes import digits
from relax_core.online.nodes.entries import Entry
from relax_core.online.nodes.neighbours import Found, Neighbours
from relax_core.online.nodes.own_logs import OwnLogs
from relax_core.online.nodes.turns import Answering
from relax_core.online.scorer import AsTask, Body, Scorer, WouldWait
from relax_core.stores.journal import Write
from relax_core.task import mentions
from relax_core.task.schema import Options
from relax_core.task.task import TaskArrays, with_rest

_MOST_NODES = 1000  # More would keep Redis from others for too long.
_MOST_AT_ONCE, _MOST_BYTES_AT_ONCE = 200, 2**15  # edges; and of the body
# Towards the next join, a task of up to this size counts as so many rows.
_SIZE_OF_A_TASK, _ROWS_A_TASK = 100, 4
_ONLY_SCORE = Options(score=True)


class NodeScorer(Scorer):
    def __init__(self, snapshot: Snapshot, earlier: Scorer | None) -> None:
        head, before = snapshot.head, earlier if isinstance(earlier, NodeScorer) else None
        listed = self._listed = head.answering()[0]
        # Logs rest on these. A new model needs no new epoch, since each state names its own.
        epoch = repr((head.salt, head.labels, head.erased_at, head.pinned_at, head.forgets))
        super().__init__(snapshot, f"{key_of(epoch):x}")
        record = storage.read(snapshot, listed)
        reader = before._reader if before and before._listed.record == listed.record else None
        self._reader: NodeReader = reader or NodeReader(snapshot.kb, record.schema, record.model.rank)
        labels = with_rest(head.named_labels(), record.model.rank)
        self._labels = set(record.model.labels).intersection(head.labels)  # that a task may bring
        neighbours = before._neighbours if before else None
        self._neighbours: Neighbours = Neighbours(snapshot, listed, record.model, labels, neighbours)
        self._erased: erased.Filter | None
        self._own_logs: OwnLogs
        if before and before._epoch == self._epoch:
            self._erased, self._own_logs = before._erased, before._own_logs
            self._own_logs.trim(head.joined)
        else:
            self._reader.forget_cells()  # One may have been erased.
            self._erased, self._own_logs = erased.Filter(snapshot) if head.erased_at else None, OwnLogs()
        # Else only `run` can say which model answers, and what the task is to the current graph.
        now = time.time_ns() // NANOSECONDS, NOW
        self._is_usual = inputs.role_of(snapshot, now, 0, None) == "small"
        self._is_usual &= suits(record.model, record.model.rank, labels)

    def warm_up(self) -> None:
        self.score({"nodes": [{"id": "new"}], "edges": [{"source": "new", "target": "old"}]}, False, False)

    def score(self, body: Body, learn: bool, at_once: bool) -> dict[str, Any] | AsTask:
        with Answering():
            if isinstance(read := self._read(body, learn, at_once), AsTask):
                return read
        for own_logs in (self._own_logs, None) if read.task.header.learn else (None,):
            with Answering():
                if not (found := self._neighbours.read(self, read.task, distinct_keys(read.task.ids), own_logs)):
                    break
                result, entry, writes = self._answer(read, found)
            if not entry:
                return result
            size = _ROWS_A_TASK * (1 + read.task.size // _SIZE_OF_A_TASK)
            self._own_logs.add(number := self.append(entry, writes, size, after=found.after), writes)
            if number:
                return result
        return super().score(body, learn, at_once)  # Its id has come before.

    def _read(self, body: Body, learn: bool, at_once: bool) -> Read | AsTask:
        if at_once and isinstance(body, bytes) and len(body) > _MOST_BYTES_AT_ONCE:
            raise WouldWait
        read = self._reader.quickly(body, learn) if self._is_usual else None
        if read and self._erased and self._erased.may_have(_texts_of(read)):
            self._reader.forget_cells()
            read = None
        if at_once and not (read and len(read.task.edges) <= _MOST_AT_ONCE):
            raise WouldWait
        if read:
            return read
        task = self._reader.normalised(body, learn)
        return self._reader.by_schema(body, task) if self._takes(task) else AsTask(task)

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

    def _answer(self, read: Read, found: Found) -> tuple[dict[str, Any], bytes, list[Write]]:
        """The result; and if it is to be remembered, its entry and what that adds to logs."""
        task, memory = read.task, found.memory
        evidence, solution = solve(task, memory)
        result = result_of(task, memory, evidence, solution, read.notes)
        shown = result.plain(digits.shortest(result.probabilities))
        if not task.header.learn:
            return shown, b"", []
        new = solution.states
        assert memory.start and new
        only_named, labelled = memory.start.only_named(task), new_labels(task, memory) if task.labels else 0
        entry = Entry.of(self.snapshot.head, task, result, solution, evidence, only_named, labelled)
        if memory.start.stateless is not None:
            new = new.take(~only_named[new.node])
        return shown, entry.to_bytes(), self._neighbours.writes(found, task, new)


def _texts_of(read: Read) -> Iterator[str]:
    """Its ids, and all in its cells that could be one."""
    yield from read.task.ids.to_list()
    for cell in read.cells:
        yield from mentions.pieces(cell)
