"""What 100 verdicts from the review queue teach, beside 100 random ones.

python benchmarks/review.py FOLDER...    (see real_sets.py)

Each seed draws the known nodes anew, as many as the set's first task has. All 100 verdicts are given at once.
"""

import dataclasses
import sys
from contextlib import closing
from pathlib import Path

import numpy as np

from real_sets import RealSet
from relax_core.run import run
from relax_core.stores.sqlite import SqliteStore
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.task import TaskArrays
from relax_producer import KnowledgeBase

SEEDS, VERDICTS = 10, 100


def trial(task: TaskArrays, truth: Array, seed: int) -> list[float]:
    """Accuracy before, after random verdicts and after the queue's: on all unknown nodes, then on the unreviewed."""
    rng, known = np.random.default_rng(seed), np.full(len(truth), NONE, np.int16)
    drawn = rng.choice(np.flatnonzero(truth != NONE), np.count_nonzero(task.known != NONE), replace=False)
    known[drawn] = truth[drawn]
    unknown = (known == NONE) & (truth != NONE)
    with closing(SqliteStore(None)) as store:
        kb = KnowledgeBase("review", store)
        results = [run(dataclasses.replace(task, known=known).changed(kb=kb.name), store)]
        queued = arrays.locate(arrays.text_column([node.id for node in kb.queue(len(truth)).nodes]), task.ids)
        picks = rng.choice(np.flatnonzero(unknown), VERDICTS, replace=False), queued[unknown[queued]][:VERDICTS]
        for nodes in picks:
            kb.pin({task.ids[node]: task.labels[truth[node]] for node in nodes.tolist()})
            results.append(kb.label_again())
            kb.unpin(*task.ids.gather(nodes))
    unreviewed = unknown & ~np.isin(np.arange(len(truth)), picks)
    right = [arrays.translate(r.label, arrays.positions(r.labels, task.labels)) == truth for r in results]
    return [100 * hits[among].mean() for among in (unknown, unreviewed) for hits in right]


def main(folders: list[str]) -> None:
    for folder in map(Path, folders):
        task, right = RealSet.read(folder).tasks[0]
        figures = np.array(
            [trial(task, np.where(task.known == NONE, right, task.known), seed) for seed in range(SEEDS)]
        )
        print(f"{folder.parent.name}/{folder.name}: {np.count_nonzero(task.known != NONE):,} of {len(right):,} known")
        for name, (before, random, queue) in zip(("unknown", "unreviewed"), figures.T.reshape(2, 3, -1), strict=True):
            gain, error = (queue - random).mean(), (queue - random).std(ddof=1) / np.sqrt(SEEDS)
            print(
                f"  {name:10} before {before.mean():.2f}  random {random.mean():.2f}  queue {queue.mean():.2f}"
                f"  gain {gain:+.2f} ± {error:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
