"""Reads products' reviews."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from relax_core.errors import InputError
from relax_core.model.input import names as cells
from relax_core.model.input.frame import Frame
from relax_core.model.input.headers import Role, plain
from relax_core.model.input.layout import Layout
from relax_core.model.schema import checked_name
from relax_producer.files.json_tasks import read_json
from relax_producer.files.sources import JSON, TABLES, decoded, kind, read_whole
from relax_producer.files.tables import read_table

_USUAL = ["text", "reviewtext", "reviewbody"]
# Failing those, the reviews are the column with so many words in a row, and so many times those of any other.
_FEWEST_WORDS, _TIMES_LONGER = 4, 2


class Product(NamedTuple):
    name: str
    reviews: list[str]


def product_name(name: str) -> str:
    return checked_name(Path(name).name.split(".")[0], f"{name}: the name up to the first dot")


class Columns(NamedTuple):
    """As the user names them: headers of a table, or keys of JSON."""

    text: str | None = None
    product: str | None = None


def read_products(names: Sequence[str], columns: Columns, layout: Layout, say: Callable[[str], None]) -> list[Product]:
    """In the order in which they first come."""
    products: dict[str, Product] = {}
    for name in names:
        if not (reviews := _reviews(name, columns, layout, say)):
            raise InputError(f"{name}: there is no review in it.")
        if not columns.product and (product := product_name(name)) in products:
            raise InputError(f"{name}: another file is also the product {product!r}. Join them, or rename one.")
        for product, review in reviews:
            products.setdefault(product, Product(product, [])).reviews.append(" ".join(review.split()))
    return list(products.values())


def _reviews(name: str, columns: Columns, layout: Layout, say: Callable[[str], None]) -> list[tuple[str, str]]:
    """Each with its product."""
    if kind(name) in (".xls", ".docx", ".pdf"):
        raise InputError(
            f"{name}: reviews must be plain text, JSON or a table ({', '.join(TABLES)}). Save them as one."
        )
    if kind(name) not in (*TABLES, *JSON):
        if columns.product:
            raise InputError(f"{name}: it is plain text, which has no columns.", "Leave out {product_column}.")
        return [(product_name(name), review) for review in _lines(name, layout)]
    wanted = [
        Role("text", columns.text, True, _USUAL),
        *[Role("product", columns.product, True)] * bool(columns.product),
    ]
    table = read_table(name, layout, wanted) if kind(name) in TABLES else _json_table(name, layout, wanted)
    at = table.at["text"] if "text" in table else _longest(table)
    if not columns.text and plain(table.headers[at]) != "text":
        say(f"{name}: took the reviews from {table.headers[at]!r}.")
    texts = cells.text(table, at)
    if not columns.product:
        return [(product_name(name), text) for text in texts if text and text.strip()]
    products = cells.name_column(table, "product", layout)
    table.refuse(products.is_null() & texts.is_not_null(), table.at["product"], "and a review needs its product.")
    return [(product, text) for product, text in zip(products, texts, strict=True) if text and text.strip()]


def _json_table(name: str, layout: Layout, wanted: Sequence[Role]) -> Frame:
    """A row for each object. A key inside another is named with a dot, as in review.body."""
    places, rows = [], []
    for place, value in read_json(name, layout.encoding):
        if isinstance(value, InputError):
            raise value
        if not isinstance(value, dict | str):
            raise InputError(f'{place}: a review must be an object, such as {{"text": "The lid leaks."}}.')
        places.append(place)
        rows.append(dict(_flattened(value)) if isinstance(value, dict) else {"text": _valid(value)})
    headers = list(dict.fromkeys(key for row in rows for key in row)) or ["text"]
    values = [pl.Series([row.get(key) for row in rows], dtype=pl.String) for key in headers]
    table = Frame(name, headers, values, places.__getitem__).with_roles(wanted, layout)
    for role in wanted:
        if role.given and role.name not in table:
            table.lacks(role.given)
    return table


def _flattened(value: dict[str, Any], start: str = "") -> Iterator[tuple[str, str]]:
    for key, inner in value.items():
        if isinstance(inner, dict):
            yield from _flattened(inner, f"{start}{key}.")
        elif isinstance(inner, str | int | float):
            yield _valid(start + key), _valid(getattr(inner, "text", str(inner)))


def _valid(text: str) -> str:
    """JSON can hold half an emoji, where a site has cut a review short."""
    return text.encode(errors="replace").decode()


def _longest(table: Frame) -> int:
    """The one column that holds sentences."""
    counts = [cells.text(table, at).drop_nulls().str.count_matches(r"\S+") for at in range(len(table.headers))]
    words = [int(count.sum()) for count in counts]
    *others, most = sorted(words)
    is_short = most < _FEWEST_WORDS * max(len(counts[words.index(most)]), 1)
    if is_short or most < _TIMES_LONGER * max(others, default=0) or not table.named:
        table.lacks("text", "Name the column of reviews with {text_column}.")
    return words.index(most)


def _lines(name: str, layout: Layout) -> list[str]:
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
    return reviews
