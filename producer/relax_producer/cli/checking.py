"""`relax explain`, `evaluate` and `report`. None changes a knowledge base."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from relax_core.errors import InputError, NotFound
from relax_producer.cli import options

if TYPE_CHECKING:
    from relax_core.task.task import TaskArrays
    from relax_producer.cli.screen import Screen

_forward = options.together(
    click.option("--horizon", metavar="TIME", help="Score a period on the labels of so long afterwards: 30, 12h, 4w."),
    click.option(
        "--fixed",
        multiple=True,
        metavar="COLUMN",
        help="A column or related table that never changes, so a backtest may use it.",
    ),
)


def _tasks(screen: "Screen", **flags: Any) -> "Iterator[TaskArrays]":
    """The good tasks. If all were bad, the command ends with what was said of them."""
    task = None
    for _, task in screen.valid(options.tasks(say=screen.say, **flags)):
        yield task
    if screen.status and task is None:
        sys.exit(screen.status)


@click.command()
@click.argument("file", metavar="[FILE]")
@click.argument("node_ids", metavar="NODE...", nargs=-1)
@click.option("--task", "task_id", metavar="ID", help="Which of the file's tasks. [default: the last with the node]")
@options.task_flags
@options.store
def explain(
    file: str, node_ids: tuple[str, ...], task_id: str | None, store: str | None, prefix: str | None, **flags: Any
) -> None:
    """Say why nodes have their labels, given today's knowledge. With --kb and no file, the nodes are stored ones."""
    from relax_producer import checking
    from relax_producer.api.knowledge import KnowledgeBase
    from relax_producer.cli import terminal
    from relax_producer.cli.screen import Screen, show
    from relax_producer.common.stores import opened

    with opened(store, prefix) as used, Screen(None) as screen:
        is_file = file == "-" or os.path.exists(file)  # noqa: PTH110 - Path.exists raises for a very long id
        if flags["kb"] and not (node_ids and is_file):
            screen.doing("explaining")
            try:
                found = KnowledgeBase(flags["kb"], used).explain(file, *node_ids)
            except NotFound as error:
                raise error.at(f"{file!r} was read as an id, and not as a file") from None
        else:
            tasks, progress = _tasks(screen, files=(file,), store=used, **flags), screen.sweeps("explaining")
            found = checking.explain(tasks, *node_ids, task=task_id, store=used, progress=progress)
    show(found, lambda: terminal.explanations(found))
    sys.exit(screen.status)


@click.command()
@options.inputs
@_forward
@click.option("--score", multiple=True, metavar="COLUMN", help="A score of your own, to rank by as a baseline.")
@options.store
def evaluate(
    method: str | None,
    horizon: str | None,
    fixed: tuple[str, ...],
    score: tuple[str, ...],
    store: str | None,
    prefix: str | None,
    **flags: Any,
) -> None:
    """Measure the methods on your data: forward through a log, or on hidden labels. No store is read or changed."""
    from relax_producer.checking import evaluate
    from relax_producer.cli import terminal
    from relax_producer.cli.screen import Screen, show

    if method:
        raise InputError("evaluate compares the methods, so it takes no --method.")
    with Screen(None) as screen:
        # Read as classic, so that a task's lambda is accepted.
        tasks, progress = _tasks(screen, method="classic", **flags), screen.sweeps("evaluating")
        scores = evaluate(tasks, horizon=horizon, fixed=fixed, score=score, progress=progress)
        for note in scores[0].notes:
            screen.say(note)
    show(scores, lambda: terminal.scores(scores))
    sys.exit(screen.status)


@click.command()
@options.inputs
@click.option("--task", "task_id", metavar="ID", help="The task to show in detail. [default: the last]")
@click.option("-o", "--output", type=click.Path(path_type=Path), default="report.html", show_default=True)
@_forward
@options.store
def report(
    task_id: str | None,
    output: Path,
    horizon: str | None,
    fixed: tuple[str, ...],
    store: str | None,
    prefix: str | None,
    **flags: Any,
) -> None:
    """Write one HTML page about a task, a stream, or the table from `relax opinions`."""
    from relax_core.ingest.frames.layout import Layout
    from relax_producer.checking import write_report
    from relax_producer.cli.screen import Screen, line
    from relax_producer.common.stores import opened
    from relax_producer.files.output.drafts import whole_file
    from relax_producer.web.report.files import checked_path
    from relax_producer.web.report.opinions import opinion_tables, opinions_page

    with Screen(None) as screen:
        layout = Layout(encoding=flags["encoding"])
        if not (flags["nodes"] or flags["link"]) and (tables := opinion_tables(flags["files"], layout)):
            with whole_file(checked_path(output)) as stream:
                stream.write(opinions_page(tables).encode())
        else:
            progress = screen.sweeps("report")
            with opened(store, prefix) as used:
                tasks = _tasks(screen, store=used, **flags)
                write_report(tasks, output, task=task_id, horizon=horizon, fixed=fixed, store=used, progress=progress)
        line({"report": str(output)}, f"wrote {output}")
    sys.exit(screen.status)
