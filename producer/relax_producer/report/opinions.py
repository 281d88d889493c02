"""The report on a table that `relax opinions` wrote."""

from collections.abc import Sequence
from contextlib import suppress

import plotly.graph_objects as go
import polars as pl

from relax_core.errors import InputError
from relax_core.model.input import names, numbers
from relax_core.model.input.frame import Frame
from relax_core.model.input.headers import Role
from relax_core.model.input.layout import Layout
from relax_producer.files.sources import TABLES, kind
from relax_producer.files.tables import read_table
from relax_producer.report import charts
from relax_producer.report.page import render

_NEEDED = ("product", "target", "label", "mentions", "positive", "negative")
_SHOWN = 12


def opinion_tables(files: Sequence[str], layout: Layout) -> list[Frame]:
    """The files as tables of opinions, or nothing if they are something else."""
    wanted = [Role(role, needed=role in _NEEDED, usual=[role]) for role in (*_NEEDED, "correction", "example")]
    if not all(kind(name) in TABLES for name in files):
        return []
    with suppress(InputError):
        tables = [read_table(name, layout, wanted) for name in files]
        return tables if all(role in table for table in tables for role in _NEEDED) else []
    return []


def opinions_page(tables: Sequence[Frame]) -> str:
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


def _rows(table: Frame) -> pl.DataFrame:
    empty = pl.Series([None] * len(table), dtype=pl.String)
    correction, example = (
        names.text(table, table.at[role]) if role in table else empty for role in ("correction", "example")
    )
    return pl.DataFrame(
        {
            **{role: names.name_column(table, role, Layout(), needed=True) for role in ("product", "target")},
            "label": correction.fill_null(names.text(table, table.at["label"])).str.to_lowercase(),
            **{
                role: numbers.amounts(table, table.at[role], Layout(), 0).astype(int)
                for role in ("mentions", "positive", "negative")
            },
            "example": example.fill_null(""),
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
