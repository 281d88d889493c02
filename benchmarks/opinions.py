"""F1 of `relax opinions` on labelled targets that you supply, and what the graph and memory each add.

    python benchmarks/opinions.py FOLDER [--halves]

The folder holds products/, and targets.csv with the columns product, target, label, mentions and human.
With --halves, the products are halved in every way, and each half is scored with the other's labels and without.
"""

import os
import sys
from functools import cache, partial
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

from relax_core.ingest.frames.layout import Layout
from relax_core.run import run
from relax_core.stores.sqlite import SqliteStore
from relax_producer.opinions.corrections import LABELS, Given
from relax_producer.opinions.grammar.lexicon import lexicon_polarity, vader
from relax_producer.opinions.language import English
from relax_producer.opinions.products import Analysis
from relax_producer.opinions.reading.reviews import ReviewColumns, read_products

folder = Path(sys.argv[1])
targets = pl.read_csv(folder / "targets.csv")
products = read_products(sorted(map(str, (folder / "products").iterdir())), ReviewColumns(), Layout(), print)
english = English(os.environ.get("SPACY_MODEL", "en_core_web_sm"), vader())
polarity = partial(lexicon_polarity, english.opinion_words)  # It has no part in the labels.
parse = english.parse
parsed = cache(lambda reviews: list(parse(reviews)))
english.parse = lambda reviews, progress: parsed(tuple(reviews))


@cache
def analysed(product: int, rows: tuple[Given, ...], kb: str | None, graph: bool) -> Analysis:
    header = {"kb": kb} | ({} if graph else {"edges": []})
    return Analysis(products[product], rows, english, SqliteStore(None), header, print)


def label(scored: pl.DataFrame, known: pl.DataFrame, kb: str | None, graph: bool = True) -> pl.DataFrame:
    """Products that are not scored go first."""
    store, tables = SqliteStore(None), []
    given = pl.concat([scored.with_columns(label=pl.lit(None, pl.String)), known])
    for k, product in sorted(enumerate(products), key=lambda pair: pair[1].name in scored["product"]):
        rows = tuple(Given(*row, False) for row in given.filter(product=product.name).select("target", "label").rows())
        analysis = analysed(k, rows, kb, graph)
        result = run(analysis.task, store)
        if scored.is_empty() or product.name in scored["product"]:
            tables.append(analysis.table(result, polarity, print).select("product", "target", found="label"))
    return pl.concat(tables)


def f1_of(*runs: tuple[pl.DataFrame, pl.DataFrame]) -> list[float]:
    """Of each label, and then the mean of entity and aspect."""
    rows = pl.concat([scored.join(found, on=["product", "target"]) for scored, found in runs])
    right = rows.filter(pl.col("label") == pl.col("found"))["label"]
    f1 = [2 * (right == y).sum() / ((rows["label"] == y).sum() + (rows["found"] == y).sum()) for y in LABELS]
    return [*f1, sum(f1[:2]) / 2]


def score(name: str, *runs: tuple[pl.DataFrame, pl.DataFrame]) -> None:
    print("{:12} entity {:.3f}  aspect {:.3f}  nil {:.3f}  mean of the two {:.3f}".format(name, *f1_of(*runs)))


def compare_halves(without_labels: pl.DataFrame) -> None:
    names, figures = sorted(set(targets["product"])), []
    for size in {len(names) // 2, -(-len(names) // 2)}:
        for half in combinations(names, size):
            scored, known = (targets.filter(pl.col("product").is_in(half) == side) for side in (True, False))
            figures.append([f1_of((scored, found))[-1] for found in (without_labels, label(scored, known, "k"))])
    (before, after), gains = np.mean(figures, axis=0), np.diff(figures)
    print(f"{len(gains)} halves: {before:.3f} without the other half's labels, and {after:.3f} with them")
    print(f"worse in {np.sum(gains < 0)}; the gains range from {gains.min():+.3f} to {gains.max():+.3f}")


nothing = targets.clear()
score("priors only", (targets, label(targets, nothing, None, graph=False)))
score("alone", (targets, label(targets, nothing, None)))
score("with memory", (targets, remembered := label(targets, nothing, "k")))
one, other = (targets.filter(pl.col("product").is_in(sorted(set(targets["product"]))[half::2])) for half in (0, 1))
score("taught", (one, label(one, other, "k")), (other, label(other, one, "k")))
mistakes = remembered.join(targets, on=["product", "target"]).filter(pl.col("label") != pl.col("found"))
mended = [half.join(mistakes, on=["product", "target"], how="semi") for half in (other, one)]
score("corrected", *((half, label(half, given, "k")) for half, given in zip((one, other), mended, strict=True)))

extracted = {(product, english.key(target)) for product, target, _ in label(nothing, nothing, None).rows()}
marked = targets.filter(human=1).select("product", "target", "mentions").rows()
hits = sum(mentions for product, target, mentions in marked if (product, english.key(target)) in extracted)
print(f"found {hits / sum(row[2] for row in marked):.1%} of the marked targets, by mentions")
if "--halves" in sys.argv:
    compare_halves(remembered)
