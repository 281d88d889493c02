"""The columns of nodes or edges, as arrays that do not depend on the format they came in."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import polars as pl

from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array

ColumnType = Literal["number", "date", "category", "text"]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Notation:
    """How a column's cells were written, where one cell alone may not show it."""

    header: str | None = None  # if that is not the column's name
    item: tuple[int, int] | None = None  # in a list of numbers: its position, and the list's length
    conventions: tuple[str, ...] = ()  # the decimal marks or orders of dates that give these values, if any matters
    currency: str = ""
    suffixes: tuple[tuple[str, float], ...] = ()  # units, scales and signs, with what each multiplies by
    duration: tuple[bool, bool] | None = None  # whether 3m is minutes, and whether 3:45 is minutes and seconds
    gap: str | None = None  # the marker, such as NA, that stands for a gap among categories or text

    def described(self) -> dict[str, Any]:
        return {} if self == PLAIN else {name: value for name, value in vars(self).items() if value}

    @classmethod
    def restored(cls, described: Mapping[str, Any]) -> Self:
        return cls(**{name: _as_tuples(value) for name, value in described.items()})


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


PLAIN = Notation()


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
    # Numbers are float32, and dates float64 seconds since 1970, with NaN for a gap.
    # Categories and text are int32 positions in `levels`, with NONE for a gap.
    values: Array
    levels: pl.Series | None = None  # sorted, and each is used
    notation: Notation = PLAIN

    @classmethod
    def coded(cls, name: str, type: ColumnType, levels: pl.Series, codes: Array, notation: Notation = PLAIN) -> Self:
        """From distinct levels in any order, used or not."""
        order = arrays.sorting(levels)
        values = arrays.translate(codes, arrays.inverse(order))
        return cls(name, type, values, arrays.take(levels, order), notation)._compact()

    @classmethod
    def of_texts(cls, name: str, type: ColumnType, texts: Sequence[str | None], notation: Notation = PLAIN) -> Self:
        """From a few rows."""
        levels = sorted({text for text in texts if text is not None})
        return cls(name, type, arrays.positions(texts, levels), arrays.text_column(levels), notation)

    @property
    def gap(self) -> float:
        return np.nan if self.levels is None else NONE

    def filled(self) -> Array:
        found: Array = ~np.isnan(self.values) if self.levels is None else self.values != NONE
        return found

    def take(self, rows: Array) -> Self:
        """These rows; NONE gives a gap."""
        values = self.values[rows]
        values[rows == NONE] = self.gap
        return dataclasses.replace(self, values=values)._compact()

    def _compact(self) -> Self:
        if self.levels is None:
            return self
        used = arrays.distinct(self.values[self.values != NONE])
        if len(used) == len(self.levels):
            return self
        values = np.where(self.values == NONE, NONE, np.searchsorted(used, self.values)).astype(np.int32)
        return dataclasses.replace(self, values=values, levels=self.levels.gather(used))

    def as_type(self, type: ColumnType) -> Self:
        """A value that cannot be read so becomes a gap."""
        if type == self.type or (self.levels is not None and type in ("category", "text")):
            return dataclasses.replace(self, type=type)
        texts = arrays.text_column([self.shown(row) for row in range(len(self.values))])
        if type in ("category", "text"):
            return self.coded(self.name, type, *arrays.numbered(texts))
        if type == "number":
            values = texts.cast(pl.Float32, strict=False).to_numpy()
            return dataclasses.replace(self, type=type, values=np.where(np.isinf(values), np.nan, values), levels=None)
        return dataclasses.replace(self, type=type, values=np.array(list(map(_seconds, texts))), levels=None)

    def shown(self, row: int) -> str | None:
        """One value as a person would write it."""
        value = self.values[row]
        if self.levels is not None:
            return None if value == NONE else str(self.levels[int(value)])
        if np.isnan(value):
            return None
        if self.type == "number":
            return str(value).removesuffix(".0")
        return f"{_EPOCH + timedelta(seconds=float(value)):%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")


@dataclass(frozen=True)
class Columns:
    named: tuple[Column, ...] = ()
    matrix: "csr_array | None" = None  # (rows, width) float32: numbers too many and too sparse to be named

    def __bool__(self) -> bool:
        return bool(self.named) or self.matrix is not None

    def take(self, rows: Array) -> Self:
        """These rows, without the columns that are then empty. NONE gives a row of gaps."""
        named = (column.take(rows) for column in self.named)
        matrix = self.matrix
        if matrix is not None:
            matrix = matrix[rows]
            matrix.data[np.repeat(rows == NONE, np.diff(matrix.indptr))] = 0
            matrix.eliminate_zeros()
            matrix.sort_indices()
        return type(self)(tuple(column for column in named if column.filled().any()), matrix)

    @property
    def matrix_shape(self) -> tuple[int, ...] | None:
        return None if self.matrix is None else tuple(map(int, self.matrix.shape))

    def described(self) -> dict[str, Any]:
        """With `parts`, all that `restored` needs."""
        named, notations = [(c.name, c.type) for c in self.named], [c.notation.described() for c in self.named]
        return {"named": named, "matrix": self.matrix_shape, "notations": notations}

    def parts(self, prefix: str) -> Iterator[tuple[str, Array | bytes]]:
        for k, column in enumerate(self.named):
            yield f"{prefix} {k}", column.values
            if column.levels is not None:
                yield f"{prefix} {k} levels", arrays.join(column.levels)
        if self.matrix is not None:
            yield f"{prefix} data", self.matrix.data
            yield f"{prefix} indices", self.matrix.indices.astype(np.int32, copy=False)
            yield f"{prefix} indptr", self.matrix.indptr.astype(np.int32, copy=False)

    @classmethod
    def restored(cls, described: Mapping[str, Any], prefix: str, parts: Mapping[str, Array]) -> Self:
        named, matrix = [], None
        for k, (name, type) in enumerate(described["named"]):
            levels = parts.get(f"{prefix} {k} levels")
            levels_of = None if levels is None else arrays.split(levels.tobytes())
            notation = Notation.restored(described["notations"][k]) if "notations" in described else PLAIN
            named.append(Column(name, type, parts[f"{prefix} {k}"], levels_of, notation))
        if shape := described["matrix"]:
            from scipy.sparse import csr_array

            matrix = csr_array(tuple(parts[f"{prefix} {name}"] for name in ("data", "indices", "indptr")), tuple(shape))
        return cls(tuple(named), matrix)


@dataclass(frozen=True)
class EdgeColumns:
    """Repeated edges are merged in the graph, but each of the input's rows keeps its own values here."""

    edge: Array  # (rows,) int32, sorted: the row's position in the task's edges
    backward: Array  # (rows,) bool: the row runs from that edge's target to its source
    columns: Columns

    def of_edges(self, kept: Array) -> "EdgeColumns | None":
        """The rows of the edges that a mask keeps."""
        rows = np.flatnonzero(kept[self.edge])
        if not (columns := self.columns.take(rows)):
            return None
        return EdgeColumns((np.cumsum(kept, dtype=np.int32) - 1)[self.edge[rows]], self.backward[rows], columns)


def stacked(tables: Sequence[Columns], places: Sequence[Array], count: int) -> Columns:
    """One table of `count` rows, given where each table's rows go.

    A later value replaces an earlier one, and a gap does not. A column has the type that it had first.
    """
    by_name: dict[str, list[tuple[Column, Array]]] = {}
    for table, at in zip(tables, places, strict=True):
        for column in table.named:
            by_name.setdefault(column.name, []).append((column, at))
    matrices = [(table.matrix, at) for table, at in zip(tables, places, strict=True) if table.matrix is not None]
    named = tuple(_stacked_column(pieces, count) for pieces in by_name.values())
    return Columns(named, _stacked_matrix(matrices, count) if matrices else None)


def _stacked_column(pieces: Sequence[tuple[Column, Array]], count: int) -> Column:
    first = pieces[0][0]
    columns = [column if column.type == first.type else column.as_type(first.type) for column, _ in pieces]
    given = Column(first.name, first.type, np.concatenate([column.values for column in columns]), first.levels)
    filled, levels = given.filled(), None
    found = given.values[filled]
    if lists := [column.levels for column in columns if column.levels is not None]:
        levels, codes = arrays.union(lists)
        starts = np.cumsum([0, *map(len, lists[:-1])])
        found = codes[found + np.repeat(starts, [len(column.values) for column in columns])[filled]]
    values = np.full(count, first.gap, first.values.dtype)
    values[np.concatenate([at for _, at in pieces])[filled]] = found
    return Column(first.name, first.type, values, levels, first.notation)._compact()


def _stacked_matrix(pieces: Sequence[tuple["csr_array", Array]], count: int) -> "csr_array | None":
    from scipy.sparse import csr_array

    lengths = np.concatenate([np.diff(matrix.indptr) for matrix, _ in pieces])
    data, indices = (np.concatenate([getattr(matrix, part) for matrix, _ in pieces]) for part in ("data", "indices"))
    # With an empty row at the end, for the nodes that have none.
    starts, width = np.cumsum(np.concatenate([[0], lengths, [0]])), max(matrix.shape[1] for matrix, _ in pieces)
    rows = np.full(count, len(lengths))
    rows[np.concatenate([at for _, at in pieces])[lengths > 0]] = np.flatnonzero(lengths)
    whole = csr_array((data, indices.astype(np.int32), starts.astype(np.int32)), (len(lengths) + 1, width))
    return Columns(matrix=whole).take(rows).matrix


def _seconds(text: str | None) -> float:
    try:
        time = datetime.fromisoformat(text or "")
    except ValueError:
        return np.nan
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
