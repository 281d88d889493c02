"""Labelling in this process, with no queue."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from relax_core.model.schema import Result
from relax_core.run import run
from relax_core.settings import Settings
from relax_core.solver import threads
from relax_core.stores import open_store
from relax_core.stores.base import Store
from relax_producer.graphs import Graph
from relax_producer.tasks import TaskLike, as_arrays

StoreName = str | os.PathLike[str] | None


def label(task: TaskLike, *, store: StoreName = None, replace: bool = False) -> Result:
    """Label a task now. If it names a knowledge base, that is kept in `store` (default: RELAX_STORE).

    >>> nodes = [{"id": "a", "label": "A"}, {"id": "b", "label": "B"}]
    >>> label({"nodes": nodes, "edges": [{"source": "a", "target": "x"}]}).labels
    {'a': 'A', 'b': 'B', 'x': 'A'}
    """
    with opened(store) as kept:
        return run(as_arrays(task), kept, replace=replace).model()


def label_graph(edges: Any, known: Any = None, *, store: StoreName = None, replace: bool = False, **keys: Any) -> Any:
    """Label a graph in your own types, and return a frame. The arguments are those of `Graph`.

    >>> import polars as pl
    >>> label_graph(pl.DataFrame({"source": [1, 3], "target": [2, 4]}), {1: True, 3: False})["label"].to_list()
    [True, True, False, False]
    """
    graph = Graph(edges, known, **keys)
    with opened(store) as kept:
        return graph.frame(run(graph.task, kept, replace=replace))


@contextmanager
def opened(store: StoreName, prefix: str | None = None) -> Iterator[Store]:
    settings = Settings.load(store=None if store is None else os.fspath(store), prefix=prefix)
    threads.use(settings.threads)
    with closing(open_store(settings)) as kept:
        yield kept
