"""Nodes that come one at a time, after a knowledge base has learned the rest of their graph.

    python benchmarks/arrivals.py FOLDER...                      their figure, beside that in the whole graph
    python benchmarks/arrivals.py --against CHECKOUT FOLDER...   their time, beside that of another version's code
    python benchmarks/arrivals.py --ageing                       time and accuracy after 10,000 such tasks

real_sets.py gives the layout of a folder of tables. `--no-columns` leaves the nodes' columns out.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import relax_producer as relax  # Only what the user docs show, so that another version can run this file.

MOST_LATE, TIMED, IN_A_TURN, PAST = 500, 200, 20, 10_000
Task = dict[str, Any]


class Split(NamedTuple):
    """A tenth of a set's nodes are late. None of them is known, and no two are linked."""

    edges: pl.DataFrame
    nodes: pl.DataFrame
    late: pl.DataFrame  # id and label

    @classmethod
    def read(cls, folder: Path, columns: bool) -> "Split":
        edges, nodes, truth = (pl.read_parquet(folder / f"{name}.parquet") for name in ("edges", "nodes", "truth"))
        known, scored = (truth.filter(pl.col(truth.columns[2]) == part)["id", "label"] for part in ("known", "scored"))
        late = scored.sample(min(MOST_LATE, len(truth) // 10), seed=0)
        edges = edges.filter(~pl.all_horizontal(pl.col("source", "target").is_in(late["id"].implode())))
        return cls(edges, (nodes if columns else nodes.select("id")).join(known, on="id", how="left"), late)

    def learn_the_rest(self, store: str) -> None:
        is_late = pl.col("source", "target").is_in(self.late["id"].implode())
        rest = self.nodes.join(self.late, on="id", how="anti")
        relax.label_tasks(
            relax.read_tasks(self.edges.filter(~pl.any_horizontal(is_late)), nodes=rest, kb="k"), store=store
        )

    def late_tasks(self) -> Iterator[Task]:
        for node in self.late["id"]:
            edges = self.edges.filter(pl.any_horizontal(pl.col("source", "target") == node))
            nodes = self.nodes.filter(id=node).drop("label")
            yield {"id": str(node), "kb": "k", "nodes": nodes.to_dicts(), "edges": edges.to_dicts()}


def answered(task: Task, store: str) -> tuple[float, Any]:
    """The seconds that it took, and the answer for the node that the task is named after."""
    began = time.perf_counter()
    result = relax.label(task, store=store)
    return time.perf_counter() - began, next(node for node in result.nodes if node.id == task["id"])


def accuracy(folder: Path, columns: bool, store: str) -> str:
    from real_sets import figure_of, metric_of

    split = Split.read(folder, columns)
    [graph] = relax.read_tasks(split.edges, nodes=split.nodes)
    whole = {node.id: node for node in relax.label(graph).nodes}
    split.learn_the_rest(store)
    alone = [answered(task, store)[1] for task in split.late_tasks()]
    labels = list(alone[0].probabilities)
    right = np.array([labels.index(str(name)) for name in split.late["label"]])

    def figure(nodes: list[Any]) -> float:
        return figure_of(
            metric_of(folder), np.array([[each.probabilities[k] for k in labels] for each in nodes]), right
        )

    return f"one at a time {figure(alone):.1f}; in the whole graph {figure([whole[node.id] for node in alone]):.1f}"


def take_turns(folder: Path, columns: bool, store: str) -> None:
    """For each line of its input, it answers the next few late nodes, and prints the seconds."""
    split = Split.read(folder, columns)
    split.learn_the_rest(store)
    first, *tasks = split.late_tasks()
    print(answered(first, store)[0], flush=True)  # This loads the code.
    for start, _ in zip(range(0, len(tasks), IN_A_TURN), sys.stdin, strict=False):
        began = time.perf_counter()
        relax.label_tasks(tasks[start : start + IN_A_TURN], store=store)
        print(time.perf_counter() - began, flush=True)


def against(checkout: Path, folder: Path, columns: bool) -> str:
    def started(root: Path) -> "subprocess.Popen[str]":
        command = [sys.executable, __file__, "--take-turns", str(folder), *["--no-columns"] * (not columns)]
        path = os.pathsep.join(str(root.resolve() / part) for part in ("", "producer", "worker"))
        pipe = subprocess.PIPE
        return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path}, stdin=pipe, stdout=pipe, text=True)

    def next_time(side: "subprocess.Popen[str]") -> float:
        assert side.stdin and side.stdout
        print(file=side.stdin, flush=True)
        return float(side.stdout.readline())

    with started(Path(__file__).parent.parent) as ours, started(checkout) as theirs:
        assert ours.stdout and theirs.stdout
        ours.stdout.readline(), theirs.stdout.readline()
        turns = [(next_time(ours), next_time(theirs)) for _ in range(TIMED // IN_A_TURN)]
    here, there = 1000 * np.sum(turns, axis=0) / TIMED
    return f"{here:.1f} ms against {there:.1f} ms: {here / there:.3f} of the time"


class Growing:
    """A planted graph with three noisy columns. Late nodes link to any earlier ones, late ones included."""

    FIRST, LABELS, DEGREE = 5000, 3, 6

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)

    def node(self, number: int) -> dict[str, Any]:
        values = self.rng.normal(size=self.LABELS) + 0.7 * (np.arange(self.LABELS) == number % self.LABELS)
        return {"id": number} | {f"x{k}": value for k, value in enumerate(values.tolist())}

    def edges(self, number: int, among: int, count: int) -> list[dict[str, int]]:
        alike = self.rng.integers(among // self.LABELS, size=count) * self.LABELS + number % self.LABELS
        others = np.where(self.rng.random(count) < 0.5, alike, self.rng.integers(among, size=count))
        return [{"source": number, "target": other} for other in others.tolist()]

    def first(self) -> Task:
        nodes = [self.node(k) | ({"label": k % self.LABELS} if k % 5 == 0 else {}) for k in range(self.FIRST)]
        edges = [edge for k in range(self.FIRST) for edge in self.edges(k, self.FIRST, self.DEGREE // 2)]
        return {"id": "first", "kb": "k", "nodes": nodes, "edges": edges, "directed": False}

    def late(self, number: int, among: int) -> Task:
        edges = self.edges(number, among, self.DEGREE)
        return {"id": str(number), "kb": "k", "nodes": [self.node(number)], "edges": edges, "directed": False}


def ageing(young: str, old: str) -> str:
    graph = Growing()
    first, last = graph.first(), graph.FIRST + PAST
    for store in (young, old):
        relax.label(first, store=store)
    for number in range(graph.FIRST, last):
        relax.label(graph.late(number, among=number), store=old)
    os.sync()
    seconds, right = ([], []), ([], [])  # type: ignore[var-annotated]
    for number in range(last, last + 5 * TIMED):
        for side, (store, among) in enumerate(((young, graph.FIRST), (old, last))):
            took, node = answered(graph.late(number, among), store)
            seconds[side].append(took)
            right[side].append(node.label == str(number % graph.LABELS))
    early, late = (1000 * statistics.median(each) for each in seconds)
    shares = ", then ".join(f"{100 * statistics.mean(each):.1f}%" for each in right)
    return f"{early:.1f} ms, then {late:.1f} ms: {late / early:.2f} times; {shares} right"


def ageing_on_both_stores(scratch: str) -> None:
    from common import RedisServer

    print("SQLite", ageing(f"{scratch}/young.db", f"{scratch}/old.db"), flush=True)
    os.environ["RELAX_ALLOW_DATA_LOSS"] = "1"
    servers = [RedisServer(tempfile.mkdtemp(dir=scratch)) for _ in range(2)]
    try:
        print("Redis ", ageing(*(server.url for server in servers)))
    finally:
        for server in servers:
            server.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--against", type=Path)
    parser.add_argument("--ageing", action="store_true")
    parser.add_argument("--no-columns", dest="columns", action="store_false")
    parser.add_argument("--take-turns", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.ageing:
            ageing_on_both_stores(scratch)
        for number, folder in enumerate(given.folders):
            store = f"{scratch}/{number}.db"
            if given.take_turns:
                take_turns(folder, given.columns, store)
            elif given.against:
                print(f"{folder.name:16}", against(given.against, folder, given.columns), flush=True)
            else:
                print(f"{folder.name:16}", accuracy(folder, given.columns, store), flush=True)


if __name__ == "__main__":
    main()
