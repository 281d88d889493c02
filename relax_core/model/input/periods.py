"""Reads columns of times, and cuts a log into hours, days, weeks or months."""

from datetime import timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.model.arrays import Array
from relax_core.model.input import dates, markers, names
from relax_core.model.input.frame import Frame
from relax_core.model.input.interning import interned
from relax_core.model.input.layout import Layout
from relax_core.model.times import milliseconds

# For each length of period: polars' name for it, and the form of its id.
_PERIODS = {
    "hour": ("1h", "%Y-%m-%dT%H"),
    "day": ("1d", "%Y-%m-%d"),
    "week": ("1w", "%G-W%V"),
    "month": ("1mo", "%Y-%m"),
}
_HAS_ZONE = r"(?i)\d:\d\d.*(Z|UTC|GMT|[+-]\d\d?(:?\d\d)?)( \([A-Z]+\))?( \d{4})?$"
# A number above this is a Unix time. One below is a spreadsheet's day, or a date such as 20260531.
_UNIX = 1e8
_NOT_A_TIME = "which is not a date or a time. Write it as 2026-05-31 or 2026-05-31 08:00, or as Unix seconds."


class Periods(NamedTuple):
    ids: list[str]  # in order
    times: list[int]  # each one's last millisecond
    of_row: Array


def read_times(frame: Frame, at: int, layout: Layout) -> Array:
    """Milliseconds since 1970 as floats, with NaN for an empty cell. A time with no zone is in the layout's."""
    column = frame.columns[at]
    if column.dtype in (pl.Date, pl.Datetime):
        has_zone = getattr(column.dtype, "time_zone", None) is not None
        return _in_zone(dates.seconds_of(column), pl.repeat(has_zone, len(column), eager=True), layout)
    levels, [rows] = interned([names.text(frame, at).str.strip_chars()])
    levels = levels.set(pl.Series(markers.marked(levels, ["", *layout.unknown]), dtype=pl.Boolean), None)
    numbers = levels.cast(pl.Float64, strict=False)
    if 2 * numbers.count() > levels.count():
        seconds, has_zone_each = _from_numbers(numbers), numbers > _UNIX
    else:
        seconds = dates.written_dates(frame, at, levels, layout, rows) if levels.count() else numbers
        has_zone_each = levels.str.contains(_HAS_ZONE)
    frame.refuse(np.append((seconds.is_null() & levels.is_not_null()).to_numpy(), False)[rows], at, _NOT_A_TIME)
    found: Array = np.append(_in_zone(seconds, has_zone_each, layout), np.nan)[rows]
    return found


def cut(frame: Frame, layout: Layout) -> Periods:
    if not len(frame):
        raise InputError(f"{frame.name}: it has no rows, so there is no task in it.")
    times = read_times(frame, frame.at["time"], layout)
    frame.refuse_empty(np.isnan(times), frame.at["time"])
    (length, form), zone = _PERIODS[layout.every or "day"], layout.time_zone or "UTC"
    local = _moments(pl.Series(times)).dt.replace_time_zone("UTC").dt.convert_time_zone(zone).dt.replace_time_zone(None)
    start = local.dt.truncate(length)
    starts = start.unique().sort()
    ends = [milliseconds(end.replace(tzinfo=ZoneInfo(zone))) - 1 for end in starts.dt.offset_by(length)]
    return Periods(starts.dt.strftime(form).to_list(), ends, starts.search_sorted(start).to_numpy().astype(np.int32))


def _from_numbers(numbers: pl.Series) -> pl.Series:
    """Null for each one that does not fit, so that the error can name a row."""
    if (seconds := dates.from_counts(numbers)) is not None:
        return seconds
    usual = numbers.set(~(numbers / numbers.median()).is_between(0.5, 2).fill_null(False), None)
    return seconds if (seconds := dates.from_counts(usual)) is not None else numbers.clear(len(numbers))


def _moments(times: pl.Series) -> pl.Series:
    return times.round().cast(pl.Int64).cast(pl.Datetime("ms"))


def _in_zone(seconds: pl.Series, has_zone: pl.Series, layout: Layout) -> Array:
    given = _moments(1000 * seconds)
    if zone := layout.time_zone:
        # A time that the clocks skipped is read as the one an hour later.
        local, later = (
            each.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null").dt.epoch("ms")
            for each in (given, given + timedelta(hours=1))
        )
        given = given.dt.epoch("ms").zip_with(has_zone.fill_null(True), local.fill_null(later))
    return given.cast(pl.Int64).cast(pl.Float64).to_numpy(writable=True)
