"""Target leakage: names the columns that look as if they were filled in after the outcome."""

from itertools import product
from typing import NamedTuple

import numpy as np

from relax_core.ingest.values.leakage import leaks_labels
from relax_core.learn.rows.threshold import label_to_find
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column
from relax_core.task.row_tables import RowTable
from relax_core.task.task import TaskArrays

# A strong but honest column has exceptions. A leak has at most so many, as a share of the rows that it marks.
_STRAYS = 0.02
# It must mark so many rows, and so much of its group, and chance alone must have put so many outside that group.
_FEWEST, _LEAST_SHARE = 15, 0.2


class _Outcomes(NamedTuple):
    """Of rows, or of entities, for which any of their rows counts."""

    label: str
    those: str  # the words for those that have it
    hit: Array
    settled: Array
    has_label: Array


def leak_notes(task: TaskArrays, labels: tuple[str, ...], truth: Array) -> list[str]:
    """`truth` is each row's label by the task's clock, or NONE."""
    settled, has_label = truth != NONE, task.known != NONE
    label = label_to_find(task, labels, truth[settled])
    rows = _Outcomes(labels[label], "rows that are", truth == label, settled, has_label)
    signs = {column.name: _sign(column, rows) for column in task.columns.named}
    assert task.row_data
    # A dated table cannot leak, since a row sees only what is dated before it.
    for table in (table for table in task.row_data.related if table.time is None and table.count):
        for own, joined in product(task.row_data.links, table.links):
            if own.kind == joined.kind:
                signs |= _of_table(table, joined.values, own.values, rows)
    return [
        f"{name} may have been filled in after the outcome: {sign}. If a new row will not have it, leave it out, "
        "or new rows will do far worse than these figures say."
        for name, sign in signs.items()
        if sign
    ]


def _of_table(table: RowTable, joined: Column, link: Column, rows: _Outcomes) -> dict[str, str]:
    """Entity by entity, since a card that is blocked after one fraud has honest rows too. Each has its first row."""
    assert link.levels is not None and joined.levels is not None
    count, linked = len(link.levels), link.filled()
    any_row = (np.bincount(link.values[linked & mask], minlength=count) > 0 for mask in rows[2:])
    entities = _Outcomes(rows.label, f"values of {link.name} with a row that is", *any_row)
    codes, first = np.unique(joined.values, return_index=True)
    at = arrays.translate(arrays.locate(link.levels, joined.levels), first[codes != NONE])
    if sign := _sign(Column(table.name, "number", np.where(at == NONE, np.nan, 1)), entities):
        return {f"the table {table.name}": sign}
    signs = ((column.name, _sign(column.take(at), entities)) for column in table.columns.named)
    return {f"{table.name}.{name}": sign for name, sign in signs if sign}


def _sign(column: Column, outcomes: _Outcomes) -> str | None:
    filled, (label, those, hit, settled, has_label) = column.filled(), outcomes
    if not filled.all():
        for word, marked in (("filled", filled), ("empty", ~filled)):
            if _marks_only(marked[settled], hit[settled]):
                return f"it is {word} almost only for {those} {label!r}"
        if any(_marks_only(filled, group) for group in (settled, has_label, settled | has_label)):
            return "it is filled almost only for rows that have a label"
    if leaks_labels(column, np.where(settled, hit, NONE)):
        return f"it alone tells nearly all the {those} {label!r} from the others"
    return None


def _marks_only(marked: Array, group: Array) -> bool:
    inside, size = np.count_nonzero(marked & group), np.count_nonzero(group)
    if inside < max(_FEWEST, _LEAST_SHARE * size):
        return False
    by_chance = inside / size * (len(group) - size)
    return bool(by_chance >= _FEWEST and np.count_nonzero(marked & ~group) <= _STRAYS * min(inside, by_chance))
