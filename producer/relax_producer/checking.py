"""Explaining, evaluating and reporting. None of them changes a knowledge base."""

import dataclasses
from collections.abc import Hashable, Iterable, Sequence
from datetime import timedelta
from pathlib import Path

from relax_core.errors import InputError, NotFound
from relax_core.evaluation import holdout as evaluation
from relax_core.evaluation.backtest import Forward, ForwardScore, backtest, can_walk_forward, has_timed_rows
from relax_core.evaluation.holdout import Score
from relax_core.explain.explainer import Explainer, Explanation
from relax_core.graph.sweep import Progress, unwatched
from relax_core.ingest.frames.cells import text_of, tidy
from relax_core.ingest.schema import settled
from relax_core.task.task import TaskArrays
from relax_producer.common.stores import StoreName, opened
from relax_producer.common.tasks import TaskLike, all_as_arrays
from relax_producer.files.access.sources import FileName
from relax_producer.files.output.drafts import whole_file

_CHECK_THE_ID = "Check the id. With {link}, it starts with its kind, as in account:1042."


def explain(
    tasks: TaskLike | Iterable[TaskLike],
    *nodes: Hashable,
    task: str | None = None,
    store: StoreName = None,
    prefix: str | None = None,
    progress: Progress = unwatched,
) -> list[Explanation]:
    """Why each node has its label, given today's knowledge: in the task of that id, or the last with the first node."""
    if not (ids := [tidy(text_of(node)) for node in nodes]):
        raise InputError("name the nodes to explain.")
    chosen = each = None
    for each in all_as_arrays(tasks):
        if each.id == task or (task is None and each.ids.index_of(ids[0]) is not None):
            chosen = each
    if not chosen and not task and each and each.is_of_timed_rows:
        stored = f" For a row that is stored, run `relax explain ID --kb {each.kb}`." if each.kb else ""
        raise NotFound(f"there is no row {ids[0]!r} in the input. Check the id, and give the file that has it.{stored}")
    if not chosen:
        cause = (
            f"there is no task {task!r} in the input."
            if task
            else f"there is no node {ids[0]!r} in any task. A task of a log has only the nodes of its edges."
        )
        raise NotFound(cause, _CHECK_THE_ID)
    with opened(store, prefix) as found:
        explainer = Explainer.of(chosen, found, progress)
    return [explainer.explain(node) for node in ids]


def evaluate(
    tasks: TaskLike | Iterable[TaskLike],
    *,
    horizon: str | float | timedelta | None = None,
    fixed: str | Iterable[str] = (),
    score: str | Iterable[str] = (),
    progress: Progress = unwatched,
) -> Sequence[Score] | Sequence[ForwardScore]:
    """Walk forward, if the tasks have times and the labels dates. Otherwise hide known labels, and look for them."""
    listed = list(all_as_arrays(tasks))
    given = _forward(horizon, fixed, score)
    if has_timed_rows(listed):
        from relax_core.evaluation.row_backtest import backtest_rows

        return backtest_rows(listed[0], given, progress)
    if can_walk_forward(listed):
        return backtest(list(map(settled, listed)), given, progress)
    if horizon is not None or given.score:
        cause = "it cannot walk forward, since the tasks have no times or the labels have no dates."
        raise InputError(
            cause, "That needs {time_column}, {every} and a column known_from; or leave out {horizon} and {score}."
        )
    return evaluation.evaluate(list(map(_with_all_columns, listed)), progress)


def write_report(
    tasks: TaskLike | Iterable[TaskLike],
    output: FileName = "report.html",
    *,
    task: str | None = None,
    horizon: str | float | timedelta | None = None,
    fixed: str | Iterable[str] = (),
    store: StoreName = None,
    prefix: str | None = None,
    progress: Progress = unwatched,
) -> None:
    """Write one HTML page about a stream of tasks, with that task, or the last, in detail."""
    from relax_producer.web.report.files import checked_path
    from relax_producer.web.report.page import task_page

    with opened(store, prefix) as found, whole_file(checked_path(Path(output))) as stream:
        listed = list(map(settled, all_as_arrays(tasks)))
        stream.write(task_page(listed, found, task, _forward(horizon, fixed, ()), progress).encode())


def _with_all_columns(task: TaskArrays) -> TaskArrays:
    """The nodes whose labels are hidden have the columns that only known nodes have."""
    columns = dataclasses.replace(task.columns, named=(*task.columns.named, *task.known_only.named))
    return settled(dataclasses.replace(task, columns=columns))


def _forward(horizon: str | float | timedelta | None, *columns: str | Iterable[str]) -> Forward:
    return Forward(horizon, *([names] if isinstance(names, str) else list(names) for names in columns))
