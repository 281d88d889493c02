"""Why a node has its label, in the solver's own figures."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import BaseModel

from relax_core.errors import NotFound
from relax_core.explain.neighbours import Neighbour, Neighbourhood
from relax_core.features.feature import Origin, Whose
from relax_core.graph.sweep import Progress, unwatched
from relax_core.joining import settle
from relax_core.knowledge.stored.snapshot import read
from relax_core.learn.inputs.evidence import gather_evidence
from relax_core.learn.inputs.memory import Memory
from relax_core.learn.objectives.stacking import sources
from relax_core.learn.solving import result_of, solve
from relax_core.learn.stack.scores import NO_GRAPH
from relax_core.run import remember
from relax_core.stores.base import Store
from relax_core.task.arrays import NONE, Array
from relax_core.task.result import ResultArrays
from relax_core.task.schema import NodeResult
from relax_core.task.task import TaskArrays

if TYPE_CHECKING:
    from relax_core.explain.rows.solving import SolvedRows

ByLabel = dict[str, float]
_MOST_COLUMNS, _MOST_WORDS = 8, 5
# An effect under this, or under this share of the largest, is not worth a line.
_LEAST_EFFECT, _LEAST_SHARE = 0.02, 0.1


class ColumnEffect(BaseModel):
    name: str
    of: Whose  # whose values these are
    value: str | None  # the node's own
    effect: float  # what it adds to the log odds of the node's label over its rivals; against it if negative
    words: list[str] = []  # of a text, those that pull hardest the same way

    def __str__(self) -> str:
        name = f"column {self.name}" if self.name.isdecimal() else self.name
        if self.of == "graph":
            return f"its {name}"
        if self.of != "node":
            return f"its {self.of}' {name}"
        if self.words:
            return f"its {name} has {', '.join(self.words)}"
        return f"its {name} is {'empty' if self.value is None else f'{self.value:.60}'}"


class RowReason(BaseModel):
    """For a timed row."""

    text: str
    effect: float  # what the log odds of the explained label lose without it; against that label if negative


class Remembered(BaseModel):
    counts: dict[str, int]  # the counts that the method reads: final labels for classic, own ones for auto
    known: dict[str, int]
    pin: str | None
    added: ByLabel  # the sum of the parts that rest on memory


class Explanation(NodeResult):
    task: str
    ranked_by: str | None = None  # if set, the probabilities give only an order, and the parts add up to its score
    place: int | None = None  # in the ranking, from 1
    prior: ByLabel | None
    parts: dict[str, ByLabel]  # by source; their sum is log P, less its mean over the labels
    columns: list[ColumnEffect]  # those that mattered, the strongest first
    reasons: list[RowReason]  # of a timed row, in the place of its columns
    reasons_for: str | None  # the label that those are for or against
    memory: Remembered | None
    neighbours: list[Neighbour]
    notes: list[str]

    def sentences(self) -> list[str]:
        """What is known of the node itself, in words."""

        def listed(values: Mapping[str, float], form: str) -> str:
            return ", ".join(form.format(*item) for item in sorted(values.items(), key=lambda item: -item[1])[:4])

        memory = self.memory
        reasons, doubts = (
            "; ".join(str(c) for c in self.columns[:4] if (c.effect > 0) == side) for side in (True, False)
        )
        label = self.ranked_by or self.label
        confirmed = [other.id for other in self.neighbours if other.known and other.label == self.ranked_by]
        said = {
            f"It is linked to {', '.join(confirmed)}, known as {self.ranked_by}.": confirmed and self.ranked_by,
            "Its label is known.": self.known,
            f"It is pinned as {memory and memory.pin}.": memory and memory.pin,
            f"Its prior is {listed(self.prior or {}, '{} {:.2f}')}.": self.prior,
            f"For {label}: {reasons}.": reasons and label,
            f"Against: {doubts}.": doubts and label,
            f"Past tasks gave it {listed(memory.counts if memory else {}, '{} ×{}')}.": memory and memory.counts,
            f"It was known as {listed(memory.known if memory else {}, '{} ×{}')}.": memory and memory.known,
            "No evidence reaches it, or the best labels tie.": self.label is None and not self.notes,
        }
        of_row = [f"{'For' if each.effect > 0 else 'Against'} {self.reasons_for}: {each.text}" for each in self.reasons]
        return [*(sentence for sentence, holds in said.items() if holds), *of_row, *(f"Note: {n}" for n in self.notes)]


class Explainer:
    """Solves a task once, and then answers for any of its nodes. It commits nothing."""

    def __init__(
        self, task: TaskArrays, memory: Memory, progress: Progress = unwatched, rows: "SolvedRows | None" = None
    ) -> None:
        """Timed `rows` come solved."""
        self.task, self._memory, self.rows = task, memory, rows
        if rows:
            self._evidence = dataclasses.replace(gather_evidence(task, memory), known=rows.known)
            self._solution = rows.solution
        else:
            self._evidence, self._solution = solve(task, memory, progress, explaining=True)
        self._neighbourhood = Neighbourhood(self._evidence, memory, self._solution)
        self.result: ResultArrays = result_of(task, memory, self._evidence, self._solution)

    @classmethod
    def of(cls, task: TaskArrays, store: Store, progress: Progress = unwatched) -> Self:
        """With what its knowledge base holds, if it names one."""
        if not task.is_of_timed_rows:
            return cls(*remember(task, store), progress)
        from relax_core.explain.rows import solving  # A graph has no use for it.

        if task.kb:
            settle(store, task.kb)
        stored = read(store, task.kb, partial(solving.StoredRows.of, task=task)) if task.kb else None
        rows = solving.solve(task, stored, progress)
        return cls(rows.task, Memory(rows.labels, stored.tasks if stored else 0), progress, rows)

    def explain(self, node: str, neighbours: int = 8) -> Explanation:
        if (i := self.task.ids.index_of(node)) is None:
            raise NotFound(f"the task {self.task.id!r} has no node {node!r}. Check the id, and that it was not erased.")
        evidence, solution = self._evidence, self._solution
        p, label, known = solution.probabilities[i], int(solution.label[i]), bool(evidence.known[i] != NONE)
        rank = self.task.header.options.rank
        ranked_by = rank if solution.ordered_only else None
        parts, about = {} if known else self._parts(i), rank or (self.rows and self.rows.sought) or self._name(label)
        of_row = self.rows.reasons.of_row(node, self.rows.model, about) if self.rows else []
        return Explanation(
            task=self.task.id,
            ranked_by=ranked_by,
            place=next(iter((np.flatnonzero(self.result.order == i) + 1).tolist()), None) if rank is not None else None,
            id=node,
            label=self._name(label),
            known=known,
            confidence=float(p[label]) if solution.calibrated and label != NONE else None,
            probabilities=self._by_label(p),
            prior=self._by_label(evidence.prior[i]) if evidence.prior is not None and evidence.has_prior[i] else None,
            parts={source: self._by_label(part) for source, part in parts.items()},
            columns=[] if known or self.rows else self._columns(i),
            reasons=[RowReason(text=each.text, effect=each.effect) for each in of_row],
            reasons_for=about if of_row else None,
            memory=self._remembered(i, parts) if self.task.kb and not self.rows else None,
            neighbours=[] if known else self._neighbourhood.of(i, neighbours),
            notes=list(solution.notes),
        )

    def _parts(self, i: int) -> dict[str, Array]:
        parts: dict[str, Array] = defaultdict(lambda: np.zeros(len(self._memory.labels)))
        for name, scores in self._solution.attributions.parts.items() if self._solution.attributions else ():
            parts[name] += scores[i] - (0 if self._solution.ordered_only else scores[i].mean())
        if self._solution.ordered_only:
            return dict(parts)
        total = np.log(self._solution.probabilities[i].astype(np.float64) + 1e-30)
        rest = total - total.mean() - sum(parts.values())
        parts["calibration and distant nodes"] = rest
        if self.rows:  # Timed rows have no graph to be without.
            parts = {"the labels' usual shares": parts.pop(NO_GRAPH.name, np.zeros_like(rest)), **parts}
        return {source: part for source, part in parts.items() if np.abs(part).max() > 1e-4}

    def _columns(self, i: int) -> list[ColumnEffect]:
        if not (attributions := self._solution.attributions) or not attributions.effects:
            return []
        # The other labels count by how near they came.
        rivals = np.sqrt(self._solution.probabilities[i].astype(np.float64)) + 1e-9
        rank = self.task.header.options.rank
        best = self._memory.labels.index(rank) if self._solution.ordered_only and rank else int(rivals.argmax())
        rivals[best] = 0
        effects = {key: float(e[best] - e @ rivals / rivals.sum()) for key, e in attributions.effects(i).items()}
        strongest = sorted(effects, key=lambda key: -abs(effects[key]))
        whole = [key for key in strongest if key.word is None][:_MOST_COLUMNS]
        least = max([_LEAST_EFFECT, *(_LEAST_SHARE * abs(effects[key]) for key in whole)])
        own = {column.name: column for column in (*self.task.columns.named, self.task.kinds) if column}

        def words(key: Origin) -> list[str]:
            same = (other for other in strongest if other[:2] == key[:2] and effects[other] * effects[key] > 0)
            return [other.word for other in same if other.word][:_MOST_WORDS]

        return [
            ColumnEffect(
                name=key.column,
                of=key.of,
                value=own[key.column].shown(i) if key.of == "node" and key.column in own else None,
                effect=effects[key],
                words=words(key),
            )
            for key in whole
            if abs(effects[key]) >= least
        ]

    def _remembered(self, i: int, parts: dict[str, Array]) -> Remembered:
        memory, past = self._memory, self._memory.past

        def counts(rows: Array | None) -> dict[str, int]:
            return {} if rows is None else {label: int(n) for label, n in self._by_label(rows[i]).items() if n}

        added = sum(
            (parts[name] for name, source in sources().items() if source.is_memory and name in parts),
            np.zeros(len(memory.labels)),
        )
        return Remembered(
            counts=counts(past.own if past else memory.final),
            known=counts(past.times_known if past else None),
            pin=None if memory.pins is None else self._name(int(memory.pins[i])),
            added=self._by_label(added),
        )

    def _by_label(self, row: Array) -> ByLabel:
        return dict(zip(self._memory.labels, row.tolist(), strict=True))

    def _name(self, label: int) -> str | None:
        return None if label == NONE else self._memory.labels[label]
