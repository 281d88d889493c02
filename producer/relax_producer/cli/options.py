"""Flags that several commands share."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import click

from relax_core.errors import InputError, Message
from relax_core.ingest.frames.layout import DateOrder, DecimalMark, Every, Ids, TimeUnit

if TYPE_CHECKING:
    from relax_core.stores.base import Store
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


encoding = click.option("--encoding", help="If not UTF-8, UTF-16 or Windows-1252.")
unknown = click.option("--unknown", multiple=True, metavar="TEXT", help="A marker, such as NA, that means empty.")
layout = together(
    click.option("--nodes", multiple=True, metavar="FILE", help="A node table. Several are joined by id."),
    *(
        click.option(f"--{role}-column", name, metavar="NAME", help=f"The column or attribute of {what}.")
        for role, name, what in (
            ("source", "source", "each edge's source, by header or number"),
            ("target", "target", "each edge's target"),
            ("weight", "weight", "weights"),
            ("relation", "relation", "relations"),
            ("id", "id_column", "the nodes' ids"),
            ("label", "label_column", "known labels"),
            ("kind", "kind_column", "the nodes' kinds"),
            ("task", "task_column", "days, say: each value becomes a task"),
            ("time", "time_column", "each row's time, or each edge's for --every"),
            ("known-from", "known_from_column", "when each known label arrived"),
        )
    ),
    click.option("--every", type=click.Choice(get_args(Every)), help="Make a task of each such period of a log."),
    click.option("--time-zone", metavar="NAME", help="The zone of the periods, as Europe/Paris. [default: UTC]"),
    click.option("--time-unit", type=click.Choice(get_args(TimeUnit)), help="What times such as 1, 2, 3 count."),
    click.option("--rows", is_flag=True, help="Label each row of the table. Rows are joined by --link."),
    click.option(
        "--link",
        multiple=True,
        metavar="COLUMN[=KIND]|A:B",
        help="With --rows, a column of cards, users or the like. Without, join each row's A to its B, as two nodes.",
    ),
    click.option("--table", multiple=True, metavar="FILE", help="With --rows, a related table, joined by its links."),
    click.option("--delay", metavar="TIME", help="With --rows, how long after its row a label is known, as 7d."),
    click.option("--otherwise", metavar="LABEL", help="The label of a row that has none once the delay is over."),
    click.option("--undirected", is_flag=True, help="Which end of an edge is its source means nothing."),
    click.option("--ignore", multiple=True, metavar="COLUMN", help="Leave a column out."),
    click.option("--use", multiple=True, metavar="COLUMN", help="Take a column as evidence, whatever it looks like."),
    unknown,
    click.option("--no-header", is_flag=True, help="The first row is data."),
    click.option("--ids", type=click.Choice(get_args(Ids)), help="How to read ids such as 2.0, and D3's links."),
    click.option("--decimal", type=click.Choice(get_args(DecimalMark)), help="The decimal mark, as in 1,234."),
    click.option("--dates", type=click.Choice(get_args(DateOrder)), help="How to read 01/02/2026 or 26-03-01."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook, where several fit."),
    encoding,
    click.option("-q", "--quiet", is_flag=True, help="Do not say how the input was read."),
)
task_flags = together(
    click.option("--labels", metavar="A,B,...", help="The labels to choose among. [default: those mentioned]"),
    click.option("--kb", metavar="NAME", help="The knowledge base to start from and add to."),
    click.option("--id", metavar="ID", help="The task's id. [default: a hash of its content]"),
    click.option("--time", metavar="DATE", help="When the graph was seen, as 2026-05-31 or 2026-05-31T12:00Z."),
    click.option("--method", type=click.Choice(["auto", "classic"]), help="[default: auto, which tunes itself]"),
    click.option("--max-iterations", type=int, help="The most sweeps to make. [default: 300]"),
    click.option("--tolerance", type=float, help="Stop when no probability moves by this. [default: 0.0001]"),
    click.option("--lambda", "lambda_", type=float, help="How much classic trusts past tasks. [default: 0.1]"),
    click.option("--rank", metavar="LABEL", help="Order the unknown nodes by how likely this label is."),
    click.option("--top", type=int, metavar="N", help="With --rank, give only the first N."),
    click.option(
        "--precision", type=float, metavar="P", help="With --rows, find the threshold that is right so often: 0.8."
    ),
    click.option("--only", multiple=True, metavar="KIND", help="List only nodes of this kind."),
    layout,
)
inputs = together(click.argument("files", nargs=-1, required=True), task_flags)
learning = together(
    click.option("--replace", is_flag=True, help="Solve anew, and swap what this id taught before."),
    click.option("--no-learn", is_flag=True, help="Use the knowledge base, and leave it as it was."),
)


def tasks(
    files: tuple[str, ...],
    nodes: tuple[str, ...],
    say: Callable[[Message], None],
    quiet: bool,
    labels: str | None,
    no_learn: bool = False,
    table: tuple[str, ...] = (),
    store: "Store | None" = None,
    **keywords: Any,
) -> "Iterator[Placed]":
    """The tasks that the flags of `inputs` describe."""
    import csv

    from relax_producer.common.keywords import FileKeywords, split
    from relax_producer.common.reporting import InputReporter
    from relax_producer.files.reading import read_placed

    keywords["labels"] = None if labels is None else [name.strip() for row in csv.reader([labels]) for name in row]
    layout, overrides = split(keywords | {"learn": False if no_learn else None}, FileKeywords.__annotations__)
    return read_placed(files, nodes, layout, overrides, InputReporter((lambda _: None) if quiet else say), table, store)


def is_same(output: Path | None, name: str | None) -> bool:
    return bool(output and name and output.exists() and Path(name).exists() and output.samefile(name))


def protect(output: Path | None, *inputs: str | None) -> None:
    if any(is_same(output, name) for name in inputs):
        raise InputError(f"-o {output} would overwrite an input. Name another file.")
