"""Reads products' reviews, and the table of targets and corrections."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from relax_core.errors import InputError
from relax_core.model.input import names as cells
from relax_core.model.input.headers import Role
from relax_core.model.input.layout import Layout
from relax_core.model.schema import checked_name
from relax_producer.files.sources import TABLES, decoded, kind, read_whole
from relax_producer.files.tables import read_table

LABELS = ("entity", "aspect", "nil")


class Product(NamedTuple):
    name: str
    reviews: list[str]


class Given(NamedTuple):
    """A row of --targets."""

    target: str
    label: str | None
    corrected: bool  # whether the table has a correction column


def product_name(name: str) -> str:
    return checked_name(Path(name).name.split(".")[0], f"{name}: the name up to the first dot")


def read_products(names: Sequence[str], text_column: str | None, layout: Layout) -> list[Product]:
    products: dict[str, Product] = {}
    for name in names:
        product = product_name(name)
        if product in products:
            raise InputError(f"{name}: another file is also the product {product!r}. Join them, or rename one.")
        if not (reviews := _reviews(name, text_column, layout)):
            raise InputError(f"{name}: there is no review in it.")
        products[product] = Product(product, reviews)
    return list(products.values())


def _reviews(name: str, text_column: str | None, layout: Layout) -> list[str]:
    if kind(name) in TABLES:
        table = read_table(name, layout, [Role("text", text_column, True, ["text", "reviewtext"])])
        if "text" not in table:
            table.lacks("text", "Name the column of reviews with {text_column}.")
        return [" ".join(text.split()) for text in cells.text(table, table.at["text"]).drop_nulls() if text.strip()]
    if kind(name) in (".json", ".jsonl", ".xls", ".docx", ".pdf"):
        raise InputError(f"{name}: reviews must be plain text, or a table ({', '.join(TABLES)}). Save them as one.")
    data = read_whole(name)
    try:
        lines = decoded(data, layout.encoding).splitlines()
    except InputError as error:
        raise error.at(name) from None
    # A line that starts in lower case, after one with no full stop, goes on with a wrapped sentence.
    reviews: list[str] = []
    for before, line in zip(["", *lines], lines, strict=False):
        if line.strip() and len(before) > 50 and line.lstrip()[0].islower() and before.rstrip()[-1:] not in ".!?":
            reviews[-1] += " " + line
        elif line.strip():
            reviews.append(line)
    return [" ".join(review.split()) for review in reviews]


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
