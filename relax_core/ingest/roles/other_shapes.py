"""Refuses, by name, tables that would pass for a list of edges and are something else."""

import re

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.ingest.frames import names
from relax_core.ingest.frames.cells import is_plain
from relax_core.ingest.frames.frame import Frame

SIF_FIX = (
    "If each line has one target, pass {source:1} {relation:2} {target:3} {no_header}, in a file named .txt. "
    "Otherwise export it as GraphML."
)


def overlap(one: pl.Series, other: pl.Series) -> float:
    """The share of their values that both have."""
    these, those = set(one), set(other)
    return len(these & those) / max(len(these | those), 1)


def refuse_two_sides(frame: Frame) -> None:
    if any(re.match(r"%\s*bip\b", line) for line in frame.comments):
        raise InputError(
            f"{frame.name}: it is a bipartite graph whose two sides are each numbered from 1.",
            "Keep them apart with {link:1=left:2=right}, and any weights with {weight:3}.",
        )


def refuse_id_spaces(frame: Frame) -> None:
    ends = [re.fullmatch(r":(?:START|END)_ID\((\w+)\)", frame.headers[frame.at[end]]) for end in ("source", "target")]
    if ends[0] and ends[1] and ends[0][1] != ends[1][1]:
        cause = f"{frame.name}: its ends are in two of Neo4j's id spaces, which may share ids."
        raise InputError(cause, "Keep them apart with {link}.", link=f"start_id={ends[0][1]}:end_id={ends[1][1]}")


def refuse_sif(frame: Frame, first: pl.Series, second: pl.Series, third: pl.Series) -> None:
    if overlap(first, third) > overlap(first, second) == 0 and not second.str.contains(r"^\d+$").any():
        raise InputError(f"{frame.name}: it looks like SIF or triples, with a relation between the ends.", SIF_FIX)


def refuse_matrix(frame: Frame) -> None:
    width = len(frame.columns)
    size = min(width - 1, len(frame))
    if size < 2 or abs(width - len(frame)) > 1 or not all(map(is_plain, frame.columns)):
        return
    cells = np.array([names.text(frame, at).fill_null("").str.strip_chars().to_list() for at in range(width)]).T
    top = np.array(frame.headers) if frame.named else cells[0]
    side = cells[0 if frame.named else 1 :, 0]
    headed = len(side) == width - 1 and set(side) == set(top[1:]) and (width > 3 or not top[0].isdecimal())
    if headed or _is_square(cells[-width:]) or (frame.named and _is_square(cells[:, 1:])):
        raise InputError(
            f"{frame.name}: it looks like an adjacency matrix. Give a table with a row for each edge, "
            "or the matrix as Matrix Market (.mtx) or, in Python, as a SciPy sparse matrix."
        )


def _is_square(cells: np.ndarray) -> bool:
    if cells.shape[0] != cells.shape[1] or len(cells) < 3:
        return False
    text = pl.Series(cells.ravel()).replace("", "0").str.replace(",", ".", literal=True)
    values = text.cast(pl.Float64, strict=False).to_numpy().reshape(cells.shape)
    # Three weighted edges are square too, but no edge list has a zero at each place on its diagonal.
    like_one = not values.diagonal().any() or np.isin(values, (0, 1)).all() or (values == values.T).all()
    return bool(not np.isnan(values).any() and (like_one or len(cells) > 8))
