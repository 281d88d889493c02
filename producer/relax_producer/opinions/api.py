"""`label_opinions`: from files of reviews to a table of targets."""

import logging
import os
from collections.abc import Callable, Iterator
from importlib.util import find_spec

import polars as pl

from relax_core.errors import InputError, RelaxError
from relax_core.model.input.layout import Layout
from relax_core.run import run
from relax_producer.client import Client
from relax_producer.files.sources import FileName
from relax_producer.opinions.reviews import read_products, read_targets
from relax_producer.stores import StoreName, opened

_log = logging.getLogger("relax.opinions")


def label_opinions(
    *files: FileName,
    kb: str | None = None,
    targets: FileName | None = None,
    text_column: str | None = None,
    model: str | None = None,
    lexicon: FileName | None = None,
    learn: bool = True,
    client: Client | None = None,
    encoding: str | None = None,
    store: StoreName = None,
    prefix: str | None = None,
    say: Callable[[str], None] = _log.warning,
) -> Iterator[pl.DataFrame]:
    """For each file, which is one product, a table of its targets. With a `client`, the workers solve the tasks."""
    if not all(map(find_spec, ("spacy", "vaderSentiment", "wordfreq"))):
        raise RelaxError("opinions needs an optional extra. In the project's folder, run: pip install '.[opinions]'")
    from relax_producer.opinions.language import English
    from relax_producer.opinions.products import Analysis

    layout = Layout(encoding=encoding)
    products = read_products([os.fspath(name) for name in files], text_column, layout)
    given = read_targets(os.fspath(targets), layout) if targets else {}
    if absent := sorted(given.keys() - {product.name for product in products}):
        if len(absent) == len(given):
            raise InputError(f"{targets}: no file is named for any of its products ({', '.join(absent):.200}).")
        say(f"{targets}: the rows of {', '.join(absent):.200} are not used, since no file is named so.")
    english = English(
        model or os.environ.get("SPACY_MODEL") or "en_core_web_sm", os.fspath(lexicon) if lexicon else None
    )
    with opened(store, prefix) as found:
        for product in products:
            analysis = Analysis(product, given.get(product.name, []), english, found, {"kb": kb, "learn": learn}, say)
            result = None
            if not (task := analysis.task):
                say(f"{product.name}: its reviews hold no opinion target.")
            elif client:
                result = client.arrays(client.submit(task, replace=True, timeout=None))
            else:
                result = run(task, found, replace=True)
            yield analysis.table(result)
