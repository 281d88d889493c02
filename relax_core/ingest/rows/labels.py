"""The labels of rows as they were stated: in the rows themselves, or in tables by id."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import polars as pl

from relax_core.errors import InputError, Message
from relax_core.ingest.frames import markers, names
from relax_core.ingest.frames.cells import tidy
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.rows.keys import Keys
from relax_core.ingest.time import label_dates
from relax_core.ingest.values import known_labels
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.dated import UNDATED, DatedLabels
from relax_core.task.schema import Header, checked_name

_TRUE, _FALSE = ("true", "yes", "y", "t", "1", "1.0"), ("false", "no", "n", "f", "0", "0.0", "")
_UNDATED_FIX = (
    "Say when each label arrived in a column known_from (see {known_from_column}), or how long after its row with "
    "{delay:7d}. Pass {delay:0} if labels are known at once."
)


def otherwise_of(layout: Layout) -> str | None:
    return None if layout.otherwise is None else checked_name(tidy(layout.otherwise), "otherwise")


def read_labels(
    frames: Sequence[Frame], keys: Sequence[Keys], layout: Layout, header: Header, remarks: list[Message]
) -> tuple[DatedLabels, Array]:
    """Sorted by id and time, with each one's node, or NONE for a row of another task. The first frame is the rows."""
    frames = [dataclasses.replace(frame, chosen=True) for frame in frames]
    known = known_labels.read_known(frames, layout, header.labels, 0, remarks)
    labels = _all_labels(frames, known, layout, header)
    ids, node, places = _placed(keys)
    parts = [
        _stated(
            frame,
            place[found.codes],
            given and arrays.translate(given.codes, arrays.positions(given.names, labels)),
            layout,
        )
        for frame, found, place, given in zip(frames, keys, places, known.by_frame, strict=True)
    ]
    del known, places
    row, since, label = (np.concatenate(each) for each in zip(*parts, strict=True))
    del parts
    order = _in_order(row, since, label, len(ids))
    row, since, label = _once_each(ids, row[order], since[order], label[order])
    is_everyone = len(row) == len(ids) and (row[1:] > row[:-1]).all()
    return DatedLabels(ids if is_everyone else arrays.take(ids, row), labels, label, since), node[row]


def latest(stated: DatedLabels, node: Array, count: int) -> tuple[Array, Array | None]:
    """For each node, its latest label and when that arrived."""
    known = np.full(count, NONE, np.int16)
    given = (node != NONE) & (stated.label != NONE)
    known[at := node[given]] = stated.label[given]
    if not (given & (stated.since > UNDATED)).any():
        return known, None
    since = np.full(count, UNDATED)
    since[at] = stated.since[given]
    return known, since


def _all_labels(
    frames: Sequence[Frame], known: known_labels.LabelColumn, layout: Layout, header: Header
) -> tuple[str, ...]:
    mentioned = {*known.labels.names, *filter(None, [otherwise := otherwise_of(layout)])}
    if header.labels is not None:
        if otherwise and otherwise not in header.labels:
            cause = f"{otherwise!r} is not one of the labels {', '.join(header.labels):.200}."
            raise InputError(cause, "Correct {otherwise}, or add it to {labels}.")
        return tuple(sorted(set(header.labels)))
    for name in known.labels.names:
        if otherwise and name != otherwise and known_labels.folded(name) == known_labels.folded(otherwise):
            known_labels.refuse(frames, known, name, f"and otherwise is {otherwise!r}.", "Spell them alike.")
    return tuple(sorted(mentioned))


def _placed(keys: Sequence[Keys]) -> tuple[pl.Series, Array, list[Array]]:
    """Every id in order; each one's node, or NONE; and for each frame, where its own ids are among them."""
    own = len(keys[0].distinct)
    if all(found.distinct.equals(keys[0].distinct) for found in keys[1:]):
        return keys[0].distinct, (node := np.arange(own, dtype=np.int32)), [node] * len(keys)
    ids, places = arrays.union([found.distinct for found in keys])
    node = np.full(len(ids), NONE, np.int32)
    node[places[:own]] = np.arange(own)
    return ids, node, np.split(places, np.cumsum([len(found.distinct) for found in keys])[:-1])


def _stated(frame: Frame, row: Array, label: Array | None, layout: Layout) -> tuple[Array, Array, Array]:
    """The row, time and label of each line that gives a label or says that its row was blocked."""
    if label is None and "blocked" not in frame and label_dates.ROLE not in frame:
        return np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0, np.int16)
    label = np.full(len(frame), NONE, np.int16) if label is None else label.astype(np.int16)
    # The time of a block is that of its report.
    dated = dataclasses.replace(frame, at={"label": 0} | frame.at) if "blocked" in frame else frame
    since = label_dates.read_since([dated], layout)
    if layout.time_column and layout.delay is None and (undated := (label != NONE) & (since == UNDATED)).any():
        fault = "a label with no date. Taken as known at once, it would make the model look better than it is."
        frame.refuse(undated, frame.at["label"], fault, _UNDATED_FIX)
    kept = (label != NONE) | _blocked(frame, layout)
    return (row, since, label) if kept.all() else (row[kept], since[kept], label[kept])


def _blocked(frame: Frame, layout: Layout) -> Array:
    if "blocked" not in frame:
        return np.zeros(len(frame), bool)
    said = names.categories(frame, at := frame.at["blocked"], layout)
    truths = [*map(truth_of, said.names), False]
    unclear = np.array([truth is None for truth in truths])
    fix = "It says whether a row was stopped before it could go wrong. If it holds something else, pass {use:blocked}."
    frame.refuse(unclear[said.codes], at, "and must be true or false.", fix)
    found: Array = np.array(truths, bool)[said.codes]
    return found


def truth_of(name: str) -> bool | None:
    word = name.casefold()
    return word in _TRUE if word in _TRUE or word in _FALSE or word in markers.LOOK_EMPTY else None


def _in_order(row: Array, since: Array, label: Array, count: int) -> Array:
    """Most often no row has two lines, and then nothing needs sorting."""
    line = np.full(count, NONE, np.int32)
    line[row] = np.arange(len(row), dtype=np.int32)
    order: Array = line[line != NONE]
    return order if len(order) == len(row) else arrays.sorting_by(row, since, label)


def _once_each(ids: pl.Series, row: Array, since: Array, label: Array) -> tuple[Array, Array, Array]:
    """Of sorted lines, without repeats, and without a block that has a label of the same time."""
    if not (repeats := (row[1:] == row[:-1]) & (since[1:] == since[:-1])).any():
        return row, since, label
    if (differs := repeats & (label[1:] != label[:-1]) & (label[:-1] != NONE)).any():
        raise two_labels(ids[int(row[differs.argmax()])])
    last = np.append(~repeats, True)
    return row[last], since[last], label[last]


def two_labels(id: str) -> InputError:
    return InputError(
        f"row {id!r} is listed twice with different labels. Keep one, or say in known_from when each arrived."
    )
