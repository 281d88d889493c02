"""`relax opinions`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from relax_core.errors import InputError
from relax_producer.cli import options

if TYPE_CHECKING:
    import polars as pl


@click.command()
@click.argument("files", nargs=-1, required=True)
@click.option("--kb", metavar="NAME", help="The knowledge base that carries what one product taught to the next.")
@click.option("--targets", metavar="TABLE", help="product,target[,label]; or an earlier output, with corrections.")
@click.option(
    "--text-column", metavar="NAME", multiple=True, help="The column or key of the reviews. Repeat it for several."
)
@click.option(
    "--product-column", metavar="NAME", help="The column or key of their products. [default: the file's name]"
)
@click.option(
    "--sentiment-model", metavar="NAME|FOLDER", help="From the Hugging Face hub. [env: RELAX_SENTIMENT_MODEL]"
)
@click.option("--model", help="A spaCy model's name or folder. [env: SPACY_MODEL]")
@click.option("--lexicon", metavar="vader|PATH", help="Judge by a list of opinion words, and need no such model.")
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
    """Sort what reviews talk about into entities, aspects and nil, with the praise and complaints of each."""
    from relax_producer.api.client import Client
    from relax_producer.cli.screen import Screen
    from relax_producer.files.output.writing import table_file
    from relax_producer.opinions.api import label_opinions
    from relax_producer.opinions.corrections import corrections_in
    from relax_producer.opinions.sentences import fitted_to

    options.protect(output, *files)
    # The output may take the place of the targets, unless that would lose other products' rows.
    overwrites = options.is_same(output, targets)
    typed = corrections_in(str(output)) if output and output.is_file() and not targets else set()
    with ExitStack() as stack:
        screen = stack.enter_context(Screen(None))
        client = stack.enter_context(Client(store, queue=queue, prefix=prefix)) if submit or queue else None

        def print_rows(table: "pl.DataFrame") -> None:
            screen.rows(table, "".join(table["product"][:1]), table.columns[1 : table.columns.index("example") + 1])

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
            progress=screen.doing,
            every_target=overwrites,
            **keywords,
        )
        for table in tables:
            write(fitted_to(output, table))
            typed -= set(table.select("product", "target", "correction").rows())
        if typed:
            raise InputError(
                f"writing over {output} would lose its corrections, such as that of {min(typed)[1]!r}.",
                "Use them by passing it as {targets}, or name another file.",
            )
    sys.exit(screen.status)
