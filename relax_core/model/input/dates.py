"""Dates and times as people and programs write them. A time with no zone counts as UTC."""

import numpy as np
import polars as pl

from relax_core.model.arrays import Array
from relax_core.model.input.ambiguity import choose
from relax_core.model.input.frame import Frame
from relax_core.model.input.layout import Layout

_ISO = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?$"
_PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(?<day>.{5,20}?)"
    r"(?:(?:T|,? |,? at )(?<hour>[012]?\d):(?<minute>[0-5]\d)(?::(?<second>[0-6]\d(?:[.,]\d+)?))?"
    r"\s?(?<half>[ap])?(?:\.?m\.?)?\s?(?:Z|UTC|GMT)?\s?(?:(?<sign>[+-])(?<hours>\d\d?):?(?<minutes>\d\d)?)?)?$"
)
# A month; and the forms of C's ctime, of mail and of web servers' logs.
_RESPELT = {
    r"^(\d{4}-\d\d)$": "$1-01",
    r"^(\w{3} \w{3}) +(\d\d?) ([\d:]{8}.*) (\d{4})$": "$1 $2 $4 $3",
    r" \([A-Z]+\)$": "",
    r"(/\d{4}):": "$1 ",
}
_DAY, _NAME = r"\d\d?", "[A-Za-z]{3,9}"
_ONE_WAY = {
    rf"\d{{4}} {_DAY} {_DAY}": "%Y %m %d",
    rf"{_DAY} {_NAME} \d{{4}}": "%d %B %Y",
    rf"{_DAY} {_NAME} \d\d": "%d %B %y",
    rf"{_NAME} {_DAY} \d{{4}}": "%B %d %Y",
    rf"\d{{4}} {_NAME} {_DAY}": "%Y %B %d",
}
_ORDERS = {"day-first": "%d %m", "month-first": "%m %d"}
# 1.2.10 is a version, where 01.02.10 and 1/2/10 are dates.
_VERSION = r"^(\d\.\d\d?|\d\d?\.\d)\.\d\d$"
_SPREADSHEET_1970 = 25_569
_PLAUSIBLE = (5e8, 4e9)  # from 1985 to 2096
FIX = "Pass {dates:day-first} or {dates:month-first}, or write dates as 2026-05-31."


def seconds_of(column: pl.Series) -> pl.Series:
    """A typed date or time as seconds since 1970, to the millisecond, which is all that a spreadsheet keeps."""
    return (column.dt.epoch("us") + 500) // 1000 / 1000


def from_counts(values: pl.Series, days: bool = True) -> pl.Series | None:
    """Seconds since 1970, if the numbers are all Unix times; or, with `days`, a spreadsheet's days or 20260531."""
    numbers = values.cast(pl.Float64).fill_nan(None)
    forms = [numbers / per_second for per_second in (1, 1e3, 1e6, 1e9)]
    if days:
        digits = numbers.cast(pl.Int64, strict=False).cast(pl.String).str.to_date("%Y%m%d", strict=False)
        forms += [(numbers - _SPREADSHEET_1970) * 86_400, digits.dt.epoch("s")]
    for seconds in forms:
        if seconds.count() == numbers.count() > 0 and seconds.is_between(*_PLAUSIBLE).all():
            return (seconds * 1000 + 0.5).floor() / 1000
    return None


def written_dates(frame: Frame, at: int, text: pl.Series, layout: Layout, rows: Array) -> pl.Series:
    """The dates in `text` as seconds, null where there is none. `rows` gives each row's position in it."""
    values, ambiguous = choose(frame, text, readings, layout.dates)
    if ambiguous is not None and 2 * values.count() > text.count():
        bad = np.append(ambiguous.to_numpy(), False)[rows]
        frame.refuse(bad, at, "which may have the day or the month first.", FIX)
    return values


def readings(text: pl.Series) -> dict[str, pl.Series]:
    """Seconds since 1970 with the day first, and with the month first."""
    if text.str.contains(_ISO).all():
        moments = text.str.replace("T", " ", literal=True).str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False)
        return dict.fromkeys(_ORDERS, seconds_of(moments))
    text = text.str.normalize("NFKC")
    for pattern, usual in _RESPELT.items():
        text = text.str.replace(pattern, usual)
    parts = text.str.extract_groups(_PARTS).struct.unnest()

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "p"))
    offset = (60 * number("hours") + number("minutes")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    time = 60 * (60 * hour + number("minute") - offset) + number("second")
    day = pl.col("day").str.replace(_VERSION, "").str.replace(r"(\d)(st|nd|rd|th)\b", "$1")
    day = day.str.replace_all(r"[\s,./年月日-]+", " ").str.strip_chars()

    def seconds(order: str) -> pl.Expr:
        forms = _ONE_WAY | {rf"{_DAY} {_DAY} \d{{4}}": f"{order} %Y", rf"{_DAY} {_DAY} \d\d": f"{order} %y"}
        found = pl.coalesce(
            pl.when(pl.col("day").str.contains(f"^{shape}$")).then(pl.col("day").str.to_date(form, strict=False))
            for shape, form in forms.items()
        )
        return ((found.dt.epoch("s") + time) * 1000 + 0.5).floor() / 1000

    return parts.with_columns(day).select(**{name: seconds(order) for name, order in _ORDERS.items()}).to_dict()
