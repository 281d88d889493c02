"""`relax explain`, `evaluate` and `report`. None changes a knowledge base."""

import sys
from pathlib import Path
from typing import Any

import click

from relax_core.errors import InputError, NotFound
from relax_producer.cli import options


@click.command()
@click.argument("file")
@click.argument("node_ids", metavar="NODE...", nargs=-1, required=True)
@click.option("--task", "task_id", metavar="ID", help="Which of the file's tasks. [default: the last with the node]")
@options.task_flags
@options.store
def explain(
    file: str, node_ids: tuple[str, ...], task_id: str | None, store: str | None, prefix: str | None, **flags: Any
) -> None:
    """Say why nodes have their labels, given today's knowledge."""
    from relax_core.explain import Explainer
    from relax_core.run import remember
    from relax_producer.cli import views
    from relax_producer.cli.screen import Screen, show
    from relax_producer.local import opened

    with opened(store, prefix) as kept, Screen(None) as screen:
        chosen = None
        for _, task in screen.valid(options.tasks(files=(file,), say=screen.say, **flags)):
            if task.id == task_id or (task_id is None and task.ids.index_of(node_ids[0]) is not None):
                chosen = task
        if not chosen:
            if screen.status:
                sys.exit(screen.status)
            raise NotFound(
                f"{file} has no {f'task {task_id!r}' if task_id else f'node {node_ids[0]!r}'}. Check the id."
            )
        explainer = Explainer(chosen, remember(chosen, kept).memory, screen.sweeps(chosen.id))
        found = [explainer.explain(node) for node in node_ids]
    show(found, lambda: views.explanations(found))
    sys.exit(screen.status)


@click.command()
@options.inputs
def evaluate(method: str | None, **flags: Any) -> None:
    """Hide known labels, and measure how well each method finds them."""
    from relax_core.evaluate import evaluate
    from relax_producer.cli import views
    from relax_producer.cli.screen import Screen, show

    if method:
        raise InputError("evaluate compares the methods, so it takes no --method.")
    with Screen(None) as screen:
        # Read as classic, so that a task's lambda is accepted.
        tasks = [task for _, task in screen.valid(options.tasks(method="classic", say=screen.say, **flags))]
        if screen.status and not tasks:
            sys.exit(screen.status)
        scores = evaluate(tasks, progress=screen.sweeps("evaluating"))
    show(scores, lambda: views.scores(scores))
    sys.exit(screen.status)


@click.command()
@options.inputs
@click.option("--task", "task_id", metavar="ID", help="The task to show in detail. [default: the last]")
@click.option("-o", "--output", type=click.Path(path_type=Path), default="report.html", show_default=True)
@options.store
def report(task_id: str | None, output: Path, store: str | None, prefix: str | None, **flags: Any) -> None:
    """Write one HTML page about a task, a stream, or the table from `relax opinions`."""
    from relax_producer.cli.screen import Screen
    from relax_producer.files.drafts import whole_file
    from relax_producer.files.layout import Layout
    from relax_producer.local import opened
    from relax_producer.report.findings import investigate
    from relax_producer.report.opinions import opinion_tables, opinions_page
    from relax_producer.report.page import task_page

    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: a report is a web page. End its name with .html.")
    with opened(store, prefix) as kept, Screen(None) as screen:
        with whole_file(output) as stream:
            layout = Layout(encoding=flags["encoding"])
            if not (flags["nodes"] or flags["link"]) and (tables := opinion_tables(flags["files"], layout)):
                page = opinions_page(tables)
            else:
                tasks = [task for _, task in screen.valid(options.tasks(say=screen.say, **flags))]
                if screen.status and not tasks:
                    sys.exit(screen.status)
                page = task_page(investigate(tasks, kept, task_id, screen.sweeps("solving")))
            stream.write(page.encode())
        screen.line({"report": str(output)}, f"wrote {output}")
    sys.exit(screen.status)
