"""Reads the columns of one task's nodes or edges by a schema, and notes what differs from it."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from relax_core.ingest.frames.ambiguity import Ambiguous
from relax_core.ingest.frames.headers import plain
from relax_core.ingest.ids.repeated_edges import edge_columns
from relax_core.ingest.schema.cell_reader import CellReader
from relax_core.ingest.schema.table_schema import ColumnSchema, TableSchema
from relax_core.ingest.values.reading import counted, listed
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column, Columns, EdgeColumns
from relax_core.task.raw import Cell, InputOptions, Owner, RawTable
from relax_core.task.task import TaskArrays

_MOST_NAMED = 10
_ROLES = {"node": {"label_column": "known labels"}, "edge": {"weight": "weights", "relation": "relations"}}


class TableReader:
    """`one_kind`: whether every node or edge is expected to have the same columns."""

    def __init__(self, schema: TableSchema, trained: InputOptions, task: TaskArrays, of: Owner, one_kind: bool) -> None:
        self._schema, self._trained, self._task, self._of, self._one_kind = schema, trained, task, of, one_kind
        self._tables = [table for table in task.raw if table.of == of]
        self._present: set[str] = set()  # the schema's columns that the task has, if only as nulls
        self._new: dict[str, None] = {}
        self._unreadable: dict[str, int] = {}
        self._has_matrix = False

    def node_columns(self) -> Columns:
        task, count = self._task, len(self._task.ids)
        if not self._tables:
            return self._converted(Columns((*task.columns.named, *task.known_only.named), task.columns.matrix), count)
        found = self._agreeing(task.columns)
        for table in self._tables:
            owner = np.array(table.owner, int)
            for column in self._read(table, found.keys() if len(self._tables) == 1 else ()).values():
                found[column.name] = _by_node(column, owner, count, found.get(column.name))
        return self._completed(found, task.columns, count)

    def edge_columns(self) -> EdgeColumns | None:
        own = self._task.edge_columns
        if not self._tables:
            columns = own and self._converted(own.columns, len(own.edge))
            return dataclasses.replace(own, columns=columns) if own and columns else None
        [table] = self._tables
        agreeing = self._agreeing(own.columns) if own else {}
        found = self._read(table, agreeing.keys())
        if not found:
            return dataclasses.replace(own, columns=Columns(self._in_order(agreeing))) if own and agreeing else None
        # The task's own rows are sorted by their values, so they cannot be matched with those of the table.
        columns = Columns(self._in_order(self._read(table, ()) if agreeing else found))
        return edge_columns(np.array(table.owner, int), np.array(table.backward, bool), columns)

    def _agreeing(self, own: Columns) -> dict[str, Column]:
        """The task's columns that need not be read again."""
        if len(self._tables) > 1 or len(set(headers := self._tables[0].headers)) < len(headers):
            return {}
        reader, found = self._reader(self._tables[0]), dict[str, Column]()
        by_name = {column.name: column for column in own.named}
        for header in set(headers).difference(doubt.header for doubt in self._task.doubts):
            wanted = self._schema.named(header) or ()
            columns = [by_name.get(each.name) if each.header == header else None for each in wanted]
            if all(column and reader.agrees(each, column) for each, column in zip(wanted, columns, strict=True)):
                found |= {column.name: column for column in columns if column}
        return found

    def _read(self, table: RawTable, done: Collection[str]) -> dict[str, Column]:
        """The schema's columns but those that are done, with a row for each of the table's."""
        reader, found, taken = self._reader(table), dict[str, Column](), set[str]()
        for header, cells in zip(table.headers, table.columns, strict=True):
            candidates = self._schema.named(header)
            if candidates is None or (candidates and all(each.name in taken for each in candidates)):
                has_role = header in (table.guessed_label, *table.guessed_priors) or self._is_matrix_column(header)
                if not has_role and any(cell is not None for cell in cells):
                    self._new[header] = None
                continue
            self._present.update(each.name for each in candidates)
            if candidates and candidates[0].name in done and candidates[0].header == header:
                continue
            try:
                read = _best(
                    [(each, *reader.read(each, header, cells)) for each in candidates if each.name not in taken]
                )
            except Ambiguous:
                for doubt in self._task.doubts:  # It names the cell's place.
                    if (doubt.of, doubt.header) == (self._of, header):
                        raise doubt.error() from None
                raise
            for _, column, _ in read:
                taken.add(column.name)
                if column.filled().any():
                    found[column.name] = column
            if unreadable := max((count for _, _, count in read), default=0):
                self._unreadable[header] = unreadable
        return found

    def _reader(self, table: RawTable | None = None) -> CellReader:
        return CellReader(self._trained, self._task.input_options, table)

    def _converted(self, own: Columns, rows: int) -> Columns:
        """For a task with no raw cells, whose values stand in for them."""
        reader, found = self._reader(), dict[str, Column]()
        for column in own.named:
            candidates = self._schema.named(column.name)
            if candidates is None and not self._is_matrix_column(column.name):
                self._new[column.name] = None
            # Namesakes, and the items of a list, have been given their own names by now.
            wanted = next((each for each in candidates or () if each.name not in found), None)
            if wanted is None:
                continue
            self._present.add(wanted.name)
            for each in [each for each in candidates or () if each.notation.item] or [wanted]:
                self._present.add(each.name)
                converted, unreadable = reader.convert(each, column)
                if unreadable:
                    self._unreadable[column.name] = unreadable
                if converted.filled().any():
                    found[each.name] = converted
        return self._completed(found, own, rows)

    def role_cells(self, role_header: str | None) -> list[Cell]:
        """For each node, its cell under a header that has a role, and so is no new column."""
        found: list[Cell] = [None] * len(self._task.ids)
        wanted = plain(role_header or "") or None
        for table in self._tables:
            for header, cells in zip(table.headers, table.columns, strict=True):
                for node, cell in zip(table.owner, cells, strict=True) if plain(header) == wanted else ():
                    found[node] = found[node] if cell is None else cell
        for column in () if self._tables else self._task.columns.named:
            if plain(column.name) == wanted:
                found = list(map(column.shown, range(len(found))))
        self._new = {header: None for header in self._new if plain(header) != wanted}
        return found

    def notes(self) -> Iterator[str]:
        """They name no node and no value, since erasure does not reach notes."""
        whose, new = f"the {self._of}s", []
        if missing := self._missing():
            yield f"{whose} lack {_columns(missing)}, which the model was trained with."
        options = {plain(header): option for option, header in self._trained.roles.items()}
        for header in self._new:
            if (option := options.get(plain(header), "")) in (roles := _ROLES[self._of]):
                usual = option.removesuffix("_column")
                yield f"{header:.60} held the {roles[option]} in training. Name it again, or call it `{usual}`."
            else:
                new.append(header)
        if new:
            yield f"{whose} have {_columns(new)}, which the model was not trained with, and does not use."
        for header, count in self._unreadable.items():
            fault = f"{counted(count, 'value')} that could not be read as in training, taken as empty"
            yield f"{whose}' column {header.strip():.60} has {fault}."

    def _missing(self) -> list[str]:
        schema = self._schema
        if not (self._tables or self._present or self._new or self._is_described()):
            return []
        lists_all = self._one_kind and any(table.tabular for table in self._tables)
        lacking = (each for each in schema.columns if each.name not in self._present)
        headers = dict.fromkeys(each.header for each in lacking if lists_all or not each.has_gaps)
        return [*headers, *["a sparse matrix"] * bool(schema.matrix_width and not self._has_matrix)]

    def _is_described(self) -> bool:
        """A task that only brings labels, or whose nodes only edges name, has no node to give columns for."""
        task = self._task
        if self._of == "edge":
            return bool(len(task.edges))
        return bool(task.columns) or (task.has_row is not None and bool((task.known[task.has_row] == NONE).any()))

    def _in_order(self, found: dict[str, Column]) -> tuple[Column, ...]:
        return tuple(found[each.name] for each in self._schema.columns if each.name in found)

    def _is_matrix_column(self, header: str) -> bool:
        return header.isdecimal() and int(header) < self._schema.matrix_width

    def _completed(self, found: dict[str, Column], own: Columns, rows: int) -> Columns:
        """With the matrix. Whether a matrix stays one, or gets a name for each column, depends on how sparse it is."""
        width, matrix = self._schema.matrix_width, own.matrix
        if matrix is not None and matrix.shape[1] != width:
            numbered = [self._schema.named(str(k)) for k in range(matrix.shape[1])]
            if all(each is not None for each in numbered):
                values = matrix.toarray()
                for k, each in enumerate(numbered):
                    found |= {c.name: Column(c.name, "number", values[:, k].copy()) for c in each or ()}
                self._present.update(found)
            else:
                self._new[f"a sparse matrix of width {matrix.shape[1]:,}"] = None
            matrix = None
        named = (*own.named, *self._task.known_only.named) if width and matrix is None else ()
        if parts := [column for column in named if column.type == "number" and self._is_matrix_column(column.name)]:
            from scipy.sparse import csr_array

            values = np.zeros((rows, width), np.float32)
            values[:, [int(column.name) for column in parts]] = np.nan_to_num([column.values for column in parts]).T
            matrix = csr_array(values)
        self._has_matrix = matrix is not None
        return Columns(self._in_order(found), matrix)


_Read = tuple[ColumnSchema, Column, int]


def _best(read: list[_Read]) -> list[_Read]:
    """All the items of a list. Of namesakes, the first that the cells fit, numbers and dates before text."""
    if len(read) < 2:
        return read
    items = [each for each in read if each[0].notation.item]
    return items or [min(read, key=lambda each: (each[2], each[1].levels is not None))]


def _by_node(column: Column, owner: Array, count: int, earlier: Column | None) -> Column:
    """With a row for each node. `earlier` is the same column from another table."""
    values = np.full(count, column.gap, column.values.dtype)
    filled = column.filled() if len(owner) > 1 else slice(None)
    values[owner[filled]] = column.values[filled]
    column = Column(column.name, column.type, values, column.levels, column.notation)
    if earlier is None:
        return column
    if column.levels is None:
        return dataclasses.replace(column, values=np.where(column.filled(), values, earlier.values))
    texts = [column.shown(row) or earlier.shown(row) for row in range(count)]
    return Column.of_texts(column.name, column.type, texts, column.notation)


def _columns(names: Sequence[str]) -> str:
    return f"the column{'s' * (len(names) > 1)} {listed(names, _MOST_NAMED)}"
