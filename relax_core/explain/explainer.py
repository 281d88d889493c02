"""Why a node has its label, in the solver's own figures."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from relax_core.errors import NotFound
from relax_core.explain.links import Stance
from relax_core.explain.reasons import ColumnEffect, GraphReasons, Near, Weighed, Why
from relax_core.explain.sentences import scope_of
from relax_core.explain.weighing import ClassicWeigher, ModelWeigher, Weigher
from relax_core.graph.sweep import Progress, unwatched
from relax_core.joining import settle
from relax_core.knowledge.reading.graph import current_graph
from relax_core.knowledge.reading.recall import recall_graph
from relax_core.knowledge.stored.snapshot import Snapshot, read
from relax_core.learn.inputs.evidence import gather_evidence
from relax_core.learn.inputs.memory import Memory
from relax_core.learn.inputs.model import described
from relax_core.learn.objectives.stacking import sources
from relax_core.learn.solving import result_of, solve
from relax_core.learn.stack.scores import NO_GRAPH
from relax_core.run import remember
from relax_core.stores.base import Store
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.result import ResultArrays
from relax_core.task.schema import NodeResult
from relax_core.task.task import TaskArrays

if TYPE_CHECKING:
    from relax_core.explain.rows.solving import SolvedRows

ByLabel = dict[str, float]


class Neighbour(BaseModel):
    id: str
    label: str | None  # its final label; for a node of past tasks alone, the one that it had there
    known: bool
    borrowed: bool  # whether the edge comes from past tasks alone
    weight: float  # its share of the weight of the node's edges. Borrowed ones together weigh as much as today's
    effect: float | None  # what the log odds of the explained label lose without it, if the model was asked
    stance: Stance | None
    edge: str | None  # today's edge: its relation or direction, and its columns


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
    reasons: list[Weighed]
    reasons_for: str | None  # the label that those are for or against
    memory: Remembered | None
    neighbours: list[Neighbour]
    notes: list[str]

    def sentences(self) -> list[str]:
        """What is known of the node itself, in words."""

        def listed(values: Mapping[str, float], form: str) -> str:
            return ", ".join(form.format(*item) for item in sorted(values.items(), key=lambda item: -item[1])[:4])

        memory = self.memory
        said = {
            "Its label is known.": self.known,
            f"It is pinned as {memory and memory.pin}.": memory and memory.pin,
            f"Its prior is {listed(self.prior or {}, '{} {:.2f}')}.": self.prior,
            f"Past tasks gave it {listed(memory.counts if memory else {}, '{} ×{}')}.": memory and memory.counts,
            f"It was known as {listed(memory.known if memory else {}, '{} ×{}')}.": memory and memory.known,
            "No evidence reaches it, or the best labels tie.": self.label is None and not self.notes,
        }
        notes = (f"Note: {note}" for note in self.notes)
        return [*(sentence for sentence, holds in said.items() if holds), *self.reasons_in_words(), *notes]

    def reasons_in_words(self) -> list[str]:
        return [f"{'For' if each.effect > 0 else 'Against'} {self.reasons_for}: {each.text}" for each in self.reasons]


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
        evidence, solution, is_classic = self._evidence, self._solution, task.header.options.method == "classic"
        self.weigher: Weigher | None = (
            ClassicWeigher(solution.probabilities) if is_classic else ModelWeigher.of(evidence, solution)
        )
        # A label that was once known still spreads.
        known = evidence.known if is_classic else memory.last_known(evidence.known)[: evidence.nodes]
        label, scope = np.where(solution.label == NONE, known, solution.label), scope_of(task, bool(memory.tasks))
        evidence = dataclasses.replace(evidence, known=np.where(label == known, known, np.int16(NONE)))
        self._reasons = GraphReasons(evidence, label, solution.ordered_only, scope)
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

    @classmethod
    def of_stored(cls, kb: str, nodes: Sequence[str], store: Store, progress: Progress = unwatched) -> Self:
        """For a knowledge base's current graph, which is solved again; or for some of its timed rows."""

        def reader(snapshot: Snapshot) -> tuple[TaskArrays, Memory | None]:
            task = (graph := current_graph(snapshot)).task
            for node in nodes:
                if task.ids.index_of(node) is None:
                    raise NotFound(f"the current graph of {kb!r} has no node {node!r}.", "Check the id.")
            if snapshot.head.rows:
                return task.keeping(task.ids.is_in(list(nodes)).to_numpy()).changed(kb=kb), None
            recalled = recall_graph(snapshot, naming=True, graph=graph)[0]
            return recalled.status.task, recalled.memory

        settle(store, kb)
        task, memory = read(store, kb, reader)
        return cls(task, memory, progress) if memory else cls.of(task, store, progress)

    def why(self, nodes: pl.Series) -> dict[str, str]:
        """The reasons as one text, for each of these nodes that has any."""
        nodes = nodes.filter(nodes.is_in(self.task.ids.implode()))
        if self.rows:
            self.rows.reasons.prepare(nodes)
        return {node: text for node in nodes if (text := " ".join(self.explain(node, 0).reasons_in_words()))}

    def explain(self, node: str, neighbours: int = 8) -> Explanation:
        if (i := int(arrays.search(arrays.text_column([node]), self.task.ids)[0])) == NONE:
            raise NotFound(f"the task {self.task.id!r} has no node {node!r}. Check the id, and that it was not erased.")
        evidence, solution = self._evidence, self._solution
        p, label, known = solution.probabilities[i], int(solution.label[i]), bool(evidence.known[i] != NONE)
        rank = self.task.header.options.rank
        ranked_by = rank if solution.ordered_only else None
        parts, about = {} if known else self._parts(i), rank or (self.rows and self.rows.sought) or self._name(label)
        why = Why([], [], [], 0, [])
        if self.rows:
            of_row = self.rows.reasons.of_row(node, self.rows.model, about)
            why.reasons.extend(Weighed(text=each.text, effect=each.effect) for each in of_row)
        elif not known:
            start = self._memory.start
            keeps_answer = start and i in start.states.node and not described(self.task)[i]
            why = self._reasons.of(i, about, None if keeps_answer else self.weigher, self._borrowed(i), self._with_pins)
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
            columns=why.columns,
            reasons=why.reasons,
            reasons_for=about if why.reasons else None,
            memory=self._remembered(i, parts) if self.task.kb and not self.rows else None,
            neighbours=self._neighbours(i, why.neighbours, neighbours),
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

    def _borrowed(self, i: int) -> list[Near]:
        """The neighbours that only past tasks give a node."""
        if not (past := self._memory.past) or past.borrowed is None:
            return []
        rows, n = np.flatnonzero((past.links.source == i) | (past.links.target == i)), self._evidence.nodes
        others, known = (
            past.links.source[rows] + past.links.target[rows] - i,
            self._memory.last_known(self._evidence.known),
        )
        is_new, found = ~np.isin(others, self._reasons.links.of(i).other), []
        for j, weight in zip(others[is_new].tolist(), past.links.weight[rows[is_new]].tolist(), strict=True):
            usual = past.own[j].argmax() if past.own[j].any() else NONE
            label = known[j] if known[j] != NONE else self._solution.label[j] if j < n else usual
            id, at = (self.task.ids[j], j) if j < n else (past.borrowed[j - n], NONE)
            found.append(Near(id, at, self._name(int(label)), bool(known[j] != NONE), weight, None))
        return found

    def _with_pins(self, near: list[Near]) -> list[Near]:
        if (pins := self._memory.pins) is None:
            return near
        return [n._replace(pinned=n.known and n.label == self._name(int(pins[n.at]))) for n in near]

    def _neighbours(self, i: int, near: list[Near], most: int) -> list[Neighbour]:
        if not near:
            return []
        links = self._reasons.links
        totals = self._evidence.edges.weight[links.of(i).edge].sum(), sum(n.weight for n in near if n.edge is None)
        return [
            Neighbour(
                id=each.id,
                label=each.label,
                known=each.known,
                borrowed=each.edge is None,
                weight=each.weight / totals[each.edge is None] / np.count_nonzero(totals),
                effect=each.effect,
                stance=each.stance,
                edge=None if each.edge is None else links.described(each.edge, i),
            )
            for each in near[:most]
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
