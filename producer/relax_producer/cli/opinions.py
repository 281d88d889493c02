"""`relax opinions`."""

import sys
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import click

from relax_core.errors import InputError, RelaxError
from relax_producer.cli import options


@click.command()
@click.argument("files", nargs=-1, required=True)
@click.option("--kb", metavar="NAME", help="The knowledge base that carries what one product taught to the next.")
@click.option("--targets", metavar="TABLE", help="product,target[,label]; or an earlier output, with corrections.")
@click.option("--text-column", metavar="NAME", help="The column of reviews. [default: text]")
@click.option(
    "--model", default="en_core_web_sm", envvar="SPACY_MODEL", help="A spaCy model's name or folder. [env: SPACY_MODEL]"
)
@click.option("--lexicon", metavar="PATH", help="Opinion words, in place of VADER's.")
@click.option("--no-learn", is_flag=True, help="Use the knowledge base, and leave it as it was.")
@click.option("--submit", is_flag=True, help="Have the workers solve the tasks.")
@click.option("--queue", help="The queue to join; implies --submit.")
@options.encoding
@options.output
@options.store
def opinions(
    files: tuple[str, ...],
    kb: str | None,
    targets: str | None,
    text_column: str | None,
    model: str,
    lexicon: str | None,
    no_learn: bool,
    submit: bool,
    queue: str | None,
    encoding: str | None,
    output: Path | None,
    store: str | None,
    prefix: str | None,
) -> None:
    """Sort what reviews talk about into entities, aspects and nil. Each file is one product."""
    if not all(map(find_spec, ("spacy", "vaderSentiment", "wordfreq"))):
        raise RelaxError("opinions needs an optional extra. In the project's folder, run: pip install '.[opinions]'")
    from relax_core.run import run
    from relax_producer.cli.screen import Screen
    from relax_producer.client import Client
    from relax_producer.files.layout import Layout
    from relax_producer.files.writing import table_file
    from relax_producer.local import opened
    from relax_producer.opinions.language import English
    from relax_producer.opinions.products import Analysis
    from relax_producer.opinions.reviews import read_products, read_targets

    options.protect(output, *files)
    products = read_products(files, text_column, Layout(encoding=encoding))
    given = read_targets(targets, Layout(encoding=encoding)) if targets else {}
    if absent := sorted(given.keys() - {product.name for product in products}):
        options.protect(output, targets)
        if len(absent) == len(given):
            raise InputError(f"{targets}: no file is named for any of its products ({', '.join(absent):.200}).")
    with ExitStack() as stack:
        screen, kept = stack.enter_context(Screen(None)), stack.enter_context(opened(store, prefix))
        client = stack.enter_context(Client(store, queue=queue, prefix=prefix)) if submit or queue else None
        write = stack.enter_context(table_file(output)) if output else None
        if absent:
            screen.say(f"{targets}: the rows of {', '.join(absent):.200} are not used, since no file is named so.")
        english = English(model, lexicon)
        for done, product in enumerate(products):
            screen.doing(product.name, done, len(products))
            analysis = Analysis(
                product, given.get(product.name, []), english, kept, {"kb": kb, "learn": not no_learn}, screen.say
            )
            result = None
            if not (task := analysis.task):
                screen.say(f"{product.name}: its reviews hold no opinion target.")
            else:
                result = (
                    client.arrays(client.submit(task, replace=True, timeout=None))
                    if client
                    else run(task, kept, replace=True)
                )
            (write or screen.rows)(analysis.table(result))
    sys.exit(screen.status)
