"""Time zones as cells and headers give them: an offset, a name such as Europe/Paris, or an abbreviation."""

import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import polars as pl

from relax_core.ingest.frames.headers import words
from relax_core.ingest.time import clock

# An offset in seconds, or the name of a zone whose clocks may change.
Zone = int | str

_HOURS = {
    **dict.fromkeys(("Z", "UT", "UTC", "GMT", "WET"), 0),
    **dict.fromkeys(("BST", "WEST", "CET", "MEZ", "WAT"), 1),
    **dict.fromkeys(("CEST", "MESZ", "EET", "SAST"), 2),
    **{"EEST": 3, "MSK": 3, "EAT": 3, "PKT": 5, "WIB": 7, "HKT": 8, "SGT": 8, "AWST": 8, "JST": 9, "KST": 9},
    **{"ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3, "HST": -10},
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8},
}
_ABBREVIATIONS: dict[str, Zone] = {name: int(3600 * hours) for name, hours in _HOURS.items()}
_ABBREVIATIONS |= {"ET": "America/New_York", "CT": "America/Chicago", "MT": "America/Denver"}
_ABBREVIATIONS |= {"PT": "America/Los_Angeles"}
# Each is in common use for zones that are hours apart.
AMBIGUOUS = ("CST", "IST", "AST", "ADT", "GST", "SST")
FAULT = "and that abbreviation stands for several time zones."
FIX = "Name the place with {time_zone}, as in America/Chicago, or write an offset such as -06:00 instead."

# These are also words, or short for words, as in "Arrival (est)" and "time_to_eat".
_ALSO_WORDS = ("EST", "EAT", "WEST", "WET", "CT", "MT", "PT")
_OFFSET = r"(?:Z|UTC|GMT)?\s?([+-])([01]?\d):?([0-5]\d)?"
_UP_TO_THE_CLOCK = r"(?i)^(?:.*?\d:\d\d(?::\d\d)*(?:[.,]\d+)?(?:\s?[ap](?:\.?m(?:\.|(?-u:\b))|$))?|.*)"


def split(text: pl.Series, home: str | None) -> tuple[pl.Series, list[tuple[Zone, pl.Series]]]:
    """The cells without their zones; and each zone, with the cells that name it.

    `home` is the user's zone, whose abbreviations come first.
    """
    endings, spelt = text.str.replace(_UP_TO_THE_CLOCK, ""), defaultdict(list)
    for ending in endings.drop_nulls().unique():
        if (zone := _named(ending, home)) is not None:
            spelt[zone].append(ending)
    if spelt:
        known = endings.is_in([ending for each in spelt.values() for ending in each])
        text = text.str.strip_suffix(endings).zip_with(known, text)
    return text, [(zone, endings.is_in(each)) for zone, each in spelt.items()]


def in_header(header: str, home: str | None) -> Zone | None:
    """The zone in `Created (UTC)`, `time_pst` or `Time [Europe/Paris]`. An ambiguous abbreviation is given back."""
    found = re.search(r"(?i)(?:UTC|GMT|\()\s?[+-]\d[\d:]*|\b[A-Z]+(/[\w+-]+)+", header)
    if found and (zone := _named(found[0].lstrip("("), home)) is not None:
        return zone
    *others, last = [word.upper() for word in words(header)] or [""]
    before = "".join(others[-1:])
    if last in _ALSO_WORDS and last not in header and not before.endswith(("TIME", "DATE", "STAMP", "AT", "TS")):
        return None
    if before in _HOURS and _HOURS[before] != _HOURS.get(last, _HOURS[before]):  # CET/CEST is a local clock.
        return None
    # A header stands for the whole year, so there PST means Pacific time.
    if home and last in _abbreviations_of(home) and last != "GMT":
        return home
    return last if last in AMBIGUOUS else 0 if "UTC" in others else _ABBREVIATIONS.get(last)


def to_utc(seconds: pl.Series, zone: Zone) -> pl.Series:
    """From the seconds that the zone's clocks show. A time that they skipped is read as the one an hour later."""
    if isinstance(zone, int):
        return clock.rounded(seconds - zone) if zone else seconds
    shown = (1000 * seconds).round().cast(pl.Int64).cast(pl.Datetime("ms"))
    local, later = (
        each.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null").dt.epoch("ms")
        for each in (shown, shown + timedelta(hours=1))
    )
    return local.fill_null(later) / 1000


def as_tzinfo(zone: Zone) -> tzinfo:
    if isinstance(zone, str):
        return ZoneInfo(zone)
    return timezone(timedelta(seconds=zone)) if zone else UTC


def _named(ending: str, home: str | None) -> Zone | None:
    """An offset decides, whatever name follows it."""
    if offset := re.fullmatch(rf"(?i)\s?{_OFFSET}(\s?[(\[].+[)\]]| \S+)?", ending):
        return (3600 * int(offset[2]) + 60 * int(offset[3] or 0)) * (-1 if offset[1] == "-" else 1)
    name = re.sub(r"(?<=^Z)\[.+|^[\s(\[]+|[)\]]$", "", ending)
    if "/" in name:
        return name if name in _places() else None
    return (_ABBREVIATIONS | (_abbreviations_of(home) if home else {})).get(name.upper())


@cache
def _places() -> set[str]:
    return available_timezones()


@cache
def _abbreviations_of(zone: str) -> dict[str, Zone]:
    seasons = (datetime(datetime.now(UTC).year, month, 1, tzinfo=ZoneInfo(zone)) for month in (1, 7))
    return {f"{day:%Z}": int((day.utcoffset() or timedelta()).total_seconds()) for day in seasons}
