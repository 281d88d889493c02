"""What one completed task leaves behind, and the counts that it adds to its knowledge base."""

import dataclasses
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from relax_core.model import arrays, codec
from relax_core.model.arrays import NONE, Array
from relax_core.model.task import Edges, TaskArrays
from relax_core.solver.memory import OutOfFold

# A node's count is in the field KIND + label, and a pair's in label + SEPARATOR + label.
FINAL, KNOWN, OWN, PIN = "f", "k", "o", "p"

# Rows in one call to a store: few enough that Redis answers in milliseconds, even while it forks.
SLICE = 500
_NODES_KEPT, _SCORES_KEPT = 300, 100_000


@dataclass(frozen=True)
class Contribution:
    task_id: str
    digest: str
    time: int  # milliseconds since 1970
    ids: pl.Series  # (n,) text, sorted
    labels: tuple[str, ...]
    marks: Array  # (n, 3) int16: each node's final, known and own label, or NONE
    edges: Edges
    relations: tuple[str, ...]
    tabled: Array  # per relation code: whether it had a given table
    out_of_fold: OutOfFold | None

    @classmethod
    def of(
        cls, task: TaskArrays, labels: tuple[str, ...], final: Array, own: Array, out_of_fold: OutOfFold | None
    ) -> Self:
        marks = np.stack([final, task.known_among(labels), own], axis=1)
        if labels != task.labels:
            # A label that this task only inherited must go when the task that brought it is forgotten.
            used = tuple(sorted({*task.labels, *(labels[k] for k in np.unique(marks) if k != NONE)}))
            marks, labels = arrays.translate(marks, arrays.positions(labels, used)), used
        if out_of_fold:
            step = -(-max(len(out_of_fold.node) / _NODES_KEPT, out_of_fold.scores.size / _SCORES_KEPT) // 1)
            out_of_fold = _some(out_of_fold, slice(None, None, int(step))) if step else None
        now, graph = time.time_ns() // 10**6, (task.edges, task.relations, task.tabled())
        return cls(task.id, task.digest, now, task.ids, labels, marks, *graph, out_of_fold)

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

    @cached_property
    def rows(self) -> Array:
        """(i, i, final, known, own) for each node, then (i, j, final i, final j, link) for each pair i < j.

        Labels count from 1 here, and 0 is none.
        """
        n, keys = len(self.ids), arrays.pair_keys(self.edges.source, self.edges.target)
        if self.relations:
            keys = arrays.distinct(keys)
        rows = np.ones((n + len(keys), 5), np.int32)
        rows[:n, 0] = rows[:n, 1] = np.arange(n)
        rows[:n, 2:] = self.marks + 1
        rows[n:, 0], rows[n:, 1] = arrays.pair_ends(keys)
        rows[n:, 2:4] = rows[rows[n:, :2], 2]
        if self.tabled.any():
            links = self.links()
            rows[n:, 4] = np.isin(keys, arrays.pair_keys(links.source, links.target))
        return rows

    def without(self, node: int) -> Self:
        if out_of_fold := self.out_of_fold:
            out_of_fold = _some(out_of_fold, out_of_fold.node != node)
            out_of_fold = out_of_fold._replace(node=out_of_fold.node - (out_of_fold.node > node))
        return dataclasses.replace(
            self,
            out_of_fold=out_of_fold,
            ids=self.ids.filter(np.arange(len(self.ids)) != node),
            marks=np.delete(self.marks, node, axis=0),
            edges=self.edges.without(node),
        )

    def to_bytes(self) -> bytes:
        header = {name: getattr(self, name) for name in ("task_id", "digest", "time", "labels", "relations")}
        columns = {"marks": self.marks, "tabled": self.tabled, **self.edges.columns()}
        if out_of_fold := self.out_of_fold:
            # The stored key is format 1's name for them.
            header["trials"] = out_of_fold[:2]
            columns |= {"tried": out_of_fold.node, "truth": out_of_fold.truth, "scores": out_of_fold.scores}
        return codec.pack(header, {"ids": arrays.join(self.ids), **columns})

    @classmethod
    def from_bytes(cls, record: bytes) -> Self:
        header, columns = codec.unpack(record)
        out_of_fold = None
        if "trials" in header:
            labels, views = map(tuple, header["trials"])
            out_of_fold = OutOfFold(labels, views, columns["tried"], columns["truth"], columns["scores"])
        return cls(
            out_of_fold=out_of_fold,
            task_id=header["task_id"],
            digest=header["digest"],
            time=header["time"],
            labels=tuple(header["labels"]),
            relations=tuple(header["relations"]),
            ids=arrays.split(columns["ids"].tobytes()),
            marks=columns["marks"],
            edges=Edges.of(columns),
            tabled=columns["tabled"],
        )


def _some(out_of_fold: OutOfFold, rows: slice | Array) -> OutOfFold:
    scores = np.clip(out_of_fold.scores[rows], -1000, 1000).astype(np.float16)
    return out_of_fold._replace(
        node=out_of_fold.node[rows].astype(np.int32), truth=out_of_fold.truth[rows], scores=scores
    )


def slices(ids: pl.Series, rows: Array, first: int = 0) -> Iterator[tuple[int, pl.Series, Array]]:
    """(position, names, rows) for each slice. The first two columns then point into its own names."""
    for at in range(first, len(rows), SLICE):
        part = rows[at : at + SLICE]
        if len(ids) <= SLICE:
            yield at, ids, part
        else:
            used, local = np.unique(part[:, :2], return_inverse=True)
            yield at, ids.gather(used), np.column_stack([local.reshape(-1, 2), part[:, 2:]])
