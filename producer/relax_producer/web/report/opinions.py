"""The report on a table that `relax opinions` wrote."""

from collections.abc import Sequence

import polars as pl

from relax_core.ingest.frames import names
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.headers import Role
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.values import numbers
from relax_producer.files.access.sources import TABLES, kind
from relax_producer.files.tables.formats import table_if_it_fits
from relax_producer.opinions.sentences import SENTENCES
from relax_producer.web.report.files import offline

_NEEDED = ("product", "target", "label", "mentions", "positive", "negative")
_OPTIONAL = ("correction", "example", "positive_example", "negative_example", *SENTENCES)
_SHOWN = 12


def opinion_tables(files: Sequence[str], layout: Layout) -> list[Frame]:
    """The files as tables of opinions, or nothing if they are something else."""
    wanted = [Role(role, needed=role in _NEEDED, usual=[role]) for role in (*_NEEDED, *_OPTIONAL)]
    if not all(kind(name) in TABLES for name in files):
        return []
    tables = [table for name in files if (table := table_if_it_fits(name, layout, wanted)) is not None]
    return tables if len(tables) == len(files) else []


def opinions_page(tables: Sequence[Frame]) -> str:
    products = []
    for (name,), rows in pl.concat(map(_rows, tables)).group_by("product", maintain_order=True):
        listed = rows.filter(pl.col("label").is_in(["aspect", "entity"]))
        listed = listed.sort("label", "negative", "mentions", descending=[False, True, True], maintain_order=True)
        aspects = listed.filter(label="aspect")
        entities = rows.filter(label="entity").sort("mentions", descending=True, maintain_order=True)["target"].head(8)
        most = max([1, *aspects["positive"], *aspects["negative"]])
        products.append(
            {"name": name, "entities": entities, "aspects": len(aspects), "rows": listed.to_dicts(), "most": most}
        )
    return offline("opinions", products=products, shown=_SHOWN)


def _rows(table: Frame) -> pl.DataFrame:
    empty = pl.Series([None] * len(table), dtype=pl.String)
    given = {role: names.text(table, table.at[role]) if role in table else empty for role in _OPTIONAL}
    rows = pl.DataFrame(
        {
            **{role: names.name_column(table, role, Layout(), needed=True) for role in ("product", "target")},
            "label": given["correction"].fill_null(names.text(table, table.at["label"])).str.to_lowercase(),
            **{
                role: numbers.amounts(table, table.at[role], Layout(), 0).astype(int)
                for role in ("mentions", "positive", "negative")
            },
            **given,
        }
    )
    # A table of 0.1.0 has only `example`, which is of the side that prevails, and of praise at a tie.
    praised = pl.col("positive") >= pl.col("negative")
    return rows.with_columns(
        pl.col("positive_example").fill_null(pl.when(praised).then("example")),
        pl.col("negative_example").fill_null(pl.when(~praised).then("example")),
        pl.col(SENTENCES).str.extract_all(r"[^\r\n]+"),
    )
