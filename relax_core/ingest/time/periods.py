"""Reads columns of times, and cuts a log into hours, days, weeks or months."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from time import time_ns
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.ingest.frames import markers, names, scalars
from relax_core.ingest.frames.ambiguity import TextColumn
from relax_core.ingest.frames.cells import as_text
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.interning import interned
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.time import dates, zones
from relax_core.task.arrays import FEW, Array
from relax_core.task.times import DAY, milliseconds

# For each length of period: polars' name for it, and the form of its id.
_PERIODS = {
    "hour": ("1h", "%Y-%m-%dT%H"),
    "day": ("1d", "%Y-%m-%d"),
    "week": ("1w", "%G-W%V"),
    "month": ("1mo", "%Y-%m"),
}
# A number above this is a Unix time. One below is a spreadsheet's day, or a date such as 20260531.
_UNIX = 1e8
_PIECE = 2**19
_NOT_A_TIME = "which is not a date or a time. Write it as 2026-05-31 or 2026-05-31 08:00, or as Unix seconds."
_A_COUNT = "which is not a date or a Unix time."
_NAME_THE_UNIT = "If the column counts steps from some start, say how long one is, as in {time_unit:hour} or day."
_UNITS = {"second": 1000, "minute": 60_000, "hour": DAY // 24, "day": DAY, "week": 7 * DAY}
_LONGEST_COUNT = 1000 * 365 * DAY
_FUTURE = "which is more than two days from now. Correct it, or this machine's clock."
# With a spreadsheet's day numbers.
_PAST_MIDNIGHT = r"[1-9]\d?:\d\d|\d:\d?[1-9]|^\d{5}[.,]\d*[1-9]"


class Periods(NamedTuple):
    ids: list[str]  # in order
    starts: list[int]  # each one's first millisecond
    times: list[int]  # and its last
    of_row: Array


def read_times(frame: Frame, at: int, layout: Layout) -> Array:
    """Milliseconds since 1970 as floats, with NaN for an empty cell."""
    column, zone = frame.columns[at], _zone(frame, at, layout)
    if not layout.time_unit and (plain := _plain_times(column, layout, zone)) is not None:
        return plain
    levels, [rows] = interned([names.text(frame, at).str.strip_chars()])
    levels = levels.set(pl.Series(markers.marked(levels, ["", *layout.unknown]), dtype=pl.Boolean), None)
    cells = TextColumn(frame, at, levels, rows)
    numbers = (levels.str.replace(",", ".") if layout.decimal == "," else levels).cast(pl.Float64, strict=False)
    if layout.time_unit:
        fits = _is_near(numbers, unit := _UNITS[layout.time_unit]).fill_null(False)
        cells.refuse(~fits & levels.is_not_null(), f"which is no count of {layout.time_unit}s.", "Check {time_unit}.")
        seconds = numbers * (unit / 1000)
    elif 2 * numbers.count() > levels.count():
        seconds = _from_numbers(numbers)
        cells.refuse(seconds.is_null() & numbers.is_not_null(), _A_COUNT, _NAME_THE_UNIT)
        seconds = seconds.zip_with(numbers > _UNIX, zones.to_utc(seconds, zone))
    else:
        seconds = dates.written_dates(cells, layout, zone).values if levels.count() else numbers
    cells.refuse(seconds.is_null() & levels.is_not_null(), _NOT_A_TIME)
    found: Array = np.append((1000 * seconds).round().to_numpy(), np.nan)[rows]
    return found


def time_reader(header: str, layout: Layout, order: str | None) -> Callable[[str | float], int | None]:
    """For one cell of a common form; it gives None for any other. `order` is that of dates which end with the year."""
    if layout.time_unit:
        unit = _UNITS[layout.time_unit]

        def counted(cell: str | float) -> int | None:
            count = scalars.plain_number(cell) if isinstance(cell, str) else cell
            return round(1000 * (count * (unit / 1000))) if count is not None and _is_near(count, unit) else None

        return counted
    home, stated = layout.time_zone or 0, zones.in_header(header, layout.time_zone)
    usual = zones.as_tzinfo(home)
    headed = usual if stated is None else None if stated in zones.AMBIGUOUS else zones.as_tzinfo(stated)

    def read(cell: str | float) -> int | None:
        if not isinstance(cell, str):
            return dates.unix_milliseconds(cell) if headed else None
        if headed is None:
            return None
        # Whether a day with no time has the header's zone depends on the other cells.
        zone = usual if headed == usual else headed if re.search(_PAST_MIDNIGHT, cell) else None
        if (found := scalars.iso_milliseconds(cell, zone)) is not None:
            return found
        if (count := scalars.plain_number(cell)) is not None:
            return dates.unix_milliseconds(count)
        seconds = scalars.date(cell, order) if zone is UTC else None
        return None if seconds is None else int(seconds) * 1000

    return read


def _is_near(count: Any, unit: int) -> Any:
    return abs(count) * unit < _LONGEST_COUNT


def _plain_times(column: pl.Series, layout: Layout, zone: zones.Zone) -> Array | None:
    """If they are typed, or many and all in ISO's form. They are read in pieces, since each step makes a copy."""
    is_text = column.dtype == pl.String and len(column) >= FEW and not layout.unknown
    if not (is_text or column.dtype in (pl.Date, pl.Datetime)):
        return None
    zone = zone if getattr(column.dtype, "time_zone", None) is None else 0
    found = np.empty(len(column))
    for start in range(0, len(column), _PIECE):
        piece = column[start : start + _PIECE]
        seconds = dates.iso_seconds(piece) if is_text else dates.seconds_of(piece)
        if seconds is None or seconds.null_count() > piece.null_count():
            return None
        found[start : start + _PIECE] = (1000 * zones.to_utc(seconds, zone)).round().to_numpy()
    return found


def past_times(frame: Frame, layout: Layout) -> Array:
    """Those of its time column, none of which may be empty or lie ahead."""
    times = read_times(frame, at := frame.at["time"], layout)
    frame.refuse_empty(np.isnan(times), at)
    frame.refuse(times > latest(), at, _FUTURE)
    return times


def order_of_times(frame: Frame, layout: Layout) -> str | None:
    """The one order of day, month and year that a sample of its time column has."""
    if layout.schema or "time" not in frame or (column := frame.columns[frame.at["time"]]).dtype != pl.String:
        return None
    readings = dates.parse(column.gather_every(1 + len(column) // FEW).str.strip_chars(), layout).readings
    most = max(values.count() for values in readings.values())
    best = [order for order, values in readings.items() if values.count() == most]
    return best[0] if len(best) == 1 else frame.trained_order


def cut(frame: Frame, layout: Layout) -> Periods:
    if not len(frame):
        raise InputError(f"{frame.name}: it has no rows, so there is no task in it.")
    times = past_times(frame, layout)
    (length, form), zone = _PERIODS[layout.every or "day"], layout.time_zone or "UTC"
    moments = pl.Series(times).cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
    local = moments.dt.convert_time_zone(zone).dt.replace_time_zone(None)
    _check_precision(frame, times, local, layout)
    start = local.dt.truncate(length)
    starts = start.unique().sort()
    first, after = (
        [milliseconds(time.replace(tzinfo=ZoneInfo(zone))) for time in times]
        for times in (starts, starts.dt.offset_by(length))
    )
    of_row = starts.search_sorted(start).to_numpy().astype(np.int32)
    return Periods(starts.dt.strftime(form).to_list(), first, [time - 1 for time in after], of_row)


def check_time(time: datetime | None) -> None:
    """Refuse a task's own time if it lies ahead, since that task would stay the newest."""
    if time and milliseconds(time) > latest():
        raise InputError(f"its time is {time.replace(tzinfo=None)}, {_FUTURE}".replace(" 00:00:00", ""))


def latest() -> int:
    """With room for any zone, and for a clock that is off."""
    return time_ns() // 1_000_000 + 2 * DAY


def _zone(frame: Frame, at: int, layout: Layout) -> zones.Zone:
    """That of the times that name none: the header's, or else the user's. A column of whole days has no other."""
    stated = zones.in_header(frame.headers[at], layout.time_zone)
    if stated is None or not names.text(frame, at).str.contains(_PAST_MIDNIGHT).any():
        return layout.time_zone or 0
    if stated in zones.AMBIGUOUS:
        raise InputError(f"{frame.name}: its times are headed {frame.headers[at]!r}, {zones.FAULT}", zones.FIX)
    return stated


def _check_precision(frame: Frame, times: Array, local: pl.Series, layout: Layout) -> None:
    """Refuse periods that are shorter than the column can tell apart, since all would land in the first."""
    at = frame.at["time"]
    first = as_text(frame.columns[at][:1]).str.strip_chars()
    if layout.every == "hour":
        # A spreadsheet gives its dates the time 00:00, but so does the first hour of a real log.
        midnight = not (times.astype(np.int64) % DAY).any() or not (local.dt.epoch("ms") % DAY).max()
        if midnight and (np.ptp(times) or not first.str.contains(r":|\d{9}").any()):
            fix = "Join the date and the time in one column, or pass {every:day}."
            raise InputError(
                f"{frame.cell(0, at)}, and no row has a time of day, so it cannot be cut by the hour.", fix
            )
    if layout.every != "month" and first.str.contains(dates.MONTH).any():
        cause = f"{frame.cell(0, at)}, a whole month, so it cannot be cut by the {layout.every}."
        raise InputError(cause, "Pass {every:month}.")


def _from_numbers(numbers: pl.Series) -> pl.Series:
    """Null for each one that does not fit, so that the error can name a row."""
    if (seconds := dates.from_counts(numbers)) is not None:
        return seconds
    usual = numbers.set(~(numbers / numbers.median()).is_between(0.5, 2).fill_null(False), None)
    return seconds if (seconds := dates.from_counts(usual)) is not None else numbers.clear(len(numbers))
