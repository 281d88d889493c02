"""The one thing in a knowledge base that changes: what it is made of now."""

import time
from typing import Any, NamedTuple, Self

from pydantic_core import from_json, to_json

from relax_core.errors import Damaged
from relax_core.knowledge.table.listed import Listed
from relax_core.knowledge.table.records import new_number
from relax_core.task.dated import UNDATED

NANOSECONDS = 10**6  # in a millisecond
STAMP_GAP = 2**14  # A stamp is so far after the latest, since the rows of a state use its lowest bits.
Position = tuple[int, int]  # in the order of tasks: a time and a stamp


class Window(NamedTuple):
    days: float | None = None
    tasks: int | None = None


class KeptInput(NamedTuple):
    """Names the record that has a task's input and result."""

    time: int
    stamp: int
    pins_until: int  # Its result knew the pins that were set by this time
    revised: bool  # whether that result is a later one than its contribution has, as after new pins
    record: str = ""  # empty once a large task has gone. It still says where the current graph starts
    size: int = 0  # of a large task: its nodes and edges

    @property
    def position(self) -> Position:
        return self.time, self.stamp


class ListedModel(NamedTuple):
    name: str
    time: int  # of the latest thing that it has learned from
    stamp: int  # It may have learned from any task that was first committed by then
    task: int  # the key of the id of its graph's first task
    first: Position  # of that task
    last: Position  # of its graph's last task
    size: int  # of its graph, in nodes and edges
    known: int  # how many labels it was fitted on
    accepted: bool  # whether it took over
    width: int  # of a node's state
    record: str = ""
    states: str = ""  # empty once all of its graph has left the window
    pages: int = 0
    histories: str = ""  # of a model of rows: the version of their definition

    def has_seen(self, stamp: int) -> bool:
        return stamp <= self.stamp


class Mark(NamedTuple):
    """How far a knowledge base had come when a model was fitted on it."""

    labelled: int = 0  # see Head
    clock: int = UNDATED  # of its rows
    time: int = 0  # in milliseconds since 1970


class Layer(NamedTuple):
    """A record of entities' states."""

    record: str
    size: int  # in bytes, before it is packed
    pages: dict[str, tuple[int, int]]  # by part of the histories: its first page, and how many it has


class RowsHead(NamedTuple):
    """What only a knowledge base of timed rows has."""

    clock: int = UNDATED  # the time of the latest row. The states hold every event up to it, and no other
    delay: int | None = None
    otherwise: str | None = None
    form: str = ""  # the record that says how its tables are read
    definition: str = ""  # that of the histories' definition. There is one, and there are states, once it has a model
    layers: tuple[Layer, ...] = ()  # the oldest first
    floor: int = UNDATED  # the time of the latest row that has left the window
    epoch: str = ""  # changes with the rows, labels or histories, unless by a join. The journal's logs rest on those

    @classmethod
    def restored(cls, fields: list[Any]) -> Self:
        found = cls(*fields)
        layers = (Layer(name, size, {k: (*v,) for k, v in pages.items()}) for name, size, pages in found.layers)
        return found._replace(layers=tuple(layers))

    def records(self) -> set[str]:
        return {self.form, self.definition, *(layer.record for layer in self.layers)} - {""}


class Head(NamedTuple):
    salt: str = ""  # for the hashes of erased ids. It also tells this knowledge base from a dropped one of its name
    # Rows give a label as its place here plus 1. A place is free again once nothing mentions its label.
    labels: tuple[str | None, ...] = ()
    mentions: tuple[int, ...] = ()  # by contributions, pins and kept labels
    segments: tuple[Listed, ...] = ()  # the smallest first
    tasks: int = 0
    untimed_rows: bool = False  # whether those are rows with no time, which are stored as graphs are
    pins: int = 0
    kept: int = 0  # known labels of tasks that have left the window
    edits: int = 0  # changes that did more than add rows
    clock: int = 0  # the latest stamp
    erased_at: int = 0  # the time of the latest erasure
    pinned_at: int = 0  # and of the latest change of a pin
    forgotten_before: int = UNDATED  # No task from before this time is learned again
    window: Window | None = None
    latest: KeptInput | None = None  # of the latest large task
    small: int = 0  # small tasks whose inputs are kept
    superseded: bool = False  # whether some of those may be from before the large task
    unfinished: str = ""  # names a `forget` that has taken effect, until it has also made room
    forgets: int = 0  # how often a task was forgotten, rows were erased, or the large task got other content
    models: tuple[ListedModel, ...] = ()  # in the order of their graphs, and then of their fitting
    held: str = ""  # the model that the user has chosen
    labelled: int = 0  # how many new labels and pins have ever come
    fitted: Mark = Mark()  # of the last fit, whether or not its model was kept
    rows: RowsHead | None = None  # None if it holds graphs, or nothing yet
    joined: int = 0  # how many of the journal's entries it has taken in
    verdicts: int = 0  # the number of the last one in the log

    @property
    def is_empty(self) -> bool:
        """With no task and no pin, it may still hold what was erased or forgotten."""
        return not (self.tasks or self.labels or self.segments)

    def answering(self) -> list[ListedModel]:
        """The current model, then those that a task falls back on if it may not use that."""
        found = [each for each in reversed(self.models) if each.accepted or each.name == self.held]
        return sorted(found, key=lambda each: each.name != self.held)

    def has_model(self, name: str) -> bool:
        return any(each.name == name for each in self.models)

    def has_lost_nothing_since(self, earlier: "Head") -> bool:
        """Whether nothing was erased, forgotten or dropped."""
        return (self.salt, self.erased_at, self.forgets) == (earlier.salt, earlier.erased_at, earlier.forgets)

    def records(self) -> set[str]:
        """Those that it names, other than its segments'."""
        named = {name for each in self.models for name in (each.record, each.states)}
        named |= self.rows.records() if self.rows else set()
        return (named | {self.latest.record if self.latest else ""}) - {""}

    def named_labels(self) -> list[str]:
        return sorted(label for label in self.labels if label is not None)

    def next_stamp(self) -> int:
        """Nanoseconds since 1970, and later than all before even if this host's clock is behind. It names a commit."""
        return max(time.time_ns(), self.clock + STAMP_GAP) + new_number() % 100_000

    def to_bytes(self) -> bytes:
        """A line of JSON, then the segments that are inside it."""
        segments = [(*listed[:-1], len(listed.data)) for listed in self.segments]
        line = to_json(self._asdict() | {"segments": segments})
        return b"".join([line, b"\n", *(listed.data for listed in self.segments)])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        if not data:
            return cls()
        try:
            fields, at, segments = from_json(data[: (end := data.index(b"\n"))]), end + 1, []
            for name, rows, negative, claimed, length in fields["segments"]:
                segments.append(Listed(name, rows, negative, claimed, data[at : (at := at + length)]))
            for name, kind in (("window", Window), ("latest", KeptInput)):
                fields[name] = fields[name] and kind(*fields[name])
            fields["fitted"] = Mark(*fields.get("fitted", ()))
            fields["rows"] = RowsHead.restored(fields["rows"]) if fields.get("rows") else None
            lists = {"segments": segments, "labels": fields["labels"], "mentions": fields["mentions"]}
            models = (ListedModel(*each) for each in fields.get("models", ()))
            lists["models"] = [each._replace(first=(*each.first,), last=(*each.last,)) for each in models]
            return cls(**fields | {name: tuple(values) for name, values in lists.items()})
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise Damaged("the knowledge base's head is damaged. Restore it from a backup.") from error
