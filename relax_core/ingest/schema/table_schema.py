"""The columns that the nodes or the edges had in training, and which of them a later header means."""

import dataclasses
import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from relax_core.ingest.frames.headers import plain
from relax_core.ingest.time.dates import ORDERS
from relax_core.ingest.values.numbers import MARKS
from relax_core.task.columns import Column, Columns, ColumnType, Notation


@dataclasses.dataclass(frozen=True)
class ColumnSchema:
    name: str
    type: ColumnType
    notation: Notation
    has_gaps: bool

    @property
    def header(self) -> str:
        return self.notation.header or self.name


class _Index(NamedTuple):
    exact: dict[str, Sequence[ColumnSchema]]
    folded: dict[str, Sequence[ColumnSchema]]
    unitless: dict[str, Sequence[ColumnSchema]]


class TableSchema(BaseModel):
    model_config = ConfigDict(frozen=True)

    columns: tuple[ColumnSchema, ...] = ()
    matrix_width: int = 0
    left_out: tuple[str, ...] = ()

    @classmethod
    def of(cls, columns: Columns, left_out: Sequence[str], with_gaps: Collection[str] | None = None) -> Self:
        """With `with_gaps`, a row that has no value at all may be a node that only an edge names, and is no gap."""
        filled = [column.filled() for column in columns.named]
        any_value = np.any(filled, axis=0)
        described = np.size(any_value) if with_gaps is None else np.count_nonzero(any_value)
        shared = {"number": _shared(columns.named, "number", MARKS), "date": _shared(columns.named, "date", ORDERS)}
        found = []
        for column, rows in zip(columns.named, filled, strict=True):
            own, others = column.notation.conventions, shared.get(column.type, ())
            conventions = tuple(each for each in others if each in own or not own) or own
            notation = dataclasses.replace(column.notation, conventions=conventions)
            has_gaps = bool(np.count_nonzero(rows) < described) or column.name in (with_gaps or ())
            found.append(ColumnSchema(column.name, column.type, notation, has_gaps))
        width = 0 if columns.matrix is None else columns.matrix.shape[1]
        return cls(columns=tuple(found), matrix_width=width, left_out=tuple(left_out))

    @property
    def width(self) -> int:
        return len(self.columns) + self.matrix_width

    def named(self, header: str) -> Sequence[ColumnSchema] | None:
        """Several for a list of numbers, or for namesakes. Empty for one that was left out, and None for a new one."""
        index = self._index
        if (found := index.exact.get(header)) is not None or (found := index.folded.get(_folded(header))) is not None:
            return found
        # "price" may be "price (USD)", but "price (EUR)" is not.
        return index.unitless.get(_folded(header), index.folded.get(plain(header)))

    @cached_property
    def _index(self) -> _Index:
        by_header: dict[str, list[ColumnSchema]] = {}
        for column in self.columns:
            by_header.setdefault(column.header.casefold(), []).append(column)
        exact: dict[str, Sequence[ColumnSchema]] = {
            column.header: by_header[column.header.casefold()] for column in self.columns
        }
        for column in self.columns:  # An item of a list may come under its own name.
            if column.name not in exact:
                alone = dataclasses.replace(column.notation, header=None, item=None)
                exact[column.name] = [dataclasses.replace(column, notation=alone)]
        exact |= {header: () for header in self.left_out if header not in exact}
        folded, unitless = ({key(h): exact[h] for h in reversed(exact) if key(h)} for key in (_folded, plain))
        return _Index(exact, folded, unitless)


def _shared(columns: Sequence[Column], type: ColumnType, choices: tuple[str, ...]) -> tuple[str, ...]:
    """The conventions that fit all the columns of a type. They settle a column whose own cells did not."""
    own = [column.notation.conventions for column in columns if column.type == type and column.notation.conventions]
    return tuple(each for each in choices if all(each in found for found in own)) if own else ()


@lru_cache(4096)
def _folded(header: str) -> str:
    """Without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", header).casefold())
