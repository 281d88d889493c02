"""Why a node has its label, in the solver's own figures."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel

from relax_core.errors import NotFound
from relax_core.model.arrays import NONE, Array
from relax_core.model.result import ResultArrays
from relax_core.model.schema import NodeResult
from relax_core.model.task import TaskArrays
from relax_core.run import result_of, solve
from relax_core.solver.auto.remembered import MEMORY_SOURCES
from relax_core.solver.memory import Memory
from relax_core.solver.sweep import Progress, unwatched

ByLabel = dict[str, float]


class Neighbour(BaseModel):
    id: str
    label: str | None  # what it held when it was heard
    known: bool
    borrowed: bool  # whether the edge comes from past tasks alone
    weight: float  # its share of all that the node heard
    support: float  # that weight times what it said for the node's label


class Remembered(BaseModel):
    counts: dict[str, int]  # the counts that the method reads: final labels for classic, own ones for auto
    known: dict[str, int]
    pin: str | None
    added: ByLabel  # the sum of the parts that rest on memory


class Explanation(NodeResult):
    task: str
    prior: ByLabel | None
    parts: dict[str, ByLabel]  # by source; their sum is log P, less its mean over the labels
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
        return [sentence for sentence, holds in said.items() if holds] + [f"Note: {note}" for note in self.notes]


class Explainer:
    """Solves a task once, and then answers for any of its nodes. It commits nothing."""

    def __init__(self, task: TaskArrays, memory: Memory, progress: Progress = unwatched) -> None:
        self._task, self._memory = task, memory
        self._evidence, self._solution = solve(task, memory, progress, explaining=True)
        self.result: ResultArrays = result_of(task, memory, self._evidence, self._solution)
        self.moves = self._solution.workings.moves if self._solution.workings else {}

    def explain(self, node: str, neighbours: int = 8) -> Explanation:
        if (i := self._task.ids.index_of(node)) is None:
            raise NotFound(f"the task {self._task.id!r} has no node {node!r}. Check the id.")
        evidence, solution = self._evidence, self._solution
        p, label, known = solution.probabilities[i], int(solution.label[i]), bool(evidence.known[i] != NONE)
        parts = {} if known else self._parts(i)
        return Explanation(
            task=self._task.id,
            id=node,
            label=self._name(label),
            known=known,
            confidence=float(p[label]) if solution.calibrated and label != NONE else None,
            probabilities=self._by_label(p),
            prior=self._by_label(evidence.prior[i]) if evidence.prior is not None and evidence.guessed[i] else None,
            parts={source: self._by_label(part) for source, part in parts.items()},
            memory=self._remembered(i, parts) if self._task.kb else None,
            neighbours=[] if known else self._neighbours(i, int(p.argmax()))[:neighbours],
            notes=list(solution.notes),
        )

    def _parts(self, i: int) -> dict[str, Array]:
        parts: dict[str, Array] = defaultdict(lambda: np.zeros(len(self._memory.labels)))
        for name, scores in self._solution.workings.parts.items() if self._solution.workings else ():
            parts[name.split(":")[0]] += scores[i] - scores[i].mean()
        total = np.log(self._solution.probabilities[i].astype(np.float64) + 1e-30)
        rest = total - total.mean() - sum(parts.values())
        parts["calibration and distant nodes"] = rest
        return {source: part for source, part in parts.items() if np.abs(part).max() > 1e-4}

    def _remembered(self, i: int, parts: dict[str, Array]) -> Remembered:
        memory, past = self._memory, self._memory.past

        def counts(rows: Array | None) -> dict[str, int]:
            return {} if rows is None else {label: int(n) for label, n in self._by_label(rows[i]).items() if n}

        added = sum((parts[source] for source in MEMORY_SOURCES if source in parts), np.zeros(len(memory.labels)))
        return Remembered(
            counts=counts(past.own if past else memory.final),
            known=counts(past.known if past else None),
            pin=None if memory.pins is None else self._name(int(memory.pins[i])),
            added=self._by_label(added),
        )

    def _neighbours(self, i: int, label: int) -> list[Neighbour]:
        voices = self._solution.workings.voices if self._solution.workings else []
        voices = [voice for voice in voices if voice.graph.degree[i]]
        weight: dict[int, float] = defaultdict(float)
        support: dict[int, float] = defaultdict(float)
        held: dict[int, Array] = defaultdict(lambda: np.zeros(len(self._memory.labels)))
        for voice in voices:
            graph, say = voice.graph, voice.say / (sum(other.say for other in voices) or 1)
            for slot in range(graph.start[i], graph.start[i + 1]):
                j, share = int(graph.neighbour[slot]), say * float(graph.share[slot])
                said = belief = voice.beliefs[j]
                if voice.tables is not None:
                    said = belief @ voice.tables[graph.table[slot] if len(graph.table) else 0]
                weight[j] += share
                support[j] += share * float(said[label])
                held[j] += share * belief

        edges, n, past = self._task.edges, len(self._task.ids), self._memory.past
        today = {*edges.target[edges.source == i].tolist(), *edges.source[edges.target == i].tolist()}
        return [
            Neighbour(
                id=past.borrowed[j - n] if past and j >= n else self._task.ids[j],
                label=self._name(int(held[j].argmax())) if np.ptp(held[j]) > 1e-6 * weight[j] else None,
                known=bool(past.known[j].any() if past and j >= n else self._evidence.known[j] != NONE),
                borrowed=j not in today,
                weight=weight[j],
                support=support[j],
            )
            for j in sorted(weight, key=lambda j: (-weight[j], -support[j]))
        ]

    def _by_label(self, row: Array) -> ByLabel:
        return dict(zip(self._memory.labels, row.tolist(), strict=True))

    def _name(self, label: int) -> str | None:
        return None if label == NONE else self._memory.labels[label]
