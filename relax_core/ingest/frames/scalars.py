"""Reads one cell of a common form in Python. For a few rows that is many times quicker than polars."""

import re
import unicodedata
from datetime import UTC, datetime

# Up to this many rows, the readers try these functions first.
FEW_ROWS = 50
SPACES = "[\\s\\x00-\\x1f\ufeff\u200b]+"
_PLAIN_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.ASCII | re.IGNORECASE)
_CLOCK = r"(?:[T ]([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?Z?)?"
_ISO_DATE = re.compile(rf"(\d{{4}})-(\d\d)-(\d\d){_CLOCK}", re.ASCII)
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
