"""The parts of a written time, which dates and durations share."""

import polars as pl


def part(name: str) -> pl.Expr:
    """A column of digits, with either decimal mark, as a number. A part that is not written is 0."""
    return pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).fill_null(0)


def seconds() -> pl.Expr:
    """From the columns `hour`, `minute`, `second` and `half`, which is the a or p of a 12-hour clock."""
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(part("hour")).otherwise(part("hour") % 12 + 12 * (half == "p"))
    return 60 * (60 * hour + part("minute")) + part("second")


def rounded(seconds: pl.Series) -> pl.Series:
    """To the millisecond, which is all that a spreadsheet keeps."""
    return (seconds * 1000 + 0.5).floor() / 1000
