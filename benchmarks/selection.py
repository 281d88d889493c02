"""What becomes of the labels when the known nodes are no random sample.

    python benchmarks/selection.py FOLDER...    (see real_sets.py)

The sets' columns are not used. Each row has the percentage of the unknown nodes that got a label, and a wrong
one; in brackets, the percentage that would be wrong without the diagnosis; and the runs that passed for random samples.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
from scipy import sparse

from real_sets import RealSet
from relax_core.ingest.assemble import assemble
from relax_core.ingest.frames.interning import Categories
from relax_core.ingest.frames.parsed import EdgeRows, NodeRows
from relax_core.learn.bias.diagnosis import Diagnosis
from relax_core.learn.inputs.memory import Memory
from relax_core.learn.solving import solve
from relax_core.task.arrays import NONE, Array
from relax_core.task.schema import Header
from relax_core.task.task import TaskArrays

SEEDS, SHARES, CASES = 3, (0.05, 0.2), 100
LISTS = {"under 8 cleared": (1, 5), "15 to 30 cleared": (15, 30), "60 to 100 cleared": (60, 100)}


def scenes(graph: sparse.csr_array, truth: Array, seed: int) -> Iterator[tuple[str, Array, Array]]:
    """Each way to pick the known nodes: its name, the nodes, and the true labels. A list has one label and the rest."""
    rng = np.random.default_rng(seed)
    shuffled, degree = rng.permutation(np.flatnonzero(truth != NONE)), graph.sum(axis=1)
    steps = sparse.csgraph.dijkstra(graph, indices=shuffled[:5], unweighted=True, min_only=True)
    for name, key in {"at random": 0 * degree, "by degree": -degree, "by snowball": steps}.items():
        for share in SHARES:
            yield name, shuffled[np.argsort(key[shuffled], kind="stable")[: int(share * len(shuffled))]], truth
    sizes = np.bincount(truth[shuffled])
    yield "20 of each label", np.concatenate([shuffled[truth[shuffled] == k][:20] for k in range(len(sizes))]), truth

    label = rng.choice(np.flatnonzero((sizes > 1.5 * CASES) & (sizes < sizes.max())))
    is_case = np.where(truth == NONE, NONE, truth == label)
    cases, others = shuffled[is_case[shuffled] == 1][:CASES], shuffled[is_case[shuffled] == 0]
    ties = graph[cases].sum(axis=0)
    suspects = others[np.argsort(rng.exponential(size=len(others)) / (ties[others] + 1e-9))]
    for name, counts in LISTS.items():
        for count in counts:
            yield f"a list, {name} at random", np.append(cases, others[:count]), is_case
            yield f"a list, {name} beside cases", np.append(cases, suspects[:count]), is_case

    known = cases[:10]
    for _ in range(5):
        walk = start = np.isin(np.arange(len(truth)), known[is_case[known] == 1]) * 1.0
        for _ in range(10):
            walk = 0.15 * start + 0.85 * (graph @ (walk / np.maximum(degree, 1)))
        waiting = shuffled[~np.isin(shuffled, known)]
        known = np.append(known, waiting[np.argsort(-walk[waiting], kind="stable")[:40]])
    yield "a review queue", known, is_case


def tasks(folder: Path) -> Iterator[tuple[str, TaskArrays, Array]]:
    """Each scene's name and task, and the true labels of its unknown nodes."""
    task, right = RealSet.read(folder).tasks[0]
    nodes, ends = np.arange(len(right)), (task.edges.source, task.edges.target)
    graph = sparse.csr_array((np.ones(len(ends[0])), ends), (len(nodes), len(nodes)))
    for seed in range(SEEDS):
        for name, known, truth in scenes(graph + graph.T, np.where(task.known == NONE, right, task.known), seed):
            labels, is_known = [f"{k:03}" for k in range(truth.max() + 1)], np.isin(nodes, known)
            rows = NodeRows(nodes, Categories(labels, np.where(is_known, truth, NONE)))
            made = assemble(Header.parse({"labels": labels}), task.ids, rows, EdgeRows(*ends))
            yield name, made, np.where(is_known, NONE, truth)


def outcome(task: TaskArrays, truth: Array) -> list[float]:
    with mock.patch.object(Diagnosis, "apply", autospec=True, side_effect=Diagnosis.apply) as apply:
        _, solution = solve(task, Memory(task.labels))
    blended, scored = solution.label.copy(), truth != NONE
    if apply.called:
        blended[task.known == NONE] = apply.call_args.args[2]
    wrong = (np.mean(((label != NONE) & (label != truth))[scored]) for label in (solution.label, blended))
    return [np.mean(solution.label[scored] != NONE), *wrong, not solution.notes]


def main(folders: list[str]) -> None:
    for folder in map(Path, folders):
        outcomes = defaultdict(list)
        for name, task, truth in tasks(folder):
            outcomes[name].append(outcome(task, truth))
        print(folder.name)
        for name, rows in outcomes.items():
            labelled, wrong, unaided, random = np.mean(rows, axis=0)
            figures = f"{100 * labelled:3.0f}, {100 * wrong:2.0f} ({100 * unaided:2.0f})"
            print(f"  {name:40} {figures}   {random * len(rows):.0f} of {len(rows)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
