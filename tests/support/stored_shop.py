"""A made-up shop whose first weeks a knowledge base has learned, and ways to send it the rest."""

import io
import tempfile
from contextlib import closing
from functools import cache

import numpy as np
import polars as pl

from relax_core.knowledge.rows.reading import schema_of
from relax_core.knowledge.stored.snapshot import read
from relax_core.knowledge.writing import archive
from relax_core.migration import first_format
from relax_core.opening import open_store
from relax_core.run import run
from relax_core.settings import Settings
from relax_producer import read_tasks
from shops import day, made_shop

KB, CUT, TIME = "shop", day(40), pl.col("time")
ROLES = {"rows": True, "link": ["card", "terminal"], "time_column": "time", "delay": "3d", "otherwise": "no"}


@cache
def shop():
    """Payments, with tied times; reports of their frauds, before the delay is over and after; logins; and cards."""
    payments, cards = made_shop(0, days=60, payments_a_day=30)
    payments, random = payments.with_columns(TIME.dt.truncate("4h"), pl.col("id").cast(str)), np.random.default_rng(0)
    frauds = payments.filter(chargeback="yes")
    waits = pl.duration(hours=pl.Series(4 * random.integers(0, 24, len(frauds))))
    reports = frauds.select("id", label="chargeback", known_from=TIME + waits)
    logins = payments.sample(300, seed=0).select(TIME - pl.duration(hours=4), "card", tries=random.integers(1, 9, 300))
    return (
        payments.drop("chargeback"),
        reports,
        logins.unique(["time", "card"], keep="first").sort("time", "card"),
        cards,
    )


def between(start, end):
    """The keywords of `sent` for all that happened then."""
    payments, reports, logins, _ = shop()
    within = TIME.is_between(start, end, "left")
    labels = reports.filter(pl.col("known_from").is_between(start, end, "left"))
    return {"rows": payments.filter(within), "labels": labels, "tables": {"logins": logins.filter(within)}}


def task_of(store, rows=None, labels=None, tables=None, kb=KB, **keywords):
    """Read as the knowledge base's first task was, if it has had one."""
    schema = None if "link" in keywords else read(store, kb, schema_of)
    roles = {"schema": schema} if schema else ROLES
    rows = shop()[0].clear() if rows is None else rows
    nodes = {"nodes": labels} if labels is not None and len(labels) else {}
    tables = {name: table for name, table in (tables or {}).items() if len(table)}
    [task] = read_tasks(rows, **nodes, tables=tables, kb=kb, **roles | keywords)
    return task


def sent(store, rows=None, labels=None, tables=None, *, replace=False, score=True, **keywords):
    return run(task_of(store, rows, labels, tables, score=score, **keywords), store, replace=replace)


@cache
def _export():
    with tempfile.TemporaryDirectory() as folder, closing(open_store(Settings.load(store=f"{folder}/s.db"))) as store:
        past = between(day(-1), CUT)
        sent(store, **past | {"tables": past["tables"] | {"cards": shop()[3]}}, id="past", score=False)
        archive.export(store, KB, stream := io.BytesIO())
    return stream.getvalue()


def learned(store, kb=KB):
    """The model is fitted once for all the tests."""
    archive.restore(store, io.BytesIO(_export()), kb, first_format.export)
