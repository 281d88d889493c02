"""What each node's label is today, with no solving."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel

from relax_core.errors import NotFound
from relax_core.knowledge.reading import graph
from relax_core.knowledge.reading.graph import CurrentGraph
from relax_core.knowledge.stored import inputs
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import (
    KEPT,
    KNOWN,
    LABEL_BITS,
    LABEL_MASK,
    LABELLED,
    NAME,
    PIN,
    TASK_NAME,
    UNLABELLED,
    last_rows,
)
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import COLUMNS, KEY, KIND, A, B, C
from relax_core.knowledge.table.reading import of_kind, ranges, whole
from relax_core.labels import overrules
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.schema import checked_name
from relax_core.task.times import moment

_AT_ONCE = 100_000
_LATEST_ROWS = 10
_TIME = pl.Datetime("ms", "UTC")


class CurrentLabel(BaseModel):
    id: str
    seen: bool  # whether a task or a pin names it
    label: str | None  # the latest that a task gave it; or its pin, if that holds
    probability: float | None
    task: str | None  # None for a pin. With no label, the latest task that had the node
    time: datetime | None
    known: str | None  # the latest known label
    known_task: str | None
    known_time: datetime | None
    pin: str | None
    pin_time: datetime | None


class CurrentEntity(CurrentLabel):
    """Of timed rows. It has no label; its task and time are those of its latest row."""

    rows: int
    first_time: datetime | None
    known_counts: dict[str, int]  # how many of its rows have each label as a known one or a pin
    related_rows: dict[str, int]  # by table
    latest: list[CurrentLabel]  # of its rows, the newest first


class Facts(NamedTuple):
    """The fields of CurrentLabel as columns. A time or a probability that is missing is NaN."""

    seen: Array
    label: pl.Series
    probability: Array
    task: pl.Series
    time: Array
    known: pl.Series
    known_task: pl.Series
    known_time: Array
    pin: pl.Series
    pin_time: Array
    pinned: Array  # whether its pin holds

    def is_stated(self) -> Array:
        """Whether each label was given or pinned, and not worked out."""
        # A null is None in the array, and so false. `fill_null` would take longer than all else for one node.
        found: Array = self.pinned | (self.label == self.known).to_numpy().astype(bool)
        return found

    def shown(self) -> dict[str, Array | pl.Series]:
        return {name: column for name, column in self._asdict().items() if name != "pinned"}


def get(snapshot: Snapshot, nodes: Sequence[str]) -> list[CurrentLabel]:
    found = of(snapshot.existing(), nodes)
    return [_with_history(snapshot, each) for each in found] if snapshot.head.rows else found


def _with_history(snapshot: Snapshot, node: CurrentLabel) -> CurrentLabel:
    from relax_core.knowledge.rows import browsing

    if not (":" in node.id and (history := browsing.history(snapshot, node.id, _LATEST_ROWS))):
        return node
    history["latest"] = of(snapshot, history["latest"])
    return CurrentEntity(**dict(node), **history)


def of(snapshot: Snapshot, nodes: Sequence[str]) -> list[CurrentLabel]:
    """The knowledge base may be empty."""
    ids = arrays.text_column([checked_name(node, "a node's id") for node in nodes])
    found = facts(snapshot, Keys.of(ids).key, ids).shown()
    columns = {name: each.to_list() if isinstance(each, pl.Series) else list(each) for name, each in found.items()}
    for name in ("time", "known_time", "pin_time"):
        columns[name] = [None if np.isnan(time) else moment(time) for time in columns[name]]
    # As text, so that a float32 keeps its short form.
    columns["probability"] = [None if np.isnan(p) else str(p) for p in columns["probability"]]
    rows = zip(nodes, *columns.values(), strict=True)
    return [CurrentLabel(**dict(zip(("id", *columns), each, strict=True))) for each in rows]


def no_node(kb: str, node: str) -> NotFound:
    return NotFound(f"{kb!r} has no node {node!r:.200}.")


def labels(snapshot: Snapshot) -> pl.DataFrame:
    """The same facts for every node, in the order of their ids."""
    table = snapshot.existing().table
    keys = np.concatenate([np.empty(0, np.int64), *(rows[rows[:, A] == 0, KEY] for rows in table.scan(whole(NAME)))])
    pieces = ((some, snapshot.names(NAME, some)) for some in np.array_split(keys, 1 + len(keys) // _AT_ONCE))
    if snapshot.head.rows:
        from relax_core.knowledge.rows.browsing import all_ids

        every = all_ids(snapshot)
        pieces = ((Keys.of(ids := every[at : at + _AT_ONCE]).key, ids) for at in range(0, len(every) or 1, _AT_ONCE))
    frames = [
        pl.DataFrame({"node": ids, **facts(snapshot, some, ids).shown()}, nan_to_null=True) for some, ids in pieces
    ]
    times = pl.col("time", "known_time", "pin_time").cast(pl.Int64).cast(_TIME)
    return pl.concat(frames).drop("seen").with_columns(times).sort("node")


def facts(snapshot: Snapshot, keys: Array, ids: pl.Series) -> Facts:
    if snapshot.head.rows:
        from relax_core.knowledge.rows import browsing

        return Facts(**browsing.facts(snapshot, keys, ids))
    distinct, kinds = arrays.distinct(keys), (PIN, KEPT, KNOWN, LABELLED, UNLABELLED)
    found = snapshot.table.rows(np.concatenate([ranges(kind, distinct) for kind in kinds]), 1)

    def newest(*kinds: int) -> Array:
        """A row for each key; one of zeros where there is none."""
        if not (lists := [rows for kind in kinds if len(rows := of_kind(found, kind))]):
            return np.zeros((len(keys), COLUMNS), np.int64)
        rows = last_rows(*lists)
        return np.concatenate([rows, np.zeros((1, COLUMNS), np.int64)])[arrays.find(keys, rows[:, KEY])]

    pin, known, last = newest(PIN), newest(KEPT, KNOWN), newest(KEPT, LABELLED)
    if not last[:, KIND].all():
        last = np.where(last[:, [KIND]] > 0, last, newest(UNLABELLED))
    known_time, pin_time = _time(known), _time(pin)
    if (pinned := pin[:, KIND] > 0).any():
        pinned &= ~overrules(known_time, pin_time, known[:, C] & LABEL_MASK != pin[:, C])
        last = np.where(pinned[:, None], pin, last)

    code = np.where(last[:, KIND] == UNLABELLED, 0, last[:, C] & LABEL_MASK)
    probability = (last[:, C] >> LABEL_BITS).astype(np.int32).view(np.float32)
    probability = np.where(last[:, KIND] == LABELLED, probability, np.where(code > 0, 1, np.nan)).astype(np.float32)
    label = snapshot.label_names(code)
    if inputs.any_revised(snapshot):
        revised = graph.cached(snapshot, _Revised.of)
        at = arrays.search(ids, revised.ids)
        rows = np.flatnonzero((at != NONE) & ~pinned)
        rows = rows[revised.label[at[rows]] != NONE]
        label = label.scatter(rows, revised.labels.gather(revised.label[at[rows]]))
        probability[rows], last[rows, A : B + 1] = revised.probability[at[rows]], -revised.position[at[rows]]
    tasks = snapshot.names(TASK_NAME, -np.concatenate([last[:, B], known[:, B]]))
    return Facts(
        seen=last[:, KIND] > 0,
        label=label,
        probability=probability,
        task=tasks[: len(keys)],
        time=_time(last),
        known=snapshot.label_names(known[:, C] & LABEL_MASK),
        known_task=tasks[len(keys) :],
        known_time=known_time,
        pin=snapshot.label_names(pin[:, C]),
        pin_time=pin_time,
        pinned=pinned,
    )


class _Revised(NamedTuple):
    """The labels that the current graph has, and its contributions lack, since it was labelled again."""

    ids: pl.Series
    labels: pl.Series
    label: Array  # NONE for a node whose label is the one in the table
    probability: Array
    position: Array  # (n, 2): of each node's task

    @classmethod
    def of(cls, found: CurrentGraph) -> "_Revised":
        result, kept = found.result, [member.kept for member in found.members]
        # What it took as known was given, or was a pin that may have gone since.
        guess = np.full_like(result.label, NONE) if result.ordered_only else result.label
        label = np.where(result.known, found.task.known_among(result.labels), guess)
        label[~np.array([each.revised for each in kept])[found.source]] = NONE
        probability = np.where(result.known, np.float32(1), result.probabilities.max(axis=1, initial=0))
        position = np.array([each.position for each in kept])[found.source]
        return cls(result.ids, arrays.text_column(result.labels), label, probability, position)


def _time(rows: Array) -> Array:
    return np.where(rows[:, KIND] > 0, -rows[:, A], np.nan)
