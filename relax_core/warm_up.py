"""Compiles every kernel, by solving made-up tasks that between them need each one.

`python -m relax_core.warm_up` does so for other processors too, as an image needs.
"""

import os
import subprocess
import sys
from contextlib import closing
from typing import Any

import numpy as np
import polars as pl
from numba.core.registry import cpu_target

from relax_core.compiled.cache import portable_targets
from relax_core.graph import threads
from relax_core.ingest.attributes import from_json
from relax_core.joining import settle
from relax_core.knowledge.stored import id_bytes
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.records import forget_cached
from relax_core.online.nodes.scorer import NodeScorer
from relax_core.online.rows.scorer import RowScorer
from relax_core.run import run
from relax_core.stores.sqlite import SqliteStore
from relax_core.task import hashing

_NODES, _MANY_COLUMNS = 400, 40


def warm_up() -> None:
    rng = np.random.default_rng(0)
    hashing.numbered(pl.Series(["text"]))
    hashing.renumber(np.zeros(1, np.int32), 1)
    id_bytes.digests(0, 1, *id_bytes.laid_out(b"id"), 1, np.empty((1, 1), np.uint64))
    usual, threads.WORTH_SHARING = threads.WORTH_SHARING, 0  # Small graphs then also take the paths of large ones.
    try:
        for _ in range(2):
            with closing(SqliteStore(None)) as store:
                for options in ({}, {}, {"method": "classic"}, {"rank": "0"}, *[{"method": "classic"}] * 3):
                    run(from_json(_task(rng, options)), store)
                    forget_cached()  # The next task then fetches pages, as another process would.
            threads.WORTH_SHARING = usual
        with closing(SqliteStore(None)) as store:
            run(from_json(_bare()), store)
            shop = _rows(rng)
            for task in (shop, shop | {"rows": [shop["rows"][-1] | {"id": "late"}]}):
                run(from_json(task), store)
            _score_one_by_one(store, shop["rows"][-1])
            wide = _task(rng, {}, columns=_MANY_COLUMNS)
            wide["nodes"] = [node | {"team": f"team {node['id'] % 4}"} for node in wide["nodes"]]
            late = {"nodes": [wide["nodes"][-1] | {"id": "late"}], "edges": [{"source": "late", "target": 0}]}
            for task in (wide, wide | late):
                run(from_json(task), store)
            NodeScorer(Snapshot.loaded(store, "k"), None).warm_up()
    finally:
        threads.WORTH_SHARING = usual


def warm_up_portably() -> None:
    """numba fixes its target as it starts, so each takes a process. The slowest is last, or it would serve for all."""
    for name, features in portable_targets(cpu_target.target_context.codegen()).items():
        target = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
        code = "from relax_core.warm_up import warm_up; warm_up()"
        subprocess.run([sys.executable, "-c", code], env=os.environ | target, check=True)


def _score_one_by_one(store: SqliteStore, row: dict[str, Any]) -> None:
    """Enough for an entity to get a checkpoint, and for their join to merge layers."""
    scorer = RowScorer(Snapshot.loaded(store, "rows"), None)
    for k in range(9):
        scorer.score({"rows": [row | {"id": f"new {k}", "label": 1}]}, learn=True, at_once=False)
    settle(store, "rows")


def _rows(rng: np.random.Generator) -> dict[str, Any]:
    rows = [
        {"id": k, "time": f"2024-01-{1 + k // 20:02}", "payer": f"u{k % 7}", "payee": f"u{k % 11}"}
        | {"note": f"paid for item {k % 5}"}
        | {"amount": rng.random(), "label": int(k % 7 < 3) if k < _NODES * 0.9 else None}
        for k in range(_NODES)
    ]
    return {"kb": "rows", "rows": rows, "link": ["payer=user", "payee=user"], "time_column": "time", "delay": "1d"}


def _bare() -> dict[str, Any]:
    """Small, with a node that no label reaches."""
    nodes = [{"id": "a", "label": "A"}, {"id": "b", "label": "B"}, {"id": "alone"}]
    return {"nodes": nodes, "edges": [{"source": "a", "target": "x"}]}


def _task(rng: np.random.Generator, options: dict[str, str], columns: int = 1) -> dict[str, Any]:
    labels = 1 if "rank" in options else 2
    nodes = [
        {"id": k, "label": k % labels if k < _NODES / 2 else None, "prior": {"0": rng.random()}}
        | {f"x{column}": rng.normal(k % labels) for column in range(columns)}
        for k in range(_NODES)
    ]
    ends = rng.integers(_NODES + 9, size=(4 * _NODES, 2)).tolist()
    edges = [{"source": a, "target": b, "relation": "rival" if a % 9 == 0 else None} for a, b in ends]
    relations = {"rival": {"source_given_target": {"0": {"1": 0.9}}}}
    return {"kb": "k", "labels": [0, 1], "nodes": nodes, "edges": edges, "relations": relations, "options": options}


if __name__ == "__main__":
    warm_up_portably()
