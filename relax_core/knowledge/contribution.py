"""What one completed task leaves behind. The knowledge base's counts are the sum of these."""

import dataclasses
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import polars as pl

from relax_core.errors import Damaged
from relax_core.knowledge.head import NANOSECONDS
from relax_core.knowledge.keys import Keys
from relax_core.model import arrays, codec
from relax_core.model.arrays import NONE, Array
from relax_core.model.task import Edges, TaskArrays
from relax_core.solver.memory import Examples, OutOfFold
from relax_core.solver.solution import Solution

Sample = TypeVar("Sample", OutOfFold, Examples)

_VERSION = 2
_NODES_KEPT, _SCORES_KEPT = 300, 100_000


@dataclass(frozen=True)
class Contribution:
    task_id: str
    digest: str
    time: int  # milliseconds since 1970: the task's own, or that of its commit
    stamp: int  # see Head.next_stamp
    ids: pl.Series  # (n,) text, sorted
    keys: Keys
    labels: tuple[str, ...]
    marks: Array  # (n, 3) int16: each node's final, known and own label, or NONE
    probability: Array  # (n,) float32: of the final label. NaN where format 1 did not keep it
    edges: Edges
    relations: tuple[str, ...]
    tabled: Array  # per relation code: whether it had a given table
    out_of_fold: OutOfFold | None = None
    examples: Examples | None = None

    @classmethod
    def of(cls, task: TaskArrays, keys: Keys, labels: tuple[str, ...], solution: Solution, stamp: int) -> Self:
        marks = np.empty((len(task.ids), 3), np.int16)
        marks[:, 0], marks[:, 1], marks[:, 2] = solution.label, task.known_among(labels), solution.own
        if labels != task.labels:
            # A label that this task only inherited must go when the task that brought it is forgotten.
            used = tuple(sorted({*task.labels, *(labels[k] for k in np.unique(marks) if k != NONE)}))
            marks, labels = arrays.translate(marks, arrays.positions(labels, used)), used
        return cls(
            task_id=task.id,
            digest=task.digest,
            time=stamp // NANOSECONDS if task.time is None else task.time,
            stamp=stamp,
            ids=task.ids,
            keys=keys,
            labels=labels,
            marks=marks,
            probability=solution.probabilities[np.arange(len(marks)), solution.label].astype(np.float32, copy=False),
            edges=task.edges,
            relations=task.relations,
            tabled=task.tabled(),
            out_of_fold=solution.out_of_fold and _thinned(solution.out_of_fold),
            examples=solution.examples and solution.examples.bounded(),
        )

    @property
    def size(self) -> int:
        return len(self.ids) + len(self.edges)

    def marks_among(self, labels: tuple[str, ...]) -> Array:
        """The marks as positions in `labels`; NONE for a label outside them."""
        return (
            self.marks if labels == self.labels else arrays.translate(self.marks, arrays.positions(self.labels, labels))
        )

    def links(self) -> Edges:
        """The edges that later tasks may borrow. One with a given table does not say "alike"."""
        return self.edges.where(~self.tabled[self.edges.relation]) if self.tabled.any() else self.edges

    def without(self, node: int) -> Self:
        others = np.delete(np.arange(len(self.ids)), node)
        return dataclasses.replace(
            self,
            ids=self.ids.gather(others),
            keys=self.keys.take(others),
            marks=self.marks[others],
            probability=self.probability[others],
            edges=self.edges.without(node),
            out_of_fold=self.out_of_fold and _without(self.out_of_fold, node),
            examples=self.examples and _without(self.examples, node),
        )

    def to_bytes(self) -> bytes:
        header = {name: getattr(self, name) for name in ("task_id", "digest", "time", "stamp", "labels", "relations")}
        columns = {name: getattr(self, name) for name in ("marks", "probability", "tabled")} | self.edges.columns()
        # Most graphs have neither, and they would be over half of the record.
        if (self.edges.weight == 1).all():
            del columns["weight"]
        if not self.relations:
            del columns["relation"]
        if scores := self.out_of_fold:
            header["out of fold"] = scores.labels, scores.views
            columns |= {"scored": scores.node, "truth": scores.truth, "scores": scores.scores}
        if examples := self.examples:
            header["inputs"] = examples.inputs
            columns |= {"sampled": examples.node, "values": examples.values, "shares": examples.share}
        return codec.pack(header, {"ids": arrays.join(self.ids), **self.keys._asdict(), **columns}, _VERSION)

    @classmethod
    def from_bytes(cls, record: bytes) -> Self:
        header, columns = codec.unpack(record, _VERSION)
        try:
            count, out_of_fold, examples = len(columns["source"]), None, None
            usual: dict[str, Array] = {"weight": np.ones(count), "relation": np.zeros(count, np.int16)}
            if "out of fold" in header:
                labels, views = map(tuple, header["out of fold"])
                out_of_fold = OutOfFold(labels, views, columns["scored"], columns["truth"], columns["scores"])
            if "inputs" in header:
                examples = Examples(tuple(header["inputs"]), columns["sampled"], columns["values"], columns["shares"])
            found = cls(
                **{name: header[name] for name in ("task_id", "digest", "time", "stamp")},
                marks=columns["marks"],
                probability=columns["probability"],
                tabled=columns["tabled"],
                ids=arrays.split(columns["ids"].tobytes()),
                keys=Keys(columns["key"], columns["check"]),
                labels=tuple(header["labels"]),
                edges=Edges.of(usual | columns),
                relations=tuple(header["relations"]),
                out_of_fold=out_of_fold,
                examples=examples,
            )
        except (LookupError, ValueError, TypeError) as error:
            raise Damaged.record("a contribution") from error
        return found.checked()

    def checked(self) -> Self:
        """Kernels do not check their indices, so a record from outside must be sound."""
        n, edges = len(self.ids), self.edges
        ranges = [(edges.source, n), (edges.target, n), (edges.relation, len(self.tabled))]
        ranges += [(self.marks + 1, len(self.labels) + 1)]
        ranges += [(sample.node, n) for sample in (self.out_of_fold, self.examples) if sample]
        if (
            {*map(len, (*self.keys, self.probability)), n} != {n}
            or self.marks.shape != (n, 3)
            or len({*map(len, edges.columns().values())}) > 1
            or any(values.size and not 0 <= values.min() <= values.max() < end for values, end in ranges)
        ):
            raise Damaged.record("a contribution")
        return self


def record_name(record: int) -> str:
    return f"task-{record:x}"


def _thinned(found: OutOfFold) -> OutOfFold | None:
    if not (step := int(-(-max(len(found.node) / _NODES_KEPT, found.scores.size / _SCORES_KEPT) // 1))):
        return None
    found = found.take(slice(None, None, step))
    scores = np.clip(found.scores, -1000, 1000).astype(np.float16)
    return found._replace(node=found.node.astype(np.int32), scores=scores)


def _without(sample: Sample, node: int) -> Sample:
    others = sample.take(sample.node != node)
    return others._replace(node=others.node - (others.node > node))
