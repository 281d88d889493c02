"""The columns that hold the sentences behind a target's counts, one on each line."""

from pathlib import Path

import polars as pl

SENTENCES = ("positive_sentences", "negative_sentences", "neutral_sentences")
_LONGEST_CELL = 32_000  # Excel's limit is 32,767 characters, and it breaks the rows of a CSV that has more.


def fitted_to(output: Path | None, table: pl.DataFrame) -> pl.DataFrame:
    """For a spreadsheet, with only as many whole sentences as a cell holds. The clearest come first, so they stay."""
    if not output or output.suffix.lower() not in (".csv", ".tsv", ".xlsx"):
        return table
    cells = pl.col(SENTENCES)
    return table.with_columns((cells + "\n").str.head(_LONGEST_CELL).str.replace(r"\n[^\n]*$", ""))
