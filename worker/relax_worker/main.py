"""The `relax-worker` command."""

import os
import signal
import sys

import click


@click.command(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.option("--store", metavar="URL", help="The Redis URL. [env: RELAX_STORE]")
@click.option("--prefix", help="What this deployment's Redis keys start with. [env: RELAX_PREFIX]")
@click.option("--queue", "queues", multiple=True, help="A queue to serve; repeatable. [env: RELAX_QUEUE]")
@click.option("--concurrency", type=click.IntRange(1), default=1, show_default=True, help="Jobs at a time.")
@click.option("--threads", type=click.IntRange(1), help="Threads for each job. [default: cores / concurrency]")
@click.option("--metrics-port", type=click.IntRange(1, 65535), help="Serve Prometheus metrics on this port.")
@click.option("--metrics-host", default="127.0.0.1", show_default=True, help="The address to serve them on.")
@click.option("--check", is_flag=True, help="Only end with 0 if a worker on this host can take and finish a job.")
@click.option("--warm-up", is_flag=True, help="Only compile the solver, as when building an image.")
def main(
    store: str | None,
    prefix: str | None,
    queues: tuple[str, ...],
    concurrency: int,
    threads: int | None,
    metrics_port: int | None,
    metrics_host: str,
    check: bool,
    warm_up: bool,
) -> None:
    """Run jobs from Redis until stopped. Start any number, on any host that reaches it."""
    from relax_core.errors import RelaxError
    from relax_core.resources import cores
    from relax_core.settings import Settings

    if warm_up:
        from relax_core.progress import line

        with line.shown("compiling the solver"):
            from relax_core import warm_up as compiling

            compiling.warm_up()
        return

    try:
        if not all(hasattr(signal, name) for name in ("SIGUSR2", "SIGKILL")):
            raise RelaxError(
                "a worker needs the signals of a POSIX system (SIGUSR2 and SIGKILL), as on Linux or macOS. "
                "On Windows, run it in WSL or Docker. `relax label`, `submit` and `serve` need none of them."
            )
        settings = Settings.load(store=store, prefix=prefix, threads=threads)
        served = [Settings.load(queue=queue).queue for queue in queues] or [settings.queue]
        threads = settings.threads or max(cores() // concurrency, 1)
        os.environ.setdefault("POLARS_MAX_THREADS", str(threads))  # Read when polars is imported.

        from relax_core.stores.server import Server
        from relax_worker.migrating import migrate_in_subprocess
        from relax_worker.recovery import check_health

        server = Server(settings, migrate_in_subprocess)
        if check:
            check_health(server)
            return

        from relax_worker.service import serve

        sys.exit(serve(server, served, concurrency, threads, (metrics_host, metrics_port) if metrics_port else None))
    except RelaxError as error:
        click.echo(f"relax-worker: {error}", err=True)
        sys.exit(error.exit_status)
