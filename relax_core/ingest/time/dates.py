"""Dates and times as people and programs write them."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.ingest.frames import scalars
from relax_core.ingest.frames.ambiguity import Ambiguity, Chosen, TextColumn, choose
from relax_core.ingest.frames.interning import interned
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.time import clock, zones
from relax_core.task.arrays import Array

_ISO = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?$"
_PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(?<day>.{5,20}?)"
    r"(?:(?:T|,? |,? at )(?<hour>[012]?\d):(?<minute>[0-5]\d)(?::(?<second>[0-6]\d(?:[.,]\d+)?))?"
    r"\s?(?<half>[ap])?(?:\.?m\.?)?)?$"
)
MONTH = r"^(\d{4}-\d\d)$"
# A month; and the forms of C's ctime and of web servers' logs.
_RESPELT = {MONTH: "$1-01", r"^(\w{3} \w{3}) +(\d\d?) ([\d:]{8}.*) (\d{4})$": "$1 $2 $4 $3", r"(/\d{4}):": "$1 "}
_DAY, _NAME = r"\d\d?", "[A-Za-z]{3,9}"
_ONE_WAY = {
    rf"\d{{4}} {_DAY} {_DAY}": "%Y %m %d",
    rf"{_DAY} {_NAME} \d{{4}}": "%d %B %Y",
    rf"{_NAME} {_DAY} \d{{4}}": "%B %d %Y",
    rf"\d{{4}} {_NAME} {_DAY}": "%Y %B %d",
}
_YEAR_LAST = {rf"{_DAY} {_NAME} \d\d": "%d %B %y"}
_ORDERS = {
    "day-first": _YEAR_LAST | {rf"{_DAY} {_DAY} \d{{4}}": "%d %m %Y", rf"{_DAY} {_DAY} \d\d": "%d %m %y"},
    "month-first": _YEAR_LAST | {rf"{_DAY} {_DAY} \d{{4}}": "%m %d %Y", rf"{_DAY} {_DAY} \d\d": "%m %d %y"},
    "year-first": {rf"\d\d {_DAY} {_DAY}": "%y %m %d", rf"\d\d {_NAME} {_DAY}": "%y %B %d"},
}
ORDERS = tuple(_ORDERS)
_LAST_SHORT_YEAR = 2049
# 1.2.10 and 22.04.1 are versions, where 01.02.10 and 1/2/10 are dates.
_VERSION = r"^((\d\.\d\d?|\d\d?\.\d)\.\d\d|\d\d?\.\d\d?\.\d)$"
_SPREADSHEET_1970 = 25_569
_PLAUSIBLE = (5e8, 4e9)  # from 1985 to 2096


class Written(NamedTuple):
    """The dates in a text column."""

    readings: dict[str, pl.Series]  # for each order, the seconds since 1970 that the clock shows
    zoned: list[tuple[zones.Zone, pl.Series]]  # each zone, and the cells that name it

    def in_utc(self, shown: pl.Series, zone: zones.Zone = 0) -> pl.Series:
        """One of the readings. `zone` is that of the cells that name none."""
        seconds = zones.to_utc(shown, zone)
        for own, named in self.zoned:
            seconds = zones.to_utc(shown, own).zip_with(named, seconds)
        return seconds


def seconds_of(column: pl.Series) -> pl.Series:
    """A typed date or time as seconds since 1970, to the millisecond, which is all that a spreadsheet keeps."""
    return (column.dt.epoch("us") + 500) // 1000 / 1000


def iso_seconds(text: pl.Series) -> pl.Series | None:
    """The same, if every cell is written as 2026-05-31 08:00:00 is."""
    if not text.str.contains(_ISO).all():
        return None
    return seconds_of(text.str.replace("T", " ", literal=True).str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False))


def from_counts(values: pl.Series, days: bool = True) -> pl.Series | None:
    """Seconds since 1970, if the numbers are all Unix times; or, with `days`, a spreadsheet's days or 20260531."""
    numbers = values.cast(pl.Float64).fill_nan(None)
    if not numbers.count():
        return None
    # The forms lie far apart in size, so one number tells which to try.
    size = numbers.drop_nulls()[0]
    if size >= _PLAUSIBLE[0] / 2:
        seconds = numbers / _per_second(size)
    elif not days or size < _SPREADSHEET_1970:
        return None
    elif size < 1e5:
        seconds = (numbers - _SPREADSHEET_1970) * 86_400
    else:
        seconds = numbers.cast(pl.Int64, strict=False).cast(pl.String).str.to_date("%Y%m%d", strict=False).dt.epoch("s")
    fits = seconds.count() == numbers.count() and seconds.is_between(*_PLAUSIBLE).all()
    return clock.rounded(seconds) if fits else None


def unix_milliseconds(count: float) -> int | None:
    """The same for one number, if it is a Unix time."""
    seconds = count / _per_second(count)
    return math.floor(seconds * 1000 + 0.5) if _PLAUSIBLE[0] <= seconds <= _PLAUSIBLE[1] else None


def _per_second(count: float) -> float:
    return next((each for each in (1, 1e3, 1e6) if count < 10 * each * _PLAUSIBLE[1]), 1e9)


def written_dates(cells: TextColumn, layout: Layout, zone: zones.Zone = 0, orders: Collection[str] = ORDERS) -> Chosen:
    """Seconds since 1970, null where a cell is no date. `zone` is that of the cells that name none."""
    found = parse(cells.text, layout)
    found = found._replace(readings={order: values for order, values in found.readings.items() if order in orders})
    years = ", {dates:year-first}" if found.readings.get("year-first", pl.Series()).count() else ""
    ambiguity = Ambiguity(
        "dates",
        lambda text: parse(text, layout).readings,
        f"which may have the {'year, the ' if years else ''}day or the month first.",
        f"Pass {{dates:day-first}}{years} or {{dates:month-first}}, or write dates as 2026-05-31.",
    )
    shown, conventions = choose(cells, found.readings, ambiguity, layout.dates)
    if shown.count() < cells.text.count():
        unclear = cells.text.str.contains(rf"^.{{6,}}\d:\d\d\S*( ?[AP]M)? [(\[]?({'|'.join(zones.AMBIGUOUS)})\b")
        cells.refuse_ambiguous(unclear & shown.is_null(), zones.FAULT, zones.FIX)
    return Chosen(found.in_utc(shown, zone), conventions)


def parse(text: pl.Series, layout: Layout) -> Written:
    zoned = list[tuple[zones.Zone, pl.Series]]()
    if readings := _readings_of_few(text):
        return Written(_without_unlikely(readings, text, layout), zoned)
    if (seconds := iso_seconds(text)) is None:
        text = text.str.normalize("NFKC")
        for pattern, usual in _RESPELT.items():
            text = text.str.replace(pattern, usual)
        text, zoned = zones.split(text, layout.time_zone)
        seconds = iso_seconds(text)
    if seconds is not None:
        return Written(dict.fromkeys(_ORDERS, seconds), zoned)
    return Written(_without_unlikely(_readings(text), text, layout), zoned)


def _without_unlikely(readings: dict[str, pl.Series], text: pl.Series, layout: Layout) -> dict[str, pl.Series]:
    if not layout.dates and _year_comes_last(readings, text.str.contains(r"^\d\d\W[A-Za-z]").any()):
        del readings["year-first"]
    return readings


def _readings_of_few(text: pl.Series) -> dict[str, pl.Series] | None:
    """A short cut, if each cell is a date in digits with no zone."""
    if len(text) > scalars.FEW_ROWS or not all(cell and cell[-1] != "Z" for cell in text):
        return None
    found = {order: [scalars.date(cell, order) for cell in text] for order in _ORDERS}
    if all(None in values for values in found.values()):
        return None
    return {order: pl.Series(order, values, pl.Float64) for order, values in found.items()}


def _readings(text: pl.Series) -> dict[str, pl.Series]:
    parts = text.str.extract_groups(_PARTS).struct.unnest()
    time = parts.select(clock.seconds()).to_series()
    # A log has few days, however many times it has.
    levels, [rows] = interned([parts["day"].fill_null("")])
    levels = levels.str.replace(_VERSION, "").str.replace(r"(\d)(st|nd|rd|th)\b", "$1")
    days = levels.str.replace_all(r"[\s,./年月日-]+", " ").str.strip_chars().to_frame("day")
    found = days.select(
        **{order: pl.coalesce(map(_day, (_ONE_WAY | forms).items())) for order, forms in _ORDERS.items()}
    )
    return {day.name: clock.rounded(day.dt.epoch("s").gather(rows) + time) for day in found}


def _day(way: tuple[str, str]) -> pl.Expr:
    shape, form = way
    day = pl.when(pl.col("day").str.contains(f"^{shape}$")).then(pl.col("day").str.to_date(form, strict=False))
    if "%y" not in form:
        return day
    return pl.when(day.dt.year() > _LAST_SHORT_YEAR).then(day.dt.offset_by("-100y")).otherwise(day)


def _year_comes_last(readings: dict[str, pl.Series], named_months: bool) -> bool:
    """With the year first, 13/03/26 and 14/03/26 would lie far wider apart, and further back."""
    *others, first = (values.drop_nulls().to_numpy() for values in readings.values())

    def beats(last: Array) -> bool:
        if len(last) != len(first) or not len(first):
            return len(last) > len(first)
        more_recent = last.min() > first.min()
        if named_months:  # 03-Feb-26 is the custom, unless the dates speak against it.
            return bool(more_recent or np.ptp(last) <= 3 * np.ptp(first))
        # Read as years, the days of a long log would run from 2001 to 2031, past both of its ends.
        return bool(more_recent and (3 * np.ptp(last) < np.ptp(first) or last.max() < first.max()))

    return any(map(beats, others))
