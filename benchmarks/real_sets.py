"""Real data sets that you supply, and how a method scores on them. docs/accuracy.md names the ones used.

A set of graphs is a folder with tasks.jsonl.gz, and truth.csv.gz with the columns task, node and label.
A set of tables is one with edges.parquet, nodes.parquet and truth.parquet. That has id and label, and then a
column for each split, which says of each node whether it is "known" or "scored". A baselines.csv beside the
folders may give a set's `metric`: accuracy (the default), auroc or ap.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, roc_auc_score

from relax_core.run import run
from relax_core.stores.sqlite import SqliteStore
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.task import TaskArrays
from relax_producer import read_tasks


class RealSet(NamedTuple):
    name: str
    metric: str
    tasks: list[tuple[TaskArrays, Array]]  # each with the right label of each node that is scored, or NONE

    @classmethod
    def read(cls, folder: Path) -> "RealSet":
        tasks = _tables(folder) if (folder / "truth.parquet").exists() else _graphs(folder)
        return cls(folder.name, metric_of(folder), [(task, _right(task, truth)) for task, truth in tasks])

    def score(self, **options: object) -> tuple[float, float | None]:
        """The figure, in percent; and the calibration error of `confidence`, if there is one."""
        store, figures, hits, confidence = SqliteStore(None), [], [], []
        for task, right in self.tasks:
            result = run(task.changed(options=task.header.options.model_copy(update=options)), store)
            p = result.probabilities[scored := right != NONE][:, arrays.positions(task.labels, result.labels)]
            hits.append(p.argmax(axis=1) == right[scored])
            confidence.append(np.where((result.label[scored] != NONE) & result.calibrated, p.max(axis=1), np.nan))
            if self.metric != "accuracy":
                figures.append(figure_of(self.metric, p, right[scored]))
        hit, said = np.concatenate(hits), np.concatenate(confidence)
        rated = ~np.isnan(said)
        excess = np.bincount(np.minimum(10 * said[rated], 9).astype(int), said[rated] - hit[rated])
        return np.mean(figures or 100 * hit), 100 * abs(excess).sum() / rated.sum() if rated.any() else None


def metric_of(folder: Path) -> str:
    listed = folder.with_name("baselines.csv")
    rows = pl.read_csv(listed).filter(set=folder.name).to_dicts() if listed.exists() else []
    return str(next(iter(rows), {}).get("metric", "accuracy"))


def figure_of(metric: str, probabilities: Array, right: Array) -> float:
    """In percent. AUROC and average precision are those of the rarest label."""
    if metric == "accuracy":
        return float(100 * np.mean(probabilities.argmax(axis=1) == right))
    rare, measure = np.bincount(right).argmin(), average_precision_score if metric == "ap" else roc_auc_score
    return float(100 * measure(right == rare, probabilities[:, rare]))


def _graphs(folder: Path) -> Iterator[tuple[TaskArrays, pl.DataFrame]]:
    truth = pl.read_csv(folder / "truth.csv.gz", infer_schema=False)
    for task in read_tasks(folder / "tasks.jsonl.gz"):
        yield task, truth.filter(task=task.id).select("node", "label")


def _tables(folder: Path) -> Iterator[tuple[TaskArrays, pl.DataFrame]]:
    truth, nodes = (pl.read_parquet(folder / f"{name}.parquet") for name in ("truth", "nodes"))
    for split in truth.columns[2:]:
        known, scored = (truth.filter(pl.col(split) == part).select("id", "label") for part in ("known", "scored"))
        [task] = read_tasks(folder / "edges.parquet", nodes=nodes.join(known, on="id", how="left"))
        yield task, scored.select(pl.col("id").cast(pl.String).alias("node"), "label")


def _right(task: TaskArrays, truth: pl.DataFrame) -> Array:
    right = np.full(len(task.ids), NONE)
    right[arrays.locate(truth["node"], task.ids)] = arrays.positions(truth["label"].to_list(), task.labels)
    return right
