"""Asks what was fitted how much a node's answer loses without some neighbours, or without a column."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple, Protocol, Self

import numpy as np
import polars as pl

from relax_core.explain.variants import Star, copies_of, variants
from relax_core.features.feature import Origin
from relax_core.graph.states import PackedStates
from relax_core.graph.sweep import unwatched
from relax_core.learn import arrivals
from relax_core.learn.inputs.evidence import Evidence, gather_evidence
from relax_core.learn.inputs.memory import Memory
from relax_core.learn.inputs.model import Model, Start
from relax_core.learn.inputs.solution import Solution
from relax_core.learn.stack.context import PAST_EDGES
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.task import TaskArrays

# Of a usual edge's weight, what every label has in a classic support, so that its log odds are finite.
_FLOOR = 0.05
# A usual number may be the very cause, as of a middle class. So these quantiles are tried too, for so many columns.
_QUANTILES, _MOST_NUMBERS, _SAMPLE = (0.125, 0.375, 0.625, 0.875), 16, 500
# Questions are put together until their variants have so many nodes. More would not fit in the processor's cache.
_NODES_AT_ONCE = 2000


class Question(NamedTuple):
    star: Star
    kept: Array  # (variants, star) bool
    label: str


class Weights(NamedTuple):
    log_odds: Array  # of the label, in each variant
    columns: Mapping[Origin, float]  # what those of the first lose without each column, and each word


class Weigher(Protocol):
    @property
    def reads_past_links(self) -> bool: ...

    def weigh(self, evidence: Evidence, questions: Sequence[Question]) -> list[Weights]: ...


class Batch:
    """Questions about one task. They are answered several at a time, when the first of those answers is needed."""

    def __init__(self) -> None:
        self._weigher: Weigher | None = None
        self._questions: list[Question] = []
        self._answers: Callable[[], list[Weights]] = list
        self._room = 0

    def ask(self, weigher: Weigher, evidence: Evidence, question: Question) -> Callable[[], Weights]:
        """All must be asked before any is answered."""
        if weigher is not self._weigher or self._room <= 0:
            self._weigher, self._questions, self._room = weigher, [], _NODES_AT_ONCE
            self._answers = cache(partial(weigher.weigh, evidence, self._questions))
        answers, at = self._answers, len(self._questions)
        self._questions.append(question)
        self._room -= question.kept.size
        return lambda: answers()[at]


class ModelWeigher(NamedTuple):
    """The model scores the node as it would a late one, from its neighbours' states."""

    model: Model
    states: Callable[[pl.Series], PackedStates]  # for distinct ids
    # Where the task was solved here, columns are weighed by all its learners, and not only by those that a model keeps.
    solved: tuple[pl.Series, tuple[str, ...], Solution] | None = None

    @classmethod
    def of(cls, evidence: Evidence, solution: Solution) -> Self | None:
        """For a task that was solved to be explained."""
        if not solution.attributions or not (fitted := solution.attributions.fitted):
            return None
        row = np.full(evidence.nodes, NONE)
        row[fitted.states.node] = np.arange(len(fitted.states.node))

        def states(ids: pl.Series) -> PackedStates:
            at = arrays.search(ids, evidence.task.ids)
            has = np.flatnonzero((at != NONE) & (row[at] != NONE))
            return PackedStates(has, fitted.states.values[row[at[has]]])

        return cls(fitted.model, states, (evidence.task.ids, evidence.labels, solution))

    @property
    def reads_past_links(self) -> bool:
        return f"{PAST_EDGES}.degree" in self.model.layout.widths

    def weigh(self, evidence: Evidence, questions: Sequence[Question]) -> list[Weights]:
        known = [each for each in questions if each.label in self.model.labels]
        found = self._weights(evidence, known)
        return [
            next(found) if each.label in self.model.labels else Weights(np.zeros(len(each.kept)), {})
            for each in questions
        ]

    def _weights(self, evidence: Evidence, questions: Sequence[Question]) -> Iterator[Weights]:
        labels, stars = tuple(sorted({*evidence.labels, *self.model.labels})), []
        others = [_other_values(evidence.task, int(each.star.at[0])) for each in questions]
        for (star, kept, _), values in zip(questions, others, strict=True):
            kept = np.concatenate([kept, np.ones((len(values) * len(_QUANTILES), kept.shape[1]), bool)])
            stars.append(copies_of(evidence.task, star, kept, self.model.layout, self.states(star.ids)))
        task, states, asked, firsts = variants(evidence, stars, labels)
        by_name = {column.name: column for column in task.columns.named}
        for each, values, first in zip(questions, others, firsts, strict=True):
            for name, rows in zip(values, _places(each, len(values)), strict=True):
                by_name[name].values[first + rows] = values[name]
        start = Start("", self.model, states)
        task, memory = arrivals.with_relations(task, start), Memory(labels, start=start)
        has_columns = bool(task.columns or task.edge_columns or task.forward is not None or self.model.rank)
        explaining = has_columns and not self.solved
        solution = arrivals.solve(gather_evidence(task, memory), memory, start, unwatched, explaining, asked)
        for each, values, first in zip(questions, others, firsts, strict=True):
            label, places = labels.index(each.label), _places(each, len(values))
            log_odds = _log_odds(solution.probabilities[first : first + len(each.kept) + places.size], label)
            columns = self._of_solved(each) if self.solved else _of_columns(solution, first, label)
            for name, rows in zip(values, places, strict=True):
                lost = float(log_odds[0] - log_odds[rows].mean())
                columns[Origin(name)] = max(lost, columns.get(Origin(name), 0), key=abs)
            yield Weights(log_odds[: len(each.kept)], columns)

    def _of_solved(self, question: Question) -> dict[Origin, float]:
        assert self.solved
        ids, labels, solution = self.solved
        node = int(arrays.search(question.star.ids[:1], ids)[0])
        return {} if node == NONE else _of_columns(solution, node, labels.index(question.label))


class ClassicWeigher(NamedTuple):
    """`classic` fits nothing. Its answer follows the support that neighbours' final probabilities give each label."""

    probabilities: Array
    reads_past_links: bool = False

    def weigh(self, evidence: Evidence, questions: Sequence[Question]) -> list[Weights]:
        return [self._weights(evidence, *each) for each in questions]

    def _weights(self, evidence: Evidence, star: Star, kept: Array, label: str) -> Weights:
        other, edge, table = star.edges
        weight = evidence.edges.weight[edge] / (evidence.edges.weight[edge].mean() if len(edge) else 1)
        support = np.einsum("e,ez,ezy->ey", weight, self.probabilities[star.at[other]], evidence.tables[table])
        return Weights(_log_odds(kept[:, other] @ support + _FLOOR, evidence.labels.index(label)), {})


def _other_values(task: TaskArrays, node: int) -> dict[str, Array]:
    """For the numbers and dates that a node has, some that other nodes have."""
    numbers = [each for each in task.columns.named if each.levels is None and not np.isnan(each.values[node])]
    found = {}
    for column in numbers[:_MOST_NUMBERS]:
        some = np.sort(np.append(column.values[:: 1 + len(column.values) // _SAMPLE], column.values[node]))
        found[column.name] = some[np.multiply(_QUANTILES, np.count_nonzero(~np.isnan(some))).astype(int)]
    return found


def _places(question: Question, columns: int) -> Array:
    """For each of those columns, the variants that have its other values. They follow the question's own."""
    return len(question.kept) + np.arange(columns * len(_QUANTILES)).reshape(-1, len(_QUANTILES))


def _log_odds(p: Array, label: int) -> Array:
    p = p.astype(np.float64) + 1e-12
    return np.asarray(np.log(p[:, label]) - np.log(np.delete(p, label, axis=1).sum(axis=1)))


def _of_columns(solution: Solution, node: int, label: int) -> dict[Origin, float]:
    if not solution.attributions or not (effects := solution.attributions.effects):
        return {}
    # The other labels count by how near they came.
    rivals = np.sqrt(solution.probabilities[node].astype(np.float64)) + 1e-9
    rivals[label] = 0
    return {key: float(each[label] - each @ rivals / rivals.sum()) for key, each in effects(node).items()}
