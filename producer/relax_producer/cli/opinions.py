"""`relax opinions`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from relax_producer.cli import options

if TYPE_CHECKING:
    import polars as pl


@click.command()
@click.argument("files", nargs=-1, required=True)
@click.option("--kb", metavar="NAME", help="The knowledge base that carries what one product taught to the next.")
@click.option("--targets", metavar="TABLE", help="product,target[,label]; or an earlier output, with corrections.")
@click.option("--text-column", metavar="NAME", help="The column of reviews. [default: text]")
@click.option("--model", help="A spaCy model's name or folder. [env: SPACY_MODEL]")
@click.option("--lexicon", metavar="PATH", help="Opinion words, in place of VADER's.")
@click.option("--no-learn", is_flag=True, help="Use the knowledge base, and leave it as it was.")
@click.option("--submit", is_flag=True, help="Have the workers solve the tasks.")
@click.option("--queue", help="The queue to join; implies --submit.")
@options.encoding
@options.output
@options.store
def opinions(
    files: tuple[str, ...],
    targets: str | None,
    no_learn: bool,
    submit: bool,
    queue: str | None,
    encoding: str | None,
    output: Path | None,
    store: str | None,
    prefix: str | None,
    **keywords: Any,
) -> None:
    """Sort what reviews talk about into entities, aspects and nil. Each file is one product."""
    from relax_core.model.input.layout import Layout
    from relax_producer.cli.screen import Screen
    from relax_producer.client import Client
    from relax_producer.files.writing import table_file
    from relax_producer.opinions.api import label_opinions
    from relax_producer.opinions.reviews import product_name, read_targets

    options.protect(output, *files)
    # The output may take the place of the targets, unless that would lose other products' rows.
    if output and targets and read_targets(targets, Layout(encoding=encoding)).keys() - set(map(product_name, files)):
        options.protect(output, targets)
    with ExitStack() as stack:
        screen = stack.enter_context(Screen(None))
        client = stack.enter_context(Client(store, queue=queue, prefix=prefix)) if submit or queue else None

        def print_rows(table: "pl.DataFrame") -> None:
            screen.rows(table, "".join(table["product"][:1]), table.columns[1:])

        write = stack.enter_context(table_file(output)) if output else print_rows
        tables = label_opinions(
            *files,
            learn=not no_learn,
            client=client,
            store=store,
            prefix=prefix,
            encoding=encoding,
            targets=targets,
            say=screen.say,
            **keywords,
        )
        screen.doing("reviews", 0, len(files))
        for done, table in enumerate(tables, 1):
            write(table)
            screen.doing("reviews", done, len(files))
    sys.exit(screen.status)
