"""Scores timed rows with a stored model. No learner is fitted, and a row's score does not depend on its batch."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from relax_core.errors import Damaged
from relax_core.features.encoders import Encoders
from relax_core.features.feature import Block, Origin
from relax_core.features.histories.encoder import Histories
from relax_core.features.histories.events import Events
from relax_core.features.histories.states import Changed, ReadStates
from relax_core.features.rows import RawRows
from relax_core.graph import threads
from relax_core.graph.propagation import Monitor
from relax_core.graph.sweep import Progress, unwatched
from relax_core.learn.inputs.model import Model
from relax_core.learn.inputs.solution import Attributions, Solution
from relax_core.learn.objectives import stacking
from relax_core.learn.objectives.rows import Rows
from relax_core.learn.rows.outcomes import times_of
from relax_core.learn.rows.walking import Walk, rows_at_once
from relax_core.learn.stack.row_context import RowContext
from relax_core.task.arrays import NONE, Array
from relax_core.task.task import TaskArrays

ENCODER = "rows"  # its id among a model's
_ROWS_AT_ONCE = 2048
_NO_ROWS = np.empty(0, np.intp)


class Answered(NamedTuple):
    solution: Solution
    late: Array  # (rows,) bool: it came after a later row of one of its entities
    changed: Changed


def answer(
    task: TaskArrays,
    model: Model,
    histories: Histories,
    events: Events,
    read: ReadStates,
    progress: Progress = unwatched,
    explaining: bool = False,
) -> Answered:
    """`events.rows` are the task's rows, by node. The solution's labels are the model's."""
    walk, late = Walk(histories, read), np.zeros(len(task.ids), bool)
    scorer = Scorer(task, model, histories, events, read, explaining)
    for nodes, advanced in walk.through(events, np.arange(len(late))):
        progress(scorer.done, len(late))
        scorer.score(nodes, advanced.values)
        late[nodes] = advanced.late
    return Answered(scorer.solution(), late, walk.changed)


def raw_rows(task: TaskArrays, histories: Histories, nodes: Array, values: Array) -> RawRows:
    """`nodes` are sorted, and `values` are their histories."""
    columns = task.columns if len(nodes) == len(task.ids) else task.columns.take(nodes)
    return RawRows(columns, times_of(task)[nodes], Block(values, lambda: [each.origin for each in histories.features]))


def probabilities_of(model: Model, rows: RawRows) -> Array:
    return Rows.predict(_context(model, rows, explaining=False), model.decision).probabilities


def _context(model: Model, rows: RawRows, explaining: bool, rank: int | None = None) -> RowContext:
    monitor, inputs = Monitor(unwatched, 0, explaining=explaining), model.encoders[ENCODER].transform(rows)
    return stacking.with_stored_views(RowContext(monitor, Encoders(), model.labels, inputs, rank=rank), model)


class Scorer:
    """Gathers a task's solution, some rows at a time.

    For explaining, it keeps the histories of as many as are made at once. Any other row's are made again on demand.
    """

    def __init__(
        self, task: TaskArrays, model: Model, histories: Histories, events: Events, read: ReadStates, explaining: bool
    ) -> None:
        self._events, self._read = events, read
        self._task, self._model, self._histories, self._explaining = task, model, histories, explaining
        rows, rank = len(task.ids), task.header.options.rank or model.rank
        self._rank = model.labels.index(rank) if rank in model.labels else None
        self._p, self._label = np.zeros((rows, len(model.labels)), np.float32), np.full(rows, NONE, np.int16)
        self._margins: dict[str, Array] = {}
        self._parts: dict[str, Array] = {}
        self._kept: list[tuple[Array, Array]] = []
        self.done = 0

    def score(self, nodes: Array, values: Array) -> None:
        """`nodes` are sorted, and `values` are their histories."""
        blocks = [slice(first, first + _ROWS_AT_ONCE) for first in range(0, len(nodes), _ROWS_AT_ONCE)]
        for some, found in zip(blocks, threads.each(lambda k: self._of(nodes[k], values[k]), blocks), strict=True):
            self._p[nodes[some]], self._label[nodes[some]] = found.probabilities, found.label
            self._fill(self._margins, nodes[some], found.margins)
            self._fill(self._parts, nodes[some], found.attributions.parts if found.attributions else {})
        self.done += len(nodes)
        if self._explaining and self.done <= rows_at_once(self._histories):
            self._kept.append((nodes, values))

    def solution(self) -> Solution:
        if not np.isfinite(self._p).all():
            raise Damaged.record("a model or its states")
        return Solution(
            self._p,
            self._label,
            self._label.copy(),
            calibrated=self._model.decision.calibrated,
            attributions=Attributions(self._parts, self._effects) if self._explaining else None,
            margins=self._margins,
            threshold=self._model.threshold,
        )

    def _of(self, nodes: Array, values: Array, with_effects: bool = False) -> Solution:
        rows = raw_rows(self._task, self._histories, nodes, values)
        context = _context(self._model, rows, self._explaining, self._rank)
        solution = Rows.predict(context, self._model.decision)
        if self._task.kb is None and not self._explaining:
            return solution
        solution = stacking.explained(context, solution, Rows.compared(context, solution), _NO_ROWS)
        if solution.attributions and not with_effects:  # They would keep all the inputs alive.
            return solution._replace(attributions=Attributions(solution.attributions.parts))
        return solution

    def _effects(self, node: int) -> Mapping[Origin, Array]:
        found = self._of(np.array([node]), self._histories_of(node), with_effects=True).attributions
        assert found and found.effects
        return found.effects(0)

    def _histories_of(self, node: int) -> Array:
        for nodes, values in self._kept:
            if (at := nodes.searchsorted(node)) < len(nodes) and nodes[at] == node:
                return values[at : at + 1]
        return self._histories.advance(self._events, self._read, np.array([node])).values

    def _fill(self, whole: dict[str, Array], nodes: Array, by_source: Mapping[str, Array]) -> None:
        for source, values in by_source.items():
            if source not in whole:
                whole[source] = np.zeros((len(self._p), *values.shape[1:]), values.dtype)
            whole[source][nodes] = values
