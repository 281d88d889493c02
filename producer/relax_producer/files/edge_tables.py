"""Edges from an edge table, or from pairs of columns in a log."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.model.arrays import Array
from relax_core.model.assemble import Categories
from relax_producer.files.columns import Column
from relax_producer.files.interning import categories
from relax_producer.files.layout import Layout
from relax_producer.files.tables import Table

_NAME_THEM = "Name the columns with --source-column and --target-column, by header or by number"
_A_TIMESTAMP = 5e8


@dataclass
class EdgeTable:
    table: Table
    source: pl.Series
    target: pl.Series
    weight: Array | None
    relation: Categories | None
    task: pl.Series | None


def link_ends(layout: Layout) -> list[tuple[tuple[str, str], tuple[str, str]]]:
    """(column, kind of node) for both ends of each --link."""
    links = []
    for link in dict.fromkeys(layout.link):
        ends = [end.partition("=") for end in link.split(":")]
        if len(ends) != 2 or not all(column.strip() for column, _, _ in ends):
            raise InputError(f"--link {link} must name two columns, as in account:merchant.")
        one, other = ((column.strip(), kind.strip() or column.strip()) for column, _, kind in ends)
        links.append((one, other))
    if links and (layout.source_column or layout.target_column or layout.relation_column):
        raise InputError("--link names an edge's columns and its relation, so leave the other flags for them out.")
    return links


def read_edges(name: str, layout: Layout, say: Callable[[str], None]) -> EdgeTable:
    links = link_ends(layout)
    ends = [Column(f"link {column}", column, True) for link in links for column, _ in link] or [
        Column("source", layout.source_column, True),
        Column("target", layout.target_column, True),
    ]
    extras = [Column("weight", layout.weight_column), Column("relation", layout.relation_column)]
    table = Table(name, layout, [*ends, *extras, *([Column("task", layout.task_column)] if layout.task_column else [])])
    if not links and not {"source", "target"} <= table.at.keys():
        _by_position(table)
    if not links and table.at["source"] == table.at["target"]:
        raise InputError(f"{table.name}: the source and the target are the same column. {_NAME_THEM}.")
    if table.named and "weight" not in table:
        _mention_numbers(table, say)

    weight = table.numbers(table.at["weight"], 1) if "weight" in table else None
    task = table.names("task", needed=True).str.strip_suffix(" 00:00:00") if "task" in table else None
    if not links:
        relation = categories(table.names("relation")) if "relation" in table else None
        return EdgeTable(table, table.text("source", True), table.text("target", True), weight, relation, task)

    pairs = [[f"{kind}:" + table.names(f"link {column}") for column, kind in link] for link in links]
    rows = [np.flatnonzero((one.is_not_null() & other.is_not_null()).to_numpy()) for one, other in pairs]
    source, target = (
        pl.concat([pair[end].gather(row) for pair, row in zip(pairs, rows, strict=True)]) for end in (0, 1)
    )
    names = [f"{one[0]}:{other[0]}" for one, other in links]
    relation, row = Categories(names, np.repeat(np.arange(len(rows)), [len(row) for row in rows])), np.concatenate(rows)
    return EdgeTable(
        table,
        source,
        target,
        None if weight is None else weight[row],
        relation,
        None if task is None else task.gather(row),
    )


def _by_position(table: Table) -> None:
    """With no header: source, target, and perhaps a weight."""
    spare = [at for at in range(table.width) if at not in table.at.values()]
    if table.named or "source" in table or "target" in table or not 2 <= len(spare) <= 3:
        table.lacks("target" if "source" in table else "source", _NAME_THEM)
    table.at |= {"source": spare[0], "target": spare[1]}
    if len(spare) == 3 and "weight" not in table:
        if not any(character.isdigit() for character in table.first_row()[spare[2]]):
            table.lacks("source", _NAME_THEM)
        if table.numbers(spare[2], 1).min() > _A_TIMESTAMP:
            raise InputError(f"{table.name}: column {spare[2] + 1} may hold times or weights. {_NAME_THEM}.")
        table.at["weight"] = spare[2]


def _mention_numbers(table: Table, say: Callable[[str], None]) -> None:
    for at, header in enumerate(table.headers[: table.width]):
        if header.casefold() in ("amount", "count", "value", "strength", "score", "w") and at not in table.at.values():
            say(f"{table.name}: every edge weighs 1. To use the column {header!r}, pass --weight-column {header}.")
