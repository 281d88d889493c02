"""Made-up input of any size: a graph with columns, a log, a table of rows, reviews, and graphs in other formats."""

import json
import os
import runpy
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import scipy.io

from common import EXAMPLES, Planted

_LABELS, _DEGREE, _LOG_DAYS = 4, 5, 14
_EXPORTS = {
    "graph.graphml": nx.write_graphml,
    "graph.gexf": nx.write_gexf,
    "graph.gml": nx.write_gml,
    "graph.net": nx.write_pajek,
    "graph.edgelist": nx.write_edgelist,
    "graph.json": lambda graph, path: path.write_text(json.dumps(nx.node_link_data(graph, edges="links"))),
    "graph.mtx": lambda graph, path: scipy.io.mmwrite(path, nx.to_scipy_sparse_array(graph, sorted(graph, key=int))),
    "graph.xlsx": lambda graph, path: pl.DataFrame(list(graph.edges), ["from", "to"], orient="row").write_excel(path),
}


class Inputs:
    """`size` is the number of the graph's nodes, of the rows, and of the edges of the log and of each export."""

    def __init__(self, folder: Path, size: int, seed: int) -> None:
        self.folder, self.size, self.rng = folder, size, np.random.default_rng(seed)
        self._exported = Planted(size // _DEGREE, size, _LABELS, seed + 1)
        for name, table in (self._graph(seed) | self._log() | self._rows(seed) | self._reviews()).items():
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            table.write_parquet(path) if name.endswith(".parquet") else table.write_csv(path)

    def link_into(self, folder: Path, case: str) -> None:
        """Exports are slow to write, so each waits for a case that names it."""
        for name in (name for name in _EXPORTS if name in case and not (self.folder / name).exists()):
            ends = np.column_stack([self._exported.source, self._exported.target]) + 1
            graph = nx.Graph(ends.astype(str).tolist())
            _EXPORTS[name](graph, self.folder / name)
        shutil.copytree(self.folder, folder, copy_function=os.link)

    def _graph(self, seed: int) -> dict[str, pl.DataFrame]:
        planted, late = Planted(self.size, _DEGREE * self.size, _LABELS, seed), self.size // 100
        values = self.rng.normal(size=(self.size, 6)) + 0.7 * np.eye(_LABELS, 6)[planted.truth]
        team = "team" + pl.Series(self.rng.integers(12, size=self.size)).cast(pl.String)
        columns = pl.DataFrame(values.round(3)).with_columns(id=planted.ids, team=team)
        truth = pl.DataFrame({"id": planted.ids, "label": pl.Series(planted.labels)[planted.truth]})
        edges = pl.DataFrame({"source": planted.ids[planted.source], "target": planted.ids[planted.target]})
        numbered = pl.DataFrame({"label": self._exported.truth}).with_row_index("id", 1)
        late_ids = columns["id"][:late].implode()
        return {
            "edges.csv": edges,
            "edges.parquet": edges,
            "columns.csv": columns,
            "known.csv": truth[: self.size // 10],
            "pins.csv": truth[-late:],
            "late_edges.csv": edges.filter(pl.col("source").is_in(late_ids)).with_columns(
                source="new " + pl.col("source")
            ),
            "late_columns.csv": columns[:late].with_columns(id="new " + pl.col("id")),
            "numbered.csv": numbered[: len(numbered) // 10],
        }

    def _log(self) -> dict[str, pl.DataFrame]:
        """One account in twenty is a fraud, and pays more. Half of those are confirmed on some day."""
        accounts, start = self.size // 10, np.datetime64("2026-03-01", "ms")
        source, target = self.rng.integers(accounts, size=(2, self.size))
        time = start + np.sort(self.rng.integers(_LOG_DAYS * 86_400, size=self.size)).astype("timedelta64[s]")
        amount = self.rng.lognormal(3 + (source % 20 == 0)).round(2)
        confirmed = np.arange(0, accounts, 40)
        known_from = start + self.rng.integers(_LOG_DAYS, size=len(confirmed)).astype("timedelta64[D]")
        known_from[0] = start
        return {
            "log.csv": pl.DataFrame({"source": source, "target": target, "time": time, "amount": amount}),
            "cases.csv": pl.DataFrame({"id": confirmed, "label": "fraud", "known_from": known_from}),
        }

    def _rows(self, seed: int) -> dict[str, pl.DataFrame]:
        """The payments of 50 days, of the next ten, and of one more, each laid out as peer_rows.py reads them."""
        shop = runpy.run_path(str(EXAMPLES / "make_shop.py"))
        payments, cards = shop["shop"](seed, 61, self.size // 50, self.size // 30, self.size // 30)
        labels = payments.select("id", label="chargeback", known_from=pl.col("time") + shop["DELAY"])
        tables = {"past/tables/cards.parquet": cards}
        for name, days in {"past": (0, 50), "recent": (50, 60), "today": (60, 61)}.items():
            span: list[datetime] = [shop["START"] + timedelta(day) for day in days]
            rows = payments.filter(pl.col("time").is_between(*span, "left")).drop("chargeback")
            tables[f"{name}/rows.parquet"] = rows
            tables[f"{name}/labels.parquet"] = labels.filter(pl.col("known_from").is_between(*span, "left"))
        return tables

    def _reviews(self) -> dict[str, pl.DataFrame]:
        """One for each two hundred rows."""
        parts = ["lid", "handle", "cord", "spout", "filter", "light", "switch", "base", "price", "design", "manual"]
        words = ["great", "terrible", "too short", "sturdy", "not safe", "noisy", "fine", "hard to clean", "lovely"]
        pick = self.rng.choice
        texts = [
            f"I bought this kettle {self.rng.integers(2, 99)} days ago. The {pick(parts)} is {pick(words)}, "
            f"but the {pick(parts)} and the {pick(parts)} are {pick(words)}."
            for _ in range(self.size // 200)
        ]
        return {"reviews.csv": pl.DataFrame({"text": texts})}
