"""What one completed task leaves behind. The knowledge base's counts are the sum of these."""

import dataclasses
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self, TypeVar

import numpy as np
import polars as pl

from relax_core.errors import Damaged
from relax_core.features.transferable import as_id
from relax_core.graph.states import PackedStates
from relax_core.knowledge.stored.head import NANOSECONDS
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.table.records import Records
from relax_core.learn.inputs.evidence import Evidence
from relax_core.learn.inputs.memory import Examples, OutOfFold
from relax_core.learn.inputs.solution import Solution
from relax_core.task import arrays, codec
from relax_core.task.arrays import NONE, Array
from relax_core.task.dated import UNDATED, DatedLabels
from relax_core.task.result import ResultArrays
from relax_core.task.storable import replaced
from relax_core.task.task import Edges, TaskArrays, renumbered

Rows = TypeVar("Rows", OutOfFold, Examples, PackedStates)

_VERSION = 3
_NODES_KEPT, _SCORES_KEPT = 300, 100_000


_LENGTH = struct.Struct("<q")


class Sample(NamedTuple):
    """A contribution's examples. They are first in its record, so that they can be read without its graph."""

    examples: Examples
    keys: Array


class Answer(NamedTuple):
    """The result of a period, or of a task that was scored, kept so that it is the same when it comes again."""

    settings: str  # empty for a task that was scored
    result: ResultArrays
    rows: int = 0  # of the log; 0 if that is not known

    @staticmethod
    def settings_of(task: TaskArrays) -> str:
        return task.header.settings("labels", "options", without={"top", "precision"})

    def fits(self, task: TaskArrays) -> bool:
        return self.settings == self.settings_of(task)


@dataclass(frozen=True)
class Contribution:
    task_id: str
    digest: str
    time: int  # milliseconds since 1970: the task's own, or that of its commit
    stamp: int  # see Head.next_stamp
    ids: pl.Series  # (n,) text: the task's nodes, then any absent ones whose labels it brought
    keys: Keys
    labels: tuple[str, ...]
    marks: Array  # (n, 3) int16: each node's final, known and own label, or NONE
    probability: Array  # (n,) float32: of the final label. NaN where format 1 did not keep it
    edges: Edges
    relations: tuple[str, ...]
    tabled: Array  # per relation code: whether it had a given table
    out_of_fold: OutOfFold | None = None
    examples: Examples | None = None
    since: Array | None = None  # (n,) int64: when each known label arrived, if any has a date
    answer: Answer | None = None
    pinned: Array | None = None  # (n,) bool: whether the final label came from a pin, if any did
    # (n,) bool: the nodes that keep what the knowledge base had of them, if there are any. They have no marks.
    only_named: Array | None = None
    model: str = ""  # the stored one that answered it, if any
    states: PackedStates | None = None  # of its new nodes, under that model
    replaces: int = 0  # the stamp of the first contribution that had its id, if that was another
    of_rows: bool = False  # whether its graph was made of rows with no time
    # (m, 2) bool: whether any of an edge runs from its source, and from its target. Formats 1 and 2 did not keep it.
    runs_from: Array | None = None

    @classmethod
    def of(cls, evidence: Evidence, keys: Keys, solution: Solution, stamp: int) -> Self:
        return cls.of_solved(evidence.task, evidence.labels, evidence.known, keys, solution, stamp)

    @classmethod
    def of_solved(
        cls, task: TaskArrays, labels: tuple[str, ...], known: Array, keys: Keys, solution: Solution, stamp: int
    ) -> Self:
        """`known` has the pins too."""
        marks = np.empty((len(task.ids), 3), np.int16)
        marks[:, 0], marks[:, 1], marks[:, 2] = solution.label, task.known_among(labels), solution.own
        pinned = known != marks[:, 1]
        if labels != task.labels:
            # A label that this task only inherited must go when the task that brought it is forgotten.
            used = tuple(
                sorted(
                    {
                        *task.labels,
                        *(labels[k] for k in np.unique(marks) if k != NONE),
                    }
                )
            )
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
            probability=solution.probabilities.max(axis=1, initial=0).astype(np.float32, copy=False),
            edges=task.edges,
            relations=task.relations,
            tabled=task.tabled(),
            out_of_fold=solution.out_of_fold and _thinned(solution.out_of_fold),
            examples=solution.examples and solution.examples.bounded(),
            since=task.since,
            pinned=pinned if pinned.any() else None,
            model=solution.model if solution.states else "",
            states=solution.states,
            of_rows=task.is_untimed_rows,
            runs_from=None if task.forward is None else np.column_stack([task.forward > 0, task.forward < 1]),
        )

    def only_naming(self, nodes: Array) -> Self:
        """With nothing of the nodes of a mask but their edges."""
        if not nodes.any():
            return self
        return replaced(
            self,
            marks=np.where(nodes[:, None], np.int16(NONE), self.marks),
            out_of_fold=self.out_of_fold and _outside(self.out_of_fold, nodes),
            examples=self.examples and _outside(self.examples, nodes),
            states=self.states and _outside(self.states, nodes),
            pinned=None if self.pinned is None else self.pinned & ~nodes,
            only_named=nodes,
        )

    def of_period(self, task: TaskArrays, result: ResultArrays, absent: DatedLabels | None) -> Self:
        """With its result, and with the labels of absent nodes that are to be stored."""
        answer = Answer(Answer.settings_of(task), result, task.rows)
        if not absent:
            return dataclasses.replace(self, answer=answer)
        marks = np.full((len(absent), 3), NONE, np.int16)
        marks[:, 0] = marks[:, 1] = absent.among(self.labels)
        since = np.full(len(self.ids), UNDATED) if self.since is None else self.since
        return dataclasses.replace(
            self,
            ids=pl.concat([self.ids, absent.ids]),
            keys=Keys(*map(np.concatenate, zip(self.keys, Keys.of(absent.ids), strict=True))),
            marks=np.concatenate([self.marks, marks]),
            probability=np.append(self.probability, np.ones(len(absent), np.float32)),
            since=np.append(since, absent.since),
            answer=answer,
            pinned=None if self.pinned is None else np.pad(self.pinned, (0, len(absent))),
            only_named=None if self.only_named is None else np.pad(self.only_named, (0, len(absent))),
        )

    def with_first_answer(self, result: ResultArrays) -> Self:
        return replaced(self, answer=Answer("", result))

    @property
    def is_period(self) -> bool:
        return bool(self.answer and self.answer.settings)

    @property
    def first_stamp(self) -> int:
        return self.replaces or self.stamp

    @property
    def size(self) -> int:
        return len(self.ids) + len(self.edges)

    def marks_among(self, labels: tuple[str, ...]) -> Array:
        """The marks as positions in `labels`; NONE for a label outside them."""
        return (
            self.marks if labels == self.labels else arrays.translate(self.marks, arrays.positions(self.labels, labels))
        )

    def has_labels_of(self, result: ResultArrays) -> bool:
        """Whether a result of its task gives every node the same label, with the same probability."""
        count, probability = len(result.ids), result.probabilities.max(axis=1, initial=0)
        if count > len(self.ids):
            return False
        label = self.marks_among(result.labels)[:count, 0]
        same = (label == result.label) & (self.probability[:count] == probability)
        return bool((same if self.only_named is None else same | self.only_named[:count]).all())

    def links(self) -> Edges:
        """The edges that later tasks may borrow. One with a given table does not say "alike"."""
        return self.edges.where(~self.tabled[self.edges.relation]) if self.tabled.any() else self.edges

    def without(self, ids: pl.Series) -> Self:
        others = np.flatnonzero(kept := ~self.ids.is_in(ids.implode()).to_numpy())
        return dataclasses.replace(
            self,
            ids=self.ids.gather(others),
            keys=self.keys.take(others),
            marks=self.marks[others],
            probability=self.probability[others],
            edges=self.edges.keeping(kept),
            out_of_fold=self.out_of_fold and _keeping(self.out_of_fold, kept),
            examples=self.examples and _keeping(self.examples, kept),
            states=self.states and _keeping(self.states, kept),
            since=None if self.since is None else self.since[others],
            answer=self.answer and Answer(self.answer.settings, self.answer.result.without(ids)),
            pinned=None if self.pinned is None else self.pinned[others],
            only_named=None if self.only_named is None else self.only_named[others],
            runs_from=None if self.runs_from is None else self.runs_from[self.edges.within(kept)],
        )

    def to_bytes(self) -> bytes:
        header = {name: getattr(self, name) for name in ("task_id", "digest", "time", "stamp", "labels", "relations")}
        columns = {
            name: getattr(self, name) for name in ("marks", "probability", "tabled", "since", "pinned", "only_named")
        } | self.edges.columns()
        # Most graphs have neither, and they would be over half of the record.
        if (self.edges.weight == 1).all():
            del columns["weight"]
        if not self.relations:
            del columns["relation"]
        if self.runs_from is not None:
            columns["runs_from"] = np.packbits(self.runs_from)
        if scores := self.out_of_fold:
            header["out of fold"] = scores.labels, scores.views
            columns |= {"scored": scores.node, "truth": scores.truth, "scores": scores.scores}
        if self.states:
            header["model"], columns["with_state"], columns["states"] = self.model, *self.states
        if self.replaces:
            header["replaces"] = self.replaces
        if self.of_rows:
            header["of rows"] = True
        if self.answer:
            header["settings"], columns["result"] = self.answer.settings, self.answer.result.to_bytes()
            header["rows"] = self.answer.rows
        sample = b""
        if examples := self.examples:
            parts = {name: getattr(examples, name) for name in ("node", "values", "share")}
            sample = codec.pack({"inputs": examples.inputs}, parts | {"keys": self.keys.key[examples.node]}, _VERSION)
        rest = codec.pieces(header, {"ids": arrays.join(self.ids), **self.keys._asdict(), **columns}, _VERSION)
        return b"".join([_LENGTH.pack(len(sample)), sample, *rest])

    @classmethod
    def from_bytes(cls, record: bytes) -> Self:
        sample, end = _sample(record), _sample_end(record)
        header, columns = codec.unpack(memoryview(record)[end:], _VERSION)
        try:
            count, out_of_fold, answer = len(columns["source"]), None, None
            usual: dict[str, Array] = {"weight": np.ones(count), "relation": np.zeros(count, np.int16)}
            if "out of fold" in header:
                labels, views = map(tuple, header["out of fold"])
                out_of_fold = OutOfFold(labels, _ids(views), columns["scored"], columns["truth"], columns["scores"])
            if "settings" in header:
                result = ResultArrays.from_bytes(columns["result"].tobytes())
                answer = Answer(header["settings"], result, int(header.get("rows", 0)))
            if (runs_from := columns.get("runs_from")) is not None:
                runs_from = np.unpackbits(runs_from)[: 2 * count].view(bool).reshape(count, 2)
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
                examples=sample.examples if sample else None,
                since=columns.get("since"),
                answer=answer,
                pinned=columns.get("pinned"),
                only_named=columns.get("only_named"),
                model=bytes.fromhex(header["model"]).hex() if "model" in header else "",
                states=PackedStates(columns["with_state"], columns["states"]) if "model" in header else None,
                replaces=int(header.get("replaces", 0)),
                of_rows="of rows" in header,
                runs_from=runs_from,
            )
        except (LookupError, ValueError, TypeError) as error:
            raise Damaged.record("a contribution") from error
        return found.checked()

    def checked(self) -> Self:
        """Kernels do not check their indices, so a record from outside must be sound."""
        n, edges = len(self.ids), self.edges
        ranges = [(edges.source, n), (edges.target, n), (edges.relation, len(self.tabled))]
        ranges += [(self.marks + 1, len(self.labels) + 1)]
        ranges += [(sample.node, n) for sample in (self.out_of_fold, self.examples, self.states) if sample]
        by_node = *self.keys, self.probability, self.since, self.pinned, self.only_named
        if (
            any(len(each) != n for each in by_node if each is not None)
            or self.marks.shape != (n, 3)
            or not self._has_sound_states()
            or len({*map(len, edges.columns().values())}) > 1
            or any(values.size and not 0 <= values.min() <= values.max() < end for values, end in ranges)
        ):
            raise Damaged.record("a contribution")
        return self

    def _has_sound_states(self) -> bool:
        if not self.states:
            return True
        node, values = self.states
        has_types = node.dtype.kind == "i" and values.dtype == np.uint16 and len(self.model) == 8
        return has_types and values.ndim == 2 and node.shape == values.shape[:1] and values.shape[1] > 0


def record_name(record: int) -> str:
    return f"task-{record:x}"


def read_samples(source: Records, records: Sequence[int]) -> Iterator[Sample | None]:
    return (source.start(record_name(record), _sample_end, _sample) for record in records)


def _sample_end(record: bytes) -> int:
    return int(_LENGTH.size + _LENGTH.unpack(record[: _LENGTH.size].ljust(_LENGTH.size))[0])


def _sample(record: bytes) -> Sample | None:
    if not (data := record[_LENGTH.size : _sample_end(record)]):
        return None
    header, parts = codec.unpack(data, _VERSION)
    return Sample(
        Examples(_ids(tuple(header["inputs"])), parts["node"], parts["values"], parts["share"]), parts["keys"]
    )


@lru_cache(64)
def _ids(names: tuple[str, ...]) -> tuple[str, ...]:
    """Formats 1 and 2 had phrases in their place."""
    return tuple(map(as_id, names))


def _thinned(found: OutOfFold) -> OutOfFold | None:
    if not (step := int(-(-max(len(found.node) / _NODES_KEPT, found.scores.size / _SCORES_KEPT) // 1))):
        return None
    found = found.take(slice(None, None, step))
    scores = np.clip(found.scores, -1000, 1000).astype(np.float16)
    return found._replace(node=found.node.astype(np.int32), scores=scores)


def _outside(sample: Rows, nodes: Array) -> Rows | None:
    return None if nodes[sample.node].all() else sample.take(~nodes[sample.node])


def _keeping(sample: Rows, kept: Array) -> Rows:
    node = renumbered(sample.node, kept).astype(sample.node.dtype)
    return sample.take(kept[sample.node])._replace(node=node)
