"""`relax serve`."""

import os
import sys
from contextlib import closing
from typing import TYPE_CHECKING

import click

from relax_core.errors import InputError
from relax_core.progress import line
from relax_core.progress.stages import doing
from relax_producer.cli import options

if TYPE_CHECKING:
    from relax_core.settings import Settings

_CHILD = [sys.executable, "-P", "-c", "from relax_producer.cli.main import main; main()", "serve", "--channel"]


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but a loopback address needs RELAX_TOKEN.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one.")
@click.option("--workers", type=click.IntRange(1, 256), default=1, show_default=True, help="Processes on that port.")
@click.option("--queue", help="With Redis, the queue that jobs join. [env: RELAX_QUEUE; default: default]")
@click.option("--channel", type=int, hidden=True)
@options.store
def serve(
    host: str, port: int, workers: int, queue: str | None, channel: int | None, store: str | None, prefix: str | None
) -> None:
    """Serve scores, the review pages and the HTTP API. With SQLite it runs jobs itself; with Redis it enqueues them."""
    doing("starting the server")
    if channel is not None:
        line.end()  # The parent has the terminal.
    from relax_core.settings import Settings

    settings = Settings.load(store=store, prefix=prefix, queue=queue)
    if workers > 1:
        return _serve_several(settings, host, port, workers)
    from relax_producer.web.server import as_child, listening

    if channel is not None:
        with as_child(settings, channel) as child:
            child.warm_up()
            return child.serve_until_stopped()
    with listening(settings, host, port) as server:
        server.warm_up()
        _announce(server.address)
        return server.serve_until_stopped()


def _serve_several(settings: "Settings", host: str, port: int, count: int) -> None:
    from relax_core.opening import open_store
    from relax_producer.web.common import metrics
    from relax_producer.web.listener import address_of, bound
    from relax_producer.web.processes import Parent

    if os.name != "posix":
        raise InputError("several processes cannot share a port on this system.", "Leave out {workers}.")
    with closing(bound(settings, host, port)) as listener, metrics.shared():
        with closing(open_store(settings)) as store:
            store.names()  # A store that cannot be used is refused once, and an old one is migrated once.
        Parent(listener, _CHILD, settings).serve_until_stopped(count, lambda: _announce(address_of(listener)))


def _announce(address: str) -> None:
    line.end()
    click.echo(f"relax: serving {address} (the API is under /api). Stop with Ctrl-C.", err=True)
