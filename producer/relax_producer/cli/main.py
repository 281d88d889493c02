"""The command's entry point, and how errors end it."""

import atexit
import gc
import logging
import os
import sys
from typing import Any

import click

from relax_core.compiled import when_compiling
from relax_core.errors import RelaxError
from relax_core.progress import line
from relax_core.progress.stages import doing
from relax_producer.cli import checking, jobs, knowledge, labelling, opinions, serving
from relax_producer.cli.interrupts import interruptible
from relax_producer.cli.wording import worded


class _Remarks(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with line.paused():
            click.echo(f"relax: {self.format(record)}", err=True)


def _compile_ahead(missed: list[str]) -> None:
    from relax_core.compiled import ahead

    ahead.start(missed)


def _leave(status: list[object]) -> None:
    """Taking the libraries apart would add a twentieth of a second, and every file is closed by now."""
    if status == [0]:
        sys.stdout.flush()
        os._exit(0)


class _Relax(click.Group):
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        atexit.register(_leave, status := list[object]())  # Those that are registered later run first.
        # Products are kept to one thread anyway, and the idle ones would spin while the libraries load.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # polars would keep the memory of a large file's cells until the solver is at its peak.
        os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:200,muzzy_decay_ms:0")
        when_compiling.append(_compile_ahead)
        try:
            return self.main(*arguments, **keywords)
        except SystemExit as end:
            status.append(end.code)
            raise

    def invoke(self, ctx: click.Context) -> Any:
        # Collecting garbage while the libraries load, and again at exit, is a quarter of a small run.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        logging.getLogger("relax").handlers = [_Remarks()]
        try:
            with interruptible(), line.shown("relax"):
                return super().invoke(ctx)
        except RelaxError as error:
            click.echo(f"relax: {worded(error)}", err=True)
            sys.exit(error.exit_status)
        except MemoryError:
            sys.exit("relax: out of memory. Split the task, or use a larger machine.")
        except BrokenPipeError:
            # The reader has gone, as with `| head`. Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)


@click.group(cls=_Relax, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="lifelong-relax")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Label the nodes of graphs that keep coming, and learn from each one."""
    doing(f"relax {ctx.invoked_subcommand}")


for command in (
    labelling.label,
    labelling.score,
    labelling.submit,
    serving.serve,
    checking.explain,
    checking.evaluate,
    checking.report,
    jobs.status,
    jobs.result,
    jobs.watch,
    jobs.retry,
    jobs.cancel,
    knowledge.kb,
    opinions.opinions,
):
    main.add_command(command)
