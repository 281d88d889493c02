"""The accuracy of other methods, none of them tuned, on the sets that accuracy.py measures.

    python benchmarks/peers.py FOLDER...    (see real_sets.py)

Where tasks share a knowledge base, each peer is given all the edges and known labels so far.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp
from lightgbm import LGBMClassifier
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize, quantile_transform
from sknetwork.classification import DiffusionClassifier

from real_sets import RealSet, figure_of
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.task import TaskArrays

STEPS, ALPHA, WORD_COMPONENTS = 50, 0.8, 64


def adjacency(source: Array, target: Array, weight: Array, size: int) -> sp.csr_matrix:
    graph = sp.csr_matrix((weight.astype(float), (source, target)), (size, size))
    return graph + graph.T


def spread(graph: sp.csr_matrix, start: Array) -> Array:
    """Label spreading (Zhou et al. 2004)."""
    scale = sp.diags(np.maximum(graph.sum(axis=1).A1, 1e-12) ** -0.5)
    step, found = ALPHA * scale @ graph @ scale, start
    for _ in range(STEPS):
        found = step @ found + (1 - ALPHA) * start
    return found


def correct_and_smooth(graph: sp.csr_matrix, prior: Array, seeds: Array) -> Array:
    """With the automatic scale of Huang et al. 2021. `seeds` has a 1 for each known label."""
    known = seeds.any(axis=1, keepdims=True)
    errors = np.where(known, seeds - prior, 0)
    correction = normalize(spread(graph, errors), "l1") * abs(errors).sum() / max(known.sum(), 1)
    return normalize(spread(graph, np.where(known, seeds, prior + correction)).clip(1e-12), "l1")


def seeds_of(known: Array, labels: int) -> Array:
    return (known[:, None] == np.arange(labels)).astype(float)


def encoded(nodes: pl.DataFrame) -> tuple[sp.csr_matrix, Array]:
    """The columns as numbers: with each word for a regression, and with the words' main components for trees."""
    wide, narrow = [], []
    for column in nodes.drop("id"):
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            values = column.cast(pl.Float64).fill_null(strategy="mean").to_frame().to_numpy()
            block = reduced = quantile_transform(values, output_distribution="normal", random_state=0).clip(-3, 3)
        elif column.str.contains(" ").mean() > 0.5:
            block = TfidfVectorizer().fit_transform(column.fill_null(""))
            reduced = TruncatedSVD(WORD_COMPONENTS, random_state=0).fit_transform(block)
        else:
            block = reduced = column.to_dummies().to_numpy().astype(float)
        wide.append(sp.csr_matrix(block))
        narrow.append(reduced)
    return sp.hstack(wide, "csr"), np.hstack(narrow)


def with_neighbours(graph: sp.csr_matrix, own: Array) -> Array:
    """The columns, and their means one and two steps away."""
    mean = normalize(graph, "l1")
    return np.hstack([own, near := mean @ own, mean @ near])


def columns_of(folder: Path, task: TaskArrays) -> pl.DataFrame:
    """In the task's order."""
    nodes = pl.read_parquet(folder / "nodes.parquet").cast({"id": pl.String})
    return task.ids.to_frame("id").join(nodes, on="id", how="left", maintain_order="left")


def graph_of(task: TaskArrays) -> sp.csr_matrix:
    return adjacency(task.edges.source, task.edges.target, task.edges.weight, len(task.ids))


def with_columns(folder: Path, real: RealSet) -> Iterator[dict[str, Array]]:
    """The splits of a set share their nodes and edges."""
    graph, (wide, narrow) = graph_of(real.tasks[0][0]), encoded(columns_of(folder, real.tasks[0][0]))
    inputs = with_neighbours(graph, narrow)
    for task, _ in real.tasks:
        known = task.known != NONE
        linear = LogisticRegression(C=10, max_iter=1000).fit(wide[known], task.known[known]).predict_proba(wide)
        yield {
            "columns alone": linear,
            "LightGBM": LGBMClassifier(verbose=-1, n_jobs=1)
            .fit(inputs[known], task.known[known])
            .predict_proba(inputs),
            "Correct and Smooth": correct_and_smooth(graph, linear, seeds_of(task.known, len(task.labels))),
        }


def without_columns(_: Path, real: RealSet) -> Iterator[dict[str, Array]]:
    ids = pl.concat([task.ids for task, _ in real.tasks]).unique(maintain_order=True)
    remembered: dict[str | None, tuple[sp.csr_matrix, Array]] = {}
    for task, _ in real.tasks:
        at, edges, labels = arrays.locate(task.ids, ids), task.edges, len(task.labels)
        graph, known = remembered.get(task.kb, (0, np.full(len(ids), NONE)))
        graph = graph + adjacency(at[edges.source], at[edges.target], edges.weight, len(ids))
        known[at] = np.where(task.known == NONE, known[at], task.known)
        if task.kb:
            remembered[task.kb] = graph, known
        seeds = seeds_of(known, labels)
        prior = np.tile((seeds.sum(axis=0) + 1) / (seeds.sum() + labels), (len(ids), 1))
        if task.prior is not None:
            prior[at] = np.where(np.isnan(task.prior).all(axis=1, keepdims=True), prior[at], np.nan_to_num(task.prior))
        found = {
            "no graph": prior,
            "diffusion": seeds_of(DiffusionClassifier().fit_predict(graph, known), labels) if seeds.any() else prior,
            "label spreading": spread(graph, seeds),
            "Correct and Smooth": correct_and_smooth(graph, prior, seeds),
        }
        # A node that no label reaches keeps its prior.
        yield {name: np.where(p.any(axis=1, keepdims=True), p, prior)[at] for name, p in found.items()}


def figures(folder: Path) -> dict[str, float]:
    """As `RealSet.score` takes them: accuracy over all scored nodes, and any other as a mean over the tasks."""
    real = RealSet.read(folder)
    peers: Callable = with_columns if (folder / "truth.parquet").exists() else without_columns
    rows, weights = [], []
    for found, (_, right) in zip(peers(folder, real), real.tasks, strict=True):
        if (scored := right != NONE).any():
            rows.append([figure_of(real.metric, p[scored], right[scored]) for p in found.values()])
            weights.append(scored.sum() if real.metric == "accuracy" else 1)
    return dict(zip(found, np.average(rows, axis=0, weights=weights), strict=True))


if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        print(f"{folder.name:24}", "; ".join(f"{name} {x:.1f}" for name, x in figures(folder).items()), flush=True)
