"""Commands about jobs."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from relax_producer.cli import options

if TYPE_CHECKING:
    from relax_producer.client import Client, Ticket

_scope = click.option("--kb", metavar="NAME", help="The job's knowledge base, if several have this id.")


def _find(job_id: str, kb: str | None, store: str | None, prefix: str | None) -> "tuple[Client, Ticket]":
    from relax_producer.client import Client, Ticket

    client = Client(store, prefix=prefix)
    client.server.check()
    return client, Ticket(job_id, kb) if kb else client.find(job_id)


@click.command()
@click.argument("job_id", metavar="[ID]", required=False)
@_scope
@options.store
def status(job_id: str | None, kb: str | None, store: str | None, prefix: str | None) -> None:
    """Show a job or, with no id, the backlog, workers and failures."""
    from relax_producer.cli import views
    from relax_producer.cli.screen import show
    from relax_producer.client import Client

    if job_id is None:
        state = Client(store, prefix=prefix).overview()
        show(state, lambda: views.overview(state))
    else:
        client, ticket = _find(job_id, kb, store, prefix)
        job = client.status(ticket)
        show(job, lambda: views.jobs([job]))


@click.command()
@click.argument("job_id", metavar="ID")
@_scope
@click.option("--wait", is_flag=True, help="Wait until the job has ended.")
@options.output
@options.store
def result(job_id: str, kb: str | None, wait: bool, output: Path | None, store: str | None, prefix: str | None) -> None:
    """Print a job's result."""
    from relax_producer.cli.screen import Screen
    from relax_producer.streaming import through_outage

    client, ticket = _find(job_id, kb, store, prefix)
    with Screen(output) as screen:
        screen.doing("waiting for the workers")
        screen.result(through_outage(lambda: client.arrays(ticket, timeout=None if wait else 0)))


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
    from relax_core.errors import InputError
    from relax_producer.cli.screen import Screen
    from relax_producer.client import Client

    if kb and group:
        raise InputError("a group acknowledges every event, so --kb would lose the others. Leave one out.")
    with Screen(None) as screen:
        for event in Client(store, prefix=prefix).watch(after, group=group, consumer=consumer, timeout=timeout):
            if kb in (None, event.kb):
                text = f"{event.event}  {event.state:9}  {event.id}" + (f"  (kb {event.kb})" if event.kb else "")
                screen.line(event.model_dump(mode="json"), text)
