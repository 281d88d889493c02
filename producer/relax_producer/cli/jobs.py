"""Commands about jobs."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from relax_core.errors import InputError
from relax_core.progress import line as progress_line
from relax_producer.cli import options

if TYPE_CHECKING:
    from relax_core.jobs.job import Job
    from relax_producer.api.client import Client, Ticket

_scope = click.option("--kb", metavar="NAME", help="The job's knowledge base, if several have this id.")


def _connected(store: str | None, prefix: str | None) -> "Client":
    from relax_producer.api.client import Client

    client = Client(store, prefix=prefix)
    client.server.check()
    return client


def _tickets(client: "Client", job_ids: Sequence[str], kb: str | None) -> "list[Ticket]":
    from relax_producer.api.client import Ticket

    return [Ticket(job_id, kb) if kb else client.find(job_id) for job_id in job_ids]


@click.command()
@click.argument("job_id", metavar="[ID]", required=False)
@_scope
@options.store
def status(job_id: str | None, kb: str | None, store: str | None, prefix: str | None) -> None:
    """Show a job or, with no id, the backlog, workers and failures."""
    from relax_producer.cli import terminal
    from relax_producer.cli.screen import show

    client = _connected(store, prefix)
    if job_id is None:
        state = client.overview()
        show(state, lambda: terminal.overview(state))
    else:
        job = client.status(*_tickets(client, [job_id], kb))
        show(job, lambda: terminal.jobs([job]))


@click.command()
@click.argument("job_id", metavar="ID")
@_scope
@click.option("--wait", is_flag=True, help="Wait until the job has ended.")
@options.output
@options.store
def result(job_id: str, kb: str | None, wait: bool, output: Path | None, store: str | None, prefix: str | None) -> None:
    """Print a job's result."""
    from relax_producer.cli.screen import Screen

    client = _connected(store, prefix)
    [ticket] = _tickets(client, [job_id], kb)
    with Screen(output) as screen:
        screen.doing("waiting for the workers")
        screen.result(client.arrays(ticket, timeout=None if wait else 0))


@click.command()
@click.option("--kb", metavar="NAME", help="Only this knowledge base's jobs.")
@click.option("--after", metavar="EVENT", help="Resume after this event; 0 is all that are kept. [default: now]")
@click.option("--group", metavar="NAME", help="Share events in a consumer group, which remembers its place.")
@click.option("--consumer", metavar="NAME", help="This consumer's name in the group. [default: the host's]")
@click.option("--timeout", type=click.FloatRange(0), help="End when no event comes for this many seconds.")
@options.store
def watch(
    kb: str | None,
    after: str | None,
    group: str | None,
    consumer: str | None,
    timeout: float | None,
    store: str | None,
    prefix: str | None,
) -> None:
    """Print an event each time a job ends."""
    from relax_producer.cli.screen import line

    if kb and group:
        raise InputError("a group acknowledges every event, so --kb would lose the others. Leave one out.")
    client = _connected(store, prefix)
    progress_line.end()  # It waits for as long as it is left to.
    for event in client.watch(after, group=group, consumer=consumer, timeout=timeout):
        if kb in (None, event.kb):
            text = f"{event.event}  {event.state:9}  {event.id}" + (f"  (kb {event.kb})" if event.kb else "")
            line(event.model_dump(mode="json"), text)


@click.command()
@click.argument("job_ids", metavar="ID...", nargs=-1)
@click.option("--failed", is_flag=True, help="Every failed job (of --kb, if given), oldest first.")
@_scope
@options.store
def retry(job_ids: tuple[str, ...], failed: bool, kb: str | None, store: str | None, prefix: str | None) -> None:
    """Send failed or cancelled jobs again."""
    from relax_producer.api.client import Client

    if failed == bool(job_ids):
        raise InputError("give the ids of the jobs, or --failed.")
    client = _connected(store, prefix)
    tickets = [t for t in client.failed() if kb in (None, t.kb)] if failed else _tickets(client, job_ids, kb)
    _change(client, Client.retry, tickets)


@click.command()
@click.argument("job_ids", metavar="ID...", nargs=-1, required=True)
@_scope
@options.store
def cancel(job_ids: tuple[str, ...], kb: str | None, store: str | None, prefix: str | None) -> None:
    """Cancel queued or running jobs, or dismiss failed ones. They teach nothing."""
    from relax_producer.api.client import Client

    client = _connected(store, prefix)
    _change(client, Client.cancel, _tickets(client, job_ids, kb))


def _change(client: "Client", action: "Callable[[Client, Ticket], Job]", tickets: "list[Ticket]") -> None:
    from relax_producer.cli.screen import Screen, line

    with Screen(None) as screen:
        for ticket in tickets:
            try:
                job = action(client, ticket)
                line(job.model_dump(mode="json"), f"{job.id}: {job.state}")
            except InputError as error:
                screen.fault(error)
    sys.exit(screen.status)
