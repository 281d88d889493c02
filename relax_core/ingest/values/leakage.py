"""Guards against target leakage: withholds copies of the known labels, and finds a column that nearly predicts them."""

from collections.abc import Collection, Sequence

import numpy as np

from relax_core.errors import InputError, Message
from relax_core.ingest.frames import names
from relax_core.ingest.frames.cells import is_plain
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.headers import plain
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.time import label_dates
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column

_FEWEST, _MOST = 20, 20_000
# A leaking column's errors, as a share of those of always predicting the commonest label.
_NEARLY_NONE = 0.1
# Past this many, columns are an embedding or the like, and no one of them was filled in from the labels.
_MOST_CHECKED = 200


def withhold_labels(edges: Frame, frames: Sequence[Frame], labels: Collection[str], layout: Layout) -> None:
    """Mark each column that holds known labels or their dates for one table, wherever else it stands."""
    own = [(frame, frame.at[role]) for frame in frames for role in ("label", label_dates.ROLE) if role in frame]
    given = (name for name in (layout.label_column, layout.known_from_column) if name and not name.isdecimal())
    headers = {"knownfrom", *map(plain, given), *(plain(frame.headers[at]) for frame, at in own if frame.named)} - {""}

    def is_copy(frame: Frame, at: int) -> bool:
        return any(other.headers == frame.headers and k == at and _are_equal(other, frame, at) for other, k in own)

    def has_label_header(frame: Frame, at: int) -> bool:
        if frame is edges and frame.keyed and plain(frame.headers[at]) == "label":
            # Graph formats call an edge's own name its label.
            named = is_plain(frame.columns[at]) and names.text(frame, at).is_in(list(labels)).any()
            return bool(named) and "label" in headers
        return plain(frame.headers[at]) in headers

    for frame in (edges, *frames):
        frame.withheld = [at for at in frame.spare() if has_label_header(frame, at) or is_copy(frame, at)]
        roles = [frame.at[role] for role in ("weight", "relation") if role in frame and is_copy(frame, frame.at[role])]
        for at in (*roles, *set(frame.withheld).intersection(frame.called(layout.use))):
            cause = (
                f"{frame.name}: {frame.headers[at]} holds the known labels or their dates, which are never evidence."
            )
            raise InputError(cause, "If it holds something else, rename it.")


def _are_equal(one: Frame, other: Frame, at: int) -> bool:
    """By their first cells, since each may have lost other rows."""
    return one.name == other.name or one.columns[at].head(100).equals(other.columns[at].head(100))


def remarks(frame: Frame, columns: Sequence[Column], label: Array) -> list[Message]:
    fix = "If it was filled in from them, leave it out with {ignore}."
    return [
        Message(f"{frame.name}: {column.name} nearly gives the known labels by itself.", fix, {"ignore": column.name})
        for column in columns[:_MOST_CHECKED]
        if leaks_labels(column, label)
    ]


def leaks_labels(column: Column, label: Array) -> bool:
    """`label` is each row's known label, or NONE. Each is predicted from the column, leave-one-out."""
    rows = np.flatnonzero(label != NONE)
    if len(rows) < _FEWEST:
        return False
    rows = rows[:: -(-len(rows) // _MOST)]
    truth, (_, value) = label[rows], np.unique(column.values[rows], return_inverse=True)
    if not (baseline_errors := len(truth) - np.bincount(truth).max()) >= _FEWEST / 4:
        return False
    # Right if the other rows with its value mostly have its label.
    _, pair, alike = np.unique(arrays.pair_keys(value + len(rows), truth), return_inverse=True, return_counts=True)
    others = np.bincount(value)[value] - 1
    right = 2 * (alike[pair] - 1) > others
    if column.levels is None:
        # A number that no other row has is predicted by its nearest neighbours, below and above.
        order = np.argsort(value, kind="stable")
        same = truth[order][1:] == truth[order][:-1]
        beside = np.append(same[0], same).astype(float) + np.append(same, same[-1])
        right = np.where(others == 0, beside[arrays.inverse(order)] / 2, right)
    return bool(len(truth) - right.sum() <= _NEARLY_NONE * baseline_errors)
