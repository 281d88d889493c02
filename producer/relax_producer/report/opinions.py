"""The report on a table that `relax opinions` wrote."""

from collections.abc import Sequence
from contextlib import suppress

import plotly.graph_objects as go
import polars as pl

from relax_core.errors import InputError
from relax_producer.files.columns import Column
from relax_producer.files.formulas import unescaped
from relax_producer.files.layout import Layout
from relax_producer.files.sources import TABLES, kind
from relax_producer.files.tables import Table
from relax_producer.report import charts
from relax_producer.report.page import render

_NEEDED = ("product", "target", "label", "mentions", "positive", "negative")
_SHOWN = 12


def opinion_tables(names: Sequence[str], layout: Layout) -> list[Table]:
    """The files as tables of opinions, or nothing if they are something else."""
    wanted = [Column(role, needed=role in _NEEDED, usual=[role]) for role in (*_NEEDED, "correction", "example")]
    if not all(kind(name) in TABLES for name in names):
        return []
    with suppress(InputError):
        tables = [Table(name, layout, wanted) for name in names]
        return tables if all(role in table for table in tables for role in _NEEDED) else []
    return []


def opinions_page(tables: Sequence[Table]) -> str:
    products = []
    for (name,), rows in pl.concat(map(_rows, tables)).group_by("product", maintain_order=True):
        opinions = pl.col("positive") + pl.col("negative")
        aspects = (
            rows.filter(opinions > 0, label="aspect").sort(opinions, descending=True, maintain_order=True).head(_SHOWN)
        )
        entities = rows.filter(label="entity").sort("mentions", descending=True, maintain_order=True)["target"].head(8)
        products.append(
            {"name": name, "entities": entities, "aspects": aspects.to_dicts(), "chart": _chart(aspects.reverse())}
        )
    return render("opinions.html", products=products)


def _rows(table: Table) -> pl.DataFrame:
    empty = pl.Series([None] * len(table), dtype=pl.String)
    correction, example = (table.text(role) if role in table else empty for role in ("correction", "example"))
    return pl.DataFrame(
        {
            **{role: table.names(role, needed=True) for role in ("product", "target")},
            "label": correction.fill_null(table.text("label")).str.to_lowercase(),
            **{role: table.numbers(table.at[role], 0).astype(int) for role in ("mentions", "positive", "negative")},
            "example": unescaped(example).fill_null(""),
        }
    )


def _chart(aspects: pl.DataFrame) -> go.Figure:
    bars = [
        go.Bar(
            x=[sign * n for n in aspects[column]],
            text=aspects[column].to_list(),
            name=name,
            orientation="h",
            marker_color=colour,
            hoverinfo="text",
        )
        for column, sign, name, colour in (
            ("negative", -1, "complaints", "#d1603d"),
            ("positive", 1, "praise", "#2b6cb0"),
        )
    ]
    axes = {"xaxis_showticklabels": False, "yaxis": charts.named_axis(aspects["target"].to_list(), _SHOWN)}
    return charts.figure(
        bars, 80 + 30 * len(aspects), barmode="relative", legend={"orientation": "h", "y": 1.1}, **axes
    )
