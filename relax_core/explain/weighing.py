"""Asks what was fitted how much a node's answer loses without some neighbours, or without a column."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol, Self

import numpy as np
import polars as pl

from relax_core.explain.variants import Star, variants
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


class Weights(NamedTuple):
    log_odds: Array  # of the label, in each variant
    columns: Mapping[Origin, float]  # what those of the first lose without each column, and each word


class Weigher(Protocol):
    @property
    def reads_past_links(self) -> bool: ...

    def weigh(self, evidence: Evidence, star: Star, kept: Array, label: str) -> Weights: ...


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

    def weigh(self, evidence: Evidence, star: Star, kept: Array, label: str) -> Weights:
        if label not in self.model.labels:
            return Weights(np.zeros(len(kept)), {})
        labels = tuple(sorted({*evidence.labels, *self.model.labels}))
        others, count = _other_values(evidence.task, int(star.at[0])), len(kept)
        kept = np.concatenate([kept, np.ones((len(others) * len(_QUANTILES), kept.shape[1]), bool)])
        task, states, asked = variants(evidence, star, kept, labels, self.model.layout, self.states(star.ids))
        places = dict(zip(others, np.arange(count, len(kept)).reshape(-1, len(_QUANTILES)), strict=True))
        for column in (each for each in task.columns.named if each.name in others):
            column.values[places[column.name]] = others[column.name]
        start = Start("", self.model, states)
        task, memory = arrivals.with_relations(task, start), Memory(labels, start=start)
        has_columns = bool(task.columns or task.edge_columns or task.forward is not None or self.model.rank)
        explaining = has_columns and not self.solved
        solution = arrivals.solve(gather_evidence(task, memory), memory, start, unwatched, explaining, asked)
        log_odds, node = _log_odds(solution.probabilities[: len(kept)], labels.index(label)), 0
        if self.solved:
            ids, labels, solution = self.solved
            node = int(arrays.search(star.ids[:1], ids)[0])
        columns = {} if node == NONE else _of_columns(solution, node, labels.index(label))
        for name, rows in places.items():
            lost = float(log_odds[0] - log_odds[rows].mean())
            columns[Origin(name)] = max(lost, columns.get(Origin(name), 0), key=abs)
        return Weights(log_odds[:count], columns)


class ClassicWeigher(NamedTuple):
    """`classic` fits nothing. Its answer follows the support that neighbours' final probabilities give each label."""

    probabilities: Array
    reads_past_links: bool = False

    def weigh(self, evidence: Evidence, star: Star, kept: Array, label: str) -> Weights:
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
