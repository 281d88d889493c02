"""Reads products' reviews."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from relax_core.errors import InputError
from relax_core.ingest.frames import names as cells
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.headers import Role, is_header, plain
from relax_core.ingest.frames.layout import Layout
from relax_core.task.schema import checked_name
from relax_producer.files.access.decoding import decoded
from relax_producer.files.access.sources import JSON, TABLES, kind, shown
from relax_producer.files.tables.formats import read_bytes, read_table
from relax_producer.opinions.reading.json_reviews import json_table

_USUAL = ["text", "reviewtext", "reviewbody"]
# These may also hold an id or a verdict, so they need this share of the words of the longest column.
_LIKELY, _SHARE_OF_THE_LONGEST = [*_USUAL, "review", "body", "content", "comment", "comments", "feedback"], 0.2
# Failing those, the reviews are the column with so many words in a row, and so many times those of any other.
_FEWEST_WORDS, _TIMES_LONGER = 4, 2
_STARTS_AS_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*[{"])')


class Product(NamedTuple):
    name: str
    reviews: list[str]


def product_name(name: str) -> str:
    return checked_name(Path(name).name.split(".")[0], f"{name}: the name up to the first dot")


class ReviewColumns(NamedTuple):
    """As the user names them: headers of a table, or keys of JSON."""

    text: Sequence[str] = ()
    product: str | None = None


def read_products(
    names: Sequence[str], columns: ReviewColumns, layout: Layout, say: Callable[[str], None]
) -> list[Product]:
    """In the order in which they first come."""
    products: dict[str, Product] = {}
    for name in names:
        if not (reviews := _reviews(name, columns, layout, say)):
            raise InputError(f"{name}: there is no review in it.")
        if not columns.product and (product := product_name(name)) in products:
            raise InputError(f"{name}: another file is also the product {product!r}. Join them, or rename one.")
        for product, review in reviews:
            products.setdefault(product, Product(product, [])).reviews.append(review)
    return list(products.values())


def _reviews(name: str, columns: ReviewColumns, layout: Layout, say: Callable[[str], None]) -> list[tuple[str, str]]:
    """Each with its product."""
    if kind(name) in (".xls", ".docx", ".pdf"):
        raise InputError(
            f"{name}: reviews must be plain text, JSON or a table ({', '.join(TABLES)}). Save them as one."
        )
    data = read_bytes(name)
    if (table := _table(name, data, columns, layout)) is None:
        if columns.product:
            raise InputError(f"{name}: it is plain text, which has no columns.", "Leave out {product_column}.")
        return [(product_name(name), review) for review in _lines(name, data, layout)]
    chosen = [table.at[f"text {k}"] for k in range(len(columns.text))]
    if not chosen:
        chosen = [at := table.at["text"] if "text" in table else _column_of_reviews(table)]
        if plain(table.headers[at]) != "text":
            say(f"{shown(name)}: took the reviews from {table.headers[at]!r}.")
    texts = [cells.text(table, at) for at in dict.fromkeys(chosen)]
    filled = pl.select(pl.any_horizontal(text.str.contains(r"\S").fill_null(False) for text in texts)).to_series()
    if filled.any() and not filled.all():
        empty, header = (~filled).arg_true(), table.headers[chosen[0]]
        say(f"{table.place(empty[0])}: it has no review under {header!r}. Such rows are left out: {len(empty):,}.")
    if columns.product:
        products = cells.name_column(table, "product", layout)
        table.refuse(products.is_null() & filled, table.at["product"], "and a review needs its product.")
    else:
        products = pl.repeat(product_name(name), len(table), eager=True)
    return [
        (product, text) for product, *row in zip(products, *texts, strict=True) for text in row if text and text.strip()
    ]


def _table(name: str, data: bytes, columns: ReviewColumns, layout: Layout) -> Frame | None:
    """None for plain text."""

    def wanted(usual: Sequence[str]) -> list[Role]:
        texts = [Role(f"text {k}", given, True) for k, given in enumerate(columns.text)]
        product = [Role("product", columns.product, True)] if columns.product else []
        return [*(texts or [Role("text", None, not product, usual)]), *product]

    if kind(name) in JSON or (kind(name) not in TABLES and _STARTS_AS_JSON.match(data)):
        return json_table(name, data, layout, wanted(_USUAL))
    if kind(name) not in TABLES:
        first = re.split(r"[,;\t]", data.partition(b"\n")[0].decode(errors="replace"))
        if name != "-" or not (any(columns) or is_header(first, wanted(_LIKELY))):
            return None
    table = read_table(name, layout, wanted(_LIKELY), data, prose=True)
    if not table.named and not columns.text:
        # Under a header of an unusual name, the first row is too short to be a review.
        header = table.first_row()[_column_of_reviews(table)]
        if not 0 < len(header.split()) < _FEWEST_WORDS or header.endswith((".", "!")):
            table.lacks("text", "Name the column of reviews with {text_column}.")
        return read_table(name, layout, wanted([plain(header)]), data, prose=True)
    if "text" in table and plain(table.headers[table.at["text"]]) not in _USUAL:
        del table.at["text"]
    return table


def _column_of_reviews(table: Frame) -> int:
    counts = [cells.text(table, at).drop_nulls().str.count_matches(r"\S+") for at in range(len(table.headers))]
    words = [int(count.sum()) for count in counts]
    *others, most = sorted(words)
    # The outermost key first, since reply.text is not the review.
    keys = [(header.count("."), at, plain(header.rpartition(".")[2])) for at, header in enumerate(table.headers)]
    for _, _, at in sorted((depth, _LIKELY.index(key), at) for depth, at, key in keys if key in _LIKELY):
        if words[at] >= _SHARE_OF_THE_LONGEST * most and (words[at] == most or words[at] > 2 * len(counts[at])):
            return at
    is_short = most < _FEWEST_WORDS * max(len(counts[words.index(most)]), 1)
    if is_short or most < _TIMES_LONGER * max(others, default=0):
        table.lacks("text", "Name the column of reviews with {text_column}.")
    return words.index(most)


def _lines(name: str, data: bytes, layout: Layout) -> list[str]:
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
