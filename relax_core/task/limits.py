"""The largest input that is accepted. docs/reference/tasks.md lists the same figures."""

from collections.abc import Callable

from relax_core import resources
from relax_core.errors import InputError, TooLarge

BYTES = 2**30
NESTING = 32
META_BYTES = 2**16
CELL_LENGTH = 2**24  # bytes
NAME_LENGTH = 1000
ID_LENGTH = 10_000
LABEL_LENGTH = 1000
NODES = 10_000_000
EDGES = 50_000_000
LABELS = 1000
RELATIONS = 1000
COLUMNS = 10_000
CELLS = 200_000_000
COLUMN_CELLS = 500_000_000
SPARSE_CELLS = 20_000_000  # of a table that leaves out more than 99 cells in 100
SWEEPS = 100_000

_ROLES = 10  # Columns such as the id are not counted.
_ALWAYS_FITS = 2**28
# Measured on tables of short ids, from the file to the task.
CELL_BYTES, ROW_BYTES = 16, 60


def check(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {what} are more than the limit of {limit:,}. Split the task.")


def check_length(name: str, limit: int, what: str) -> None:
    if len(name) > limit:
        raise InputError(
            f"{what} ({name[:40]!r}...) has {len(name):,} characters, over the limit of {limit:,}. Shorten it."
        )


def check_shape(nodes: int, labels: int, relations: int = 0) -> None:
    """Call before making any array of nodes × labels."""
    check(nodes, NODES, "nodes")
    check(labels, LABELS, "labels")
    check(relations, RELATIONS, "relations")
    check(nodes * labels, CELLS, "nodes × labels")
    check(2 * relations * labels * labels, CELLS, "cells of relation tables")


def check_width(columns: int) -> None:
    if columns > COLUMNS + _ROLES:
        check(columns, COLUMNS, "columns")


def check_text(size: int) -> None:
    """For formats that store a repeated value once."""
    check(size, BYTES, "bytes of text (with each repeated value counted)")
    check_memory(2 * size)


def check_table(rows: int, columns: int, written: Callable[[], int] | None = None) -> None:
    """Call before making its columns. `written` counts the cells that the file spells out, if it may leave some out."""
    check(rows, EDGES, "rows")
    check_width(columns)
    cells, shape = rows * columns, f"({rows:,} rows × {columns:,} columns)"
    if written and cells > SPARSE_CELLS and cells > 100 * written():
        raise InputError(
            f"{cells:,} cells {shape}, nearly all empty, are more than the limit of {SPARSE_CELLS:,} for such a table. "
            "Remove stray cells, or put rare attributes in one column, as a list of tags."
        )
    check(cells, COLUMN_CELLS, f"cells {shape}")
    check_memory(CELL_BYTES * cells + ROW_BYTES * rows)


def fits(size: int) -> bool:
    return size <= _ALWAYS_FITS or size <= resources.room()


def check_memory(size: int) -> None:
    """Call before taking so many bytes. A library that runs out of memory ends the process, and a server with it."""
    if not fits(size):
        raise out_of_memory(f"at least {size / 1e9:.1f} GB of")


def out_of_memory(needed: str = "too much") -> TooLarge:
    return TooLarge(
        f"reading it takes {needed} memory, over this process's limit of {resources.room() / 1e9:.1f} GB for input. "
        "Split it, or use a larger machine."
    )
