"""The largest input that is accepted. docs/tasks.md lists the same figures."""

from relax_core.errors import InputError

BYTES = 2**30
NESTING = 32
META_BYTES = 2**16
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
SWEEPS = 100_000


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
