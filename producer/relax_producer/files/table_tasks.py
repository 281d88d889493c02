"""A task from an edge table and a node table."""

import numpy as np
import polars as pl

from relax_core import limits
from relax_core.arrays import NONE, Array
from relax_core.assemble import Categories, EdgeRows, NodeRows, assemble
from relax_core.errors import InputError
from relax_core.schema import Header
from relax_core.task import TaskArrays
from relax_producer.files.sources import read_whole


def read_tables(edge_file: str, node_file: str | None, header: Header) -> TaskArrays:
    edges = _read(edge_file, ("source", "target"))
    nodes = _read(node_file, ("id",)) if node_file else pl.DataFrame(schema={"id": pl.String})
    ids = pl.concat([nodes["id"], edges["source"], edges["target"]]).unique(maintain_order=True)

    def place(column: pl.Series) -> Array:
        return column.cast(pl.Enum(ids)).to_physical().to_numpy().astype(np.int32)

    priors = {c[2:]: _numbers(node_file, nodes[c], np.nan) for c in nodes.columns if c.startswith("p_")}
    weight = _numbers(edge_file, edges["weight"], 1) if "weight" in edges else None
    node_rows = NodeRows(place(nodes["id"]), _categories(nodes, "label"), priors)
    edge_rows = EdgeRows(place(edges["source"]), place(edges["target"]), weight, _categories(edges, "relation"))
    try:
        return assemble(header, ids, node_rows, edge_rows)
    except InputError as error:
        raise InputError(f"{edge_file}: {error}") from error


def read_pins(name: str, labelled: bool) -> dict[str, str]:
    table = _read(name, ("id", "label") if labelled else ("id",))
    return dict(table.select("id", "label" if labelled else pl.lit("")).iter_rows())


def _read(name: str, needed: tuple[str, ...]) -> pl.DataFrame:
    try:
        table = pl.read_csv(read_whole(name, limits.EDGES), infer_schema=False)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{name}: not a CSV table ({str(error).splitlines()[0]}).") from error
    for column in needed:
        if column not in table:
            raise InputError(f"{name}: there is no column {column!r}. Name the columns in the first line.")
        if table[column].has_nulls():
            raise InputError(f"{name}, line {table[column].is_null().arg_true()[0] + 2}: {column} is empty.")
    return table


def _numbers(name: str | None, column: pl.Series, empty: float) -> Array:
    numbers = column.cast(pl.Float64, strict=False)
    for row in (numbers.is_null() & column.is_not_null()).arg_true():
        raise InputError(f"{name}, line {row + 2}: {column.name} is {column[row]!r}, which is not a number.")
    return numbers.fill_null(empty).to_numpy()


def _categories(table: pl.DataFrame, column: str) -> Categories | None:
    if column not in table:
        return None
    names = table[column].drop_nulls().unique().sort()
    codes = table[column].cast(pl.Enum(names)).to_physical().cast(pl.Int32).fill_null(NONE)
    return Categories(names.to_list(), codes.to_numpy())
