"""Says what role each table was given, and remarks on what may be a mistake."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import polars as pl

from relax_core.errors import Message
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.rows.roles import LINK, Table
from relax_core.ingest.values.reading import FrameReading, counted, listed
from relax_core.ingest.values.screening import Screened
from relax_core.task import arrays
from relax_core.task.arrays import NONE
from relax_core.task.row_tables import Link, RowData, RowTable
from relax_core.task.times import spelt_duration

_ONLY_LABELS = Message("only labels are read from this table")


def of_table(table: Table, read: RowTable, screened: Screened, rows: Table) -> FrameReading:
    found = FrameReading.of(table.frame, screened)
    roles = {role: header for role, header in found.roles.items() if not role.startswith(f"{LINK} ")}
    linked = [link for link in table.links if table.position(link) is not None]
    if linked:
        roles["links"] = " and ".join(name if name == kind else f"{name} (as {kind})" for name, kind in linked)
    return dataclasses.replace(
        found,
        roles=roles,
        purpose=_purpose(read, {link.kind for link in rows.links}) if read.name else "the rows to label",
    )


def of_labels(frame: Frame) -> FrameReading:
    unused = {frame.headers[at]: _ONLY_LABELS for at in frame.spare()}
    return dataclasses.replace(FrameReading.of(frame, Screened([], unused, [], [], [], [])), purpose="labels by id")


def timing(data: RowData) -> str:
    """A sentence on when labels count, or none."""
    if data.time is None:
        return "The rows have no time, so they are labelled as one graph."
    if data.delay is None:
        return ""
    after = f"{spelt_duration(data.delay)} after its row" if data.delay else "as soon as its row"
    otherwise = f" A row that has none by then is {data.otherwise}, unless it was blocked." if data.otherwise else ""
    return f"A label with no date counts {after}.{otherwise}"


def remarks(tables: Sequence[Table], read: Sequence[RowTable]) -> Iterator[Message]:
    """The first table is the rows."""
    for table, own in zip(tables, read, strict=True):
        name, others = table.frame.name, [link for each in read if each is not own for link in each.links]
        for link in own.links if own.name else ():
            if _matches_none(link, others):
                cause = f"{name}: no value of {link.values.name} is in another table, so it joins nothing."
                yield Message(cause, "Check that they are spelt alike.")
        dates = [column.name for column in own.columns.named if column.type == "date"]
        if own.name and own.time is None and read[0].time is not None and dates and not _described(own):
            yield Message(
                f"{name}: it has dates in {listed(dates)} but lacks the time column, so every row sees all of it.",
                "If those say when each line happened, rename that column to match {time_column}.",
            )


def _matches_none(link: Link, others: Sequence[Link]) -> bool:
    own, theirs = link.values.levels, [each.values.levels for each in others if each.kind == link.kind]
    assert own is not None
    found = [arrays.search(own, levels) for levels in theirs if levels is not None and len(levels)]
    return bool(len(own) and found) and all((each == NONE).all() for each in found)


def _described(table: RowTable) -> list[str]:
    """The kinds whose entities have one row each."""
    return [kind for kind, each in table.links if len(pl.Series(each.levels)) == np.count_nonzero(each.filled()) > 0]


def _purpose(table: RowTable, near: Collection[str]) -> str:
    """`near` are the kinds that the rows themselves have."""
    kinds, rows = " and ".join(dict.fromkeys(link.kind for link in table.links)), counted(table.count, "row")
    if table.time is not None:
        return f"a history of each {kinds}, in {rows}"
    if described := _described(table):
        return f"a description of each {max(described, key=near.__contains__)}, in {rows}"
    return f"the children of each {kinds}, in {rows} with no time"
