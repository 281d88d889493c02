"""`relax serve`."""

import click

from relax_producer.cli import options


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but a loopback address needs RELAX_TOKEN.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one.")
@click.option("--queue", help="With Redis, the queue that jobs join. [env: RELAX_QUEUE; default: default]")
@options.store
def serve(host: str, port: int, queue: str | None, store: str | None, prefix: str | None) -> None:
    """Serve the review pages and the HTTP API. With SQLite it solves tasks itself; with Redis it enqueues them."""
    from relax_core.settings import Settings
    from relax_producer.web.server import listening

    with listening(Settings.load(store=store, prefix=prefix, queue=queue), host, port) as server:
        click.echo(f"relax: serving {server.address} (the API is under /api). Stop with Ctrl-C.", err=True)
        server.serve_until_stopped()
