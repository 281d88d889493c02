"""Which known labels a task has, where they have the times at which they arrived."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.interning import Categories
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.frames.parsed import NodeRows
from relax_core.ingest.time.periods import read_times
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column
from relax_core.task.dated import UNDATED, DatedLabels

ROLE = "known from"


def read_since(frames: Sequence[Frame], layout: Layout) -> Array:
    """For the rows of all the frames: when each one's label arrived."""
    found = [np.empty(0, np.int64)]
    for frame in frames:
        if ROLE not in frame:
            found.append(np.full(len(frame), UNDATED))
            continue
        times = read_times(frame, frame.at[ROLE], layout)
        if "label" not in frame and not np.isnan(times).all():
            cause = f"{frame.name}: {frame.headers[frame.at[ROLE]]} says when labels arrived, but it has no labels."
            raise InputError(cause, "Add a column of them, or name it with {label_column}.")
        times[np.isnan(times)] = UNDATED
        found.append(times.astype(np.int64))
    return found[1] if len(frames) == 1 else np.concatenate(found)


class LabelHistory:
    """The rows that give a label, in the order of their nodes' ids and then of their times."""

    def __init__(self, nodes: NodeRows, since: Array, ids: pl.Series, kinds: Column | None) -> None:
        self._nodes, self._kinds = nodes, kinds
        given = nodes.label or Categories((), np.full(len(nodes.node), NONE))
        rows = np.flatnonzero(given.codes != NONE)
        rows = rows[np.argsort(since[rows], kind="stable")]
        named = arrays.take(ids, nodes.node[rows])
        order = pl.DataFrame({"id": named}).with_row_index().sort("id", maintain_order=True)["index"].to_numpy()
        self._rows = rows[order]
        self._node, labels = nodes.node[self._rows], tuple(given.names)
        self.history = DatedLabels(
            named.gather(order), labels, given.codes[self._rows].astype(np.int16), since[self._rows]
        )
        label, times = self.history.label, self.history.since
        for at in np.flatnonzero((np.diff(self._node) == 0) & (np.diff(times) == 0) & (np.diff(label) != 0)):
            raise InputError(
                f"node {self.history.ids[int(at)]!r} is listed twice with different labels. Keep one, or say in "
                "known_from when each arrived."
            )

    def by(self, time: int) -> tuple[NodeRows, DatedLabels, Array]:
        """The rows of nodes with only each node's latest label until then; those labels; and their nodes."""
        history, arrived = self.history, np.flatnonzero(self.history.since <= time)
        latest = arrived[np.diff(self._node[arrived], append=NONE) != 0]
        # Labels that arrive only later are not listed, since their names would leak future data.
        labels = tuple(history.labels[code] for code in arrays.distinct(history.label[arrived]))
        label, node = history.among(labels)[latest], self._node[latest]
        codes, since = np.full(len(self._nodes.node), NONE, np.int32), np.full(len(self._nodes.node), UNDATED)
        codes[self._rows[latest]], since[self._rows[latest]] = label, history.since[latest]
        kinds = self._kinds.take(node).levels if self._kinds else None
        known = dataclasses.replace(
            history.take(latest), labels=labels, label=label, kinds=tuple(() if kinds is None else kinds)
        )
        return dataclasses.replace(self._nodes, label=Categories(labels, codes), since=since), known, node
