"""Speed and memory beside a peer, in one run.

    python benchmarks/speed.py [sweep] [files] [columns] [growth] [start] [FOLDER...]

A folder is a real set of tables (see real_sets.py), which is timed beside peer_trees.py.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from common import BIN, EXAMPLES, Planted
from relax_core.graph import adjacency, sweep

NODES, EDGES, ROUNDS = 1_000_000, 5_000_000, 3
OURS = [BIN / "relax", "label", "edges.csv", "--nodes", "nodes.csv", "-o", "out.csv", "--quiet"]
CLASSIC = [*OURS, "--method", "classic", "--max-iterations", "10"]
PEER = [sys.executable, Path(__file__).resolve().with_name("peer.py")]
# A child's peak memory starts from its parent's, so a small process does the measuring.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
if status := subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL):
    sys.exit(status)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"

    def against(self, other: "Cost") -> str:
        return f"{self.seconds / other.seconds:.2f} of the time, {self.megabytes / other.megabytes:.2f} of the memory"


def cost(command: list, **how: Any) -> Cost:
    """The keywords are those of `subprocess.run`."""
    return Cost(*map(float, subprocess.check_output([sys.executable, "-c", _MEASURE, *command], **how).split()))


def costs(commands: list[list], rounds: int = ROUNDS, after: Callable[[], None] = lambda: None) -> list[Cost]:
    """Each command's median. They take turns, after a round that warms the caches."""
    runs = []
    for number in range(rounds + 1):
        for command in commands:
            runs.append(cost(command))
            if not number:
                after()
    return [Cost(*row) for row in np.median(np.reshape(runs, (rounds + 1, -1, 2))[1:], axis=0)]


def write_files(planted: Planted) -> None:
    pl.DataFrame({"source": planted.ids[planted.source], "target": planted.ids[planted.target]}).write_csv("edges.csv")
    pl.DataFrame({"id": planted.ids, "label": pl.Series(planted.labels)[planted.truth]}).filter(
        planted.known
    ).write_csv("nodes.csv")


def sweeps() -> None:
    edges = Planted(NODES, EDGES).task().edges
    graph = adjacency.plain(NODES, edges.source, edges.target, edges.weight)
    share = sp.csr_matrix((graph.share, graph.neighbour, graph.start.astype(np.int32)), (NODES, NODES))
    for labels in (3, 8, 48):
        start, table = (
            np.random.default_rng(0).dirichlet(np.ones(labels), NODES).astype(np.float32),
            sweep.default_table(labels),
        )
        marks, theirs, p = [], [], start
        found = sweep.relax(
            graph, table[None], start, 8, 0, progress=lambda *_, marks=marks: marks.append(time.perf_counter())
        )[0]
        for _ in range(8):
            began = time.perf_counter()
            p = p * (1 + (share @ p) @ table)
            p /= p.sum(axis=1, keepdims=True)
            theirs.append(time.perf_counter() - began)
        np.testing.assert_allclose(found, p, atol=1e-4)
        ours, peer = 1000 * np.median(np.diff(marks)), 1000 * statistics.median(theirs)
        print(f"one sweep, {labels} labels: {ours:.0f} ms; SciPy {peer:.0f} ms; {peer / ours:.1f} times faster")


def scorer(planted: Planted) -> tuple[list[float], Callable[[], None]]:
    """A function that adds the accuracy of out.csv to a list."""
    right: list[float] = []
    truth = pl.DataFrame({"node": planted.ids, "truth": pl.Series(planted.labels)[planted.truth]}).filter(
        ~planted.known
    )

    def score() -> None:
        found = truth.join(pl.read_csv("out.csv", columns=["node", "label"]), on="node", how="left")
        right.append(found["label"].eq_missing(found["truth"]).mean())

    return right, score


def files() -> None:
    write_files(planted := Planted(NODES, EDGES))
    right, score = scorer(planted)
    found = costs([PEER, CLASSIC, OURS], after=score)
    for name, taken, share in zip(("the peer", "classic, 10 sweeps", "auto"), found, right, strict=True):
        print(f"CSV to CSV, {name}: {taken}; {share:.1%} right; {taken.against(found[0])}")


def columns() -> None:
    """Twenty columns of numbers, of which eight say a little about the label."""
    planted, rng = Planted(NODES, EDGES), np.random.default_rng(2)
    write_files(planted)
    values = rng.normal(size=(NODES, 20)) + 0.7 * np.eye(8, 20)[planted.truth]
    pl.DataFrame(values).insert_column(0, planted.ids.alias("id")).write_csv("columns.csv")
    right, score = scorer(planted)
    bare, full = costs([OURS, [*OURS, "--nodes", "columns.csv"]], 1, score)
    print(f"no columns: {bare}; {right[0]:.1%} right. 20 columns: {full}; {right[1]:.1%} right; {full.against(bare)}")


def write_real(folder: Path, into: Path = Path()) -> None:
    """A set's edges, and its nodes with the known labels of its first split."""
    truth = pl.read_parquet(folder / "truth.parquet")
    known = truth.filter(pl.col(truth.columns[2]) == "known").select("id", "label")
    pl.read_parquet(folder / "nodes.parquet").join(known, on="id", how="left").write_parquet(into / "nodes.parquet")
    shutil.copyfile(folder / "edges.parquet", into / "edges.parquet")


def real(folder: Path) -> None:
    write_real(folder)
    ours = [BIN / "relax", "label", "edges.parquet", "--nodes", "nodes.parquet", "-o", "out.parquet", "--quiet"]
    peer, here = costs([[sys.executable, PEER[1].with_name("peer_trees.py")], ours])
    print(f"{folder.name}: {here}; LightGBM {peer}; {here.against(peer)}")


def growth() -> None:
    found = []
    for scale in (10, 1):
        write_files(Planted(NODES // scale, EDGES // scale))
        found.append(costs([CLASSIC, OURS], 1))
    for name, small, large in zip(("classic", "auto"), *found, strict=True):
        print(f"ten times the nodes and edges, {name}: {small}, then {large}; {large.against(small)}")


def start() -> None:
    for ours, modules in (
        (["--help"], "numba"),
        (["label", EXAMPLES / "services.jsonl", "--quiet"], "pandas, sknetwork"),
    ):
        one, other = costs([[BIN / "relax", *ours], [sys.executable, "-c", f"import {modules}"]], 7)
        print(f"relax {ours[0]}: {one}; import {modules}: {other}; {one.against(other)}")


if __name__ == "__main__":
    parts = {"sweep": sweeps, "files": files, "columns": columns, "growth": growth, "start": start}
    chosen = [parts.get(name) or partial(real, Path(name).resolve()) for name in sys.argv[1:] or parts]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for part in chosen:
            part()
