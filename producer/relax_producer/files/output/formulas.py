"""Keeps text in a CSV file from being run as a formula, with an apostrophe that reading takes off again."""

import polars as pl

_RISKY = r"'*[=+\-@\t\r]"
_PLAIN_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def escaped(text: pl.Series) -> pl.Series:
    if not (risky := text.str.contains(f"^{_RISKY}")).any():
        return text
    return ("'" + text).zip_with((risky & ~text.str.contains(_PLAIN_NUMBER)).fill_null(False), text).alias(text.name)


def unescaped(text: pl.Series) -> pl.Series:
    return text.str.replace(f"^'({_RISKY})", "$1")
