"""Accuracy, calibration and ranking on data sets that you supply. docs/accuracy.md names the ones used.

    python benchmarks/accuracy.py FOLDER...          accuracy and calibration error of both methods
    python benchmarks/accuracy.py --rank FOLDER...   average precision from one label, beside PageRank

real_sets.py gives the folders' layout.
"""

import dataclasses
import sys
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sknetwork.ranking import PageRank

from real_sets import RealSet
from relax_core.evaluation.holdout import average_precision
from relax_core.run import run
from relax_core.stores.sqlite import SqliteStore
from relax_core.task.arrays import NONE


def accuracy(found: RealSet, method: str) -> str:
    figure, error = found.score(method=method)
    return f"{method} {figure:.1f}" + ("" if error is None else f" (calibration error {error:.1f})")


def ranking(real: RealSet) -> str:
    found = []
    for task, right in real.tasks:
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
    for real in (RealSet.read(Path(name)) for name in sys.argv[1:] if name != "--rank"):
        figures = [ranking(real)] if "--rank" in sys.argv else [accuracy(real, name) for name in ("auto", "classic")]
        print(f"{real.name:24} {real.metric:9}", "; ".join(figures), flush=True)
