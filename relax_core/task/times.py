"""Times are stored as milliseconds since 1970, in UTC."""

from datetime import UTC, datetime, timedelta

DAY = 86_400_000
_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)


def milliseconds(time: datetime) -> int:
    """A time with no zone is local."""
    return ((time if time.tzinfo else time.astimezone()) - _EPOCH) // _MILLISECOND


def moment(milliseconds: float | str) -> datetime:
    return _EPOCH + int(milliseconds) * _MILLISECOND
