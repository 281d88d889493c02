"""The scores, labels and columns of a knowledge base of graphs, or of rows with no time."""

from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from relax_core.knowledge.reading.known import first_known, read_known, was_known
from relax_core.knowledge.rows.batch import Answers
from relax_core.knowledge.stored import inputs, rows
from relax_core.knowledge.stored.contribution import Contribution
from relax_core.knowledge.stored.head import KeptInput
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import OLDEST
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import HIGHEST, KEY, A, C
from relax_core.knowledge.table.reading import whole
from relax_core.learn.inputs.model import described
from relax_core.quality import drift
from relax_core.quality.periods import MOST_RECORDS, Extract, Read, Sample, read_period
from relax_core.quality.report import Drift
from relax_core.quality.scores import Commit, Outcomes, scores_of
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import stacked
from relax_core.task.result import ResultArrays


class Graphs:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self.labels, self.delay = snapshot, tuple(snapshot.head.named_labels()), 0
        self.unit: Literal["row", "node"] = "row" if snapshot.head.untimed_rows else "node"
        first = snapshot.table.rows(whole(OLDEST), 1)[:, KEY]
        self.span = (int(first[0]), snapshot.newest(1)[0].time) if len(first) else None

    def period(self, start: int, length: int) -> Read:
        entries = self._snapshot.table.rows(whole(OLDEST, start, start + length))
        fitted = [model.first[1] for model in self._snapshot.head.models]  # They are large, and have no scores.
        entries = entries[~np.isin(entries[:, A], fitted)]
        return read_period(self._snapshot, (OLDEST, length, self.labels), start, entries[:, C], self._scores)

    def outcomes(self, scores: pl.DataFrame) -> Outcomes:
        assert self.span
        (keys, node), time = np.unique(scores["key"].to_numpy(), return_inverse=True), scores["time"].to_numpy()
        known, since = read_known(self._snapshot, keys, self.labels, None), first_known(self._snapshot, keys, None)
        is_pinned, since = known.pin != NONE, np.where(since == HIGHEST, known.since, since)
        truth = np.where(is_pinned, known.pin, known.label)[node]
        # Such a node was simply given that label, whatever pin or correction has come since.
        came_first = was_known(self._snapshot, keys, node, time, scores["stamp"].to_numpy())
        wait = np.where((truth != NONE) & ~is_pinned[node] & ~came_first, since[node] - time, np.nan)
        return Outcomes(truth, truth != NONE, wait, came_first, self.span[1])

    def drift(self) -> list[Drift]:
        """Only the current graph has its columns."""
        large, models = self._snapshot.head.latest, self._snapshot.head.answering()
        if not (large and large.record and models):
            return []
        small = rows.inputs(inputs.small_rows(self._snapshot, large.position)[-MOST_RECORDS:])
        if not small:
            return []
        return drift.of_nodes(self._columns("large", [large]), self._columns("small", small), models[0].last[0])

    def _scores(self, records: list[int]) -> Extract:
        found = [each for each in self._snapshot.contributions(records) if each.answer and not each.is_period]
        if not found:
            return Extract(0, None, {})
        keys, answers, commits = zip(*map(_first_answers, found), strict=True)
        task = np.repeat(np.arange(len(found)), list(map(len, keys)))
        time = np.array([each.time for each in found])[task]
        scores = scores_of(np.concatenate(keys), time, Answers.joined(answers, self.labels), commits, task)
        return Extract(len(scores), scores, {})

    def _columns(self, which: str, kept: list[KeptInput]) -> Sample | None:
        by_number = {each.stamp ^ hash(each.record): each for each in kept}
        read = read_period(self._snapshot, which, 0, np.array(list(by_number)), partial(self._sample, by_number))
        return read.extract.samples.get("")

    def _sample(self, kept: dict[int, KeptInput], numbers: list[int]) -> Extract:
        some = sorted(kept[number] for number in numbers)
        read = inputs.read(self._snapshot, some)
        found = [(task, described(task) | _is_answered(result, c), c) for task, result, c in read]
        starts = np.cumsum([0, *(len(task.ids) for task, _, _ in found)])
        columns = stacked([t.columns for t, _, _ in found], list(map(np.arange, starts, starts[1:])), int(starts[-1]))
        at = np.flatnonzero(np.concatenate([counts for _, counts, _ in found]))
        time = np.repeat([c.time for _, _, c in found], np.diff(starts))[at]
        keys = np.concatenate([c.keys.key[: len(task.ids)] for task, _, c in found])[at]
        return Extract(len(at), None, {"": Sample.of(time, keys, (column.take(at) for column in columns.named))})


def _first_answers(task: Contribution) -> tuple[Array, Answers, Commit]:
    assert task.answer
    result = task.answer.result
    keys, unset = Keys.of(result.ids).key, np.zeros(len(result.ids), bool)
    counts = np.zeros(len(keys), bool)
    counts[result.order] = _is_answered(result, task)[result.order]  # It leaves out other kinds, such as entities.
    flagged = np.full(len(keys), NONE, np.int8)
    answers = Answers(result.labels, result.probabilities, result.label, result.known, unset, flagged).take(counts)
    return keys[counts], answers, Commit(result.summary.model or "", task.stamp, result.calibrated)


def _is_answered(result: ResultArrays, task: Contribution) -> Array:
    """A node that only brings its label, or an old one that only an edge names, is not."""
    named = task.keys.key[:0] if task.only_named is None else task.keys.key[task.only_named]
    return ~result.known & ~np.isin(Keys.of(result.ids).key, named) if len(named) else ~result.known
