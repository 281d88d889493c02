"""A task with its result, and the indexes that make one node quick to look at."""

import dataclasses
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from relax_core.explain.reasons import GraphReasons
from relax_core.explain.review import order
from relax_core.explain.sentences import scope_of
from relax_core.explain.weighing import Weigher
from relax_core.knowledge.reading.graph import CurrentGraph
from relax_core.knowledge.reading.updating import Updated, updated
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.learn.inputs.evidence import gather_evidence
from relax_core.learn.inputs.memory import Memory
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays

if TYPE_CHECKING:
    from relax_core.explain.rows.reasons import RowReasons
    from relax_core.learn.inputs.model import Model


class Solved:
    def __init__(self, task: TaskArrays, result: ResultArrays, graph: CurrentGraph | None = None) -> None:
        self.graph = graph
        self.task, self.result, self.labels, self.rank = task, result, result.labels, result.summary.rank
        # A ranking from a list of cases labels only the nodes that are known, now or from before.
        self.known = np.where(result.known | result.ordered_only, result.label, np.int16(NONE))
        self.evidence = dataclasses.replace(gather_evidence(task, Memory(self.labels)), known=self.known)
        self.reasons = GraphReasons(self.evidence, result.label, result.ordered_only, self._scope())
        self.links = self.reasons.links
        self.is_fitted = False  # in this process. A stored model needs no fit
        self.weigher: Weigher | None = None
        # For timed rows. Those of a knowledge base get the first when it is needed, and each has its own model.
        self.row_reasons: RowReasons | None = None
        self.row_model: Model | None = None

    @classmethod
    def of(cls, graph: CurrentGraph) -> "Solved":
        return cls(graph.task, graph.result, graph)

    def _scope(self) -> str:
        later = len(self.graph.members) - 1 if self.graph else 0
        return scope_of(self.task, bool(later or (self.result.summary.kb and self.result.summary.kb.tasks)), later)

    def task_of(self, node: int) -> str:
        """The id of the task that its result is from."""
        return self.graph.members[int(self.graph.source[node])].id if self.graph else self.task.id

    def is_calibrated(self, node: int) -> bool:
        return self.graph.members[int(self.graph.source[node])].calibrated if self.graph else self.result.calibrated

    def today(self, snapshot: Snapshot, nodes: Array) -> Updated:
        return updated(snapshot, self.task, self.result, nodes, is_stored=self.graph is not None)

    def index(self, node: str) -> int | None:
        [at] = arrays.search(arrays.text_column([node]), self.task.ids).tolist()
        return None if at == NONE else int(at)

    def name(self, label: int) -> str | None:
        return None if label == NONE else self.labels[label]

    def given(self, node: int) -> str | None:
        """Its label in the input."""
        return None if self.task.known[node] == NONE else self.task.labels[self.task.known[node]]

    def lists(self, label: str | None) -> bool:
        """Whether it could have a node with this label, were it labelled again."""
        return label in self.labels or self.task.header.labels is None

    @cached_property
    def places(self) -> Array:
        """Each node's place in the result, from 1; 0 if it is not listed."""
        places = np.zeros(len(self.task.ids), np.int32)
        places[self.result.order] = np.arange(len(self.result.order)) + 1
        return places

    @cached_property
    def to_review(self) -> Array:
        """The nodes that are not known, in the order in which to check them."""
        if self.rank is not None:
            return self.result.order
        found = order.most_telling(self.task.edges, self.result)
        # A small task may have guessed the label of a node that another task gives one.
        return found.compress(self.task.known[found] == NONE)
