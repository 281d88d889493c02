"""Reads a request with a few nodes of a graph, as the model's task was read.

The normaliser reads the first of each form, which is the keys that it has and the types of their values. Which key
has which role is noted from that, and later requests with one node and its edges are then read in plain Python.
"""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from relax_core.errors import InputError
from relax_core.ingest.frames.cells import EXACT, series_of
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.interning import Categories
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.frames.parsed import EdgeRows
from relax_core.ingest.ids.identity import identity
from relax_core.ingest.ids.repeated_edges import MergedEdges, merge_edges
from relax_core.ingest.online import bodies
from relax_core.ingest.online.cells import Unusual, name_of
from relax_core.ingest.schema import Schema
from relax_core.ingest.schema.cell_reader import CellReader
from relax_core.ingest.schema.table_schema import ColumnSchema
from relax_core.ingest.values import column_types, screening
from relax_core.ingest.values.few_rows import infer_few
from relax_core.task import arrays, limits
from relax_core.task.arrays import NONE
from relax_core.task.columns import PLAIN, Column, Columns
from relax_core.task.raw import Cell, InputOptions, RawTable
from relax_core.task.schema import Header
from relax_core.task.storable import replaced
from relax_core.task.task import TaskArrays

MOST_EDGES = 1000
_KEYS = frozenset(("id", "kb", "learn", "meta", "options", "nodes", "edges", "directed"))
_NAMES, _NUMBERS = {int, str}, {int, float}
_MOST_FORMS, _MOST_CELLS, _LONGEST_KEPT = 256, 4096, 100
_LAYOUT = Layout()


class Read(NamedTuple):
    task: TaskArrays  # with the model's columns
    notes: Sequence[str]
    cells: Sequence[Cell] = ()  # of its node, if the normaliser was not needed


class _Form(NamedTuple):
    """What the normaliser made of one request, and would make of any with the same keys and types."""

    numbers: dict[str, ColumnSchema | None]  # by header, those that are as they stand. None if the model has no use
    others: dict[str, ColumnSchema | None]
    in_digest: list[str]  # the headers of the task's own columns, in order
    in_model: list[str]  # and of those that the model has
    weight: str | None
    relation: str | None
    options: InputOptions
    notes: Sequence[str]


class _Request(NamedTuple):
    header: Header
    node: dict[str, Any]
    edges: list[dict[str, Any]]
    directed: bool

    @property
    def form(self) -> tuple[Any, ...]:
        return tuple(self.node), tuple(map(type, self.node.values())), frozenset(self.edges[0] if self.edges else ())


class NodeReader:
    """Threads may share it."""

    def __init__(self, kb: str, schema: Schema, rank: str | None) -> None:
        self._kb, self._schema, self._layout = kb, schema, Layout(trained=schema.roles())
        self.options = Header.parse({"options": {"score": True, "rank": rank}}).options
        self._forms: dict[tuple[Any, ...], _Form | None] = {}
        self._cells: dict[tuple[str, type, Cell], tuple[Column, Column]] = {}

    def quickly(self, body: bytes | Mapping[str, Any], learn: bool) -> Read | None:
        """None unless it has a form that has been seen, and only usual values."""
        with suppress(Unusual):
            if form := self._forms.get((request := self._request(body, learn)).form):
                return self._read(request, form)
        return None

    def forget_cells(self) -> None:
        self._cells.clear()

    def normalised(self, body: bytes | Mapping[str, Any], learn: bool) -> TaskArrays:
        return bodies.normalised(self._kb, body, learn, self._layout)

    def by_schema(self, body: bytes | Mapping[str, Any], task: TaskArrays) -> Read:
        """For the normaliser's task of this body. Its form is noted."""
        found = Read(*self._schema.read(task.changed(options=self.options)))
        with suppress(Unusual):
            request = self._request(body, task.header.learn)
            if request.form not in self._forms:
                form = self._form(request, task, found.notes)
                if form and self._read(request, form).task.digest != task.digest:
                    form = None
                if len(self._forms) >= _MOST_FORMS:
                    self._forms.clear()
                self._forms[request.form] = form
        return found

    def _request(self, body: bytes | Mapping[str, Any], learn: bool) -> _Request:
        given = bodies.quickly(body) if isinstance(body, bytes) else body
        if (
            type(given) is not dict
            or not given.keys() <= _KEYS
            or given.get("options", {}) not in ({}, {"score": True})
        ):
            raise Unusual
        fields = given | {"kb": self._kb, "options": self.options} | ({} if learn else {"learn": False})
        nodes, edges, directed = fields.pop("nodes", None), fields.pop("edges", []), fields.pop("directed", True)
        if not (type(nodes) is type(edges) is list and len(nodes) == 1 and len(edges) <= MOST_EDGES):
            raise Unusual
        if set(map(type, edges)) | {type(nodes[0])} != {dict} or type(directed) is not bool:
            raise Unusual
        if type(fields.get("id", "")) not in _NAMES:
            raise Unusual
        if isinstance(body, bytes) and not bodies.has_at_most(body, len(given) + sum(map(len, (*nodes, *edges)))):
            bodies.exactly(body)  # It refuses a repeated key.
        try:
            return _Request(Header.model_validate(fields), nodes[0], edges, directed)
        except ValueError:
            raise Unusual from None

    def _form(self, request: _Request, task: TaskArrays, notes: Sequence[str]) -> _Form | None:
        """None if a key has a role that only the normaliser reads."""
        schema, options, roles = self._schema, task.input_options, task.input_options.roles
        given = {header: cell for header, cell in request.node.items() if cell is not None and header != "id"}
        read = [header for table in task.raw for header in table.headers if header in given]
        weight, relation = roles.get("weight"), roles.get("relation")
        if (
            request.form[2] - {"source", "target", weight, relation}
            or given.keys() - {*read, *options.left_out_of_nodes}
            or {roles.get("id_column", "id"), roles.get("source", "id"), roles.get("target", "id")} - {"id"}
            or task.labels
            or task.doubts
            or schema.has_kinds
            or schema.nodes.matrix_width
            or schema.options.links
            or any(map(screening.may_hold_coordinates, read))
        ):
            return None
        numbers, others = dict[str, ColumnSchema | None](), dict[str, ColumnSchema | None]()
        for header in read:
            wanted = schema.nodes.named(header) or ()
            if len(wanted) > 1 or any(each.notation.item for each in wanted):
                return None
            column = wanted[0] if wanted else None
            is_plain = type(given[header]) in (int, float, bool) and column_types.holds_amounts(header)
            is_plain &= not column or (column.type == "number" and not schema.options.unknown)
            (numbers if is_plain else others)[header] = column
        names = {column.name: header for header, column in (numbers | others).items() if column}
        if len(names) < sum(map(bool, (numbers | others).values())):
            return None
        in_digest = [column.name for column in task.columns.named]
        in_model = [names[column.name] for column in schema.nodes.columns if column.name in names]
        if not set(in_digest) <= set(read):
            return None
        return _Form(numbers, others, in_digest, in_model, weight, relation, options, notes)

    def _read(self, request: _Request, form: _Form) -> Read:
        node, edges = request.node, request.edges
        if len(set(map(len, edges))) > 1:
            raise Unusual
        try:
            ends = [node["id"], *itertools.chain.from_iterable(map(itemgetter("source", "target"), edges))]
            weights = [edge[form.weight] for edge in edges] if form.weight else None
            relations = [edge[form.relation] for edge in edges] if form.relation else None
        except KeyError:
            raise Unusual from None
        names, in_order, numbers = _numbered(ends)
        ids, at = arrays.text_column(names), int(numbers[0])
        merged = _merged(request, ids, numbers, weights, relations)
        own, of_model = self._columns(node, form, at, len(names))
        has_row, known = np.zeros(len(names), bool), np.full(len(names), NONE, np.int16)
        has_row[at] = True
        parts = request.header, "", ids, in_order, (), known, None, merged.relations, merged.edges, merged.forward
        task = TaskArrays("", *parts, own, has_row=has_row, input_options=form.options)
        task = self._schema.with_direction(replaced(task, **identity(task), columns=of_model))
        return Read(task, form.notes, [node[header] for header in (*form.numbers, *form.others)])

    def _columns(self, node: dict[str, Any], form: _Form, at: int, count: int) -> tuple[Columns, Columns]:
        """As the cells alone suggest, and as the model reads them."""
        cells = [node[header] for header in form.numbers]
        if not all(-EXACT < cell < EXACT for cell in cells):
            raise Unusual
        values = np.full((len(cells), count), np.nan, np.float32)
        values[:, at] = np.array(cells, np.float32) + 0
        own, of_model = dict[str, Column](), dict[str, Column]()
        for (header, wanted), row in zip(form.numbers.items(), values, strict=True):
            own[header] = of_model[header] = Column(header, "number", row, None, wanted.notation if wanted else PLAIN)
            if wanted and wanted.name != header:
                of_model[header] = dataclasses.replace(own[header], name=wanted.name)
        for header, wanted in form.others.items():
            inferred, read = self._cell(header, node[header], wanted, form)
            own[header] = _at_node(inferred, at, count)
            of_model[header] = own[header] if read is inferred else _at_node(read, at, count)
        return Columns(tuple(map(own.__getitem__, form.in_digest))), Columns(
            tuple(map(of_model.__getitem__, form.in_model))
        )

    def _cell(self, header: str, cell: Cell, wanted: ColumnSchema | None, form: _Form) -> tuple[Column, Column]:
        if type(cell) not in (str, int, bool) or len(text := str(cell)) > limits.CELL_LENGTH // 4:
            raise Unusual
        if found := self._cells.get(key := (header, type(cell), cell)):
            return found
        frame = Frame("nodes", [header], [series_of([cell])], str, keyed=True)
        inferred = read = infer_few(frame, 0, _LAYOUT, column_types.holds_codes(header))
        if not (inferred and read and inferred.filled()[0]):
            raise Unusual
        reader = CellReader(self._schema.options, form.options, RawTable("node", [header], [[cell]], [0]))
        if wanted and not (wanted.header == wanted.name == header and reader.agrees(wanted, inferred)):
            try:
                read = reader.read(wanted, header, [cell])[0]
            except InputError:
                raise Unusual from None
            if not read.filled()[0]:
                raise Unusual
        if len(text) <= _LONGEST_KEPT:
            if len(self._cells) >= _MOST_CELLS:
                self._cells.clear()
            self._cells[key] = inferred, read
        return inferred, read


def _numbered(cells: list[Any]) -> tuple[list[str], arrays.Array, arrays.Array]:
    """The names that these cells have, sorted; and as positions in that, each as it first comes, and each cell's."""
    if not set(map(type, cells)) <= _NAMES:
        raise Unusual
    names = {cell: name_of(cell) for cell in dict.fromkeys(cells)}
    if len(set(names.values())) < len(names):
        raise Unusual
    ordered = sorted(names, key=names.__getitem__)
    place = dict(zip(ordered, itertools.count())).__getitem__
    positions = (np.array(list(map(place, each)), np.int32) for each in (names, cells))
    return list(map(names.__getitem__, ordered)), next(positions), next(positions)


def _merged(
    request: _Request, ids: Any, ends: arrays.Array, weights: list[Any] | None, relations: list[Any] | None
) -> MergedEdges:
    if weights and not (set(map(type, weights)) <= _NUMBERS and all(0 <= weight < EXACT for weight in weights)):
        raise Unusual
    relation = None
    if relations:
        names, _, codes = _numbered(relations)
        if max(map(len, names)) > limits.LABEL_LENGTH:
            raise Unusual
        relation = Categories(names, codes)
    weight = np.array(weights, np.float64) if weights else None
    rows = EdgeRows(ends[1::2], ends[2::2], weight, relation, directed=request.directed)
    merged = merge_edges(request.header, ids, rows.source, rows.target, rows)
    if request.edges and not len(merged.edges):  # Loops alone may be positions, and lack no column.
        raise Unusual
    return merged


def _at_node(column: Column, at: int, count: int) -> Column:
    values = np.full(count, column.gap, column.values.dtype)
    values[at] = column.values[0]
    return Column(column.name, column.type, values, column.levels, column.notation)
