"""Finds a node's id among the values of columns, such as another node's `referrer`, and takes it out."""

import dataclasses
import re
from collections.abc import Callable

import numpy as np
import polars as pl

from relax_core.model import arrays
from relax_core.model.arrays import NONE, Array
from relax_core.model.columns import Column, Columns, EdgeColumns
from relax_core.model.task import TaskArrays

# Says of each text whether it is an id that has to go.
Matcher = Callable[[pl.Series], Array]

# The parts of a cell that may be an id: the items of a list, and words with and without the punctuation inside them.
_PARTS = (r"[^,;|\s](?:[^,;|]*[^,;|\s])?", r"\w(?:[^\s,;|]*\w)?", r"\w+(?:-\w+)*")
_KIND = re.compile(r"[^\W\d][^:/]*:(?=[^/])")


def spellings(node: str) -> list[str]:
    """How a column may hold an id: in any case, and without the kind that a link puts in front of it."""
    bare = node[kind.end() :] if (kind := _KIND.match(node)) else node
    return arrays.text_column([node, bare]).str.to_lowercase().unique().sort().to_list()


def erased(task: TaskArrays, node: str) -> TaskArrays:
    """Without the node, wherever it is named. It is the same object if there was nothing to take out."""
    task = task.without(node) if task.has(node) else task
    return without_mentions(task, lambda texts: texts.str.to_lowercase().is_in(spellings(node)).to_numpy())


def without_mentions(task: TaskArrays, matches: Matcher) -> TaskArrays:
    """The same object if no column has such an id."""
    if (columns := _cleaned(task.columns, matches)) is not task.columns:
        task = dataclasses.replace(task, columns=columns)
    if (rows := task.edge_columns) and (columns := _cleaned(rows.columns, matches)) is not rows.columns:
        task = dataclasses.replace(
            task, edge_columns=EdgeColumns(rows.edge, rows.backward, columns) if columns else None
        )
    return task


def _cleaned(columns: Columns, matches: Matcher) -> Columns:
    named = [_cleaned_column(column, matches) for column in columns.named]
    if all(new is old for new, old in zip(named, columns.named, strict=True)):
        return columns
    return Columns(tuple(column for column in named if column.filled().any()), columns.matrix)


def _cleaned_column(column: Column, matches: Matcher) -> Column:
    if (levels := column.levels) is None:
        return column
    parts = [levels, *(levels.str.extract_all(part).explode(empty_as_null=False) for part in _PARTS)]
    texts = pl.concat(parts).unique()
    if not len(found := texts.filter(matches(texts))):
        return column
    # The longest first, so that an id with its kind goes as a whole.
    either = "|".join(pl.escape_regex(text) for text in sorted(found, key=len, reverse=True))
    left = levels.str.replace_all(rf"\b{{start-half}}(?:{either})\b{{end-half}}", "").str.strip_chars(" ,;|")
    distinct, codes = arrays.numbered(left.set(left == "", None))
    values = np.where(column.values == NONE, NONE, codes[column.values]).astype(np.int32)
    return Column.coded(column.name, column.type, distinct, values)
