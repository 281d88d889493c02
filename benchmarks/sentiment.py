"""Holds `relax opinions` against the aspects and polarities that people marked.

    python benchmarks/sentiment.py REVIEWS MARKED [MODEL...]

MARKED is a table of target, mentions, positive and negative. Each MODEL is tried beside the default and VADER.
"""

import sys

import polars as pl

from relax_producer import label_opinions

_PLURALS = {"ies$": "y", "(sh|ch|ss|x)es$": "$1", "([^s])s$": "$1"}


def by_stem(table: pl.DataFrame) -> pl.DataFrame:
    stem = pl.col("target").str.to_lowercase()
    for ending, singular in _PLURALS.items():
        stem = stem.str.replace(ending, singular)
    summed = table.group_by(stem).agg(pl.col("mentions", "positive", "negative").sum()).sort("target")
    return summed.with_columns(
        judged=(judged := pl.col("positive") + pl.col("negative")), share=(pl.col("negative") + 0.5) / (judged + 1)
    )


def first(table: pl.DataFrame, column: str, count: int) -> set[str]:
    return set(table.sort(column, descending=True, maintain_order=True)["target"].head(count))


def main(reviews: str, marked: str, *models: str) -> None:
    theirs = by_stem(pl.read_csv(marked))
    ways = {"default": {}, "VADER": {"lexicon": "vader"}} | {name: {"sentiment_model": name} for name in models}
    for name, keywords in ways.items():
        found = pl.concat(label_opinions(reviews, **keywords))
        aspects, both = by_stem(found.filter(label="aspect")), theirs.filter(pl.col("judged") >= 10)
        both = both.join(by_stem(found), on="target", how="left").fill_null(0.5)
        correlation = both.select(pl.corr("share", "share_right", method="spearman")).item()
        complaints = first(aspects, "negative", 10) & first(theirs, "negative", 10)
        listed = first(aspects, "mentions", 30) & set(theirs.filter(pl.col("mentions") >= 5)["target"])
        print(f"{name}: correlation {correlation:.2f}, complaints {len(complaints)} of 10, aspects {len(listed)} of 30")


if __name__ == "__main__":
    main(*sys.argv[1:])
