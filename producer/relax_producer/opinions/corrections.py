"""Reads the table of targets and corrections."""

from typing import NamedTuple

from relax_core.errors import InputError
from relax_core.ingest.frames import names as cells
from relax_core.ingest.frames.headers import Role
from relax_core.ingest.frames.layout import Layout
from relax_producer.files.tables.formats import read_table, table_if_it_fits

LABELS = ("entity", "aspect", "nil")


class Given(NamedTuple):
    """A row of --targets."""

    target: str
    label: str | None
    corrected: bool  # whether the table has a correction column


def read_targets(name: str, layout: Layout) -> dict[str, list[Given]]:
    wanted = [Role("product", needed=True), Role("target", needed=True, usual=["target"])]
    table = read_table(name, layout, [*wanted, Role("label"), Role("correction")])
    for column in wanted:
        if column.name not in table:
            table.lacks(column.name, "It needs the columns product and target, and may have label.")
    # In this command's own output, `label` holds guesses.
    role = "correction" if "correction" in table else "label" if "label" in table else None
    if role == "label" and "confidence" in map(str.lower, table.headers):
        table.lacks("correction", "Its labels are guesses: add that column, or remove 'confidence' if they are facts.")
    labels: list[str | None] = [None] * len(table)
    if role:
        found = cells.name_column(table, role, layout).str.to_lowercase()
        table.refuse(
            ~found.is_in(LABELS), table.at[role], "which is no label. Write entity, aspect or nil, or leave it empty."
        )
        labels = found.to_list()

    given: dict[str, dict[str, Given]] = {}
    rows = zip(*(cells.name_column(table, role.name, layout, needed=True) for role in wanted), labels, strict=True)
    for row, (product, target, label) in enumerate(rows):
        earlier = given.setdefault(product, {}).get(target)
        if earlier and label and earlier.label not in (None, label):
            raise InputError(f"{table.place(row)}: {target!r} is listed twice with different labels. Keep one.")
        given[product][target] = Given(target, label or (earlier.label if earlier else None), role == "correction")
    return {product: list(targets.values()) for product, targets in given.items()}


def corrections_in(name: str) -> set[tuple[str, str, str]]:
    """(product, target, correction) for each filled cell, if the file is an earlier output."""
    wanted = [Role(role, needed=True, usual=[role]) for role in ("product", "target", "correction")]
    if (table := table_if_it_fits(name, Layout(), wanted)) is None:
        return set()
    rows = zip(*(cells.name_column(table, role.name, Layout()) for role in wanted), strict=True)
    return {(product, target, label.lower()) for product, target, label in rows if label}
