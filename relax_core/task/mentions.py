"""Finds a node's id among the values of columns, such as another node's `referrer`, and takes it out.

An id such as `card` or `1224` may mean something else too, so it is taken out only of columns that refer to nodes.
A distinctive one, such as `ann@example.com`, is taken out of any category or text, and in rows out of any number.
"""

import dataclasses
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache

import numpy as np
import polars as pl

from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column, Columns, EdgeColumns
from relax_core.task.raw import Cell, RawTable
from relax_core.task.row_tables import BETWEEN, ITSELF
from relax_core.task.task import Edges, TaskArrays

# Says of each text whether it is an id that has to go.
Matcher = Callable[[pl.Series], Array]

_KIND = r"^[^\W\d][^:/]*:([^/].*)"
_ITEM = r"[^,;|\s](?:[^,;|]*[^,;|\s])?"  # of a list, or else the whole cell
_WORD = r"\w+(?:[@.+:/-]+\w+)+|\w*[\d_]\w*"  # that is not all letters
_SHORTEST_DISTINCTIVE = 6
# These are the codes and counts of any table, and point to nobody.
_SMALL_NUMBER = r"^\d\d?$"
# A column refers to nodes if this share of a sample of its other values are ids. A period has only some of the nodes.
_SHARE_OF_IDS, _SAMPLE = 0.1, 300


def spellings(node: str) -> pl.Series:
    """How a column may hold an id: in any case, without the kind that a link puts in front of it, or as a number."""
    return _spellings(arrays.text_column([node])).unique().sort()


def without_kind(node: str) -> str:
    return re.sub(_KIND, r"\1", node)


def erased(task: TaskArrays, node: str) -> TaskArrays:
    """Without the node, wherever it is named. It is the same object if there was nothing to take out."""
    return next(erased_from([task], node))


def erased_from(tasks: Sequence[TaskArrays], node: str, rows: pl.Series | None = None) -> Iterator[TaskArrays]:
    """The same for the tasks of one graph, whose columns may refer to each other's nodes.

    An entity's `rows` with no time go too, in whichever of the tasks they were linked to it.
    """
    spelt, ids = spellings(node), cache(lambda: _ids_of(tasks))
    texts, numbers = spelt.to_list(), spelt.cast(pl.Float32, strict=False).drop_nulls().to_numpy()

    def may_hold(column: Column) -> bool:
        """A quick test, since the tasks may be thousands."""
        if column.levels is None:
            return any((column.values == number).any() for number in numbers)
        return len(column.levels) > arrays.FEW or any(t in level.lower() for level in column.levels for t in texts)

    def matches(found: pl.Series) -> Array:
        return found.str.to_lowercase().is_in(texts).to_numpy()

    for task in tasks:
        if task.is_untimed_rows:
            gone = with_rows((task.ids == node).to_numpy(), task.edges, task.relations)
            task = without_rows(task, gone if rows is None else gone | task.ids.is_in(rows.implode()).to_numpy())
        task = task.without(node) if task.has(node) else task
        if task.row_data:
            yield _without_entity(task, node, matches)
            continue
        of_edges = task.edge_columns.columns.named if task.edge_columns else ()
        if task.raw or any(map(may_hold, (*task.columns.named, *task.known_only.named, *of_edges))):
            task = _cleaned(task, _Cleaner(None if task.is_untimed_rows else ids, matches))
        yield task


def without_mentions(task: TaskArrays, matches: Matcher) -> TaskArrays:
    """The same object if no column has such an id."""
    return _cleaned(task, _Cleaner(None if task.is_untimed_rows else cache(lambda: _ids_of([task])), matches))


def from_rows(edges: Edges, relations: Sequence[str]) -> Array:
    """In a graph of rows with no time: whether each edge runs from a row to one of its entities."""
    found: Array = np.array([False, *(BETWEEN not in name for name in relations)])[edges.relation]
    return found


def with_rows(nodes: Array, edges: Edges, relations: Sequence[str]) -> Array:
    """A mask of such a graph's nodes, widened to its entities' rows, and to the entities that those rows are."""
    found, is_itself = nodes.copy(), np.array([False, *(name.endswith(ITSELF) for name in relations)])
    found[edges.source[from_rows(edges, relations) & nodes[edges.target]]] = True
    found[edges.target[is_itself[edges.relation] & found[edges.source]]] = True
    return found


def without_rows(task: TaskArrays, gone: Array) -> TaskArrays:
    """Such a graph without the nodes of a mask. It is the same object if there are none.

    An entity that shares a row of a related table with one of them loses the columns that were made of that table.
    """
    if not gone.any():
        return task
    edges, named = task.edges, list(task.columns.named)
    touching = edges.where(~edges.within(~gone) & ~from_rows(edges, task.relations))
    for code in arrays.distinct(touching.relation):
        table, own = task.relations[code - 1].rpartition(BETWEEN)[0], touching.where(touching.relation == code)
        others = np.arange(len(gone))
        others[own.source] = others[own.target] = NONE
        named = [c.take(others) if c.name.startswith(f"{table}.") or f" of {table}." in c.name else c for c in named]
    return dataclasses.replace(task, columns=Columns(tuple(named))).keeping(~gone)


def without_distinctive(columns: Columns, matches: Matcher) -> Columns:
    """For tables of rows. Their ids are mostly 1, 2, 3 and so on, to which any column of counts would seem to refer."""
    return _Cleaner(None, matches).columns(columns)


def candidates(cell: float | str) -> list[str]:
    """All that `without_distinctive` might ask about one cell, and a little more."""
    if not isinstance(cell, str):
        return [str(int(cell))] if 10 ** (_SHORTEST_DISTINCTIVE - 1) <= cell < 2**63 and not cell % 1 else []
    texts = {cell, *re.findall(_ITEM, cell), *re.findall(_WORD, cell)} if len(cell) >= _SHORTEST_DISTINCTIVE else ()
    return [text for text in texts if len(text) >= _SHORTEST_DISTINCTIVE and not text.isalpha()]


def pieces(cell: Cell) -> set[str]:
    """All that `without_mentions` might ask about one cell of a graph."""
    text = _cell_text(cell) or ""
    found = {text, *re.findall(_ITEM, text), *re.findall(_WORD, text)}
    with suppress(ValueError, OverflowError), np.errstate(over="ignore"):
        found.add(str(int(np.float32(text))))
    return found | set(map(str.lower, found))


def _without_entity(task: TaskArrays, entity: str, matches: Matcher) -> TaskArrays:
    assert task.row_data
    ids = arrays.text_column([entity])
    if (linked := task.row_data.tables(len(task.ids))[0].linked_to(entity)).any():
        task, ids = task.keeping(~linked), pl.concat([ids, task.ids.filter(linked)])
    data = task.row_data
    assert data
    related = []
    for table in data.related:
        linked = table.linked_to(entity) | table.children_of(ids, task.input_options.own_kinds)
        table = table.take(np.flatnonzero(~linked)) if linked.any() else table
        columns = without_distinctive(table.columns, matches)
        related.append(table if columns is table.columns else dataclasses.replace(table, columns=columns))
    columns = without_distinctive(task.columns, matches)
    if columns is task.columns and all(new is old for new, old in zip(related, data.related, strict=True)):
        return task
    return dataclasses.replace(task, columns=columns, row_data=dataclasses.replace(data, related=tuple(related)))


def _cleaned(task: TaskArrays, cleaner: "_Cleaner") -> TaskArrays:
    if (columns := cleaner.columns(task.columns)) is not task.columns:
        task = dataclasses.replace(task, columns=columns)
    if (columns := cleaner.columns(task.known_only)) is not task.known_only:
        task = dataclasses.replace(task, known_only=columns)
    if (rows := task.edge_columns) and (columns := cleaner.columns(rows.columns)) is not rows.columns:
        left = EdgeColumns(rows.edge, rows.backward, columns) if columns else None
        task = dataclasses.replace(task, edge_columns=left)
    raw = tuple(map(cleaner.table, task.raw))
    if any(new is not old for new, old in zip(raw, task.raw, strict=True)):
        task = dataclasses.replace(task, raw=raw, doubts=tuple(doubt.anonymous() for doubt in task.doubts))
    return task


class _Cleaner:
    def __init__(self, ids: Callable[[], pl.Series] | None, matches: Matcher) -> None:
        self._ids, self._matches = ids, matches

    def columns(self, columns: Columns) -> Columns:
        named = [self._texts(each) if each.levels is not None else self._numbers(each) for each in columns.named]
        if all(new is old for new, old in zip(named, columns.named, strict=True)):
            return columns
        return Columns(tuple(column for column in named if column.filled().any()), columns.matrix)

    def table(self, table: RawTable) -> RawTable:
        columns = list(map(self._cells, table.columns))
        same = all(new is old for new, old in zip(columns, table.columns, strict=True))
        return table if same else dataclasses.replace(table, columns=columns)

    def _cells(self, cells: Sequence[Cell]) -> Sequence[Cell]:
        texts = list(map(_cell_text, cells))
        column = Column.of_texts("", "text", texts)
        if not column.filled().any() or (left := self._texts(column)) is column:
            return cells
        return [cell if (now := left.shown(row)) == texts[row] else now for row, cell in enumerate(cells)]

    def _numbers(self, column: Column) -> Column:
        values = column.values[column.filled()]
        if column.type != "number" or (self._ids and (values % 1).any()):
            return column
        if not self._ids:  # Each cell by itself, so that a row comes out the same in any batch.
            values = values[(values % 1 == 0) & (values >= 10 ** (_SHORTEST_DISTINCTIVE - 1))]
        texts = _as_texts(pl.Series(values := arrays.distinct(values)))
        if not (len(texts) and (not self._ids or self._refers(texts)) and (found := self._found(texts)).any()):
            return column
        gone = np.isin(column.values, values[found])
        return dataclasses.replace(column, values=np.where(gone, np.float32(np.nan), column.values))

    def _texts(self, column: Column) -> Column:
        levels = pl.Series(column.levels)
        items, words = (levels.str.extract_all(part).explode(empty_as_null=False).unique() for part in (_ITEM, _WORD))
        items = pl.concat([items, levels.filter(levels.str.contains("[,;|]"))])
        texts = pl.concat([items if self._refers(items.sort()) else distinctive(items), distinctive(words)])
        if not len(found := texts.filter(self._found(texts))):
            return column
        # The longest first, so that an id with its kind goes as a whole.
        either = "|".join(pl.escape_regex(text) for text in sorted(found, key=len, reverse=True))
        left = levels.str.replace_all(rf"\b{{start-half}}(?:{either})\b{{end-half}}", "").str.strip_chars(" ,;|")
        distinct, codes = arrays.numbered(left.set(left == "", None))
        values = np.where(column.values == NONE, NONE, codes[column.values]).astype(np.int32)
        return Column.coded(column.name, column.type, distinct, values, column.notation)

    def _found(self, texts: pl.Series) -> Array:
        found: Array = self._matches(texts) & ~texts.str.contains(_SMALL_NUMBER).to_numpy()
        return found

    def _refers(self, texts: pl.Series) -> bool:
        if self._ids is None:
            return False
        sample = texts.gather_every(1 + len(texts) // _SAMPLE)
        others = sample.filter(~self._matches(sample)).str.to_lowercase()
        telling = others.filter(~others.str.contains(_SMALL_NUMBER)).implode()
        return bool(self._ids().filter(self._ids().is_in(telling)).n_unique() >= _SHARE_OF_IDS * len(others))


def _ids_of(tasks: Sequence[TaskArrays]) -> pl.Series:
    absent = [task.absent.ids for task in tasks if task.absent]
    return _spellings(pl.concat([*(task.ids for task in tasks), *absent], rechunk=True))


def _spellings(ids: pl.Series) -> pl.Series:
    bare = (ids := ids.str.to_lowercase()).str.replace(_KIND, "$1")
    # A column of numbers keeps only seven digits.
    long = bare.filter(bare.str.contains(r"^\d{8,18}$")).cast(pl.Float32)
    return pl.concat([ids, bare.filter(bare != ids), _as_texts(long)])


def _cell_text(cell: Cell) -> str | None:
    if isinstance(cell, list):
        return ", ".join(filter(None, map(_cell_text, cell)))
    # As it will be read: with single spaces, its accents composed, and a whole number without its ".0".
    text = None if cell is None else unicodedata.normalize("NFC", " ".join(str(cell).split()))
    return text and re.sub(r"^(\d+)\.0+$", r"\1", text)


def _as_texts(numbers: pl.Series) -> pl.Series:
    return numbers.cast(pl.Int64, strict=False).cast(pl.String).fill_null("inf")


def distinctive(texts: pl.Series) -> pl.Series:
    return texts.filter((texts.str.len_chars() >= _SHORTEST_DISTINCTIVE) & texts.str.contains(r"\P{L}"))
