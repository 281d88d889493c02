"""Finds which columns of a frame of edges are its ends, weight and relation."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.ingest.frames import names
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.headers import Role, plain
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.roles import other_shapes, trained_roles
from relax_core.task.arrays import Array

NAME_THEM = "Name the columns with {source} and {target}, by header or by number."
_OR_ROWS = "If its rows are to be labelled, and are not edges, pass {rows}."
_UNIX_SECONDS = 5e8
_DATE = r"^\d{1,4}[-/]\d\d?[-/]\d|^\d\d?:\d\d"
_SAMPLE = 5000


class End(NamedTuple):
    """One end of a link."""

    column: str
    kind: str

    @property
    def role(self) -> str:
        return f"link {self.column}"


def links(layout: Layout) -> list[tuple[End, End]]:
    found = []
    for link in dict.fromkeys(layout.link):
        ends = [end.partition("=") for end in link.split(":")]
        if len(ends) != 2 or not all(column.strip() for column, _, _ in ends):
            raise InputError(f"the link {link!r} must name two columns,", "as in {link:account:merchant}.")
        one, other = (End(column.strip(), kind.strip() or column.strip()) for column, _, kind in ends)
        found.append((one, other))
    if found and (layout.source or layout.target or layout.relation):
        fix = "With {link}, leave out {source}, {target} and {relation}."
        raise InputError("a link names an edge's columns and its relation.", fix)
    return found


def wanted(layout: Layout) -> list[Role]:
    ends = [Role(end.role, end.column, True, ()) for link in links(layout) for end in link]
    roles = ends or [
        Role("source", layout.source, True),
        Role("target", layout.target, True),
        Role("relation", layout.relation),
    ]
    splits = Role("task", layout.task_column, usual=()), Role("time", layout.time_column, usual=())
    return trained_roles.preferring([*roles, Role("weight", layout.weight), *splits], layout)


def find_roles(frame: Frame, layout: Layout) -> Frame:
    roles = wanted(layout)
    frame = frame.with_roles(roles, layout)
    if not (frame.named or layout.link or layout.source) and frame.maybe_header:
        _refuse_half_a_header(frame)
    if len(frame) or not frame.keyed:
        frame.check_given(roles)
    if not layout.link:
        other_shapes.refuse_two_sides(frame)
        if not {"source", "target"} <= frame.at.keys():
            _by_position(frame, layout)
        other_shapes.refuse_id_spaces(frame)
        if frame.at["source"] == frame.at["target"]:
            raise InputError(f"{frame.name}: the source and the target are the same column.", NAME_THEM)
    for at in frame.spare():
        if plain(frame.headers[at]) == "type" and _directions(frame, at) <= {"directed", "undirected"}:
            frame.at.setdefault("direction", at)  # as Gephi writes it
    return frame


def _refuse_half_a_header(frame: Frame) -> None:
    cells = {plain(cell) for cell in frame.first_row()}
    if len(lacking := [end for end in ("source", "target") if end not in cells]) == 1:
        frame.lacks(lacking[0], f"{NAME_THEM} If it has no header, pass {{no_header}}.")


def is_directed(frame: Frame, layout: Layout) -> bool:
    said = "direction" in frame and _directions(frame, frame.at["direction"]) == {"undirected"}
    return not (layout.undirected or said or any(re.match(r"%\s*sym\b", line) for line in frame.comments))


def add_directions(frame: Frame, directed: Sequence[bool]) -> None:
    """For a format in which each edge says whether it is directed."""
    frame.at["direction"] = len(frame.columns)
    frame.headers.append("as each edge says")
    frame.columns.append(pl.Series(["undirected", "directed"]).gather(np.array(directed, np.uint8)))


def undirected_rows(frame: Frame) -> Array | None:
    """The rows that say they have no direction. None if none does."""
    if "direction" not in frame or "undirected" not in _directions(frame, at := frame.at["direction"]):
        return None
    return frame.columns[at].str.contains("(?i)undirected").fill_null(False).to_numpy()


def _directions(frame: Frame, at: int) -> set[str]:
    column = frame.columns[at]
    found = column.drop_nulls().unique().head(5) if column.dtype == pl.String else pl.Series()
    return {value.strip().lower() for value in found} or {""}


def _by_position(frame: Frame, layout: Layout) -> None:
    """With no header: source, target, and perhaps a weight."""
    other_shapes.refuse_matrix(frame)
    reserved = frame.called([*layout.ignore, *layout.use])
    spare = [at for at in frame.spare() if at not in reserved]
    if frame.named or "source" in frame or "target" in frame or len(spare) < 2:
        frame.lacks("target" if "source" in frame else "source", f"{NAME_THEM} {_OR_ROWS}")
    frame.at |= {"source": spare[0], "target": spare[1]}
    if len(spare) == 2:
        return
    first, second, third = (_sample(frame, at) for at in spare[:3])
    if frame.maybe_header and not any(re.search(r"\d", frame.first_row()[at]) for at in spare[2:]):
        other_shapes.refuse_sif(frame, first, second, third)
        frame.lacks("source", f"{NAME_THEM} If it has no header, pass {{no_header}}. {_OR_ROWS}")
    ends, later = other_shapes.overlap(first, second), other_shapes.overlap(second, third)
    apart = _are_alike(second, third) and (_are_above(first, second) or _count_rows(frame, spare[0]))
    if (_are_times(first) and not _are_times(second)) or later > max(2 * ends, 0.3) or apart:
        cause = "its first column may be a time or a row's number, and the next two the ends."
        raise InputError(f"{frame.name}: {cause}", NAME_THEM)
    other_shapes.refuse_sif(frame, first, second, third)
    if "weight" in frame or third.str.contains(r"^-|^\D*$").any() or third.str.contains(_DATE).all():
        return
    if _are_times(third) or _rise(third):
        fix = "Pass {weight} if they are weights, or {use} to keep them as a column."
        number = str(spare[2] + 1)
        raise InputError(f"{frame.name}: column {number} may hold times or weights.", fix, weight=number, use=number)
    frame.at["weight"] = spare[2]


def _sample(frame: Frame, at: int) -> pl.Series:
    rows = np.arange(0, len(frame), -(-len(frame) // _SAMPLE) or 1)
    return names.text(frame, at).gather(rows).drop_nulls().str.strip_chars()


def _whole_numbers(text: pl.Series) -> Array:
    numbers = text.cast(pl.Int64, strict=False)
    return np.empty(0) if numbers.has_nulls() else numbers.to_numpy()


def _are_alike(one: pl.Series, other: pl.Series) -> bool:
    """Whether both are whole numbers from one range, as the two ends of edges are."""
    pair = _whole_numbers(one), _whole_numbers(other)
    return all(
        len(a) and len(b) and a.min() - np.ptp(a) <= np.median(b) <= a.max() + np.ptp(a) for a, b in (pair, pair[::-1])
    )


def _are_above(one: pl.Series, other: pl.Series) -> bool:
    return bool(len(numbers := _whole_numbers(one)) and numbers.min() > 2 * _whole_numbers(other).max())


def _count_rows(frame: Frame, at: int) -> bool:
    return len(frame) >= 20 and np.diff(_whole_numbers(names.text(frame, at))).tolist() == [1] * (len(frame) - 1)


def _rise(text: pl.Series) -> bool:
    steps = np.diff(_whole_numbers(text))
    return bool(np.count_nonzero(steps) >= 4 and steps.min() >= 0 and steps.max() > 1)


def _are_times(text: pl.Series) -> bool:
    stamped = (text.cast(pl.Float64, strict=False) > _UNIX_SECONDS).fill_null(False) | text.str.contains(_DATE)
    return bool(len(text) and stamped.all())
