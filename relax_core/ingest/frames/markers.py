"""Text that stands for "no value": what the user says does, and what only looks like it."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.task import arrays
from relax_core.task.arrays import Array
from relax_core.task.task import TaskArrays

DATABASE_NULL = "\\N"
SPREADSHEET_ERROR = (
    r"^#(N/A|NAME\?|DIV/0!|(REF|VALUE|NUM|NULL|SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|UNCALCULATED)!)$"
)
# As R, pandas, Python and databases write a gap.
WRITTEN_BY_PROGRAMS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None", DATABASE_NULL)
WRITTEN_BY_PEOPLE = ("?", "-", "--", "–", "—", ".", "n.a.", "(null)", "<null>", "(blank)", "undefined")
# Those that get a remark when they are taken as ids.
NULL_WORDS = ("NULL", "null", "NaN", "nan", "None", "N/A", "<NA>")
LOOK_EMPTY = frozenset(
    {marker.casefold() for marker in WRITTEN_BY_PROGRAMS}
    | {*WRITTEN_BY_PEOPLE, "unknown", "unlabelled", "unlabeled", "missing"}
)
# What heads a row of sums, with any kind of node in front.
SUMS = r"(?i)(^|:)((grand |sub-?)?totals?|sum(me)?|(opening|closing|final|ending) balance):?$"
LABEL_FAULT = "which may mean that the label is not known."
LABEL_FIX = "If so, pass {unknown}. If it is a label, list all the labels with {labels}."


def marked(values: pl.Series, markers: Sequence[str]) -> Array:
    """Which values the user's markers make empty. The marker -1 covers -1.0 too."""
    if not markers:
        return np.zeros(len(values), bool)
    numbers = arrays.text_column(markers).cast(pl.Float64, strict=False).drop_nulls()
    if values.dtype.is_numeric():
        found = values.cast(pl.Float64).is_in(numbers.to_list())
    else:
        found = values.is_in(list(markers)) | values.str.replace(r"^(-?\d+)\.0+$", "$1").is_in(list(markers))
    return found.fill_null(False).to_numpy()


def is_doubtful(label: str) -> bool:
    return label.casefold() in LOOK_EMPTY or _is_minus_one(label)


def unsettled(doubtful: Collection[str], labels: Collection[str], remembered: Collection[str] = ()) -> list[str]:
    """The doubtful labels to refuse. -1 beside one other label is one of a pair, as in -1 and 1."""
    pair = len({*labels, *remembered}) <= 2
    return [label for label in doubtful if label not in remembered and not (pair and _is_minus_one(label))]


def check_doubtful(task: TaskArrays, remembered: Collection[str]) -> None:
    """Refuse a doubtful label that the task's knowledge base does not have."""
    for label in unsettled(task.doubtful, task.labels, remembered):
        nodes = np.flatnonzero(task.known == task.labels.index(label))
        holder = f"node {task.ids[int(nodes[0])]!r}" if len(nodes) else "a node"
        raise InputError(f"{holder} has the label {label!r}, {LABEL_FAULT}", LABEL_FIX, unknown=label)


def _is_minus_one(label: str) -> bool:
    return label.startswith("-1") and bool(re.fullmatch(r"-1(\.0+)?", label))
