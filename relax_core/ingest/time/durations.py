"""Durations, and times of day, as seconds."""

import re
from functools import lru_cache

import polars as pl

from relax_core.errors import InputError
from relax_core.ingest.time import clock, zones

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6}
_LONGEST_DELAY = 100 * 365 * 86_400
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
    + r"(?:(?:(?<days>\d+)\.|\+)?(?<hour>\d+):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d))?(?<fraction>[.,]\d+)?"
    + r"\s?(?:(?<half>[ap])\.?m\.?)?)?$"
)
_NOT_ONE = "|".join(
    (
        r"^-?[Pp]?$",
        r"^-?P[^T]*M",  # months, which have no fixed length
        r"^-?\d+(\.\d+)?[DHMSW]$",  # a code, as 3D is
        r"^\d\d?:\d\d ?-",  # a range, as 09:00-17:00 is
        r"[\d--0-9]",  # digits of another script
    )
)


def seconds(text: pl.Series, style: tuple[bool, bool] | None = None) -> tuple[pl.Series, tuple[bool, bool]]:
    """Null where a cell is neither. A time of day is what its own clock shows, in any zone.

    The style, given or inferred, is whether 3m is minutes, and whether 3:45 is minutes and seconds.
    """
    # With no hours or seconds beside it, 3m may as well be months, metres or millions.
    if not (has_minutes := style[0] if style else text.str.contains(r"(?i)\d ?(h|m?s|min)|\d:\d|^-?P").any()):
        text = text.set(text.str.contains(r"(?i)\d ?m$"), None)
    text, _ = zones.split(text.set(text.str.contains(_NOT_ONE), None), None)
    parts = text.str.extract_groups(_FORM).struct.unnest()
    time = clock.seconds()
    if counts_minutes := style[1] if style else _counts_minutes(parts):
        time = pl.when(pl.col("second").is_null()).then(time / 60).otherwise(time)
    time += clock.part("fraction")
    units = pl.sum_horizontal(clock.part(name) * each for name, each in _SECONDS.items()) + 86_400 * clock.part("days")
    # Python and pandas write an hour ago as -1 day and 23 hours.
    negative = pl.when(pl.col("d").is_not_null()).then(time - units).otherwise(-time - units)
    total = pl.when(pl.col("sign").is_null()).then(units + time).otherwise(negative)
    values = parts.select(pl.when(pl.any_horizontal(pl.all().is_not_null())).then(total)).to_series()
    return values, (has_minutes, counts_minutes)


@lru_cache(64)
def delay(text: str) -> int:
    """One duration that a user gives, in milliseconds. A capital M may be months, which have no fixed length."""
    if exact := re.fullmatch(r"0|(\d{1,13})ms", text := text.strip()):
        return int(exact[1] or 0)
    spelt = re.sub(r"^[\d.]+[DHSW]$", lambda found: found[0].lower(), text)
    found = seconds(pl.Series([spelt]), (True, False))[0][0]
    if found is None or not 0 <= found <= _LONGEST_DELAY:
        raise InputError(
            f"the delay {text!r:.60} is no length of time.", "Give one as {delay:7d}, 12h, 30min, 90s or 0."
        )
    return round(1000 * float(found))


def _counts_minutes(parts: pl.DataFrame) -> bool:
    """09:30 is hours and minutes, but 3:45 beside 1:02:03 is minutes and seconds, and so is 3:45.2."""
    times = parts.filter(pl.col("hour").is_not_null(), pl.col("half").is_null())
    short = times.filter(pl.col("second").is_null())
    of_day = times["hour"].str.contains(r"^([01]\d|2[0-3])$").all()
    return bool(len(short) and (short["fraction"].count() or (times["second"].count() and not of_day)))
