"""Labelling in this process, with no queue."""

from collections.abc import Hashable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import polars as pl
from numpy.typing import ArrayLike

from relax_core.run import run
from relax_core.task.schema import Result
from relax_producer.common.frames import DataFrame
from relax_producer.common.keywords import GraphKeywords
from relax_producer.common.stores import StoreName, opened
from relax_producer.common.tasks import TaskLike, all_as_arrays, as_arrays
from relax_producer.files.access.sources import FileName
from relax_producer.files.output.writing import result_file, with_task
from relax_producer.objects.edges import Edges, SparseMatrix
from relax_producer.objects.graph import Graph, Known

if TYPE_CHECKING:
    import pandas as pd


def label(task: TaskLike, *, store: StoreName = None, prefix: str | None = None, replace: bool = False) -> Result:
    """Label a task now. If it names a knowledge base, that is kept in `store` (default: RELAX_STORE).

    >>> nodes = [{"id": "a", "label": "A"}, {"id": "b", "label": "B"}]
    >>> label({"nodes": nodes, "edges": [{"source": "a", "target": "x"}]}).labels
    {'a': 'A', 'b': 'B', 'x': 'A'}
    """
    with opened(store, prefix) as found:
        return run(as_arrays(task, found), found, replace=replace).model()


def label_tasks(
    tasks: TaskLike | Iterable[TaskLike],
    output: FileName | None = None,
    *,
    store: StoreName = None,
    prefix: str | None = None,
    replace: bool = False,
) -> pl.DataFrame:
    """Label tasks in order, and return one table of all their nodes. `output` is a file to write as well."""
    frames = []
    with opened(store, prefix) as found, ExitStack() as stack:
        write = stack.enter_context(result_file(Path(output))) if output else None
        for task in all_as_arrays(tasks, found):
            frames.append(with_task(result := run(task, found, replace=replace)))
            if write:
                write(result)
    return pl.concat(frames, how="diagonal") if frames else pl.DataFrame()


def label_graph(
    edges: Edges,
    known: Known | None = None,
    *,
    features: DataFrame | SparseMatrix | ArrayLike | None = None,
    priors: DataFrame | ArrayLike | None = None,
    classes: Iterable[Hashable] | None = None,
    nodes: Iterable[Hashable] | None = None,
    store: StoreName = None,
    prefix: str | None = None,
    replace: bool = False,
    **keywords: Unpack[GraphKeywords],
) -> "pl.DataFrame | pd.DataFrame":
    """Label a graph in your own types, and return a frame. The arguments are those of `Graph`.

    >>> label_graph(pl.DataFrame({"source": [1, 3], "target": [2, 4]}), {1: True, 3: False})["label"].to_list()
    [True, True, False, False]
    """
    graph = Graph(edges, known, features=features, priors=priors, classes=classes, nodes=nodes, **keywords)
    with opened(store, prefix) as found:
        return graph.frame(run(graph.task, found, replace=replace))
