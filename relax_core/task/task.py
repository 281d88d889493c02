"""A task as arrays, in one form whatever file it came from."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.task import arrays, codec
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column, Columns, EdgeColumns
from relax_core.task.dated import UNDATED, DatedLabels
from relax_core.task.raw import Doubt, InputOptions, RawTable
from relax_core.task.row_tables import RowData
from relax_core.task.schema import Header
from relax_core.task.times import milliseconds

# Rows have a version of their own, so that a worker that cannot read them does not take them for a graph.
PAYLOAD_VERSION, _ROWS_VERSION = 2, 3
AGAIN, TRAINING = "(label again)", "(train)"
_NAME_LISTS = ("labels", "relations", "aliases", "doubtful")
_OPTIONAL = ("start", "rows", "skipped", "again")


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

    def within(self, nodes: Array) -> Array:
        """Which edges have both ends in a mask of nodes."""
        kept: Array = nodes[self.source] & nodes[self.target]
        return kept

    def keeping(self, nodes: Array) -> Self:
        """The edges that are left, when the nodes outside a mask are taken out of the numbering."""
        kept = self.where(self.within(nodes))
        return dataclasses.replace(kept, source=renumbered(kept.source, nodes), target=renumbered(kept.target, nodes))


NO_EDGES = Edges(*(np.empty(0, kind) for kind in (np.int32, np.int32, np.float64, np.int16)))


@dataclass(frozen=True)
class TaskArrays:
    """Nodes, labels and relations are sorted by name, so no result depends on the input's order."""

    id: str
    header: Header
    digest: str  # of the content: the graph, labels, priors, tables, columns, kinds and time
    ids: pl.Series  # (n,) text
    order: Array  # (n,) int32: the nodes in input order
    labels: tuple[str, ...]  # those that the task lists or mentions
    known: Array  # (n,) int16: a position in labels, or NONE
    prior: Array | None  # (n, labels) float32, as given; NaN where left out
    relations: tuple[str, ...]
    edges: Edges
    forward: Array | None = None  # (m,) float32: the share of an edge's weight that runs from source to target
    columns: Columns = field(default_factory=Columns)  # of the nodes
    edge_columns: EdgeColumns | None = None
    kinds: Column | None = None
    first_digest: str | None = None  # the digest that format 1 gave the same input, whose columns it did not read
    aliases: tuple[str, ...] = ()  # other ids under which the same input may have been stored
    doubtful: tuple[str, ...] = ()  # labels that may mean "unknown", which the knowledge base has to settle
    since: Array | None = None  # (n,) int64: when each known label arrived, if any has a date
    absent: DatedLabels | None = None  # a period's other known labels: those of nodes with no edge in it
    history: DatedLabels | None = None  # every label of the input, later ones too. Only a backtest sees it
    known_only: Columns = field(default_factory=Columns)  # those that only known nodes have, for evaluations and models
    has_row: Array | None = None  # (n,) bool: whether a table or list of nodes has it, if that is known
    start: int | None = None  # a period's first millisecond
    rows: int = 0  # of the log, in a period; 0 if that is not known
    skipped: bool = False  # A period that its knowledge base has let go. Only its labels are left, as `absent`
    again: bool = False  # It has no graph, and stands for its knowledge base's current graph, to be labelled again
    input_options: InputOptions = field(default_factory=InputOptions)
    row_data: RowData | None = None  # if its nodes are the rows of a table. It then has no edges
    notes: tuple[str, ...] = ()  # for the result of rows that were read by a model's schema: how they differ from it
    # A small task that names a knowledge base has these two until it is known whether a model answers it.
    raw: tuple[RawTable, ...] = ()
    doubts: tuple[Doubt, ...] = ()

    @classmethod
    def labelling_again(cls, kb: str, id: str = AGAIN) -> Self:
        none = np.empty(0, np.int32)
        header, ids = Header.parse({"id": id, "kb": kb}), arrays.text_column([])
        return cls(id, header, "0" * 32, ids, none, (), none.astype(np.int16), None, (), NO_EDGES, again=True)

    @classmethod
    def training(cls, kb: str) -> Self:
        """It stands for all that the knowledge base has, to have a model fitted on that."""
        return cls.labelling_again(kb, TRAINING)

    @property
    def is_training(self) -> bool:
        return self.again and self.id == TRAINING

    @property
    def kb(self) -> str | None:
        return self.header.kb

    @property
    def size(self) -> int:
        related = sum(table.count for table in self.row_data.related) if self.row_data else 0
        return len(self.ids) + len(self.edges) + related

    @property
    def time(self) -> int | None:
        """Its own time, in milliseconds since 1970."""
        return None if self.header.time is None else milliseconds(self.header.time)

    @property
    def is_untimed_rows(self) -> bool:
        return bool(self.input_options.row_schema)

    @property
    def is_period(self) -> bool:
        """Whether it was cut from a log by time. It then takes its own place when its content changes."""
        return self.absent is not None

    @property
    def is_of_timed_rows(self) -> bool:
        return self.row_data is not None and self.row_data.time is not None

    def has(self, node: str) -> bool:
        labelled = self.row_data.labels if self.row_data else self.absent
        return node in self.ids or bool(labelled and node in labelled.ids)

    def tabled(self) -> Array:
        """For each relation code, whether the task gives it a table."""
        given = (self.header.relations.get(name) for name in self.relations)
        return np.array([False, *(bool(r and (r.source_given_target or r.target_given_source)) for r in given)])

    def has_content(self, digest: str) -> bool:
        """Whether a stored digest, of any format, is this task's."""
        return digest in (self.digest, self.first_digest)

    def is_alias(self, stored_digest: str) -> bool:
        """Whether what is stored under one of its aliases is this task. A default id stands only for its content."""
        return self.header.id is not None or self.has_content(stored_digest)

    def renamed(self, alias: str) -> Self:
        return dataclasses.replace(self, id=alias, aliases=())

    def changed(self, **fields: object) -> Self:
        """The same task with other header fields."""
        return dataclasses.replace(self, header=self.header.model_copy(update=fields))

    def without(self, name: str) -> Self:
        if name not in self.ids:
            rows = self.row_data and dataclasses.replace(self.row_data, labels=self.row_data.labels.without(name))
            return dataclasses.replace(self, absent=self.absent and self.absent.without(name), row_data=rows)
        return self.keeping((self.ids != name).to_numpy())

    def keeping(self, nodes: Array) -> Self:
        """With only the nodes of a mask."""
        others, kept = np.flatnonzero(nodes), self.edges.within(nodes)
        return dataclasses.replace(
            self,
            ids=self.ids.gather(others),
            order=renumbered(self.order, nodes),
            known=self.known[others],
            prior=None if self.prior is None else self.prior[others],
            edges=self.edges.keeping(nodes),
            forward=None if self.forward is None else self.forward[kept],
            columns=self.columns.take(others),
            known_only=self.known_only.take(others),
            edge_columns=self.edge_columns and self.edge_columns.of_edges(kept),
            kinds=self.kinds and self.kinds.take(others),
            since=None if self.since is None else self.since[others],
            has_row=None if self.has_row is None else self.has_row[others],
            raw=tuple(table.keeping(nodes if table.of == "node" else kept) for table in self.raw),
            doubts=tuple(doubt.anonymous() for doubt in self.doubts),
            row_data=self.row_data and self.row_data.keeping(nodes, self.ids),
        )

    def only_in_edges(self) -> Array:
        """For each node, whether an edge is all that names it: it has no row, label, prior or value of its own."""
        found = np.zeros(len(self.ids), bool)
        found[self.edges.source] = found[self.edges.target] = True
        found &= self.known == NONE
        if self.has_row is not None:  # Only a row gives a prior or a value.
            return found & ~self.has_row
        if self.prior is not None:
            found &= np.isnan(self.prior).all(axis=1)
        if self.columns.matrix is not None:
            found &= np.diff(self.columns.matrix.indptr) == 0
        for column in self.columns.named:
            found &= ~column.filled()
        return found

    def without_labels(self, nodes: Array) -> Self:
        """With the nodes of a mask no longer known."""
        since = None if self.since is None else np.where(nodes, UNDATED, self.since)
        return dataclasses.replace(self, known=np.where(nodes, np.int16(NONE), self.known), since=since)

    def given(self) -> DatedLabels:
        """Every known label that it brings: those of its own nodes, and then those of absent ones."""
        at, absent = np.flatnonzero(self.known != NONE), self.absent
        since = np.full(len(at), UNDATED) if self.since is None else self.since[at]
        ids, label = arrays.take(self.ids, at), self.known[at]
        if absent:
            ids, since = pl.concat([ids, absent.ids]), np.append(since, absent.since)
            label = np.append(label, absent.among(self.labels))
        return DatedLabels(ids, self.labels, label, since)

    def skipping(self) -> Self:
        """A period with nothing but its labels."""
        return dataclasses.replace(self.keeping(np.zeros(len(self.ids), bool)), absent=self.given(), skipped=True)

    def known_among(self, labels: tuple[str, ...]) -> Array:
        """Known labels as positions in `labels`."""
        if labels == self.labels:
            return self.known
        return arrays.translate(self.known, arrays.positions(self.labels, labels))

    def choices(self, remembered: Iterable[str] = ()) -> tuple[str, ...]:
        """The labels to choose among, sorted."""
        labels = {*self.labels, *(remembered if self.header.labels is None else ())}
        rank = self.header.options.rank
        if rank is not None and self.is_period and self.header.labels is None:
            labels.add(rank)  # An early period may be from before the first such label.
        return with_rest(labels, rank)

    def to_bytes(self) -> bytes:
        header = {name: getattr(self, name) for name in ("id", "digest", "first_digest", *_NAME_LISTS)}
        header |= {name: value for name in _OPTIONAL if (value := getattr(self, name))}
        header["header"] = self.header.model_dump(mode="json", exclude_defaults=True)
        header["input"] = self.input_options.described()
        header |= {name: list(map(vars, found)) for name in ("raw", "doubts") if (found := getattr(self, name))}
        parts = {name: getattr(self, name) for name in ("order", "known", "prior", "forward", "since", "has_row")}
        parts |= self.edges.columns()
        if self.absent is not None:
            header["absent"] = self.absent.labels, self.absent.kinds
            parts |= self.absent.parts()
        tables = {"node": self.columns, "kind": Columns((self.kinds,) if self.kinds else ())}
        if self.kb and not self.is_period:  # A model may read them.
            tables["known only"] = self.known_only
        if rows := self.edge_columns:
            tables["edge"] = rows.columns
            parts |= {"row edge": rows.edge, "row backward": rows.backward}
        header["columns"] = {name: table.described() for name, table in tables.items() if table}
        for name, table in tables.items():
            parts.update(table.parts(name))
        header |= {"notes": self.notes} if self.notes else {}
        if self.row_data:
            header["row data"] = self.row_data.described(len(self.ids))
            parts.update(self.row_data.parts(len(self.ids)))
        version = _ROWS_VERSION if self.row_data else PAYLOAD_VERSION
        return codec.pack(header, {"ids": arrays.join(self.ids), **parts}, version)

    @classmethod
    def from_bytes(cls, record: bytes) -> Self:
        header, parts = codec.unpack(record, _ROWS_VERSION)
        tables = {name: Columns.restored(found, name, parts) for name, found in header["columns"].items()}
        rows = EdgeColumns(parts["row edge"], parts["row backward"], tables["edge"]) if "edge" in tables else None
        labels, relations, aliases, doubtful = (tuple(header[name]) for name in _NAME_LISTS)
        return cls(
            id=header["id"],
            header=Header.parse(header["header"]),
            digest=header["digest"],
            ids=arrays.split(parts["ids"].tobytes()),
            order=parts["order"],
            labels=labels,
            known=parts["known"],
            prior=parts.get("prior"),
            relations=relations,
            edges=Edges.of(parts),
            forward=parts.get("forward"),
            columns=tables.get("node", Columns()),
            known_only=tables.get("known only", Columns()),
            edge_columns=rows,
            kinds=tables["kind"].named[0] if "kind" in tables else None,
            first_digest=header["first_digest"],
            aliases=aliases,
            doubtful=doubtful,
            since=parts.get("since"),
            has_row=parts.get("has_row"),
            absent=DatedLabels.restored(header["absent"], parts) if "absent" in header else None,
            input_options=InputOptions.restored(header.get("input", {})),
            row_data=RowData.restored(header["row data"], parts) if "row data" in header else None,
            notes=tuple(header.get("notes", ())),
            raw=tuple(RawTable(**table) for table in header.get("raw", ())),
            doubts=tuple(map(Doubt.restored, header.get("doubts", ()))),
            **{name: header[name] for name in _OPTIONAL if name in header},
        )


def with_rest(labels: Iterable[str], rank: str | None) -> tuple[str, ...]:
    """Sorted; and if the ranked label is the only one, with one for all other nodes."""
    found = set(labels)
    return tuple(sorted(found | {f"not {rank}"} if found == {rank} else found))


def check_labels(labels: tuple[str, ...], rank: str | None) -> None:
    if rank is not None and labels and rank not in labels:
        raise InputError(f"cannot rank by {rank!r}, which is not one of the labels: {', '.join(labels):.200}.")
    if len(labels) == 1:
        raise InputError(
            f"a task needs two labels or more, and this one has only {labels[0]!r}.",
            "To order the nodes by how likely that is, pass {rank}; or list the others with {labels}. "
            "For rows with times, {otherwise} names the label of all the rest.",
            rank=labels[0],
        )
    if not labels:
        raise InputError(
            "a task needs two labels or more, and this one has none.",
            "Give some nodes a known label or a prior (see {nodes} and {label_column}), or list the labels "
            "with {labels}.",
        )


def renumbered(nodes: Array, kept: Array) -> Array:
    """Those of these nodes that a mask keeps, as they are numbered without the others."""
    found: Array = (np.cumsum(kept, dtype=np.int32) - 1)[nodes[kept[nodes]]]
    return found
