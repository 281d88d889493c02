"""All that a view may use. No view changes it; each stage gets a new one, with the scores so far."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self, TypeVar

import numpy as np

from relax_core.features.edge_types import EdgeTypeEncoder, EdgeTypes
from relax_core.features.encoders import Encoders
from relax_core.features.feature import Feature
from relax_core.features.nodes import NodeFeatures
from relax_core.features.reuse import reused
from relax_core.features.transferable import transferable
from relax_core.graph import adjacency
from relax_core.graph.adjacency import Adjacency
from relax_core.graph.propagation import Done, Monitor, Propagator
from relax_core.graph.states import States
from relax_core.learn.inputs.evidence import Evidence, fix_known
from relax_core.learn.inputs.folds import FOR_BLENDING, FOR_TRAINING, Folds, Plateau
from relax_core.learn.inputs.memory import Memory, OutOfFold
from relax_core.learn.inputs.probabilities import scaled, softmax
from relax_core.learn.stack import blend
from relax_core.learn.stack.base_context import BaseContext
from relax_core.learn.stack.blend import Blend
from relax_core.learn.stack.scores import When, factors
from relax_core.task.arrays import NONE, Array
from relax_core.task.task import Edges, TaskArrays

T = TypeVar("T")

OWN_COLUMNS, OWN_PRIOR, PAST_EDGES = "columns.own", "prior.own", "past_edges"
# Multiplications in one sweep; and the hidden nodes that it takes to measure a small gain.
_EXPENSIVE, _MANY_HIDDEN = 6e7, 2000
# An evaluation keeps the features of so many nodes. So many edges take the room of one node.
_MOST_REUSED, _EDGES_AS_A_NODE = 50_000, 50


@dataclass(frozen=True)
class Context(BaseContext):
    evidence: Evidence
    memory: Memory
    states: States
    edges: Edges  # those with no given table, which alone may say that their ends are alike
    graph: Propagator  # of those edges
    types: EdgeTypes | None  # their relations, directions or columns, where these tell edges apart
    folds: Folds
    seeds: Array  # (n, folds, padded labels): 1 at each label that a fold knows
    fixed: Array  # (n, folds): whether it knows it
    counts: Array  # (labels,) of the known nodes
    all_counts: Array  # the same, with nodes that were known earlier and borrowed ones
    features: NodeFeatures | None  # None if the task has no columns
    prior: Array | None  # if any node has one. A hidden node's is never one that was trained on it
    corrected: bool  # whether the known labels are only corrections, on which nothing may be trained or checked
    trust: float = 0.0  # how far memory agrees with today's own labels; set for the memory stage
    of_task: dict[str, Any] = field(default_factory=dict)  # see `shared`

    @classmethod
    def of(
        cls, evidence: Evidence, memory: Memory, monitor: Monitor, states: States | None = None, corrected: bool = False
    ) -> Self:
        """With the encoders of `memory.start`, if there is one. No label is then hidden."""
        task, known, labels, start = evidence.task, evidence.known, len(evidence.labels), memory.start
        encoders, states = Encoders(start.model.encoders if start else None), states or States(evidence.nodes, False)
        on = partial(_on, monitor, encoders, states)
        alike = evidence.table_of[task.edges.relation] == 0 if len(evidence.tables) > 1 else None
        edges = task.edges if alike is None else task.edges.where(alike)
        graph = on("graph", adjacency.plain(evidence.nodes, edges.source, edges.target, edges.weight))
        few = labels <= blend.MOST_LABELS
        typing = encoders.get("edge_types", lambda: EdgeTypeEncoder.fit(task, known, alike) if few else None)
        types, directed = (
            typing.transform(task, alike) if typing and not corrected else None,
            bool(typing and typing.directed),
        )
        has_columns = encoders.get("has_columns", lambda: bool(task.columns or task.edge_columns or directed))
        only_predicting = bool(start) and not monitor.explaining
        made = partial(NodeFeatures, task, graph, on, directed, encoders, states, only_predicting)
        features = _of_any_labels("features", made, task, edges, states, directed) if has_columns else None
        if corrected or start:
            folds = Folds.hiding_none(known, labels)
        else:
            folds = Folds.plan(known, labels, len(graph.graph.neighbour), FOR_TRAINING if features else FOR_BLENDING)
        counts = np.bincount(known[known != NONE], minlength=labels)
        all_counts = counts if memory.past is None else _with_past(memory.past.times_known, known, memory.pins)
        prior = evidence.prior if evidence.has_prior.any() else None
        of_labels = (folds, *folds.seeds(), counts, all_counts)
        return cls(
            monitor, encoders, evidence, memory, states, edges, graph, types, *of_labels, features, prior, corrected
        )

    def shared(self, key: str, make: Callable[[], T], keep: bool = False) -> T:
        """Work that several views need, done once. It is let go with the stage, unless it is to be kept."""
        done = self.of_task if keep else self._of_stage
        if key not in done:
            done[key] = make()
        found: T = done[key]
        return found

    def on(self, id: str, graph: Adjacency) -> Propagator:
        """Another graph of the task's nodes. Its id names its parts of the nodes' states."""
        return _on(self.monitor, self.encoders, self.states, id, graph)

    def is_expensive(self, graph: Propagator) -> bool:
        """Whether sweeps cost enough to be saved, and there are hidden nodes enough to tell which can be."""
        return len(self.folds.hidden) >= _MANY_HIDDEN and len(graph.graph.neighbour) * self.seeds[0].size >= _EXPENSIVE

    def plateau(self, graph: Propagator) -> Done | None:
        return Plateau(self.folds) if self.is_expensive(graph) else None

    @property
    def task(self) -> TaskArrays:
        return self.evidence.task

    @property
    def node_features(self) -> NodeFeatures:
        """For a view that has seen that there are some."""
        assert self.features
        return self.features

    @property
    def asked(self) -> Array:
        """The nodes that a stored model has to score: all but those that keep what they had."""
        return self.states.asked

    @property
    def learnable(self) -> bool:
        """Whether there are known labels enough to estimate something of each pair of labels."""
        enough = len(self.folds.hidden) >= blend.FEWEST_TO_FIT and self.folds.labels <= blend.MOST_LABELS
        return enough and bool(np.count_nonzero(self.counts) > 1)

    def last_known(self) -> Array:
        return self.memory.last_known(self.evidence.known)

    @property
    def transferable(self) -> list[Feature]:
        made = partial(transferable, self.task, self.graph)
        found = partial(_of_any_labels, "transferable", made, self.task, self.edges, self.states, self.task.time)
        return self.shared("transferable", found, keep=True)

    @cached_property
    def situation(self) -> dict[When, float]:
        guessed = float(self.evidence.has_prior.mean()) if OWN_PRIOR in self.earlier else 0.0
        if (columns := self.earlier.get(OWN_COLUMNS)) and self.features:
            guessed = max(guessed, columns.reliability * float(self.features.encoded.filled.mean()))
        past_edges = any(id.startswith(PAST_EDGES) for id in self.earlier)
        return factors(guessed, self.trust, past_edges, int(self.counts.sum()))

    @cached_property
    def default_weights(self) -> Array:
        return np.array([each.default.given(self.situation) * each.reliability for each in self.earlier.values()])

    @cached_property
    def out_of_fold(self) -> OutOfFold:
        hidden, known = self.folds.hidden, self.folds.known
        if len(hidden) < blend.FEWEST_TO_CALIBRATE and self.prior is None:
            # No view can name a label whose only node is hidden. Among few nodes, that misleads.
            hidden = hidden[self.all_counts[known[hidden]] > 1]
        return blend.out_of_fold(self.earlier, self.evidence.labels, hidden, known[hidden])

    @cached_property
    def blend(self) -> Blend:
        """Of the views so far. Once memory is among them, earlier tasks' scores help to fit it."""
        if self.given_blend:
            return self.given_blend
        past = self.memory.past.out_of_fold if self.memory.past and self.trust else ()
        pool = blend.pooled(self.out_of_fold, past, self.default_weights)
        if not self.task.header.options.verdicts:
            return blend.fit(self.default_weights, pool)
        # People choose what to judge, so other tasks' verdicts do not say how common a label is in this one.
        found = blend.fit(self.default_weights, pool if blend.has_every_label(pool) else pool[:1])
        return found if len(pool[0].node) else found._replace(bias=np.zeros_like(found.bias))

    def logits(self, rows: Array | slice = slice(None)) -> Array:
        return self.blend.logits(self.earlier.values(), len(self.folds.known[rows]), rows)

    def probabilities(self, rows: Array | slice = slice(None)) -> Array:
        return softmax(self.logits(rows))

    @cached_property
    def _of_stage(self) -> dict[str, Any]:
        return {}


def _of_any_labels(kind: str, make: Callable[[], T], task: TaskArrays, edges: Edges, states: States, more: object) -> T:
    """Work that reads no label. A fit that records a model does its own, since that writes its encoders and states."""
    if states.recording:
        return make()
    parts = task.ids, task.edges, edges, task.forward, task.columns, task.edge_columns, task.kinds
    share = (len(task.ids) + len(task.edges) / _EDGES_AS_A_NODE) / _MOST_REUSED
    return reused(kind, share, make, *parts, task.header.options.max_iterations, more)


def _on(monitor: Monitor, encoders: Encoders, states: States, id: str, graph: Adjacency) -> Propagator:
    mean_degree = encoders.get(f"{id}.mean_degree", lambda: graph.degree.sum() / max(graph.nodes, 1) or 1.0)
    return Propagator(graph, monitor, states, id, mean_degree)


def _with_past(past: Array, known: Array, pins: Array | None) -> Array:
    rows = scaled(past.copy())
    if pins is not None:
        fix_known(rows, pins)
    fix_known(rows[: len(known)], known)
    total: Array = rows.sum(axis=0, dtype=np.float64)
    return total
