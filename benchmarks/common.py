"""What the benchmarks share: the tests' servers and builders, and a large planted graph."""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from relax_core.ingest.assemble import assemble
from relax_core.ingest.frames.interning import Categories
from relax_core.ingest.frames.parsed import EdgeRows, NodeRows
from relax_core.task.arrays import NONE, Array
from relax_core.task.schema import Header
from relax_core.task.task import TaskArrays

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/support"))

from builders import EXAMPLES, overlapping
from servers import BIN, DURABLE, HttpServer, RedisServer, Worker, until

__all__ = ["BIN", "DURABLE", "EXAMPLES", "HttpServer", "Planted", "RedisServer", "Worker", "overlapping", "until"]


class Planted:
    """Text ids in random order; 60% of edges are drawn within a label, the rest at random; 5% of nodes are known."""

    def __init__(self, nodes: int, edges: int, labels: int = 8, seed: int = 0) -> None:
        rng = np.random.default_rng(0)
        self.ids = "user" + pl.Series("id", rng.permutation(nodes)).cast(pl.String)
        self.labels = [f"label{k}" for k in range(labels)]
        self.truth: Array = np.arange(nodes) % labels
        self.known: Array = rng.random(nodes) < 0.05
        rng = np.random.default_rng([1, seed])
        self.source, anywhere = rng.integers(nodes, size=(2, edges), dtype=np.int32)
        within = rng.integers(nodes // labels, size=edges, dtype=np.int32) * labels + self.source % labels
        self.target: Array = np.where(rng.random(edges) < 0.6, within, anywhere)

    def task(self, **header: object) -> TaskArrays:
        nodes = NodeRows(np.arange(len(self.ids)), Categories(self.labels, np.where(self.known, self.truth, NONE)))
        return assemble(Header.parse(header), self.ids, nodes, EdgeRows(self.source, self.target))
