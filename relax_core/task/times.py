"""Times are stored as milliseconds since 1970, in UTC."""

from datetime import UTC, datetime, timedelta

DAY = 86_400_000
_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)


def milliseconds(time: datetime) -> int:
    """A time with no zone is local."""
    return ((time if time.tzinfo else time.astimezone()) - _EPOCH) // _MILLISECOND


def moment(milliseconds: float | str) -> datetime:
    return _EPOCH + int(milliseconds) * _MILLISECOND


def spelt_duration(milliseconds: int) -> str:
    """In the largest unit that divides it."""
    units = {"day": DAY, "hour": 3_600_000, "minute": 60_000, "second": 1000, "millisecond": 1}
    unit = next(unit for unit, length in units.items() if not milliseconds % length)
    return f"{(count := milliseconds // units[unit]):,} {unit}{'s' * (count != 1)}"
