"""`label_opinions`: from files of reviews to a table of targets."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from importlib.util import find_spec

import polars as pl

from relax_core.errors import InputError, RelaxError
from relax_core.ingest.frames.layout import Layout
from relax_core.progress.stages import Stage
from relax_core.run import run
from relax_producer.api.client import Client
from relax_producer.common.stores import StoreName, opened
from relax_producer.files.access.sources import FileName
from relax_producer.opinions.corrections import read_targets
from relax_producer.opinions.reading.reviews import ReviewColumns, read_products

_log = logging.getLogger("relax.opinions")
_NEEDED, _NEEDED_BY_A_MODEL = ("spacy", "vaderSentiment", "wordfreq"), ("huggingface_hub", "tokenizers")


def label_opinions(
    *files: FileName,
    kb: str | None = None,
    targets: FileName | None = None,
    text_column: str | Sequence[str] | None = None,
    product_column: str | None = None,
    model: str | None = None,
    sentiment_model: FileName | None = None,
    lexicon: FileName | None = None,
    learn: bool = True,
    client: Client | None = None,
    encoding: str | None = None,
    store: StoreName = None,
    prefix: str | None = None,
    say: Callable[[str], None] = _log.warning,
    progress: Callable[[str, int, int], None] = lambda what, done, most: None,
    every_target: bool = False,
) -> Iterator[pl.DataFrame]:
    """For each product, a table of its targets. With a `client`, the workers solve the tasks.

    With `every_target`, it is an error if `targets` has rows of a product that the files lack.
    """
    if not all(map(find_spec, _NEEDED if lexicon else (*_NEEDED, *_NEEDED_BY_A_MODEL))):
        raise RelaxError("opinions needs an optional extra. In the project's folder, run: pip install '.[opinions]'")
    from relax_producer.opinions.grammar.lexicon import lexicon_polarity, read_lexicon, vader
    from relax_producer.opinions.language import English
    from relax_producer.opinions.products import Analysis

    if lexicon and sentiment_model:
        raise InputError("a word list takes the place of the model.", "Pass {lexicon} or {sentiment_model}, not both.")
    layout = Layout(encoding=encoding)
    columns = ReviewColumns([text_column] if isinstance(text_column, str) else text_column or (), product_column)
    with Stage("reading the reviews"):
        products = read_products([os.fspath(name) for name in files], columns, layout, say)
    given = read_targets(os.fspath(targets), layout) if targets else {}
    if absent := sorted(given.keys() - {product.name for product in products}):
        if len(absent) == len(given):
            raise InputError(f"{targets}: the reviews are of none of its products ({', '.join(absent):.200}).")
        if every_target:
            raise InputError(
                f"writing over {targets} would lose the rows of {', '.join(absent):.200}. Name another file."
            )
        say(f"{targets}: the rows of {', '.join(absent):.200} are not used, since there are no reviews of those.")
    words = read_lexicon(os.fspath(lexicon)) if lexicon else vader()
    with Stage("loading the parser"):
        english = English(model or os.environ.get("SPACY_MODEL") or "en_core_web_sm", words)
    sentiment = None
    if not lexicon:
        from relax_producer.opinions.sides.polarity import DEFAULT_MODEL, SentimentModel

        name = os.fspath(sentiment_model or os.environ.get("RELAX_SENTIMENT_MODEL") or DEFAULT_MODEL)
        with Stage("loading the sentiment model"):
            sentiment = SentimentModel(name, words, say)
    header: dict[str, object] = {"kb": kb, "learn": learn}
    with opened(store, prefix) as found:
        for product in products:
            with sentiment.reading() if sentiment else nullcontext() as polarity:
                expect, parsed = polarity.expect if polarity else None, partial(progress, f"{product.name}: parsing")
                analysis = Analysis(product, given.get(product.name, []), english, found, header, say, expect, parsed)
                result = None
                if not (task := analysis.task):
                    say(f"{product.name}: its reviews hold no opinion target.")
                elif client:
                    progress(f"{product.name}: waiting for the workers", 0, 0)
                    result = client.arrays(client.submit(task, replace=True, timeout=None))
                else:
                    result = run(task, found, replace=True, progress=partial(progress, f"{product.name}: labelling"))
                read = partial(progress, f"{product.name}: reading clauses")
                table = analysis.table(result, polarity or partial(lexicon_polarity, words), read)
            yield table
