"""Flags that several commands share."""

import codecs
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from relax_core.errors import InputError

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


def _encoding(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    try:
        return name and codecs.lookup(name).name
    except LookupError:
        raise click.BadParameter("it is not a known encoding. Try utf-8, latin-1 or shift-jis.") from None


encoding = click.option("--encoding", callback=_encoding, help="If not UTF-8, UTF-16 or Windows-1252.")
layout = together(
    click.option("--nodes", metavar="FILE", help="The node table that goes with an edge table."),
    *(
        click.option(f"--{role}-column", metavar="NAME", help=f"The column{also} of {what}.")
        for role, also, what in (
            ("source", "", "each edge's source, by header or number"),
            ("target", "", "each edge's target"),
            ("weight", " or attribute", "weights"),
            ("relation", " or attribute", "relations"),
            ("id", "", "ids in the node table"),
            ("label", " or attribute", "known labels"),
            ("task", "", "days, say: each value becomes a task"),
        )
    ),
    click.option("--link", multiple=True, metavar="A:B", help="Join each row's A to its B, as two kinds of node."),
    click.option("--no-header", is_flag=True, help="The first row is data."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where 1,234 is ambiguous."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook, where several fit."),
    encoding,
)
task_flags = together(
    click.option("--labels", metavar="A,B,...", help="The labels to choose among. [default: those mentioned]"),
    click.option("--kb", metavar="NAME", help="The knowledge base to start from and add to."),
    click.option("--id", "id_", metavar="ID", help="The task's id. [default: a hash of its content]"),
    click.option("--method", type=click.Choice(["auto", "classic"]), help="[default: auto, which tunes itself]"),
    click.option("--max-iterations", type=int, help="The most sweeps to make. [default: 300]"),
    click.option("--tolerance", type=float, help="Stop when no probability moves by this. [default: 0.0001]"),
    click.option("--lambda", "lambda_", type=float, help="How much classic trusts past tasks. [default: 0.1]"),
    click.option("--rank", metavar="LABEL", help="Order the unknown nodes by how likely this label is."),
    click.option("--top", type=int, metavar="N", help="With --rank, give only the first N."),
    layout,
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
    say: Callable[[str], None],
    labels: str | None,
    kb: str | None,
    id_: str | None,
    no_learn: bool = False,
    **options: Any,
) -> "Iterator[Placed]":
    """The tasks that the flags of `inputs` describe."""
    import csv

    from relax_producer.files.layout import Layout
    from relax_producer.files.reading import read_tasks

    layout = Layout(**{name: options.pop(name) for name in Layout.__annotations__})
    names = None if labels is None else [name.strip() for row in csv.reader([labels]) for name in row]
    overrides = given(labels=names, kb=kb, id=id_, learn=False if no_learn else None, options=given(**options) or None)
    return read_tasks(files, overrides, layout, say)


def protect(output: Path | None, *inputs: str | None) -> None:
    for name in inputs:
        if output and name and output.exists() and Path(name).exists() and output.samefile(name):
            raise InputError(f"-o {output} would overwrite an input. Name another file.")
