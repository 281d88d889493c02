"""All that a view may use. No view changes it; each stage gets a new one, with the views so far."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from types import MappingProxyType
from typing import Self

import numpy as np

from relax_core.features.source import FeatureSource
from relax_core.features.transferable import Input, looks
from relax_core.graph import adjacency
from relax_core.graph.adjacency import Adjacency
from relax_core.graph.propagation import Done, Monitor, Propagator
from relax_core.learn.bias import corrections
from relax_core.learn.inputs.edge_types import EdgeTypes, find_types
from relax_core.learn.inputs.evidence import Evidence, fix_known
from relax_core.learn.inputs.folds import FOR_BLENDING, FOR_TRAINING, Folds, Plateau
from relax_core.learn.inputs.memory import Memory, OutOfFold
from relax_core.learn.inputs.probabilities import scaled, softmax
from relax_core.learn.stack import blend, weights
from relax_core.learn.stack.view import View
from relax_core.task.arrays import NONE, Array
from relax_core.task.task import Edges

OWN_COLUMNS = "columns: own"
# Multiplications in one sweep; and the hidden nodes that it takes to measure a small gain.
_DEAR, _MANY_HIDDEN = 6e7, 2000


@dataclass(frozen=True)
class Context:
    evidence: Evidence
    memory: Memory
    monitor: Monitor
    edges: Edges  # those with no given table, which alone may say that their ends are alike
    graph: Adjacency  # of those edges
    types: EdgeTypes | None  # their relations, directions or columns, where these tell edges apart
    folds: Folds
    seeds: Array  # (n, folds, padded labels): 1 at each label that a fold knows
    fixed: Array  # (n, folds): whether it knows it
    counts: Array  # (labels,) of the known nodes
    all_counts: Array  # the same, with nodes that were known earlier and borrowed ones
    features: FeatureSource | None  # None if the task has no columns
    prior: Array | None  # if any node has one. A hidden node's is never one that was trained on it
    shared_looks: Callable[[], list[Input]]  # made once for all stages, when first asked for
    corrected: bool  # whether the known labels are only corrections, on which nothing may be trained or checked
    earlier: Mapping[str, View] = field(default_factory=dict)
    trust: float = 0.0  # how far memory agrees with today's own labels; set for the memory stage

    @classmethod
    def of(cls, evidence: Evidence, memory: Memory, monitor: Monitor) -> Self:
        task, known, labels = evidence.task, evidence.known, len(evidence.labels)
        alike = evidence.table_of[task.edges.relation] == 0 if len(evidence.tables) > 1 else None
        edges = task.edges if alike is None else task.edges.where(alike)
        graph = adjacency.plain(evidence.nodes, edges.source, edges.target, edges.weight)
        types = find_types(task, known, alike) if labels <= blend.MOST_LABELS else None
        directed = bool(types and types.directed)
        has_columns = task.columns or task.edge_columns or directed
        features = FeatureSource(task, graph, directed, monitor) if has_columns else None
        if corrected := task.header.options.rank is None and corrections.are_known(evidence, memory):
            folds, types = Folds.hiding_none(known, labels), None
        else:
            folds = Folds.plan(known, labels, len(graph.neighbour), FOR_TRAINING if features else FOR_BLENDING)
        counts = np.bincount(known[known != NONE], minlength=labels)
        all_counts = counts if memory.past is None else _with_past(memory.past.times_known, known, memory.pins)
        prior = evidence.prior if evidence.has_prior.any() else None
        lazy = cache(lambda: looks(task, Propagator(graph, monitor)))
        of_labels = (folds, *folds.seeds(), counts, all_counts)
        return cls(evidence, memory, monitor, edges, graph, types, *of_labels, features, prior, lazy, corrected)

    def after(self, views: Iterable[View]) -> Self:
        found = {view.name: view for view in views}
        return dataclasses.replace(self, earlier=MappingProxyType({**self.earlier, **found})) if found else self

    def on(self, graph: Adjacency) -> Propagator:
        return Propagator(graph, self.monitor)

    def is_expensive(self, graph: Adjacency) -> bool:
        """Whether sweeps cost enough to be saved, and there are hidden nodes enough to tell which can be."""
        return len(graph.neighbour) * self.seeds[0].size >= _DEAR and len(self.folds.hidden) >= _MANY_HIDDEN

    def plateau(self, graph: Adjacency) -> Done | None:
        return Plateau(self.folds) if self.is_expensive(graph) else None

    @property
    def learnable(self) -> bool:
        """Whether there are known labels enough to estimate something of each pair of labels."""
        enough = len(self.folds.hidden) >= blend.FEWEST_TO_FIT and self.folds.labels <= blend.MOST_LABELS
        return enough and bool(np.count_nonzero(self.counts) > 1)

    def last_known(self) -> Array:
        """For its nodes and the borrowed ones: today's known label, else the pin, else the last known one."""
        known, memory = self.evidence.known, self.memory
        if memory.once_known is None or memory.pins is None:
            return known
        count = len(known if memory.past is None else memory.pins)
        found: Array = np.where(memory.pins == NONE, memory.once_known, memory.pins)[:count]
        found[: len(known)] = np.where(known == NONE, found[: len(known)], known)
        return found

    @cached_property
    def examples_to_learn_from(self) -> Array:
        """Rows of the lessons that have a label, and share most of today's columns. None is of a hidden node."""
        none, task = np.empty(0, np.intp), self.evidence.task
        if not (lessons := self.memory.lessons) or not (task.columns or task.edge_columns):
            return none
        own = {found.name for found in self.looks if found.origin.of in ("node", "edges")}
        alike = [2 * len(own.intersection(sample.inputs)) > len(own) for sample in lessons.samples]
        usable = np.repeat(alike, [len(sample.node) for sample in lessons.samples]) & (lessons.label != NONE)
        rows = np.flatnonzero(usable & ~np.isin(lessons.node, self.folds.hidden))
        return rows if len(rows) >= blend.FEWEST_TO_FIT and len(np.unique(lessons.label[rows])) > 1 else none

    @property
    def looks(self) -> list[Input]:
        return self.shared_looks()

    @cached_property
    def situation(self) -> dict[str, float]:
        guessed = float(self.evidence.has_prior.mean()) * ("prior: own" in self.earlier)
        if (columns := self.earlier.get(OWN_COLUMNS)) and self.features:
            guessed = max(guessed, columns.reliability * float(self.features.encoded.filled.mean()))
        past_edges = any(view.source == "past edges" for view in self.earlier.values())
        return weights.factors(guessed, self.trust, past_edges, int(self.counts.sum()))

    @cached_property
    def out_of_fold(self) -> OutOfFold:
        hidden, known = self.folds.hidden, self.folds.known
        if len(hidden) < blend.FEWEST_TO_CALIBRATE and self.prior is None:
            # No view can name a label whose only node is hidden. Among few nodes, that misleads.
            hidden = hidden[self.all_counts[known[hidden]] > 1]
        return blend.out_of_fold(self.earlier, self.evidence.labels, hidden, known[hidden])

    @cached_property
    def blend(self) -> "blend.Blend":
        """Of the views so far. Once memory is among them, earlier tasks' scores help to fit it."""
        past = self.memory.past.out_of_fold if self.memory.past and self.trust else ()
        default = weights.default_weights(self.earlier, self.situation)
        return blend.fit(default, blend.pooled(self.out_of_fold, past, default))

    def logits(self, rows: Array | slice = slice(None)) -> Array:
        return self.blend.logits(self.earlier.values(), len(self.folds.known[rows]), rows)

    def probabilities(self, rows: Array | slice = slice(None)) -> Array:
        return softmax(self.logits(rows))


def _with_past(past: Array, known: Array, pins: Array | None) -> Array:
    rows = scaled(past.copy())
    if pins is not None:
        fix_known(rows, pins)
    fix_known(rows[: len(known)], known)
    total: Array = rows.sum(axis=0, dtype=np.float64)
    return total
