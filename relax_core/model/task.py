"""A task as arrays, in one form whatever file it came from."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.model import arrays, codec
from relax_core.model.arrays import Array
from relax_core.model.schema import Header


@dataclass(frozen=True)
class Edges:
    """Distinct edges, sorted. One with no relation runs from its lower node to its higher."""

    source: Array  # (m,) int32
    target: Array  # (m,) int32
    weight: Array  # (m,) float64, above 0
    relation: Array  # (m,) int16: 0 for none, else 1 + the position in the task's relations

    def __len__(self) -> int:
        return len(self.source)

    def columns(self) -> dict[str, Array]:
        return dict(vars(self))

    @classmethod
    def of(cls, columns: dict[str, Array]) -> Self:
        return cls(columns["source"], columns["target"], columns["weight"], columns["relation"])

    def where(self, keep: Array) -> Self:
        return self.of({name: column[keep] for name, column in self.columns().items()})

    def without(self, node: int) -> Self:
        """The edges that are left when a node is taken out of the numbering."""
        kept = self.where((self.source != node) & (self.target != node))
        source, target = (end - (end > node) for end in (kept.source, kept.target))
        return dataclasses.replace(kept, source=source, target=target)


@dataclass(frozen=True)
class TaskArrays:
    """Nodes, labels and relations are sorted by name, so no result depends on the input's order."""

    id: str
    header: Header
    digest: str  # of the content: the graph, labels, priors and tables
    ids: pl.Series  # (n,) text
    order: Array  # (n,) int32: the nodes in input order
    labels: tuple[str, ...]  # those that the task lists or mentions
    known: Array  # (n,) int16: a position in labels, or NONE
    prior: Array | None  # (n, labels) float32, as given; NaN where left out
    relations: tuple[str, ...]
    edges: Edges

    @property
    def kb(self) -> str | None:
        return self.header.kb

    @property
    def size(self) -> int:
        return len(self.ids) + len(self.edges)

    def tabled(self) -> Array:
        """For each relation code, whether the task gives it a table."""
        given = (self.header.relations.get(name) for name in self.relations)
        return np.array([False, *(bool(r and (r.source_given_target or r.target_given_source)) for r in given)])

    def identified(self) -> Self:
        """With the digest of its content, and an id made from that if it has none."""
        tables = {name: relation.model_dump() for name, relation in self.header.relations.items()}
        names = [self.labels, self.relations, tables, len(self.ids), len(self.edges)]
        content = hashlib.sha256(json.dumps(names, sort_keys=True).encode())
        content.update(arrays.join(self.ids))
        # Sums of repeated edges differ in their last bits with the order of adding.
        fraction, exponent = np.frexp(self.edges.weight)
        weight = (fraction.astype(np.float32), exponent)
        for array in (
            self.known,
            self.prior,
            self.edges.source,
            self.edges.target,
            self.edges.relation,
            *weight,
        ):
            if array is not None:
                content.update(np.ascontiguousarray(array).data)
        digest = content.hexdigest()[:32]
        if self.header.meta:
            content.update(json.dumps(self.header.meta, sort_keys=True).encode())
        return dataclasses.replace(self, digest=digest, id=self.header.id or content.hexdigest()[:20])

    def changed(self, **fields: object) -> Self:
        """The same task with other header fields."""
        return dataclasses.replace(self, header=self.header.model_copy(update=fields))

    def without(self, node: int) -> Self:
        return dataclasses.replace(
            self,
            ids=self.ids.filter(np.arange(len(self.ids)) != node),
            order=order_without(self.order, node),
            known=np.delete(self.known, node),
            prior=None if self.prior is None else np.delete(self.prior, node, axis=0),
            edges=self.edges.without(node),
        )

    def known_among(self, labels: tuple[str, ...]) -> Array:
        """Known labels as positions in `labels`."""
        if labels == self.labels:
            return self.known
        return arrays.translate(self.known, arrays.positions(self.labels, labels))

    def choices(self, remembered: Iterable[str] = ()) -> tuple[str, ...]:
        """The labels to choose among, sorted."""
        labels = {*self.labels, *(remembered if self.header.labels is None else ())}
        if labels == {rank := self.header.options.rank}:
            labels.add(f"not {rank}")
        return tuple(sorted(labels))

    def to_bytes(self) -> bytes:
        header = {name: getattr(self, name) for name in ("id", "digest", "labels", "relations")}
        header["header"] = self.header.model_dump(exclude_defaults=True)
        columns = {"order": self.order, "known": self.known, "prior": self.prior, **self.edges.columns()}
        return codec.pack(header, {"ids": arrays.join(self.ids), **columns})

    @classmethod
    def from_bytes(cls, record: bytes) -> Self:
        header, columns = codec.unpack(record)
        return cls(
            id=header["id"],
            header=Header.parse(header["header"]),
            digest=header["digest"],
            ids=arrays.split(columns["ids"].tobytes()),
            order=columns["order"],
            labels=tuple(header["labels"]),
            known=columns["known"],
            prior=columns.get("prior"),
            relations=tuple(header["relations"]),
            edges=Edges.of(columns),
        )


def check_labels(labels: tuple[str, ...], rank: str | None) -> None:
    if rank is not None and labels and rank not in labels:
        raise InputError(f"cannot rank by {rank!r}, which is not one of the labels: {', '.join(labels):.200}.")
    if len(labels) == 1:
        raise InputError(
            f"a task needs two labels or more, and this one has only {labels[0]!r}. "
            f"To order the nodes by how likely that is, pass --rank {labels[0]}; or list the others with --labels."
        )
    if not labels:
        raise InputError(
            "a task needs two labels or more, and this one has none. "
            "Give some nodes a known label or a prior (for a table, with --nodes), or list the labels with --labels."
        )


def order_without(order: Array, node: int) -> Array:
    kept = order[order != node]
    shifted: Array = kept - (kept > node)
    return shifted
