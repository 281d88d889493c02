"""`relax label`, `relax score` and `relax submit`."""

import sys
from pathlib import Path
from typing import Any

import click

from relax_core.errors import InputError
from relax_producer.cli import options


@click.command()
@options.inputs
@options.learning
@options.output
@options.store
def label(**flags: Any) -> None:
    """Label tasks here and now, in order. A file named - is standard input."""
    _run_here(**flags)


@click.command()
@options.inputs
@options.learning
@click.option("--reasons", is_flag=True, help="Add the column why, with the reasons for each answer. It is slower.")
@options.output
@options.store
def score(**flags: Any) -> None:
    """Answer with a knowledge base's stored model, which knows the columns' roles. Nothing is fitted."""
    _run_here(**flags, score=True)


def _run_here(
    replace: bool, output: Path | None, store: str | None, prefix: str | None, reasons: bool = False, **flags: Any
) -> None:
    from relax_producer.cli.screen import Screen
    from relax_producer.common.scoring import runner
    from relax_producer.common.stores import opened

    run = runner(reasons)
    options.protect(output, *flags["files"], *flags["nodes"], *flags["table"])
    with opened(store, prefix) as found, Screen(output) as screen:
        for place, task in screen.valid(options.tasks(say=screen.say, store=found, **flags)):
            try:
                screen.result(run(task, found, replace=replace, progress=screen.sweeps(task.id)))
            except InputError as error:
                screen.fault(error.at(place))
    sys.exit(screen.status)


@click.command()
@options.inputs
@options.learning
@click.option("--score", is_flag=True, help="Only the stored model answers, as with `relax score`.")
@click.option("--wait", is_flag=True, help="Print results in input order, and not ids.")
@click.option("--ordered", is_flag=True, help="Run each knowledge base's tasks one after another.")
@click.option("--queue", help="The queue to join. [env: RELAX_QUEUE; default: default]")
@options.output
@options.store
def submit(
    replace: bool,
    score: bool,
    wait: bool,
    ordered: bool,
    queue: str | None,
    output: Path | None,
    store: str | None,
    prefix: str | None,
    **flags: Any,
) -> None:
    """Enqueue each task as it is read, for the workers."""
    from relax_core.errors import RelaxError
    from relax_producer.api import streaming
    from relax_producer.api.client import Client
    from relax_producer.cli.screen import Screen, line

    if output and not wait:
        raise InputError("-o writes results, so it needs --wait.")
    options.protect(output, *flags["files"], *flags["nodes"], *flags["table"])
    with Client(store, queue=queue, prefix=prefix) as client, Screen(output) as screen:
        tasks = options.tasks(say=screen.say, store=client.store, score=score or None, **flags)
        if not client.overview().serves(joined := client.settings.queue):
            screen.say(
                f"no worker serves the queue {joined!r} yet. Its jobs will wait for `relax-worker --queue {joined}`."
            )
        if wait:
            screen.doing("waiting for the workers")
            for result in streaming.results(client, tasks, ordered=ordered, replace=replace):
                screen.fault(result) if isinstance(result, RelaxError) else screen.result(result)
        else:
            screen.doing("submitting")
            for place, task in screen.valid(tasks):
                ticket = streaming.submit_one(client, place, task, ordered=ordered, replace=replace)
                screen.fault(ticket) if isinstance(ticket, InputError) else line(ticket._asdict(), ticket.id)
    sys.exit(screen.status)
