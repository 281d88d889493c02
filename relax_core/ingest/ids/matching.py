"""Refuses frames that would give a wrong result with no error: a header read as data, or ids that do not match."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from relax_core.errors import InputError, Message
from relax_core.ingest.frames import markers
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.headers import Role
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.ids.numbering import NodeIds
from relax_core.ingest.values.known_labels import LabelColumn
from relax_core.task.arrays import NONE, Array

NUMBER = r"^\s*([-+]?\d[\d.,:/ T-]*|\.\d+)\s*$"
_YEAR = r"^(19|20)\d\d$"


def with_header(frame: Frame, wanted: Sequence[Role]) -> Frame:
    """Columns that are given by number tell no header. A row of words does, if one of them heads numbers."""
    needed = [role.number for role in wanted if role.needed]
    given = [at for at in needed if at is not None and at < len(frame.columns)]
    if not frame.maybe_header or len(given) < len(needed):
        return frame
    first, below = [cell.strip() for cell in frame.first_row()], [column[1:] for column in frame.columns]
    heads = (
        cell and cell.casefold() not in markers.LOOK_EMPTY and top.count() and top.str.contains(NUMBER).all()
        for cell, top in zip(first, (column.head(1000) for column in below), strict=False)
    )
    if any(re.match(NUMBER, cell) for cell in first) or not any(heads):
        return frame
    if any(below[at].is_in([first[k] for k in given]).any() for at in given):
        return frame
    return dataclasses.replace(frame.take(np.arange(1, len(frame))), headers=first, named=True, maybe_header=False)


def check_first_edge(frame: Frame, ends: Sequence[int], ids: NodeIds) -> None:
    """Names that stand nowhere else may be a header, or a comment. So may 0, 1, as pandas writes it."""
    if not frame.maybe_header or not len(frame):
        return
    cells = [cell.strip() for cell in frame.first_row()]
    first = [int(codes[0]) for codes in ids.ends]
    recurs = [
        sum(np.count_nonzero(codes == end) for codes in (*ids.nodes, *ids.ends)) > first.count(end) for end in first
    ]
    if cells == [str(k) for k in range(len(cells))] and frame.separator != " " and not frame.comments:
        unlike = any(not column[1:].str.contains(r"^\s*\d+\s*$").any() for column in frame.columns)
        if not recurs[0] or (unlike and len(frame) > 1):
            raise header_doubt(frame, "If so, remove it, or write source and target in its place.")
        return
    # For each end: whether its first cell is a number, and whether those below are.
    numbers = [frame.columns[at][:1000].str.contains(NUMBER).fill_null(False) for at in ends]
    kinds = [(column[0], column[1:].all()) for column in numbers]
    marked = [bool(re.match("[#%]", frame.columns[0][row] or "")) for row in (0, -1)]
    if marked == [True, False] and not recurs[0] and kinds[-1][0]:
        raise header_doubt(frame, f"If it is a comment, put a space after its {cells[0][0]}.")
    odd = len(frame) > 2 and any(kind == (False, True) and not seen for kind, seen in zip(kinds, recurs, strict=True))
    if odd or not (any(recurs) or (True, True) in kinds or any(map(_starts_with_data, frame.columns))):
        raise header_doubt(frame, "If so, name the columns by their headers with {source} and {target}, or in {link}.")


def _starts_with_data(column: pl.Series) -> bool:
    """A header may be a number, but not a year above years, nor one that is common below. pandas' header 0 may be."""
    top = column.head(1000)
    if len(top) < 2 or not re.fullmatch(r"[1-9]\d*(\.\d+)?", top[0] or ""):
        return False
    return bool(top.str.contains(_YEAR).fill_null(False).all() or (top[1:] == top[0]).sum() >= len(top) / 10)


def check_nodes(
    frames: Sequence[Frame], edges: Frame, ids: NodeIds, known: LabelColumn, layout: Layout, remembers: bool
) -> list[Message]:
    if all(frame.keyed for frame in frames):
        return []
    in_graph = np.zeros(len(ids.distinct) + 1, bool)
    for codes in (*ids.ends, *(codes for frame, codes in zip(frames, ids.nodes, strict=True) if frame.keyed)):
        in_graph[codes] = True
    in_graph[NONE], remarks = False, []
    for frame, nodes, label in zip(frames, ids.nodes, known.by_frame, strict=True):
        if frame.keyed or not len(frame):
            continue
        recurs = label and np.count_nonzero(label.codes == label.codes[0]) > 1
        if frame.maybe_header and not (in_graph[nodes[0]] or recurs):
            raise header_doubt(frame, "If so, name the columns by their headers with {id_column} and {label_column}.")
        if not in_graph[nodes[-1]]:
            check_sums(frame, ids.distinct[int(nodes[-1])], layout)
        if in_graph.any() and not in_graph[nodes].any():
            remarks.append(_unmatched_ids(frame, edges, ids, nodes, in_graph))
            # With memory they may have met before, unless they lack the kind that a link puts in front.
            kindless = ids.kinds and ids.kinds.values[nodes[0]] == NONE
            if kindless or not remembers:
                raise InputError(remarks[-1].cause, remarks[-1].fix)
    return remarks


def check_sums(frame: Frame, last_id: str, layout: Layout) -> None:
    """Refuse a table that ends in a row called Total."""
    if layout.ids != "exact" and not frame.keyed and re.match(markers.SUMS, last_id):
        fix = "Remove the row, or pass {ids:exact} if it is a node."
        frame.refuse(np.arange(len(frame)) == len(frame) - 1, frame.at["id"], "so this may be a row of sums.", fix)


def _unmatched_ids(frame: Frame, edges: Frame, ids: NodeIds, nodes: Array, in_graph: Array) -> Message:
    return Message(
        f"{frame.name}: none of its ids, such as {ids.distinct[int(nodes[0])]!r}, is in {edges.name}, "
        f"which has ids such as {ids.distinct[int(in_graph.argmax())]!r}.",
        "Spell them alike, or name the right column with {id_column}.",
    )


def header_doubt(frame: Frame, fix: str) -> InputError:
    cause = f"{frame.place(0)}: is '{', '.join(frame.first_row()):.200}' a header?"
    return InputError(cause, f"{fix} If it is data, pass {{no_header}}.")
