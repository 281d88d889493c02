"""The rules for ids, labels and other names: they are text, without padding, in one Unicode form."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.ingest.frames import markers
from relax_core.ingest.frames.cells import PADDING, as_text, is_plain
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.interning import Categories, interned, merged
from relax_core.ingest.frames.layout import Layout
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.schema import RESERVED_CHARACTERS

# Names without any of this need no further look, which is the usual case.
_UNUSUAL = rf"[^ -~]|^[ #]| $|^$|\\N$|\.0+$|[eE]\+|[.,]\d+[eE]\d+$|,\d\d\d$|^({'|'.join(markers.NULL_WORDS)})$"
_has_unusual = re.compile(_UNUSUAL).search
_OTHER_LETTER = re.compile(r"[^\W\d\x00-\x7f]")


class Names(NamedTuple):
    """The names in some columns."""

    columns: Sequence[tuple[Frame, int]]
    distinct: pl.Series
    codes: list[Array]  # for each column; NONE where it is empty
    usual: bool  # whether none needed a second look

    def refuse(self, bad: pl.Series | Array, fault: str, fix: str = "", /, **values: Any) -> None:
        """Raise for the first cell that has a bad name."""
        if bad.any():
            flags = np.append(np.asarray(bad), False)
            for (frame, at), codes in zip(self.columns, self.codes, strict=True):
                frame.refuse(flags[codes], at, fault, fix, **values)

    def changed(self, names: pl.Series) -> "Names":
        """With other text for each name. Equal ones become one, and null ones empty."""
        distinct, codes = merged(names, self.codes)
        return self._replace(distinct=distinct, codes=codes)

    def emptied(self, empty: Array) -> "Names":
        return self.changed(self.distinct.set(pl.Series(empty), None)) if empty.any() else self


def read_names(columns: Sequence[tuple[Frame, int]]) -> Names:
    distinct, codes = interned([text(frame, at) for frame, at in columns])
    names = Names(columns, distinct, codes, not _any_unusual(distinct))
    if names.usual:
        return names
    names.refuse(distinct.str.contains(RESERVED_CHARACTERS), "which has a control character. Remove that.")
    tidied = distinct.str.replace_all(PADDING, "").str.normalize("NFC")
    names = names.changed(tidied.set(tidied == "", None))
    broken = np.append(names.distinct.str.contains("[\r\n]").to_numpy(), False)
    for (frame, at), found in zip(columns, names.codes, strict=True):
        if frame.separator:
            fault = "which runs over several lines. Close its quotation marks, or remove the line break."
            frame.refuse(broken[found], at, fault)
    return names


def _any_unusual(names: pl.Series) -> bool:
    if len(names) < arrays.FEW:
        return any(map(_has_unusual, names.to_list()))
    return names.str.contains(_UNUSUAL).any()


def stands_as_written(name: str) -> bool:
    """Whether no rule changes this name, refuses it, or remarks on it."""
    if not name.isascii() and unicodedata.is_normalized("NFC", name):
        name = _OTHER_LETTER.sub("x", name)
    return not _has_unusual(name)


def text(frame: Frame, at: int) -> pl.Series:
    """A column as text, null where it is empty."""
    if not is_plain(column := frame.columns[at]):
        cells = column.to_list()
        row = next((k for k, cell in enumerate(cells) if not _is_text(cell)), None)
        if row is not None:
            raise InputError(f"{frame.cell(row, at)}, and must be a number, or text that is valid Unicode.")
        column = arrays.text_column([None if cell is None else str(cell) for cell in cells])
    return as_text(column)


def _is_text(cell: object) -> bool:
    return cell is None or (isinstance(cell, str | int) and str(cell).encode(errors="ignore").decode() == str(cell))


def categories(frame: Frame, at: int, layout: Layout, needed: bool = False, allowed: Sequence[str] = ()) -> Categories:
    """A column of labels, relations or the like. `allowed` may look like a spreadsheet's errors."""
    names = read_names([(frame, at)])
    names = names.emptied(markers.marked(names.distinct, layout.unknown))
    if not names.usual:
        errors = names.distinct.str.contains(markers.SPREADSHEET_ERROR) & ~names.distinct.is_in(list(allowed))
        names.refuse(errors, "a spreadsheet's error.", "Correct the cell, or name it with {unknown} if it means empty.")
    if needed:
        frame.refuse_empty(names.codes[0] == NONE, at)
    return Categories(names.distinct.to_list(), names.codes[0])


def name_column(frame: Frame, role: str, layout: Layout, needed: bool = False) -> pl.Series:
    """The same, with the name itself in each row."""
    found = categories(frame, frame.at[role], layout, needed)
    return arrays.text_column([None, *found.names]).gather(found.codes + 1)
