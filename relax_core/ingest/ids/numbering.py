"""Numbers the nodes that the frames name, and refuses ids that could mean two things."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.errors import InputError, Message
from relax_core.ingest.frames import markers
from relax_core.ingest.frames.cells import EXACT, as_text, text_of
from relax_core.ingest.frames.frame import Frame, GraphFrames
from relax_core.ingest.frames.interning import interned
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.frames.names import Names, name_column, read_names, text
from relax_core.task import arrays, limits
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Column

# As pandas writes 2, R 100000 and Java 12345678. With no point and no plus, 12e45 is apt to be hexadecimal.
_FLOAT = r"^-?(?:\d+\.0+|\d(?:[.,]\d+[eE]\+?|[eE]\+)\d+)$"
# R writes a round number so, and Java any, with no digit left out.
_UNROUNDED = r"^-?\d(\.\d\d?)?e\+(0\d|1[0-4])$|[eE]\d"
_GROUPED = r"^[1-9]\d{0,2}([,\u00a0\u202f]\d{3})+$"  # as a spreadsheet may show 1004
_LOST = "a number that has lost its last digits, so different ids may have become one."
_AS_TEXT = "Export or load the ids again, as text."
_EXACT_IN_SINGLE = 2**24


class IdColumn(NamedTuple):
    frame: Frame
    at: int
    kind: str | None = None  # put in front of each id
    needed: bool = True  # whether an empty cell is refused


class NodeIds(NamedTuple):
    distinct: pl.Series
    nodes: list[Array]  # for each column; NONE where it is empty
    ends: list[Array]
    kinds: Column | None


def read_ids(nodes: Sequence[IdColumn], ends: Sequence[IdColumn], layout: Layout, remarks: list[Message]) -> NodeIds:
    for column in (*nodes, *ends):
        _check_type(column.frame, column.at)
        if (cells := column.frame.columns[column.at]).dtype == pl.String and cells.count():
            limits.check_length(arrays.longest(cells).strip(), limits.ID_LENGTH, "a node's id")
    names = _with_kinds([*nodes, *ends])
    for column, codes in zip((*nodes, *ends), names.codes, strict=True):
        if column.needed:
            column.frame.refuse_empty(codes == NONE, column.at)
    kinds = sorted({column.kind for column in ends if column.kind})
    prefix = f"^({'|'.join(map(pl.escape_regex, kinds))}):"

    def bare() -> pl.Series:
        return names.distinct.str.replace(prefix, "") if kinds else names.distinct

    if layout.unknown:
        # Namibia's code is NA, so a marker that a frame of nodes lists is an id.
        empty = markers.marked(bare(), layout.unknown).copy()
        for codes in names.codes[: len(nodes)]:
            empty[codes] = False
        names = names.emptied(empty)
    if not names.usual:
        names.refuse(_have_lost_digits(bare()), _LOST, _AS_TEXT)
    if not names.usual and layout.ids != "exact":
        names = _unambiguous(names, bare(), layout)
    if not names.usual and layout.ids != "exact" and (words := bare().is_in(markers.NULL_WORDS)).any():
        word = bare().filter(words)[0]
        remarks.append(Message(f"{word!r} is taken as an id.", "If it means empty, pass {unknown}.", {"unknown": word}))

    kind = None
    if kinds:
        levels, [codes] = interned([names.distinct.str.extract(prefix)])
        kind = Column.coded("kind", "category", levels, codes)
    return NodeIds(names.distinct, names.codes[: len(nodes)], names.codes[len(nodes) :], kind)


def id_of(node: object) -> str:
    """One id that a program gives, as text."""
    exact = _EXACT_IN_SINGLE if isinstance(node, np.float32) else EXACT
    if isinstance(node, float | np.floating) and abs(float(node)) >= exact:
        raise InputError(f"the id {node} is {_LOST}", _AS_TEXT)
    return text_of(node)


def _check_type(frame: Frame, at: int) -> None:
    if (cells := frame.columns[at]).dtype == pl.Boolean:
        frame.refuse(cells.is_not_null(), at, "and an id must be text or a number.")
    if cells.dtype.is_float():
        exact = EXACT if cells.dtype == pl.Float64 else _EXACT_IN_SINGLE
        frame.refuse(cells.fill_nan(None).abs() >= exact, at, _LOST, _AS_TEXT)


def _have_lost_digits(ids: pl.Series) -> Array:
    """Which are floats too large to be exact, or are written with fewer digits than they have, as 4.11111E+15 is."""
    lost = ids.str.contains(_FLOAT).to_numpy(writable=True)
    floats = ids.filter(lost)
    size = floats.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).fill_null(0).abs()
    digits = floats.str.replace_all(r"[eE].*|\D", "").str.len_bytes().cast(pl.Float64)
    lost[lost] = ((size >= EXACT) | ((size >= 10**digits) & ~floats.str.contains(_UNROUNDED))).to_numpy()
    return lost


def _with_kinds(columns: Sequence[IdColumn]) -> Names:
    cells = [(column.frame, column.at) for column in columns]
    if not any(column.kind for column in columns):
        return read_names(cells)
    each = [read_names([cell]) for cell in cells]
    spelt = [
        f"{c.kind}:" + names.distinct if c.kind else names.distinct for c, names in zip(columns, each, strict=True)
    ]
    distinct, places = interned(spelt)
    codes = [arrays.translate(names.codes[0], place) for names, place in zip(each, places, strict=True)]
    return Names(cells, distinct, codes, all(names.usual for names in each))


def _unambiguous(names: Names, bare: pl.Series, layout: Layout) -> Names:
    fix = "If it means empty, pass {unknown}. If it is an id, pass {ids:exact}."
    null = markers.DATABASE_NULL
    if null in layout.unknown:
        names.refuse(bare == null, "which is no id. Fill it in, or remove the row.")
    names.refuse(bare == null, "which is how a database writes an empty cell.", fix, unknown=null)
    if (errors := bare.str.contains(markers.SPREADSHEET_ERROR)).any():
        names.refuse(errors, "a spreadsheet's error. Correct the cell.", fix, unknown=bare.filter(errors)[0])
    grouped = bare.str.contains(_GROUPED)
    if not (floats := bare.str.contains(_FLOAT) | grouped).any():
        return names
    written_out = as_text(bare.cast(pl.Float64, strict=False)).zip_with(bare.str.contains(r"^[^,]+[eE]"), bare)
    written_out = bare.str.replace_all(r"\D", "").zip_with(grouped, written_out)
    whole = names.distinct.str.strip_suffix(bare) + written_out.str.replace(r"\.0+$", "")
    whole = whole.zip_with(floats, names.distinct)
    if layout.ids == "numbers":
        return names.changed(whole)
    fix = "Pass {ids:numbers} if they are one node, or {ids:exact} if they are two."
    names.refuse(floats & whole.is_duplicated(), "and elsewhere that number is an id in another form.", fix)
    return names


def by_attribute(graph: GraphFrames, layout: Layout) -> GraphFrames:
    """The graph with its ends as ids: of the attribute that the user named, or of the nodes at those positions."""
    if (nodes := graph.nodes) is None or not graph.edges.keyed:
        if layout.ids == "positions":
            raise InputError(f"{graph.edges.name}: in a table, the ends are ids.", "Leave out {ids:positions}.")
        return graph
    own, ends = nodes.at["id"], [graph.edges.at[role] for role in ("source", "target")]
    columns = list(graph.edges.columns)
    if _by_position(graph, layout):
        for at in ends:
            rows = text(graph.edges, at).cast(pl.Int64, strict=False)
            graph.edges.refuse(~rows.is_between(0, len(nodes) - 1).fill_null(False), at, "which is no node's position.")
            columns[at] = text(nodes, own).gather(rows)
    if (named := nodes.called([layout.id_column or ""])) and named != [own]:
        _check_type(nodes, named[0])
        old, nodes = text(nodes, own), dataclasses.replace(nodes, at={"id": named[0]})
        new = name_column(nodes, "id", layout).fill_null(old)
        nodes.refuse(new.is_duplicated() & ~old.is_duplicated(), named[0], "as for another node, so it is no id.")
        nodes.columns = [new if at == named[0] else column for at, column in enumerate(nodes.columns)]
        first = old.is_first_distinct()
        for at in ends:
            columns[at] = text(dataclasses.replace(graph.edges, columns=columns), at)
            columns[at] = columns[at].replace(old.filter(first), new.filter(first))
    return graph._replace(edges=dataclasses.replace(graph.edges, columns=columns), nodes=nodes)


def _by_position(graph: GraphFrames, layout: Layout) -> bool:
    if layout.ids or not graph.maybe_positions or graph.nodes is None:
        return layout.ids == "positions"
    ends = pl.concat([text(graph.edges, graph.edges.at[role]).alias("") for role in ("source", "target")]).unique()
    ids = text(graph.nodes, graph.nodes.at["id"])
    if ends.is_in(ids.implode()).all():
        return False
    raise InputError(
        "its links are numbers that are not all ids of its nodes, so they may be positions in that list.",
        "Pass {ids:positions} if they are, or {ids:exact} if they are ids.",
    )
