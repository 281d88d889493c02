"""Durations, and times of day, as seconds."""

import polars as pl

from relax_core.model.input import zones

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6}
_UNITS = {
    "w": "w|wks?|weeks?",
    "d": "d|days?",
    "h": "h|hrs?|hours?",
    "m": "m|mins?|minutes?",
    "s": "s|secs?|seconds?",
    "ms": "ms",
    "us": "[uμµ]s",
}
# As in 2 days 03:10:00, 1h 30m, P1DT2H, 1.02:03:04 and 2:30 PM. Without a T, ISO's M is a month.
_FORM = (
    r"(?i)^(?<sign>-)?P?"
    + "".join(rf"(?:T?(?<{name}>\d+(?:\.\d+)?) ?(?:{spelt}),? ?)?" for name, spelt in _UNITS.items())
    + r"(?:(?:(?<days>\d+)\.|\+)?(?<first>\d+):(?<second>[0-5]\d)(?::(?<third>[0-5]\d))?(?<part>[.,]\d+)?"
    + r"\s?(?:(?<half>[ap])\.?m\.?)?)?$"
)
_NOT_ONE = r"^-?[Pp]?$|^-?P[^T]*M|^-?\d+(\.\d+)?[DHMSW]$|[\d--0-9]"


def seconds(text: pl.Series) -> pl.Series:
    """Null where a cell is neither. A time of day is what its own clock shows, in any zone."""
    text, _ = zones.split(text.set(text.str.contains(_NOT_ONE), None), None)
    parts = text.str.extract_groups(_FORM).struct.unnest()

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)

    short = parts.filter(pl.col("first").is_not_null(), pl.col("third").is_null(), pl.col("half").is_null())
    # 09:30 is hours and minutes, but 3:45 beside 1:02:03 is minutes and seconds, and so is 3:45.2.
    of_day = short["first"].str.contains(r"^([01]\d|2[0-3])$").all()
    in_minutes = bool(short["part"].count() or (parts["third"].count() and not of_day))
    half = pl.col("half").str.to_lowercase()
    hours = pl.when(half.is_null()).then(number("first")).otherwise(number("first") % 12 + 12 * (half == "p"))
    clock = 60 * (60 * hours + number("second")) + number("third")
    clock = pl.when(pl.col("third").is_null() & in_minutes).then(clock / 60).otherwise(clock) + number("part")
    units = pl.sum_horizontal(number(name) * each for name, each in _SECONDS.items()) + 86_400 * number("days")
    # Python and pandas write an hour ago as -1 day and 23 hours.
    negative = pl.when(pl.col("d").is_not_null()).then(clock - units).otherwise(-clock - units)
    total = pl.when(pl.col("sign").is_null()).then(units + clock).otherwise(negative)
    return parts.select(pl.when(pl.any_horizontal(pl.all().is_not_null())).then(total)).to_series()
