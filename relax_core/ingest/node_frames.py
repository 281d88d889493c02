"""Rows of nodes, from frames whose roles have been found. The rows of one frame follow those of another."""

from collections.abc import Sequence

import numpy as np

from relax_core.errors import Message
from relax_core.ingest.frames import names
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.interning import Categories, joined
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.frames.parsed import EdgeRows, NodeRows, stacked
from relax_core.ingest.ids.numbering import NodeIds
from relax_core.ingest.raw_tables import raw_table
from relax_core.ingest.roles import node_roles
from relax_core.ingest.values import leakage, numbers
from relax_core.ingest.values.known_labels import LabelColumn
from relax_core.ingest.values.reading import FrameReading, Reading, listed
from relax_core.ingest.values.screening import FEWEST_TO_JUDGE, screen
from relax_core.task import limits
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Columns
from relax_core.task.schema import Header


def read_nodes(
    frames: Sequence[Frame],
    ids: NodeIds,
    edges: EdgeRows,
    known: LabelColumn,
    layout: Layout,
    header: Header,
    reading: Reading,
    for_model: bool,
) -> tuple[NodeRows, Columns]:
    """Also the columns that only an evaluation can use, since no node that lacks a label has them.

    `for_model`: with their raw cells.
    """
    mentioned = header.labels or known.labels.names
    frames = [
        node_roles.with_priors(frame, layout, mentioned, header.labels is not None, for_model) for frame in frames
    ]
    _check_for_labels(frames, header, reading)
    node, label = np.concatenate([np.empty(0, np.int32), *ids.nodes]), np.full(len(ids.distinct), NONE, np.int32)
    given = known.labels.codes != NONE
    label[node[given]] = known.labels.codes[given]
    # A link's row with one end gives no node.
    used = np.zeros(len(label), bool)
    used[node] = used[edges.source] = used[edges.target] = True
    reading.nodes, reading.known = int(used.sum()), int(np.count_nonzero(label != NONE))
    reading.labels, is_known = known.labels.names, (label != NONE) | ~used

    parts, spare, raw, first_row = [], [], [], 0
    for frame, rows in zip(frames, ids.nodes, strict=True):
        screened = screen(frame, layout, for_model, rows, is_known)
        reading.doubts += [*frame.doubts, *screened.doubts]
        if for_model and (screened.eligible or frame.label_is_guessed or frame.guessed_priors or "kind" in frame):
            raw.append(raw_table(frame, layout, "node", screened.eligible, first_row))
        first_row += len(frame)
        aside = screened.known_only if screened.known_only and _all_known(node, rows, is_known, ids) else []
        if aside and not (for_model and len(frame) < FEWEST_TO_JUDGE):
            named = listed(column.name for column in aside)
            cause = f"{frame.name}: every row has a label, so {named} can help no other node."
            reading.remarks.append(Message(f"{cause} Only an evaluation, which hides labels, uses such a column."))
        for column in aside:
            screened.left_out.pop(column.name, None)
        reading.frames.append(FrameReading.of(frame, screened))
        parts.append(screened.columns)
        spare.append(aside)
        of_row = _once_each(label, rows) if screened.columns or aside else rows
        reading.remarks += leakage.remarks(frame, [*screened.columns, *aside], of_row)
    lengths = [len(frame) for frame in frames]
    columns = Columns(stacked(parts, lengths), _matrix(frames).matrix)
    found = NodeRows(node, known.labels, _priors(frames, layout, header), columns, raw=tuple(raw))
    return found, Columns(stacked(spare, lengths))


def names_in(frames: Sequence[Frame], role: str, layout: Layout) -> Categories:
    found = [names.categories(frame, frame.at[role], layout) if role in frame else None for frame in frames]
    return joined(found, [len(frame) for frame in frames])


def _all_known(rows: Array, own: Array, is_known: Array, ids: NodeIds) -> bool:
    """Whether every listed node of these kinds has a label. If not, having these columns would leak the label."""
    if ids.kinds:
        rows = rows[np.isin(ids.kinds.values[rows], ids.kinds.values[own])]
    return bool(is_known[rows].all())


def _once_each(label: Array, nodes: Array) -> Array:
    """Each row's label, but only in one row of a node, so that the leakage check cannot predict a node from itself."""
    row = np.empty(len(label), np.intp)
    row[nodes] = np.arange(len(nodes))
    return np.where(row[nodes] == np.arange(len(nodes)), label[nodes], NONE)


def _check_for_labels(frames: Sequence[Frame], header: Header, reading: Reading) -> None:
    tables = [frame for frame in frames if frame.labelled and not frame.keyed and frame.spare()]
    if not tables or any("label" in frame or frame.priors for frame in frames):
        return
    if header.kb is None:
        tables[0].lacks("label", node_roles.NAME_THE_LABEL)
    fix = "If one does, name it with {label_column}."
    reading.remarks.append(Message(f"{tables[0].name}: no column is taken to hold known labels.", fix))


def _priors(frames: Sequence[Frame], layout: Layout, header: Header) -> dict[str, Array]:
    labels = sorted({label for frame in frames for label in frame.priors})
    limits.check_shape(max(map(len, frames), default=0), len(labels))

    def values(frame: Frame, label: str) -> Array:
        if (at := frame.priors.get(label)) is None:
            return np.full(len(frame), np.nan)
        found = numbers.amounts(frame, at, layout, np.nan)
        if header.labels is not None and label not in header.labels:
            fault = f"but {label!r} is not one of the labels {', '.join(header.labels):.200}. Correct it, or add it."
            frame.refuse(~np.isnan(found) | np.isnan(found).all(), at, fault)
        return found

    return {label: np.concatenate([values(frame, label) for frame in frames]) for label in labels}


def _matrix(frames: Sequence[Frame]) -> Columns:
    for k, frame in enumerate(frames):
        if frame.matrix is not None:
            rows = [np.arange(len(other)) if j == k else np.full(len(other), NONE) for j, other in enumerate(frames)]
            return Columns(matrix=frame.matrix).take(np.concatenate(rows))
    return Columns()
