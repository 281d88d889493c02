"""Decides which of a frame's spare columns are evidence, and says why the others are left out."""

import re
from typing import NamedTuple

import numpy as np

from relax_core.errors import InputError, Message
from relax_core.ingest.frames.ambiguity import Ambiguous
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.headers import last_word, plain
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.values.column_types import CODE_WORDS
from relax_core.ingest.values.inference import as_written, infer
from relax_core.task import arrays, limits
from relax_core.task.arrays import Array
from relax_core.task.columns import Column
from relax_core.task.raw import Doubt

_IGNORED = Message("as asked")
_EMPTY = Message("empty")
_OUTPUT = Message("this tool's own output")
_DRAWING = Message("for drawing")
_IDENTIFIER = Message("an id in disguise")
_OTHER_LABELS = Message("not the known labels, though named so")
_LABELS = Message("the known labels, or their dates")
_ONLY_KNOWN = Message("filled only where the label is known")

_DRAWN = {"color", "colour", "fill", "fillcolor", "fontcolor", "bgcolor", "viz", "graphics", "pos", "fontsize"}
_DRAWN_BESIDE_A_POSITION = {"x", "y", "z", "fx", "fy", "vx", "vy", "px", "py", "size", "shape", "width", "height"}
_IDENTIFYING = re.compile(
    r"(|id|key|index|level0|row|rowid|rownumber|unnamed\d*|indexlevel\d|idattribute|ssn|iban"
    r"|(|full|first|last|middle|given|family|sur|user|screen|display|nick|shared)name"
    r"|email|(|tele|mobile|cell)phone(|number)|(|e?mail|home|street|postal|billing|shipping)address(line)?\d?|street)"
)
_IDENTIFYING_IF_DISTINCT = CODE_WORDS | {"name", "address", "number", "no", "url", "handle", "email", "phone"}
# Words that all start with a capital or a digit, as in "Anna van Dijk" and "12 High Street, Leeds".
_PROPER_NAME = r"^([\p{Lu}\d+(#]\S*( ([\p{Lu}\d(#]\S*|\p{Ll}{1,3}))*|\p{Han}{2,4})$"
# With fewer values, that all of them differ says little.
FEWEST_TO_JUDGE = 20


class Screened(NamedTuple):
    columns: list[Column]
    left_out: dict[str, Message]
    known_only: list[Column]  # those left out for being filled only where the label is known
    eligible: list[int]  # the frame's columns that a model may use, though they are left out here
    doubts: list[Doubt]
    with_gaps: list[str]


def screen(
    frame: Frame, layout: Layout, defer: bool, nodes: Array | None = None, known: Array | None = None
) -> Screened:
    """For a frame of nodes, `nodes` is each row's node, and `known` says which nodes have a known label.

    With `defer`, a column that has several readings is not refused yet, since a model may know the right one.
    """
    found = Screened([], {}, [], [], [], [])
    if not (spare := frame.spare()):
        return found
    limits.check(len(spare), limits.COLUMNS, "columns")
    ignored, wanted = frame.called(layout.ignore), frame.called(layout.use)
    names = {plain(header) for header in frame.headers}
    for at in spare:
        header, checked = frame.headers[at], at not in wanted
        if frame.columns[at].null_count() == len(frame) and header in ("", "source", "target"):
            continue
        outcome = _IGNORED if at in ignored else (checked and _by_name(header, names, nodes is not None)) or None
        if outcome is _DRAWING and layout.of_rows:  # Nobody draws rows, and a product has a colour.
            outcome = None
        if outcome in (None, _DRAWING) and at not in frame.withheld:
            found.eligible.append(at)
        try:
            inferred = outcome or (_LABELS if at in frame.withheld else infer(frame, at, layout))
        except Ambiguous as error:
            if not defer:
                raise
            found.doubts.append(Doubt("edge" if nodes is None else "node", header, error.message))
            found.columns.append(as_written(frame, at))
            continue
        if isinstance(inferred, Message):
            if not (checked or outcome):
                raise InputError(f"{header} cannot be used. {inferred.cause}", inferred.fix, **inferred.values)
            found.left_out[header or f"column {at + 1}"] = inferred
            continue
        limits.check(len(found.columns) + len(inferred), limits.COLUMNS, "columns")
        for column in inferred:
            filled = column.filled()
            reason = _EMPTY if not filled.any() else checked and _by_values(column, filled, nodes, known)
            if reason and not (reason is _DRAWING and layout.of_rows):
                found.left_out[column.name] = reason
                found.known_only.extend([column] if reason is _ONLY_KNOWN else [])
            else:
                found.columns.append(column)
                found.with_gaps.extend([] if len(filled) == 1 or filled.all() else [column.name])
    return found


def _by_name(header: str, names: set[str], of_nodes: bool) -> Message | None:
    name = plain(header)
    if name in ("task", "confidence", "known") and {"known", "confidence"} <= names:
        return _OUTPUT
    colour = name in ("r", "g", "b", "a") and {"r", "g", "b"} <= names
    if name in _DRAWN or colour or (name in _DRAWN_BESIDE_A_POSITION and {"x", "y"} <= names):
        return _DRAWING
    if _IDENTIFYING.fullmatch(name) and (name or not header):
        return _IDENTIFIER
    return _OTHER_LABELS if name == "label" and of_nodes else None


def _by_values(column: Column, filled: Array, nodes: Array | None, known: Array | None) -> Message | None:
    if may_hold_coordinates(column.name) and _holds_coordinates(column):
        return _DRAWING
    if len(filled) > 1:
        # A node may have a row in each task.
        count = int(filled.sum()) if nodes is None else len(arrays.distinct(nodes[filled]))
        if _identifies(column, filled, count):
            return _IDENTIFIER
    if nodes is not None and known is not None and known[nodes[filled]].all() and not known.all():
        return _ONLY_KNOWN
    return None


def may_hold_coordinates(header: str) -> bool:
    return plain(header).startswith("position")


def _holds_coordinates(column: Column) -> bool:
    """A footballer's position is a category, and a place in a list one number."""
    if column.levels is None:
        return column.name[-1].isdigit() or column.name[-1].casefold() in "xyz"
    return bool(column.levels.str.contains(r"^[(\[]?-?[\d.]+[,; ]+-?[\d.]+").all())


def _identifies(column: Column, filled: Array, count: int) -> bool:
    last = last_word(column.name)
    named = bool(_IDENTIFYING_IF_DISTINCT.intersection(last))
    if column.levels is None:
        if column.type != "number" or count < FEWEST_TO_JUDGE or last == ["rank"]:
            return False
        values = column.values[filled]
        numbered = values.min() in (0, 1) and values.max() - values.min() == count - 1
        if not (named or numbered) or (values != np.round(values)).any():
            return False
        return len(arrays.distinct(values)) >= (0.9 if named else 1) * count
    if len(column.levels) < 0.9 * count or count < (2 if named else FEWEST_TO_JUDGE):
        return False
    if named or column.type == "category":
        return True
    # A title is capitalised too, but its words mean something.
    return last != ["title"] and column.levels.str.contains(_PROPER_NAME).sum() >= 0.9 * len(column.levels)
