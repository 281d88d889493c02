"""Rows of a table that name no node, or only one end of an edge. They join nothing, and are counted."""

import numpy as np

from relax_core.errors import InputError, Message
from relax_core.ingest.frames import markers, names
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.ids.numbering import NodeIds
from relax_core.ingest.roles import edge_roles
from relax_core.ingest.values.reading import counted
from relax_core.task.arrays import NONE, Array


def with_ids(frame: Frame, remarks: list[Message]) -> Frame:
    """A table of nodes without the rows that have no id. One that has a label stays, to be refused."""
    if frame.keyed or not (empty := _is_empty(frame, "id")).any():
        return frame
    if "label" in frame:
        empty &= _is_empty(frame, "label")
    if empty.all() or not empty.any():
        return frame
    remarks.append(_counted(frame, empty, "with no id described no node"))
    return frame.take(np.flatnonzero(~empty))


def with_ends(frame: Frame, ids: NodeIds, layout: Layout, remarks: list[Message]) -> tuple[Frame, NodeIds]:
    """A table of edges without the rows that name no node. A row with one end stays, since that end is a node."""
    if not len(frame) or min(end.min() for end in ids.ends) != NONE:
        return frame, ids
    loose = [np.minimum(one, other) == NONE for one, other in zip(ids.ends[::2], ids.ends[1::2], strict=True)]
    if np.all(loose) and not frame.keyed:
        fix = "Check the columns in {link}." if layout.link else edge_roles.NAME_THEM
        raise InputError(f"{frame.name}: every row has an empty end, so there is no edge in it.", fix)
    by = [f" by {one.column}:{other.column}" for one, other in edge_roles.links(layout)] or [""]
    for rows, link in zip(loose, by, strict=True):
        remarks += [_counted(frame, rows, f"with an empty end joined nothing{link}")] if rows.any() else []
    lone = np.flatnonzero(np.all(loose, axis=0))
    named = np.max([end[lone] for end in ids.ends], axis=0)
    nameless = named == NONE
    if layout.ids != "exact":  # The word in "Total,,4" is no node.
        nameless[~nameless] = ids.distinct.gather(named[~nameless]).str.contains(markers.SUMS).to_numpy()
    if not nameless.any():
        return frame, ids
    kept = np.delete(np.arange(len(frame)), lone[nameless])
    return frame.take(kept), ids._replace(ends=[end[kept] for end in ids.ends])


def _is_empty(frame: Frame, role: str) -> Array:
    return (names.text(frame, frame.at[role]) == "").fill_null(True).to_numpy(writable=True)


def _counted(frame: Frame, rows: Array, what: str) -> Message:
    first = frame.place(int(rows.argmax())).removeprefix(f"{frame.name}, ")
    return Message(f"{frame.name}: {counted(int(rows.sum()), 'row')} {what} (the first is {first}).")
