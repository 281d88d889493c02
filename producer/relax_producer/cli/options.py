"""Flags that several commands share."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from relax_producer.files.reading import Placed

F = TypeVar("F", bound=Callable[..., Any])


def together(*flags: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for flag in reversed(flags):
            command = flag(command)
        return command

    return decorate


store = together(
    click.option("--store", metavar="FILE|URL", help="A SQLite file (relax.db) or a Redis URL. [env: RELAX_STORE]"),
    click.option("--prefix", help="What this deployment's Redis keys start with. [env: RELAX_PREFIX]"),
)
output = click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    help="Write to this file; its extension picks the format.",
)
task_flags = together(
    click.option("--nodes", metavar="FILE", help="The node table that goes with an edge table."),
    click.option("--labels", metavar="A,B,...", help="The labels to choose among. [default: those mentioned]"),
    click.option("--kb", metavar="NAME", help="The knowledge base to start from and add to."),
    click.option("--id", "id_", metavar="ID", help="The task's id. [default: a hash of its content]"),
    click.option("--method", type=click.Choice(["auto", "classic"]), help="[default: auto, which tunes itself]"),
    click.option("--max-iterations", type=int, help="The most sweeps to make. [default: 300]"),
    click.option("--tolerance", type=float, help="Stop when no probability moves by this. [default: 0.0001]"),
    click.option("--lambda", "lambda_", type=float, help="How much classic trusts past tasks. [default: 0.1]"),
    click.option("--rank", metavar="LABEL", help="Order the unknown nodes by how likely this label is."),
    click.option("--top", type=int, metavar="N", help="With --rank, give only the first N."),
)
inputs = together(click.argument("files", nargs=-1, required=True), task_flags)
learning = together(
    click.option("--replace", is_flag=True, help="Solve anew, and swap what this id taught before."),
    click.option("--no-learn", is_flag=True, help="Use the knowledge base, and leave it as it was."),
)


def given(**values: Any) -> dict[str, Any]:
    return {name.rstrip("_"): value for name, value in values.items() if value is not None}


def tasks(
    files: tuple[str, ...],
    nodes: str | None,
    labels: str | None,
    kb: str | None,
    id_: str | None,
    no_learn: bool = False,
    **options: Any,
) -> "Iterator[Placed]":
    """The tasks that the flags of `inputs` describe."""
    import csv

    from relax_producer.files.reading import read_tasks

    names = None if labels is None else [name.strip() for row in csv.reader([labels]) for name in row]
    overrides = given(labels=names, kb=kb, id=id_, learn=False if no_learn else None, options=given(**options) or None)
    return read_tasks(files, overrides, nodes)
