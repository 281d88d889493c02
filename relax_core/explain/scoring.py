"""Scores a task, and gives the reasons for each answer."""

import dataclasses

import polars as pl

from relax_core.explain.explainer import Explainer
from relax_core.graph.sweep import Progress, unwatched
from relax_core.run import run
from relax_core.stores.base import Store
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays


def run_with_reasons(
    task: TaskArrays, store: Store, *, replace: bool = False, progress: Progress = unwatched
) -> ResultArrays:
    """It is explained first, since afterwards the knowledge base has the task itself."""
    explainer = Explainer.of(task, store, progress) if len(task.ids) else None
    result = run(task, store, replace=replace, progress=progress)
    asked = result.ids.gather(result.order[~result.known[result.order]])
    said = explainer.why(asked) if explainer else {}
    return dataclasses.replace(result, why=pl.Series([said.get(id) for id in result.ids], dtype=pl.String))
