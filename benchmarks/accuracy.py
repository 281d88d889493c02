"""Accuracy, calibration and ranking on data sets that you supply. docs/accuracy.md names the ones used.

    python benchmarks/accuracy.py FOLDER...          accuracy and calibration error of both methods
    python benchmarks/accuracy.py --rank FOLDER...   average precision from one label, beside PageRank

Each folder holds tasks.jsonl.gz, and truth.csv.gz with the columns task, node and label.
"""

import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp
from sknetwork.ranking import PageRank

from relax_core.evaluate import average_precision
from relax_core.model import arrays
from relax_core.model.arrays import NONE, Array
from relax_core.model.task import TaskArrays
from relax_core.run import run
from relax_core.stores.sqlite import SqliteStore
from relax_producer import read_tasks


def tasks(folder: Path, **options: object) -> Iterator[tuple[TaskArrays, Array]]:
    """Each task, and the right label of each node that is scored, or NONE."""
    truth = pl.read_csv(folder / "truth.csv.gz", infer_schema=False)
    for task in read_tasks(folder / "tasks.jsonl.gz", options=options):
        rows, right = truth.filter(task=task.id), np.full(len(task.ids), NONE)
        right[arrays.locate(rows["node"], task.ids)] = arrays.positions(rows["label"].to_list(), task.labels)
        yield task, right


def accuracy(folder: Path, method: str) -> str:
    store, hits, confidence = SqliteStore(None), [], []
    for task, right in tasks(folder, method=method):
        result, scored = run(task, store), right != NONE
        p = result.probabilities[scored]
        hits.append(arrays.positions(result.labels, task.labels)[p.argmax(axis=1)] == right[scored])
        confidence.append(np.where((result.label[scored] != NONE) & result.calibrated, p.max(axis=1), np.nan))
    hit, said = np.concatenate(hits), np.concatenate(confidence)
    rated = ~np.isnan(said)
    excess = np.bincount(np.minimum(10 * said[rated], 9).astype(int), said[rated] - hit[rated])
    return f"{method} {100 * hit.mean():.1f}" + (
        f" (calibration error {100 * abs(excess).sum() / rated.sum():.1f})" if rated.any() else ""
    )


def ranking(folder: Path) -> str:
    found = []
    for task, right in tasks(folder):
        edges, truth = task.edges, np.maximum(right, task.known)
        graph = sp.csr_matrix((edges.weight, (edges.source, edges.target)), (len(task.ids),) * 2)
        for label in np.unique(task.known[task.known != NONE]):
            seeds, name = task.known == label, task.labels[label]
            alone = dataclasses.replace(task, known=np.where(seeds, label, np.int16(NONE)))
            result = run(
                alone.changed(options=task.header.options.model_copy(update={"rank": name})), SqliteStore(None)
            )
            scores = (
                result.probabilities[:, result.labels.index(name)],
                PageRank().fit_predict(graph + graph.T, 1.0 * seeds),
            )
            if (wanted := truth[~seeds] == label).any():
                found.append([average_precision(score[~seeds], wanted) for score in scores])
    return "--rank {:.3f}; personalised PageRank {:.3f}".format(*np.mean(found, axis=0))


if __name__ == "__main__":
    for folder in (Path(name) for name in sys.argv[1:] if name != "--rank"):
        figures = (
            [ranking(folder)] if "--rank" in sys.argv else [accuracy(folder, method) for method in ("auto", "classic")]
        )
        print(f"{folder.name:24}", "; ".join(figures), flush=True)
