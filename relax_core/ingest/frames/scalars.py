"""Reads one cell of a common form in Python. For a few rows that is many times quicker than polars."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta, tzinfo

# Up to this many rows, the readers try these functions first.
FEW_ROWS = 50
SPACES = "[\\s\\x00-\\x1f\ufeff\u200b]+"
_PLAIN_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.ASCII | re.IGNORECASE)
_CLOCK = r"(?:[T ]([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?Z?)?"
_ISO_DATE = re.compile(rf"(\d{{4}})-(\d\d)-(\d\d){_CLOCK}", re.ASCII)
_ISO_TIME = re.compile(
    r"(19[7-9]|20\d)\d-\d\d-\d\d([T ]([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,9})?)?(Z|[+-][01]\d(:?[0-5]\d)?)?)?", re.ASCII
)
_MILLISECOND = timedelta(milliseconds=1)
_ROUNDING_EPOCH = datetime(1970, 1, 1, tzinfo=UTC) - _MILLISECOND / 2
_YEAR_LAST = re.compile(rf"(\d\d?)[./-](\d\d?)[./-](\d{{4}}){_CLOCK}", re.ASCII)


def single_spaced(text: str) -> str:
    """Without padding or control characters, and with its accents in one Unicode form."""
    if not text.isprintable() or "  " in text:
        text = re.sub(SPACES, " ", text)
    return unicodedata.normalize("NFC", text.strip())


def plain_number(text: str) -> float | None:
    """If it is written as programs write numbers."""
    return float(text) if _PLAIN_NUMBER.fullmatch(text) else None


def date(text: str, order: str | None = None) -> float | None:
    """Seconds since 1970, for a date in digits. One that ends with its year needs the order."""
    if found := _ISO_DATE.fullmatch(text):
        year, month, day, *clock = found.groups("0")
    elif order in ("day-first", "month-first") and (found := _YEAR_LAST.fullmatch(text)):
        day, month, year, *clock = found.groups("0")
        day, month = (day, month) if order == "day-first" else (month, day)
    else:
        return None
    hour, minute, second = map(int, clock)
    try:
        return datetime(int(year), int(month), int(day), hour, minute, second, tzinfo=UTC).timestamp()
    except ValueError:
        return None


def iso_milliseconds(text: str, zone: tzinfo | None) -> int | None:
    """Since 1970. One that names no zone needs `zone`, whose clocks must have shown that time just once."""
    if not _ISO_TIME.fullmatch(text):
        return None
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    if time.tzinfo is None:
        if zone is None or (zone is not UTC and zone.utcoffset(time) != zone.utcoffset(time.replace(fold=1))):
            return None
        time = time.replace(tzinfo=zone)
    return (time - _ROUNDING_EPOCH) // _MILLISECOND
